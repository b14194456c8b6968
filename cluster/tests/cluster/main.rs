//! A real scheduler and real executors, as processes on loopback.

mod access;
mod errors;
mod faults;
mod processes;
mod same_rows;
mod stores;
