use super::shared::exclusions::Exclusion;
use crate::job::{Drift, Job};
use crate::names::Name;
use crate::replay::Adjustment;
use crate::report::{Cause, Pattern};

/// The most names that a built-in detector lists.
pub(crate) const MAX_NAMES: usize = 5;

/// What a detector believes is wrong. Several of these share one [`Cause`], but call for different advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    /// The same work takes longer.
    SlowWork,
    /// More calls than the peers make.
    MoreWork,
    HotExperts,
    /// The slowest rank changes from step to step.
    UnevenData,
    LongStage,
    /// The host keeps its device waiting.
    LateHost,
    /// The device starts work late that the host has launched in time.
    LateDevice,
    SlowTransfer,
    /// The data shows who or when, but not why.
    Unexplained,
    /// From a user's detector. The candidate's [`Explanation`] describes it.
    Custom(Cause),
}

impl Fault {
    pub(crate) fn cause(self) -> Cause {
        match self {
            Self::SlowWork | Self::LateDevice => Cause::Compute,
            Self::MoreWork | Self::HotExperts | Self::UnevenData => Cause::DataImbalance,
            Self::LongStage => Cause::StageImbalance,
            Self::LateHost => Cause::Host,
            Self::SlowTransfer => Cause::Communication,
            Self::Unexplained => Cause::Slowdown,
            Self::Custom(cause) => cause,
        }
    }
}

/// A possible fault, before its cost is known.
#[derive(Clone)]
pub struct Candidate {
    pub(crate) fault: Fault,
    /// The culprits; none where all ranks are alike, or where it cannot be known.
    pub(crate) ranks: Vec<usize>,
    pub(crate) steps: Vec<usize>,
    pub(crate) pattern: Pattern,
    /// What carries the excess, most of it first, each with its nanoseconds a step.
    pub(crate) names: Vec<(Name, f64)>,
    /// The slow thing's time over its normal time.
    pub(crate) ratio: f64,
    /// Nanoseconds too many, on one culprit in one of the steps.
    pub(crate) excess: f64,
    /// By how much its steps were seen to grow, where that shows its cost.
    pub(crate) growth: Option<f64>,
    /// How it grows, if its pattern is a drift. Then `ratio` and `names` are of its peak, and `excess` is its mean.
    pub(crate) drift: Option<Drift>,
    /// The kind of expected slow steps that it is about, and the time that one of those may fairly take.
    pub(crate) pause: Option<(Exclusion, f64)>,
    /// Whether it is measured against the peers, rather than against other steps.
    pub(crate) is_against_peers: bool,
    /// Whether those steps are of the run that the job resumes.
    pub(crate) is_against_earlier_run: bool,
    /// Whether it is what all other candidates leave unexplained, so that none of them absorbs it.
    pub(crate) is_residual: bool,
    pub(crate) severity: Severity,
    /// What takes the fault out.
    pub(crate) adjustments: Vec<Adjustment>,
    /// What hands its work to the other ranks, where that cannot just go away. Only its cost counts these.
    pub(crate) handovers: Vec<Adjustment>,
    /// How its slowest kernel compares with the same kernel on its peers.
    pub(crate) kernel: Option<KernelContrast>,
    pub(crate) explanation: Explanation,
}

/// The mean duration of one kernel's calls in each step, on some ranks and on their peers.
#[derive(Clone, Copy)]
pub(crate) struct KernelContrast {
    pub(crate) name: Name,
    /// The medians.
    pub(crate) own_ns: f64,
    pub(crate) peers_ns: f64,
    /// Whether the KDE of all durations has the ranks in a higher cluster than their peers.
    pub(crate) is_separate: bool,
    /// The W1 distance between the ranks and their peers.
    pub(crate) w1_ns: f64,
    /// The typical one between two peers; NaN if there is only one.
    pub(crate) peers_w1_ns: f64,
}

/// What a user's detector says about its candidate. It is empty for a built-in one.
#[derive(Clone, Default)]
pub(crate) struct Explanation {
    pub(crate) detector: String,
    pub(crate) summary: Option<String>,
    pub(crate) evidence: Vec<String>,
    pub(crate) advice: Option<String>,
    /// The candidate's names, until they have been looked up in the job.
    pub(super) names: Vec<(String, f64)>,
}

/// What it takes for a candidate to become a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// Its steps are slow on purpose. They are noted as extra work, and later detectors do not judge them.
    Expected,
    /// Its steps are slow, but within noise. They are only noted.
    Noise,
    /// It is not sure, and so at most a suspect, or a note if it has no culprit.
    Low,
    /// It has to cost enough.
    Medium,
    /// It is a finding whatever it costs.
    High,
}

impl Candidate {
    pub(super) fn of(fault: Fault, ranks: Vec<usize>, steps: Vec<usize>, pattern: Pattern) -> Self {
        Self {
            fault,
            ranks,
            steps,
            pattern,
            names: Vec::new(),
            ratio: 1.0,
            excess: 0.0,
            growth: None,
            drift: None,
            pause: None,
            is_against_peers: true,
            is_against_earlier_run: false,
            is_residual: false,
            severity: Severity::Medium,
            adjustments: Vec::new(),
            handovers: Vec::new(),
            kernel: None,
            explanation: Explanation::default(),
        }
    }

    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.fault, Fault::Custom(_))
    }

    pub(crate) fn has_step(&self, step: usize) -> bool {
        self.steps.binary_search(&step).is_ok()
    }

    /// The first known host overhead among its leading names.
    pub(crate) fn overhead(&self, job: &Job) -> Option<Name> {
        let mut leading = self.names.iter().take(job.thresholds.attribution.leading_names).map(|(name, _)| *name);
        leading.find(|name| job.names.meaning(*name).overhead.is_some())
    }

    /// Whether it is costed over its own steps. A rare stall is costed over the whole job.
    pub(crate) fn is_lasting(&self) -> bool {
        self.pattern != Pattern::Intermittent
    }

    /// Whether some ranks need `ns` more of their own time than their peers, step after step.
    pub(crate) fn is_slower_by(&self, ns: f64) -> bool {
        let is_own_time = !matches!(self.fault, Fault::SlowTransfer | Fault::UnevenData);
        is_own_time && self.is_against_peers && self.is_lasting() && !self.ranks.is_empty() && self.excess >= ns
    }

    /// Whether it rests on a difference between one step's totals and another's. A transfer is timed on its own.
    pub(super) fn compares_moments(&self) -> bool {
        let is_against_other_steps = !self.is_against_peers && self.pattern != Pattern::Persistent;
        self.fault == Fault::UnevenData || (is_against_other_steps && self.fault != Fault::SlowTransfer)
    }

    /// The number of steps from one occurrence to the next, if there are three or more and it is always the same.
    pub(crate) fn period(&self, job: &Job) -> Option<u64> {
        let mut distances = self.steps.windows(2).map(|pair| job.steps[pair[1]].abs_diff(job.steps[pair[0]]));
        let period = distances.next().filter(|period| *period > 1 && self.steps.len() >= 3)?;
        (self.pattern == Pattern::Intermittent && distances.all(|distance| distance == period)).then_some(period)
    }

    /// Whether some ranks have work that their peers lack.
    pub(super) fn moves_work(&self) -> bool {
        matches!(self.fault, Fault::MoreWork | Fault::HotExperts) && !self.ranks.is_empty()
    }
}
