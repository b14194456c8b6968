//! One candidate as a finding, and the sentence that sums it up.

use itertools::Itertools;

use super::words::{duration, numbered, when};
use crate::activity::row::Depth;
use crate::assessment::Costed;
use crate::detect::{Candidate, Fault};
use crate::job::Job;
use crate::report::{Finding, Pattern, Suspect};

/// A finding whose summary does not say yet in which steps the fault holds. Later evaluations may add to those.
pub(crate) struct Draft {
    pub(crate) finding: Finding,
    /// Whether the summary is to end with the steps.
    pub(crate) says_when: bool,
}

/// A candidate that is being put into words.
pub(super) struct Subject<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) candidate: &'a Candidate,
    pub(super) costed: &'a Costed,
}

impl<'a> Subject<'a> {
    pub(super) fn new(job: &'a Job<'a>, costed: &'a Costed) -> Self {
        Self { job, candidate: &costed.candidate, costed }
    }

    pub(super) fn finding(&self) -> Finding {
        Finding { summary: self.summary(), ..self.draft().finding }
    }

    pub(super) fn draft(&self) -> Draft {
        let (job, candidate) = (self.job, self.candidate);
        let steps = job.step_numbers(&candidate.steps);
        let finding = Finding {
            job: job.id.name.clone(),
            job_run: job.id.run,
            cause: candidate.fault.cause(),
            reason: None,
            ranks: job.rank_numbers(&candidate.ranks),
            hosts: job.hosts_of(&candidate.ranks),
            devices: job.devices_of(&candidate.ranks),
            first_step: self.first_step(),
            last_step: steps.last().copied(),
            steps: if candidate.pattern == Pattern::Intermittent { steps } else { Vec::new() },
            pattern: candidate.pattern,
            rate_ms_per_step: candidate.drift.as_ref().map(|drift| drift.curve.rate / 1e6),
            names: candidate.names.iter().map(|(name, _)| job.names.text(*name).to_string()).collect(),
            ratio: if candidate.ratio.is_finite() { candidate.ratio } else { 1.0 },
            cost: self.costed.cost,
            active_cost: self.costed.active_cost,
            summary: self.summary_start(),
            evidence: self.evidence(),
            ruled_out: self.ruled_out(),
            sql: self.query(),
            advice: self
                .resumption_advice()
                .or_else(|| self.drift_advice())
                .or_else(|| self.pause_advice())
                .unwrap_or_else(|| self.advice()),
        };
        Draft { finding, says_when: self.says_when() }
    }

    pub(super) fn suspect(&self) -> Suspect {
        let seen = [Some(self.summary()), self.carriers(), self.waiting(), self.arrivals()];
        Suspect {
            job: self.job.id.name.clone(),
            job_run: self.job.id.run,
            cause: self.candidate.fault.cause(),
            ranks: self.job.rank_numbers(&self.candidate.ranks),
            summary: seen.into_iter().flatten().join("; "),
        }
    }

    pub(super) fn summary(&self) -> String {
        self.summary_start() + if self.says_when() { self.when() } else { String::new() }.as_str()
    }

    /// A long stage is part of the job's layout, and not of some steps.
    fn says_when(&self) -> bool {
        self.candidate.fault != Fault::LongStage || self.candidate.drift.is_some()
    }

    /// The summary, up to where it says when.
    fn summary_start(&self) -> String {
        if let Some(summary) = self.drift_summary().or_else(|| self.pause_summary()) {
            return summary;
        }
        let Candidate { fault, ratio, excess, ranks, is_against_peers, .. } = self.candidate;
        let (who, lost) = (self.who(), duration(excess * self.steps_in_a_line()));
        let (its, than) = (self.its(), if *is_against_peers { "the others" } else { "usual" });
        let as_long = format!("{ratio:.2}x as long as {than}");
        match fault {
            Fault::Custom(_) => match &self.candidate.explanation.summary {
                Some(what) => format!("{who}: {what}, "),
                None => format!("{who}: {lost} lost in a step, "),
            },
            Fault::SlowWork => format!("{who}, in compute: the same work takes {as_long}, "),
            Fault::MoreWork => format!("{who}, given more to do: {its} work takes {as_long}, "),
            Fault::HotExperts => format!("{who}, with overloaded experts: {its} work takes {as_long}, "),
            Fault::UnevenData => {
                format!("no bad rank, but uneven batches: the longest takes {ratio:.2}x as long as the mean, ")
            }
            Fault::LongStage => format!("{}, {who}: {ratio:.2}x as much work as the other stages", self.stages()),
            Fault::LateDevice => {
                format!("{who}, on the GPU: work that was launched in time started {lost} late ")
            }
            Fault::LateHost if self.has_device() => {
                format!("{who}, on the CPU side: {its} GPU sat idle for {lost} ")
            }
            Fault::LateHost => format!("{who}, outside the model's own work: {lost} lost "),
            Fault::SlowTransfer if ranks.is_empty() => {
                format!("the network, for all ranks: transfers take {as_long}, ")
            }
            Fault::SlowTransfer => format!("the network of {who}: transfers take {as_long}, "),
            Fault::Unexplained if self.candidate.is_against_earlier_run => {
                format!("no rank can be named: the job takes {ratio:.2}x as long as before it was resumed, ")
            }
            Fault::Unexplained if ranks.is_empty() => format!("no rank can be named: the job takes {as_long}, "),
            Fault::Unexplained => format!("{who}: {lost} later than {than}, "),
        }
    }

    /// A drift may have begun before the steps that are held.
    fn first_step(&self) -> Option<i64> {
        let of_drift = self.candidate.drift.as_ref().map(|drift| drift.curve.first_step());
        of_drift.or_else(|| self.candidate.steps.first().map(|&step| self.job.first_number(step)))
    }

    pub(super) fn who(&self) -> String {
        match self.candidate.ranks.is_empty() {
            true if self.job.ranks.len() > 1 && self.job.depth.sees_work() && !self.job.ops.is_empty() => {
                "all ranks alike".into()
            }
            true if self.job.is_seen_as_a_whole() => "no rank can be named".into(),
            true => "no rank in particular".into(),
            false => self.job.ranks_with_places(&self.candidate.ranks),
        }
    }

    pub(super) fn its(&self) -> &'static str {
        match self.candidate.ranks.len() {
            0 => "the",
            1 => "its",
            _ => "each one's",
        }
    }

    pub(super) fn has_device(&self) -> bool {
        matches!(self.job.depth, Depth::Kernels | Depth::DevicePhases)
    }

    fn when(&self) -> String {
        let steps = self.job.step_numbers(&self.candidate.steps);
        let (Some(first), Some(last)) = (self.first_step(), steps.last()) else { return String::new() };
        let ranges = self.job.step_ranges(&self.candidate.steps);
        if self.job.steps.len() == 1 {
            return format!("in {ranges}, the only one recorded");
        }
        when(self.candidate.pattern, first, &steps, &ranges, Some(last) == self.job.steps.last())
    }

    pub(super) fn stages(&self) -> String {
        let stages = self.candidate.ranks.iter().filter_map(|&rank| self.job.ranks[rank].stage);
        numbered("pipeline stage", &stages.sorted_unstable().dedup().collect_vec())
    }
}
