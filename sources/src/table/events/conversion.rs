//! The columns of a chunk as those of events, and the rows that bad values cost.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::{filter_record_batch, min};
use arrow::datatypes::Int64Type;
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use lagline_core::columns::repeated_text;
use lagline_core::events::{Clock, Kind, secrets};
use lagline_core::{Notice, NoticeKind, Result};

use super::attrs;
use super::header::{END, Role};
use super::measure::Measure;
use super::values::{self, BadValues, Reading, Texts};
use super::wide::{self, Naming, Times, WideLayout};
use crate::table::Chunk;

const UNKNOWN_KIND: &str = "is none of step, phase, kernel, memory, collective, p2p, host, member";
const UNKNOWN_CLOCK: &str = "is neither host nor device";

/// The good rows of a chunk, and what was left out.
pub(super) struct Converted {
    pub(super) events: RecordBatch,
    pub(super) drops: Vec<Notice>,
}
/// How much of a bad value a message shows.
const SHOWN_CHARS: usize = 60;

/// The columns of one chunk that have been converted so far.
pub(super) struct Conversion<'a> {
    pub(super) chunk: &'a Chunk,
    pub(super) columns: Vec<(&'a str, ArrayRef)>,
    pub(super) is_kept: Vec<bool>,
    pub(super) drops: Vec<Notice>,
}

impl<'a> Conversion<'a> {
    pub(super) fn add(&mut self, role: &'a Role, name: &str, array: &ArrayRef) -> Result<(), ArrowError> {
        let (mut bad_values, mark) = (BadValues::new(), self.chunk.mark);
        let converted: ArrayRef = match role {
            Role::Text(column) if column == "kind" => {
                let kinds: Vec<&str> = Kind::ALL.iter().map(|kind| kind.as_str()).collect();
                let default = Kind::ALL.iter().position(|kind| *kind == Kind::default()).map(|code| code as i32);
                Arc::new(values::words(&values::texts(array)?, (&kinds, default), (&mut bad_values, UNKNOWN_KIND))?)
            }
            Role::Text(column) if column == "clock" => {
                let clocks = [Clock::Host, Clock::Device].map(Clock::as_str);
                Arc::new(values::words(&values::texts(array)?, (&clocks, None), (&mut bad_values, UNKNOWN_CLOCK))?)
            }
            // Spaces are part of an event's name, but never of a machine's, a job's or a group's.
            Role::Text(column) if column != "name" => {
                Arc::new(values::trimmed(&self.without_secrets(name, values::texts(array)?)?))
            }
            Role::Text(_) => Arc::new(self.without_secrets(name, values::texts(array)?)?),
            Role::Time(column, power) => {
                let times = Reading { power: Some(*power), mark }.integers(array, &mut bad_values)?;
                if *column == "duration_ns" {
                    find_negative(&times, &mut bad_values);
                }
                Arc::new(times)
            }
            _ => {
                let numbers = values::without_prefixes(role.column().unwrap_or_default(), array)?;
                Arc::new(Reading { power: None, mark }.integers(&numbers, &mut bad_values)?)
            }
        };
        self.columns.extend(role.column().map(|column| (column, converted)));
        bad_values.retain(|(row, _)| std::mem::take(&mut self.is_kept[*row]));
        self.report(&format!("a row whose {name:?}"), array, &bad_values)
    }

    /// A column such as `job` or `state` can hold whole objects. Those with a secret become null.
    fn without_secrets(&mut self, name: &str, texts: Texts) -> Result<Texts, ArrowError> {
        let is_secret = |text: &str| text.starts_with('{') && secrets::holds_secret(text);
        let known = texts.values().as_string::<i32>();
        if !known.iter().flatten().any(is_secret) {
            return Ok(texts);
        }
        let kept: Texts = values::strings(&texts).map(|text| text.filter(|text| !is_secret(text))).collect();
        let notice = Notice::new(NoticeKind::Skipped, format!("an object in {name:?} may hold a secret"));
        self.drops.push(notice.times((kept.null_count() - texts.logical_null_count()) as u64));
        Ok(kept)
    }

