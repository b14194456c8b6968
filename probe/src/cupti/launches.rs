//! The launches whose records may still come. They hold their step open.
//!
//! Not every launch gives a record, and a graph gives many. So a launch is also over when nothing has come for it for
//! a while, and CUPTI has no buffer that its record could be in.

use std::collections::{HashMap, VecDeque};

use lagline_wire::NONE;

use crate::pending::Pending;

const QUIET_NS: i64 = 500_000_000;
/// After this long without a kernel that was due, CUPTI is taken to be silent.
const TIMEOUT_NS: i64 = 5_000_000_000;
/// A job that has made this many more launches is not waiting for the device, whatever CUPTI holds back.
const FAR_AHEAD: usize = 16_384;
const MAX_LAUNCHES: usize = 1 << 19;
/// CUPTI estimates the host's time from the device's, so a kernel can seem to start before its launch.
const SKEW_NS: i64 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    /// One record is due.
    Kernel,
    /// Some records are due.
    Graph,
    /// One or none: a copy may be empty, and a kernel may only have been captured.
    Optional,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Launch {
    pub(super) correlation: u32,
    pub(super) work: Work,
    pub(super) step: i64,
    pub(super) time_ns: i64,
}

struct Entry {
    launch: Launch,
    /// When its last record came.
    answered_ns: Option<i64>,
}

impl Entry {
    fn is_due(&self) -> bool {
        self.answered_ns.is_none() && self.launch.work != Work::Optional
    }
}

#[derive(Default)]
pub(super) struct Launches {
    /// Their steps never fall, unless the job's do.
    entries: VecDeque<Entry>,
    /// By correlation, counted from the first launch ever.
    places: HashMap<u32, usize>,
    retired: usize,
    /// One past the last place that has had a record.
    answered: usize,
    last_record_ns: i64,
    /// Launches, and buffers, up to this time have been given up.
    pub(super) abandoned_ns: i64,
    pub(super) is_silent: bool,
}

impl Launches {
    /// A call of the runtime and the driver's call inside it have one correlation, and are one launch.
    pub(super) fn add(&mut self, mut launch: Launch) {
        let place = self.retired + self.entries.len();
        if *self.places.entry(launch.correlation).or_insert(place) != place {
            return;
        }
        // One thread may have read the step just before another moved on.
        if self.entries.back().is_some_and(|last| last.launch.step.checked_sub(1) == Some(launch.step)) {
            launch.step += 1;
        }
        self.entries.push_back(Entry { launch, answered_ns: None });
    }

    /// The launch that a record belongs to; `None` if it is over.
    pub(super) fn answer(&mut self, correlation: u32, now_ns: i64) -> Option<Launch> {
        let place = *self.places.get(&correlation)?;
        let entry = &mut self.entries[place - self.retired];
        entry.answered_ns = Some(now_ns);
        (self.answered, self.last_record_ns, self.is_silent) = (self.answered.max(place + 1), now_ns, false);
        Some(entry.launch)
    }

    /// The steps that may have records to come.
    pub(super) fn open_steps(&self) -> impl Iterator<Item = i64> {
        let open = self.entries.iter().filter(|entry| entry.is_due() || entry.launch.work == Work::Graph);
        open.map(|entry| entry.launch.step)
    }

    /// The step of each launch that was made after the last one with a record, and should have had one too.
    pub(super) fn unanswered_tail(&self) -> impl Iterator<Item = i64> {
        let tail = self.entries.range(self.answered.saturating_sub(self.retired)..);
        tail.filter(|entry| entry.is_due()).map(|entry| entry.launch.step)
    }

    /// Forgets the launches that are over, and calls `lose` with the step of each that should have had a record.
    /// `buffer_ns` is when CUPTI took the oldest buffer that it has.
    pub(super) fn retire(&mut self, now_ns: i64, buffer_ns: Option<i64>, mut lose: impl FnMut(i64)) {
        while let Some(entry) = self.entries.front() {
            let quiet_ns = entry.answered_ns.unwrap_or(entry.launch.time_ns) + QUIET_NS;
            let is_held = buffer_ns.is_some_and(|taken| taken <= entry.launch.time_ns + QUIET_NS);
            let is_overtaken = self.answered > self.retired;
            let is_answered = entry.answered_ns.is_some() && entry.launch.work != Work::Graph;
            let is_quiet = now_ns >= quiet_ns && !is_held && (is_overtaken || !entry.is_due() || self.is_silent);

            if entry.launch.time_ns <= self.abandoned_ns {
                if entry.is_due() {
                    lose(entry.launch.step);
                }
            } else if !is_answered && !is_quiet {
                let is_old = now_ns - entry.launch.time_ns >= TIMEOUT_NS;
                let is_silent = is_old && now_ns - self.last_record_ns >= TIMEOUT_NS;
                let is_hopeless = if is_held { is_old && self.entries.len() >= FAR_AHEAD } else { is_silent };
                if !is_hopeless && self.entries.len() < MAX_LAUNCHES {
                    return;
                }
                self.abandoned_ns = (now_ns - QUIET_NS).max(entry.launch.time_ns);
                self.is_silent = is_silent;
                continue;
            }
            self.places.remove(&entry.launch.correlation);
            self.entries.pop_front();
            self.retired += 1;
        }
    }

