//! A plan for people to read.

use std::fmt::{self, Formatter};

use lagline_diagnosis::text::counted;

use super::plan::by_stage;
use super::{Direction, Pass, Plan};

const MAX_COLUMNS: f64 = 72.0;
const MAX_COLUMNS_A_PASS: f64 = 4.0;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_summary(f)?;
        self.write_timeline(f)?;
        self.write_sweep(f)
    }
}

impl Plan {
    fn write_summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (outcome, stages) = (&self.outcome, counted(self.stages.len(), "stage"));
        writeln!(f, "Plan   {}, {stages}, {}", self.order, microbatches(outcome.microbatches))?;
        writeln!(f, "Step   {}", time(outcome.elapsed))?;
        let [busy, work, bubbles] = [outcome.utilization, outcome.compute_utilization, outcome.bubble_share].map(share);
        writeln!(f, "Use    {busy} in passes, {work} without their overhead; {bubbles} in bubbles")?;
        let Some(place) = self.sweep.iter().position(|swept| swept.microbatches == self.best_microbatches) else {
            return Ok(());
        };
        let (best, is_last) = (&self.sweep[place], place + 1 == self.sweep.len());
        let edge = if is_last { "; more were not tried" } else { "" };
        writeln!(f, "Best   {}, with a step of {}{edge}", microbatches(best.microbatches), time(best.elapsed))
    }

    fn write_timeline(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let columns = self.columns();
        writeln!(f, "\nstage  {:columns$}  bubble", "")?;
        for (load, passes) in self.stages.iter().zip(by_stage(&self.timeline)) {
            let middle = |column| (column as f64 + 0.5) * self.outcome.elapsed / columns as f64;
            let bar: String = (0..columns).map(|column| mark(passes, middle(column))).collect();
            writeln!(f, "{:>5}  {bar}  {:>6}", load.stage, share(load.bubble / self.outcome.elapsed))?;
        }
        writeln!(f, "       F f forward, B b backward (the case changes with the microbatch), . bubble")
    }

    /// The shortest pass gets a whole number of columns where they fit, so that equal passes look equal.
    fn columns(&self) -> usize {
        let shortest = self.timeline.iter().map(|pass| pass.finish - pass.start).fold(f64::INFINITY, f64::min);
        let needed = (self.outcome.elapsed / shortest).round();
        (needed * (MAX_COLUMNS / needed).floor().clamp(1.0, MAX_COLUMNS_A_PASS)).min(MAX_COLUMNS) as usize
    }

    fn write_sweep(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "\nThe same work in\nmicrobatches        step  utilization  compute utilization")?;
        for outcome in &self.sweep {
            let (count, step) = (outcome.microbatches, time(outcome.elapsed));
            let [busy, work] = [outcome.utilization, outcome.compute_utilization].map(share);
            let best = if count == self.best_microbatches { "  best" } else { "" };
            writeln!(f, "{count:>12}  {step:>10}  {busy:>11}  {work:>19}{best}")?;
        }
        Ok(())
    }
}

/// What a stage with these passes does at `moment`.
fn mark(passes: &[Pass], moment: f64) -> char {
    let next = passes.get(passes.partition_point(|pass| pass.finish <= moment));
    next.filter(|pass| pass.start <= moment).map_or('.', |pass| match pass.direction {
        Direction::Forward => ['F', 'f'][pass.microbatch % 2],
        Direction::Backward => ['B', 'b'][pass.microbatch % 2],
    })
}

fn microbatches(count: usize) -> String {
    format!("{count} microbatch{}", if count == 1 { "" } else { "es" })
}

/// Five significant digits, without trailing zeros.
fn time(value: f64) -> String {
    format!("{value:.4e}").parse().unwrap_or(value).to_string()
}

fn share(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
