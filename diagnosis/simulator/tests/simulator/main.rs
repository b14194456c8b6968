//! The simulator and the planner of schedules, through their public API.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod schedule;
mod simulate;
