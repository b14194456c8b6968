//! Which of a file's time columns are clocks and which are durations, and what their units are.

use lagline_jobs::assign::EARLIEST_DATE_NS;

use super::meaning::{Extent, Meaning};
use super::row::Columns;
use super::sample::{Points, Sample};

/// Seconds, milliseconds, microseconds and nanoseconds.
const UNITS: [f64; 4] = [1.0, 1e-3, 1e-6, 1e-9];
/// A `time` that rises this often, and seldom falls, is a clock.
const MIN_RISES: usize = 5;
/// A column is in the unit that makes it this share of the step that a clock or a rate shows.
const SHARE_OF_STEP: std::ops::Range<f64> = 0.2..2.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nature {
    Date,
    /// The time since a start.
    Elapsed,
    Step,
    Phase,
    /// Such as the running total of a phase.
    Other,
}

pub(super) struct TimeColumn {
    pub(super) column: usize,
    pub(super) nature: Nature,
    pub(super) extent: Extent,
    pub(super) is_mean: bool,
    /// In seconds.
    pub(super) unit: Option<f64>,
    pub(super) points: Points,
}

impl TimeColumn {
    /// `steps` is the part of the `sample` that is known to be of training. `unit` is the user's.
    pub(super) fn all(
        columns: &Columns,
        [sample, steps]: [&Sample<'_>; 2],
        counter: Option<usize>,
        unit: Option<f64>,
    ) -> Vec<Self> {
        let counts_epochs = counter.is_some_and(|counter| columns.all[counter].meaning == Meaning::Epoch);
        let times = columns.all.iter().enumerate().filter_map(|(column, own)| {
            let Meaning::Time(time) = &own.meaning else { return None };
            let is_in_steps = steps.mostly_has(column);
            let points = if is_in_steps { steps } else { sample }.points(column, counter);
            let date_unit = UNITS
                .into_iter()
                .find(|unit| (1.0..5.0).contains(&(points.median() * unit * 1e9 / EARLIEST_DATE_NS as f64)));
            let is_rising = points.keeps_rising(if time.extent == Extent::Clock { 1 } else { MIN_RISES });
            let nature = match time.extent {
                _ if points.all.is_empty() => return None,
                _ if date_unit.is_some() && is_in_steps && points.keeps_rising(1) => Nature::Date,
                _ if date_unit.is_some() || points.all.len() == 1 => Nature::Other,
                Extent::Row | Extent::Clock if is_rising && is_in_steps => Nature::Elapsed,
                Extent::Row | Extent::Clock | Extent::Part(_) if is_rising => Nature::Other,
                // A program's time since the start is never one step's, however often it falls.
                Extent::Clock if own.is_known && is_in_steps => Nature::Elapsed,
                Extent::Clock if own.is_known => Nature::Other,
                Extent::Epoch if !counts_epochs => Nature::Other,
                Extent::Part(_) => Nature::Phase,
                _ => Nature::Step,
            };
            let unit = date_unit.or(points.is_seconds.then_some(1.0)).or(time.unit).or(unit);
            Some(Self { column, nature, extent: time.extent.clone(), is_mean: time.is_mean, unit, points })
        });
        times.collect()
    }

    pub(super) fn is_clock(&self) -> bool {
        matches!(self.nature, Nature::Date | Nature::Elapsed)
    }

    /// Its usual figure for one step, in its own unit.
    fn figure(&self) -> f64 {
        if self.is_clock() { self.points.pace() } else { self.points.median() }
    }

    /// The same in seconds.
    pub(super) fn seconds(&self) -> Option<f64> {
        Some(self.figure() * self.unit?)
    }

    /// The seconds that its values are rounded to.
    pub(super) fn tick(&self) -> f64 {
        self.points.tick() * self.unit.unwrap_or(0.0)
    }
}

/// Gives units to the columns that lack them, where a usual step of these `seconds` proves them.
pub(super) fn prove_units(times: &mut [TimeColumn], seconds: f64) {
    let mut proven = None;
    for time in times.iter_mut().filter(|time| time.unit.is_none() && (time.is_clock() || time.nature == Nature::Step))
    {
        let figure = time.figure();
        time.unit = UNITS.into_iter().find(|unit| SHARE_OF_STEP.contains(&(figure * unit / seconds)));
        proven = proven.or(time.unit.filter(|_| time.nature == Nature::Step));
    }
    // The timers of a step are in its own unit. One that fills much of the step can be in no other.
    for time in times.iter_mut().filter(|time| time.unit.is_none() && time.nature == Nature::Phase) {
        let share = |unit: &f64| time.figure() * unit / seconds;
        let own = UNITS.into_iter().find(|unit| (0.02..SHARE_OF_STEP.end).contains(&share(unit)));
        time.unit = proven.filter(|unit| share(unit) < SHARE_OF_STEP.end).or(own);
    }
}
