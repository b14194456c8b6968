//! Watermarks on `step`, job by job, since a restart goes back to earlier steps. It has no clock of its own.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use lagline_core::{Context, Notice, NoticeKind, Result, columns};

/// A rank is no longer waited for once the others of its job have gone on for this long without it.
const SILENT_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Steps(BTreeMap<String, Job>);

struct Job {
    /// By the place of its capture and its rank: the highest step, and when it last sent one.
    members: HashMap<(usize, Option<i64>), (i64, Instant)>,
    /// When the latest member appeared. Others may be on their way.
    joined: Instant,
    promised: Option<i64>,
    has_moved: bool,
}

impl Steps {
    pub(super) fn observe(&mut self, job: &str, capture: usize, batch: &RecordBatch, now: Instant) -> Result<()> {
        let new = || Job { members: HashMap::new(), joined: now, promised: None, has_moved: false };
        let job = self.0.entry(job.into()).or_insert_with(new);
        let (ranks, steps) = (columns::integers(batch, "rank")?, columns::integers(batch, "step")?);
        let before = job.members.len();
        for (rank, step) in ranks.iter().zip(&steps).filter_map(|(rank, step)| Some((rank, step?))) {
            let member = job.members.entry((capture, rank)).or_insert((step, now));
            (*member, job.has_moved) = ((member.0.max(step), now), true);
        }
        if job.members.len() > before {
            job.joined = now;
        }
        Ok(())
    }

    /// The jobs whose slowest member has moved on, each with its step. No member has appeared for `wait`.
    pub(super) fn advance(&mut self, now: Instant, wait: Duration, context: &Context) -> Vec<(String, i64)> {
        let mut moved = Vec::new();
        for (name, job) in self.0.iter_mut().filter(|(_, job)| job.has_moved && now - job.joined >= wait) {
            let latest = job.members.values().map(|(_, heard)| *heard).max().unwrap_or(now);
            for ((_, rank), (step, _)) in job.members.extract_if(|_, (_, heard)| latest - *heard >= SILENT_AFTER) {
                // Rows with no rank are the job's own, and stop when their file is replaced.
                if let Some(rank) = rank {
                    let reason = format!("rank {rank} of {name:?} has sent nothing for {SILENT_AFTER:?}");
                    context.report(Notice::new(NoticeKind::Silent, reason).at(format_args!("step {step}")));
                }
            }
            let least = job.members.values().map(|(step, _)| *step).min();
            moved.extend(least.filter(|_| least > job.promised).map(|step| (name.clone(), step)));
            (job.promised, job.has_moved) = (job.promised.max(least), false);
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};
    use lagline_core::Settings;

    use super::*;

    #[test]
    fn the_slowest_rank_sets_the_watermark_until_it_is_silent() {
        let (mut steps, start, context) = (Steps::default(), Instant::now(), Context::new(Settings::default()));
        let mut at = |seconds, rank, step| {
            let column = |value: i64| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
            let batch = RecordBatch::try_from_iter([("rank", column(rank)), ("step", column(step))]).unwrap();
            let now = start + Duration::from_secs(seconds);
            steps.observe("a", 0, &batch, now).unwrap();
            steps.advance(now, Duration::from_secs(2), &context).pop().map(|(_, step)| step)
        };
        assert_eq!([at(0, 0, 5), at(1, 1, 3), at(3, 0, 6), at(30, 0, 7)], [None, None, Some(3), None]);
        assert_eq!(at(31, 0, 8), Some(8));
        assert_eq!(context.notices()[0].to_string(), "step 3: silent: rank 1 of \"a\" has sent nothing for 30s");
    }
}
