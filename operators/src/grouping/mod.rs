//! Keys, windows and watermarks, for any statistic.

mod cell;
mod codec;
mod distinct;
mod frontier;
mod histograms;
mod layout;
mod operator;
mod rows;
mod window;

use std::sync::Arc;

use arrow::array::{Float64Array, ListArray};
use arrow::datatypes::{Field, Schema};
use lagline_core::{OperatorPlan, Result};

pub use cell::Cell;
pub(crate) use histograms::has_histograms;
pub use rows::Rows;
pub use window::Window;

use layout::Layout;
use operator::Grouped;

/// The names of a window's bounds in the output.
pub(crate) const BOUNDS: [&str; 2] = ["window_start", "window_end"];

/// What is computed for each group and window. A [`Grouping`] makes an operator of it.
///
/// ```
/// use lagline_core::arrow::datatypes::{DataType, Field, SchemaRef};
/// use lagline_core::{OperatorFactory, OperatorPlan, Result};
/// use lagline_operators::{Grouping, Rows, Sample, Statistic, Window};
///
/// #[derive(serde::Deserialize)]
/// struct Over {
///     limit: f64,
///     window: Option<Window>,
/// }
///
/// impl OperatorFactory for Over {
///     const NAME: &str = "over";
///     const ABOUT: &str = "How many of each rank's events took longer than a limit.";
///
///     fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
///         let grouping = Grouping::new("duration_ns").group_by(["rank"]).window(self.window);
///         grouping.plan(input, [Field::new("count", DataType::Int64, false)], self)
///     }
/// }
///
/// impl Statistic for Over {
///     type State = i64;
///
///     fn add(&self, count: &mut i64, sample: Sample<'_>) {
///         *count += i64::from(sample.value > self.limit);
///     }
///
///     fn finish(&self, count: i64, rows: &mut Rows) {
///         rows.push([count.into()]);
///     }
/// }
///
/// let plan = Over { limit: 1e6, window: Some(10.into()) }.plan(&lagline_core::events::schema())?;
/// let columns: Vec<_> = plan.schema().fields().iter().map(|field| field.name()).collect();
/// assert_eq!(columns, ["rank", "window_start", "window_end", "count"]);
/// # Ok::<(), lagline_core::Error>(())
/// ```
pub trait Statistic: Send + Sync + 'static {
    /// What it keeps of one group in one window.
    type State: Default + Send + 'static;

    /// Takes one row. Rows come in any order, and the result must not depend on it: see [`ExactSum`](crate::ExactSum).
    fn add(&self, state: &mut Self::State, sample: Sample<'_>);

    /// Learns that all rows with a label below `before` have come. Only called with [`Grouping::order_by`].
    fn advance(&self, _state: &mut Self::State, _before: &Cell, _rows: &mut Rows) {}

    /// Emits the result, once no more rows can come.
    fn finish(&self, state: Self::State, rows: &mut Rows);

    /// About how many bytes the state has allocated. It is called often, so it should not walk the state.
    fn heap_bytes(&self, _state: &Self::State) -> usize {
        0
    }
}

/// One input row, as a [`Statistic`] sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The row's value, which is finite.
    pub value: f64,
    /// Its cell in the [`across`](Grouping::across) or [`order_by`](Grouping::order_by) column; null without one.
    pub label: &'a Cell,
    extras: &'a [Float64Array],
    counts: Option<&'a ListArray>,
    row: usize,
}

impl Sample<'_> {
    /// The row's value in one of the further columns given to [`Grouping::values`].
    pub(crate) fn extra(&self, index: usize) -> f64 {
        self.extras[index].value(self.row)
    }
}

/// Divides rows into groups and windows, and runs a [`Statistic`] on each.
///
/// The operator runs on all threads. It emits and frees a window as soon as a watermark closes it,
/// passes the watermark on, and counts the rows that are late or have no usable value.
#[derive(Clone, Debug)]
#[must_use]
pub struct Grouping {
    value: String,
    extras: Vec<String>,
    /// Whether each row is a histogram, whose first bucket is its value.
    reads_histograms: bool,
    group_by: Vec<String>,
    window: Option<Window>,
    window_by: Option<String>,
    bounds: [&'static str; 2],
    label: Option<String>,
    is_ordered: bool,
}

impl Grouping {
    /// One group of all rows, with the numbers in the column `value`.
    pub fn new(value: impl Into<String>) -> Self {
        Self {
            value: value.into(),
            extras: Vec::new(),
            reads_histograms: false,
            group_by: Vec::new(),
            window: None,
            window_by: None,
            bounds: BOUNDS,
            label: None,
            is_ordered: false,
        }
    }

    /// Adds key columns, of any type. They come first in the output.
    pub fn group_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        for column in columns.into_iter().map(Into::into) {
            if !self.group_by.contains(&column) {
                self.group_by.push(column);
            }
        }
        self
    }

    /// Divides each group into windows. `window_start` and the exclusive `window_end` follow the keys in the output.
    pub fn window(mut self, window: Option<Window>) -> Self {
        self.window = window;
        self
    }

    /// The column that windows divide; with `None`, `step`, or `start_ns` for a duration.
    pub fn window_by(mut self, column: Option<String>) -> Self {
        self.window_by = column;
        self
    }

    /// Labels each sample with its cell in `column`, to compare the members of a group.
    pub fn across(mut self, column: impl Into<String>) -> Self {
        (self.label, self.is_ordered) = (Some(column.into()), false);
        self
    }

    /// Labels each sample with its cell in `column`, and turns watermarks on it into [`Statistic::advance`].
    pub fn order_by(mut self, column: impl Into<String>) -> Self {
        (self.label, self.is_ordered) = (Some(column.into()), true);
        self
    }

    /// Reads another column as the value, and further columns of numbers beside it.
    pub(crate) fn values(mut self, value: &str, extras: &[&str]) -> Self {
        self.value = value.into();
        self.extras = extras.iter().map(|&column| column.into()).collect();
        self
    }

    /// Renames the window's bounds in the output.
    pub(crate) fn bounds(mut self, names: [&'static str; 2]) -> Self {
        self.bounds = names;
        self
    }

    /// Checks the columns against `input`. `fields` describe the cells of each row that `statistic` emits.
    pub fn plan<S: Statistic>(
        self,
        input: &Schema,
        fields: impl IntoIterator<Item = Field>,
        statistic: S,
    ) -> Result<OperatorPlan> {
        let keys = self.group_by.clone();
        let layout = Arc::new(Layout::new(self, input, fields)?);
        let (reads, order) = (layout.input_columns(), layout.output_order());
        let statistic = Arc::new(statistic);
        let plan = OperatorPlan::new(layout.schema.clone(), move || Grouped::new(layout.clone(), statistic.clone()));
        Ok(plan.keyed_by(keys).reads(reads).output_sorted_by(order))
    }
}
