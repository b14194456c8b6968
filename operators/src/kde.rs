use arrow::datatypes::{DataType, Field, SchemaRef};
use lagline_core::{OperatorFactory, OperatorPlan, Result};

use crate::math::clusters::clusters;
use crate::math::distribution::Distribution;
use crate::math::points::{quantile, total_weight};
use crate::options::{docs, grouping_options};
use crate::{Rows, Sample, Statistic};

grouping_options! {
    /// Compresses each group's values to a few clusters: `cluster, count, p50, p99, log_lo, log_hi`.
    ///
    /// It is exact up to 4,096 values in a group and window, and within 1% beyond. Values at or below
    /// zero make a cluster of their own, with null bounds.
    ///
    /// ```
    /// use lagline_core::{OperatorFactory, events};
    ///
    /// let plan = lagline_operators::Kde::default().group_by(["rank", "name"]).window(100).plan(&events::schema())?;
    /// assert_eq!(plan.schema().field(2).name(), "window_start");
    /// # Ok::<(), lagline_core::Error>(())
    /// ```
    pub struct Kde {}
}

impl OperatorFactory for Kde {
    const NAME: &str = "kde";
    const ABOUT: &str = "Each group's values as a few clusters, with their counts and percentiles.";
    const OPTION_DOCS: &[(&str, &str)] = &[docs::VALUE, docs::GROUP_BY, docs::WINDOW, docs::WINDOW_BY];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        let fields = [
            Field::new("cluster", DataType::Int64, false),
            Field::new("count", DataType::Int64, false),
            Field::new("p50", DataType::Float64, false),
            Field::new("p99", DataType::Float64, false),
            Field::new("log_lo", DataType::Float64, true),
            Field::new("log_hi", DataType::Float64, true),
        ];
        self.grouping().or_histograms(input, self.value.as_deref()).plan(input, fields, Clustering)
    }
}

struct Clustering;

impl Statistic for Clustering {
    type State = Distribution;

    fn add(&self, values: &mut Distribution, sample: Sample<'_>) {
        values.add_sample(sample);
    }

    fn finish(&self, values: Distribution, rows: &mut Rows) {
        let resolution = values.resolution();
        let points = values.into_points();
        if points.is_empty() {
            return;
        }
        for (number, cluster) in (0i64..).zip(clusters(&points, resolution)) {
            let count = total_weight(cluster.points) as i64;
            let [p50, p99] = [0.5, 0.99].map(|share| quantile(cluster.points, share));
            let (log_lo, log_hi) = cluster.log_bounds.unzip();
            rows.push([number.into(), count.into(), p50.into(), p99.into(), log_lo.into(), log_hi.into()]);
        }
    }

    fn heap_bytes(&self, values: &Distribution) -> usize {
        values.heap_bytes()
    }
}
