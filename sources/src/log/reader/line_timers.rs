//! The timers that stand on a step's own line, as verl's do.

use lagline_core::Result;

use super::LogReader;
use super::timers::overhead_of;
use crate::log::values::{self, SECOND, UNGROUPED, rounded};

/// Bounds the work for a line with very many timers.
const MAX_WHOLES: usize = 64;

/// The timers on a step's line, each as `name:seconds` after `mark`.
pub(super) fn marked_timers<'a>(line: &'a str, mark: &str) -> Vec<(&'a str, i64)> {
    let timer = |text: &'a str| {
        let (name, value) = text.split_whitespace().next()?.split_once(':')?;
        let value = value.trim_start_matches("np.float64(").trim_end_matches(')');
        // A name with a slash is a statistic of some part of a timer.
        let is_timer = name != "step" && !name.contains('/');
        is_timer.then_some((name, rounded(values::number(value, UNGROUPED).ok()? * SECOND as f64).ok()?))
    };
    line.split(mark).skip(1).filter_map(timer).collect()
}

/// The sum of the timers for which `counts` holds. One whose name begins with another's is a part of that.
pub(super) fn sum_of(timers: &[(&str, i64)], counts: impl Fn(&str) -> bool) -> i64 {
    let is_part =
        |name: &str| timers.iter().take(MAX_WHOLES).any(|(whole, _)| *whole != name && name.starts_with(whole));
    timers.iter().filter(|(name, _)| counts(name) && !is_part(name)).fold(0, |sum, (_, ns)| sum.saturating_add(*ns))
}

impl LogReader {
    /// Takes the timers on the line of a step that is about to be opened.
    pub(super) fn step_timers(&mut self, timers: &[(&str, i64)], step_ns: i64) -> Result<()> {
        let rest = step_ns - sum_of(timers, |name| overhead_of(name).is_none());
        for &(name, duration_ns) in timers {
            self.notes.name(name)?;
            match overhead_of(name) {
                // Some versions evaluate after they have stopped the step's timer.
                Some(_) if rest < duration_ns / 2 => {}
                Some(overhead) => self.add_overhead(overhead, None, Some(duration_ns)),
                None => _ = self.timers.ahead.insert(name.into(), (duration_ns, 1)),
            }
        }
        Ok(())
    }
}
