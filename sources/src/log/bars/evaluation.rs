//! The evaluation bars between two steps.

use super::draw::Draw;
use super::role::Role;

#[derive(Clone, Copy, Default)]
pub(crate) struct Evaluation {
    /// Of those that are over, and of the latest.
    earlier_seconds: f64,
    seconds: f64,
    /// The training bar's count as the latest began, and the latest one's batches.
    count: i64,
    batches: i64,
    is_running: bool,
    /// Whether the training bar counts those batches too, as Lightning's does before version 2.
    pub(crate) is_counted: bool,
}

impl Evaluation {
    /// Takes one of their draws, while the training bar is at `count`. Returns their time so far, if any.
    pub(crate) fn add(&mut self, draw: &Draw, count: i64) -> Option<i64> {
        self.is_running = draw.label.role == Role::Validation && !draw.is_finished();
        self.batches = draw.total.unwrap_or(0);
        if draw.is_start {
            self.earlier_seconds += std::mem::take(&mut self.seconds);
            self.count = count;
        } else {
            self.seconds = self.seconds.max(draw.seconds());
        }
        Some(((self.earlier_seconds + self.seconds) * 1e9) as i64).filter(|ns| (1..1 << 60).contains(ns))
    }

    /// Whether it was this evaluation that moved the training bar to `draw`.
    pub(crate) fn has_moved(&mut self, draw: &Draw) -> bool {
        self.is_counted |= self.is_running;
        self.is_counted && draw.count <= self.count + self.batches
    }
}
