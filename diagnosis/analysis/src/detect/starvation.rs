//! A loader that is too slow for every rank alike, which no comparison between ranks can show.

use super::JobView;
use super::breakdown::{self, Of, Profile};
use super::candidate::{Candidate, Fault};
use super::episode::{self, Bar, Episode};
use crate::activity::row::Depth;
use crate::job::{Grid, RankStep};
use crate::names::Name;
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;
use crate::vocabulary::Overhead;

/// A loader that holds every rank up for this share of each step is starving them.
const STARVING_SHARE: f64 = 0.08;
/// On a CPU that runs operators to make its own batches, this much is fair.
const OWN_LOADING_SHARE: f64 = 0.2;
/// Likewise one unnamed gap.
const LONG_GAP_SHARE: f64 = 0.25;

pub(super) fn starved_ranks(view: &JobView) -> Vec<Candidate> {
    let job = view.job;
    let idle = view.idle();
    let is_loading = |name: Name| job.names.meaning(name).overhead == Some(Overhead::Loading);
    let loading = job.grid(|cell| {
        stats::max(cell.stalls.iter().filter(|share| is_loading(share.name)).map(|share| share.time).chain([0.0]))
    });
    let longest_gap = job.grid(|cell| cell.longest_gap.map_or(0.0, |gap| gap.length.min(cell.idle)));
    let runs_operators = |cell: &RankStep| {
        cell.stalls
            .iter()
            .any(|share| job.names.meaning(share.name).is_operator && !job.names.meaning(share.name).waits)
    };
    let named_share = if job.depth.is_on_host() && job.rank_steps().take(8).any(runs_operators) {
        OWN_LOADING_SHARE
    } else {
        STARVING_SHARE
    };
    // A gap proves nothing if it may be a wait.
    let gaps_tell =
        job.depth == Depth::Kernels && !job.is_cut_into_windows() && (job.ranks.len() == 1 || job.records_waits());
    let views = [Some((loading, named_share)), gaps_tell.then_some((longest_gap, LONG_GAP_SHARE))];

    let times = view.remaining_step_times();
    let step_time = stats::median(times.iter().copied());
    let starved = |(lost, least_share): (Grid, f64)| {
        let lost =
            view.judged_grid(
                |rank, step| if idle[rank][step].is_nan() { f64::NAN } else { lost[rank][step].min(idle[rank][step]) },
            );
        // In a pipeline only some stages load data.
        let of_stage = |peers: &Vec<usize>| {
            stats::median(peers.iter().map(|&rank| stats::quantile(lost[rank].iter().copied(), 0.8)))
        };
        let most = stats::max(job.peers.iter().map(of_stage));
        let ranks: Vec<usize> =
            job.peers.iter().filter(|peers| of_stage(peers) >= 0.5 * most).flatten().copied().collect();
        let series: Vec<f64> = (0..times.len()).map(|step| stats::quantile(lost.across(&ranks, step), 0.25)).collect();
        let (noise, at_first) = (stats::noise([series.as_slice()]), episode::at_first(&series));
        let grown: Vec<f64> = series.iter().map(|lost| lost - at_first).collect();
        // What began at some step is a fault at a level that would be fair from the start.
        let onset = episode::find(&grown, Bar { noise, floor: 0.4 * least_share * step_time });
        let onset = onset.filter(|episode| episode.pattern == Pattern::Onset && at_first < least_share * step_time);
        let always =
            Episode { steps: (0..times.len()).collect(), level: stats::median(series), pattern: Pattern::Persistent };
        let Episode { steps, level, pattern } = onset.or((always.level >= least_share * step_time).then_some(always))?;

        let fair = if pattern == Pattern::Onset { at_first } else { 0.0 };
        let cut = |rank: usize, step: usize| Adjustment::CutIdle {
            rank,
            step,
            ns: (lost[rank][step] - fair).min(2.0 * level),
        };
        let during = stats::median(steps.iter().map(|&step| times[step]));
        let own = breakdown::profile(view, &ranks, &steps, Of::Stalls);
        Some(Candidate {
            ratio: during / (during - level).max(0.01 * during),
            excess: level,
            names: breakdown::stalling_functions(view, &own, &Profile::default()),
            is_against_peers: false,
            adjustments: ranks
                .iter()
                .flat_map(|&rank| steps.iter().map(move |&step| (rank, step)))
                .map(|(rank, step)| cut(rank, step))
                .collect(),
            ..Candidate::of(Fault::LateHost, Vec::new(), steps, pattern)
        })
    };
    views.into_iter().flatten().filter(|_| view.judged.len() >= 3).find_map(starved).into_iter().collect()
}
