//! What is slow but normal, too slight to act on, or not clearly a fault.

use super::finding::Subject;
use super::summary::split;
use super::words::{counted, duration, percent};
use crate::activity::row::Depth;
use crate::assessment::Assessment;
use crate::detect::{Exclusion, usual_times};
use crate::job::{Job, group_by};
use crate::report::{Note, Pattern};
use crate::stats;

/// The most notes on candidates that are neither findings nor suspects.
pub(crate) const MAX_MINOR_NOTES: usize = 3;

pub(crate) fn notes(job: &Job, assessment: &Assessment) -> Vec<Note> {
    let note = |kind: &str, steps: Vec<i64>, text: String| Note {
        job: job.id.name.clone(),
        job_run: job.id.run,
        kind: kind.into(),
        steps,
        text,
    };
    let (limits, times) = (&job.thresholds.notes, job.step_times());
    let usual = usual_times(job, &times);
    let mut notes = Vec::new();

    let excluded = assessment.exclusions.iter().enumerate().filter_map(|(step, exclusion)| Some(((*exclusion)?, step)));
    for (exclusion, steps) in group_by(excluded) {
        let (kind, what) = match exclusion {
            Exclusion::CutShort => continue,
            Exclusion::WarmUp => ("warm_up", "warm-up"),
            Exclusion::Evaluation => ("evaluation", "evaluation"),
            Exclusion::Checkpoint => ("checkpoint", "a checkpoint"),
            Exclusion::ExtraWork => ("extra_work", "extra work on every rank, such as an evaluation,"),
        };
        let extra =
            stats::sum(steps.iter().map(|&step| (times[step] - usual[step]).max(0.0) * job.mean_of(step) as f64));
        let took = if extra > 0.0 { format!(" took {} extra, and", duration(extra)) } else { String::new() };
        let text = format!("{what} in {}{took} was not judged", job.step_ranges(&steps));
        notes.push(note(kind, job.step_numbers(&steps), text));
    }
    notes.extend(job.batch_changes().map(|(steps, text)| note("batch_size", steps, text)));

    let minor = assessment.candidates.iter().filter(|costed| !costed.is_finding && !costed.is_suspect);
    for costed in minor.filter(|costed| costed.cost >= limits.min_cost).take(MAX_MINOR_NOTES) {
        let candidate = &costed.candidate;
        let steps =
            if candidate.pattern == Pattern::Intermittent { job.step_numbers(&candidate.steps) } else { Vec::new() };
        let name = candidate.names.first().map_or(String::new(), |(name, _)| format!(", in {}", job.short_name(*name)));
        let (cost, summary) = (percent(costed.cost), Subject::new(job, costed).summary());
        let (kind, why) = match costed.cost < assessment.min_cost {
            true => ("slight", format!("too slight to act on, at {cost} of the time")),
            false => ("unclear", format!("not clearly a fault, though it takes {cost} of the time")),
        };
        notes.push(note(kind, steps, format!("{why}: {summary}{name}")));
    }
    if assessment.uncosted > 0 {
        let smaller = counted(assessment.uncosted, "smaller signal");
        notes.push(note("unweighed", Vec::new(), format!("{smaller} went unweighed, and may hold more faults")));
    }
    if !assessment.blips.is_empty() {
        let steps = job.step_numbers(&assessment.blips);
        let text = format!(
            "{} took somewhat longer than the steps around, too little to tell from noise",
            job.step_ranges(&assessment.blips)
        );
        notes.push(note("blips", steps, text));
    }

    if let Some(split) = split(job).filter(|_| {
        job.depth.sees_work() && assessment.candidates.iter().all(|costed| !costed.is_finding && !costed.is_suspect)
    }) {
        if split.transfer >= limits.min_common_share && !job.lacks_ranks() {
            let text = format!(
                "{} of a step is communication that no computing hides, on all ranks alike",
                percent(split.transfer)
            );
            notes.push(note("communication", Vec::new(), text));
        }
        if split.idle >= limits.min_common_share && job.depth == Depth::Kernels {
            let text = format!(
                "the GPUs are idle for {} of a step, on all ranks alike: the host launches work too slowly",
                percent(split.idle)
            );
            notes.push(note("idle", Vec::new(), text));
        }
    }
    notes
}
