//! Looks for expected slow steps that are a fault all the same: a long wait at the start of each epoch, as when a loader
//! starts its workers anew, and pauses that keep growing.

use lagline_core::Result;

use crate::detect::candidate::{Candidate, Fault};
use crate::detect::detector::Detector;
use crate::detect::shared::delays::{self, Delay};
use crate::detect::shared::exclusions::Exclusion;
use crate::detect::view::JobView;
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;

pub(super) struct CostlyPause;

impl Detector for CostlyPause {
    fn name(&self) -> &str {
        "costly_pause"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let kinds = [Exclusion::EpochStart, Exclusion::Evaluation, Exclusion::Checkpoint, Exclusion::Pause];
        if !view.job.has_only_whole_steps() || !view.exclusions.iter().flatten().any(|it| kinds.contains(it)) {
            return Ok(Vec::new());
        }
        let delays = delays::find(view.job, &view.replay.observed, |step| view.exclusions[step].is_none()).all;
        let of_kind = |kind: Exclusion| {
            let own = Vec::from_iter(delays.iter().filter(|delay| view.exclusions[delay.peak] == Some(kind)));
            let is_costly = kind == Exclusion::EpochStart
                && view.share_of_time(own.iter().map(|delay| (delay.peak, delay.lost)))
                    >= view.thresholds().pauses.min_epoch_cost;
            let (own, fair) = if is_costly { (own, 0.0) } else { grown(view, own)? };
            Some(Candidate { pause: Some((kind, fair)), ..candidate(view, &own, fair) })
        };
        Ok(kinds.into_iter().filter_map(of_kind).collect())
    }
}

/// The pauses that have grown, and what one took at first.
fn grown<'a>(view: &JobView, pauses: Vec<&'a Delay>) -> Option<(Vec<&'a Delay>, f64)> {
    let (limits, detection) = (&view.thresholds().pauses, &view.thresholds().detection);
    if pauses.len() < limits.min_growing {
        return None;
    }
    let third = pauses.len().div_ceil(3);
    let (first, last) = (&pauses[..third], &pauses[pauses.len() - third..]);
    let has_grown = |size: fn(&Delay) -> f64| {
        let median = |pauses: &[&Delay]| stats::median(pauses.iter().map(|it| size(it)));
        let trend = stats::correlation(&Vec::from_iter(pauses.iter().map(|it| (it.peak as f64, size(it).ln()))));
        let sigmas = trend * ((pauses.len() as f64 - 2.0) / (1.0 - trend * trend).max(f64::EPSILON)).sqrt();
        median(last) >= limits.min_growth * median(first) && sigmas >= limits.min_sigmas
    };
    // An evaluation that slows down with the steps is part of their slowdown.
    if !has_grown(|it| it.lost) || !has_grown(Delay::lost_steps) {
        return None;
    }
    let [fair, latest] = [first, last].map(|pauses| stats::median(pauses.iter().map(|it| it.lost)));
    let is_long = |pause: &&Delay| pause.lost > fair + detection.low_quantile * (latest - fair);
    let start = pauses.windows(2).position(|pair| pair.iter().all(is_long))?;
    Some((pauses[start..].iter().copied().filter(is_long).collect(), fair))
}

/// What the `pauses` take beyond the `fair` time of one.
fn candidate(view: &JobView, pauses: &[&Delay], fair: f64) -> Candidate {
    let cuts = |pause: &&Delay| {
        let (share, level) = (1.0 - fair / pause.lost, pause.level);
        pause.steps.clone().map(move |step| (step, share * (view.replay.observed[step] - level)))
    };
    let excess = stats::mean(pauses.iter().map(|pause| pause.lost - fair));
    let overheads = Vec::from_iter(pauses.iter().filter_map(|pause| pause.overhead));
    let overhead = overheads.first().copied().filter(|_| 2 * overheads.len() > pauses.len());
    let fault = if overhead.is_some() { Fault::LateHost } else { Fault::Unexplained };
    let steps = pauses.iter().flat_map(|pause| pause.steps.clone()).collect();
    Candidate {
        names: Vec::from_iter(overhead.map(|name| (name, excess))),
        ratio: 1.0 + excess / (fair + stats::median(pauses.iter().map(|pause| pause.level))),
        excess,
        is_against_peers: false,
        adjustments: pauses.iter().flat_map(cuts).map(|(step, ns)| Adjustment::CutStep { step, ns }).collect(),
        ..Candidate::of(fault, Vec::new(), steps, Pattern::Intermittent)
    }
}
