//! Hosts that keep their devices waiting, step after step.

use super::breakdown::{self, Of, Profile};
use super::candidate::{self, Candidate, Fault, Severity};
use super::episode::{self, Bar, Episode};
use super::{JobView, chores, sample};
use crate::job::{Grid, NamedTime};
use crate::replay::Adjustment;
use crate::stats;

/// Extra idle time counts from this share of a step.
const LEAST_EXCESS: f64 = 0.02;
/// Where the hosts set the pace, healthy ones leave their devices idle for times that differ by up to this share.
const HOSTS_DIFFER_BY: f64 = 0.2;

/// Ranks that sit idle for longer than their peers.
pub(super) fn late_ranks(view: &JobView) -> Vec<Candidate> {
    let (idle, work) = (view.idle(), view.work());
    let own_time = view.judged_grid(|rank, step| idle[rank][step] + work[rank][step]);
    let everyone: Vec<usize> = (0..view.job.ranks.len()).collect();
    let mut candidates = Vec::new();
    for stage in view.job.peers.iter().filter(|_| everyone.len() > 1) {
        // A stage of one rank has no peer in its work, but no stage has a reason to idle.
        let peers = if stage.len() > 1 { stage } else { &everyone };
        let normal_idle = normals(view, &idle, peers);
        let normal_own =
            if stage.len() > 1 { normals(view, &own_time, peers) } else { vec![f64::NAN; normal_idle.len()] };
        // A rank whose device finishes sooner idles longer without holding anyone up.
        let excess = |rank: usize, step: usize| {
            let idle = idle[rank][step] - normal_idle[step];
            if idle.is_nan() { idle } else { idle.min(own_time[rank][step] - normal_own[step]) }
        };
        let series = |&rank: &usize| (0..normal_idle.len()).map(|step| excess(rank, step)).collect::<Vec<f64>>();
        let noise = stats::noise(sample(peers, 256).iter().map(series).collect::<Vec<_>>().iter().map(Vec::as_slice));
        let usual = breakdown::profile(view, &calmer_half(&idle, peers), &view.judged, Of::Stalls);
        let suspect =
            |rank: &usize| Suspect { view, rank: *rank, peers, excess: series(rank), usual: &usual }.candidate(noise);
        candidates.extend(stage.iter().filter_map(suspect));
    }
    let top_name = |candidate: &Candidate| candidate.names.first().map(|(name, _)| *name);
    let mut candidates = candidate::merged(candidates, |a, b| candidate::are_alike(a, b) && top_name(a) == top_name(b));
    for candidate in &mut candidates {
        let otherwise: Vec<usize> =
            view.judged.iter().copied().filter(|step| candidate.steps.binary_search(step).is_err()).collect();
        let is_everywhere =
            |name| chores::strikes_every_rank(view, name, &candidate.steps, &otherwise, candidate.excess);
        if !otherwise.is_empty() && top_name(candidate).is_some_and(is_everywhere) {
            candidate.ranks.clear();
        }
    }
    candidates
}

/// Idle time before a launch is the host's. Between a launch and its kernel's start, it is the device's.
pub(super) fn blame_the_device(view: &JobView, candidate: &mut Candidate) {
    if candidate.fault != Fault::LateHost {
        return;
    }
    let everyone = Vec::from_iter(0..view.job.ranks.len());
    let queued = |ranks: &[usize], steps: &[usize]| {
        let (ranks, steps) = (sample(ranks, 16), sample(steps, 64));
        let cells = ranks.iter().flat_map(|&rank| steps.iter().filter_map(move |&step| view.job.rank_step(rank, step)));
        stats::median(cells.map(|cell| cell.queued))
    };
    let without =
        |all: &[usize], own: &[usize]| Vec::from_iter(all.iter().copied().filter(|it| own.binary_search(it).is_err()));
    let culprits = if candidate.ranks.is_empty() { &everyone } else { &candidate.ranks };
    let usual = match candidate.is_against_peers {
        true => queued(&without(&everyone, culprits), &candidate.steps),
        false => queued(culprits, &without(&view.judged, &candidate.steps)),
    };
    if queued(culprits, &candidate.steps) - usual >= 0.5 * candidate.excess {
        (candidate.fault, candidate.names) = (Fault::LateDevice, Vec::new());
    }
}

fn normals(view: &JobView, grid: &Grid, peers: &[usize]) -> Vec<f64> {
    (0..view.job.steps.len()).map(|step| stats::baseline(grid.across(peers, step), |_| 0.01 * view.step_time)).collect()
}

fn calmer_half(idle: &Grid, peers: &[usize]) -> Vec<usize> {
    let mut ranks: Vec<(f64, usize)> =
        peers.iter().map(|&rank| (stats::mean(idle[rank].iter().copied()), rank)).collect();
    ranks.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranks[..peers.len().div_ceil(2)].iter().map(|(_, rank)| *rank).collect()
}

struct Suspect<'a> {
    view: &'a JobView<'a>,
    rank: usize,
    peers: &'a [usize],
    /// Its idle time beyond the normal, in each step.
    excess: Vec<f64>,
    /// What keeps its peers' devices idle.
    usual: &'a Profile,
}

