//! The whole `lagline-cluster` command, with an operator of its own: `SELECT * FROM longest(events, group_by => ['rank'])`.

use std::process::ExitCode;

use lagline::arrow::datatypes::{DataType, Field, SchemaRef};
use lagline::operators::{Grouping, Rows, Sample, Statistic};
use lagline::sql::{Function, Functions};
use lagline::{OperatorFactory, OperatorPlan, Result};

#[derive(Debug, serde::Deserialize)]
struct Longest {
    #[serde(default)]
    group_by: Vec<String>,
}

impl OperatorFactory for Longest {
    const NAME: &str = "longest";
    const ABOUT: &str = "The duration of the longest event.";

    /// A grouping is keyed by its groups, so the cluster spreads them over the executors.
    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        let output = [Field::new("longest_ns", DataType::Float64, false)];
        Grouping::new("duration_ns").group_by(&self.group_by).plan(input, output, self)
    }
}

impl Statistic for Longest {
    type State = f64;

    fn add(&self, longest: &mut f64, sample: Sample<'_>) {
        *longest = longest.max(sample.value);
    }

    fn finish(&self, longest: f64, rows: &mut Rows) {
        rows.push([longest.into()]);
    }
}

fn main() -> Result<ExitCode> {
    let mut registry = lagline::registry();
    registry.add_operator::<Longest>()?;
    registry.add_function(Function::of_numbers("ms", "Nanoseconds as milliseconds.", |[ns]| ns / 1e6))?;
    Ok(lagline_cluster::run(registry))
}
