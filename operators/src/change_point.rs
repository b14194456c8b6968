use arrow::datatypes::{DataType, Field, SchemaRef};
use lagline_core::{OperatorFactory, OperatorPlan, Result, columns};

use crate::math::shifts::{Shift, Shifts};
use crate::options::{check_ratio, docs, grouping_options};
use crate::series::Pending;
use crate::{Cell, Rows, Sample, Statistic};

grouping_options! {
    /// Finds where a series moves to another level and stays there: `onset, ratio, mean_before, mean_after`.
    ///
    /// `ratio` is after over before, so it is below 1 for a fall. A level has at least 5 points, and spikes
    /// are left out of it. A ramp is no shift, or one if it leads from a level to another. With watermarks, a shift
    /// comes out within 64 points of its onset.
    pub struct ChangePoint {
        /// The column that orders the series; by default `step`. Rows that agree in it count as one point, their mean.
        order_by(column: impl Into<String>): String = "step".into(),
        /// The least ratio of the higher level to the lower; by default 1.2.
        ratio(ratio: f64): f64 = 1.2,
    }
}

impl OperatorFactory for ChangePoint {
    const NAME: &str = "change_point";
    const ABOUT: &str = "Where a series moves to another level and stays there.";
    const OPTION_DOCS: &[(&str, &str)] = &[
        docs::VALUE,
        docs::GROUP_BY,
        docs::WINDOW,
        docs::WINDOW_BY,
        docs::ORDER_BY,
        ("ratio", "The least ratio of the higher level to the lower; by default 1.2."),
    ];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        check_ratio(self.ratio)?;
        let onset = Field::new("onset", columns::field(input, &self.order_by)?.data_type().clone(), false);
        let numbers = ["ratio", "mean_before", "mean_after"].map(|name| Field::new(name, DataType::Float64, false));
        let grouping = self.grouping().order_by(&self.order_by);
        grouping.plan(input, [onset].into_iter().chain(numbers), Following { ratio: self.ratio })
    }
}

struct Following {
    ratio: f64,
}

impl Statistic for Following {
    type State = (Pending, Shifts<Cell>);

    fn add(&self, (pending, _): &mut Self::State, sample: Sample<'_>) {
        pending.add(sample);
    }

    fn advance(&self, (pending, shifts): &mut Self::State, before: &Cell, rows: &mut Rows) {
        for (position, value) in pending.take_before(before) {
            emit(shifts.push(position, value, self.ratio), rows);
        }
    }

    fn finish(&self, mut state: Self::State, rows: &mut Rows) {
        self.advance(&mut state, &Cell::NULL, rows);
        emit(state.1.finish(self.ratio), rows);
    }

    fn heap_bytes(&self, (pending, shifts): &Self::State) -> usize {
        pending.heap_bytes() + shifts.heap_bytes()
    }
}

fn emit(shifts: Vec<Shift<Cell>>, rows: &mut Rows) {
    for Shift { onset, mean_before, mean_after } in shifts {
        rows.push([onset, (mean_after / mean_before).into(), mean_before.into(), mean_after.into()]);
    }
}
