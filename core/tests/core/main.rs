//! The runtime, through its public API.
#![allow(clippy::unwrap_used)]

mod checkpoints;
mod events;
mod failures;
mod flow;
mod monitor;
mod pauses;
mod pipeline_file;
mod support;
mod ticks;
mod watermarks;
