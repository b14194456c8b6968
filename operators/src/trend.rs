use arrow::datatypes::{DataType, Field, SchemaRef};
use lagline_core::{Error, OperatorFactory, OperatorPlan, Result, columns};

use crate::options::{docs, grouping_options};
use crate::series::Pending;
use crate::{Cell, Rows, Sample, Slope, Statistic};

grouping_options! {
    /// Fits a line to a series, and tests it against noise: `count, slope, start_value, end_value, p_value, flagged`.
    ///
    /// `slope` is in units of the value for each unit of `order_by`. Spikes hardly move it, and the test allows for
    /// autocorrelated noise. A series of fewer than 5 points has nulls, and is not flagged.
    pub struct Trend {
        /// The column of numbers or times that orders the series; by default `step`.
        /// Rows that agree in it count as their mean.
        order_by(column: impl Into<String>): String = "step".into(),
        /// The accepted chance of flagging a series that has no trend; by default 0.001.
        false_alarm(chance: f64): f64 = 0.001,
    }
}

impl OperatorFactory for Trend {
    const NAME: &str = "trend";
    const ABOUT: &str = "The slope of a series, and whether it is beyond noise.";
    const OPTION_DOCS: &[(&str, &str)] = &[
        docs::VALUE,
        docs::GROUP_BY,
        docs::WINDOW,
        docs::WINDOW_BY,
        docs::ORDER_BY,
        ("false_alarm", "The accepted chance of flagging a series that has no trend; by default 0.001."),
    ];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        let false_alarm = self.false_alarm;
        if !(false_alarm > 0.0 && false_alarm < 1.0) {
            return Err(Error::config(format!("option `false_alarm` must be between 0 and 1, but is {false_alarm}")));
        }
        if !columns::number_field(input, &self.order_by)?.data_type().is_floating() {
            columns::integer_field(input, &self.order_by)?;
        }
        let line =
            ["slope", "start_value", "end_value", "p_value"].map(|name| Field::new(name, DataType::Float64, true));
        let (count, flagged) =
            (Field::new("count", DataType::Int64, false), Field::new("flagged", DataType::Boolean, false));
        let fields = [count].into_iter().chain(line).chain([flagged]);
        self.grouping().order_by(&self.order_by).plan(input, fields, Fitting { false_alarm })
    }
}

struct Fitting {
    false_alarm: f64,
}

#[derive(Default)]
struct Series {
    pending: Pending,
    /// Positions count from the first, since a float cannot hold the nanoseconds of a date.
    first: Option<Cell>,
    points: Vec<(f64, f64)>,
}

fn distance(from: &Cell, to: &Cell) -> Option<f64> {
    let exact = from.as_i64().zip(to.as_i64()).map(|(from, to)| to.abs_diff(from) as f64);
    exact.or_else(|| Some(to.as_f64()? - from.as_f64()?))
}

impl Statistic for Fitting {
    type State = Series;

    fn add(&self, series: &mut Series, sample: Sample<'_>) {
        if sample.label.as_f64().is_some_and(f64::is_finite) {
            series.pending.add(sample);
        }
    }

    fn advance(&self, series: &mut Series, before: &Cell, _: &mut Rows) {
        for (position, value) in series.pending.take_before(before) {
            let first = series.first.get_or_insert_with(|| position.clone());
            series.points.extend(distance(first, &position).map(|distance| (distance, value)));
        }
    }

    fn finish(&self, mut series: Series, rows: &mut Rows) {
        self.advance(&mut series, &Cell::NULL, rows);
        let line = Slope::of(&series.points);
        let figure = |of: fn(Slope) -> f64| Cell::from(line.map(of));
        rows.push([
            (series.points.len() as i64).into(),
            figure(|line| line.slope),
            figure(|line| line.start),
            figure(|line| line.end),
            figure(|line| line.p_value),
            line.is_some_and(|line| line.p_value < self.false_alarm).into(),
        ]);
    }

    fn heap_bytes(&self, series: &Series) -> usize {
        series.pending.heap_bytes() + series.points.capacity() * size_of::<(f64, f64)>()
    }
}
