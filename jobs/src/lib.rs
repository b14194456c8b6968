//! What readers, the store and the diagnosis share about training jobs.
//!
//! A [`JobId`] names one run of a job. A [`Capture`] says what one input holds of a job, and [`assign`] decides which
//! captures belong to the same run.

pub mod assign;
mod capture;
mod id;
mod kernel_name;
mod log_part;
mod stored;

pub use capture::{Capture, range_of, widen};
pub use id::{
    FIRST_RUN, JobId, NAME, RUN, Segment, choose, default_column, filter, first_run, listed, mask, names_called,
    renumber, segments, with_run_column, with_runs,
};
pub use kernel_name::{demangled, short_name};
pub use log_part::{LogOwner, LogPart, StepsRole};
pub use stored::StoredJobs;
