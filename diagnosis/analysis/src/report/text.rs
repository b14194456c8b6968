//! The report as text for a terminal.

use std::fmt::{self, Display, Formatter};

use lagline_core::printable;

use super::{Cause, Finding, JobSummary, Pattern, Report, Suspect, Verdict};
use crate::describe::SEEN_AS_A_WHOLE;
use crate::describe::words::{counted, duration, percent};

const LABEL_WIDTH: usize = 7;
const LINE_WIDTH: usize = 110;
/// A few exchanges at the ends of any capture lack their other side.
const MIN_SHOWN_SHARE: f64 = 0.005;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, job) in self.jobs.iter().enumerate() {
            if index > 0 {
                writeln!(f, "\n{}\n", "-".repeat(LINE_WIDTH))?;
            }
            self.write_job(f, job)?;
        }
        Ok(())
    }
}

impl Report {
    fn write_job(&self, f: &mut Formatter<'_>, job: &JobSummary) -> fmt::Result {
        let is_its = |name: &str, run: i64| name == job.job && run == job.job_run;
        let findings: Vec<&Finding> = self.findings.iter().filter(|it| is_its(&it.job, it.job_run)).collect();
        let suspects: Vec<&Suspect> = self.suspects.iter().filter(|it| is_its(&it.job, it.job_run)).collect();
        writeln!(f, "{}", headline(job, findings.len(), suspects.len()))?;
        field(f, "Job", [&outline(job)])?;
        if let Some(split) = job.split {
            let parts =
                [(split.busy, "busy"), (split.idle, "idle"), (split.wait, "wait"), (split.transfer, "transfer")];
            let unknown = (split.unknown >= MIN_SHOWN_SHARE).then_some((split.unknown, "unknown"));
            let parts = parts.into_iter().chain(unknown).map(|(share, part)| format!("{} {part}", percent(share)));
            field(f, "Step", [&Vec::from_iter(parts).join(", ")])?;
        }
        for finding in findings {
            writeln!(f)?;
            write_finding(f, finding)?;
        }
        writeln!(f)?;
        field(f, "Maybe", suspects.iter().map(|suspect| &suspect.summary))?;
        field(f, "Trust", [&job.trust.join("; ")])?;
        field(f, "Note", self.notes.iter().filter(|it| is_its(&it.job, it.job_run)).map(|note| &note.text))?;
        field(f, "Next", &job.advice)
    }
}

pub(crate) fn headline(job: &JobSummary, findings: usize, suspects: usize) -> String {
    match job.verdict {
        Verdict::Problem => format!("PROBLEM: {}", counted(findings, "finding")),
        Verdict::Healthy if job.steps == 0 => "HEALTHY: no hang".into(),
        Verdict::Healthy if job.ranks == 1 => "HEALTHY: steady steps, with no ranks to compare".into(),
        Verdict::Healthy => "HEALTHY: no straggler".into(),
        Verdict::Inconclusive if job.error.is_some() => "INCONCLUSIVE: this job cannot be diagnosed".into(),
        Verdict::Inconclusive if job.steps == 0 => "INCONCLUSIVE: too little was recorded to rule a fault out".into(),
        Verdict::Inconclusive if suspects > 0 => format!("INCONCLUSIVE: {}", counted(suspects, "suspect")),
        Verdict::Inconclusive => "INCONCLUSIVE: no straggler found, but too little was recorded to rule one out".into(),
    }
}

pub(crate) fn outline(job: &JobSummary) -> String {
    // A log's times stand for all ranks, however many those are.
    let is_whole = job.trust.iter().any(|line| line == SEEN_AS_A_WHOLE);
    let ranks = if is_whole { job.world_size.and_then(|size| size.try_into().ok()) } else { Some(job.ranks) };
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
    format!("{} ({})", parts.join(", "), job.job_id())
}

pub(crate) fn write_finding(f: &mut Formatter<'_>, finding: &Finding) -> fmt::Result {
    field(f, "Who", [&finding.summary])?;
    field(f, "Why", &finding.evidence)?;
    field(f, "Not", &finding.ruled_out)?;
    let cost = match finding.cause {
        Cause::Hang => "all of the job's time from then on".into(),
        _ if finding.pattern != Pattern::Intermittent && percent(finding.active_cost) != percent(finding.cost) => {
            format!(
                "{} of the time of these steps, {} of the job's",
                percent(finding.active_cost),
                percent(finding.cost)
            )
        }
        _ => format!("{} of the job's time", percent(finding.cost)),
    };
    field(f, "Cost", [&format!("{cost} (cause: {})", finding.cause.as_str())])?;
    field(f, "Next", [&finding.advice])?;
    // On one line, so that it can be copied.
    writeln!(f, "{:LABEL_WIDTH$}{}", "SQL", printable(&finding.sql))
}

/// Writes paragraphs under one label, wrapped.
pub(crate) fn field<'a>(
    f: &mut Formatter<'_>,
    mut label: &str,
    paragraphs: impl IntoIterator<Item = &'a String>,
) -> fmt::Result {
    for paragraph in paragraphs {
        let mut line = String::new();
        // A command or a name in backticks stays on one line, so that it can be copied.
        let mut is_quoted = false;
        let is_break = |letter: char| {
            is_quoted ^= letter == '`';
            letter == ' ' && !is_quoted
        };
        for word in printable(paragraph).split(is_break) {
            if !line.is_empty() && LABEL_WIDTH + line.chars().count() + word.chars().count() >= LINE_WIDTH {
                writeln!(f, "{:LABEL_WIDTH$}{line}", std::mem::take(&mut label))?;
                line = " ".into();
            }
            line.extend((!line.is_empty()).then_some(" ").into_iter().chain([word]));
        }
        writeln!(f, "{:LABEL_WIDTH$}{line}", std::mem::take(&mut label))?;
    }
    Ok(())
}
