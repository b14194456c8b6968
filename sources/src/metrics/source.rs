//! Chooses between a clock, a column of durations and a rate.

use std::fmt;

use super::meaning::{Extent, Meaning, Work};
use super::row::Columns;
use super::sample::{Points, Sample};
use super::times::{Nature, TimeColumn};
use crate::log::clock::POOL_TICKS;

/// Rows that come faster than this, in seconds, were written together and not as their steps ended.
const MIN_ROW_GAP: f64 = 1e-3;
/// Rows come in bursts if the long gaps between them are this many times the usual one.
const BURST_RATIO: f64 = 50.0;
/// A column agrees with the clock if it has this share of its time.
const AGREEMENT: std::ops::Range<f64> = 0.9..1.1;

/// Where step times come from. `unit` and `tick` are in seconds.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// A row less than `min_gap` after the last was written in one burst with it.
    Clock {
        column: usize,
        unit: f64,
        tick: f64,
        min_gap: f64,
    },
    Column {
        column: usize,
        unit: f64,
        is_mean: bool,
    },
    /// A step has this much `work`. If the file does not say how much, that is a round number and times are relative.
    Rate {
        column: usize,
        work: f64,
        is_relative: bool,
    },
}

impl Source {
    pub(super) fn column(self) -> usize {
        let (Self::Clock { column, .. } | Self::Column { column, .. } | Self::Rate { column, .. }) = self;
        column
    }
}

/// Why a file gives no step times.
#[derive(Debug)]
pub(super) enum Refusal {
    NoSteps,
    /// A panel's rows are samples, so they cannot be counted for steps.
    NoCounter,
    /// With a time column that does not time single steps.
    NoTime(Option<String>),
    NoUnit(String),
    Unreadable(String),
    WrittenAtOnce(String),
    /// A limit, and what it counts.
    TooMany(usize, &'static str),
}

impl std::error::Error for Refusal {}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ADVICE: &str = "log `time.time()` as `timestamp` with each step, or give the console log, the TensorBoard \
            event file or the W&B history of the run";
        match self {
            Self::NoSteps => write!(f, "holds no timings: no metric of training has values at two steps"),
            Self::NoCounter => {
                write!(f, "holds no timings: it has no steps; export the panel with the step as its x-axis")
            }
            Self::NoTime(None) => write!(f, "holds no timings: it has metrics, but no time; {ADVICE}"),
            Self::NoTime(Some(name)) => write!(f, "holds no timings: {name:?} does not time single steps; {ADVICE}"),
            Self::NoUnit(name) => {
                write!(f, "the time column {name:?} has no unit; give one, as in --unit s or --unit ms")
            }
            Self::Unreadable(name) => {
                write!(f, "the times in {name:?} cannot be read; write them as numbers, or as in 2025-03-14 10:30:05")
            }
            Self::TooMany(limit, what) => write!(f, "it has more than {limit} {what}"),
            Self::WrittenAtOnce(name) => {
                write!(f, "holds no timings: by {name:?} its rows were written at once, not as the steps ran; {ADVICE}")
            }
        }
    }
}

pub(super) struct Rate {
    column: usize,
    usual: f64,
    /// The usual step's, if the file says how much work that has.
    pub(super) seconds: Option<f64>,
}

/// The file's best rate.
pub(super) fn rate(columns: &Columns, sample: &Sample<'_>, counter: Option<usize>) -> Option<Rate> {
    let work_in_step = |work| {
        let counts = columns.all.iter().enumerate().filter(|(_, column)| column.meaning == Meaning::Count(work));
        let mut counts = counts.map(|(place, _)| sample.points(place, counter));
        let of = |points: Points| match points.changes() {
            (0, 0) => Some(points.median()),
            _ => points.keeps_rising(1).then(|| points.pace()),
        };
        if work == Work::Steps { Some(1.0) } else { counts.find_map(of).filter(|work| *work > 0.0) }
    };
    let rates = columns.all.iter().enumerate().filter_map(|(column, own)| {
        let Meaning::Rate(work) = own.meaning else { return None };
        let usual =
            Some(sample.points(column, counter).median()).filter(|it| *it > 0.0 && sample.counts[column] > 1)?;
        Some(Rate { column, usual, seconds: work.and_then(work_in_step).map(|work| work / usual) })
    });
    rates.min_by_key(|rate| rate.seconds.is_none())
}

