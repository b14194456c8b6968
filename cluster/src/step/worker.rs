//! Runs steps with an executor's own parts.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use lagline::arrow::array::RecordBatch;
use lagline::arrow::datatypes::{Schema, SchemaRef};
use lagline::sql::cluster::conform;
use lagline::store::Snapshot;
use lagline::{BatchSource, Context, Error, Message, Pipeline, Registry, Result, Scan, Settings};
use lagline_core::lock;
use tokio::sync::OnceCell;

use super::read::Messages;
use super::{Action, Call, Read, Share, Step, VERSION};

/// No operator can have this name, so it cannot clash with the operator's node.
const INPUT: &str = "(input)";
/// How many clients' snapshots of a store are cached.
const KEPT_VISITS: usize = 4;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;
type Visit = (u64, Arc<OnceCell<Arc<Snapshot>>>);

#[derive(Debug)]
pub(crate) struct Worker {
    registry: Registry,
    settings: Settings,
    /// The newest comes first.
    visits: Mutex<VecDeque<Visit>>,
}

impl Worker {
    pub(crate) fn new(registry: Registry, settings: Settings) -> Self {
        Self { registry, settings, visits: Mutex::default() }
    }

    /// The rows of `step` over `input`, whose columns are `schema`.
    pub(super) async fn start(&self, step: &Step, schema: SchemaRef, mut input: Batches) -> Result<Batches> {
        if step.version != VERSION {
            return Err(Error::other(format!("it has version {VERSION}, and the client {}", step.version)));
        }
        match &step.action {
            Action::Read { read, then } => {
                let share = input.try_next().await?.as_ref().map(Share::of).transpose()?.unwrap_or_default();
                let context = Context::new(self.settings.clone());
                let messages = read.messages(share, self.store(read).await?, &context).await?;
                let Some(call) = then else {
                    let batch = |message| if let Message::Batch(batch) = message { Some(batch) } else { None };
                    return Ok(messages.try_filter_map(move |message| future::ok(batch(message))).boxed());
                };
                self.operate(call, read.columns.0.clone(), messages)
            }
            Action::Operator { call, .. } => {
                // The optimizer may have changed its mind on which columns can be null.
                let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
                let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
                let nullable = schema.clone();
                self.operate(call, schema, input.map(move |it| conform(&it?, &nullable).map(Message::Batch)).boxed())
            }
            Action::Source { kind, options } => {
                if !self.registry.sources().iter().any(|part| part.in_sql && part.name == kind) {
                    return Err(lacks("source", kind));
                }
                let mut pipeline = Pipeline::with_settings(self.settings.clone());
                let source = pipeline.registered_source(kind, &self.registry, kind, options, &Scan::default())?;
                pipeline.stream(source)
            }
        }
    }

    fn operate(&self, call: &Call, schema: SchemaRef, messages: Messages) -> Result<Batches> {
        let Call { name, options, offered } = call;
        if !self.registry.operators().iter().any(|part| part.name == name) {
            return Err(lacks("operator", name));
        }
        let plan = self.registry.plan_operator(name, options, &offered.0);
        let plan = plan.map_err(|cause| Error::config(format!("{name}: {cause}")))?;
        let mut pipeline = Pipeline::with_settings(self.settings.clone());
        let input = pipeline.source_instance(INPUT, BatchSource::from_stream(schema, messages))?;
        let output = pipeline.operator_instance(&format!("{name}()"), &[input], plan)?;
        let unwrap_input = |error| match &error {
            Error::Node { name, .. } if name == INPUT => error.without_node(),
            _ => error,
        };
        Ok(pipeline.stream(output)?.map_err(unwrap_input).boxed())
    }

    /// The store as it is now. It serves only to find the files that a share names, wherever writers have moved them.
    async fn store(&self, read: &Read) -> Result<Arc<Snapshot>> {
        let snapshot = {
            let mut visits = lock(&self.visits);
            let known = visits.iter().position(|(visit, _)| *visit == read.visit);
            let (_, snapshot) = known.and_then(|index| visits.remove(index)).unwrap_or_default();
            visits.push_front((read.visit, snapshot.clone()));
            visits.truncate(KEPT_VISITS);
            snapshot
        };
        let root = read.store.clone();
        let open = || async move {
            let opened = tokio::task::spawn_blocking(move || Snapshot::read(&root)).await.map_err(Error::other)?;
            opened.map(Arc::new).map_err(|cause| Error::other(format!("cannot read the store: {cause}")))
        };
        snapshot.get_or_try_init(open).await.cloned()
    }
}

fn lacks(part: &str, name: &str) -> Error {
    Error::config(format!("it has no {part} `{name}`; start the executors from the same binary as the client"))
}
