//! An operator for lagline, written against its public API alone.

use lagline::arrow::datatypes::{DataType, Field, SchemaRef};
use lagline::operators::{ExactSum, Grouping, Rows, Sample, Statistic, Window};
use lagline::{Error, OperatorFactory, OperatorPlan, Result};

/// Counts the events that took longer than a budget. The fields are its options in SQL and in pipeline files.
#[derive(Debug, serde::Deserialize)]
pub struct Stalls {
    /// An event that takes longer is a stall.
    pub budget_ms: f64,
    /// The columns that tell groups apart.
    #[serde(default)]
    pub group_by: Vec<String>,
    /// Steps or a duration; by default the whole input.
    pub window: Option<Window>,
}

impl OperatorFactory for Stalls {
    const NAME: &str = "stalls";
    const ABOUT: &str = "How many events went over a budget, and by how much in all.";
    const OPTION_DOCS: &[(&str, &str)] = &[
        ("budget_ms", "An event that takes longer is a stall; required."),
        ("group_by", "A list of the columns that tell groups apart; by default none."),
        ("window", "A number of steps, or a duration; by default the whole input."),
    ];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        if self.budget_ms <= 0.0 {
            return Err(Error::config("option `budget_ms` must be above 0"));
        }
        let output = [Field::new("stalls", DataType::Int64, false), Field::new("lost_ms", DataType::Float64, false)];
        Grouping::new("duration_ns").group_by(&self.group_by).window(self.window).plan(input, output, self)
    }
}

impl Statistic for Stalls {
    /// A count, and a sum that comes out the same in any order of the rows.
    type State = (i64, ExactSum);

    fn add(&self, (stalls, lost_ms): &mut Self::State, sample: Sample<'_>) {
        let excess_ms = sample.value / 1e6 - self.budget_ms;
        if excess_ms > 0.0 {
            *stalls += 1;
            lost_ms.add(excess_ms);
        }
    }

    fn finish(&self, (stalls, lost_ms): Self::State, rows: &mut Rows) {
        rows.push([stalls.into(), lost_ms.total().into()]);
    }
}
