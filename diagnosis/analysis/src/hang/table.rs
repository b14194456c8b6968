//! The `waits` table: a row for each rank, with the operation that it is blocked in or never arrived at.

use std::collections::BTreeMap;

use super::HangView;
use super::waits::Wait;
use crate::table::{Text, table};

/// Keeps the table linear in the number of ranks.
const MAX_LISTED: usize = 64;

table! {
    struct WaitRow {
        job: Option<Text>,
        rank: i64,
        role: &'static str,
        name: Option<Text>,
        comm: Option<Text>,
        seq: Option<i64>,
        bytes: Option<i64>,
        state: Option<Text>,
        waits_for: Vec<i64>,
        unfinished: i64,
        job_run: i64,
    }
}

impl HangView<'_> {
    pub(super) fn rows(&self) -> Vec<WaitRow> {
        let mut missed = BTreeMap::<i64, &Wait<'_>>::new();
        for wait in &self.waits.all {
            wait.absent.iter().chain(&wait.ahead).for_each(|rank| _ = missed.entry(*rank).or_insert(wait));
        }
        let mut ranks = self.comms.unrecorded();
        ranks.extend(self.comms.ranks.keys());
        let (job, never) = (Text::from(self.job.id.name.as_str()), Text::from("never enqueued"));
        let row = |rank: i64| {
            let state = self.comms.ranks.get(&rank);
            let own = state.and_then(|state| state.unfinished.first());
            let op = own.or(missed.get(&rank).map(|wait| wait.op()));
            let wait = self.waits.of_rank.get(&rank).map(|index| &self.waits.all[*index]);
            let lacking = wait.into_iter().flat_map(|wait| wait.lacks().chain(wait.unknown.iter().copied()));
            WaitRow {
                job: Some(job.clone()),
                job_run: self.job.id.run,
                rank,
                role: match own {
                    _ if self.culprits().binary_search(&rank).is_ok() => "culprit",
                    Some(_) => "waiting",
                    None if self.comms.is_idle(rank) => "idle",
                    None => "unknown",
                },
                name: op.map(|op| op.name.clone()),
                comm: op.map(|op| op.comm.clone()),
                seq: op.map(|op| op.seq),
                bytes: own.and_then(|op| op.bytes),
                state: own.map_or(op.map(|_| never.clone()), |op| op.state.clone()),
                waits_for: lacking.take(MAX_LISTED).collect(),
                unfinished: state.map_or(0, |state| state.unfinished.len() as i64),
            }
        };
        ranks.into_iter().map(row).collect()
    }
}
