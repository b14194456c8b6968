//! Streaming statistics for lagline. They know nothing of GPUs, and take any Arrow schema.
//!
//! | operator | answers |
//! |---|---|
//! | [`Kde`], [`Histogram`], [`Percentiles`] | what does the distribution look like? |
//! | [`ChangePoint`], [`Jitter`] | when did the level shift, or swing? |
//! | [`Trend`] | does it keep rising, or falling? |
//! | [`Zscore`], [`W1`], [`W1Matrix`] | which member differs from its peers? |
//!
//! All are a [`Statistic`] run by a [`Grouping`], and a plugin can be one too. [`Summarize`] makes the `summaries` of events.
//! [`stats`] has the same statistics on plain numbers.
//!
//! ```
//! use std::sync::Arc;
//! use lagline_core::arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch, StringArray};
//! use lagline_core::{BatchSource, Pipeline};
//! use lagline_operators::Zscore;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
//! let requests = RecordBatch::try_from_iter([
//!     ("server", Arc::new(StringArray::from(vec!["a", "b", "c"])) as ArrayRef),
//!     ("latency_ms", Arc::new(Float64Array::from(vec![20.1, 45.0, 19.8]))),
//! ])?;
//! let mut pipeline = Pipeline::new();
//! let source = pipeline.source_instance("requests", BatchSource::new(requests.schema(), [requests]))?;
//! let scores = pipeline.operator("scores", &[source], Zscore::default().value("latency_ms").across("server"))?;
//!
//! let rows = pipeline.collect(scores).await?;
//! let flagged: Vec<bool> = rows[0]["flagged"].as_boolean().values().iter().collect();
//! assert_eq!(flagged, [false, true, false]);
//! # Ok(()) }
//! ```

mod change_point;
mod grouping;
mod histogram;
mod jitter;
mod kde;
mod math;
mod members;
mod options;
mod percentiles;
mod series;
pub mod stats;
mod summarize;
mod trend;
mod w1;
mod zscore;

use lagline_core::{DerivedTable, OperatorFactory, Registry, Result, events};

pub use change_point::ChangePoint;
pub use grouping::{Cell, Grouping, Rows, Sample, Statistic, Window};
pub use histogram::Histogram;
pub use jitter::Jitter;
pub use kde::Kde;
pub use math::log_histogram::{Bucket, LogHistogram};
pub use math::piecewise::Segment;
pub use math::slope::Slope;
pub use math::sum::ExactSum;
pub use percentiles::Percentiles;
pub use summarize::Summarize;
pub use trend::Trend;
pub use w1::{W1, W1Matrix};
pub use zscore::Zscore;

/// Adds this crate's operators to `registry`, and the `summaries` table.
pub fn register(registry: &mut Registry) -> Result<()> {
    let summaries = DerivedTable::new(Summarize::TABLE, Summarize::NAME, events::TABLE);
    registry
        .add_operator::<ChangePoint>()?
        .add_operator::<Histogram>()?
        .add_operator::<Jitter>()?
        .add_operator::<Kde>()?
        .add_operator::<Percentiles>()?
        .add_operator::<Summarize>()?
        .add_operator::<Trend>()?
        .add_operator::<W1>()?
        .add_operator::<W1Matrix>()?
        .add_operator::<Zscore>()?
        .add_table(summaries)?;
    Ok(())
}
