//! The step of a NeMo progress bar, which rounds some to three digits: `global_step=1e+3`.

use std::sync::LazyLock;

use regex::Regex;

use super::matcher::{Match, compile};
use super::values::Reason;

/// The bar's count and the step, in the latest line that had both.
#[derive(Default)]
pub(super) struct BarCount(Option<(i64, i64)>);

impl BarCount {
    /// The line's step: `exact` if it has that, and else as far on as the bar has moved.
    pub(super) fn step(&mut self, found: &Match<'_>, exact: Option<i64>) -> Result<Option<i64>, Reason> {
        static COUNT: LazyLock<Regex> = LazyLock::new(|| compile(r"({int})/{int} \["));
        if !found.lead.contains("global_step=") {
            return Ok(exact);
        }
        let count = COUNT.captures(found.lead).and_then(|groups| groups[1].parse::<i64>().ok());
        let step = match found.text("rounded_step").and_then(|text| text.parse().ok()) {
            Some(printed) => Some(
                count
                    .and_then(|count| self.step_near(printed, count))
                    .ok_or("a step whose number is rounded, and does not follow from its progress bar")?,
            ),
            None => exact,
        };
        self.0 = count.zip(step).or(self.0);
        Ok(step)
    }

    fn step_near(&self, printed: f64, count: i64) -> Option<i64> {
        // The bar starts again with each epoch. In the first, it is one ahead of the step.
        let moved = self.0.map(|(last, step)| step.saturating_add(if count < last { count } else { count - last }));
        let slack = 10_f64.powf(printed.log10().floor() - 2.0) / 2.0;
        moved.into_iter().chain([count - 1]).find(|step| *step >= 0 && (*step as f64 - printed).abs() <= slack)
    }
}
