//! Builds the wanted columns of a batch, each in one tight loop.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, Int64Array, RecordBatch, RecordBatchOptions, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::Schema;
use lagline_core::columns::repeated_text;
use lagline_core::events::{self, Clock, Kind};
use lagline_core::{Result, Scan};

use super::header::Header;
use super::meaning::{Group, Meaning, Meanings, TextId};
use super::record::{Field, Record};

/// What every event has. Times count from the trace's base.
pub(super) struct Row {
    pub(super) label: u32,
    pub(super) kind: Kind,
    pub(super) start: i64,
    pub(super) duration: i64,
    pub(super) launch: Option<i64>,
    pub(super) step: Option<i64>,
}

/// What few events have.
struct Details {
    row: usize,
    record: Record,
    group: Option<Group>,
}

pub(super) struct Rows<'a> {
    header: &'a Header,
    meanings: &'a Meanings<'a>,
    scan: &'a Scan,
    base_ns: i64,
    /// The rank of all rows.
    pub(super) rank: Option<i64>,
    /// The rank of the first device, where each is one.
    pub(super) first_rank: Option<i64>,
    rows: Vec<Row>,
    details: Vec<Details>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(header: &'a Header, meanings: &'a Meanings<'a>, scan: &'a Scan, base_ns: i64) -> Self {
        Self { header, meanings, scan, base_ns, rank: None, first_rank: None, rows: Vec::new(), details: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// Gives the row that is pushed next the fields of `record`.
    pub(super) fn describe_next(&mut self, record: &Record, group: Option<Group>) {
        self.details.push(Details { row: self.rows.len(), record: *record, group });
    }

    #[inline(always)]
    pub(super) fn push(&mut self, row: Row) {
        self.rows.push(row);
    }

    /// Takes the rows out. The batch lacks the columns that are unwanted, or null in every row.
    pub(super) fn finish(&mut self) -> Result<RecordBatch> {
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for field in events::schema().fields().iter().filter(|field| self.scan.reads(field.name())) {
            if let Some(column) = self.column(field.name()).transpose()? {
                fields.push(field.clone());
                columns.push(column);
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows.len()));
        self.rows.clear();
        self.details.clear();
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
    }

    fn column(&self, name: &str) -> Option<Result<ArrayRef>> {
        let absolute = |time: i64| time.saturating_add(self.base_ns);
        let integers = match name {
            "host" => return Some(repeated_text(self.header.host.as_ref()?, self.len())),
            "kind" => return Some(self.kinds()),
            "clock" => return Some(self.clocks()),
            "name" => return Some(self.texts(self.rows.iter().map(|row| self.meaning(row).name).enumerate())),
            "comm" => return Some(self.texts(self.details.iter().filter_map(|d| Some((d.row, d.group?.comm?))))),
            "attrs" => return Some(self.attrs()),
            "world_size" => Int64Array::from_value(self.header.world_size?, self.len()),
            "rank" => match self.first_rank {
                Some(first) => self.integers(|row| self.meaning(row).rank?.checked_add(first)),
                None => Int64Array::from_value(self.rank?, self.len()),
            },
            "device" => self.integers(|row| self.meaning(row).device),
            "stream" => self.integers(|row| self.meaning(row).stream),
            "step" => self.integers(|row| row.step),
            "start_ns" => Int64Array::from_iter_values(self.rows.iter().map(|row| absolute(row.start))),
            "duration_ns" => Int64Array::from_iter_values(self.rows.iter().map(|row| row.duration)),
            "launch_ns" => self.integers(|row| row.launch.map(absolute)),
            "stage" => self.sparse(Field::Stage)?,
            "microbatch" => self.sparse(Field::Microbatch)?,
            "seq" => self.sparse(Field::Seq)?,
            "peer" => self.sparse(Field::Peer)?,
            "bytes" => self.sparse(Field::Bytes)?,
            _ => return None,
        };
        Some(Ok(Arc::new(integers)))
    }

    #[inline(always)]
    fn meaning(&self, row: &Row) -> &Meaning {
        &self.meanings.list[row.label as usize]
    }

    fn integers(&self, value: impl Fn(&Row) -> Option<i64>) -> Int64Array {
        let values: Vec<i64> = self.rows.iter().map(|row| value(row).unwrap_or(0)).collect();
        let valid = BooleanBuffer::collect_bool(self.len(), |row| value(&self.rows[row]).is_some());
        Int64Array::new(values.into(), nulls(valid))
    }

    fn sparse(&self, field: Field) -> Option<Int64Array> {
        let mut present = self.details.iter().filter_map(|d| Some((d.row, d.record.get(field)?))).peekable();
        present.peek()?;
        let (values, valid) = self.scatter(present);
        Some(Int64Array::new(values.into(), valid))
    }

    /// A column's values and nulls, from the rows that have one.
    fn scatter<T: Copy + Default>(&self, present: impl Iterator<Item = (usize, T)>) -> (Vec<T>, Option<NullBuffer>) {
        let (mut values, mut valid) = (vec![T::default(); self.len()], vec![0_u8; self.len().div_ceil(8)]);
        for (row, value) in present {
            values[row] = value;
            valid[row / 8] |= 1 << (row % 8);
        }
        (values, nulls(BooleanBuffer::new(valid.into(), 0, self.len())))
    }

    /// A text column whose dictionary holds only the texts of this batch.
    fn texts(&self, present: impl Iterator<Item = (usize, TextId)>) -> Result<ArrayRef> {
        let (mut codes, mut used) = (vec![-1; self.meanings.texts.len()], Vec::new());
        let (keys, valid) = self.scatter(present.map(|(row, id)| {
            let code = &mut codes[id as usize];
            if *code < 0 {
                *code = used.len() as i32;
                used.push(self.meanings.texts[id as usize]);
            }
            (row, *code)
        }));
        dictionary(Int32Array::new(keys.into(), valid), used)
    }

    fn kinds(&self) -> Result<ArrayRef> {
        let keys = Int32Array::from_iter_values(self.rows.iter().map(|row| row.kind as i32));
        dictionary(keys, Kind::ALL.iter().map(|kind| kind.as_str()).collect())
    }

    fn clocks(&self) -> Result<ArrayRef> {
        let keys = self.rows.iter().map(|row| i32::from(self.meaning(row).clock == Clock::Device));
        dictionary(Int32Array::from_iter_values(keys), vec![Clock::Host.as_str(), Clock::Device.as_str()])
    }

    fn attrs(&self) -> Result<ArrayRef> {
        let mut attrs = events::attrs_builder();
        let mut details = self.details.iter().peekable();
        for (index, row) in self.rows.iter().enumerate() {
            let group = details.next_if(|details| details.row == index).and_then(|details| details.group);
            let mut has_any = false;
            let mut add = |key: &str, value: &str| {
                attrs.keys().append_value(key);
                attrs.values().append_value(value);
                has_any = true;
            };
            if let Some(group) = group {
                group.collective.inspect(|id| add("collective", self.meanings.texts[*id as usize]));
                group.size.inspect(|size| add("group_size", &size.to_string()));
            }
            self.meaning(row).pid.inspect(|pid| add("pid", &pid.to_string()));
            self.meaning(row).tensor.inspect(|id| add("tensor", self.meanings.texts[*id as usize]));
            attrs.append(has_any)?;
        }
        Ok(Arc::new(attrs.finish()))
    }
}

fn nulls(valid: BooleanBuffer) -> Option<NullBuffer> {
    Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
}

fn dictionary(keys: Int32Array, texts: Vec<&str>) -> Result<ArrayRef> {
    Ok(Arc::new(DictionaryArray::try_new(keys, Arc::new(StringArray::from(texts)))?))
}
