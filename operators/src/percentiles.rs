use arrow::datatypes::{DataType, Field, SchemaRef};
use lagline_core::{OperatorFactory, OperatorPlan, Result};

use crate::math::distribution::Distribution;
use crate::math::points::{quantile, total_weight};
use crate::options::{docs, grouping_options};
use crate::{Rows, Sample, Statistic};

grouping_options! {
    /// Each group's `count, p50, p90, p99`, in bounded memory.
    ///
    /// It is exact up to 4,096 values in a group and window, and within 1% beyond. Given the rows of
    /// [`Summarize`](crate::Summarize), it merges their histograms, and is within 1% however many it merges.
    pub struct Percentiles {}
}

impl OperatorFactory for Percentiles {
    const NAME: &str = "percentiles";
    const ABOUT: &str = "Each group's median and high percentiles, from values or from summaries.";
    const OPTION_DOCS: &[(&str, &str)] = &[docs::VALUE, docs::GROUP_BY, docs::WINDOW, docs::WINDOW_BY];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        let shares = ["p50", "p90", "p99"].map(|name| Field::new(name, DataType::Float64, false));
        let fields = [Field::new("count", DataType::Int64, false)].into_iter().chain(shares);
        self.grouping().or_histograms(input, self.value.as_deref()).plan(input, fields, Ranking)
    }
}

struct Ranking;

impl Statistic for Ranking {
    type State = Distribution;

    fn add(&self, values: &mut Distribution, sample: Sample<'_>) {
        values.add_sample(sample);
    }

    fn finish(&self, values: Distribution, rows: &mut Rows) {
        let points = values.into_points();
        if !points.is_empty() {
            let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|share| quantile(&points, share));
            rows.push([(total_weight(&points) as i64).into(), p50.into(), p90.into(), p99.into()]);
        }
    }

    fn heap_bytes(&self, values: &Distribution) -> usize {
        values.heap_bytes()
    }
}
