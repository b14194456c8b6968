use crate::job::{Drift, Job};
use crate::names::Name;
use crate::replay::Adjustment;
use crate::report::{Cause, Pattern};

/// Candidates whose excess differs by less than this factor may be one fault.
const ALIKE_WITHIN: f64 = 1.6;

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

    /// Symptoms of one fault as one candidate.
    pub(super) fn joined(candidates: impl IntoIterator<Item = Candidate>) -> Option<Candidate> {
        let mut candidate = candidates.into_iter().reduce(|mut sum, other| {
            sum.absorb(other);
            sum
        })?;
        for list in [&mut candidate.ranks, &mut candidate.steps] {
            list.sort_unstable();
            list.dedup();
        }
        Some(candidate)
    }

    fn absorb(&mut self, other: Candidate) {
        let share = other.adjustments.len() as f64 / (self.adjustments.len() + other.adjustments.len()).max(1) as f64;
        self.ratio += (other.ratio - self.ratio) * share;
        self.excess += (other.excess - self.excess) * share;
        self.severity = self.severity.max(other.severity);
        if other.pattern == Pattern::Persistent && other.steps.last() < self.steps.first() {
            self.pattern = Pattern::Persistent;
        }
        self.adjustments.extend(other.adjustments);
        self.handovers.extend(other.handovers);
        let known = &mut self.explanation.evidence;
        known.extend(Vec::from_iter(other.explanation.evidence.into_iter().filter(|line| !known.contains(line))));
        self.ranks.extend(other.ranks);
        self.steps.extend(other.steps);
        for name in other.names {
            if self.names.len() < MAX_NAMES && self.names.iter().all(|known| known.0 != name.0) {
                self.names.push(name);
            }
        }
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

    /// Whether `later` is only what the what-if for this candidate has left of the same fault.
    pub(super) fn explains(&self, later: &Candidate) -> bool {
        if let Some(drift) = &self.drift {
            return is_leftover(self, drift, later);
        }
        let is_within = |inner: &[usize], outer: &[usize]| inner.iter().all(|item| outer.binary_search(item).is_ok());
        let is_same = later.fault == self.fault && !later.ranks.is_empty() && is_within(&later.ranks, &self.ranks);
        let is_vague = later.fault == Fault::Unexplained || (later.names.is_empty() && later.ranks.is_empty());
        let is_wider = later.fault == self.fault
            && self.fault == Fault::SlowTransfer
            && (later.ranks.is_empty() || is_within(&self.ranks, &later.ranks));
        let is_smaller = later.excess < self.excess;
        let begins_with_it = self.pattern != Pattern::Persistent
            && self.coincides_with(later)
            && later.steps[0].abs_diff(self.steps[0]) <= 1;
        let is_elsewhere = later.pattern == Pattern::Intermittent
            && self.fault == Fault::LateHost
            && !self.names.is_empty()
            && later.names.first().is_some_and(|(name, _)| self.names.iter().all(|(known, _)| known != name));
        let is_more_of_it = is_same
            && !is_elsewhere
            && is_within(&later.steps, &self.steps)
            && (is_smaller || later.pattern != Pattern::Intermittent);
        self.severity != Severity::Low && (is_more_of_it || (begins_with_it && (is_vague || is_wider)))
    }

    /// Whether `later` takes over where this one ends, on the same ranks and about as strongly: noise has cut it in two.
    pub(super) fn goes_on_in(&self, later: &Candidate) -> bool {
        let meet = |a: &Candidate, b: &Candidate| a.steps.last().map(|last| last + 1) == b.steps.first().copied();
        let lasts = |candidate: &Candidate| matches!(candidate.pattern, Pattern::Persistent | Pattern::Onset);
        (self.ranks == later.ranks && lasts(self) && lasts(later))
            && (meet(self, later) || meet(later, self))
            && self.excess.max(later.excess) <= ALIKE_WITHIN * self.excess.min(later.excess)
    }

    /// Whether both begin and end at about the same steps.
    pub(super) fn coincides_with(&self, other: &Candidate) -> bool {
        let near = |a: Option<&usize>, b: Option<&usize>| {
            a.zip(b).is_some_and(|(a, b)| a.abs_diff(*b) <= 2.max(self.steps.len() / 10))
        };
        near(self.steps.first(), other.steps.first()) && near(self.steps.last(), other.steps.last())
    }
}

/// Joins the candidates that `is_same_fault` pairs.
pub(super) fn merged(
    candidates: Vec<Candidate>,
    is_same_fault: impl Fn(&Candidate, &Candidate) -> bool,
) -> Vec<Candidate> {
    let mut faults: Vec<Vec<Candidate>> = Vec::new();
    for candidate in candidates {
        match faults.iter_mut().find(|fault| fault[0].fault == candidate.fault && is_same_fault(&fault[0], &candidate))
        {
            Some(fault) => fault.push(candidate),
            None => faults.push(vec![candidate]),
        }
    }
    faults.into_iter().filter_map(Candidate::joined).collect()
}

/// Ranks that are late for no known reason from the step on at which a link slows down are only its victims.
pub(super) fn without_symptoms(candidates: Vec<Candidate>) -> Vec<Candidate> {
    let (vague, mut known): (Vec<Candidate>, Vec<Candidate>) =
        candidates.into_iter().partition(|candidate| candidate.fault == Fault::Unexplained);
    let is_bad_link = |candidate: &Candidate| candidate.fault == Fault::SlowTransfer && candidate.ratio >= 2.0;
    for candidate in vague {
        match known.iter_mut().find(|known| is_bad_link(known) && known.explains(&candidate)) {
            Some(cause) => cause.adjustments.extend(candidate.adjustments),
            None => known.push(candidate),
        }
    }
    known
}

/// Ranks that are slow over the same steps, and by about as much, have one fault: a node's, say.
pub(super) fn are_alike(a: &Candidate, b: &Candidate) -> bool {
    let are_close = |a: f64, b: f64| a.max(b) <= ALIKE_WITHIN * a.min(b);
    // Stages of different lengths lose different times to one slowness, and hot experts are hot to different degrees.
    let are_as_slow = a.fault == Fault::SlowWork && are_close(a.ratio - 1.0, b.ratio - 1.0);
    a.coincides_with(b) && (are_close(a.excess, b.excess) || are_as_slow || a.fault == Fault::HotExperts)
}

/// Whether `later` is only what taking the drift out has left of it. A jump on top of a drift is a second fault.
fn is_leftover(candidate: &Candidate, drift: &Drift, later: &Candidate) -> bool {
    /// A lasting candidate below this share of a step is what the curve has missed of the drift.
    const MAX_LEFTOVER: f64 = 0.05;
    let is_within = |inner: &Candidate, outer: &Candidate| inner.ranks.iter().all(|rank| outer.ranks.contains(rank));
    let is_akin = [candidate.fault, Fault::Unexplained].contains(&later.fault)
        && (is_within(later, candidate) || (later.fault == Fault::SlowTransfer && is_within(candidate, later)));
    // Work can hide a transfer's growth from the step time, and then the curve does not reach back to its start.
    let may_be_hidden_start = candidate.fault == Fault::SlowTransfer && later.fault == Fault::SlowTransfer;
    let begins_in_it = later.pattern == Pattern::Onset && later.steps.first() >= candidate.steps.first();
    let is_small = later.excess < MAX_LEFTOVER * (drift.curve.base + drift.curve.peak);
    is_akin
        && later.pattern != Pattern::Intermittent
        && (is_small || ((begins_in_it || may_be_hidden_start) && !drift.curve.has_jumped))
}
