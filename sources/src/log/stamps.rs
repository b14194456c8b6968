//! The timestamps of a log's lines, with or without a year or a date.

use std::sync::LazyLock;

use chrono::{Datelike, NaiveDate};

use super::matcher::{Groups, Pattern};
use super::values::SECOND;

const HOUR: i64 = 3600 * SECOND;
const DAY: i64 = 24 * HOUR;
/// Where a calendar without a year begins. It is long before any real date, and leaves room to go back.
const FIRST_DAY: i64 = 400;
/// After these, a time without a date is a duration.
const DURATION_WORDS: [&str; 8] = ["eta:", "eta ", "ETA", "ime:", "ime ", "lapsed", "emaining", "<"];

/// When a line was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    /// Since 1970 if it has a year. Else only the difference to another stamp of its calendar means anything.
    pub(crate) ns: i64,
    /// The unit of its last digit.
    pub(crate) tick_ns: i64,
    pub(crate) has_year: bool,
}

/// The numbers of a date in an unknown order, such as `03/02`, `03/02/2026` or `26-03-02`.
type PartialDate = [u32; 3];

/// Reads the timestamps of one log in their order, and counts the days where they do not state the year first.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Calendar {
    /// The date, the time of day and the day of the last stamp without a year.
    last: Option<(PartialDate, i64, i64)>,
}

impl Calendar {
    /// The timestamp in `text`. One that has a year comes first, as by [`dated`]; else it is the first one.
    pub(crate) fn read(&mut self, text: &str) -> Option<Stamp> {
        static STAMP: LazyLock<Pattern> = LazyLock::new(|| {
            Pattern::new(concat!(
                r"(?:\b(?<a>[0-9]{2})[-/.](?<b>[0-9]{2})(?:[-/.](?<c>[0-9]{2,4}))?[ T_]|",
                r"\b[IWEF](?<month>[0-9]{2})(?<day>[0-9]{2}) |\b)",
                r"(?<time>[0-9]{2}:[0-9]{2}:[0-9]{2})(?:[.,](?<fraction>{int}))?(?: (?<half>[AP]M))?(?:[^0-9:<]|$)"
            ))
        });
        if let Some(stamp) = dated(text) {
            return Some(stamp);
        }
        let groups = STAMP.find(text)?;
        let part = |names: &[&str]| names.iter().find_map(|name| number(&groups, name)).unwrap_or(0);
        let date = [part(&["a", "month"]), part(&["b", "day"]), part(&["c"])];
        let before = &text[..groups.get(0)?.start()];
        if date == [0; 3] && DURATION_WORDS.iter().any(|word| before.contains(word)) {
            return None;
        }
        let (mut time, tick_ns) = time_of_day(&groups)?;
        if let Some(half) = groups.name("half") {
            time = time % (12 * HOUR) + if half.as_str() == "PM" { 12 * HOUR } else { 0 };
        }
        let day = self.last.map_or(FIRST_DAY, |(last_date, last_time, day)| {
            // One rank's line can come a little after another's later one, also over midnight.
            let by_time = i64::from(time < last_time - HOUR) - i64::from(time > last_time + DAY - HOUR);
            (day + days_between(last_date, date).unwrap_or(by_time)).clamp(0, 20 * FIRST_DAY)
        });
        self.last = Some((date, time, day));
        Some(Stamp { ns: day * DAY + time, tick_ns, has_year: false })
    }
}

/// The timestamp in `text` that begins with its year. Of several the last is the program's own, unless it is coarser.
pub(super) fn dated(text: &str) -> Option<Stamp> {
    static STAMP: LazyLock<Pattern> = LazyLock::new(|| {
        Pattern::new(concat!(
            r"\b(?<year>[0-9]{4})[-/]?(?<month>[0-9]{2})[-/]?(?<day>[0-9]{2})[ T_](?<time>[0-9]{2}:[0-9]{2}:[0-9]{2})",
            r"(?:[.,](?<fraction>{int}))?(?: ?(?<sign>[-+])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})\b)?"
        ))
    });
    let stamp = |groups: Groups<'_>| {
        let part = |name| number(&groups, name);
        let date = NaiveDate::from_ymd_opt(i32::try_from(part("year")?).ok()?, part("month")?, part("day")?)?;
        let zone = i64::from(part("hours").unwrap_or(0) * 3600 + part("minutes").unwrap_or(0) * 60);
        let zone = if groups.name("sign").is_some_and(|sign| sign.as_str() == "-") { -zone } else { zone };
        let (midnight, (time, tick_ns)) = (date.and_hms_opt(0, 0, 0)?.and_utc().timestamp(), time_of_day(&groups)?);
        let ns = (midnight - zone).checked_mul(SECOND)?.checked_add(time).filter(|ns| *ns >= 0)?;
        Some(Stamp { ns, tick_ns, has_year: true })
    };
    STAMP.find_iter(text).filter_map(stamp).max_by_key(|stamp| stamp.tick_ns < SECOND)
}

