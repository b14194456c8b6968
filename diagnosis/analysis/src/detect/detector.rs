//! The [`Detector`] trait, and how a plugin registers one.

use std::fmt;
use std::sync::Arc;

use lagline_core::{Extensions, Registry, Result};

use super::candidate::Candidate;
use super::view::JobView;

/// Looks at a job and proposes [`Candidate`]s. The diagnosis costs, merges, describes and tracks them.
///
/// It is called once for a job in files, once for each chunk of a long job, and repeatedly on the latest steps of a
/// running one. So it keeps no state between calls. Users' detectors run in the order in which they were added, before
/// the [built-in ones](crate::detect::BUILT_IN), which then do not report the same fault again.
///
/// ```
/// use lagline_core::{Registry, Result};
/// use lagline_diagnosis::{AddDetector, Candidate, Cause, Detector, JobView};
///
/// struct LongIdle;
///
/// impl Detector for LongIdle {
///     fn name(&self) -> &str {
///         "long_idle"
///     }
///
///     fn detect(&self, job: &JobView) -> Result<Vec<Candidate>> {
///         let idle = |step: usize| job.rank_step(0, step).map_or(0.0, |own| own.idle_ns);
///         let steps = job.judged_steps().iter().copied().filter(|&step| idle(step) > 1e9);
///         let propose = |step| Candidate::new(Cause::Host, [0], [step]).cut_idle(0, step, idle(step));
///         Ok(steps.map(propose).collect())
///     }
/// }
///
/// Registry::new().add_detector(LongIdle)?;
/// # Ok::<(), lagline_core::Error>(())
/// ```
pub trait Detector: Send + Sync + 'static {
    /// Its name, for errors and evidence.
    fn name(&self) -> &str;

    /// The possible faults that it sees. An error ends the diagnosis.
    fn detect(&self, job: &JobView) -> Result<Vec<Candidate>>;
}

/// Adds `add_detector` to a [`Registry`].
pub trait AddDetector {
    /// Adds a detector to every diagnosis that the registry makes. It is an error if the name is taken.
    ///
    /// A [`Pipeline`](lagline_core::Pipeline) that is built in code takes its detectors from
    /// [`Settings::extensions`](lagline_core::Settings::extensions).
    fn add_detector(&mut self, detector: impl Detector) -> Result<&mut Self>;
}

impl AddDetector for Registry {
    fn add_detector(&mut self, detector: impl Detector) -> Result<&mut Self> {
        let detector: Arc<dyn Detector> = Arc::new(detector);
        self.extensions_mut().add("detector", detector.name(), detector.clone())?;
        Ok(self)
    }
}

/// The users' detectors of one diagnosis.
#[derive(Clone, Default)]
pub struct Detectors(Vec<Arc<dyn Detector>>);

impl Detectors {
    /// Adds one.
    pub fn add(&mut self, detector: impl Detector) {
        self.0.push(Arc::new(detector));
    }

    /// Adds the registered ones, except those whose names it has already.
    pub fn add_registered(&mut self, extensions: &Extensions) {
        let is_new = |new: &&Arc<dyn Detector>| self.iter().all(|known| known.name() != new.name());
        let new = Vec::from_iter(extensions.all::<Arc<dyn Detector>>().filter(is_new).cloned());
        self.0.extend(new);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &dyn Detector> {
        self.0.iter().map(Arc::as_ref)
    }
}

impl fmt::Debug for Detectors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(Detector::name)).finish()
    }
}
