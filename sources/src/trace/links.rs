//! What an event takes from others in its file: its step, its launch, and the call that describes it.

use lagline_core::Result;
use lagline_core::events::{Clock, Kind};

use super::Trace;
use super::label::Category;
use super::launches::{Launch, Launches};
use super::meaning::Meanings;
use super::operations::{self, Operation};
use super::overruns::Overruns;
use super::record::Field;
use crate::format::{Block, Task};

/// A backend's worker takes the next operation from its queue within this time.
const HANDOVER_NS: i64 = 1_000_000;

struct Step {
    start: i64,
    number: i64,
}

#[derive(Default)]
pub(super) struct Links {
    /// By start. Each lasts until the next begins.
    steps: Vec<Step>,
    /// When the last step ends, and when the communication on the host that it left running does.
    steps_end: i64,
    overrun_end: i64,
    pub(super) launches: Launches,
    /// One for each record of communication, in their order.
    pub(super) operations: Vec<Operation>,
    pub(super) overruns: Overruns,
}

impl Links {
    /// Among one rank's `blocks`. Steps whose name has no number take theirs from `next_step`.
    pub(super) fn new(
        trace: &Trace,
        blocks: &[Block],
        meanings: &Meanings<'_>,
        task: &Task,
        next_step: &mut i64,
    ) -> Result<Self> {
        let (mut links, mut steps, mut host_comms) = (Self::default(), Vec::new(), Vec::new());
        let mut comms = Vec::new();
        trace.for_each_in(blocks, task, |record| {
            let meaning = &meanings.list[record.label as usize];
            if meaning.is_comm() || meaning.call.is_some() {
                comms.push(*record);
            }
            if meaning.category == Category::Kernel && trace.has_device_args {
                links.overruns.add(trace.labels[record.label as usize].lane, record);
            }
            match (meaning.kind, meaning.clock) {
                (Some(Kind::Step), _) => steps.push((
                    record.start,
                    record.end(),
                    meaning.step.or(record.get(Field::Step).filter(|_| task.options.step_marker.is_none())),
                )),
                (Some(Kind::Collective | Kind::P2p), Clock::Host) => host_comms.push((record.start, record.end())),
                _ => {}
            }
            if meaning.category == Category::Launch
                || (meaning.category, meaning.clock) == (Category::Other, Clock::Host)
            {
                let launch = |correlation| Launch { correlation, start: record.start, label: record.label };
                links.launches.list.extend(record.get(Field::Correlation).map(launch));
            } else if meaning.is_call {
                links.launches.calls.extend(record.get(Field::Call).map(|id| (id, *record)));
            }
            Ok(())
        })?;
        links.launches.list.sort_by_key(|launch| (launch.correlation, launch.start));
        links.operations = operations::describe(&comms, trace, meanings, &links.launches);
        links.set_steps(steps, next_step);
        links.set_overrun(host_comms);
        Ok(links)
    }

    fn set_steps(&mut self, mut spans: Vec<(i64, i64, Option<i64>)>, next_step: &mut i64) {
        spans.sort_unstable();
        self.steps_end = i64::MIN;
        for (start, end, number) in spans {
            // A marker inside another is the same step, seen again.
            if number.is_some() || start >= self.steps_end {
                self.steps.push(Step { start, number: number.unwrap_or(*next_step) });
                *next_step += i64::from(number.is_none());
            }
            self.steps_end = self.steps_end.max(end);
        }
    }

    /// Follows the operations that were queued in the last step, and ran back to back after it.
    fn set_overrun(&mut self, mut spans: Vec<(i64, i64)>) {
        spans.sort_unstable();
        self.overrun_end = self.steps_end;
        for (start, end) in spans {
            let slack = if self.overrun_end > self.steps_end { HANDOVER_NS } else { 0 };
            if start <= self.overrun_end.saturating_add(slack) {
                self.overrun_end = self.overrun_end.max(end);
            }
        }
    }

    pub(super) fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    /// The step of what was launched, or began, at `time`.
    #[inline]
    pub(super) fn step_at(&self, time: i64, is_host_comm: bool) -> Option<i64> {
        if time > if is_host_comm { self.overrun_end } else { self.steps_end } {
            return None;
        }
        Some(self.steps[self.steps.partition_point(|step| step.start <= time).checked_sub(1)?].number)
    }
}
