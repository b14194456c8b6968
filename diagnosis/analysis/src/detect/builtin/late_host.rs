//! Looks for ranks whose device is idle for longer than their peers', step after step.
//!
//! A device idles when its host launches work late, as with a slow loader or a busy CPU. The other ranks then wait.

use lagline_core::Result;

use crate::detect::candidate::{Candidate, Fault, Severity};
use crate::detect::detector::Detector;
use crate::detect::shared::breakdown::{self, Of, Profile};
use crate::detect::shared::episode::{self, Bar, Episode};
use crate::detect::shared::overheads;
use crate::detect::shared::sampling::{MAX_SAMPLED_RANKS, sample};
use crate::detect::view::JobView;
use crate::job::{Grid, NamedTime};
use crate::replay::Adjustment;
use crate::stats;
use crate::thresholds::Thresholds;
use crate::tracker::candidates::{are_alike, merged};

const MAX_RANKS_FOR_NOISE: usize = 256;

pub(super) struct LateHost;

impl Detector for LateHost {
    fn name(&self) -> &str {
        "late_host"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let (idle, work) = (view.idle(), view.work());
        let own_time = view.judged_grid(|rank, step| idle[rank][step] + work[rank][step]);
        let everyone: Vec<usize> = (0..view.job.ranks.len()).collect();
        let mut candidates = Vec::new();
        for stage in view.job.peers.iter().filter(|_| everyone.len() > 1) {
            // A stage of one rank has no peer in its work, but no stage has a reason to idle.
            let peers = if stage.len() > 1 { stage } else { &everyone };
            let normal_idle = baselines(view, &idle, peers);
            let normal_own =
                if stage.len() > 1 { baselines(view, &own_time, peers) } else { vec![f64::NAN; normal_idle.len()] };
            // A rank whose device finishes sooner idles longer without holding anyone up.
            let excess = |rank: usize, step: usize| {
                let idle = idle[rank][step] - normal_idle[step];
                if idle.is_nan() { idle } else { idle.min(own_time[rank][step] - normal_own[step]) }
            };
            let series = |&rank: &usize| (0..normal_idle.len()).map(|step| excess(rank, step)).collect::<Vec<f64>>();
            let noise = stats::noise(sample(peers, MAX_RANKS_FOR_NOISE).iter().map(series));
            let usual = breakdown::profile(view, &calmer_half(&idle, peers), &view.judged, Of::Stalls);
            let propose = |rank: &usize| {
                IdleRank { view, rank: *rank, peers, excess: series(rank), usual: &usual }.candidate(noise)
            };
            candidates.extend(stage.iter().filter_map(propose));
        }
        let top_name = |candidate: &Candidate| candidate.names.first().map(|(name, _)| *name);
        let mut candidates = merged(candidates, |a, b| are_alike(view.job, a, b) && top_name(a) == top_name(b));
        for candidate in &mut candidates {
            let otherwise: Vec<usize> = view.judged.iter().copied().filter(|step| !candidate.has_step(*step)).collect();
            let is_everywhere =
                |name| overheads::strikes_every_rank(view, name, &candidate.steps, &otherwise, candidate.excess);
            if !otherwise.is_empty() && top_name(candidate).is_some_and(is_everywhere) {
                candidate.ranks.clear();
            }
        }
        Ok(candidates)
    }
}

fn baselines(view: &JobView, grid: &Grid, peers: &[usize]) -> Vec<f64> {
    (0..view.job.steps.len())
        .map(|step| {
            stats::baseline(grid.across(peers, step), |_| view.thresholds().late_host.tolerance * view.step_time)
        })
        .collect()
}

fn calmer_half(idle: &Grid, peers: &[usize]) -> Vec<usize> {
    let mut ranks: Vec<(f64, usize)> =
        peers.iter().map(|&rank| (stats::mean(idle[rank].iter().copied()), rank)).collect();
    ranks.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranks[..peers.len().div_ceil(2)].iter().map(|(_, rank)| *rank).collect()
}

struct IdleRank<'a> {
    view: &'a JobView<'a>,
    rank: usize,
    peers: &'a [usize],
    /// Its idle time beyond the normal, in each step.
    excess: Vec<f64>,
    /// What keeps its peers' devices idle.
    usual: &'a Profile,
}

