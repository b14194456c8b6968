//! Puts rows in order: for operators that ask for sorted input, and for sorted output.

use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, filter_record_batch, not, take_record_batch};
use arrow::datatypes::{Fields, Schema};
use arrow::row::{RowConverter, SortField};

use crate::{Notice, NoticeKind, Operator, Output, Result, Watermark, columns};

/// Holds rows back until a watermark says that no earlier one can come, then hands them on sorted.
pub(super) struct Reorder {
    inner: Box<dyn Operator>,
    column: String,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    released_before: Option<i64>,
}

impl Reorder {
    pub(super) fn new(inner: Box<dyn Operator>, column: String) -> Self {
        Self { inner, column, held: Vec::new(), held_bytes: 0, released_before: None }
    }

    /// The rows before `bound`, and the others. Rows with no value wait for the end.
    fn divide(&self, batch: &RecordBatch, bound: i64) -> Result<(RecordBatch, RecordBatch)> {
        let values = columns::integers(batch, &self.column)?;
        let before: BooleanArray = values.iter().map(|value| Some(value.is_some_and(|value| value < bound))).collect();
        Ok((filter_record_batch(batch, &before)?, filter_record_batch(batch, &not(&before)?)?))
    }

    fn hold(&mut self, batch: RecordBatch) {
        if batch.num_rows() > 0 {
            self.held_bytes += batch.get_array_memory_size();
            self.held.push(batch);
        }
    }

    fn take_held(&mut self) -> Vec<RecordBatch> {
        self.held_bytes = 0;
        std::mem::take(&mut self.held)
    }

    fn release(&mut self, batches: &[RecordBatch], out: &mut Output) -> Result<()> {
        let Some(first) = batches.first() else { return Ok(()) };
        // Ties are broken by the other columns, so that the order of arrival leaves no trace.
        let others = first.schema_ref().fields().iter().filter(|field| !field.data_type().is_nested());
        let order: Vec<String> = [&self.column].into_iter().chain(others.map(|field| field.name())).cloned().collect();
        match sorted(batches, &order)? {
            Some(batch) => self.inner.push(batch, out),
            None => Ok(()),
        }
    }
}

impl Operator for Reorder {
    fn push(&mut self, mut batch: RecordBatch, out: &mut Output) -> Result<()> {
        if let Some(bound) = self.released_before {
            let (late, timely) = self.divide(&batch, bound)?;
            let reason = format!("rows that came after the watermark on `{}` had passed them", self.column);
            out.report(Notice::new(NoticeKind::Late, reason).times(late.num_rows() as u64));
            batch = timely;
        }
        self.hold(batch);
        Ok(())
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        if *watermark == Watermark::complete() {
            self.released_before = Some(i64::MAX);
            let rest = self.take_held();
            self.release(&rest, out)?;
            return self.inner.advance(watermark, out);
        }
        // Any other promise would be false for the inner operator, whose rows are still held here.
        let Some((column, bound)) = watermark.bound() else { return Ok(()) };
        if column != self.column || !watermark.scope().is_empty() || self.released_before >= Some(bound) {
            return Ok(());
        }
        self.released_before = Some(bound);
        let mut ready = Vec::new();
        for batch in self.take_held() {
            let (before, rest) = self.divide(&batch, bound)?;
            ready.push(before);
            self.hold(rest);
        }
        self.release(&ready, out)?;
        self.inner.advance(watermark, out)
    }

    fn tick(&mut self, out: &mut Output) -> Result<()> {
        self.inner.tick(out)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        let rest = self.take_held();
        self.release(&rest, out)?;
        self.inner.finish(out)
    }

    fn state_bytes(&self) -> usize {
        self.held_bytes + self.inner.state_bytes()
    }
}

/// All rows as one batch, in a stable sort by `order` with nulls last; `None` if there are none.
pub(super) fn sorted(batches: &[RecordBatch], order: &[String]) -> Result<Option<RecordBatch>> {
    let Some(first) = batches.iter().find(|batch| batch.num_rows() > 0) else { return Ok(None) };
    // The batches of several inputs can differ in which columns may be null.
    let fields = first.schema_ref().fields().iter().enumerate().map(|(index, field)| {
        let is_nullable =
            batches.iter().any(|batch| batch.schema_ref().fields().get(index).is_some_and(|field| field.is_nullable()));
        field.as_ref().clone().with_nullable(is_nullable)
    });
    let schema = Schema::new_with_metadata(fields.collect::<Fields>(), first.schema_ref().metadata().clone());
    let batch = concat_batches(&schema.into(), batches)?;
    let arrays = order.iter().map(|name| columns::array(&batch, name).cloned()).collect::<Result<Vec<_>>>()?;
    let options = arrow::compute::SortOptions { descending: false, nulls_first: false };
    let fields = arrays.iter().map(|array| SortField::new_with_options(array.data_type().clone(), options));
    let rows = RowConverter::new(fields.collect())?.convert_columns(&arrays)?;
    let mut indices: Vec<u32> = (0..batch.num_rows() as u32).collect();
    indices.sort_by_key(|&index| rows.row(index as usize));
    Ok(Some(take_record_batch(&batch, &UInt32Array::from(indices))?))
}
