//! lagline finds the stragglers in a training job: which rank, since when, why, and at what cost.
//!
//! It is a streaming engine first. A [`Pipeline`] joins [`sources`], [`operators`] and [`sinks`] into a graph,
//! and the [`diagnosis`] is made of the same parts. [`registry`] names them all for pipeline files and SQL,
//! and takes a plugin's parts too.
//!
//! | feature | adds |
//! |---|---|
//! | `sql` (default) | the `sql` module, and with it DataFusion |
//! | `cli` (default) | the `lagline` command, and the `cli` module for a plugin's own binary |
//!
//! The crates in `examples/` embed the engine, add an operator, and query a store.

#[cfg(feature = "cli")]
pub mod cli;

pub use lagline_core::*;
pub use lagline_diagnosis as diagnosis;
pub use lagline_operators as operators;
pub use lagline_sinks as sinks;
pub use lagline_sources as sources;
#[cfg(feature = "sql")]
pub use lagline_sql as sql;

/// A registry of all built-in parts, to which a plugin adds its own.
pub fn registry() -> Registry {
    let mut registry = Registry::new();
    for register in [sources::register, operators::register, sinks::register, diagnosis::register] {
        register(&mut registry).expect("the built-in parts have distinct names");
    }
    registry
}
