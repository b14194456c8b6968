//! The traits, graph runtime and event schema of lagline.
//!
//! A [`Source`] yields Arrow batches, an [`Operator`] turns batches into other batches, and a
//! [`Sink`] writes them. A [`Pipeline`] joins them into a graph and runs it on the caller's tokio
//! runtime. A [`Registry`] gives each kind of part a name, for pipeline files and SQL.
//!
//! The engine takes any Arrow schema; [`events`] is only the usual one.

mod batch_source;
mod checkpoint;
mod claims;
#[doc(hidden)]
pub mod cloud;
pub mod columns;
mod context;
mod error;
pub mod events;
mod extensions;
mod graph;
#[doc(hidden)]
pub mod jobs;
mod operator;
pub mod options;
mod registry;
mod scalar;
mod scan;
mod settings;
mod sink;
mod source;
#[doc(hidden)]
pub mod spreadsheet;
mod stats;
#[doc(hidden)]
pub mod store;
mod text;
mod watermark;

pub use arrow;
pub use async_trait::async_trait;
pub use futures;
pub use serde_json;

pub use batch_source::BatchSource;
#[doc(hidden)]
pub use checkpoint::Capture;
pub use checkpoint::InputRecord;
pub use context::Context;
pub use error::{Error, Result};
pub use extensions::Extensions;
pub use graph::{Monitor, Node, Pipeline, Running, Stopper};
pub use operator::{Operator, OperatorFactory, OperatorPlan, Output};
pub use options::Options;
pub use registry::{DerivedTable, PartInfo, Registry};
pub use scalar::Scalar;
pub use scan::{Filter, Scan};
pub use settings::Settings;
pub use sink::{Sink, SinkFactory};
#[doc(hidden)]
pub use source::StoredTable;
pub use source::{Message, Source, SourceFactory};
pub use stats::{Notice, NoticeKind};
#[doc(hidden)]
pub use text::{demangled, printable, short_name};
pub use watermark::Watermark;
