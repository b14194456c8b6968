//! The result of a comparison. `docs/compare.md` describes its JSON.

use lagline_jobs::JobId;
use serde::Serialize;

use crate::spelled::spelled;

/// What two profiles differ in.
#[allow(missing_docs, reason = "`Comparison`, which users get, documents the same fields")]
pub struct Differences {
    pub comparable: bool,
    pub unit: Unit,
    pub before: Input,
    pub after: Input,
    pub step: Option<StepChange>,
    pub totals: Vec<Total>,
    pub changes: Vec<Change>,
    pub appeared: Vec<Change>,
    pub vanished: Vec<Change>,
    pub notes: Vec<String>,
}

spelled! {
    /// The amount of work to which both sides are scaled.
    pub enum Unit {
        /// A step, as one side or both recorded it.
        Step = "step",
        /// One round of the work that recurs, where neither side has steps.
        Repeat = "repeat",
        /// The whole input, where nothing recurs.
        Capture = "capture",
    }
}

spelled! {
    /// Whether a change is beyond noise, and which way it goes.
    pub enum Outcome {
        /// It takes more time.
        Slower = "slower",
        /// It takes less time.
        Faster = "faster",
        /// The change is too small, or the steps too uneven, to tell it from noise.
        WithinNoise = "within_noise",
        /// Too few steps or calls were recorded to know the noise.
        Unknown = "unknown",
    }
}

impl Outcome {
    /// Whether it is `Slower` or `Faster`.
    pub fn is_beyond_noise(self) -> bool {
        matches!(self, Self::Slower | Self::Faster)
    }
}

spelled! {
    /// Rows that can be ranked against each other, if they are on one clock.
    pub enum Group {
        /// Kernels, copies and fills.
        Work = "work",
        /// Collectives, sends and receives, with their wait for other ranks.
        Communication = "communication",
        /// Named ranges. They hold other rows, and may hold each other.
        Phase = "phase",
        /// Host functions, with all that they call.
        Host = "host",
    }
}

spelled! {
    /// What carries a change.
    pub enum Driver {
        /// The number of calls.
        Calls = "calls",
        /// The time of one call.
        Duration = "duration",
        /// Each carries over a fifth.
        Both = "both",
    }
}

/// What was compared of one input.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Input {
    /// The job that was compared.
    pub job: Option<String>,
    /// Which run of that name it is, from 1.
    pub job_run: i64,
    /// Those that were not, such as `train`, or `train#2` for a second run.
    pub other_jobs: Vec<String>,
    /// How many ranks were seen; 1 if none is recorded.
    pub ranks: usize,
    /// Whether its events record their ranks. Those of most logs do not.
    pub has_ranks: bool,
    /// How many steps were seen, with those left out.
    pub steps: usize,
    /// The first steps, left out as slower than the rest.
    pub warm_up_steps: Vec<i64>,
    /// The steps left out because the capture began or ended inside them.
    pub partial_steps: Vec<i64>,
    /// How many units of work it was taken to hold, where its events have no steps.
    pub repeats: Option<f64>,
    /// The events left out because they lack the step or the start that the others have.
    pub events_left_out: u64,
}

impl Input {
    /// The job with its run.
    pub fn job_id(&self) -> Option<JobId> {
        self.job.as_ref().map(|name| JobId::new(name, self.job_run))
    }
}

/// The time of a step, before and after.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StepChange {
    /// The steps of the first input.
    pub before: StepTimes,
    /// Those of the second.
    pub after: StepTimes,
    /// The change of the median, or of the mean.
    pub change_ns: f64,
    /// After over before.
    pub ratio: Option<f64>,
    /// Whether the change and ratio are of the means, because the medians would mislead.
    pub is_of_means: bool,
    /// The Wasserstein-1 distance between the step times.
    pub w1_ns: f64,
    /// Whether it is beyond noise.
    pub verdict: Outcome,
}

/// The steps of one side.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StepTimes {
    /// How many were compared.
    pub count: usize,
    /// Their median.
    pub median_ns: f64,
    /// Their mean.
    pub mean_ns: f64,
}

/// The time per step of all of a group's names.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Total {
    /// Work or communication.
    pub group: Group,
    /// `device` or `host`.
    pub clock: &'static str,
    /// In the first input.
    pub before_ns: f64,
    /// In the second.
    pub after_ns: f64,
    /// After less before.
    pub change_ns: f64,
    /// Whether it is beyond noise.
    pub verdict: Outcome,
}

/// One name, before and after.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// What it is ranked with.
    pub group: Group,
    /// The events' `kind`.
    pub kind: &'static str,
    /// `device` or `host`.
    pub clock: &'static str,
    /// The whole name.
    pub name: String,
    /// In the first input.
    pub before: Measure,
    /// In the second.
    pub after: Measure,
    /// The change in time per step.
    pub change_ns: f64,
    /// The time per step after, over that before.
    pub ratio: Option<f64>,
    /// The part of the change that comes from more or fewer calls.
    pub from_calls_ns: f64,
    /// The part that comes from slower or faster calls.
    pub from_duration_ns: f64,
    /// Which of them carries it, if it is beyond noise.
    pub driver: Option<Driver>,
    /// The Wasserstein-1 distance between the durations of single calls.
    pub w1_ns: Option<f64>,
    /// Whether it is beyond noise, over all ranks or on `ranks`.
    pub verdict: Outcome,
    /// The ranks that have the change, if they are at most half.
    pub ranks: Vec<i64>,
    /// The change in time per step on those.
    pub ranks_change_ns: Option<f64>,
}

/// One name on one side.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Measure {
    /// Its calls, on all ranks and in all the steps compared.
    pub calls: u64,
    /// Their time.
    pub total_ns: f64,
    /// The time of one.
    pub mean_ns: Option<f64>,
    /// Its calls per step.
    pub calls_per_step: f64,
    /// Its time per step.
    pub ns_per_step: f64,
}

/// What the rows of a group on a clock are called.
pub fn heading(group: Group, clock: &str) -> String {
    match (group, clock) {
        (Group::Work, "device") => "Device work".into(),
        (Group::Communication, "device") => "Communication".into(),
        (Group::Host, "host") => "Host functions".into(),
        (Group::Work, _) => format!("Work on the {clock}"),
        (Group::Communication, _) => format!("Communication on the {clock}"),
        (Group::Phase, _) => format!("Phases on the {clock}"),
        (Group::Host, _) => format!("Host functions on the {clock}"),
    }
}
