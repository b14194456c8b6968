//! How a user's detector builds a [`Candidate`], and how that is checked and completed.

use lagline_core::{Error, Result, printable};

use super::candidate::{Candidate, Explanation, Fault, Severity};
use super::view::JobView;
use crate::job::{Job, group_by};
use crate::replay::Adjustment;
use crate::report::{Cause, Pattern};
use crate::stats;
use crate::tracker::candidates::{are_alike, merged};

const MAX_EVIDENCE: usize = 16;

/// Checks and completes what a user's detector has proposed, and joins the candidates that are one fault.
pub(super) fn complete(view: &JobView, detector: &str, found: Vec<Candidate>) -> Result<Vec<Candidate>> {
    let found = found.into_iter().map(|it| it.completed(view, detector)).collect::<Result<Vec<_>>>()?;
    let is_one_fault = |a: &Candidate, b: &Candidate| {
        (a.severity, &a.explanation.summary) == (b.severity, &b.explanation.summary)
            && (a.ranks == b.ranks || are_alike(view.job, a, b))
    };
    let mut faults = merged(found, is_one_fault);
    for fault in faults.iter_mut().filter(|fault| fault.is_custom()) {
        fault.pattern = pattern(view, &fault.steps);
        // If every rank is affected, report no rank.
        if fault.ranks.len() == view.job.ranks.len() && view.job.size() > 1 {
            fault.ranks.clear();
        }
        fault.explanation.evidence.truncate(MAX_EVIDENCE);
    }
    Ok(faults)
}

impl Candidate {
    /// A fault of these ranks in these steps. Give no rank if all are alike, or if the culprit cannot be known.
    ///
    /// Candidates with one cause, severity and summary become one if they have the same ranks, or similar steps and sizes.
    ///
    /// Its cost comes from playing the job again without it. Say what that job is like with [`cut_idle`](Self::cut_idle),
    /// [`scale_work`](Self::scale_work), [`scale_transfer`](Self::scale_transfer) or [`cut_step`](Self::cut_step).
    pub fn new(cause: Cause, ranks: impl IntoIterator<Item = usize>, steps: impl IntoIterator<Item = usize>) -> Self {
        let (ranks, steps) = (Vec::from_iter(ranks), Vec::from_iter(steps));
        Self { is_against_peers: false, ..Self::of(Fault::Custom(cause), ranks, steps, Pattern::Intermittent) }
    }

    /// Without the fault, `rank` would be idle for `ns` less in `step`. The time of a host overhead is idle time.
    #[must_use]
    pub fn cut_idle(self, rank: usize, step: usize, ns: f64) -> Self {
        self.adjusted(Adjustment::CutIdle { rank, step, ns })
    }

    /// Without the fault, the busy time of `rank` in `step` would be multiplied `by` this, from 0 to 1.
    #[must_use]
    pub fn scale_work(self, rank: usize, step: usize, by: f64) -> Self {
        self.adjusted(Adjustment::ScaleWork { rank, step, by })
    }

    /// Without the fault, the transfer of the [`collective`](crate::model::JobModel::collectives) with this index would be
    /// multiplied `by` this, from 0 to 1.
    #[must_use]
    pub fn scale_transfer(self, collective: usize, by: f64) -> Self {
        self.adjusted(Adjustment::ScaleTransfer { matched: collective, by })
    }

    /// Without the fault, `step` would be shorter by `ns`, in no part that was recorded.
    #[must_use]
    pub fn cut_step(self, step: usize, ns: f64) -> Self {
        self.adjusted(Adjustment::CutStep { step, ns })
    }

    /// What is wrong, as a clause in lower case. The report puts the ranks before it and the steps after it.
    #[must_use]
    pub fn summary(mut self, clause: impl AsRef<str>) -> Self {
        self.explanation.summary = Some(printable(clause.as_ref().trim()).into_owned()).filter(|it| !it.is_empty());
        self
    }

    /// Adds a line of evidence. The first 16 are kept.
    #[must_use]
    pub fn evidence(mut self, line: impl AsRef<str>) -> Self {
        self.explanation.evidence.push(printable(line.as_ref()).into());
        self
    }

    /// What to do about it.
    #[must_use]
    pub fn advice(mut self, sentences: impl AsRef<str>) -> Self {
        self.explanation.advice = Some(printable(sentences.as_ref()).into());
        self
    }

    /// Adds a kernel, phase or host function of the job that carries `ns` of the excess in one of the steps.
    #[must_use]
    pub fn name(mut self, name: impl Into<String>, ns: f64) -> Self {
        self.explanation.names.push((name.into(), ns));
        self
    }

    /// The slow thing's time over its baseline; by default that of its steps.
    #[must_use]
    pub fn ratio(self, ratio: f64) -> Self {
        Self { ratio, ..self }
    }

    /// Says that its ranks were compared with their peers, and not its steps with other steps.
    #[must_use]
    pub fn against_peers(self) -> Self {
        Self { is_against_peers: true, ..self }
    }

    /// What it takes to become a finding; by default [`Severity::Medium`].
    #[must_use]
    pub fn severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    fn adjusted(mut self, adjustment: Adjustment) -> Self {
        self.adjustments.push(adjustment);
        self
    }

