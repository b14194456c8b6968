//! A chunk of a table as events.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::{filter_record_batch, min};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use lagline_core::events::{Clock, Kind};
use lagline_core::{Error, Notice, NoticeKind, Result, Scan};

use super::attrs;
use super::header::Role;
use super::measure::Measure;
use super::plan::Plan;
use super::shape::{Naming, Shape};
use super::values::{self, Faults, Reading};
use super::wide::{self, Counts, Times};
use crate::files::format::repeated_text;
use crate::ordered::Put;
use crate::table::Chunk;

const UNKNOWN_KIND: &str = "is none of step, phase, kernel, memory, collective, p2p, host, member";
const UNKNOWN_CLOCK: &str = "is neither host nor device";
/// How much of a bad value a message shows.
const SHOWN_CHARS: usize = 60;

/// The good rows of a chunk, and what was wrong with the others.
pub(super) struct Converted {
    pub(super) events: RecordBatch,
    pub(super) drops: Vec<Notice>,
}

/// Turns the chunks of one table into events.
pub(super) struct Converter<'a> {
    pub(super) plan: &'a Plan,
    pub(super) scan: &'a Scan,
    pub(super) path: &'a Path,
    pub(super) counts: Counts,
}

impl Converter<'_> {
    /// The events have the columns that `scan` reads and the table has, and perhaps more.
    pub(super) fn convert(&mut self, chunk: &Chunk, put: Put<'_, Converted>) -> Result<()> {
        let Self { plan, scan, path, .. } = *self;
        let roles = plan.roles(chunk.batch.schema_ref()).map_err(|cause| Error::input(path, cause))?;
        let rows = chunk.batch.num_rows();
        let mut conversion = Conversion { chunk, columns: Vec::new(), is_kept: vec![true; rows], drops: Vec::new() };
        let (mut own_attrs, mut extras, mut times) = (None, Vec::new(), Vec::new());
        let reads = |column: &str| scan.reads(column) || plan.shape.is_some();
        for (index, (role, array)) in roles.iter().zip(chunk.batch.columns()).enumerate() {
            let name = chunk.batch.schema_ref().field(index).name();
            let unreadable = |cause| Error::input(path, format!("column {name:?} cannot be read: {cause}"));
            match role {
                Role::Attrs => own_attrs = Some(array),
                Role::Extra if plan.shape.is_some() => extras.push((wide::shortened(name), shortened(array)?)),
                Role::Extra => extras.push((name.as_str(), array.clone())),
                Role::Measure(measure) => times.push(conversion.times(name, measure, array).map_err(unreadable)?),
                _ if role.can_fail(array.data_type()) || role.column().is_some_and(reads) => {
                    conversion.add(role, name, array).map_err(unreadable)?;
                }
                _ => {}
            }
        }
        if scan.reads("attrs") && (own_attrs.is_some() || !extras.is_empty()) {
            let attrs = attrs::gather(own_attrs, &extras, rows).map_err(|cause| Error::input(path, cause))?;
            conversion.columns.push(("attrs", attrs));
        }
        conversion.columns.extend(plan.rank.map(|rank| ("rank", Arc::new(Int64Array::from_value(rank, rows)) as _)));
        let Some(shape) = &plan.shape else { return put(conversion.finish()?) };
        conversion.leave_out_totals(shape)?;
        let Conversion { columns: shared, is_kept, mut drops, .. } = conversion;
        let rows = wide::Rows { table: &chunk.batch, shared, is_kept, times };
        rows.spread(shape, &mut self.counts, &mut |events| put(Converted { events, drops: std::mem::take(&mut drops) }))
    }
}

fn shortened(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(Arc::new(attrs::strings(array)?.iter().map(|text| text.map(wide::shortened)).collect::<StringArray>()))
}

struct Conversion<'a> {
    chunk: &'a Chunk,
    columns: Vec<(&'a str, ArrayRef)>,
    is_kept: Vec<bool>,
    drops: Vec<Notice>,
}

