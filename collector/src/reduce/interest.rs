//! The steps of one job in which all raw events are kept.

use std::ops::RangeInclusive;

use lagline_diagnosis::{Alert, Change};

/// How many steps are kept at a job's start, and on each side of a finding.
const NEAR_STEPS: i64 = 10;
/// The same for events that have no step.
const NEAR_NS: i64 = 5_000_000_000;
/// Events further back are no longer held for a finding to come.
const HELD_STEPS: i64 = 128;
const HELD_NS: i64 = 120_000_000_000;

/// Where an event lies in its job.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Step(i64),
    Time(i64),
}

/// Steps, or time.
#[derive(Default)]
struct Axis {
    /// The end of the job's start.
    opening_end: Option<i64>,
    latest: Option<i64>,
    wanted: Vec<RangeInclusive<i64>>,
}

impl Axis {
    #[inline]
    fn see(&mut self, at: i64, near: i64) {
        self.opening_end.get_or_insert(at.saturating_add(near));
        self.latest = self.latest.max(Some(at));
    }

    #[inline]
    fn wants(&self, at: i64) -> bool {
        Some(at) < self.opening_end || self.wanted.iter().any(|range| range.contains(&at))
    }

    /// Returns whether that is news.
    fn want(&mut self, at: Option<i64>, near: i64) -> bool {
        let range = at.map(|at| at.saturating_sub(near)..=at.saturating_add(near));
        range.filter(|range| !self.wanted.contains(range)).map(|range| self.wanted.push(range)).is_some()
    }

    fn has_passed(&self, at: i64, held: i64) -> bool {
        self.latest > Some(at.saturating_add(held))
    }

    fn forget_passed(&mut self, held: i64) {
        let latest = self.latest;
        self.wanted.retain(|range| latest <= Some(range.end().saturating_add(held)));
    }
}

#[derive(Default)]
pub(super) struct Interest {
    steps: Axis,
    time: Axis,
}

impl Interest {
    /// Learns that the job has come this far.
    #[inline]
    pub(super) fn see(&mut self, place: Place) {
        match place {
            Place::Step(step) => self.steps.see(step, NEAR_STEPS),
            Place::Time(time) => self.time.see(time, NEAR_NS),
        }
    }

    #[inline]
    pub(super) fn wants(&self, place: Place) -> bool {
        match place {
            Place::Step(step) => self.steps.wants(step),
            Place::Time(time) => self.time.wants(time),
        }
    }

    /// Whether the job is so far beyond `place` that its events need not be held.
    pub(super) fn has_passed(&self, place: Place) -> bool {
        match place {
            Place::Step(step) => self.steps.has_passed(step, HELD_STEPS),
            Place::Time(time) => self.time.has_passed(time, HELD_NS),
        }
    }

    /// Keeps the steps around where a finding began and opened. Returns whether any are new.
    pub(super) fn hear(&mut self, alert: &Alert) -> bool {
        let is_opened = alert.change == Change::Opened;
        (alert.change != Change::Closed && self.steps.want(alert.finding.first_step, NEAR_STEPS))
            | (is_opened && self.steps.want(alert.at_step, NEAR_STEPS) | self.time.want(alert.time_ns, NEAR_NS))
    }

    /// Keeps the steps around where the job is now. Returns whether any are new.
    pub(super) fn stand_still(&mut self) -> bool {
        self.steps.want(self.steps.latest, NEAR_STEPS) | self.time.want(self.time.latest, NEAR_NS)
    }

    pub(super) fn forget_passed(&mut self) {
        self.steps.forget_passed(HELD_STEPS);
        self.time.forget_passed(HELD_NS);
    }
}
