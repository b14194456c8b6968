//! Numbers, units and times of day, as logs print them.

use std::sync::LazyLock;

use chrono::NaiveDate;
use regex::{Captures, Regex};

use super::matcher::compile;
pub(super) use crate::number::Reason;
use crate::number::{self, DecimalMark};

pub(super) const SECOND: i64 = 1_000_000_000;
/// The groups that can hold a duration, with the unit that their names state.
pub(super) const DURATION_GROUPS: [(&str, Option<&str>); 5] = [
    ("duration_ms", Some("ms")),
    ("duration_s", Some("s")),
    ("duration", None),
    ("duration_us", Some("us")),
    ("duration_ns", Some("ns")),
];

/// Trainers never group the digits of a time, so a comma in one is a decimal mark.
pub(super) const UNGROUPED: Option<DecimalMark> = Some(DecimalMark::Comma);

const NO_NUMBER: Reason = "a time that is not a number";
const AMBIGUOUS: Reason = "a number whose comma may be a decimal mark or a thousands separator";

/// The nanoseconds in a unit of time.
pub(super) fn time_unit(unit: &str) -> Option<f64> {
    match unit.to_lowercase().as_str() {
        "min" | "minute" | "minutes" => Some(60e9),
        other => number::unit(other).map(|power| f64::from(10_u32.pow(power))),
    }
}

/// The bytes in a unit of size. Training code divides by 1024, whatever it calls the result.
pub(super) fn size_unit(unit: &str) -> Option<f64> {
    let power = match unit {
        "B" | "byte" | "bytes" | "Byte" | "Bytes" => 0,
        "KB" | "kB" | "KiB" => 1,
        "MB" | "MiB" => 2,
        "GB" | "GiB" => 3,
        _ => return None,
    };
    Some(1024_f64.powi(power))
}

/// A number that is not negative. `mark` decides what a comma is, where the text alone does not.
pub(super) fn number(text: &str, mark: Option<DecimalMark>) -> Result<f64, Reason> {
    let plain = number::plain(text, mark.filter(|_| text.contains(',')));
    match plain.map_err(|reason| if reason == number::AMBIGUOUS { AMBIGUOUS } else { NO_NUMBER })?.parse::<f64>() {
        Ok(number) if number < 0.0 => Err("a negative time"),
        Ok(number) if number.is_finite() => Ok(number),
        _ => Err(NO_NUMBER),
    }
}

/// The nearest integer, with room to add two of them.
pub(super) fn rounded(number: f64) -> Result<i64, Reason> {
    if number < 4e18 { Ok(number.round() as i64) } else { Err("a number that is too large") }
}

/// The moment that a line was written. Of several timestamps the last is the program's own, unless it is coarser.
pub(super) fn timestamp(text: &str) -> Option<i64> {
    static STAMP: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"\b([0-9]{4})[-/]?([0-9]{2})[-/]?([0-9]{2})[ T_]([0-9]{2}):([0-9]{2}):([0-9]{2})",
            r"(?:[.,]({int}))?(?: ?([-+])([0-9]{2}):?([0-9]{2})\b)?"
        ))
    });
    let stamps = STAMP.captures_iter(text).filter_map(|groups| Some((groups.get(7).is_some(), moment(&groups)?)));
    stamps.max_by_key(|(has_fraction, _)| *has_fraction).map(|(_, moment)| moment)
}

fn moment(groups: &Captures<'_>) -> Option<i64> {
    let part = |index: usize| groups.get(index)?.as_str().parse::<u32>().ok();
    let date = NaiveDate::from_ymd_opt(i32::try_from(part(1)?).ok()?, part(2)?, part(3)?)?;
    let local = date.and_hms_opt(part(4)?, part(5)?, part(6)?)?.and_utc().timestamp();
    let offset = i64::from(part(9).unwrap_or(0) * 3600 + part(10).unwrap_or(0) * 60);
    let is_west = groups.get(8).is_some_and(|sign| sign.as_str() == "-");
    let seconds = if is_west { local + offset } else { local - offset };
    join(seconds, groups.get(7).map_or("", |digits| digits.as_str()))
}

/// A date and time, or seconds since 1970.
pub(super) fn time_of_day(text: &str) -> Option<i64> {
    timestamp(text).or_else(|| {
        let (seconds, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
        join(seconds.parse().ok()?, fraction)
    })
}

fn join(seconds: i64, fraction: &str) -> Option<i64> {
    let nanoseconds: u32 = format!("{fraction:0<9.9}").parse().ok()?;
    seconds.checked_mul(SECOND)?.checked_add(nanoseconds.into()).filter(|moment| *moment >= 0)
}
