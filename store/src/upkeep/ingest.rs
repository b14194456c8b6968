//! Stores the summaries of inputs, and none of their events.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use arrow::array::{Array, RecordBatch};
use lagline_core::{
    Attachment, Context, Error, Message, Result, Scalar, Scan, Source, Watermark, blocking, columns, events,
};
use lagline_jobs::JobId;

use super::reducer::{DerivedPlan, Reducer};
use crate::input::{ALREADY_STORED, InputInfo};
use crate::log::Target;
use crate::write::Editor;

type Range = Option<(i64, i64)>;

/// What an ingest of summaries did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ingested {
    /// The events that were summarized.
    pub events: u64,
    /// The inputs that they came from.
    pub inputs: u64,
    /// The inputs that the store held already, as summaries or as events.
    pub known_inputs: u64,
}

/// Adds the derived `tables` of the inputs of `source` to the store at `folder`. `context` is that of the source.
///
/// Each input is stored once. If the future is dropped, what was committed stays, and another call adds the rest.
pub async fn ingest(
    mut source: Box<dyn Source>,
    folder: PathBuf,
    tables: Vec<DerivedPlan>,
    context: Context,
) -> Result<Ingested> {
    let open = move || {
        let editor = Editor::open(&folder, &context)?;
        editor.snapshot().check_files_exist()?;
        Reducer::new(editor, &tables, context)
    };
    let reducer = blocking::unblock(open).await?;
    let snapshot = reducer.editor.snapshot();
    let stored = [snapshot.inputs(events::TABLE), snapshot.summarized_inputs()].concat();
    source.resume(&Vec::from_iter(stored.iter().cloned().map(InputInfo::into_record)), true);
    source.set_target(Attachment::new(Target { root: snapshot.root().into(), keeps_events: false }));
    source.narrow(&Scan::new(Some(reducer.columns.clone()), Vec::new()));

    let mut ingest = Ingest::new(reducer, stored);
    while let Some(message) = source.next().await? {
        ingest = blocking::unblock_on(ingest, |ingest| ingest.take(message)).await?;
    }
    let mut ingest =
        blocking::unblock_on(ingest, |ingest| ingest.reducer.finish().and_then(|()| ingest.commit())).await?;
    let known = ingest.reducer.context.notices().into_iter().filter(|notice| notice.reason == ALREADY_STORED);
    ingest.done.known_inputs += known.map(|notice| notice.count).sum::<u64>();
    if ingest.done.known_inputs > 0 {
        ingest = blocking::unblock_on(ingest, |ingest| ingest.reducer.editor.snapshot().check_inputs_intact()).await?;
    }
    Ok(ingest.done)
}

/// A rank is summarized as a whole, so the inputs that share one are committed together.
struct Ingest {
    reducer: Reducer,
    /// The hash and the steps of each stored capture, by its job and ranks.
    stored: HashMap<(JobId, Range), Vec<(String, Range)>>,
    /// The ranks of each job that the operators hold events of.
    open: HashMap<String, BTreeSet<Option<i64>>>,
    /// The inputs read since the last commit, and their events.
    inputs: Vec<InputInfo>,
    events: u64,
    is_between_inputs: bool,
    done: Ingested,
}

impl Ingest {
    fn new(reducer: Reducer, inputs: Vec<InputInfo>) -> Self {
        let mut stored = HashMap::<_, Vec<_>>::new();
        for InputInfo { hash, captures, .. } in inputs {
            for capture in captures {
                stored.entry((capture.id(), capture.ranks)).or_default().push((hash.clone(), capture.steps));
            }
        }
        let (open, inputs, events, done) = Default::default();
        Self { reducer, stored, open, inputs, events, is_between_inputs: true, done }
    }

    fn take(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Batch(batch) => {
                self.open_ranks(&batch)?;
                (self.events, self.is_between_inputs) = (self.events + batch.num_rows() as u64, false);
                self.reducer.push(&batch)?;
            }
            Message::Watermark(watermark) => {
                self.close_ranks(&watermark);
                self.reducer.advance(&watermark)?;
            }
            Message::Checkpoint(ref record) if let Some(rows) = record.attachment.get() => {
                self.reducer.editor.import(rows)?
            }
            Message::Checkpoint(record) => {
                let input = InputInfo::from(&record);
                self.check_steps_are_new(&input)?;
                self.inputs.push(input);
                self.is_between_inputs = true;
            }
            _ => {}
        }
        if self.is_between_inputs && self.open.is_empty() { self.commit() } else { Ok(()) }
    }

    fn open_ranks(&mut self, batch: &RecordBatch) -> Result<()> {
        let (jobs, ranks) = (columns::texts(batch, "job")?, columns::integers(batch, "rank")?);
        let key = |row| (jobs.code(row), ranks.is_valid(row).then(|| ranks.value(row)));
        for row in (0..batch.num_rows()).filter(|row| *row == 0 || key(*row) != key(row - 1)) {
            self.open.entry(jobs.get(row).unwrap_or_default().into()).or_default().insert(key(row).1);
        }
        Ok(())
    }

    fn close_ranks(&mut self, watermark: &Watermark) {
        match (watermark.bound(), watermark.scope()) {
            (None, [(_, Scalar::Text(job))]) => _ = self.open.remove(&**job),
            (None, [(_, Scalar::Text(job)), (_, Scalar::Int(rank))]) => {
                let Some(ranks) = self.open.get_mut(&**job) else { return };
                if ranks.remove(&Some(*rank)) && ranks.is_empty() {
                    self.open.remove(&**job);
                }
            }
            _ => {}
        }
    }

    /// Two summaries of one rank and step cannot be merged.
    fn check_steps_are_new(&self, input: &InputInfo) -> Result<()> {
        for capture in &input.captures {
            let mut others = self.stored.get(&(capture.id(), capture.ranks)).into_iter().flatten();
            // A capture can end in a stub of the step with which the next begins.
            let are_apart = |(a, b): ((i64, i64), (i64, i64))| a != b && a.0.max(b.0) >= a.1.min(b.1);
            let clashes = |(hash, steps): &(String, Range)| {
                Some(hash) != input.replaces.as_ref() && !steps.zip(capture.steps).is_some_and(are_apart)
            };
            if others.any(clashes) {
                let cause = format!(
                    "the store has the same ranks of job `{}`, perhaps in the same steps; \
                     sum up such inputs in one command, or name another --job",
                    capture.job
                );
                return Err(Error::input(&input.name, cause));
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let (inputs, events) = (std::mem::take(&mut self.inputs), std::mem::take(&mut self.events));
        if inputs.is_empty() {
            return Ok(());
        }
        if self.reducer.editor.commit(&mut self.reducer.drafts, &inputs)? {
            self.done.events += events;
            self.done.inputs += inputs.len() as u64;
        } else {
            self.done.known_inputs += inputs.len() as u64;
        }
        Ok(())
    }
}
