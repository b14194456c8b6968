//! The detectors. Each one sees the job with the faults found so far taken out, so no symptom is reported twice.

mod batches;
mod blame;
mod breakdown;
mod candidate;
mod chores;
mod compute;
mod custom;
mod detector;
mod drift;
mod episode;
mod experts;
mod growth;
mod host;
mod imbalance;
mod links;
mod outliers;
mod resumed;
mod routine;
mod shifts;
mod spikes;
mod stages;
mod starvation;
mod suspects;
mod transfers;
mod view;

pub(crate) use candidate::Fault;
pub use candidate::{Candidate, Severity};
pub(crate) use detector::Detectors;
pub use detector::{AddDetector, Detector};
pub(crate) use drift::with_drifts;
use lagline_core::{Error, Result};
pub(crate) use outliers::{MIN_FINDING_SHARE, MIN_SUSPECT_SHARE};
pub use routine::Exclusion;
pub(crate) use routine::usual_times;
pub use view::JobView;

use crate::job::Job;
use crate::replay::Replay;

/// All that the detectors saw, whatever it costs.
pub(crate) struct Detected {
    pub(crate) candidates: Vec<Candidate>,
    /// For each step, why it is slow on purpose, if it is.
    pub(crate) exclusions: Vec<Option<Exclusion>>,
    /// Steps that were slow, but too little or too seldom to be told from noise.
    pub(crate) blips: Vec<usize>,
}

pub(crate) fn detect(job: &Job, replay: &Replay, custom: &Detectors) -> Result<Detected> {
    let mut view = JobView::new(job, replay);
    let mut candidates: Vec<Candidate> = Vec::new();
    let mut keep = |view: &mut JobView, mut found: Vec<Candidate>| {
        found.retain(|new| !candidates.iter().any(|known| known.covers(new)));
        found.retain(|candidate| !job.is_cut_into_windows() || !candidate.compares_moments());
        for candidate in &found {
            candidate.adjustments.iter().for_each(|adjustment| view.what_if.add(adjustment));
            if !candidate.moves_work() {
                candidate.adjustments.iter().for_each(|adjustment| view.what_if_of_stages.add(adjustment));
            }
        }
        let earlier = candidates.len();
        for candidate in found {
            match candidates[..earlier].iter_mut().find(|known: &&mut Candidate| known.explains(&candidate)) {
                // All that a drift costs has been measured.
                Some(known) if known.drift.is_some() || known.is_custom() => {}
                Some(known) => known.adjustments.extend(candidate.adjustments),
                None => candidates.push(candidate),
            }
        }
    };
    for detector in custom.iter() {
        let complete =
            |found: Vec<Candidate>| found.into_iter().map(|it| it.completed(&view, detector.name())).collect();
        let failure =
            |error| Error::other(format!("the detector `{}` failed on the job {}: {error}", detector.name(), job.id));
        let found = detector.detect(&view).and_then(complete).map_err(failure)?;
        keep(&mut view, found);
    }
    let drifts = drift::drifts(&view);
    keep(&mut view, drifts);
    // First what sets ranks apart from their peers, then what sets steps apart from the steps around them.
    let amid_uneven_data = compute::slow_ranks_amid_uneven_data(&view);
    keep(&mut view, amid_uneven_data);
    let slow_ranks = compute::slow_ranks(&view);
    if !slow_ranks.is_empty() {
        keep(&mut view, slow_ranks);
        // A rank can have a second fault on top of the first.
        let on_top = compute::slow_ranks(&view);
        keep(&mut view, on_top);
    }
    let detectors: [fn(&JobView) -> Vec<Candidate>; 8] = [
        host::late_ranks,
        links::slow_groups,
        stages::slowing_stages,
        imbalance::uneven_data,
        stages::long_stages,
        starvation::starved_ranks,
        shifts::shifts,
        resumed::slower_than_before,
    ];
    for detector in detectors {
        let found = detector(&view);
        keep(&mut view, found);
    }
    let (found, blips) = spikes::spikes(&mut view);
    keep(&mut view, found);
    let found = outliers::outliers(&view);
    let is_known = |new: &Candidate| {
        candidates.iter().any(|known| known.is_lasting() && (known.fault, &known.ranks) == (new.fault, &new.ranks))
    };
    let found = Vec::from_iter(found.into_iter().filter(|new| !is_known(new)));
    candidates.extend(found);
    for candidate in &mut candidates {
        host::blame_the_device(&view, candidate);
        if view.rests_on_guessed_steps(candidate) || view.has_one_odd_step() {
            candidate.severity = Severity::Low;
        }
    }
    let candidates = candidate::merged(candidates, |a, b| a.fault == Fault::HotExperts && a.coincides_with(b));
    let candidates = candidate::merged(candidates, Candidate::goes_on_in);
    let mut candidates = candidate::without_symptoms(candidates);
    candidates.iter_mut().for_each(|candidate| imbalance::hand_over(&view, candidate));
    growth::measure(&view, &mut candidates);
    Ok(Detected {
        candidates,
        exclusions: view.exclusions,
        blips: if job.is_cut_into_windows() { Vec::new() } else { blips },
    })
}

/// At most `count` of the items, evenly spaced, so that work for each suspect does not grow with the job.
fn sample(items: &[usize], count: usize) -> Vec<usize> {
    items.iter().copied().step_by(items.len().div_ceil(count).max(1)).collect()
}
