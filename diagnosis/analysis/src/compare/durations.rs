//! The durations of calls, and the distance between two sets of them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use lagline_core::{Error, Message, OperatorFactory, Output, Result, columns};
use lagline_operators::{LogHistogram, W1Matrix};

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

/// The Wasserstein-1 distance; `None` if a side is empty.
pub(super) fn w1([before, after]: [&[Point]; 2]) -> Result<Option<f64>> {
    if before.is_empty() || after.is_empty() {
        return Ok(None);
    }
    // The operator reads clusters, and one whose p50 and p99 agree is a single point.
    let points = || before.iter().chain(after);
    let values: ArrayRef = Arc::new(Float64Array::from_iter_values(points().map(|point| point.0)));
    let sides = (0..before.len() + after.len()).map(|row| i64::from(row >= before.len()));
    let clusters = RecordBatch::try_from_iter([
        ("side", Arc::new(Int64Array::from_iter_values(sides)) as ArrayRef),
        ("count", Arc::new(Float64Array::from_iter_values(points().map(|point| point.1)))),
        ("p50", values.clone()),
        ("p99", values),
    ])?;
    let mut operator = W1Matrix::default().across("side").plan(&clusters.schema())?.instance();
    let mut out = Output::default();
    operator.push(clusters, &mut out)?;
    operator.finish(&mut out)?;
    let Some(Message::Batch(square)) = out.take_messages().into_iter().next() else {
        return Err(Error::other("w1_matrix gave no distance"));
    };
    Ok(columns::numbers(&square, "distance")?.values().iter().copied().reduce(f64::max))
}
