//! The collector, with real servers on loopback.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod forward;
mod node;
mod query;
mod recorded;
mod serve;
mod serving;
