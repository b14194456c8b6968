//! What decides a trace's job.

use super::label::Category;
use super::record::Record;

#[derive(Default)]
pub(super) struct Summary {
    pub(super) spans: u64,
    /// The first and last moment, counted from the base.
    pub(super) time: Option<(i64, i64)>,
    pub(super) steps: Option<(i64, i64)>,
    /// The process of the first of PyTorch's host events.
    pub(super) pid: Option<i64>,
    /// The lowest and the highest process of the spans that are not PyTorch's.
    pub(super) other_pids: Option<(i64, i64)>,
}

impl Summary {
    #[inline(always)]
    pub(super) fn add_span(&mut self, record: &Record, category: Category, pid: Option<i64>) {
        self.spans += 1;
        if record.start != 0 {
            widen(&mut self.time, Some((record.start, record.end())));
        }
        if category == Category::Other {
            widen(&mut self.other_pids, pid.map(|pid| (pid, pid)));
        } else if self.pid.is_none() && matches!(category, Category::Operator | Category::Annotation | Category::Launch)
        {
            self.pid = pid;
        }
    }

    pub(super) fn add_step(&mut self, step: Option<i64>) {
        widen(&mut self.steps, step.map(|step| (step, step)));
    }

    pub(super) fn append(&mut self, later: &Self) {
        self.spans += later.spans;
        widen(&mut self.time, later.time);
        widen(&mut self.steps, later.steps);
        widen(&mut self.other_pids, later.other_pids);
        self.pid = self.pid.or(later.pid);
    }
}

#[inline(always)]
fn widen(range: &mut Option<(i64, i64)>, by: Option<(i64, i64)>) {
    if let Some((low, high)) = by {
        *range = Some(range.map_or((low, high), |range| (range.0.min(low), range.1.max(high))));
    }
}