    pub(super) fn pending(&self, now_ns: i64) -> Pending {
        let oldest_ns = self.entries.front().map_or(now_ns, |entry| entry.launch.time_ns);
        // Launches from before the first step must not hide those of a step.
        let first_step = self.entries.partition_point(|entry| entry.launch.step == NONE);
        let step = self.entries.get(first_step).map_or(NONE, |entry| entry.launch.step);
        Pending::NOTHING.and(step, oldest_ns - SKEW_NS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000_000;

    /// Launch n is made in step n, n nanoseconds after the first second.
    fn launched(work: impl IntoIterator<Item = Work>) -> Launches {
        let mut launches = Launches::default();
        for (correlation, work) in (0..).zip(work) {
            launches.add(Launch {
                correlation,
                work,
                step: correlation.into(),
                time_ns: SECOND + i64::from(correlation),
            });
        }
        launches
    }

    /// The oldest open step, and the steps that were given up.
    fn retire(launches: &mut Launches, second: i64, buffer_ns: Option<i64>) -> (Option<i64>, Vec<i64>) {
        let mut lost = Vec::new();
        launches.retire(second * SECOND, buffer_ns, |step| lost.push(step));
        (launches.entries.front().map(|entry| entry.launch.step), lost)
    }

    #[test]
    fn a_kernel_that_hangs_holds_its_step_however_long() {
        let mut launches = launched([Work::Kernel; 3]);
        launches.answer(0, SECOND);
        launches.answer(2, SECOND);
        assert_eq!(retire(&mut launches, 3600, Some(SECOND)), (Some(1), vec![]));
        assert_eq!(launches.answer(1, 3600 * SECOND).map(|launch| launch.step), Some(1));
        assert_eq!(retire(&mut launches, 3600, None), (None, vec![]));
    }

    #[test]
    fn a_launch_that_gives_no_record_is_no_loss_while_others_do() {
        let mut launches = launched([Work::Kernel, Work::Kernel, Work::Optional]);
        launches.answer(1, SECOND);
        assert_eq!(retire(&mut launches, 1, None), (Some(0), vec![]));
        assert_eq!(retire(&mut launches, 2, None), (None, vec![]));
        assert!(!launches.is_silent);
    }

    #[test]
    fn a_graph_is_open_until_its_records_stop() {
        let mut launches = launched([Work::Graph]);
        launches.answer(0, 60 * SECOND);
        assert_eq!(retire(&mut launches, 60, None), (Some(0), vec![]));
        assert_eq!(retire(&mut launches, 61, Some(SECOND)), (Some(0), vec![]));
        assert_eq!(retire(&mut launches, 61, Some(60 * SECOND)), (None, vec![]));
    }

    #[test]
    fn silence_loses_the_open_steps_and_ends_with_the_next_record() {
        let mut launches = launched([Work::Kernel, Work::Optional, Work::Graph]);
        assert_eq!(retire(&mut launches, 5, None), (Some(0), vec![]));
        assert_eq!(retire(&mut launches, 7, None), (None, vec![0, 2]));
        assert!(launches.is_silent);
        for correlation in [3, 4] {
            let time_ns = i64::from(correlation + 5) * SECOND;
            launches.add(Launch { correlation, work: Work::Kernel, step: correlation.into(), time_ns });
        }
        assert_eq!(retire(&mut launches, 9, None), (Some(4), vec![]));
        launches.answer(4, 9 * SECOND);
        assert!(!launches.is_silent);
    }

    #[test]
    fn a_buffer_that_never_comes_back_is_given_up_when_the_job_has_gone_on() {
        let mut launches = launched([Work::Kernel; FAR_AHEAD]);
        for correlation in 2..FAR_AHEAD as u32 {
            launches.answer(correlation, 6 * SECOND);
        }
        assert_eq!(retire(&mut launches, 7, Some(SECOND)), (None, vec![0, 1]));
        assert!(!launches.is_silent && launches.abandoned_ns > SECOND);
    }
}
