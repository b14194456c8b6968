//! The straggler diagnosis of lagline: which rank, since when, why, and at what cost.
//!
//! [`Diagnose`] is the way in, and a [`Report`] the result. The work has five steps, each a module:
//!
//! 1. `activity` reduces each rank's events to an account of each step.
//! 2. `job` joins the ranks: it aligns their clocks, matches their collectives, and finds who are peers.
//! 3. `detect` looks for ranks that differ from their peers, and steps that differ from their neighbours.
//! 4. `replay` plays the job again without each fault, which gives its cost.
//! 5. `describe` puts the result into words.
//!
//! Beside them, `hang` looks at the operations that never finished. [`Watch`] repeats it all on the latest steps of a
//! job that is still running.

mod activity;
mod assessment;
pub mod compare;
mod describe;
pub mod detect;
mod diagnose;
mod diagnosing;
mod export;
mod groups;
mod hang;
mod hosts;
mod job;
pub mod model;
mod names;
mod page;
mod replay;
mod report;
pub mod schedule;
mod settings;
mod spelled;
mod spill;
mod stretches;
pub mod table;
mod tables;
pub mod thresholds;
mod tracker;
mod vocabulary;
mod watch;

use lagline_core::{DerivedTable, OperatorFactory, Registry, Result, events};
use lagline_operators::stats;

pub use activity::{Activity, StepTime};
pub use detect::{AddDetector, Candidate, Detector, JobView, Severity};
pub use diagnose::{Diagnose, PendingReport};
pub use export::{Export, PendingTimeline, Timeline};
#[doc(hidden)]
pub use page::Live;
pub use page::{Page, PendingPage};
pub use report::styled::{Style, StyledText};
pub use report::{Cause, Finding, JobSummary, Note, Pattern, Report, Split, Suspect, Verdict};
pub use thresholds::Thresholds;
pub use vocabulary::{Role, Vocabulary};
pub use watch::{Alert, Change, Watch};

use crate::tables::ReportRows;

/// Adds the diagnosis to `registry`: its operators, and a table for each of its steps.
pub fn register(registry: &mut Registry) -> Result<()> {
    registry.add_operator::<Activity>()?.add_operator::<Diagnose>()?.add_operator::<Watch>()?;
    registry.add_operator::<ReportRows>()?;
    registry.add_table(DerivedTable::new(Activity::NAME, Activity::NAME, events::TABLE).option("whole_ranks", true))?;
    registry.add_table(DerivedTable::new(Alert::TABLE, Watch::NAME, Activity::NAME))?;
    let diagnosed = |table| DerivedTable::new(table, Diagnose::NAME, Activity::NAME).option("table", table);
    for table in ["ranks", "collectives", "step_profiles", "signals", "waits"] {
        registry.add_table(diagnosed(table))?;
    }
    registry.add_table(diagnosed("reports").shared())?;
    for table in ["findings", "suspects", "notes", "jobs"] {
        registry.add_table(DerivedTable::new(table, ReportRows::NAME, "reports").option("table", table))?;
    }
    Ok(())
}
