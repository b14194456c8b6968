//! The straggler diagnosis of lagline: which rank, since when, why, and at what cost.
//!
//! `Diagnose` of `lagline-reports` is the way in, and a [`Report`] the result. The work has five steps, each a module:
//!
//! 1. `activity` reduces each rank's events to an account of each step.
//! 2. `job` joins the ranks: it aligns their clocks, matches their collectives, and finds who are peers.
//! 3. `detect` looks for ranks that differ from their peers, and steps that differ from their neighbours.
//! 4. `replay` plays the job again without each fault, which gives its cost.
//! 5. `describe` puts the result into words.
//!
//! Beside them, `hang` looks at the operations that never finished, and `ending` at how the job ended. [`Watch`] repeats
//! the five on the latest steps of a job that is still running.

mod activity;
mod assessment;
mod chunks;
pub mod compare;
mod describe;
pub mod detect;
mod diagnose;
mod diagnosing;
mod ending;
mod groups;
mod hang;
mod hosts;
mod job;
pub mod model;
pub mod names;
mod observer;
mod replay;
mod report;
pub mod schedule;
mod settings;
mod spelled;
pub mod spill;
pub mod table;
mod tables;
pub mod thresholds;
mod tracker;
mod vocabulary;
mod watch;

use lagline_operators::stats;

pub use activity::{Activity, StepTime};
pub use detect::{AddDetector, Candidate, Detector, Detectors, JobView, Severity};
pub use diagnose::Analysis;
pub use groups::OrderedMap;
pub use observer::{Observer, Observers};
pub use report::styled::{Style, StyledText};
pub use report::{Cause, Ending, Finding, JobSummary, Note, Pattern, Report, Split, Suspect, Verdict};
pub use tables::{ReportRows, Table};
pub use thresholds::Thresholds;
pub use vocabulary::{Role, Vocabulary};
pub use watch::{Alert, Change, Watch};

/// The pieces of the report's text that the page and a comparison use too.
pub mod text {
    pub use crate::describe::words::{counted, duration, listed, numbered, percent};
    pub use crate::report::text::{headline, outline};
}