impl<'a> Conversion<'a> {
    fn add(&mut self, role: &'a Role, name: &str, array: &ArrayRef) -> Result<(), ArrowError> {
        let (mut faults, mark) = (Faults::new(), self.chunk.mark);
        let converted: ArrayRef = match role {
            Role::Text(column) if column == "kind" => {
                let kinds: Vec<&str> = Kind::ALL.iter().map(|kind| kind.as_str()).collect();
                let default = Kind::ALL.iter().position(|kind| *kind == Kind::default()).map(|code| code as i32);
                Arc::new(values::words(&values::texts(array)?, (&kinds, default), (&mut faults, UNKNOWN_KIND))?)
            }
            Role::Text(column) if column == "clock" => {
                let clocks = [Clock::Host, Clock::Device].map(Clock::as_str);
                Arc::new(values::words(&values::texts(array)?, (&clocks, None), (&mut faults, UNKNOWN_CLOCK))?)
            }
            Role::Text(_) => Arc::new(values::texts(array)?),
            Role::Time(column, power) => {
                let times = Reading { power: Some(*power), mark }.integers(array, &mut faults)?;
                if *column == "duration_ns" {
                    find_negative(&times, &mut faults);
                }
                Arc::new(times)
            }
            _ => {
                let numbers = values::without_prefixes(role.column().unwrap_or_default(), array)?;
                Arc::new(Reading { power: None, mark }.integers(&numbers, &mut faults)?)
            }
        };
        self.columns.extend(role.column().map(|column| (column, converted)));
        faults.retain(|(row, _)| std::mem::take(&mut self.is_kept[*row]));
        self.report(&format!("a row whose {name:?}"), array, &faults)
    }

    /// In a wide table, a bad time costs only its own event.
    fn times(&mut self, column: &'a String, measure: &'a Measure, array: &ArrayRef) -> Result<Times<'a>, ArrowError> {
        let mut faults = Faults::new();
        let mut values = Reading { power: Some(measure.power), mark: self.chunk.mark }.integers(array, &mut faults)?;
        find_negative(&values, &mut faults);
        if !faults.is_empty() {
            values = values.unary_opt(|value| (value >= 0).then_some(value));
        }
        self.report(&format!("a value of {column:?} that"), array, &faults)?;
        Ok(Times { column, measure, values })
    }

    fn leave_out_totals(&mut self, shape: &Shape) -> Result<(), ArrowError> {
        let steps = self.columns.iter().find(|(name, _)| *name == "step").map(|(_, steps)| steps.clone());
        let label = shape.labels.first().and_then(|label| self.chunk.batch.column_by_name(&label.column));
        let (Some(steps), Some(label), Naming::Benchmark) = (steps, label, shape.naming) else { return Ok(()) };
        let totals = wide::totals(&attrs::strings(label)?, &steps).into_iter();
        let totals = totals.filter(|row| std::mem::take(&mut self.is_kept[*row]));
        let faults: Faults = totals.map(|row| (row, "sums up the others")).collect();
        self.report("a row that", label, &faults)
    }

    fn report(&mut self, what: &str, array: &ArrayRef, faults: &Faults) -> Result<(), ArrowError> {
        for alike in faults.chunk_by(|a, b| a.1 == b.1) {
            let (row, fault) = alike[0];
            let value: String = array_value_to_string(array, row)?.chars().take(SHOWN_CHARS).collect();
            let notice = Notice::new(NoticeKind::Dropped, format!("{what} {fault}"));
            let place = format!("{}, value {value:?}", self.chunk.places.of(row));
            self.drops.push(notice.at(place).times(alike.len() as u64));
        }
        Ok(())
    }

    fn take(&mut self, column: &str) -> Option<ArrayRef> {
        let index = self.columns.iter().position(|(name, _)| *name == column)?;
        Some(self.columns.swap_remove(index).1)
    }

    fn finish(mut self) -> Result<Converted> {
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

fn find_negative(durations: &Int64Array, faults: &mut Faults) {
    if min(durations).is_some_and(i64::is_negative) {
        let rows = (0..durations.len()).filter(|&row| durations.is_valid(row) && durations.value(row) < 0);
        faults.extend(rows.map(|row| (row, "is negative")));
    }
}
