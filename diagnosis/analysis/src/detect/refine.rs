//! What is settled for each candidate once all detectors have run.

use super::candidate::{Candidate, Fault};
use super::shared::exclusions::Exclusion;
use super::shared::kernels;
use super::shared::sampling::{MAX_SAMPLED_RANKS, MAX_SAMPLED_STEPS, sample};
use super::view::JobView;
use crate::activity::row::Depth;
use crate::replay::{Adjustment, WhatIf, WorkShape};
use crate::stats;

/// Idle time before a launch is the host's. Between a launch and its kernel's start, it is the device's.
pub(super) fn blame_the_device(view: &JobView, candidate: &mut Candidate) {
    if candidate.fault != Fault::LateHost {
        return;
    }
    let everyone = Vec::from_iter(0..view.job.ranks.len());
    let queued = |ranks: &[usize], steps: &[usize]| {
        let (ranks, steps) = (sample(ranks, MAX_SAMPLED_RANKS), sample(steps, MAX_SAMPLED_STEPS));
        let cells = steps.iter().flat_map(|&step| view.job.steps_of(&ranks, step));
        stats::median(cells.map(|cell| cell.queued))
    };
    let without =
        |all: &[usize], own: &[usize]| Vec::from_iter(all.iter().copied().filter(|it| own.binary_search(it).is_err()));
    let culprits = if candidate.ranks.is_empty() { &everyone } else { &candidate.ranks };
    let usual = match candidate.is_against_peers {
        true => queued(&without(&everyone, culprits), &candidate.steps),
        false => queued(culprits, &without(&view.judged, &candidate.steps)),
    };
    if queued(culprits, &candidate.steps) - usual >= view.thresholds().detection.dominant_share * candidate.excess {
        (candidate.fault, candidate.names) = (Fault::LateDevice, Vec::new());
    }
}

/// A log may report flushes of the allocator's cache, and not their time. A slowdown that comes with them is theirs.
pub(super) fn blame_the_allocator(view: &JobView, candidate: &mut Candidate) {
    if candidate.fault != Fault::Unexplained || !candidate.is_lasting() || !view.job.has_only_whole_steps() {
        return;
    }
    let (slow, normal): (Vec<usize>, Vec<usize>) = view.judged.iter().partition(|step| candidate.has_step(**step));
    if let Some(name) = view.job.flushes_in(&slow, &normal) {
        (candidate.fault, candidate.names) = (Fault::LateHost, vec![(name, candidate.excess)]);
    }
}

/// Rebalancing does not remove work, so the what-if gives all ranks an equal part of the excess.
pub(super) fn hand_over(view: &JobView, candidate: &mut Candidate) {
    let job = view.job;
    // On a CPU, warming up counts as work. It is no part of a fault, and must not be moved about with it.
    let warms_up = |step: usize| job.depth == Depth::Operators && view.exclusions[step] == Some(Exclusion::WarmUp);
    candidate.adjustments.retain(|adjustment| {
        !matches!(*adjustment, Adjustment::ScaleWork { step, .. } | Adjustment::Reshape { step, .. } | Adjustment::Trim { step, .. } if warms_up(step))
    });
    let stage_of = |rank: &usize| job.ranks[*rank].stage;
    let takers: Vec<usize> = match candidate.fault {
        Fault::LongStage => (0..job.ranks.len()).collect(),
        _ if candidate.moves_work() => {
            (0..job.ranks.len()).filter(|rank| stage_of(rank) == stage_of(&candidate.ranks[0])).collect()
        }
        _ => return,
    };
    let what_if = WhatIf::new(job, &candidate.adjustments);
    // On a CPU, a stage with time to spare loses some of it in calls that nothing timed. The long one shows what is needed.
    let unnamed_idle =
        |rank, step| job.rank_step(rank, step).map_or(f64::NAN, |it| it.idle - it.explained_idle(job.names));
    let needed_idle = stats::median(view.judged.iter().map(|&step| unnamed_idle(candidate.ranks[0], step)));
    for &step in candidate.steps.iter().filter(|&&step| !warms_up(step)) {
        let cells = || takers.iter().filter_map(|&rank| Some((rank, job.rank_step(rank, step)?.busy)));
        let part = stats::mean(cells().map(|(rank, busy)| busy * (1.0 - what_if.work_scale[rank][step])));
        candidate.handovers.extend(cells().map(|(rank, _)| Adjustment::AddWork { rank, step, ns: part }));
        if candidate.fault != Fault::LongStage {
            candidate.handovers.extend(cells().map(|(rank, _)| Adjustment::Reshape {
                rank,
                step,
                shape: WorkShape::Usual,
            }));
        } else if job.runs_on_cpus() {
            let cut = |(rank, _)| Adjustment::CutIdle { rank, step, ns: unnamed_idle(rank, step) - needed_idle };
            candidate
                .handovers
                .extend(cells().filter(|(rank, _)| candidate.ranks.binary_search(rank).is_err()).map(cut));
        }
    }
}

/// Adds the distribution of a slow rank's slowest kernel or operator, as evidence.
pub(super) fn compare_kernel(view: &JobView, candidate: &mut Candidate) {
    let (job, ranks) = (view.job, &candidate.ranks);
    let is_relevant = candidate.fault == Fault::SlowWork && job.depth >= Depth::Operators && candidate.drift.is_none();
    if let (true, None, [first, ..], [(name, _), ..]) =
        (is_relevant, candidate.kernel, &ranks[..], &candidate.names[..])
    {
        let stage = job.peers.iter().filter(|peers| peers.contains(first)).flatten();
        let (own, peers): (Vec<usize>, Vec<usize>) = stage.partition(|rank| ranks.binary_search(rank).is_ok());
        candidate.kernel = kernels::contrast(view, *name, &own, &peers, &candidate.steps);
    }
}
