//! A drift in words: its rate, how far it has come, and what makes time creep.

use super::finding::Subject;
use super::words::{counted, duration};
use crate::detect::Fault;
use crate::job::StepPart;

/// The query gives about this many rows.
const QUERY_ROWS: u64 = 30;

impl Subject<'_> {
    /// What it is that grows.
    fn growing(&self) -> Option<String> {
        let drift = self.candidate.drift.as_ref()?;
        Some(match drift.part.filter(|_| drift.part_base.is_some() && self.job.depth.sees_work()) {
            Some(StepPart::Work) => format!("{} work", self.its()),
            _ if drift.part_base.is_some() => format!("{} own time", self.its()),
            _ => "the step time".into(),
        })
    }

    pub(super) fn drift_summary(&self) -> Option<String> {
        let (curve, who) = (&self.candidate.drift.as_ref()?.curve, self.who());
        let who = match self.candidate.fault {
            Fault::SlowWork => format!("{who}, in compute"),
            Fault::MoreWork | Fault::UnevenData | Fault::LongStage => format!("{who}, given more to do"),
            Fault::HotExperts => format!("{who}, with overloaded experts"),
            Fault::LateHost if self.has_device() => format!("{who}, on the CPU side"),
            Fault::LateHost => format!("{who}, outside the model's own work"),
            Fault::SlowTransfer if self.candidate.ranks.is_empty() => "the network, for all ranks".into(),
            Fault::SlowTransfer => format!("the network of {who}"),
            _ if self.candidate.ranks.is_empty() => "no rank can be named".into(),
            _ => who,
        };
        let (what, rate, ratio) = (self.growing()?, duration(curve.rate), self.candidate.ratio);
        Some(format!("{who}: {what} drifts up by {rate} a step, to {ratio:.2}x as long, "))
    }

    pub(super) fn drift_evidence(&self) -> Option<String> {
        let drift = self.candidate.drift.as_ref()?;
        let (curve, base) = (&drift.curve, drift.base());
        let course = match curve.resets {
            0 if curve.is_growing => "and is still growing".into(),
            0 => format!("and stopped growing at step {}", curve.rises.last()?.end()),
            resets => format!("and fell back {}", counted(resets, "time")),
        };
        Some(format!(
            "the drift took {} from {} to {}, {course}",
            self.growing()?,
            duration(base),
            duration(base + curve.peak)
        ))
    }

    /// What to look for, before the advice for its cause.
    pub(super) fn drift_advice(&self) -> Option<String> {
        let resets = self.candidate.drift.as_ref()?.curve.resets;
        let causes = match self.candidate.fault {
            Fault::SlowWork if self.has_device() => "a GPU that heats up, or sequences or a cache that grow",
            Fault::SlowTransfer => "traffic or link errors that grow, or messages that do",
            _ => "a list, cache, hook or autograd graph that is kept from step to step, or memory that fragments",
        };
        let reset = if resets > 0 { " What happened where it fell back shows what clears it." } else { "" };
        let rest = match self.candidate.fault {
            Fault::SlowWork if self.candidate.ranks.is_empty() => String::new(),
            _ => format!(" {}", self.advice()),
        };
        Some(format!("Look for something that builds up: {causes}.{reset}{rest}"))
    }

    /// The parts of a step through the whole job, on the culprits if there are any.
    pub(super) fn drift_query(&self, job: &str) -> Option<String> {
        let first = self.candidate.drift.as_ref()?.curve.first_step();
        let width = (self.job.steps.last()?.abs_diff(first) / QUERY_ROWS).max(1);
        let ranks = Vec::from_iter(self.job.rank_numbers(&self.candidate.ranks).iter().take(8).map(i64::to_string));
        let ranks = if ranks.is_empty() { String::new() } else { format!(" AND rank IN ({})", ranks.join(", ")) };
        let columns =
            ["step", "busy", "idle", "transfer"].map(|of| format!("round(median({of}_ns) / 1e6, 3) AS {of}_ms"));
        Some(format!(
            "SELECT min(step) AS from_step, {} FROM step_profiles WHERE {job}{ranks} GROUP BY step / {width} ORDER BY from_step",
            columns.join(", ")
        ))
    }
}
