use arrow::datatypes::{DataType, Field, SchemaRef};
use lagline_core::{OperatorFactory, OperatorPlan, Result, columns};

use crate::math::peers::{DEFAULT_RATIO, flag_slow};
use crate::math::sum::Moments;
use crate::members::{Member, Members};
use crate::options::{check_ratio, docs, grouping_options};
use crate::{ExactSum, Rows, Sample, Statistic};

grouping_options! {
    /// Compares the means of a group's members: the member, `mean, z, cv, flagged`.
    ///
    /// `flagged` does not depend on `z`, which few members keep small. It marks those whose excess over the
    /// faster half matters and is beyond noise, so it works with two members, or with half of them slow.
    pub struct Zscore {
        /// The column that tells the members apart; by default `rank`.
        across(column: impl Into<String>): String = "rank".into(),
        /// The least ratio of a flagged member's mean to that of the faster half; by default 1.08.
        ratio(ratio: f64): f64 = DEFAULT_RATIO,
    }
}

impl OperatorFactory for Zscore {
    const NAME: &str = "zscore";
    const ABOUT: &str = "How far each member's mean lies from its peers', and whether it is slow.";
    const OPTION_DOCS: &[(&str, &str)] =
        &[docs::VALUE, docs::GROUP_BY, docs::WINDOW, docs::WINDOW_BY, docs::ACROSS, docs::PEER_RATIO];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        check_ratio(self.ratio)?;
        let fields = [
            columns::field(input, &self.across)?.as_ref().clone(),
            Field::new("mean", DataType::Float64, false),
            Field::new("z", DataType::Float64, true),
            Field::new("cv", DataType::Float64, true),
            Field::new("flagged", DataType::Boolean, false),
        ];
        self.grouping().across(&self.across).plan(input, fields, Comparing { ratio: self.ratio })
    }
}

#[derive(Default)]
struct Sums {
    count: f64,
    values: ExactSum,
    squares: ExactSum,
}

impl Sums {
    fn moments(&self) -> Moments {
        let mean = self.values.total() / self.count;
        Moments { count: self.count, mean, scatter: (self.squares.total() - self.count * mean * mean).max(0.0) }
    }
}

impl Member for Sums {
    fn heap_bytes(&self) -> usize {
        // Each sum holds a few floats.
        8 * size_of::<f64>()
    }
}

struct Comparing {
    ratio: f64,
}

impl Statistic for Comparing {
    type State = Members<Sums>;

    fn add(&self, members: &mut Self::State, sample: Sample<'_>) {
        members.update(sample.label, |sums| {
            sums.count += 1.0;
            sums.values.add(sample.value);
            sums.squares.add(sample.value * sample.value);
        });
    }

    fn finish(&self, members: Self::State, rows: &mut Rows) {
        let (labels, members): (Vec<_>, Vec<_>) =
            members.into_sorted().into_iter().map(|(label, sums)| (label, sums.moments())).unzip();
        let all = Moments::of(members.iter().map(|member| (member.mean, 1.0)));
        // Equal means can differ in their last bit, which must not be blown up to a z-score.
        let is_rounding = all.deviation() <= 4.0 * f64::EPSILON * all.mean.abs();
        let deviation = (members.len() > 1).then(|| if is_rounding { 0.0 } else { all.deviation() });
        let cv = deviation.filter(|_| all.mean != 0.0).map(|deviation| deviation / all.mean);
        for ((label, member), is_slow) in labels.into_iter().zip(&members).zip(flag_slow(&members, self.ratio)) {
            let z = deviation.map(|deviation| if is_rounding { 0.0 } else { (member.mean - all.mean) / deviation });
            rows.push([label, member.mean.into(), z.into(), cv.into(), is_slow.into()]);
        }
    }

    fn heap_bytes(&self, members: &Self::State) -> usize {
        members.heap_bytes()
    }
}
