//! The report as text for a terminal.

use std::fmt::{self, Display, Formatter};

use lagline_core::printable;

use super::styled::Style::{Plain, Strong};
use super::styled::{LINE_WIDTH, Style, StyledText};
use super::{Ending, Finding, JobSummary, Pattern, Report, Verdict};
use crate::describe::words::{counted, duration, percent};

/// A few exchanges at the ends of any capture lack their other side.
const MIN_SHOWN_SHARE: f64 = 0.005;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.styled().fmt(f)
    }
}

impl Report {
    /// The text report, for a caller that colours it.
    pub fn styled(&self) -> StyledText {
        let mut text = StyledText::default();
        for (index, job) in self.jobs.iter().enumerate() {
            if index > 0 {
                text.line(Plain, format!("\n{}\n", "-".repeat(LINE_WIDTH)));
            }
            self.write_job(&mut text, job);
        }
        text
    }

    fn write_job(&self, text: &mut StyledText, job: &JobSummary) {
        let is_its = |name: &str, run: i64| name == job.job && run == job.job_run;
        let findings = Vec::from_iter(self.findings.iter().filter(|it| is_its(&it.job, it.job_run)));
        let suspects = Vec::from_iter(self.suspects.iter().filter(|it| is_its(&it.job, it.job_run)));
        let style = match job.verdict {
            Verdict::Healthy => Style::Good,
            Verdict::Inconclusive => Style::Unsure,
            Verdict::Problem => Style::Bad,
        };
        text.line(style, headline(job, findings.len(), suspects.len()));
        text.field("Job", Plain, [outline(job)]);
        if let Some(split) = job.split {
            let parts =
                [(split.busy, "busy"), (split.idle, "idle"), (split.wait, "wait"), (split.transfer, "transfer")];
            let unknown = (split.unknown >= MIN_SHOWN_SHARE).then_some((split.unknown, "unknown"));
            let parts = parts.into_iter().chain(unknown).map(|(share, part)| format!("{} {part}", percent(share)));
            text.field("Step", Plain, [Vec::from_iter(parts).join(", ")]);
        }
        for finding in findings {
            text.line(Plain, "");
            write_finding(text, finding);
        }
        text.line(Plain, "");
        text.field("Maybe", Strong, suspects.iter().map(|suspect| &suspect.summary));
        text.field("Trust", Plain, [job.trust.join("; ")]);
        text.field("Note", Plain, self.notes.iter().filter(|it| is_its(&it.job, it.job_run)).map(|note| &note.text));
        text.field("Next", Plain, &job.advice);
    }
}

/// A job's verdict, in one line.
pub fn headline(job: &JobSummary, findings: usize, suspects: usize) -> String {
    match job.verdict {
        Verdict::Problem => format!("PROBLEM: {}", counted(findings, "finding")),
        Verdict::Healthy if job.steps == 0 => "HEALTHY: no hang".into(),
        Verdict::Healthy if job.ranks == 1 => "HEALTHY: steady steps, with no ranks to compare".into(),
        Verdict::Healthy => "HEALTHY: no straggler".into(),
        Verdict::Inconclusive if job.error.is_some() => "INCONCLUSIVE: this job cannot be diagnosed".into(),
        Verdict::Inconclusive if job.steps == 0 && job.ending.is_some() => {
            "INCONCLUSIVE: no crash or hang, and no step times to judge".into()
        }
        Verdict::Inconclusive if job.steps == 0 => "INCONCLUSIVE: too little was recorded to rule a fault out".into(),
        Verdict::Inconclusive if suspects > 0 => format!("INCONCLUSIVE: {}", counted(suspects, "suspect")),
        Verdict::Inconclusive if job.ending >= Some(Ending::TimeLimit) => {
            "INCONCLUSIVE: the job was stopped, and a fault cannot be ruled out".into()
        }
        Verdict::Inconclusive if job.whole_job_times || job.ranks == 1 => {
            "INCONCLUSIVE: no clear fault, but too little was recorded to rule one out".into()
        }
        Verdict::Inconclusive => "INCONCLUSIVE: no straggler found, but too little was recorded to rule one out".into(),
    }
}

/// A job's ranks, steps and step time, in one line.
pub fn outline(job: &JobSummary) -> String {
    // A log's times stand for all ranks, however many those are.
    let ranks =
        if job.whole_job_times { job.world_size.and_then(|size| usize::try_from(size).ok()) } else { Some(job.ranks) };
    let mut parts = Vec::from_iter(ranks.map(|ranks| counted(ranks, "rank")));
    match job.first_step.zip(job.last_step) {
        Some((first, last)) if first == last => parts.push(format!("step {first}")),
        Some((first, last)) => parts.push(format!("steps {first}-{last}")),
        None => parts.push("no steps".into()),
    }
    parts.extend(job.step_ms.map(|ms| format!("{} a step", duration(ms * 1e6))));
    parts.extend(
        job.slowdown
            .filter(|slowdown| *slowdown >= 1.005)
            .map(|slowdown| format!("{slowdown:.2}x its time without faults")),
    );
    parts.extend(job.ending.map(|ending| match ending {
        Ending::Crash => "crashed".into(),
        Ending::Hang => "hung".into(),
        Ending::TimeLimit => "stopped at its time limit".into(),
        other => other.as_str().into(),
    }));
    format!("{} ({})", parts.join(", "), job.job_id())
}

pub(crate) fn write_finding(text: &mut StyledText, finding: &Finding) {
    text.field("Who", Strong, [&finding.summary]);
    text.field("Why", Plain, &finding.evidence);
    text.field("Not", Plain, &finding.ruled_out);
    let cost = match finding.cause {
        cause if cause.ends_job() => "all of the job's time from then on".into(),
        _ if finding.pattern != Pattern::Intermittent && percent(finding.active_cost) != percent(finding.cost) => {
            format!(
                "{} of the time of these steps, {} of the job's",
                percent(finding.active_cost),
                percent(finding.cost)
            )
        }
        _ => format!("{} of the job's time", percent(finding.cost)),
    };
    let reason = finding.reason.as_ref().map_or(String::new(), |reason| format!(", reason: {reason}"));
    text.field("Cost", Strong, [format!("{cost} (cause: {}{reason})", finding.cause.as_str())]);
    text.field("Next", Plain, [&finding.advice]);
    // On one line, so that it can be copied.
    text.labelled_line("SQL", Plain, printable(&finding.sql));
}
