//! The detectors. Each one sees the job with the faults found so far taken out, so no symptom is reported twice.

mod batches;
mod blame;
mod breakdown;
mod candidate;
mod chores;
mod compute;
mod drift;
mod episode;
mod experts;
mod growth;
mod host;
mod imbalance;
mod links;
mod outliers;
mod resumed;
mod routine;
mod shifts;
mod spikes;
mod stages;
mod starvation;
mod suspects;
mod transfers;

pub(crate) use candidate::{Candidate, Fault, Severity};
pub(crate) use drift::with_drifts;
pub(crate) use outliers::{MIN_FINDING_SHARE, MIN_SUSPECT_SHARE};
pub(crate) use routine::{Exclusion, usual_times};

use crate::activity::row::StepSource;
use crate::job::{Grid, Job};
use crate::replay::{Replay, WhatIf};
use crate::stats;

/// All that the detectors saw, whatever it costs.
pub(crate) struct Detected {
    pub(crate) candidates: Vec<Candidate>,
    /// For each step, why it is slow on purpose, if it is.
    pub(crate) exclusions: Vec<Option<Exclusion>>,
    /// Steps that were slow, but too little or too seldom to be told from noise.
    pub(crate) blips: Vec<usize>,
}

pub(crate) fn detect(job: &Job, replay: &Replay) -> Detected {
    let mut view = JobView::new(job, replay);
    let mut candidates: Vec<Candidate> = Vec::new();
    let mut keep = |view: &mut JobView, mut found: Vec<Candidate>| {
        found.retain(|candidate| !job.is_cut_into_windows() || !candidate.compares_moments());
        for candidate in &found {
            candidate.adjustments.iter().for_each(|adjustment| view.what_if.add(adjustment));
            if !candidate.moves_work() {
                candidate.adjustments.iter().for_each(|adjustment| view.what_if_of_stages.add(adjustment));
            }
        }
        let earlier = candidates.len();
        for candidate in found {
            match candidates[..earlier].iter_mut().find(|known: &&mut Candidate| known.explains(&candidate)) {
                // All that a drift costs has been measured.
                Some(known) if known.drift.is_some() => {}
                Some(known) => known.adjustments.extend(candidate.adjustments),
                None => candidates.push(candidate),
            }
        }
    };
    let drifts = drift::drifts(&view);
    keep(&mut view, drifts);
    // First what sets ranks apart from their peers, then what sets steps apart from the steps around them.
    let amid_uneven_data = compute::slow_ranks_amid_uneven_data(&view);
    keep(&mut view, amid_uneven_data);
    let slow_ranks = compute::slow_ranks(&view);
    if !slow_ranks.is_empty() {
        keep(&mut view, slow_ranks);
        // A rank can have a second fault on top of the first.
        let on_top = compute::slow_ranks(&view);
        keep(&mut view, on_top);
    }
    let detectors: [fn(&JobView) -> Vec<Candidate>; 8] = [
        host::late_ranks,
        links::slow_groups,
        stages::slowing_stages,
        imbalance::uneven_data,
        stages::long_stages,
        starvation::starved_ranks,
        shifts::shifts,
        resumed::slower_than_before,
    ];
    for detector in detectors {
        let found = detector(&view);
        keep(&mut view, found);
    }
    let (found, blips) = spikes::spikes(&mut view);
    keep(&mut view, found);
    let found = outliers::outliers(&view);
    let is_known = |new: &Candidate| {
        candidates.iter().any(|known| known.is_lasting() && (known.fault, &known.ranks) == (new.fault, &new.ranks))
    };
    let found = Vec::from_iter(found.into_iter().filter(|new| !is_known(new)));
    candidates.extend(found);
    for candidate in &mut candidates {
        host::blame_the_device(&view, candidate);
        if view.rests_on_guessed_steps(candidate) || view.has_one_odd_step() {
            candidate.severity = Severity::Low;
        }
    }
    let candidates = candidate::merged(candidates, |a, b| a.fault == Fault::HotExperts && a.coincides_with(b));
    let candidates = candidate::merged(candidates, Candidate::goes_on_in);
    let mut candidates = candidate::without_symptoms(candidates);
    candidates.iter_mut().for_each(|candidate| imbalance::hand_over(&view, candidate));
    growth::measure(&view, &mut candidates);
    Detected {
        candidates,
        exclusions: view.exclusions,
        blips: if job.is_cut_into_windows() { Vec::new() } else { blips },
    }
}

