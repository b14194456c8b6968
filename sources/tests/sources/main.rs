//! The sources, through their public interface and on real files.
#![allow(clippy::unwrap_used)]

mod feed;
mod store;
mod tables;

mod damage;
mod jobs;
mod limits;
mod paths;
mod real_traces;
mod run;
mod sample;
mod trace_properties;
mod traces;
