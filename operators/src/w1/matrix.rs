use arrow::datatypes::{DataType, Field, SchemaRef};
use lagline_core::{OperatorFactory, OperatorPlan, Result, columns};

use super::{MemberDistribution, Reading, labels_and_points};
use crate::math::wasserstein::distance;
use crate::members::Members;
use crate::options::{docs, grouping_options};
use crate::{Rows, Sample, Statistic};

grouping_options! {
    /// The Wasserstein-1 distance between every two members of a group: `a, b, distance`.
    ///
    /// It emits the whole square, diagonal included, and reads what [`W1`](crate::W1) reads.
    pub struct W1Matrix {
        /// The column that tells the members apart; by default `rank`.
        across(column: impl Into<String>): String = "rank".into(),
    }
}

impl OperatorFactory for W1Matrix {
    const NAME: &str = "w1_matrix";
    const ABOUT: &str = "The distance between the distributions of every two members.";
    const OPTION_DOCS: &[(&str, &str)] = &[docs::VALUE, docs::GROUP_BY, docs::WINDOW, docs::WINDOW_BY, docs::ACROSS];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        let member = columns::field(input, &self.across)?.as_ref();
        let [a, b] = ["a", "b"].map(|name| member.clone().with_name(name));
        let fields = [a, b, Field::new("distance", DataType::Float64, false)];
        let reading = Reading::of(input, self.value.as_deref());
        let grouping = reading.adapt(self.grouping(), input, self.window, self.window_by.as_deref());
        grouping.across(&self.across).plan(input, fields, Pairing(reading))
    }
}

struct Pairing(Reading);

impl Statistic for Pairing {
    type State = Members<MemberDistribution>;

    fn add(&self, members: &mut Self::State, sample: Sample<'_>) {
        self.0.add(members, sample);
    }

    fn finish(&self, members: Self::State, rows: &mut Rows) {
        let (labels, members) = labels_and_points(members);
        for (a, points_a) in labels.iter().zip(&members) {
            for (b, points_b) in labels.iter().zip(&members) {
                rows.push([a.clone(), b.clone(), distance(points_a, points_b).into()]);
            }
        }
    }

    fn heap_bytes(&self, members: &Self::State) -> usize {
        members.heap_bytes()
    }
}
