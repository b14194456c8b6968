//! Looks for a run that is slower from its first step than the run that it resumes.
//!
//! A restart can bring other hosts or software. The run's own steps are then all alike, and only the run before shows the loss.

use lagline_core::Result;

use crate::detect::candidate::{Candidate, Fault, Severity};
use crate::detect::detector::Detector;
use crate::detect::view::JobView;
use crate::job::batch_growth;
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;
use crate::thresholds::Thresholds;

pub(super) struct SlowRestart;

impl Detector for SlowRestart {
    fn name(&self) -> &str {
        "slow_restart"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let Thresholds { detection, step_shifts, .. } = view.thresholds();
        let Some(earlier) = &view.job.earlier else { return Ok(Vec::new()) };
        let at_earlier_batch = |(time, size): (f64, &Option<i64>)| time / batch_growth(earlier.batch_size, *size);
        let times: Vec<f64> =
            view.remaining_step_times().into_iter().zip(&view.batch_sizes).map(at_earlier_batch).collect();
        let before = earlier.last_times();
        let after: Vec<f64> = view.judged.iter().take(step_shifts.restart_steps).map(|&step| times[step]).collect();
        if before.len().min(after.len()) < detection.min_steps {
            return Ok(Vec::new());
        }
        let level = |times: &[f64]| stats::median(times.iter().copied());
        let variance = |times: &[f64]| stats::robust_sigma(times.iter().copied()).powi(2) / times.len() as f64;
        let (ratio, excess) = (level(&after) / level(&before), level(&after) - level(&before));
        if !ratio.is_finite()
            || ratio < step_shifts.min_ratio
            || excess < detection.significance * (variance(&before) + variance(&after)).sqrt()
        {
            return Ok(Vec::new());
        }
        let has_recovered = |steps: &&[usize]| steps.iter().all(|&step| times[step] < level(&before) + excess / 2.0);
        let end =
            view.judged.windows(step_shifts.recovery_steps).find(has_recovered).map_or(times.len(), |steps| steps[0]);
        let mut candidate = Candidate::of(Fault::Unexplained, Vec::new(), (0..end).collect(), Pattern::Persistent);
        let cut = |&step: &usize| Adjustment::CutStep {
            step,
            ns: excess * batch_growth(earlier.batch_size, view.batch_sizes[step]),
        };
        candidate.adjustments = candidate.steps.iter().map(cut).collect();
        candidate.severity =
            if ratio < step_shifts.min_ratio_without_culprit { Severity::Low } else { Severity::Medium };
        let candidate = Candidate { ratio, excess, is_against_peers: false, is_against_earlier_run: true, ..candidate };
        Ok((end > 0).then_some(candidate).into_iter().collect())
    }
}
