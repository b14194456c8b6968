//! The durations of calls.

use lagline_operators::LogHistogram;

/// The most durations that one cell keeps as they are.
const MAX_EXACT: usize = 256;

/// A duration, and how many calls took it.
pub(super) type Point = (f64, f64);

pub(super) enum Durations {
    Exact(Vec<f64>),
    Binned(Box<LogHistogram>),
}

impl Default for Durations {
    fn default() -> Self {
        Self::Exact(Vec::new())
    }
}

impl Durations {
    pub(super) fn add(&mut self, ns: f64) {
        match self {
            Self::Exact(values) if values.len() < MAX_EXACT => values.push(ns),
            Self::Exact(values) => *self = Self::Binned(Box::new(values.iter().copied().chain([ns]).collect())),
            Self::Binned(histogram) => histogram.add(ns),
        }
    }

    pub(super) fn add_times(&mut self, ns: f64, mut calls: u64) {
        while calls > 0 && matches!(self, Self::Exact(_)) {
            self.add(ns);
            calls -= 1;
        }
        if let Self::Binned(histogram) = self {
            histogram.add_times(ns, calls);
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Exact(values)) => values.into_iter().for_each(|ns| self.add(ns)),
            (Self::Binned(histogram), Self::Binned(other)) => histogram.merge(&other),
            (Self::Exact(_), binned) => {
                let exact = std::mem::replace(self, binned);
                self.merge(exact);
            }
        }
    }

    /// `total` is their exact sum. The buckets are scaled to match it, which undoes most of their rounding.
    pub(super) fn points(&self, total: f64) -> Vec<Point> {
        match self {
            Self::Exact(values) => values.iter().map(|&ns| (ns, 1.0)).collect(),
            Self::Binned(histogram) => {
                let buckets = histogram.buckets();
                let rounded: f64 = buckets.iter().map(|bucket| bucket.midpoint * bucket.count as f64).sum();
                let scale = if rounded > 0.0 { total / rounded } else { 1.0 };
                buckets.iter().map(|bucket| (scale * bucket.midpoint, bucket.count as f64)).collect()
            }
        }
    }

    /// About what it holds on the heap.
    pub(super) fn bytes(&self) -> usize {
        size_of::<f64>() * if let Self::Exact(values) = self { values.len() } else { MAX_EXACT }
    }
}
