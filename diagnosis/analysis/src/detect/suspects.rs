//! Where a fault in the network must be, given the groups that it slows.

use crate::job::{Job, OrderedMap, group_by};
use crate::stats;

/// A group that loses less than this share of what the worst one does may be slow by design, as links between nodes are.
const LEAST_LOST: f64 = 0.1;

pub(super) struct SlowGroup {
    pub(super) members: Vec<usize>,
    /// Its transfers' time over the normal, less 1.
    pub(super) excess: f64,
    /// The nanoseconds that they took too long, in all.
    pub(super) lost: f64,
}

/// The ranks that all slow groups share; or the one host that they do; or else all their members. None if that is everyone.
pub(super) fn suspects(job: &Job, mut groups: Vec<SlowGroup>) -> Vec<usize> {
    let mut suspects = shared_ranks(&groups).unwrap_or_else(|| {
        let most = stats::max(groups.iter().map(|group| group.lost));
        let slight: Vec<SlowGroup> = groups.extract_if(.., |group| group.lost < LEAST_LOST * most).collect();
        let excess = stats::median(groups.iter().map(|group| group.excess));
        shared_ranks(&groups)
            .map(|ranks| narrowed(ranks, &slight, excess))
            .or_else(|| shared_host(job, &groups))
            .unwrap_or_else(|| memberships(&groups).into_keys().collect())
    });
    suspects.sort_unstable();
    if suspects.len() == job.ranks.len() { Vec::new() } else { suspects }
}

/// For each rank, the groups that it is in.
fn memberships(groups: &[SlowGroup]) -> OrderedMap<usize, Vec<usize>> {
    group_by(groups.iter().enumerate().flat_map(|(index, group)| group.members.iter().map(move |&rank| (rank, index))))
}

/// A few groups may be slow only by chance, or by sharing a wire with the others, so nine tenths of the excess will do.
fn shared_ranks(groups: &[SlowGroup]) -> Option<Vec<usize>> {
    let excess = |of_rank: &Vec<usize>| stats::sum(of_rank.iter().map(|&index| groups[index].excess));
    let memberships = memberships(groups);
    let most = stats::max(memberships.values().map(excess));
    let ranks = memberships.iter().filter(|(_, of_rank)| excess(of_rank) >= 0.99 * most).map(|(rank, _)| *rank);
    (most >= 0.9 * stats::sum(groups.iter().map(|group| group.excess))).then(|| ranks.collect())
}

/// Links that are slower by design are so for all of the `ranks` alike. One that is about `excess` slower still shows the fault.
fn narrowed(mut ranks: Vec<usize>, slight: &[SlowGroup], excess: f64) -> Vec<usize> {
    let memberships = memberships(slight);
    let worst = |rank: &usize| {
        memberships.get(rank).into_iter().flatten().map(|&index| slight[index].excess).fold(0.0, f64::max)
    };
    let most = stats::max(ranks.iter().map(worst));
    ranks.retain(|rank| most - worst(rank) < 0.5 * excess);
    ranks
}

fn shared_host(job: &Job, groups: &[SlowGroup]) -> Option<Vec<usize>> {
    let memberships = memberships(groups);
    let hosts = group_by(memberships.keys().filter_map(|&rank| Some((job.ranks[rank].host?, rank))));
    let groups_of =
        |ranks: &Vec<usize>| ranks.iter().flat_map(|rank| &memberships[rank]).collect::<foldhash::HashSet<_>>().len();
    let ranks: Vec<usize> = hosts.into_values().filter(|ranks| groups_of(ranks) == groups.len()).flatten().collect();
    (!ranks.is_empty()).then_some(ranks)
}
