//! The diagnosis of a job that is still running.

mod alert;

pub use alert::{Alert, Change};