/// A job under assessment.
struct JobView<'a> {
    job: &'a Job<'a>,
    replay: &'a Replay<'a>,
    exclusions: Vec<Option<Exclusion>>,
    /// The steps without an exclusion.
    judged: Vec<usize>,
    /// The median time of those.
    step_time: f64,
    /// For each step, where a log gives it. Only steps of one size have to take the same time.
    batch_sizes: Vec<Option<i64>>,
    transfers: transfers::Transfers,
    has_all_to_alls: bool,
    /// The adjustments of all candidates so far.
    what_if: WhatIf,
    /// Without those that only move work between the ranks of a stage, which has as much of it afterwards.
    what_if_of_stages: WhatIf,
}

impl<'a> JobView<'a> {
    fn new(job: &'a Job<'a>, replay: &'a Replay<'a>) -> Self {
        let exclusions = routine::exclusions(job, &replay.observed);
        let judged: Vec<usize> = (0..job.steps.len()).filter(|&step| exclusions[step].is_none()).collect();
        let step_time = stats::median(judged.iter().map(|&step| replay.observed[step]));
        Self {
            job,
            replay,
            exclusions,
            judged,
            step_time,
            batch_sizes: job.batch_sizes(),
            transfers: transfers::Transfers::new(job),
            has_all_to_alls: job.is_timed && job.ops.iter().any(|op| experts::is_all_to_all(job, op)),
            what_if: WhatIf::new(job, []),
            what_if_of_stages: WhatIf::new(job, []),
        }
    }

    fn judged_grid(&self, mut figure: impl FnMut(usize, usize) -> f64) -> Grid {
        let in_judged_step =
            |rank, step: usize| if self.exclusions[step].is_none() { figure(rank, step) } else { f64::NAN };
        Grid::from_fn(self.job.ranks.len(), self.job.steps.len(), in_judged_step)
    }

    /// The work of each rank in each judged step, without the faults found so far.
    fn work(&self) -> Grid {
        self.work_after(&self.what_if)
    }

    fn work_after(&self, what_if: &WhatIf) -> Grid {
        let total = match self.job.depth.sees_work() {
            true => self.job.grid(|cell| {
                Some(stats::sum(cell.work.iter().map(|share| share.time))).filter(|ns| *ns > 0.0).unwrap_or(f64::NAN)
            }),
            false => self.job.grid(|cell| cell.busy),
        };
        self.judged_grid(|rank, step| total[rank][step] * what_if.work_scale[rank][step])
    }

    /// Likewise the idle time.
    fn idle(&self) -> Grid {
        let idle = self.job.grid(|cell| cell.idle);
        self.judged_grid(|rank, step| idle[rank][step] - self.what_if.idle_cut[rank][step].min(idle[rank][step]))
    }

    /// Likewise the job's step times.
    fn step_times(&self) -> Vec<f64> {
        let times = self.replay.step_times(&self.what_if);
        std::iter::zip(times, &self.exclusions)
            .map(|(time, exclusion)| if exclusion.is_none() { time } else { f64::NAN })
            .collect()
    }

    /// Whether it has no culprit, and is held against so few inferred steps that those may be the odd ones.
    fn rests_on_guessed_steps(&self, candidate: &Candidate) -> bool {
        let others = self.judged.iter().filter(|step| candidate.steps.binary_search(step).is_err());
        let is_vague = candidate.compares_moments() && !candidate.is_against_peers && candidate.ranks.is_empty();
        self.job.step_source == StepSource::Repeats && is_vague && others.count() < 3
    }

    /// Whether all it has is one step, in which a rank may have warmed up, or been held up by its scheduler.
    fn has_one_odd_step(&self) -> bool {
        let is_the_jobs_first =
            self.job.steps == [0] && self.job.step_source == StepSource::Recorded && self.job.is_timed;
        is_the_jobs_first || (self.job.steps.len() == 1 && self.job.runs_on_cpus())
    }

    /// With few of the ranks seen, a difference between them says little about who holds the job up.
    fn sees_too_few_ranks(&self) -> bool {
        self.job.lacks_ranks() && 4 * self.job.ranks.len() < self.job.size()
    }
}

/// At most `count` of the items, evenly spaced, so that work for each suspect does not grow with the job.
fn sample(items: &[usize], count: usize) -> Vec<usize> {
    items.iter().copied().step_by(items.len().div_ceil(count).max(1)).collect()
}
