//! Looks for a loader, or one long gap, that keeps all ranks idle in every step.
//!
//! All ranks lose the same, so no comparison between them can show it.

use itertools::iproduct;
use lagline_core::Result;

use crate::activity::row::Depth;
use crate::detect::candidate::{Candidate, Fault, Severity};
use crate::detect::detector::Detector;
use crate::detect::shared::breakdown::{self, Of, Profile};
use crate::detect::shared::episode::{self, Bar, Episode};
use crate::detect::shared::sampling::MAX_SAMPLED_RANKS;
use crate::detect::view::JobView;
use crate::job::{Grid, RankStep};
use crate::names::Name;
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;
use crate::thresholds::Thresholds;
use crate::vocabulary::{Meaning, Role};

pub(super) struct Starvation;

impl Detector for Starvation {
    fn name(&self) -> &str {
        "starvation"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let Thresholds { detection, pace, starvation, .. } = view.thresholds();
        let job = view.job;
        let idle = view.idle();
        let is_loading = |name: Name| job.names.meaning(name).overhead == Some(Role::Loading);
        let loading = job.grid(|cell| cell.longest_stall(is_loading));
        let longest_gap = job.grid(|cell| cell.longest_gap.map_or(0.0, |gap| gap.length.min(cell.idle)));
        let is_operator = |meaning: Meaning| meaning.is_operator && !meaning.waits;
        let runs_operators = |cell: &RankStep| cell.stalls.iter().any(|it| is_operator(job.names.meaning(it.name)));
        let named_share = if job.depth.is_on_host() && job.rank_steps().take(MAX_SAMPLED_RANKS / 2).any(runs_operators)
        {
            starvation.min_share_on_cpu
        } else {
            starvation.min_share
        };
        // A gap proves nothing if it may be a wait.
        let gaps_count =
            job.depth == Depth::Kernels && !job.is_cut_into_windows() && (job.ranks.len() == 1 || job.records_waits());
        let losses = [Some((loading, named_share)), gaps_count.then_some((longest_gap, starvation.min_gap_share))];

        let times = view.remaining_step_times();
        let step_time = stats::median(times.iter().copied());
        let starved = |(lost, min_share): (Grid, f64)| {
            let lost = view.judged_grid(|rank, step| {
                if idle[rank][step].is_nan() { f64::NAN } else { lost[rank][step].min(idle[rank][step]) }
            });
            // In a pipeline only some stages load data.
            let of_stage = |peers: &Vec<usize>| {
                stats::median(
                    peers.iter().map(|&rank| stats::quantile(lost[rank].iter().copied(), detection.high_quantile)),
                )
            };
            let most = stats::max(job.peers.iter().map(of_stage));
            let ranks: Vec<usize> = job
                .peers
                .iter()
                .filter(|peers| of_stage(peers) >= detection.dominant_share * most)
                .flatten()
                .copied()
                .collect();
            let series: Vec<f64> = (0..times.len())
                .map(|step| stats::quantile(lost.across(&ranks, step), detection.low_quantile))
                .collect();
            let (noise, at_first) = (stats::noise([&series]), episode::at_first(view.thresholds(), &series));
            let grown: Vec<f64> = series.iter().map(|lost| lost - at_first).collect();
            // What began at some step is a fault at a level that would be fair from the start.
            let onset = episode::find(
                view.thresholds(),
                &grown,
                Bar { noise, floor: starvation.onset_discount * min_share * step_time },
            );
            let sure_share = if job.has_only_whole_steps() { pace.min_loader_share } else { min_share };
            let onset = onset.filter(|episode| episode.pattern == Pattern::Onset && at_first < sure_share * step_time);
            let always = Episode {
                steps: (0..times.len()).collect(),
                level: stats::median(series),
                pattern: Pattern::Persistent,
            };
            let Episode { steps, level, pattern } =
                onset.or((always.level >= min_share * step_time).then_some(always))?;

            let fair = if pattern == Pattern::Onset { at_first } else { 0.0 };
            let during = stats::median(steps.iter().map(|&step| times[step]));
            let discount = if pattern == Pattern::Onset { starvation.onset_discount } else { 1.0 };
            let is_doubtful = job.has_only_whole_steps() && level < discount * sure_share * during;
            // A loader that has become slow is often erratic too.
            let is_whole_loss = job.shows_only_pace() && pattern == Pattern::Onset && !is_doubtful;
            let most = if is_whole_loss { f64::INFINITY } else { starvation.max_step_loss * level };
            let cut = |(&rank, &step): (&usize, &usize)| Adjustment::CutIdle {
                rank,
                step,
                ns: (lost[rank][step] - fair).min(most),
            };

            let own = breakdown::profile(view, &ranks, &steps, Of::Stalls);

            Some(Candidate {
                severity: if is_doubtful { Severity::Low } else { Severity::Medium },
                ratio: view.ratio_of_step(during, level),
                excess: level,
                names: breakdown::stalling_functions(view, &own, &Profile::default()),
                is_against_peers: false,
                adjustments: iproduct!(&ranks, &steps).map(cut).collect(),
                ..Candidate::of(Fault::LateHost, Vec::new(), steps, pattern)
            })
        };
        let losses = losses.into_iter().flatten().filter(|_| view.judged.len() >= detection.min_steps);
        Ok(Vec::from_iter(losses.filter_map(starved).take(1)))
    }
}
