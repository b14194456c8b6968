//! The line that is likeliest to be a step's, and a `--pattern` to start from.

use std::sync::LazyLock;

use lagline_core::events::secrets::redact;
use lagline_core::printable;

use super::columns::{Columns, Counter};
use super::fields::{Field, Form};
use super::times::{Time, times};
use super::words::{Count, FILLERS, TIME, TRAINING, words};
use crate::log::matcher::Pattern;

const SHOWN_CHARS: usize = 160;
/// A longer run of letters may be a part of a key.
const MAX_NAME_BYTES: usize = 19;
const NUMBER: &str = r"[\d.]+";
const STAMP: &str = r"\d{4}-\d\d-\d\d[ T]\d\d:[\d:.,]+";
static DATED: LazyLock<Pattern> = LazyLock::new(|| Pattern::new(STAMP));

pub(in crate::log) struct Suggestion {
    /// Whether the line has both a step counter and a time.
    pub(in crate::log) is_timed: bool,
    pub(super) merit: [bool; 5],
    pub(in crate::log) text: String,
}

impl Suggestion {
    pub(super) fn of(columns: &Columns<'_>) -> Option<Self> {
        let counter = columns.counter();
        let intervals = counter.map_or(Vec::new(), |counter| columns.intervals(counter.field.key));
        let mut times = times(columns, counter.as_ref());
        let is_total = |time: &Time<'_>| counter.is_some_and(|counter| time.is_a_total(columns, &counter, &intervals));
        // A pattern reads neither a rate nor `1:02:03`.
        times.retain(|time| time.field.form != Form::Clock && !time.unit.is_some_and(|unit| unit.is_rate));
        times.retain(|time| (time.is_credible() && !time.may_be_a_loss()) || is_total(time));
        let time = times.first();
        let is_total = time.is_some_and(is_total);
        // A number with no known name may be a time as well.
        let is_unknown = |field: &&Field<'_>| {
            field.form == Form::Decimal
                && field.unit.is_none()
                && words(field.name).find(|word| !FILLERS.has(word)).is_some()
                && !TRAINING.is_in(field.name)
        };
        let (whole, offset) = &columns.group.lines[columns.rows.len() / 2];
        let has_name = |counter: &Counter<'_>| counter.field.name.contains(char::is_alphabetic);
        let is_stamped = time.is_none()
            && counter.filter(has_name).is_some_and(|it| DATED.is_match(&whole[..offset + it.field.start]));
        let unknown = columns.all().filter(is_unknown).last().filter(|_| counter.is_some() && !is_stamped);
        let number = time.map(|time| time.field).or(unknown.copied());
        let counts_steps = counter.is_some_and(|counter| counter.count != Count::Unnamed);
        if !(counts_steps || is_stamped || number.is_some() || (counter.is_some() && columns.has_a_loss())) {
            return None;
        }

        let epoch = columns
            .all()
            .find(|field| field.count == Some(Count::Epoch) && counter.is_some_and(|it| it.count != Count::Epoch));
        let mut groups = Vec::from_iter(epoch.map(|field| (*field, r"(?<epoch>\d+)".into())));
        groups.extend(counter.map(|counter| (counter.field, r"(?<step>\d+)".into())));
        groups.extend(
            number.map(|field| (field, format!("(?<{}>{NUMBER})", if is_total { "time" } else { "duration" }))),
        );
        groups.sort_by_key(|(field, _): &(Field<'_>, String)| field.start);
        let mut pattern = pattern(whole, *offset, &groups);

        let unit = time.and_then(|time| time.unit).map_or("s", |unit| unit.name());
        let advice = match time {
            Some(_) if is_total => "If its time is a running total in seconds, start from",
            Some(time) if time.unit.is_none() => "Its time has no unit; if that is seconds, start from",
            Some(_) => "If it is one, start from",
            None if is_stamped => {
                pattern.insert_str(0, &format!("(?<time>{STAMP}).*?"));
                "If it is one, start from"
            }
            None if number.is_some() => "No number in it is named as a time; if one is, start from",
            None => {
                pattern += &format!(r".*?time (?<duration>{NUMBER})");
                "It shows no time; have it print one such as `time 0.52`, and start from"
            }
        };
        let unit = if is_total || is_stamped { String::new() } else { format!(" --unit {unit}") };
        let first = redact(columns.rows[0].text.trim()).replace('\t', " ");
        let shown =
            first.char_indices().nth(SHOWN_CHARS).map_or(first.clone(), |(end, _)| format!("{}...", &first[..end]));
        let shown = printable(&shown);
        let number = columns.group.first_line;
        let text =
            format!("The likeliest line for a step is line {number}, `{shown}`. {advice}: --pattern '{pattern}'{unit}");
        let is_timed = counts_steps && time.is_some();
        let merit = [
            is_timed,
            time.is_some_and(|time| time.is_named(TIME)),
            counts_steps,
            columns.has_a_loss(),
            counter.is_some(),
        ];
        Some(Self { is_timed, merit, text })
    }
}

/// Each group after the last name before it, and any numbers between them. It has no quotes, so a shell can take it.
/// The fields' places count from `offset`.
fn pattern(line: &str, offset: usize, groups: &[(Field<'_>, String)]) -> String {
    let (mut pattern, mut done) = (String::new(), 0);
    for (field, group) in groups {
        let (before, rest) = (&line[done..offset + field.start], &line[offset + field.start..]);
        let name = identifiers(before).filter(|name| name.len() <= MAX_NAME_BYTES).last();
        let mut between = before;
        if let Some(name) = name {
            let word = &before[name.clone()];
            let is_whole = !line[..done + name.start].ends_with(char::is_alphanumeric);
            let anchor = format!("{}{word}", if is_whole { r"\b" } else { "" });
            pattern += &match identifiers(before).filter(|other| before[other.clone()].starts_with(word)).count() {
                1 if done == 0 => anchor,
                1 => format!(".*?{anchor}"),
                count => format!("(?:.*?{anchor}){{{count}}}"),
            };
            between = &before[name.end..];
        } else if done == 0 {
            pattern += "^";
        }
        pattern += &match between.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty()).count() {
            0 if between.contains(char::is_alphabetic) => r"\D*".into(),
            0 => r"\W*".into(),
            runs => format!(r"(?:\D*\d+){{{runs}}}\D+"),
        };
        pattern += group;
        let is_its_own = |letter: char| letter.is_ascii_digit() || (letter == '.' && field.form != Form::Whole);
        done = line.len() - rest.trim_start_matches(is_its_own).len();
    }
    pattern
}

/// The runs of letters and underscores.
fn identifiers(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let names = text.split(|letter: char| !letter.is_alphabetic() && letter != '_').filter(|name| !name.is_empty());
    names.map(move |name| {
        let start = name.as_ptr().addr() - text.as_ptr().addr();
        start..start + name.len()
    })
}
