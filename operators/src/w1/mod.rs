//! The operators that compare whole distributions.

mod matrix;
mod scores;

use arrow::datatypes::Schema;

pub use matrix::W1Matrix;
pub use scores::W1;

use crate::grouping::{BOUNDS, has_histograms};
use crate::math::distribution::Distribution;
use crate::math::points::Point;
use crate::math::wasserstein::log_normal;
use crate::members::{Member, Members};
use crate::{Cell, Grouping, Sample, Window};

/// What the input's rows are.
#[derive(Clone, Copy)]
enum Reading {
    Values,
    /// The output of `kde`.
    Clusters,
    /// The rows of `summaries`.
    Histograms,
}

impl Reading {
    fn of(input: &Schema, value: Option<&str>) -> Self {
        if has_histograms(input, value) {
            return Self::Histograms;
        }
        let has_clusters = ["count", "p50", "p99"].iter().all(|name| input.fields().find(name).is_some());
        if has_clusters && value.is_none() { Self::Clusters } else { Self::Values }
    }

    /// Clusters keep the windows that they were made in, or are gathered into those of `window`.
    fn adapt(self, grouping: Grouping, input: &Schema, window: Option<Window>, window_by: Option<&str>) -> Grouping {
        let grouping = match self {
            Self::Values => return grouping,
            Self::Clusters => grouping.values("p50", &["p99", "count"]),
            Self::Histograms => grouping.or_histograms(input, None),
        };
        let bounds: Vec<&str> = BOUNDS.into_iter().filter(|name| input.fields().find(name).is_some()).collect();
        match window {
            Some(_) => grouping.window_by(window_by.or(bounds.first().copied()).map(Into::into)),
            None => grouping.group_by(bounds),
        }
    }

    fn add(self, members: &mut Members<MemberDistribution>, sample: Sample<'_>) {
        match self {
            Self::Histograms if sample.buckets().is_some_and(|mut buckets| buckets.next().is_none()) => {}
            Self::Values | Self::Histograms => members.update(sample.label, |shape| shape.values.add_sample(sample)),
            Self::Clusters if sample.extra(1) > 0.0 => {
                let cluster = [sample.value, sample.extra(0), sample.extra(1)];
                members.update(sample.label, |shape| shape.clusters.push(cluster));
            }
            Self::Clusters => {}
        }
    }
}

/// One member's distribution.
#[derive(Default)]
struct MemberDistribution {
    values: Distribution,
    /// Each as its p50, p99 and count.
    clusters: Vec<[f64; 3]>,
}

impl MemberDistribution {
    fn into_points(self) -> Vec<Point> {
        if self.clusters.is_empty() {
            return self.values.into_points();
        }
        let mut points: Vec<Point> =
            self.clusters.into_iter().flat_map(|[p50, p99, count]| log_normal(p50, p99, count)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        points
    }
}

impl Member for MemberDistribution {
    fn heap_bytes(&self) -> usize {
        self.values.heap_bytes() + self.clusters.capacity() * size_of::<[f64; 3]>()
    }
}

fn labels_and_points(members: Members<MemberDistribution>) -> (Vec<Cell>, Vec<Vec<Point>>) {
    members.into_sorted().into_iter().map(|(label, shape)| (label, shape.into_points())).unzip()
}
