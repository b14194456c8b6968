//! SQL for lagline, on DataFusion.
//!
//! A [`Session`] holds tables and answers queries over them. It knows sources, operators and functions only through
//! a [`Registry`](lagline_core::Registry), so a plugin's parts work here as the built-in ones do.
//! `docs/sql.md` describes the tables and the dialect.

mod aggregates;
mod arithmetic;
mod built_in;
mod call;
pub mod cluster;
mod confinement;
mod engine;
mod error;
mod exec;
mod function;
mod memory;
mod names;
mod pushdown;
mod rows;
mod session;
pub mod statements;
mod tables;
mod work;

/// The version of DataFusion that [`Function::scalar_udf`] and [`Function::aggregate_udf`] take functions of.
pub use datafusion;

pub use aggregates::Aggregate;
pub use built_in::register;
pub use function::{Function, Functions};
pub use rows::Rows;
pub use session::Session;
