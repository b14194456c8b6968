//! Rows of a comparison, in columns.

use lagline_core::printable;
use lagline_diagnosis::text::{duration, numbered};
use lagline_diagnosis::{Style, StyledText};
use lagline_jobs::short_name;

use super::{Change, Driver, Outcome};

/// The header of each column, and whether it is set to the right.
const COLUMNS: [(&str, bool); 8] = [
    ("change", true),
    ("", true),
    ("calls", true),
    ("mean of a call", true),
    ("W1", true),
    ("verdict", false),
    ("kind", false),
    ("name", false),
];

/// Rows that only one side has need no ratio, distance or verdict.
pub(super) fn write(out: &mut StyledText, rows: &[&Change], is_one_sided: bool) {
    let mut lines = vec![COLUMNS.map(|(header, _)| header.to_string())];
    lines.extend(rows.iter().map(|row| cells(row, is_one_sided)));
    let columns: &[usize] = if is_one_sided { &[0, 2, 3, 6, 7] } else { &[0, 1, 2, 3, 4, 5, 6, 7] };
    for line in &lines {
        let mut text = String::new();
        for &column in columns {
            let width = lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
            let cell = &line[column];
            text += &if COLUMNS[column].1 { format!("  {cell:>width$}") } else { format!("  {cell:width$}") };
        }
        out.line(Style::Plain, text.trim_end());
    }
}

pub(crate) fn cells(row: &Change, is_one_sided: bool) -> [String; 8] {
    let sides = || [&row.before, &row.after].into_iter().filter(|side| !is_one_sided || side.calls > 0);
    let mut calls: Vec<String> = sides().map(|side| count(side.calls_per_step)).collect();
    calls.dedup();
    let means: Vec<String> = sides().map(|side| side.mean_ns.map_or("none".into(), duration)).collect();
    let mut name = printable(&short_name(&row.name)).into_owned();
    if let Some(change) = row.ranks_change_ns {
        name += &format!("  [{} on {}]", signed(change), numbered("rank", &row.ranks));
    }
    [
        signed(row.change_ns),
        row.ratio.map(relative).unwrap_or_default(),
        calls.join(" -> "),
        means.join(" -> "),
        row.w1_ns.map(duration).unwrap_or_default(),
        verdict(row).into(),
        row.kind.into(),
        name,
    ]
}

fn verdict(row: &Change) -> &'static str {
    match (row.verdict, row.driver) {
        (Outcome::Slower, Some(Driver::Calls)) => "MORE calls",
        (Outcome::Slower, Some(Driver::Both)) => "MORE, SLOWER calls",
        (Outcome::Slower, _) => "SLOWER calls",
        (Outcome::Faster, Some(Driver::Calls)) => "FEWER calls",
        (Outcome::Faster, Some(Driver::Both)) => "FEWER, FASTER calls",
        (Outcome::Faster, _) => "FASTER calls",
        (Outcome::WithinNoise, _) => "within noise",
        _ => "too few to tell",
    }
}

pub(crate) fn signed(ns: f64) -> String {
    format!("{}{}", if ns <= -0.5 { '-' } else { '+' }, duration(ns.abs()))
}

pub(super) fn relative(ratio: f64) -> String {
    match 100.0 * (ratio - 1.0) {
        _ if ratio >= 3.0 => format!("{ratio:.1}x"),
        percent if percent.abs() < 0.05 => "+0.0%".into(),
        percent if percent.abs() < 9.95 => format!("{percent:+.1}%"),
        percent => format!("{percent:+.0}%"),
    }
}

fn count(calls: f64) -> String {
    let text = format!("{calls:.*}", if calls < 0.1 { 4 } else { 1 + usize::from(calls < 10.0) });
    text.trim_end_matches('0').trim_end_matches('.').into()
}
