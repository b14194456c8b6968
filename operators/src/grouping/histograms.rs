//! Input whose rows are histograms, as those of `summaries` are.

use arrow::array::{Array, AsArray, ListArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, Schema};
use lagline_core::{Result, columns};

use super::{BOUNDS, Grouping, Sample};
use crate::Bucket;

const FIRST_BUCKET: &str = "first_bucket";
pub(super) const COUNTS: &str = "counts";
/// No float lies in a bucket beyond this.
const LAST_BUCKET: f64 = 80_000.0;

/// Whether the rows are to be read as histograms, where the option `value` is this.
pub(crate) fn has_histograms(input: &Schema, value: Option<&str>) -> bool {
    value.is_none() && [FIRST_BUCKET, COUNTS].iter().all(|name| input.fields().find(name).is_some())
}

pub(super) fn counts(batch: &RecordBatch) -> Result<ListArray> {
    Ok(cast(columns::array(batch, COUNTS)?, &DataType::new_list(DataType::Int64, true))?.as_list().clone())
}

impl Grouping {
    /// Reads the rows as histograms if they are. A `window` then gathers their own windows.
    pub(crate) fn or_histograms(mut self, input: &Schema, value: Option<&str>) -> Self {
        if has_histograms(input, value) {
            (self.value, self.reads_histograms) = (FIRST_BUCKET.into(), true);
            self.window_by = self.window_by.or(self.window.map(|_| BOUNDS[0].into()));
        }
        self
    }
}

impl Sample<'_> {
    /// The midpoints and counts of its buckets, if it is a histogram.
    #[inline]
    pub(crate) fn buckets(&self) -> Option<impl Iterator<Item = (f64, u64)>> {
        let lists = self.counts?;
        let (counts, offsets) = (lists.values().as_primitive::<Int64Type>(), lists.value_offsets());
        let places = if lists.is_valid(self.row) { offsets[self.row]..offsets[self.row + 1] } else { 0..0 };
        let first = self.value.clamp(-LAST_BUCKET, LAST_BUCKET) as i32;
        Some((first..).zip(places.map(|place| place as usize)).filter_map(move |(bucket, place)| {
            let count = counts.is_valid(place).then(|| counts.value(place)).filter(|count| *count > 0)?;
            Some((Bucket::new(bucket, 0).midpoint, count.unsigned_abs()))
        }))
    }
}
