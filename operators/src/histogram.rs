use arrow::datatypes::{DataType, Field, SchemaRef};
use lagline_core::{OperatorFactory, OperatorPlan, Result};

use crate::options::{docs, grouping_options};
use crate::{Bucket, LogHistogram, Rows, Sample, Statistic};

grouping_options! {
    /// Each group's [`LogHistogram`], a row a bucket: `bucket, low, high, midpoint, count`.
    ///
    /// Buckets are the same everywhere, so summing `count` by `bucket` merges groups and windows.
    pub struct Histogram {}
}

impl OperatorFactory for Histogram {
    const NAME: &str = "histogram";
    const ABOUT: &str = "Each group's values in logarithmic buckets, which merge without loss.";
    const OPTION_DOCS: &[(&str, &str)] = &[docs::VALUE, docs::GROUP_BY, docs::WINDOW, docs::WINDOW_BY];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        let fields = [
            Field::new("bucket", DataType::Int64, false),
            Field::new("low", DataType::Float64, false),
            Field::new("high", DataType::Float64, false),
            Field::new("midpoint", DataType::Float64, false),
            Field::new("count", DataType::Int64, false),
        ];
        self.grouping().or_histograms(input, self.value.as_deref()).plan(input, fields, Counting)
    }
}

struct Counting;

impl Statistic for Counting {
    type State = LogHistogram;

    fn add(&self, histogram: &mut LogHistogram, sample: Sample<'_>) {
        match sample.buckets() {
            Some(buckets) => buckets.for_each(|(value, count)| histogram.add_times(value, count)),
            None => histogram.add(sample.value),
        }
    }

    fn finish(&self, histogram: LogHistogram, rows: &mut Rows) {
        for Bucket { index, low, high, midpoint, count } in histogram.buckets() {
            rows.push([i64::from(index).into(), low.into(), high.into(), midpoint.into(), count.into()]);
        }
    }

    fn heap_bytes(&self, histogram: &LogHistogram) -> usize {
        histogram.heap_bytes()
    }
}
