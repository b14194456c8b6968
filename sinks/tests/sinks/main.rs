//! The sinks, through their public interface and on real files.
#![allow(clippy::unwrap_used)]

mod files;
mod store;
