//! A Python class as an operator. The other half is in `lagline/_operator.py`.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use lagline::arrow::array::RecordBatch;
use lagline::arrow::datatypes::SchemaRef;
use lagline::{Error, Operator, OperatorPlan, Options, Output, Registry, Result};
use lagline_core::lock;
use pyo3::prelude::*;

use crate::call::Inbox;
use crate::table::Batches;

/// Adds the operator `name`. `plan` is called with an empty table of the input's columns, and the options as JSON.
pub(crate) fn register(registry: &mut Registry, name: &str, plan: Py<PyAny>, inbox: &Inbox) -> Result<()> {
    let inbox = inbox.clone();
    let plan = move |options: &Options, input: &SchemaRef| {
        let options = serde_json::to_string(options).map_err(Error::other)?;
        let planned = inbox
            .in_python(|py| plan.bind(py).call1((Batches::of(input.clone(), []), options))?.extract::<Planned>())?;
        Ok(planned.into_plan(inbox.clone()))
    };
    registry.add_operator_fn(kept(name), "An operator written in Python.", plan).map(drop)
}

/// A registry wants names that live for ever. Each is leaked once.
fn kept(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = lock(&NAMES);
    let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(name);
    name
}

#[derive(FromPyObject)]
struct Planned {
    output: Py<Batches>,
    keyed_by: Vec<String>,
    ordered_by: Option<String>,
    start: Py<PyAny>,
}

impl Planned {
    fn into_plan(self, inbox: Inbox) -> OperatorPlan {
        let (schema, start) = (self.output.get().schema.clone(), Arc::new(self.start));
        let create = move || Instance { start: start.clone(), started: None, inbox: inbox.clone() };
        let plan = OperatorPlan::new(schema, create).keyed_by(self.keyed_by);
        self.ordered_by.into_iter().fold(plan, OperatorPlan::ordered_by)
    }
}

struct Instance {
    start: Arc<Py<PyAny>>,
    /// Made at the first call, which can fail as creating an operator cannot.
    started: Option<Py<PyAny>>,
    inbox: Inbox,
}

impl Instance {
    /// Gives it rows, or none at the end.
    fn call(&mut self, rows: Option<Batches>, out: &mut Output) -> Result<()> {
        let emitted = self.inbox.in_python(|py| {
            let started = match &mut self.started {
                Some(started) => started,
                none => none.insert(self.start.call0(py)?),
            };
            Batches::read(&started.bind(py).call1((rows,))?)
        })?;
        emitted.all().into_iter().for_each(|batch| out.batch(batch));
        Ok(())
    }
}

impl Operator for Instance {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        self.call(Some(Batches::of(batch.schema(), [batch])), out)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.call(None, out)
    }
}
