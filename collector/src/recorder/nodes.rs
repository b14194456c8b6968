//! Nodes that share a store. Each reads the others' ranks of its own jobs, and the one with the lowest rank stores the alerts.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use lagline_core::{Node, Operator, OperatorFactory, OperatorPlan, Output, Pipeline, Result, columns, lock};
use lagline_diagnosis::Activity;
use lagline_jobs::{self as jobs, JobId};
use lagline_sources::{StoreCloser, StoreFollower};

/// The jobs that have a rank on this node.
type Jobs = BTreeMap<JobId, LowestRanks>;

#[derive(Clone, Copy)]
struct LowestRanks {
    here: i64,
    elsewhere: i64,
}

#[derive(Clone, Default)]
pub(super) struct Nodes(Arc<Mutex<Jobs>>);

impl Nodes {
    /// The nodes that give this node's activity, and that of its jobs' other nodes.
    pub(super) fn all_activity(&self, pipeline: &mut Pipeline, store: &Path, own: Node) -> Result<[Node; 2]> {
        let follower = StoreFollower::new(store, Activity::NAME, pipeline.schema(own)?).skip_own(true);
        let closer = follower.closer();
        let others = pipeline.source("other_nodes", follower)?;
        let here = Sieve { nodes: self.clone(), passes: note_own_rank, at_end: Some(closer) };
        let elsewhere = Sieve { nodes: self.clone(), passes: is_of_own_job, at_end: None };
        Ok([here.attach(pipeline, "own_ranks", own)?, elsewhere.attach(pipeline, "other_ranks", others)?])
    }

    pub(super) fn alerts_to_store(&self, pipeline: &mut Pipeline, alerts: Node) -> Result<Node> {
        Sieve { nodes: self.clone(), passes: has_lowest_rank, at_end: None }.attach(pipeline, "own_alerts", alerts)
    }
}

fn note_own_rank(jobs: &mut Jobs, job: &JobId, rank: i64) -> bool {
    match jobs.get_mut(job) {
        Some(lowest) => lowest.here = lowest.here.min(rank),
        None => drop(jobs.insert(job.clone(), LowestRanks { here: rank, elsewhere: i64::MAX })),
    }
    true
}

fn is_of_own_job(jobs: &mut Jobs, job: &JobId, rank: i64) -> bool {
    jobs.get_mut(job).map(|lowest| lowest.elsewhere = lowest.elsewhere.min(rank)).is_some()
}

fn has_lowest_rank(jobs: &mut Jobs, job: &JobId, _: i64) -> bool {
    jobs.get(job).is_none_or(|lowest| lowest.here <= lowest.elsewhere)
}

/// Lets through the rows whose job and rank pass.
#[derive(Clone)]
struct Sieve {
    nodes: Nodes,
    passes: fn(&mut Jobs, &JobId, i64) -> bool,
    at_end: Option<StoreCloser>,
}

impl Sieve {
    fn attach(self, pipeline: &mut Pipeline, name: &str, input: Node) -> Result<Node> {
        pipeline.operator_instance(name, &[input], OperatorPlan::new(pipeline.schema(input)?, move || self.clone()))
    }
}

impl Operator for Sieve {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let ranks = columns::integers(&batch, "rank").ok();
        let mut ranks = ranks.iter().flatten();
        let (mut known, mut passing) = (lock(&self.nodes.0), Vec::new());
        for segment in jobs::segments(&batch)? {
            let job = segment.job();
            passing.extend(segment.rows.map(|_| (self.passes)(&mut known, &job, ranks.next().flatten().unwrap_or(0))));
        }
        out.batch(filter_record_batch(&batch, &BooleanArray::from(passing))?);
        Ok(())
    }

    fn finish(&mut self, _: &mut Output) -> Result<()> {
        self.at_end.iter().for_each(StoreCloser::close);
        Ok(())
    }
}
