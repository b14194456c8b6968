//! The rows of a wide table, as an event for each time in them.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, StringDictionaryBuilder, UInt32Array,
};
use arrow::compute::take;
use arrow::datatypes::{Int32Type, Int64Type};
use foldhash::HashMap;
use lagline_core::Result;
use lagline_core::blocking::Put;
use lagline_core::events::Kind;
use lagline_core::events::secrets::holds_secret;

use super::CHUNK_ROWS;
use super::attrs::strings;
use super::labels::Label;
use super::measure::{Extent, Measure};
use super::spelling::is_in;

/// Every event of a row repeats its labels and other columns, so they are cut at this length.
const MAX_TEXT_BYTES: usize = 256;

/// One time column of a chunk.
pub(super) struct Times<'a> {
    pub(super) column: &'a String,
    pub(super) measure: &'a Measure,
    pub(super) values: Int64Array,
}

/// A chunk, with the columns of events that each row's events share.
pub(super) struct Rows<'a> {
    pub(super) table: &'a RecordBatch,
    pub(super) shared: Vec<(&'a str, ArrayRef)>,
    pub(super) is_kept: Vec<bool>,
    pub(super) times: Vec<Times<'a>>,
}

/// How many rows each rank has had, which numbers the steps of a table that does not.
#[derive(Default)]
pub(super) struct Counts(HashMap<Option<i64>, i64>);

impl Rows<'_> {
    /// Puts the events, in one batch at least.
    pub(super) fn spread(mut self, layout: &WideLayout, counts: &mut Counts, put: Put<'_, RecordBatch>) -> Result<()> {
        if layout.naming == Naming::Columns && self.shared("step").is_none() {
            self.number_steps(counts);
        }
        let (labels, mut cells) = (self.labels(layout)?, Vec::new());
        for row in (0..self.is_kept.len()).filter(|row| self.is_kept[*row]) {
            cells.extend(self.times.iter().filter(|times| times.values.is_valid(row)).map(|times| (row, times)));
            if cells.len() >= CHUNK_ROWS {
                put(self.events(layout, &labels, &std::mem::take(&mut cells))?)?;
            }
        }
        put(self.events(layout, &labels, &cells)?)
    }

    fn shared(&self, name: &str) -> Option<&ArrayRef> {
        self.shared.iter().find(|(column, _)| *column == name).map(|(_, array)| array)
    }

    fn number_steps(&mut self, counts: &mut Counts) {
        let ranks = self.shared("rank").map(|ranks| ranks.as_primitive::<Int64Type>());
        let steps = Int64Array::from_iter_values((0..self.is_kept.len()).map(|row| {
            let rank = ranks.filter(|ranks| ranks.is_valid(row)).map(|ranks| ranks.value(row));
            *counts.0.entry(rank).and_modify(|count| *count += 1).or_default()
        }));
        self.shared.push(("step", Arc::new(steps)));
    }

    /// Each row's labels, with a slash after each.
    fn labels(&self, layout: &WideLayout) -> Result<Vec<String>> {
        let mut joined = vec![String::new(); self.is_kept.len()];
        for label in &layout.labels {
            let Some(column) = self.table.column_by_name(&label.column) else { continue };
            for (joined, text) in joined.iter_mut().zip(&strings(column)?) {
                if let Some(text) = text.map(str::trim).filter(|text| !text.is_empty() && !holds_secret(text)) {
                    joined.extend([shortened(&label.prefix), shortened(text), "/"]);
                }
            }
        }
        Ok(joined)
    }

    fn events(&self, layout: &WideLayout, labels: &[String], cells: &[(usize, &Times<'_>)]) -> Result<RecordBatch> {
        let [mut kinds, mut names, mut clocks] = [(); 3].map(|()| StringDictionaryBuilder::<Int32Type>::new());
        let (mut name, mut has_start) = (String::new(), Vec::new());
        for (row, Times { column, measure, .. }) in cells {
            let label = labels[*row].trim_end_matches('/');
            let is_step = match layout.naming {
                Naming::Benchmark => false,
                Naming::Columns => layout.steps.contains(column),
                Naming::Labels => Measure::named(&format!("{label} ms")).is_some_and(|m| m.extent != Extent::Part),
            };
            name.clear();
            let _ = match layout.naming {
                _ if is_step => name.write_str(Kind::Step.as_str()),
                Naming::Labels if layout.is_single && measure.extent == Extent::Row => name.write_str(label),
                _ => write!(name, "{}{}", labels[*row], measure.name),
            };
            kinds.append_value(if is_step { Kind::Step } else { Kind::Phase }.as_str());
            names.append_value(&name);
            clocks.append_value(measure.clock.as_str());
            has_start.push(is_step || layout.is_single);
        }
        let rows = UInt32Array::from_iter_values(cells.iter().map(|(row, _)| *row as u32));
        let starting: UInt32Array = rows.values().iter().zip(has_start).map(|(row, has)| has.then_some(*row)).collect();
        let durations = Int64Array::from_iter_values(cells.iter().map(|(row, times)| times.values.value(*row)));
        let mut columns: Vec<(&str, ArrayRef)> = vec![
            ("kind", Arc::new(kinds.finish())),
            ("name", Arc::new(names.finish())),
            ("duration_ns", Arc::new(durations)),
        ];
        if self.times.iter().any(|times| times.measure.rank.is_some()) && self.shared("rank").is_none() {
            columns.push(("rank", Arc::new(Int64Array::from_iter(cells.iter().map(|(_, times)| times.measure.rank)))));
        }
        if self.shared("clock").is_none() {
            columns.push(("clock", Arc::new(clocks.finish())));
        }
        for (name, array) in &self.shared {
            columns.push((name, take(array, if *name == "start_ns" { &starting } else { &rows }, None)?));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}

/// The rows of a benchmark that sum the others up. A variant called `total` has rounds, and more than one.
pub(super) fn totals(labels: &StringArray, rounds: &ArrayRef) -> Vec<usize> {
    let named = |words: &'static str| {
        (0..labels.len()).filter(move |row| is_in(words, &labels.value(*row).trim().to_lowercase()))
    };
    let is_lone_last = |row: usize| row > 0 && row + 1 == labels.len() && named("total").eq([row]);
    named("total sum mean average median").filter(|row| rounds.is_null(*row) || is_lone_last(*row)).collect()
}

pub(super) fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

/// How a wide table's columns become events.
pub(super) struct WideLayout {
    pub(super) labels: Vec<Label>,
    pub(super) naming: Naming,
    /// The columns that time a whole step.
    pub(super) steps: Vec<String>,
    /// Whether there is only one time column, so that a row's start is that event's.
    pub(super) is_single: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Naming {
    /// `LABELS/COLUMN`.
    Benchmark,
    /// A row is a step, and each column the whole of it or a phase.
    Columns,
    /// A row is a step or a phase, as its label says.
    Labels,
}
