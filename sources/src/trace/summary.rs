//! What decides a trace's job.

use lagline_jobs::widen;

use super::label::Category;
use super::record::{self, Record};

pub(super) const DAY_NS: i64 = 86_400_000_000_000;

#[derive(Default)]
pub(super) struct Summary {
    pub(super) spans: u64,
    /// How many of them begin at time 0.
    pub(super) starts_at_zero: u64,
    /// The first and last moment, counted from the base.
    pub(super) time: Option<(i64, i64)>,
    pub(super) steps: Option<(i64, i64)>,
    /// The process of the first of PyTorch's host events.
    pub(super) pid: Option<i64>,
    /// The lowest and the highest process of PyTorch's host events, of its device work, and of all other spans.
    pub(super) host_pids: Option<(i64, i64)>,
    pub(super) device_pids: Option<(i64, i64)>,
    pub(super) other_pids: Option<(i64, i64)>,
}

impl Summary {
    #[inline(always)]
    pub(super) fn add_span(&mut self, record: &Record, category: Category, pid: Option<i64>) {
        self.add_process(category, pid);
        if record.start != 0 {
            widen(&mut self.time, Some((record.start, record.end())));
        } else {
            self.starts_at_zero += u64::from(record.duration != record::END && category != Category::NoWork);
        }
    }

    /// Counts a span whose times are not read.
    #[inline(always)]
    pub(super) fn add_process(&mut self, category: Category, pid: Option<i64>) {
        self.spans += 1;
        let pids = match category {
            Category::NoWork => return,
            Category::Other => &mut self.other_pids,
            Category::Kernel | Category::Copy | Category::DeviceAnnotation => &mut self.device_pids,
            Category::Operator | Category::Annotation | Category::Launch => {
                self.pid = self.pid.or(pid);
                &mut self.host_pids
            }
        };
        widen(pids, pid.map(|pid| (pid, pid)));
    }

    /// Whether it has several processes that could each be a rank.
    pub(super) fn has_several_processes(&self) -> bool {
        self.host_pids.or(self.other_pids).or(self.device_pids).is_some_and(|(low, high)| low < high)
    }

    /// Writers put 0 for a time that they lack. That shows where all other times are far from it.
    pub(super) fn is_zero_a_time(&self) -> bool {
        self.time.is_none_or(|(first, _)| first < DAY_NS)
    }

    pub(super) fn add_step(&mut self, step: Option<i64>) {
        widen(&mut self.steps, step.map(|step| (step, step)));
    }

    pub(super) fn append(&mut self, later: &Self) {
        self.spans += later.spans;
        widen(&mut self.time, later.time);
        widen(&mut self.steps, later.steps);
        self.starts_at_zero += later.starts_at_zero;
        widen(&mut self.host_pids, later.host_pids);
        widen(&mut self.device_pids, later.device_pids);
        widen(&mut self.other_pids, later.other_pids);
        self.pid = self.pid.or(later.pid);
    }
}
