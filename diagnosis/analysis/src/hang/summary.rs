//! The verdict on a job that was dumped, and how far it can be trusted.

use std::collections::BTreeSet;

use super::HangView;
use super::finding::subject;
use super::root::Reason;
use crate::describe::words::{counted, numbered};
use crate::report::{JobSummary, Verdict};

const TIMING: &str = "To learn whether a rank is slow, dump again with `TORCH_NCCL_ENABLE_TIMING=1`, or record a few \
                      steps with the PyTorch profiler on every rank.";
const AGAIN: &str = "Dump again a minute later: if the numbers are the same, the job hangs.";

impl HangView<'_> {
    pub(super) fn amend(&self, summary: &mut JobSummary, has_finding: bool) {
        let unrecorded = self.comms.unrecorded();
        let (empty, missing): (Vec<i64>, Vec<i64>) =
            unrecorded.iter().partition(|rank| self.comms.empty.contains(rank));
        let cut: Vec<i64> = self.comms.ranks.iter().filter(|(_, rank)| rank.is_incomplete).map(|(n, _)| *n).collect();
        let has_steps = summary.steps > 0;
        if has_steps || summary.error.is_some() {
            self.count_ranks(summary);
        } else {
            (summary.ranks, summary.whole_job_times) = (summary.ranks.saturating_sub(empty.len()), false);
            let unfinished = counted(self.comms.unfinished().count(), "unfinished operation");
            summary.trust = vec![format!("{unfinished} in {}", counted(self.comms.groups.len(), "group"))];
            let is_whole = unrecorded.is_empty() && summary.world_size == Some(summary.ranks as i64);
            summary.trust.extend(is_whole.then(|| format!("all {} present", counted(summary.ranks, "rank"))));
            (summary.step_ms, summary.slowdown, summary.split) = (None, None, None);
            (summary.verdict, summary.advice) = (Verdict::Healthy, Some(TIMING.into()));
        }
        let is_live = self.comms.stood_at.is_some();
        let nothing = if is_live { "no word" } else { "no dump" };
        for (ranks, lack) in [(&missing, nothing), (&empty, "an empty dump"), (&cut, "only part of a dump")] {
            let text = format!("{lack} of {}: unknown, not cleared", numbered("rank", ranks));
            summary.trust.extend((!ranks.is_empty()).then_some(text));
        }
        if self.root.reason == Reason::Running {
            summary.trust.push("operations were finishing as the dumps were taken, so the job was running".into());
        }
        if has_finding {
            let is_assumed = self.root.reason != Reason::Mismatch
                && !self.comms.unfinished().any(|op| op.is_overdue(&self.job.thresholds.hang));
            let assumption = "dumps do not record when they were taken: this assumes that the job had stopped by then";
            summary.trust.extend((is_assumed && !is_live).then(|| assumption.into()));
            (summary.verdict, summary.advice, summary.slowdown) = (Verdict::Problem, None, None);
        } else if let Some(doubt) = self.doubt(!has_steps && (unrecorded.len() + cut.len() > 0)) {
            (summary.verdict, summary.advice) = (summary.verdict.max(Verdict::Inconclusive), Some(doubt));
        }
    }

    /// Steps from another input, such as a log, may show fewer ranks than the dumps do.
    fn count_ranks(&self, summary: &mut JobSummary) {
        // A log also lists ranks, for their hosts, but in no group.
        let in_groups = self.comms.groups.values().flat_map(|group| group.members.keys().copied());
        let dumped: BTreeSet<i64> = in_groups.filter(|rank| self.comms.ranks.contains_key(rank)).collect();
        let only_dumped = dumped.iter().filter(|rank| self.job.rank_numbered(**rank).is_none()).count();
        if only_dumped == 0 {
            return;
        }
        summary.ranks = only_dumped + self.job.ranks.iter().filter(|rank| rank.number.is_some()).count();
        summary.whole_job_times = false;
        summary.trust.push(format!("dumps of {}", counted(dumped.len(), "rank")));
    }

    /// Why a hang can be neither found nor ruled out, and what would settle it.
    fn doubt(&self, lacks_ranks: bool) -> Option<String> {
        let seen = self
            .evidence_waits()
            .next()
            .map(|wait| format!("In the dumps, {}.", self.describe(wait)))
            .unwrap_or_default();
        let suspect = match self.root.reason {
            Reason::Running => return None,
            Reason::Quiet => {
                return lacks_ranks
                    .then(|| "Get whole dumps of all ranks: one that hangs may be among the rest.".into());
            }
            Reason::Unknown => return Some(format!("{seen} Get whole dumps of all ranks, and run again.")),
            Reason::Staggered => {
                return Some(format!(
                    "Some ranks finished collectives that {} not enqueued. Either the dumps were taken at different \
                     moments of a running job, or those collectives failed, and the ranks that lag are the cause. {AGAIN}",
                    subject(&self.root.ranks, "had", "had")
                ));
            }
            Reason::Stalled => "a member that left no dump, the network between the members, or a GPU that died".into(),
            Reason::Cycle => format!("the order of operations on {}", numbered("rank", &self.root.ranks)),
            _ => numbered("rank", &self.root.ranks),
        };
        Some(format!("{seen} A running job can look the same. If this one timed out, suspect {suspect}. {AGAIN}"))
    }
}
