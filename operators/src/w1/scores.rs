use arrow::datatypes::{DataType, Field, SchemaRef};
use lagline_core::{OperatorFactory, OperatorPlan, Result, columns};

use super::{MemberDistribution, Reading, labels_and_points};
use crate::math::peers::{DEFAULT_RATIO, flag_slow};
use crate::math::sum::Moments;
use crate::math::wasserstein::total_distances;
use crate::members::Members;
use crate::options::{check_ratio, docs, grouping_options};
use crate::{Rows, Sample, Statistic};

grouping_options! {
    /// Compares the distributions of a group's members: the member, `score, flagged`.
    ///
    /// The score is the mean Wasserstein-1 distance to the other members, in the value's unit. Slow members
    /// are flagged as in [`Zscore`](crate::Zscore). With no `value`, it reads the output of [`Kde`](crate::Kde)
    /// too. Raw values are exact up to 4,096 a member, and within 1% beyond.
    pub struct W1 {
        /// The column that tells the members apart; by default `rank`.
        across(column: impl Into<String>): String = "rank".into(),
        /// The least ratio of a flagged member's mean to that of the faster half; by default 1.08.
        ratio(ratio: f64): f64 = DEFAULT_RATIO,
    }
}

impl OperatorFactory for W1 {
    const NAME: &str = "w1";
    const ABOUT: &str = "How far each member's distribution lies from its peers', and whether it is slow.";
    const OPTION_DOCS: &[(&str, &str)] =
        &[docs::VALUE, docs::GROUP_BY, docs::WINDOW, docs::WINDOW_BY, docs::ACROSS, docs::PEER_RATIO];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        check_ratio(self.ratio)?;
        let fields = [
            columns::field(input, &self.across)?.as_ref().clone(),
            Field::new("score", DataType::Float64, true),
            Field::new("flagged", DataType::Boolean, false),
        ];
        let reading = Reading::of(input, self.value.as_deref());
        let grouping = reading.adapt(self.grouping(), input, self.window, self.window_by.as_deref());
        grouping.across(&self.across).plan(input, fields, Scoring { reading, ratio: self.ratio })
    }
}

struct Scoring {
    reading: Reading,
    ratio: f64,
}

impl Statistic for Scoring {
    type State = Members<MemberDistribution>;

    fn add(&self, members: &mut Self::State, sample: Sample<'_>) {
        self.reading.add(members, sample);
    }

    fn finish(&self, members: Self::State, rows: &mut Rows) {
        let (labels, members) = labels_and_points(members);
        let moments: Vec<Moments> = members.iter().map(|points| Moments::of(points.iter().copied())).collect();
        let results = total_distances(&members).into_iter().zip(flag_slow(&moments, self.ratio));
        for (label, (total, is_slow)) in labels.into_iter().zip(results) {
            let score = (members.len() > 1).then(|| total / (members.len() - 1) as f64);
            rows.push([label, score.into(), is_slow.into()]);
        }
    }

    fn heap_bytes(&self, members: &Self::State) -> usize {
        members.heap_bytes()
    }
}
