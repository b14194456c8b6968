//! What got slower or faster between two recordings, and what appeared or vanished.
//!
//! Each side is read on its own into a [`Profile`], which holds sums and no events. [`Compare`] sets two of them
//! side by side, and a [`Comparison`] is the result.
//!
//! ```
//! use lagline_core::Pipeline;
//! use lagline_diagnosis::compare::{Compare, Outcome, Profile};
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

mod blocks;
mod durations;
mod key;
mod modes;
mod noise;
mod notes;
mod pace;
mod profile;
mod ranks;
mod recorded;
mod repeats;
mod result;
mod rows;
mod series;
mod side;
mod steps;
pub(crate) mod table;
pub(crate) mod text;
mod totals;

use lagline_core::Result;

pub use profile::{PendingProfile, Profile};
pub use result::{Change, Comparison, Driver, Group, Input, Measure, Outcome, StepChange, StepTimes, Total, Unit};

use self::side::Side;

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
        let [before_job, after_job] = self.jobs.each_ref().map(Option::as_deref);
        let mut sides = [Side::new(before, before_job, "BEFORE")?, Side::new(after, after_job, "AFTER")?];
        side::settle_steps(&mut sides);
        let (unit, marker) = repeats::align(&mut sides);
        let step = pace::change(&sides, marker)?;
        let rows::Rows { totals, changes, appeared, vanished } = rows::compare(&sides, step.as_ref())?;

        let mut comparison = Comparison {
            format_version: FORMAT_VERSION,
            comparable: step.is_some() || !changes.is_empty(),
            unit,
            before: sides[0].input(),
            after: sides[1].input(),
            step,
            totals,
            changes,
            appeared,
            vanished,
            notes: Vec::new(),
        };
        comparison.notes = notes::notes(&comparison, &sides, marker);
        Ok(comparison)
    }
}
