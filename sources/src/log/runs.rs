//! Tells a new step from one that is printed again, and both from a restart.

use std::collections::{HashMap, VecDeque};

use super::values::SECOND;

/// How many steps back a line is known for a repeat.
const RECENT_STEPS: usize = 4096;
/// Without timestamps, how many steps back one of several unmarked writers can lag.
const LAG_STEPS: usize = 8;
/// How far apart the ranks' timestamps for one step can be.
const SKEW_NS: i64 = 2 * SECOND;
/// A restart takes longer than this.
const PAUSE_NS: i64 = 60 * SECOND;

/// A line that tells of a step.
#[derive(Clone, Copy, Default)]
pub(super) struct Sighting {
    pub(super) writer: u64,
    /// Whether the writer's steps are events of their own. If not, all writers tell of the same steps.
    pub(super) is_apart: bool,
    pub(super) step: Option<i64>,
    pub(super) epoch: Option<i64>,
    pub(super) time: Option<i64>,
    pub(super) value: Option<i64>,
    pub(super) batch_size: Option<i64>,
}

/// A sighting with its step's number in the run.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub(super) step: i64,
    pub(super) time: Option<i64>,
    pub(super) value: Option<i64>,
}

pub(super) struct Place {
    pub(super) mark: Mark,
    /// The step before it, by the same writer if possible.
    pub(super) before: Option<Mark>,
    pub(super) is_repeat: bool,
}

/// The latest step of one writer.
#[derive(Clone, Copy)]
struct Lane {
    mark: Mark,
    epoch: Option<i64>,
    /// The steps of earlier epochs, where the count starts again with each.
    offset: i64,
}

#[derive(Default)]
pub(super) struct Runs {
    /// The current run.
    pub(super) index: usize,
    /// Whether the log shows the start of its first run.
    pub(super) has_first_start: bool,
    /// Whether the next step is a new run's.
    pub(super) is_restarting: bool,
    lanes: HashMap<u64, Lane, foldhash::fast::RandomState>,
    /// The latest steps, in rising order.
    recent: VecDeque<Mark>,
    /// Whether several writers share a lane.
    has_twins: bool,
}

impl Runs {
    pub(super) fn last(&self) -> Option<Mark> {
        self.recent.back().copied()
    }

    pub(super) fn writers(&self) -> usize {
        self.lanes.len()
    }

    /// Notes a line that a run prints as it starts. One rank's can come after another's first steps.
    pub(super) fn start(&mut self, writer: u64, time: Option<i64>) {
        let Some(last) = self.last() else {
            self.has_first_start |= self.index == 0;
            return;
        };
        let first_time = self.recent.front().and_then(|first| first.time);
        let is_known = self.lanes.contains_key(&writer);
        let is_late = match time.zip(last.time) {
            Some((time, last)) => time <= last && (!is_known || Some(time) >= first_time),
            None => !is_known && self.recent.len() < 3,
        };
        self.is_restarting |= !is_late;
    }

    /// Whether a line has the number of the last step, but another time, and comes long after it.
    pub(super) fn runs_last_step_again(&self, seen: &Sighting) -> bool {
        let last =
            self.last().filter(|last| !seen.is_apart && Some(last.step) == seen.step && last.value != seen.value);
        last.is_some_and(|last| has_paused(last.time, seen.time))
    }

    /// Forgets the steps so far, and stays in the run.
    pub(super) fn forget(&mut self) {
        (self.lanes, self.has_twins) = Default::default();
        self.recent.clear();
    }

    pub(super) fn place(&mut self, seen: &Sighting) -> Place {
        let mut known = self.lanes.get(&seen.writer).copied();
        if self.is_restarting || self.has_fallen(seen, known) {
            self.forget();
            (self.index, self.is_restarting, known) = (self.index + 1, false, None);
        }
        let (lane, last) = (advance(seen, known), self.last());
        let (mark, own) = (lane.mark, known.map(|lane| lane.mark));
        match own {
            Some(own) if mark.step <= own.step => self.has_twins |= mark.step == own.step && mark.value != own.value,
            _ => drop(self.lanes.insert(seen.writer, lane)),
        }
        if last.is_none_or(|last| mark.step > last.step) {
            if self.recent.len() == RECENT_STEPS {
                self.recent.pop_front();
            }
            self.recent.push_back(mark);
        }
        let before = own.filter(|own| seen.is_apart || last.is_some_and(|last| last.step == own.step));
        let before = before.or(last.filter(|_| !seen.is_apart));
        Place { mark, before, is_repeat: before.is_some_and(|before| mark.step <= before.step) }
    }

    fn has_fallen(&self, seen: &Sighting, known: Option<Lane>) -> bool {
        let mark = advance(seen, known).mark;
        match (known, self.last()) {
            (Some(lane), _) => mark.step < lane.mark.step && (seen.is_apart || !self.is_echo(mark)),
            (None, Some(last)) => {
                !seen.is_apart && seen.step.is_some() && mark.step < last.step && has_paused(last.time, mark.time)
            }
            (None, None) => false,
        }
    }

    /// Whether an earlier step is only being printed again.
    fn is_echo(&self, mark: Mark) -> bool {
        let Ok(at) = self.recent.binary_search_by_key(&mark.step, |mark| mark.step) else { return false };
        let (first, back) = (self.recent[at], self.recent.len() - 1 - at);
        match first.time.zip(mark.time) {
            Some((first_time, time)) => {
                (time - first_time).abs() <= SKEW_NS && (self.has_twins || first.value == mark.value)
            }
            None => (back <= 2 && first.value == mark.value) || (self.has_twins && back <= LAG_STEPS && at > 0),
        }
    }
}

fn has_paused(from: Option<i64>, to: Option<i64>) -> bool {
    from.zip(to).is_some_and(|(from, to)| to - from > PAUSE_NS)
}

fn advance(seen: &Sighting, known: Option<Lane>) -> Lane {
    let last = known.map(|lane| lane.mark.step);
    let offset = match (known, seen.step) {
        (Some(lane), Some(step)) if seen.epoch > lane.epoch && step.saturating_add(lane.offset) <= lane.mark.step => {
            lane.mark.step.saturating_add(i64::from(step == 0))
        }
        (Some(lane), _) if seen.epoch >= lane.epoch => lane.offset,
        _ => 0,
    };
    let step = seen.step.map_or(last.unwrap_or(0).saturating_add(1), |step| step.saturating_add(offset));
    Lane { mark: Mark { step, time: seen.time, value: seen.value }, epoch: seen.epoch, offset }
}
