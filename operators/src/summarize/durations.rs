//! The durations of one group in one window.

use crate::Bucket;
use crate::math::clusters::clusters;
use crate::math::log_histogram::LOG_WIDTH;
use crate::math::points::{Point, quantile};

#[derive(Clone, Copy)]
struct Tally {
    bucket: i32,
    count: i64,
    sum: i64,
}

/// The buckets that hold a duration, lowest first. They are few, so a search beats a hash.
#[derive(Default)]
pub(super) struct Durations(Vec<Tally>);

/// All but its count and sum follows from the numbers of buckets. So few values recur, and a file holds them once.
pub(super) struct Cluster {
    pub(super) count: i64,
    pub(super) sum: i64,
    pub(super) percentiles: [f64; 2],
    /// `None` for the durations of 0.
    pub(super) log_bounds: Option<(f64, f64)>,
    pub(super) first_bucket: i32,
    pub(super) counts: Vec<i64>,
}

impl Durations {
    /// Takes a duration that is not negative, and returns by how many bytes it grew.
    #[inline]
    pub(super) fn add(&mut self, duration: i64) -> usize {
        let (bucket, capacity) = (Bucket::index_of(duration as f64), self.0.capacity());
        let place = self.0.binary_search_by_key(&bucket, |tally| tally.bucket).unwrap_or_else(|place| {
            self.0.insert(place, Tally { bucket, count: 0, sum: 0 });
            place
        });
        let tally = &mut self.0[place];
        (tally.count, tally.sum) = (tally.count + 1, tally.sum.saturating_add(duration));
        (self.0.capacity() - capacity) * size_of::<Tally>()
    }

    pub(super) fn clusters(&self) -> Vec<Cluster> {
        let point = |tally: &Tally| (Bucket::new(tally.bucket, 0).midpoint, tally.count as f64);
        let (points, mut rest): (Vec<Point>, _) = (self.0.iter().map(point).collect(), &self.0[..]);
        let describe = |points: &[Point]| {
            let tallies;
            (tallies, rest) = rest.split_at(points.len());
            let (first_bucket, last_bucket) = (tallies[0].bucket, tallies[tallies.len() - 1].bucket);
            let mut counts = vec![0; (last_bucket - first_bucket) as usize + 1];
            tallies.iter().for_each(|tally| counts[(tally.bucket - first_bucket) as usize] = tally.count);
            let log_edge = |bucket| Bucket::new(bucket, 0).low.ln();
            Cluster {
                count: counts.iter().sum(),
                sum: tallies.iter().map(|tally| tally.sum).fold(0, i64::saturating_add),
                percentiles: [0.5, 0.99].map(|share| quantile(points, share)),
                log_bounds: (first_bucket > 0).then(|| (log_edge(first_bucket), log_edge(last_bucket + 1))),
                first_bucket,
                counts,
            }
        };
        clusters(&points, LOG_WIDTH).into_iter().map(|cluster| cluster.points).map(describe).collect()
    }
}
