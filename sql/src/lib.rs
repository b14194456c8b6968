//! SQL for lagline, on DataFusion.
//!
//! A [`Session`] holds tables and answers queries over them. It knows sources and operators only through
//! a [`Registry`](lagline_core::Registry), so a plugin's parts work here as the built-in ones do.
//! `docs/sql.md` describes the tables and the dialect.

mod aggregates;
mod arithmetic;
mod call;
pub mod cluster;
mod confinement;
mod engine;
mod error;
mod exec;
mod memory;
mod names;
mod pushdown;
mod rows;
mod session;
mod short_name;
mod tables;

pub use rows::Rows;
pub use session::Session;
