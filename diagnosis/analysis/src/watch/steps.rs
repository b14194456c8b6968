//! Which of a job's steps are held, and after which of them to look again.

use std::collections::{BTreeSet, VecDeque};

use super::faults::Now;
use crate::stats;

/// How many of the latest steps are diagnosed.
pub(super) const WINDOW: usize = 32;
/// Fewer cannot tell warm-up from a fault.
const LEAST_STEPS: usize = 6;
/// The job's time that has to pass for each row that is looked at. It keeps the looking to a small share of one core.
const NS_PER_ROW: f64 = 20_000.0;
/// Steps this much longer than usual get extra looks, while two to four of them come in a row.
const SLOW_RATIO: f64 = 1.1;
const STEPS_PER_EXTRA_LOOK: usize = 8;
const MOST_EXTRA_LOOKS: usize = 4;
/// The steps around a fault's onset stay while it lasts: it is measured against them.
const KEPT_BEFORE_ONSET: usize = 12;
const KEPT_FROM_ONSET: usize = 3;
const MOST_ONSETS_KEPT: usize = 3;

#[derive(Default)]
pub(super) struct Steps {
    pub(super) now: Now,
    pub(super) first: Option<i64>,
    pub(super) are_windows: bool,
    /// Each with its length.
    latest: VecDeque<(i64, f64)>,
    around_onsets: Vec<i64>,
    count: usize,
    /// How many have come since the last look, and how long they took.
    unseen: (usize, f64),
    rows_at_last_look: usize,
    slow_in_a_row: usize,
    /// The steps that have yet to pass to pay for the extra looks.
    debt: usize,
}

impl Steps {
    /// Starts anew, with steps in place of windows or the other way round.
    pub(super) fn restart(&mut self, are_windows: bool) {
        *self = Self { are_windows, now: self.now, ..Self::default() };
    }

    pub(super) fn last(&self) -> Option<i64> {
        self.latest.back().map(|(step, _)| *step)
    }

    pub(super) fn hold_whole_job(&self) -> bool {
        self.count <= WINDOW
    }

    /// Windows are numbered from the epoch, but told from the job's start.
    pub(super) fn base(&self) -> i64 {
        self.first.filter(|_| self.are_windows).unwrap_or(0)
    }

    pub(super) fn held(&self) -> Vec<i64> {
        let latest = self.latest.iter().map(|(step, _)| step);
        Vec::from_iter(BTreeSet::from_iter(self.around_onsets.iter().chain(latest).copied()))
    }

    /// Returns whether a look is due.
    pub(super) fn add(&mut self, step: i64, length: f64, time_ns: Option<i64>) -> bool {
        let is_slow = length >= SLOW_RATIO * stats::median(self.latest.iter().map(|(_, length)| *length));
        self.slow_in_a_row = if is_slow { self.slow_in_a_row + 1 } else { 0 };
        self.first.get_or_insert(step);
        self.latest.push_back((step, length));
        self.latest.drain(..self.latest.len().saturating_sub(WINDOW));
        (self.count, self.debt) = (self.count + 1, self.debt.saturating_sub(1));
        self.unseen = (self.unseen.0 + 1, self.unseen.1 + length);
        let (count, elapsed) = (self.now.count + 1, self.now.elapsed + length);
        self.now = Now { step: Some(step.saturating_sub(self.base())), time_ns, count, elapsed };

        let is_due = self.unseen.1 >= NS_PER_ROW * self.rows_at_last_look as f64 || self.unseen.0 >= WINDOW / 2;
        let can_afford = self.debt <= (MOST_EXTRA_LOOKS - 1) * STEPS_PER_EXTRA_LOOK;
        let is_extra = !is_due && (2..=4).contains(&self.slow_in_a_row) && can_afford;
        self.debt += if is_extra { STEPS_PER_EXTRA_LOOK } else { 0 };
        (is_due || is_extra) && self.count >= LEAST_STEPS
    }

    /// Notes a look at so many rows, which has left faults with these first steps.
    pub(super) fn have_been_seen(&mut self, rows: usize, onsets: impl Iterator<Item = i64>) {
        let (held, base) = (self.held(), self.base());
        let around = |onset: i64| {
            let place = held.partition_point(|step| *step < onset.saturating_add(base));
            &held[place.saturating_sub(KEPT_BEFORE_ONSET)..held.len().min(place + KEPT_FROM_ONSET)]
        };
        self.around_onsets = onsets.take(MOST_ONSETS_KEPT).flat_map(around).copied().collect();
        (self.unseen, self.rows_at_last_look) = (Default::default(), rows);
    }
}
