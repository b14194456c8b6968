//! The sources, through their public interface and on real files.
#![allow(clippy::unwrap_used)]

mod feed;
mod store;
mod tables;

mod real_traces;
#[allow(dead_code)]
mod run;
