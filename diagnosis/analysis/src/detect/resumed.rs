//! A run that is slower from its first step than the one that it resumes.

use super::JobView;
use super::candidate::{Candidate, Fault, Severity};
use crate::job::batch_growth;
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;

const LEAST_STEPS: usize = 3;
const FIRST_STEPS: usize = 100;
/// As for any shift that step times alone show: a note from the first, a finding from the second.
const LEAST_RATIO: f64 = 1.04;
const LEAST_RATIO_OF_A_FINDING: f64 = 1.1;

pub(super) fn slower_than_before(view: &JobView) -> Vec<Candidate> {
    let Some(earlier) = &view.job.earlier else { return Vec::new() };
    let at_earlier_batch = |(time, size): (f64, &Option<i64>)| time / batch_growth(earlier.batch_size, *size);
    let times: Vec<f64> =
        view.remaining_step_times().into_iter().zip(&view.batch_sizes).map(at_earlier_batch).collect();
    let before = earlier.last_times();
    let after: Vec<f64> = view.judged.iter().take(FIRST_STEPS).map(|&step| times[step]).collect();
    if before.len().min(after.len()) < LEAST_STEPS {
        return Vec::new();
    }
    let level = |times: &[f64]| stats::median(times.iter().copied());
    let variance = |times: &[f64]| stats::robust_sigma(times.iter().copied()).powi(2) / times.len() as f64;
    let (ratio, excess) = (level(&after) / level(&before), level(&after) - level(&before));
    if !ratio.is_finite() || ratio < LEAST_RATIO || excess < 5.0 * (variance(&before) + variance(&after)).sqrt() {
        return Vec::new();
    }
    let has_recovered = |steps: &&[usize]| steps.iter().all(|&step| times[step] < level(&before) + excess / 2.0);
    let end = view.judged.windows(10).find(has_recovered).map_or(times.len(), |steps| steps[0]);
    let mut candidate = Candidate::of(Fault::Unexplained, Vec::new(), (0..end).collect(), Pattern::Persistent);
    let cut = |&step: &usize| Adjustment::CutStep {
        step,
        ns: excess * batch_growth(earlier.batch_size, view.batch_sizes[step]),
    };
    candidate.adjustments = candidate.steps.iter().map(cut).collect();
    candidate.severity = if ratio < LEAST_RATIO_OF_A_FINDING { Severity::Low } else { Severity::Medium };
    let candidate = Candidate { ratio, excess, is_against_peers: false, is_against_earlier_run: true, ..candidate };
    (end > 0).then_some(candidate).into_iter().collect()
}
