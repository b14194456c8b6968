//! The straggler diagnosis: which rank, since when, why, and at what cost.
//!
//! [`Diagnose`] is the way in, and a [`Report`] the result. [`Watch`] does the same for a job that is still running.

pub use lagline_diagnosis::{
    Activity, AddDetector, Alert, Candidate, Cause, Change, Detector, Ending, Finding, JobSummary, JobView, Note,
    Pattern, Report, Role, Severity, Split, StepTime, Style, StyledText, Suspect, Thresholds, Verdict, Vocabulary,
    Watch, detect, model, thresholds,
};
pub use lagline_reports::{Diagnose, Export, Page, PendingPage, PendingReport, PendingTimeline, Timeline, compare};
pub use lagline_simulator::{schedule, simulate};

use crate::{Registry, Result};

/// Adds the diagnosis to `registry`: its operators, a table for each of its steps, and the simulator.
pub fn register(registry: &mut Registry) -> Result<()> {
    lagline_reports::register(registry)?;
    lagline_simulator::register(registry)
}