impl Suspect<'_> {
    fn candidate(&self, noise: f64) -> Option<Candidate> {
        let view = self.view;
        let floor = LEAST_EXCESS * view.step_time;
        // In a short capture, `outliers` judges the ranks that have peers.
        let (is_short, has_peers) = (view.judged.len() < 3, view.job.peers.iter().any(|stage| stage.len() > 1));
        if stats::max(self.excess.iter().copied()) < floor || (is_short && has_peers) {
            return None;
        }
        let noise_floor = if view.job.depth.is_on_host() { (1.5 * noise).min(0.25 * view.step_time) } else { 0.0 };
        let Episode { steps, level, pattern } = self
            .in_one_function(floor)
            .or_else(|| episode::find(&self.excess, Bar { noise, floor: floor.max(noise_floor) }))?;

        let own = breakdown::profile(view, &[self.rank], &steps, Of::Stalls);
        let mut names = breakdown::stalling_functions(view, &own, self.usual);
        names.retain(|(_, ns)| *ns >= 0.05 * level);
        // Idle time under a call that waits is somebody else's doing.
        let waiting = breakdown::excesses(&own, self.usual).into_iter().filter(|(name, _)| view.job.is_a_wait(*name));
        let named = stats::sum(names.iter().map(|(_, ns)| *ns));
        if stats::sum(waiting.map(|(_, ns)| ns)) > named.max(0.5 * level) {
            return None;
        }
        let idle_excess = stats::median(steps.iter().map(|&step| self.excess[step]));
        // One function may have shown it, while a host that is slow in all it does loses time in many.
        let steady_excess = stats::quantile(steps.iter().map(|&step| self.excess[step]), 0.25);
        let level = level.max(idle_excess.min(named)).max(steady_excess);
        let idle = stats::median(steps.iter().filter_map(|&step| Some(view.job.rank_step(self.rank, step)?.idle)));
        let is_a_chore =
            names.iter().any(|(name, ns)| view.job.names.meaning(*name).overhead.is_some() && *ns >= level / 2.0);
        let is_usual_spread =
            steps.first() == Some(&0) && !is_a_chore && idle_excess < HOSTS_DIFFER_BY * (idle - idle_excess);
        // A stall on top of it is another fault, and is left for the detector of those.
        let has_a_stall = |step: usize| {
            let is_foreign = |share: &&NamedTime| {
                view.job.names.meaning(share.name).overhead.is_some()
                    && names.iter().all(|(name, _)| *name != share.name)
            };
            let stalls =
                view.job.rank_step(self.rank, step).into_iter().flat_map(|cell| &cell.stalls).filter(is_foreign);
            stats::max(stalls.map(|share| share.time)) >= 0.5 * (self.excess[step] - level).max(level)
        };
        let is_unclear = |step: usize| noise > level / 4.0 || !self.excess[step].is_finite() || has_a_stall(step);
        let cut = |&step: &usize| Adjustment::CutIdle {
            rank: self.rank,
            step,
            ns: if is_unclear(step) { level } else { self.excess[step] },
        };
        let adjustments = steps.iter().map(cut).collect();
        Some(Candidate {
            ratio: view.step_time / (view.step_time - level).max(0.01 * view.step_time),
            excess: level,
            names,
            severity: if is_short || is_usual_spread { Severity::Low } else { Severity::Medium },
            adjustments,
            ..Candidate::of(Fault::LateHost, vec![self.rank], steps, pattern)
        })
    }

    /// One function's time is often steady where the idle time as a whole is too noisy to judge.
    fn in_one_function(&self, floor: f64) -> Option<Episode> {
        let (view, job) = (self.view, self.view.job);
        let worst = (0..self.excess.len()).filter(|&step| self.excess[step] >= floor).collect::<Vec<_>>();
        let own = breakdown::profile(view, &[self.rank], &worst, Of::Stalls);
        let peers = sample(self.peers, 16);
        breakdown::stalling_functions(view, &own, self.usual).into_iter().find_map(|(function, _)| {
            let series = |rank: usize| -> Vec<f64> {
                let time = |step: usize| {
                    job.rank_step(rank, step)
                        .filter(|_| view.exclusions[step].is_none())
                        .map(|cell| chores::time_in(&cell.stalls, function))
                };
                (0..job.steps.len()).map(|step| time(step).unwrap_or(f64::NAN)).collect()
            };
            let (own, theirs): (Vec<f64>, Vec<Vec<f64>>) =
                (series(self.rank), peers.iter().map(|&peer| series(peer)).collect());
            let normal =
                |step: usize| stats::baseline(theirs.iter().map(|series| series[step]), |_| 0.01 * view.step_time);
            let excess: Vec<f64> = (0..own.len()).map(|step| own[step] - normal(step)).collect();
            let noise = stats::noise(theirs.iter().map(Vec::as_slice));
            let episode = episode::find(&excess, Bar { noise, floor: floor.max(2.0 * noise) })?;
            (stats::median(episode.steps.iter().map(|&step| self.excess[step])) >= 0.4 * episode.level)
                .then_some(episode)
        })
    }
}
