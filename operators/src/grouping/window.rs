use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use lagline_core::{Error, Result, columns};
use serde::de::{self, Deserialize, Deserializer, Visitor};

/// Nanoseconds in each unit of time.
const UNITS: [(&[&str], u64); 7] = [
    (&["ns", "nanosecond", "nanoseconds"], 1),
    (&["us", "microsecond", "microseconds"], 1_000),
    (&["ms", "millisecond", "milliseconds"], 1_000_000),
    (&["s", "sec", "second", "seconds"], 1_000_000_000),
    (&["m", "min", "minute", "minutes"], 60_000_000_000),
    (&["h", "hour", "hours"], 3_600_000_000_000),
    (&["d", "day", "days"], 86_400_000_000_000),
];
const EXPECTED: &str = "a number of steps, or a duration such as '10s' (units: ns, us, ms, s, m, h, d)";

fn nanoseconds_in(unit: &str) -> Option<u64> {
    UNITS.iter().find(|(names, _)| names.contains(&unit)).map(|(_, nanoseconds)| *nanoseconds)
}

/// The size of a window. Windows do not overlap, and start at multiples of their size.
///
/// ```
/// use std::time::Duration;
/// use lagline_operators::Window;
///
/// assert_eq!("1.5s".parse::<Window>()?, Duration::from_millis(1500).into());
/// assert_eq!("100".parse::<Window>()?, Window::Steps(100));
/// assert_eq!("2 minutes".parse::<Window>()?, Duration::from_secs(120).into());
/// assert_eq!("5 steps".parse::<Window>()?, Window::Steps(5));
/// # Ok::<(), lagline_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Window {
    /// So many steps, or units of whichever column is divided.
    Steps(u64),
    /// So long a time.
    Time(Duration),
}

impl From<u64> for Window {
    fn from(steps: u64) -> Self {
        Self::Steps(steps)
    }
}

impl From<Duration> for Window {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl FromStr for Window {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = unit.trim().to_ascii_lowercase();
        let window = match nanoseconds_in(&unit) {
            Some(unit) => (number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0))
                .map(|number| Self::Time(Duration::from_nanos((number * unit as f64).round() as u64))),
            None if matches!(unit.as_str(), "" | "step" | "steps") => number.trim().parse().ok().map(Self::Steps),
            None => None,
        };
        window.ok_or_else(|| Error::config(format!("expected {EXPECTED}, but got `{text}`")))
    }
}

impl<'de> Deserialize<'de> for Window {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Size;

        impl Visitor<'_> for Size {
            type Value = Window;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(EXPECTED)
            }

            fn visit_u64<E: de::Error>(self, steps: u64) -> Result<Window, E> {
                Ok(steps.into())
            }

            fn visit_i64<E: de::Error>(self, steps: i64) -> Result<Window, E> {
                self.visit_str(&steps.to_string())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Window, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_any(Size)
    }
}

/// A [`Window`], checked against the column that it divides.
pub(super) struct Windows {
    pub(super) column: String,
    /// In the column's own unit; nanoseconds for timestamps.
    size: i64,
    is_whole: bool,
    pub(super) bound_type: DataType,
}

impl Windows {
    pub(super) fn new(window: Window, column: Option<&str>, input: &Schema) -> Result<Self> {
        let column = column.unwrap_or(if matches!(window, Window::Steps(_)) { "step" } else { "start_ns" });
        let field = columns::number_field(input, column)
            .map_err(|error| Error::config(format!("windows divide the column that `window_by` names: {error}")))?;
        let bound_type = match field.data_type() {
            DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()),
            DataType::Duration(_) => DataType::Duration(TimeUnit::Nanosecond),
            _ => DataType::Int64,
        };
        let size = size_in_units_of(field, window, bound_type != DataType::Int64)?;
        let size = i64::try_from(size).ok().filter(|size| *size > 0);
        let size = size.ok_or_else(|| Error::config("option `window` must be above 0 and below 2^63"))?;
        Ok(Self { column: column.into(), size, is_whole: columns::integer_field(input, column).is_ok(), bound_type })
    }

    /// For each row, the start of its window.
    pub(super) fn starts(&self, batch: &RecordBatch) -> Result<Int64Array> {
        Ok(if self.is_whole {
            columns::integers(batch, &self.column)?.unary(|position| self.start(position))
        } else {
            columns::numbers(batch, &self.column)?
                .unary_opt(|position| position.is_finite().then(|| self.start(position.floor() as i64)))
        })
    }

    pub(super) fn start(&self, position: i64) -> i64 {
        position.saturating_sub(position.rem_euclid(self.size))
    }

    pub(super) fn end(&self, start: i64) -> i64 {
        start.saturating_add(self.size)
    }
}

fn size_in_units_of(field: &Field, window: Window, is_time: bool) -> Result<u128> {
    let name = field.name();
    let time = match window {
        Window::Steps(_) if is_time => {
            return Err(Error::config(format!("column `{name}` holds times, so `window` needs a unit, as in '10s'")));
        }
        Window::Steps(steps) => return Ok(steps.into()),
        Window::Time(time) => time.as_nanos(),
    };
    let unit = if is_time { Some(1) } else { name.rsplit_once('_').and_then(|(_, suffix)| nanoseconds_in(suffix)) };
    match unit.map(u128::from) {
        Some(unit) if time % unit == 0 => Ok(time / unit),
        Some(_) => Err(Error::config(format!("option `window` must be a whole number of the unit of `{name}`"))),
        None => Err(Error::config(format!(
            "the unit of column `{name}` is unknown, as its name ends in none of _ns, _us, _ms and _s; \
             give `window` as a plain number in that unit"
        ))),
    }
}
