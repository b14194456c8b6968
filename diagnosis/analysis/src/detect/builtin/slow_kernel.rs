//! Looks for one kernel that is slow on one rank, by comparing the kernel's distribution between ranks.
//!
//! The noise of the other kernels can hide it in the rank's total work. Its own durations still form a KDE cluster above
//! the peers', at a W1 distance far beyond that between two peers.

use lagline_core::Result;

use crate::activity::row::Depth;
use crate::detect::candidate::{Candidate, Fault};
use crate::detect::detector::Detector;
use crate::detect::shared::breakdown::{self, Of, WorkDifference};
use crate::detect::shared::episode::{self, Bar, Episode};
use crate::detect::shared::kernels;
use crate::detect::shared::overheads::time_in;
use crate::detect::shared::sampling::{MAX_SAMPLED_RANKS, sample};
use crate::detect::view::JobView;
use crate::job::Grid;
use crate::names::Name;
use crate::replay::Adjustment;
use crate::stats;
use crate::thresholds::Thresholds;
use crate::tracker::candidates::{are_alike, merged};

pub(super) struct SlowKernel;

impl Detector for SlowKernel {
    fn name(&self) -> &str {
        "slow_kernel"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        if view.job.depth != Depth::Kernels || view.judged.len() < view.thresholds().slow_kernel.min_steps {
            return Ok(Vec::new());
        }
        let work = view.work();
        let found = view.job.peers.iter().flat_map(|peers| among(view, peers, &work));
        Ok(merged(found.collect(), |a, b| are_alike(view.job, a, b)))
    }
}

/// Examines the ranks with the most work in the later half of the steps, which a fault with an onset has too.
fn among(view: &JobView, peers: &[usize], work: &Grid) -> Vec<Candidate> {
    let later = &view.judged[view.judged.len() / 2..];
    let unexplained = peers.iter().filter(|&&rank| !view.has_work_explained(rank));
    let mut by_work = Vec::from_iter(unexplained.map(|&rank| (stats::mean(work.along(rank, later)), rank)));
    by_work.retain(|(ns, _)| ns.is_finite());
    by_work.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (slower, faster) = by_work.split_at(by_work.len() / 2);
    let min_ns = view.thresholds().compute.min_excess * stats::median(faster.iter().map(|(ns, _)| *ns));
    let fastest = stats::min(faster.iter().map(|(ns, _)| *ns));
    let slower = Vec::from_iter(slower.iter().take(MAX_SAMPLED_RANKS).filter(|(ns, _)| ns - fastest >= min_ns));
    if slower.is_empty() {
        return Vec::new();
    }
    let faster = sample(&Vec::from_iter(faster.iter().map(|(_, rank)| *rank)), MAX_SAMPLED_RANKS);
    let baseline = breakdown::profile(view, &faster, later, Of::Work);
    let examine = |&(_, rank): &(f64, usize)| {
        let own = breakdown::profile(view, &[rank], later, Of::Work);
        let difference = WorkDifference::between(view, &own, &baseline, 1.0);
        let has_same_calls = |name: &Name| baseline.names.get(name).is_some_and(|it| it.count == own.names[name].count);
        let mut names = difference.names.iter().filter(|(name, ns)| *ns >= min_ns && has_same_calls(name));
        names
            .find_map(|(name, _)| in_kernel(view, *name, rank, &faster, work))
            .filter(|_| difference.ratio_beside_experts.is_none())
    };
    slower.into_iter().filter_map(examine).collect()
}

fn in_kernel(view: &JobView, name: Name, rank: usize, peers: &[usize], work: &Grid) -> Option<Candidate> {
    let Thresholds { compute, slow_kernel, .. } = view.thresholds();
    let time = |rank: usize, step: usize| {
        let own = view.job.rank_step(rank, step).filter(|_| work[rank][step].is_finite());
        own.map_or(f64::NAN, |own| time_in(&own.work, name))
    };
    let steps = 0..view.job.steps.len();
    let baseline = Vec::from_iter(steps.clone().map(|step| stats::median(peers.iter().map(|&peer| time(peer, step)))));
    let excess = Vec::from_iter(steps.map(|step| time(rank, step) / baseline[step] - 1.0));
    let bar = Bar { noise: stats::noise([&excess]), floor: compute.min_call_ratio - 1.0 };
    let Episode { steps, level, pattern } = episode::find(view.thresholds(), &excess, bar)?;

    let contrast = kernels::contrast(view, name, &[rank], peers, &steps)?;
    let is_far = contrast.w1_ns >= slow_kernel.min_w1_ratio * contrast.peers_w1_ns.max(0.0);
    let ns = level * stats::median(steps.iter().map(|&step| baseline[step]));
    let usual_work = stats::median(work.along(rank, &steps)) - ns;
    let scale = |&step: &usize| Adjustment::ScaleWork { rank, step, by: 1.0 - ns / work[rank][step] };
    (contrast.is_separate && is_far && steps.len() >= slow_kernel.min_steps).then(|| Candidate {
        names: vec![(name, ns)],
        ratio: 1.0 + ns / usual_work,
        excess: ns,
        kernel: Some(contrast),
        adjustments: steps.iter().map(scale).collect(),
        ..Candidate::of(Fault::SlowWork, vec![rank], steps.clone(), pattern)
    })
}
