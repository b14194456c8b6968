use std::collections::VecDeque;

use arrow::datatypes::{DataType, Field, SchemaRef};
use lagline_core::{Error, OperatorFactory, OperatorPlan, Result, columns};

use crate::grouping::BOUNDS;
use crate::options::{check_ratio, docs, grouping_options};
use crate::series::Pending;
use crate::{Cell, Rows, Sample, Statistic};

grouping_options! {
    /// Finds every run of `width` points whose largest is `ratio` times its smallest:
    /// `window_start, window_end, ratio`.
    ///
    /// Both ends are inclusive. As those names are taken, the bounds of the `window` option come back
    /// as `period_start` and `period_end`. A run with a point at or below zero has no ratio.
    pub struct Jitter {
        /// The column that orders the series; by default `step`. Rows that agree in it count as one point, their mean.
        order_by(column: impl Into<String>): String = "step".into(),
        /// How many points make a run; by default 6.
        width(points: usize): usize = 6,
        /// The least ratio of a run's largest point to its smallest; by default 2.
        ratio(ratio: f64): f64 = 2.0,
    }
}

impl OperatorFactory for Jitter {
    const NAME: &str = "jitter";
    const ABOUT: &str = "The short runs of a series in which the largest value is far above the smallest.";
    const OPTION_DOCS: &[(&str, &str)] = &[
        docs::VALUE,
        docs::GROUP_BY,
        docs::WINDOW,
        docs::WINDOW_BY,
        docs::ORDER_BY,
        ("width", "How many points make a run; by default 6."),
        ("ratio", "The least ratio of a run's largest point to its smallest; by default 2."),
    ];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        check_ratio(self.ratio)?;
        if self.width < 2 {
            return Err(Error::config(format!("option `width` must be at least 2, but is {}", self.width)));
        }
        let position = columns::field(input, &self.order_by)?.data_type();
        let [start, end] = BOUNDS.map(|name| Field::new(name, position.clone(), false));
        let fields = [start, end, Field::new("ratio", DataType::Float64, false)];
        let grouping = self.grouping().order_by(&self.order_by).bounds(["period_start", "period_end"]);
        grouping.plan(input, fields, Sliding { width: self.width, ratio: self.ratio })
    }
}

struct Sliding {
    width: usize,
    ratio: f64,
}

impl Statistic for Sliding {
    type State = (Pending, VecDeque<(Cell, f64)>);

    fn add(&self, (pending, _): &mut Self::State, sample: Sample<'_>) {
        pending.add(sample);
    }

    fn advance(&self, (pending, run): &mut Self::State, before: &Cell, rows: &mut Rows) {
        for (end, value) in pending.take_before(before) {
            run.push_back((end.clone(), value));
            if run.len() == self.width
                && let Some((start, first)) = run.pop_front()
            {
                let (min, max) =
                    run.iter().fold((first, first), |(min, max), point| (min.min(point.1), max.max(point.1)));
                if min > 0.0 && max / min >= self.ratio {
                    rows.push([start, end, (max / min).into()]);
                }
            }
        }
    }

    fn finish(&self, mut state: Self::State, rows: &mut Rows) {
        self.advance(&mut state, &Cell::NULL, rows);
    }

    fn heap_bytes(&self, (pending, run): &Self::State) -> usize {
        pending.heap_bytes() + run.capacity() * size_of::<(Cell, f64)>()
    }
}