/// The source, and what to call it. A clock sees all of the time, so it comes first.
pub(super) fn choose(columns: &Columns, times: &[TimeColumn], rate: Option<Rate>) -> Result<(Source, String), Refusal> {
    let name = |column: usize| &columns.all[column].name;
    let with_unit = || times.iter().filter_map(|time| Some((time, time.unit?)));
    let durations = with_unit().filter(|(time, _)| time.nature == Nature::Step);
    let duration = durations.min_by_key(|(time, _)| (time.extent != Extent::Epoch, time.is_mean, &time.extent));
    let is_coarse = |time: &TimeColumn| time.tick() * POOL_TICKS as f64 > row_gap(time);
    let is_derived = |time: &TimeColumn| columns.all[time.column].mean_power.is_some();
    // The time since the start leaves out the wait before a resumed run.
    let clocks = with_unit().filter(|(time, _)| time.is_clock() && row_gap(time) >= MIN_ROW_GAP);
    let clock = clocks.min_by_key(|(time, _)| (is_derived(time), is_coarse(time), time.nature == Nature::Date));
    let is_better = |clock: &TimeColumn, own: &TimeColumn| {
        let (by_clock, by_column) = (clock.seconds().unwrap_or(0.0), own.seconds().unwrap_or(0.0));
        let has_every_step = clock.points.stride() == 1.0 && !own.is_mean && own.tick() < clock.tick();
        let is_finer = is_coarse(clock) && has_every_step && AGREEMENT.contains(&(by_column / by_clock));
        is_finer || row_gap(clock) * BURST_RATIO < by_column
    };
    if let Some((time, unit)) = clock.filter(|(clock, _)| duration.is_none_or(|(own, _)| !is_better(clock, own))) {
        let (usual, long) = (time.points.rise(0.5) * unit, time.points.rise(0.95) * unit);
        let has_bursts = !is_coarse(time) && long > usual * BURST_RATIO && usual < MIN_ROW_GAP * 10.0;
        let min_gap = if has_bursts { long / 10.0 } else { 0.0 };
        let (what, in_unit) = match time.nature {
            Nature::Date => ("the timestamps in", String::new()),
            _ if is_derived(time) => ("the change in the mean since the start,", String::new()),
            _ => ("the rise of", in_unit(time, unit)),
        };
        let other = duration.map_or(String::new(), |(own, _)| format!(", not from `{}`", name(own.column)));
        let source = Source::Clock { column: time.column, unit, tick: time.tick(), min_gap };
        return Ok((source, format!("{what} `{}`{in_unit}{other}", name(time.column))));
    }
    if let Some((time, unit)) = duration {
        let source = Source::Column { column: time.column, unit, is_mean: time.is_mean };
        return Ok((source, format!("`{}`{}", name(time.column), in_unit(time, unit))));
    }
    if let Some(Rate { column, usual, seconds }) = rate {
        let work = seconds.map_or_else(|| 10_f64.powf(usual.log10().round()), |seconds| seconds * usual);
        let scale = seconds
            .map_or(format!(", as the time for {work} of what it counts, since a step's work is not logged"), |_| {
                String::new()
            });
        return Ok((
            Source::Rate { column, work, is_relative: seconds.is_none() },
            format!("the rate `{}`{scale}", name(column)),
        ));
    }
    let named = |is: &dyn Fn(&TimeColumn) -> bool| times.iter().find(|time| is(time)).map(|it| name(it.column).clone());
    let lacks_unit = |time: &TimeColumn| time.unit.is_none() && (time.is_clock() || time.nature == Nature::Step);
    let refusal = named(&lacks_unit).map(Refusal::NoUnit).or(named(&TimeColumn::is_clock).map(Refusal::WrittenAtOnce));
    let refusal = refusal.or(columns.unreadable_time.clone().map(Refusal::Unreadable));
    Err(refusal.unwrap_or_else(|| Refusal::NoTime(named(&|_| true))))
}

/// The usual seconds from one row to the next, by a clock.
fn row_gap(clock: &TimeColumn) -> f64 {
    clock.seconds().unwrap_or(0.0) * clock.points.stride()
}

fn in_unit(time: &TimeColumn, unit: f64) -> String {
    let names = [(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1.0, "seconds"), (60.0, "minutes"), (3600.0, "hours")];
    let name = names.iter().find(|(own, _)| (own / unit - 1.0).abs() < 0.01);
    name.filter(|_| !time.points.is_seconds).map_or(String::new(), |(_, name)| format!(" in {name}"))
}