impl IdleRank<'_> {
    fn candidate(&self, noise: f64) -> Option<Candidate> {
        let Thresholds { attribution, detection, late_host, .. } = self.view.thresholds();
        let view = self.view;
        let floor = late_host.min_excess * view.step_time;
        // In a short capture, the outlier detector judges the ranks that have peers.
        let (is_short, has_peers) =
            (view.judged.len() < detection.min_steps, view.job.peers.iter().any(|stage| stage.len() > 1));
        if stats::max(self.excess.iter().copied()) < floor || (is_short && has_peers) {
            return None;
        }
        let noise_floor = if view.job.depth.is_on_host() {
            (detection.cpu_floor_sigmas * noise).min(detection.max_cpu_floor * view.step_time)
        } else {
            0.0
        };
        let Episode { steps, level, pattern } = self
            .in_one_function(floor)
            .or_else(|| episode::find(view.thresholds(), &self.excess, Bar { noise, floor: floor.max(noise_floor) }))?;

        let own = breakdown::profile(view, &[self.rank], &steps, Of::Stalls);
        let mut names = breakdown::stalling_functions(view, &own, self.usual);
        names.retain(|(_, ns)| *ns >= attribution.min_function_share * level);
        // Idle time under a call that waits is somebody else's doing.
        let waiting = breakdown::excesses(&own, self.usual).into_iter().filter(|(name, _)| view.job.is_a_wait(*name));
        let named = stats::sum(names.iter().map(|(_, ns)| *ns));
        if stats::sum(waiting.map(|(_, ns)| ns)) > named.max(detection.dominant_share * level) {
            return None;
        }
        let idle_excess = stats::median(steps.iter().map(|&step| self.excess[step]));
        // One function may have shown it, while a host that is slow in all it does loses time in many.
        let steady_excess = stats::quantile(steps.iter().map(|&step| self.excess[step]), detection.low_quantile);
        let level = level.max(idle_excess.min(named)).max(steady_excess);
        let idle = stats::median(steps.iter().filter_map(|&step| Some(view.job.rank_step(self.rank, step)?.idle)));
        let is_an_overhead = names.iter().any(|(name, ns)| {
            view.job.names.meaning(*name).overhead.is_some() && *ns >= detection.dominant_share * level
        });
        let is_usual_spread = steps.first() == Some(&0)
            && !is_an_overhead
            && idle_excess < late_host.max_usual_spread * (idle - idle_excess);
        // A stall on top of it is another fault, and is left for the detector of those.
        let has_a_stall = |step: usize| {
            let is_foreign = |share: &&NamedTime| {
                view.job.names.meaning(share.name).overhead.is_some()
                    && names.iter().all(|(name, _)| *name != share.name)
            };
            let stalls =
                view.job.rank_step(self.rank, step).into_iter().flat_map(|cell| &cell.stalls).filter(is_foreign);
            stats::max(stalls.map(|share| share.time))
                >= detection.dominant_share * (self.excess[step] - level).max(level)
        };
        let is_unclear = |step: usize| {
            noise > late_host.max_noise_share * level || !self.excess[step].is_finite() || has_a_stall(step)
        };
        let cut = |&step: &usize| Adjustment::CutIdle {
            rank: self.rank,
            step,
            ns: if is_unclear(step) { level } else { self.excess[step] },
        };
        let adjustments = steps.iter().map(cut).collect();
        Some(Candidate {
            ratio: view.ratio_of_step(view.step_time, level),
            excess: level,
            names,
            severity: if is_short || is_usual_spread { Severity::Low } else { Severity::Medium },
            adjustments,
            ..Candidate::of(Fault::LateHost, vec![self.rank], steps, pattern)
        })
    }

    /// One function's time is often steady where the idle time as a whole is too noisy to judge.
    fn in_one_function(&self, floor: f64) -> Option<Episode> {
        let Thresholds { detection, late_host, .. } = self.view.thresholds();
        let (view, job) = (self.view, self.view.job);
        let worst = (0..self.excess.len()).filter(|&step| self.excess[step] >= floor).collect::<Vec<_>>();
        let own = breakdown::profile(view, &[self.rank], &worst, Of::Stalls);
        let peers = sample(self.peers, MAX_SAMPLED_RANKS);
        breakdown::stalling_functions(view, &own, self.usual).into_iter().find_map(|(function, _)| {
            let time = |rank: usize, step: usize| {
                let cell = job.rank_step(rank, step).filter(|_| view.exclusions[step].is_none());
                cell.map_or(f64::NAN, |cell| overheads::time_in(&cell.stalls, function))
            };
            let series = |rank: usize| Vec::from_iter((0..job.steps.len()).map(|step| time(rank, step)));
            let (own, theirs): (Vec<f64>, Vec<Vec<f64>>) =
                (series(self.rank), peers.iter().map(|&peer| series(peer)).collect());
            let normal = |step: usize| {
                stats::baseline(theirs.iter().map(|series| series[step]), |_| late_host.tolerance * view.step_time)
            };
            let excess: Vec<f64> = (0..own.len()).map(|step| own[step] - normal(step)).collect();
            let noise = stats::noise(&theirs);
            let bar = Bar { noise, floor: floor.max(detection.floor_sigmas * noise) };
            let episode = episode::find(view.thresholds(), &excess, bar)?;
            (stats::median(episode.steps.iter().map(|&step| self.excess[step]))
                >= late_host.min_idle_share * episode.level)
                .then_some(episode)
        })
    }
}