    /// In a wide table, a bad time costs only its own event.
    pub(super) fn times(
        &mut self,
        column: &'a String,
        measure: &'a Measure,
        array: &ArrayRef,
    ) -> Result<Times<'a>, ArrowError> {
        let mut bad_values = BadValues::new();
        let mut values =
            Reading { power: Some(measure.power), mark: self.chunk.mark }.integers(array, &mut bad_values)?;
        find_negative(&values, &mut bad_values);
        if !bad_values.is_empty() {
            values = values.unary_opt(|value| (value >= 0).then_some(value));
        }
        self.report(&format!("a value of {column:?} that"), array, &bad_values)?;
        Ok(Times { column, measure, values })
    }

    pub(super) fn leave_out_totals(&mut self, layout: &WideLayout) -> Result<(), ArrowError> {
        let steps = self.columns.iter().find(|(name, _)| *name == "step").map(|(_, steps)| steps.clone());
        let label = layout.labels.first().and_then(|label| self.chunk.batch.column_by_name(&label.column));
        let (Some(steps), Some(label), Naming::Benchmark) = (steps, label, layout.naming) else { return Ok(()) };
        let totals = wide::totals(&attrs::strings(label)?, &steps).into_iter();
        let totals = totals.filter(|row| std::mem::take(&mut self.is_kept[*row]));
        let bad_values: BadValues = totals.map(|row| (row, "sums up the others")).collect();
        self.report("a row that", label, &bad_values)
    }

    fn report(&mut self, what: &str, array: &ArrayRef, bad_values: &BadValues) -> Result<(), ArrowError> {
        for alike in bad_values.chunk_by(|a, b| a.1 == b.1) {
            let (row, reason) = alike[0];
            let value: String = array_value_to_string(array, row)?.chars().take(SHOWN_CHARS).collect();
            let notice = Notice::new(NoticeKind::Dropped, format!("{what} {reason}"));
            let place = format!("{}, value {value:?}", self.chunk.places.of(row));
            self.drops.push(notice.at(place).times(alike.len() as u64));
        }
        Ok(())
    }

    fn take(&mut self, column: &str) -> Option<ArrayRef> {
        let index = self.columns.iter().position(|(name, _)| *name == column)?;
        Some(self.columns.swap_remove(index).1)
    }

    /// Replaces the ends with durations.
    fn measure_spans(&mut self) -> Result<()> {
        let Some(ends) = self.take(END) else { return Ok(()) };
        let Some((_, starts)) = self.columns.iter().find(|(name, _)| *name == "start_ns") else { return Ok(()) };
        let spans = std::iter::zip(starts.as_primitive::<Int64Type>(), ends.as_primitive::<Int64Type>());
        let durations: Int64Array = spans.map(|(start, end)| Some(end?.saturating_sub(start?))).collect();
        let mut bad_values = BadValues::new();
        find_negative(&durations, &mut bad_values);
        bad_values.retain(|(row, _)| std::mem::take(&mut self.is_kept[*row]));
        let durations: ArrayRef = Arc::new(durations);
        self.report("a row whose end minus its start", &durations, &bad_values)?;
        self.columns.push(("duration_ns", durations));
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Converted> {
        self.measure_spans()?;
        let kinds =
            self.take("kind").map_or_else(|| repeated_text(Kind::default().as_str(), self.is_kept.len()), Ok)?;
        let names: ArrayRef = match self.take("name") {
            Some(names) => Arc::new(values::or_else(names.as_dictionary().clone(), kinds.as_dictionary())),
            None => kinds.clone(),
        };
        self.columns.extend([("kind", kinds), ("name", names)]);
        let mut events = RecordBatch::try_from_iter(self.columns)?;
        if !self.drops.is_empty() {
            events = filter_record_batch(&events, &BooleanArray::from(self.is_kept))?;
        }
        Ok(Converted { events, drops: self.drops })
    }
}

fn find_negative(durations: &Int64Array, bad_values: &mut BadValues) {
    if min(durations).is_some_and(i64::is_negative) {
        let rows = (0..durations.len()).filter(|&row| durations.is_valid(row) && durations.value(row) < 0);
        bad_values.extend(rows.map(|row| (row, "is negative")));
    }
}
