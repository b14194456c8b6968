//! Collectives that a rank's recording lacks, as its sequence numbers show.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Job;
use crate::names::Name;

/// The ranks that lack any, each with the share that it lacks.
///
/// A number that no member recorded is no loss, as recorders skip small messages. Nor is one before a rank's first or
/// after its last, as they start and stop unevenly.
pub(crate) fn lost_shares(job: &Job) -> Vec<(usize, f64)> {
    // Some recorders count each kind of collective apart.
    let mut series = foldhash::HashMap::<(Name, Name), BTreeMap<usize, Vec<i64>>>::default();
    for op in job.ops.iter().filter(|op| !op.is_p2p) {
        if let Some((comm, seq)) = op.comm.zip(op.seq) {
            series.entry((comm, op.name)).or_default().entry(op.rank).or_default().push(seq);
        }
    }
    let mut counts = vec![(0, 0); job.ranks.len()];
    for by_rank in series.into_values() {
        let all = Vec::from_iter(by_rank.values().flatten().copied().sorted_unstable().dedup());
        for (rank, own) in by_rank {
            let own = Vec::from_iter(own.into_iter().sorted_unstable().dedup());
            let start = all.partition_point(|seq| Some(seq) < own.first());
            let expected = all[start..].partition_point(|seq| Some(seq) <= own.last());
            counts[rank].0 += expected - own.len();
            counts[rank].1 += expected;
        }
    }
    let lacking = counts.into_iter().enumerate().filter(|(_, (lost, _))| *lost > 0);
    lacking.map(|(rank, (lost, expected))| (rank, lost as f64 / expected as f64)).collect()
}
