//! Tells whether the times in loose lines are a running total.

use super::runs::StepEnd;

/// A total rises at least this often, and never falls.
const MIN_RISES: usize = 10;
/// A total may include a start that took as long as this many steps.
const STEPS_OF_A_START: f64 = 20.0;

#[derive(Default)]
pub(super) struct Rises {
    first: Option<StepEnd>,
    count: usize,
    has_failed_to_rise: bool,
    /// The sums of the rises, and of the steps that they span.
    time: f64,
    steps: f64,
}

impl Rises {
    pub(super) fn add(&mut self, before: StepEnd, end: StepEnd) {
        self.first.get_or_insert(before);
        self.count += 1;
        self.has_failed_to_rise |= end.value <= before.value;
        self.time += end.value.zip(before.value).map_or(0.0, |(now, then)| (now - then) as f64);
        self.steps += end.step as f64 - before.step as f64;
    }

    /// Whether there are too few as yet to tell.
    pub(super) fn may_be_of_a_total(&self) -> bool {
        self.count < MIN_RISES && !self.has_failed_to_rise
    }

    /// Step times can rise steadily too, but their first value is far larger than a total's would be at that step.
    pub(super) fn are_of_a_total(&self) -> bool {
        let Some(StepEnd { step, value: Some(value), .. }) = self.first else { return false };
        let most = (2.0 * step as f64 + STEPS_OF_A_START) * self.time / self.steps;
        self.count >= MIN_RISES && !self.has_failed_to_rise && value as f64 <= most
    }
}
