//! All ranks of a job on one timeline, as the Chrome trace JSON that Perfetto opens.
//!
//! One pass feeds `kept`, which holds the chosen events, and the diagnosis, from which `observed` takes the clocks and
//! matches. `timeline` joins the two, `tracks` nests the slices, and `write` spells them.
//! `docs/formats.md` has the format.

mod buffer;
mod findings;
mod json;
mod kept;
mod links;
mod observed;
mod selection;
mod timeline;
mod tracks;
mod write;

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Mutex};

use lagline_core::{Error, Node, Pipeline, Result, lock};
use lagline_diagnosis::model::JobModel;
use lagline_diagnosis::{Finding, Observer, Observers};

use self::kept::{Keep, Kept};
use self::observed::Observations;
use self::selection::Selection;
pub use self::timeline::Timeline;
use crate::{Diagnose, PendingReport};

/// Puts a job's ranks on one timeline, with clocks aligned, collectives linked and findings marked.
///
/// The diagnosis sees all ranks and steps, whichever are chosen.
///
/// ```
/// use lagline_core::Pipeline;
/// use lagline_reports::Export;
/// use lagline_sources::Files;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let traces = lagline_testing::repository("examples/gloo-job/traces");
/// let mut pipeline = Pipeline::new();
/// let events = pipeline.source("events", Files::new([traces]))?;
/// let timeline = Export::default().ranks(0..=1).attach(&mut pipeline, events)?;
/// pipeline.run().await?;
///
/// let mut json = Vec::new();
/// timeline.take()?.write(&mut json)?;
/// assert!(String::from_utf8(json)?.contains("rank 1"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Export {
    selection: Selection,
    diagnose: Diagnose,
}

impl Export {
    /// Adds these ranks to the chosen ones; by default all are.
    #[must_use]
    pub fn ranks(mut self, ranks: RangeInclusive<i64>) -> Self {
        self.selection.ranks.0.push(ranks);
        self
    }

    /// Adds these steps to the chosen ones; by default all are.
    #[must_use]
    pub fn steps(mut self, steps: RangeInclusive<i64>) -> Self {
        self.selection.steps.0.push(steps);
        self
    }

    /// Which job to show, such as `train`, or `train#2` for one run of it; by default the one with the costliest finding, or else with the most steps.
    #[must_use]
    pub fn job(mut self, name: impl Into<String>) -> Self {
        self.selection.job = Some(name.into());
        self
    }

    /// The options of the diagnosis that aligns the clocks and gives the findings.
    #[must_use]
    pub fn diagnose(self, diagnose: Diagnose) -> Self {
        Self { diagnose, ..self }
    }

    /// Adds the node `timeline` after `events`, and those of [`Diagnose::attach`].
    ///
    /// The chosen events wait in a temporary file. What has to be in memory, such as the events of the rank that is
    /// being written, may take up to the pipeline's memory limit, or else 1 GiB.
    pub fn attach(mut self, pipeline: &mut Pipeline, events: Node) -> Result<PendingTimeline> {
        let selection = Arc::new(self.selection);
        let (kept, observations) = (Shared::<Option<Kept>>::default(), Shared::<Observations>::default());
        pipeline.sink("timeline", &[events], Keep { selection: selection.clone(), kept: kept.clone() })?;
        let observing = Observing { observations: observations.clone(), selection: selection.clone() };
        self.diagnose.0.observer = Some(Observers(Arc::new(move || Box::new(observing.clone()))));
        let report = self.diagnose.attach(pipeline, events)?;
        Ok(PendingTimeline { selection, kept, observations, report })
    }
}

#[derive(Clone)]
struct Observing {
    observations: Shared<Observations>,
    selection: Arc<Selection>,
}

impl Observer for Observing {
    fn observe(&mut self, job: JobModel<'_>, own: Range<usize>, _: &[Finding]) -> Result<()> {
        if self.selection.has_job(job.id()) { lock(&self.observations).add(job, own, &self.selection) } else { Ok(()) }
    }
}

/// The timeline of a pipeline that [`Export::attach`] was called on.
pub struct PendingTimeline {
    selection: Arc<Selection>,
    kept: Shared<Option<Kept>>,
    observations: Shared<Observations>,
    report: PendingReport,
}

impl PendingTimeline {
    /// The timeline, once the pipeline has ended. It is an error if none of the chosen events says when it began.
    ///
    /// What it leaves out unasked, such as other jobs, goes to the pipeline's warnings.
    pub fn take(self) -> Result<Timeline> {
        let kept = lock(&self.kept).take().ok_or_else(|| Error::other("the pipeline has no timeline"))?;
        let observations = std::mem::take(&mut *lock(&self.observations));
        Timeline::new(kept, observations, self.report.take(), &self.selection)
    }
}

impl fmt::Debug for PendingTimeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingTimeline").field("selection", &self.selection).finish_non_exhaustive()
    }
}

type Shared<T> = Arc<Mutex<T>>;

/// An interval in nanoseconds.
#[derive(Clone, Copy)]
struct Extent {
    start: i64,
    end: i64,
}

impl Extent {
    fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}