fn number(groups: &Groups<'_>, name: &str) -> Option<u32> {
    groups.name(name)?.as_str().parse().ok()
}

/// The nanoseconds since midnight, and those of the last digit.
fn time_of_day(groups: &Groups<'_>) -> Option<(i64, i64)> {
    let parts = groups.name("time")?.as_str().split(':').zip([24, 60, 60]);
    let mut seconds = 0;
    for (part, limit) in parts {
        seconds = seconds * 60 + part.parse::<i64>().ok().filter(|part| *part < limit)?;
    }
    let digits = groups.name("fraction").map_or("", |digits| digits.as_str()).bytes().take(9);
    let add = |(ns, tick): (i64, i64), digit: u8| (ns + i64::from(digit - b'0') * tick / 10, tick / 10);
    Some(digits.fold((seconds * SECOND, SECOND), add))
}

/// The days from one date to another, by the order of month and day that brings them closest, if they differ.
fn days_between(from: PartialDate, to: PartialDate) -> Option<i64> {
    let ordinal = |(month, day)| match (month, day) {
        (2, 29) => Some(60),
        _ => NaiveDate::from_ymd_opt(2001, month, day).map(|date| i64::from(date.ordinal())),
    };
    let days = |(month, day): (usize, usize)| {
        let (from, to) = ((from[month], from[day]), (to[month], to[day]));
        let days = (ordinal(to)? - ordinal(from)? + 182).rem_euclid(365) - 182;
        // A leap day has the number of the first of March.
        (from != to).then_some(if days == 0 { to.cmp(&from) as i64 } else { days })
    };
    [(0, 1), (1, 0), (1, 2)].into_iter().filter_map(days).min_by_key(|days| days.abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seconds_between_two_lines_are_right_over_midnight_and_new_year() {
        for (first, second, seconds) in [
            ("[23:59:58] a", "[00:00:03] b", 5),
            ("[00:00:01] a", "[23:59:59] a late rank", -2),
            ("I1231 23:59:58.250000 77 a.py:1]", "I0101 00:00:03.250000 77 a.py:1]", 5),
            ("12/31 23:59:58 - mmengine", "01/01 00:00:03 - mmengine", 5),
            ("[02/28 23:59:58]", "[03/01 00:00:03]", 5),
            ("[02/29 23:59:58]", "[03/01 00:00:03]", 5),
            ("[11/16 10:00:00]", "[11/18 09:59:59]", 2 * 86_400 - 1),
            ("03/02/2026 23:59:58", "03/03/2026 00:00:03", 5),
            ("03.02.2026 23:59:58", "04.02.2026 00:00:03", 5),
            ("26-01-31 23:59:58.100", "26-02-01 00:00:03.100", 5),
            ("05/06 12:59:58 PM", "05/06 01:00:03 PM", 5),
            ("Mon May 31 23:59:58 2021", "Tue Jun  1 00:00:03 2021", 5),
            ("2025-12-31 23:59:58", "2026-01-01 00:00:03", 5),
        ] {
            let mut calendar = Calendar::default();
            let [from, to] = [first, second].map(|text| calendar.read(text).expect(text).ns);
            assert_eq!(to - from, seconds * SECOND, "{first}");
        }
    }

    #[test]
    fn a_duration_is_no_timestamp() {
        for text in ["eta: 1 day, 12:10:00  iter: 19", "9/10 [10:02:03<11:00:00, 3s/it]", "took 31:00:00", "1:02:03"] {
            assert_eq!(Calendar::default().read(text), None, "{text}");
        }
    }
}
