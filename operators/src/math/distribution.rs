//! A distribution in bounded memory.

use super::log_histogram::{LOG_WIDTH, LogHistogram};
use super::points::Point;
use crate::Sample;

/// The most values that are kept as they are.
const MAX_EXACT: usize = 4096;

/// The values themselves while they are few, and their histogram afterwards.
pub(crate) enum Distribution {
    Exact(Vec<f64>),
    Binned(Box<LogHistogram>),
}

impl Default for Distribution {
    fn default() -> Self {
        Self::Exact(Vec::new())
    }
}

impl Distribution {
    #[inline]
    pub(crate) fn add(&mut self, value: f64) {
        match self {
            Self::Exact(values) if values.len() < MAX_EXACT => values.push(value),
            Self::Exact(values) => *self = Self::Binned(Box::new(values.iter().copied().chain([value]).collect())),
            Self::Binned(histogram) => histogram.add(value),
        }
    }

    /// Takes a value, or all that a histogram has counted.
    #[inline]
    pub(crate) fn add_sample(&mut self, sample: Sample<'_>) {
        let Some(buckets) = sample.buckets() else { return self.add(sample.value) };
        if let Self::Exact(values) = self {
            *self = Self::Binned(Box::new(values.iter().copied().collect()));
        }
        if let Self::Binned(histogram) = self {
            buckets.for_each(|(value, count)| histogram.add_times(value, count));
        }
    }

    /// How far apart the logarithms of two values must be to tell them apart.
    pub(crate) fn resolution(&self) -> f64 {
        if matches!(self, Self::Binned(_)) { LOG_WIDTH } else { 0.0 }
    }

    pub(crate) fn into_points(self) -> Vec<Point> {
        match self {
            Self::Exact(mut values) => {
                values.sort_unstable_by(f64::total_cmp);
                values.chunk_by(|a, b| a == b).map(|equal| (equal[0], equal.len() as f64)).collect()
            }
            Self::Binned(histogram) => histogram.points(),
        }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Exact(values) => values.capacity() * size_of::<f64>(),
            Self::Binned(histogram) => size_of::<LogHistogram>() + histogram.heap_bytes(),
        }
    }
}
