//! The sources, through their public interface and on real files.
#![allow(clippy::unwrap_used)]

mod archives;
mod bucket;
mod copies;
#[cfg(all(feature = "cuda", target_os = "linux"))]
mod cuda;
mod damage;
mod feed;
mod flight_recorder;
mod follow;
mod horovod;
mod inspector;
mod jobs;
mod limits;
mod live_store;
mod logs;
mod merged;
mod metrics;
#[cfg(feature = "sqlite")]
mod nsight;
mod operations;
mod paths;
mod plugins;
#[cfg(unix)]
mod probe;
mod real_traces;
mod run;
mod sample;
mod store;
mod tables;
mod trace_properties;
mod traces;
mod xplane;
