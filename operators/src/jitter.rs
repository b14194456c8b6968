use std::collections::VecDeque;

use arrow::datatypes::{DataType, Field, SchemaRef};
use lagline_core::{Error, OperatorFactory, OperatorPlan, Result, columns, options};
use serde::Deserialize;

use crate::grouping::BOUNDS;
use crate::options::{check_ratio, docs, grouping_options};
use crate::series::Pending;
use crate::{Cell, Rows, Sample, Statistic, Window};

/// Finds every run of `width` points whose largest is `ratio` times its smallest: `window_start, window_end, ratio`.
///
/// Both ends are inclusive. As those names are taken, the bounds of the `window` option come back
/// as `period_start` and `period_end`. A run with a point at or below zero has no ratio.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Jitter {
    value: Option<String>,
    #[serde(deserialize_with = "options::one_or_many")]
    group_by: Vec<String>,
    window: Option<Window>,
    window_by: Option<String>,
    order_by: String,
    width: usize,
    ratio: f64,
}

impl Default for Jitter {
    fn default() -> Self {
        Self {
            value: None,
            group_by: Vec::new(),
            window: None,
            window_by: None,
            order_by: "step".into(),
            width: 6,
            ratio: 2.0,
        }
    }
}

grouping_options!(Jitter);

impl Jitter {
    /// The column that orders the series; by default `step`. Rows that agree in it count as one point, their mean.
    #[must_use]
    pub fn order_by(mut self, column: impl Into<String>) -> Self {
        self.order_by = column.into();
        self
    }

    /// How many points make a run; by default 6.
    #[must_use]
    pub fn width(mut self, points: usize) -> Self {
        self.width = points;
        self
    }

    /// The least ratio of a run's largest point to its smallest; by default 2.
    #[must_use]
    pub fn ratio(mut self, ratio: f64) -> Self {
        self.ratio = ratio;
        self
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