    /// Checks it, and works out its size.
    fn completed(mut self, view: &JobView, detector: &str) -> Result<Self> {
        if !self.is_custom() {
            return Ok(self);
        }
        for list in [&mut self.ranks, &mut self.steps] {
            list.sort_unstable();
            list.dedup();
        }
        let job = view.job;
        self.fault = Fault::Custom(Cause::named(self.fault.cause().as_str())?);
        if self.fault.cause().ends_job() {
            let cause = self.fault.cause().as_str();
            return Err(Error::config(format!(
                "a candidate cannot have the cause `{cause}`, which has no cost by steps"
            )));
        }
        check_index("rank", self.ranks.last().copied().unwrap_or(0), job.ranks.len())?;
        check_index(
            "step",
            *self.steps.last().ok_or_else(|| Error::config("a candidate has no step"))?,
            job.steps.len(),
        )?;
        for (name, ns) in std::mem::take(&mut self.explanation.names) {
            let known = job
                .names
                .find(&name)
                .ok_or_else(|| Error::config(format!("no event of the job has the name {name:?}")))?;
            self.names.push((known, finite(ns)?.max(0.0)));
        }
        self.names.sort_by(|a, b| b.1.total_cmp(&a.1));

        let savings =
            self.adjustments.iter_mut().map(|adjustment| saving(job, adjustment)).collect::<Result<Vec<_>>>()?;
        self.excess = stats::mean(group_by(savings).into_values().map(stats::sum)).max(0.0);
        // What saves no time explains nothing, and so must not hide the faults that other detectors find.
        if self.excess == 0.0 && self.severity == Severity::Medium {
            self.severity = Severity::Low;
        }
        if finite(self.ratio)? == 1.0 {
            let step_time = stats::mean(self.steps.iter().map(|&step| view.replay.observed[step]));
            self.ratio = view.ratio_of_step(step_time, self.excess);
        }
        Ok(Self { explanation: Explanation { detector: printable(detector).into(), ..self.explanation }, ..self })
    }

    /// Whether `later` is this custom fault again, as another detector sees it.
    pub(super) fn covers(&self, job: &Job, later: &Candidate) -> bool {
        let has_ranks =
            self.ranks.is_empty() == later.ranks.is_empty() && later.ranks.iter().all(|rank| self.ranks.contains(rank));
        let shared_steps = later.steps.iter().filter(|step| self.has_step(**step)).count();
        let is_same_thing = [self.fault.cause(), Cause::Slowdown].contains(&later.fault.cause())
            || later.names.first().is_some_and(|(name, _)| self.names.iter().any(|(own, _)| own == name));
        self.is_custom()
            && self.severity >= Severity::Medium
            && self.is_as_large_as(job, later)
            && (has_ranks && is_same_thing && 2 * shared_steps > later.steps.len())
    }

    /// A custom fault can only stand for another one of about its own size.
    pub(crate) fn is_as_large_as(&self, job: &Job, other: &Candidate) -> bool {
        other.excess <= job.thresholds.merging.max_excess_ratio * self.excess
    }
}

fn check_index(what: &str, index: usize, count: usize) -> Result<usize> {
    let refusal = || Error::config(format!("a candidate has the {what} index {index}, which has to be below {count}"));
    (index < count).then_some(index).ok_or_else(refusal)
}

fn finite(figure: f64) -> Result<f64> {
    let refusal = || Error::config(format!("a candidate has the figure {figure}, which is not finite"));
    figure.is_finite().then_some(figure).ok_or_else(refusal)
}

/// The share of a time that is saved if it is multiplied `by` this.
fn saved_share(by: f64) -> Result<f64> {
    let refusal =
        || Error::config(format!("a candidate scales a time by {by}; give the share that would be left, 0 to 1"));
    (0.0..=1.0).contains(&by).then_some(1.0 - by).ok_or_else(refusal)
}

/// The rank and step that an adjustment changes, and the time that it takes off them. A cut is limited to the time that there is.
fn saving(job: &Job, adjustment: &mut Adjustment) -> Result<((Option<usize>, usize), f64)> {
    let (rank, step) = match *adjustment {
        Adjustment::ScaleTransfer { matched, .. } => {
            let first = job.ops[job.matches[check_index("collective", matched, job.matches.len())?].ops[0]];
            (Some(first.rank), first.step)
        }
        Adjustment::CutStep { step, .. } => (None, step),
        Adjustment::ScaleWork { rank, step, .. }
        | Adjustment::AddWork { rank, step, .. }
        | Adjustment::CutIdle { rank, step, .. }
        | Adjustment::Reshape { rank, step, .. }
        | Adjustment::Trim { rank, step, .. } => (Some(check_index("rank", rank, job.ranks.len())?), step),
    };
    check_index("step", step, job.steps.len())?;
    let ns = match *adjustment {
        Adjustment::ScaleTransfer { matched, by } => job.matches[matched].transfer * saved_share(by)?,
        Adjustment::ScaleWork { rank, by, .. } => {
            job.rank_step(rank, step).map_or(0.0, |it| it.busy) * saved_share(by)?
        }
        Adjustment::CutIdle { ref mut ns, .. } | Adjustment::CutStep { ref mut ns, .. } => {
            let available = match rank {
                Some(rank) => job.rank_step(rank, step).map_or(0.0, |it| it.idle),
                None => stats::max(job.ranks_in_step(step).map(|it| it.length)),
            };
            *ns = finite(*ns)?.min(available).max(0.0);
            *ns
        }
        _ => 0.0,
    };
    Ok(((rank, step), ns))
}

/// A fault lasts if it has several judged steps in a row, and no others.
fn pattern(view: &JobView, steps: &[usize]) -> Pattern {
    let has = |step: &usize| steps.binary_search(step).is_ok();
    match Vec::from_iter(view.judged.chunk_by(|a, b| has(a) == has(b)).filter(|run| has(&run[0])))[..] {
        [run] if run.len() == view.judged.len() || (run.len() > 1 && run[0] == view.judged[0]) => Pattern::Persistent,
        [run] if run.len() > 1 => Pattern::Onset,
        _ => Pattern::Intermittent,
    }
}
