//! What is slow but normal, too slight to act on, or not clearly a fault.

use super::finding::Subject;
use super::summary::split;
use super::words::{counted, duration, percent};
use crate::activity::row::Depth;
use crate::detect::{Excuse, usual_times};
use crate::examination::Examination;
use crate::job::{Job, group_by};
use crate::report::{Note, Pattern};
use crate::stats;

pub(crate) const MOST_SLIGHT_NOTES: usize = 3;
pub(crate) const LEAST_NOTED_COST: f64 = 0.005;
/// From this share of a step, time that all ranks lose alike is worth a word.
const NOTABLE_SHARE: f64 = 0.2;

pub(crate) fn notes(job: &Job, examination: &Examination) -> Vec<Note> {
    let note = |kind: &str, steps: Vec<i64>, text: String| Note {
        job: job.id.name.clone(),
        job_run: job.id.run,
        kind: kind.into(),
        steps,
        text,
    };
    let times = job.step_times();
    let usual = usual_times(job, &times);
    let mut notes = Vec::new();

    let excused = examination.excuses.iter().enumerate().filter_map(|(step, excuse)| Some(((*excuse)?, step)));
    for (excuse, steps) in group_by(excused) {
        let (kind, what) = match excuse {
            Excuse::CutShort => continue,
            Excuse::WarmUp => ("warm_up", "warm-up"),
            Excuse::Evaluation => ("evaluation", "evaluation"),
            Excuse::Checkpoint => ("checkpoint", "a checkpoint"),
            Excuse::ExtraWork => ("extra_work", "extra work on every rank, such as an evaluation,"),
        };
        let extra =
            stats::sum(steps.iter().map(|&step| (times[step] - usual[step]).max(0.0) * job.mean_of(step) as f64));
        let took = if extra > 0.0 { format!(" took {} extra, and", duration(extra)) } else { String::new() };
        let text = format!("{what} in {}{took} was not judged", job.step_ranges(&steps));
        notes.push(note(kind, job.step_numbers(&steps), text));
    }
    notes.extend(job.batch_changes().map(|(steps, text)| note("batch_size", steps, text)));

    let slight = examination.signals.iter().filter(|weighed| !weighed.is_finding && !weighed.is_suspect);
    for weighed in slight.filter(|weighed| weighed.cost >= LEAST_NOTED_COST).take(MOST_SLIGHT_NOTES) {
        let signal = &weighed.signal;
        let steps = if signal.pattern == Pattern::Intermittent { job.step_numbers(&signal.steps) } else { Vec::new() };
        let name = signal.names.first().map_or(String::new(), |(name, _)| format!(", in {}", job.short_name(*name)));
        let (cost, summary) = (percent(weighed.cost), Subject::new(job, weighed).summary());
        let (kind, why) = match weighed.cost < examination.least_cost {
            true => ("slight", format!("too slight to act on, at {cost} of the time")),
            false => ("unclear", format!("not clearly a fault, though it takes {cost} of the time")),
        };
        notes.push(note(kind, steps, format!("{why}: {summary}{name}")));
    }
    if examination.unweighed > 0 {
        let smaller = counted(examination.unweighed, "smaller signal");
        notes.push(note("unweighed", Vec::new(), format!("{smaller} went unweighed, and may hold more faults")));
    }
    if !examination.blips.is_empty() {
        let steps = job.step_numbers(&examination.blips);
        let text = format!(
            "{} took somewhat longer than the steps around, too little to tell from noise",
            job.step_ranges(&examination.blips)
        );
        notes.push(note("blips", steps, text));
    }

    if let Some(split) = split(job).filter(|_| {
        job.depth.sees_work() && examination.signals.iter().all(|weighed| !weighed.is_finding && !weighed.is_suspect)
    }) {
        if split.transfer >= NOTABLE_SHARE && !job.lacks_ranks() {
            let text = format!(
                "{} of a step is communication that no computing hides, on all ranks alike",
                percent(split.transfer)
            );
            notes.push(note("communication", Vec::new(), text));
        }
        if split.idle >= NOTABLE_SHARE && job.depth == Depth::Kernels {
            let text = format!(
                "the GPUs are idle for {} of a step, on all ranks alike: the host launches work too slowly",
                percent(split.idle)
            );
            notes.push(note("idle", Vec::new(), text));
        }
    }
    notes
}
