//! Gives the rows of recorders the run that they belong to, so that a name can be used again.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use arrow::array::RecordBatch;
use arrow::compute::max;
use lagline_core::{Node, Operator, OperatorPlan, Output, Pipeline, Result, Watermark, columns, lock};
use lagline_jobs::{self as jobs, JobId};
use lagline_sources::Probe;
use lagline_store::{Members, Roster};

/// A name that no other recorder has.
pub(crate) fn recorder_name() -> String {
    // The keys of a `RandomState` come from the system's randomness.
    format!("{:016x}", RandomState::new().hash_one((SystemTime::now(), std::process::id())))
}

/// A store's [`Roster`]. Clones share it, and its calls block.
#[derive(Clone)]
pub(crate) struct Runs(Arc<Mutex<Roster>>);

impl Runs {
    pub(crate) fn open(store: &Path) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Roster::open(store)?))))
    }

    pub(crate) fn roster(&self) -> MutexGuard<'_, Roster> {
        lock(&self.0)
    }

    /// The rows of `recorder`, in the runs that the store has for them.
    pub(crate) fn number(&self, recorder: &str, batch: RecordBatch) -> Result<RecordBatch> {
        let mut by_job = HashMap::<JobId, Members>::new();
        // The server refuses a batch with other columns later, and says why.
        let Ok(ranks) = columns::integers(&batch, "rank") else { return Ok(batch) };
        let sizes = columns::integers(&batch, "world_size").ok();
        for segment in jobs::segments(&batch)? {
            let (members, Range { start, end }) = (by_job.entry(segment.job()).or_default(), segment.rows);
            let mut ranks = Vec::from_iter(&ranks.slice(start, end - start));
            ranks.dedup();
            members.ranks.extend(ranks);
            members.world_size =
                members.world_size.max(sizes.as_ref().and_then(|it| max(&it.slice(start, end - start))));
        }
        let mut runs = HashMap::new();
        for (job, members) in by_job.into_iter().filter(|(job, _)| !Probe::is_name_of_one_run(&job.name)) {
            let run = self.roster().join(&job.name, &format!("{recorder}-{}", job.run), &members)?;
            runs.insert(job, run);
        }
        jobs::renumber(batch, |segment| Ok(runs.get(&segment.job()).copied().unwrap_or(segment.run)))
    }

    /// Adds the node `runs`, which numbers the `events` of this node's recorder.
    pub(crate) fn attach(self, pipeline: &mut Pipeline, events: Node) -> Result<Node> {
        let numbering = Numbering { runs: self, recorder: recorder_name() };
        pipeline.operator_instance(
            "runs",
            &[events],
            OperatorPlan::new(pipeline.schema(events)?, move || numbering.clone()),
        )
    }
}

#[derive(Clone)]
struct Numbering {
    runs: Runs,
    recorder: String,
}

impl Operator for Numbering {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        out.batch(self.runs.number(&self.recorder, batch)?);
        Ok(())
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        out.watermark(watermark.clone());
        Ok(())
    }
}
