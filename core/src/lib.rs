//! The traits, graph runtime and event schema of lagline.
//!
//! A [`Source`] yields Arrow batches, an [`Operator`] turns batches into other batches, and a
//! [`Sink`] writes them. A [`Pipeline`] joins them into a graph and runs it on the caller's tokio
//! runtime. A [`Registry`] gives each kind of part a name, for pipeline files and SQL.
//!
//! The engine takes any Arrow schema; [`events`] is only the usual one.

mod batch_source;
pub mod blocking;
mod checkpoint;
mod claims;
pub mod columns;
mod context;
pub mod decode;
mod error;
pub mod events;
mod extensions;
mod graph;
mod operator;
pub mod options;
mod registry;
mod scalar;
mod scan;
mod settings;
mod sink;
mod source;
pub mod spreadsheet;
mod stats;
mod text;
mod watermark;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use arrow;
pub use async_trait::async_trait;
pub use batch_source::BatchSource;
pub use checkpoint::{Attachment, InputRecord};
pub use context::Context;
pub use error::{Error, Result};
pub use extensions::Extensions;
pub use futures;
pub use graph::{Monitor, Node, Pipeline, Running, Stopper};
pub use operator::{Operator, OperatorFactory, OperatorPlan, Output};
pub use options::Options;
pub use registry::{DerivedTable, PartInfo, Registry};
pub use scalar::Scalar;
pub use scan::{Filter, Scan};
pub use serde_json;
pub use settings::Settings;
pub use sink::{Sink, SinkFactory};
pub use source::{Coverage, Message, Source, SourceFactory, StoredTable};
pub use stats::{Notice, NoticeKind};
pub use text::printable;
pub use watermark::Watermark;

/// Locks `mutex` even if a thread has panicked with it. That panic is reported where its thread is joined.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
