//! A comparison as a page.

use lagline_diagnosis::Style;
use lagline_diagnosis::compare::heading;
use lagline_diagnosis::text::numbered;
use lagline_jobs::short_name;
use lagline_operators::stats;
use minijinja::{Value, context};

use super::table::{cells, signed};
use super::text::{caution, outline, words};
use super::{Change, Comparison};
use crate::page::html::render;

/// A section shows this many of its largest changes, whatever their verdict.
const LARGEST_ROWS: usize = 8;
const MAX_ROWS: usize = 40;

impl Comparison {
    /// One HTML document, which needs no network.
    pub fn to_html(&self) -> String {
        let step = self.step.iter().map(|step| {
            let [before, after] =
                [&step.before, &step.after].map(|it| if step.is_of_means { it.mean_ns } else { it.median_ns });
            let title = format!("{} {}", if step.is_of_means { "Mean" } else { "Median" }, self.pace_unit());
            (title, before, after, step.verdict)
        });
        let totals = self.totals.iter().map(|it| (heading(it.group, it.clock), it.before_ns, it.after_ns, it.verdict));
        let sums = Vec::from_iter(step.chain(totals));
        let longest = stats::max(sums.iter().flat_map(|sum| [sum.1, sum.2])).max(1.0);
        let sums = sums.into_iter().map(|(title, before, after, verdict)| {
            context! { title, before, after, longest, change => signed(after - before), verdict => words(verdict) }
        });

        let mut sections = Vec::new();
        for (title, rows) in [("", &self.changes), ("Appeared: ", &self.appeared), ("Vanished: ", &self.vanished)] {
            let groups = rows.chunk_by(|a, b| (a.group, a.clock) == (b.group, b.clock));
            sections.extend(groups.map(|rows| self.section(title, rows)));
        }
        let (style, headline) = self.headline();
        let mood = match style {
            Style::Bad => "problem",
            Style::Good => "healthy",
            _ => "inconclusive",
        };
        let (before, after) = (outline(&self.before), outline(&self.after));
        let sums = Vec::from_iter(sums);
        render("comparison.html", context! { headline, mood, before, after, sums, sections, notes => &self.notes })
    }

    fn section(&self, title: &str, rows: &[Change]) -> Value {
        let (group, clock, is_one_sided) = (rows[0].group, rows[0].clock, !title.is_empty());
        let is_shown = |(place, row): &(usize, &Change)| *place < LARGEST_ROWS || row.verdict.is_beyond_noise();
        let shown = Vec::from_iter(rows.iter().enumerate().filter(is_shown).map(|(_, row)| row).take(MAX_ROWS));
        // Noise must not fill the chart.
        let noise = 0.05 * stats::max(rows.iter().map(|row| row.before.ns_per_step));
        let largest = stats::max(shown.iter().map(|row| row.change_ns.abs())).max(noise).max(1.0);
        let row = |row: &&Change| {
            let [change, ratio, calls, mean, w1, verdict, ..] = cells(row, is_one_sided);
            context! {
                change, ratio, calls, mean, w1, verdict,
                name => &row.name,
                short => short_name(&row.name),
                ranks => row.ranks_change_ns.map(|ns| format!("{} on {}", signed(ns), numbered("rank", &row.ranks))),
                share => row.change_ns / largest,
                is_noise => !row.verdict.is_beyond_noise() && !is_one_sided,
            }
        };
        context! {
            title => format!("{title}{}", heading(group, clock)),
            about => format!("Per {} and rank{}.", self.unit.as_str(), caution(group)),
            more => rows.len() - shown.len(),
            rows => Vec::from_iter(shown.iter().map(row)),
        }
    }
}
