//! Where a fault in the network must be, given the groups that it slows.

use super::breakdown;
use super::transfers::{Channel, Family};
use crate::detect::candidate::{Candidate, Fault};
use crate::job::{Basis, Job, OrderedMap, group_by};
use crate::names::Name;
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;

/// Slow transfers of one channel.
pub(crate) struct SlowChannel {
    pub(crate) name: Name,
    pub(crate) steps: Vec<usize>,
    pub(crate) pattern: Pattern,
    pub(crate) ratio: f64,
    pub(crate) matches: Vec<usize>,
}

impl SlowChannel {
    pub(crate) fn new(family: &Family, channel: &Channel, steps: Vec<usize>, pattern: Pattern, ratio: f64) -> Self {
        let matches = channel.samples.iter().filter(|sample| steps.binary_search(&sample.step).is_ok());
        Self { name: family.name, matches: matches.map(|sample| sample.matched).collect(), steps, pattern, ratio }
    }
}

/// One fault for these channels, in the smallest set of ranks that must hold it.
pub(crate) fn candidate_of(job: &Job, channels: &[SlowChannel]) -> Option<Candidate> {
    let network = &job.thresholds.network;
    let mut ratios: OrderedMap<usize, (Name, f64)> = OrderedMap::default();
    for channel in channels {
        ratios.extend(channel.matches.iter().map(|&matched| (matched, (channel.name, channel.ratio))));
    }
    let groups = group_by(ratios.keys().map(|&matched| (job.members(&job.matches[matched]), matched)));
    // Groups that are inferred come out wrong now and then; the true ones keep coming back.
    let most = groups.values().map(Vec::len).max()?;
    let is_real = |matches: &Vec<usize>| {
        job.matches[matches[0]].basis == Basis::Recorded
            || matches.len() as f64
                >= (network.min_recurrence * most as f64).min(network.min_calls_per_step * job.steps.len() as f64)
    };
    let lost_in = |matched: &usize| job.matches[*matched].transfer * (1.0 - 1.0 / ratios[matched].1);
    let group = |(members, matches): (&Vec<usize>, &Vec<usize>)| SlowGroup {
        members: members.clone(),
        excess: stats::median(matches.iter().map(|matched| ratios[matched].1)) - 1.0,
        lost: stats::sum(matches.iter().map(lost_in)),
    };
    let groups: Vec<SlowGroup> = groups.iter().filter(|(_, matches)| is_real(matches)).map(group).collect();

    let longest = channels.iter().max_by_key(|channel| channel.steps.len())?;
    let mut lost: OrderedMap<Name, f64> = OrderedMap::default();
    for (matched, (name, _)) in &ratios {
        *lost.entry(*name).or_default() += lost_in(matched) / (longest.steps.len() * groups.len()) as f64;
    }
    lost.sort_by(|_, a, _, b| b.total_cmp(a));
    Some(Candidate {
        ratio: stats::median(channels.iter().map(|channel| channel.ratio)),
        excess: stats::sum(lost.values().copied()),
        names: breakdown::carriers(job, lost.into_iter().collect()),
        adjustments: ratios
            .iter()
            .map(|(&matched, (_, ratio))| Adjustment::ScaleTransfer { matched, by: 1.0 / ratio })
            .collect(),
        ..Candidate::of(Fault::SlowTransfer, culprits(job, groups), longest.steps.clone(), longest.pattern)
    })
}

struct SlowGroup {
    members: Vec<usize>,
    /// Its transfers' time over the normal, less 1.
    excess: f64,
    /// The nanoseconds that they took too long, in all.
    lost: f64,
}

/// The ranks that all slow groups share; or the one host that they do; or else all their members. None if that is everyone.
fn culprits(job: &Job, mut groups: Vec<SlowGroup>) -> Vec<usize> {
    let mut ranks = shared_ranks(job, &groups).unwrap_or_else(|| {
        let most = stats::max(groups.iter().map(|group| group.lost));
        let minor: Vec<SlowGroup> =
            groups.extract_if(.., |group| group.lost < job.thresholds.network.min_lost_share * most).collect();
        let excess = stats::median(groups.iter().map(|group| group.excess));
        shared_ranks(job, &groups)
            .map(|ranks| narrowed(job, ranks, &minor, excess))
            .or_else(|| shared_host(job, &groups))
            .unwrap_or_else(|| memberships(&groups).into_keys().collect())
    });
    ranks.sort_unstable();
    if ranks.len() == job.ranks.len() { Vec::new() } else { ranks }
}

/// For each rank, the groups that it is in.
fn memberships(groups: &[SlowGroup]) -> OrderedMap<usize, Vec<usize>> {
    group_by(groups.iter().enumerate().flat_map(|(index, group)| group.members.iter().map(move |&rank| (rank, index))))
}

/// A few groups may be slow only by chance, or by sharing a wire with the others, so most of the excess is enough.
fn shared_ranks(job: &Job, groups: &[SlowGroup]) -> Option<Vec<usize>> {
    let network = &job.thresholds.network;
    let excess = |of_rank: &Vec<usize>| stats::sum(of_rank.iter().map(|&index| groups[index].excess));
    let memberships = memberships(groups);
    let most = stats::max(memberships.values().map(excess));
    let ranks =
        memberships.iter().filter(|(_, of_rank)| excess(of_rank) >= network.tie_share * most).map(|(rank, _)| *rank);
    (most >= network.min_shared_excess * stats::sum(groups.iter().map(|group| group.excess))).then(|| ranks.collect())
}

/// Links that are slower by design are so for all of the `ranks` alike. One that is about `excess` slower still shows the fault.
fn narrowed(job: &Job, mut ranks: Vec<usize>, minor: &[SlowGroup], excess: f64) -> Vec<usize> {
    let memberships = memberships(minor);
    let worst = |rank: &usize| {
        memberships.get(rank).into_iter().flatten().map(|&index| minor[index].excess).fold(0.0, f64::max)
    };
    let most = stats::max(ranks.iter().map(worst));
    ranks.retain(|rank| most - worst(rank) < job.thresholds.detection.dominant_share * excess);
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
