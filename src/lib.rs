//! lagline finds the stragglers in a training job: which rank, since when, why, and at what cost.
//!
//! It is a streaming engine first. A [`Pipeline`] joins [`sources`], [`operators`] and [`sinks`] into a graph,
//! and the [`diagnosis`] is made of the same parts. [`registry`] names them all for pipeline files and SQL,
//! and takes a plugin's parts too.
//!
//! ```
//! use lagline::{Pipeline, operators::Zscore, sources::Files};
//!
//! #[tokio::main]
//! async fn main() -> lagline::Result<()> {
//!     let mut pipeline = Pipeline::new();
//!     let traces = pipeline.source("traces", Files::new(["examples/gloo-job/traces"]))?;
//!     let scores = pipeline.operator("scores", &[traces], Zscore::default().group_by(["name"]))?;
//!     let batches = pipeline.collect(scores).await?;
//!     println!("{}", lagline::arrow::util::pretty::pretty_format_batches(&batches)?);
//!     Ok(())
//! }
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `sql` (default) | the `sql` module, and with it DataFusion |
//! | `sqlite` (default) | reading Nsight Systems exports, and with it SQLite |
//! | `cloud` (default) | inputs and stores at `s3://`, `gs://` and `az://`, and with it an HTTP client |
//! | `cuda` (default) | the source of CUDA events; the driver is loaded only when it is used |
//! | `collector` (default) | the `collector` module, and with it Arrow Flight |
//! | `cli` (default) | the `lagline` command, and the `cli` module for a plugin's own binary |
//!
//! The crates in `examples/` embed the engine, add an operator, and query a store.

#[cfg(feature = "cli")]
pub mod cli;
pub mod diagnosis;
pub mod upkeep;

#[cfg(feature = "collector")]
pub use lagline_collector as collector;
pub use lagline_core::{
    Attachment, BatchSource, Context, Coverage, DerivedTable, Error, Extensions, Filter, InputRecord, Message, Monitor,
    Node, Notice, NoticeKind, Operator, OperatorFactory, OperatorPlan, Options, Output, PartInfo, Pipeline, Registry,
    Result, Running, Scalar, Scan, Settings, Sink, SinkFactory, Source, SourceFactory, Stopper, StoredTable, Watermark,
    arrow, async_trait, blocking, columns, decode, events, futures, options, printable, serde_json,
};
pub use lagline_jobs as jobs;
pub use lagline_operators as operators;
pub use lagline_sinks as sinks;
pub use lagline_sources as sources;
#[cfg(feature = "sql")]
pub use lagline_sql as sql;
pub use lagline_store as store;

/// A registry of all built-in parts, to which a plugin adds its own.
pub fn registry() -> Registry {
    let mut registry = Registry::new();
    for register in [sources::register, operators::register, sinks::register, diagnosis::register] {
        register(&mut registry).expect("the built-in parts have distinct names");
    }
    #[cfg(feature = "sql")]
    sql::register(&mut registry).expect("the built-in functions have distinct names");
    registry
}

/// Runs the README's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// And those of the manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/pipelines.md")]
#[doc = include_str!("../docs/simulate.md")]
struct Manual;
