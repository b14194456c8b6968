//! What got slower or faster between two recordings, and what appeared or vanished.
//!
//! Each side is read on its own into a [`Profile`], which holds sums and no events. [`Compare`] sets two of them
//! side by side, and a [`Comparison`] is the result.
//!
//! ```
//! use lagline_core::Pipeline;
//! use lagline_reports::compare::{Compare, Outcome, Profile};
//! use lagline_simulator::simulate::{Fault, FaultKind, Part, Simulate};
//!
//! async fn profile(job: Simulate) -> lagline_core::Result<Profile> {
//!     let mut pipeline = Pipeline::new();
//!     let events = pipeline.source("job", job.data(4).steps(10))?;
//!     Profile::read(pipeline, events).await
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
//! let slow_attention = Fault::new(FaultKind::Compute).ranks([2]).factor(1.5).part(Part::Attention);
//! let before = profile(Simulate::new(1)).await?;
//! let after = profile(Simulate::new(2).fault(slow_attention)).await?;
//!
//! let comparison = Compare::default().profiles(&before, &after)?;
//! let largest = &comparison.changes[0];
//! assert!(largest.name.starts_with("flash"));
//! assert_eq!((largest.verdict, &largest.ranks[..]), (Outcome::Slower, &[2][..]));
//! # Ok(()) }
//! ```

mod page;
mod table;
mod text;

use lagline_core::Result;
pub use lagline_diagnosis::compare::{
    Change, Driver, Group, Input, Measure, Outcome, PendingProfile, Profile, StepChange, StepTimes, Total, Unit,
};
use lagline_diagnosis::compare::{Differences, differences};
use serde::Serialize;

const FORMAT_VERSION: u32 = 1;

/// The options of a comparison.
#[derive(Clone, Debug, Default)]
pub struct Compare {
    jobs: [Option<String>; 2],
}

impl Compare {
    /// Which of the first profile's jobs to compare; by default the one with the most steps.
    #[must_use]
    pub fn before_job(mut self, name: impl Into<String>) -> Self {
        self.jobs[0] = Some(name.into());
        self
    }

    /// Which of the second profile's jobs to compare; by default the one with the most steps.
    #[must_use]
    pub fn after_job(mut self, name: impl Into<String>) -> Self {
        self.jobs[1] = Some(name.into());
        self
    }

    /// Compares them. It fails if one holds no timings, or lacks the job that was asked for.
    pub fn profiles(&self, before: &Profile, after: &Profile) -> Result<Comparison> {
        let Differences { comparable, unit, before, after, step, totals, changes, appeared, vanished, notes } =
            differences(before, after, self.jobs.each_ref().map(Option::as_deref))?;
        let format_version = FORMAT_VERSION;
        Ok(Comparison {
            format_version,
            comparable,
            unit,
            before,
            after,
            step,
            totals,
            changes,
            appeared,
            vanished,
            notes,
        })
    }
}

/// What changed between two inputs. It prints as text, and serializes as JSON.
///
/// "Per step" means in one [`unit`](Self::unit) of work, on the average rank.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The version of the JSON.
    pub format_version: u32,
    /// Whether the sides have anything in common: a name, or timed steps.
    pub comparable: bool,
    /// What stands for a step.
    pub unit: Unit,
    /// What was compared of the first input.
    pub before: Input,
    /// What was compared of the second.
    pub after: Input,
    /// The time of a step, if both sides can tell.
    pub step: Option<StepChange>,
    /// The sums of the groups whose rows add up.
    pub totals: Vec<Total>,
    /// The names that both sides have: group by group and clock by clock, the largest change first.
    pub changes: Vec<Change>,
    /// The names that only the second has, in the same order.
    pub appeared: Vec<Change>,
    /// The names that only the first has.
    pub vanished: Vec<Change>,
    /// What was assumed or left out, and how to read the result.
    pub notes: Vec<String>,
}
