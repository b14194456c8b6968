//! Compares one kernel's distribution on some ranks with that on their peers, by KDE clusters and W1 distance.

use super::sampling::{MAX_SAMPLED_RANKS, MAX_SAMPLED_STEPS, sample};
use crate::detect::candidate::KernelContrast;
use crate::detect::view::JobView;
use crate::names::Name;
use crate::stats;

/// `None` unless both sides ran the kernel in some of the judged ones among `steps`.
pub(crate) fn contrast(
    view: &JobView,
    name: Name,
    ranks: &[usize],
    peers: &[usize],
    steps: &[usize],
) -> Option<KernelContrast> {
    let judged = Vec::from_iter(steps.iter().copied().filter(|&step| view.exclusions[step].is_none()));
    let steps = sample(&judged, MAX_SAMPLED_STEPS);
    let durations = |rank: usize| {
        let calls =
            steps.iter().filter_map(|&step| view.job.rank_step(rank, step)?.work.iter().find(|it| it.name == name));
        stats::sorted(calls.map(|calls| calls.time / calls.count))
    };
    let [own, by_peer] =
        [ranks, peers].map(|ranks| Vec::from_iter(sample(ranks, MAX_SAMPLED_RANKS).into_iter().map(durations)));
    let (own, theirs) = (own.concat(), by_peer.concat());
    let (own_ns, peers_ns) = (stats::median(own.clone()), stats::median(theirs.clone()));

    let clusters = stats::clusters(own.iter().chain(&theirs).copied());
    let lower_edge = clusters.iter().map(|cluster| cluster.min).rfind(|min| *min <= own_ns)?;
    let share_within = |durations: &[f64]| stats::mean(durations.iter().map(|ns| f64::from(*ns >= lower_edge)));
    let is_separate =
        share_within(&own).min(1.0 - share_within(&theirs)) >= view.thresholds().slow_kernel.min_separation;
    let peers_w1_ns = stats::median(by_peer.windows(2).map(|pair| stats::w1(pair[0].clone(), pair[1].clone())));
    let w1_ns = stats::w1(own, theirs);
    w1_ns.is_finite().then_some(KernelContrast { name, own_ns, peers_ns, is_separate, w1_ns, peers_w1_ns })
}
