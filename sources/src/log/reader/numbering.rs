//! Step numbers for lines that only say how many epochs have passed, as Hugging Face's do.

use lagline_core::NoticeKind;

use super::{LogReader, Stop};
use crate::log::matcher::Match;

/// Epochs are printed with two decimals.
const EPOCHS_ERROR: f64 = 0.01;
/// People choose a round interval to log at, so an estimate that is right to this share finds it.
const MAX_ERROR: f64 = 0.05;
const ROUND_INTERVALS: [f64; 6] = [1000.0, 500.0, 100.0, 50.0, 10.0, 5.0];

#[derive(Default)]
pub(super) struct Numbering {
    examples: Option<i64>,
    batch_size: Option<i64>,
    /// How many lines the run has had, and the epochs at its first and its last.
    lines: i64,
    first: f64,
    last: f64,
    /// Of the last line's text, which other ranks repeat.
    hash: u64,
}

impl Numbering {
    /// The steps from one line to the next, once the epochs have moved far enough to tell.
    fn interval(&self) -> Option<i64> {
        let steps_a_line = self.examples? as f64 / self.batch_size? as f64 / (self.lines - 1) as f64;
        let (estimate, error) = ((self.last - self.first) * steps_a_line, EPOCHS_ERROR * steps_a_line);
        let rounded = ROUND_INTERVALS.map(|unit| (estimate / unit).round() * unit);
        let round = rounded.into_iter().find(|round| (round - estimate).abs() <= error.max(0.01 * estimate));
        (estimate.is_finite() && error <= MAX_ERROR * estimate)
            .then(|| round.unwrap_or(estimate).round().max(1.0) as i64)
    }
}

impl LogReader {
    pub(super) fn epoch_size(&mut self, found: &Match<'_>) -> Result<(), Stop> {
        // An evaluation states its examples in the same words.
        if self.runs.last().is_none() {
            self.numbering.examples = self.integer(found, "examples")?.or(self.numbering.examples);
            self.numbering.batch_size = self.integer(found, "batch_size")?.or(self.numbering.batch_size);
        }
        Ok(())
    }

    /// The step of a line at which so many `epochs` have passed.
    pub(super) fn step_at(&mut self, epochs: f64, found: &Match<'_>) -> i64 {
        let hash = xxhash_rust::xxh3::xxh3_64(found.groups.get(0).map_or("", |all| all.as_str()).as_bytes());
        let it = &mut self.numbering;
        if it.lines == 0 || epochs < it.last || self.runs.is_restarting {
            (it.lines, it.first, it.hash) = (0, epochs, 0);
        }
        (it.lines, it.last, it.hash) = (it.lines + i64::from(hash != it.hash), epochs, hash);
        if self.learned.steps_a_line.is_none() && self.runs.index == 0 {
            self.learned.steps_a_line = it.interval();
            self.is_stale |= self.learned.steps_a_line.is_some();
        }
        if self.learned.steps_a_line.is_none() && self.runs.last().is_none() {
            let reason = "the lines do not say how many steps lie between them, so each was taken for one step";
            self.notes.report(NoticeKind::Repaired, reason);
        }
        it.lines.saturating_mul(self.learned.steps_a_line.unwrap_or(1))
    }
}
