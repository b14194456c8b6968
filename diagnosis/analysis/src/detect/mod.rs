//! The detectors. Each one sees the job with the faults found so far taken out, so no symptom is reported twice.

mod batches;
mod blame;
mod breakdown;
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
mod signal;
mod spikes;
mod stages;
mod starvation;
mod suspects;
mod transfers;

pub(crate) use drift::with_drifts;
pub(crate) use outliers::{MIN_FINDING_SHARE, MIN_SUSPECT_SHARE};
pub(crate) use routine::{Excuse, usual_times};
pub(crate) use signal::{Fault, Signal, Weight};

use crate::activity::row::Marking;
use crate::job::{Grid, Job};
use crate::replay::{Remedy, Replay};
use crate::stats;

/// All that the detectors saw, whatever it costs.
pub(crate) struct Detected {
    pub(crate) signals: Vec<Signal>,
    /// For each step, why it is slow on purpose, if it is.
    pub(crate) excuses: Vec<Option<Excuse>>,
    /// Steps that were slow, but too little or too seldom to be told from noise.
    pub(crate) blips: Vec<usize>,
}

pub(crate) fn detect(job: &Job, replay: &Replay) -> Detected {
    let mut case = Case::new(job, replay);
    let mut signals: Vec<Signal> = Vec::new();
    let mut keep = |case: &mut Case, mut found: Vec<Signal>| {
        found.retain(|signal| !job.is_cut_into_windows() || !signal.compares_moments());
        for signal in &found {
            signal.fixes.iter().for_each(|fix| case.remedy.add(fix));
            if !signal.moves_work() {
                signal.fixes.iter().for_each(|fix| case.remedy_of_stages.add(fix));
            }
        }
        let earlier = signals.len();
        for signal in found {
            match signals[..earlier].iter_mut().find(|known: &&mut Signal| known.explains(&signal)) {
                // All that a drift costs has been measured.
                Some(known) if known.drift.is_some() => {}
                Some(known) => known.fixes.extend(signal.fixes),
                None => signals.push(signal),
            }
        }
    };
    let drifts = drift::drifts(&case);
    keep(&mut case, drifts);
    // First what sets ranks apart from their peers, then what sets steps apart from the steps around them.
    let amid_uneven_data = compute::slow_ranks_amid_uneven_data(&case);
    keep(&mut case, amid_uneven_data);
    let slow_ranks = compute::slow_ranks(&case);
    if !slow_ranks.is_empty() {
        keep(&mut case, slow_ranks);
        // A rank can have a second fault on top of the first.
        let on_top = compute::slow_ranks(&case);
        keep(&mut case, on_top);
    }
    let detectors: [fn(&Case) -> Vec<Signal>; 8] = [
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
        let found = detector(&case);
        keep(&mut case, found);
    }
    let (found, blips) = spikes::spikes(&mut case);
    keep(&mut case, found);
    let found = outliers::outliers(&case);
    let is_known = |new: &Signal| {
        signals.iter().any(|known| known.is_lasting() && (known.fault, &known.ranks) == (new.fault, &new.ranks))
    };
    let found = Vec::from_iter(found.into_iter().filter(|new| !is_known(new)));
    signals.extend(found);
    for signal in &mut signals {
        host::blame_the_device(&case, signal);
        if case.rests_on_guessed_steps(signal) || case.has_one_odd_step() {
            signal.weight = Weight::Slight;
        }
    }
    let signals = signal::merged(signals, |a, b| a.fault == Fault::HotExperts && a.coincides_with(b));
    let signals = signal::merged(signals, Signal::goes_on_in);
    let mut signals = signal::without_symptoms(signals);
    signals.iter_mut().for_each(|signal| imbalance::hand_over(&case, signal));
    growth::measure(&case, &mut signals);
    Detected { signals, excuses: case.excuses, blips: if job.is_cut_into_windows() { Vec::new() } else { blips } }
}

/// A job under examination.
struct Case<'a> {
    job: &'a Job<'a>,
    replay: &'a Replay<'a>,
    excuses: Vec<Option<Excuse>>,
    /// The steps without an excuse.
    judged: Vec<usize>,
    /// The median time of those.
    step_time: f64,
    /// For each step, where a log gives it. Only steps of one size have to take the same time.
    batch_sizes: Vec<Option<i64>>,
    transfers: transfers::Transfers,
    has_all_to_alls: bool,
    /// The fixes of all signals so far.
    remedy: Remedy,
    /// Without those that only move work between the ranks of a stage, which has as much of it afterwards.
    remedy_of_stages: Remedy,
}

impl<'a> Case<'a> {
    fn new(job: &'a Job<'a>, replay: &'a Replay<'a>) -> Self {
        let excuses = routine::excuses(job, &replay.observed);
        let judged: Vec<usize> = (0..job.steps.len()).filter(|&step| excuses[step].is_none()).collect();
        let step_time = stats::median(judged.iter().map(|&step| replay.observed[step]));
        Self {
            job,
            replay,
            excuses,
            judged,
            step_time,
            batch_sizes: job.batch_sizes(),
            transfers: transfers::Transfers::new(job),
            has_all_to_alls: job.is_timed && job.ops.iter().any(|op| experts::is_all_to_all(job, op)),
            remedy: Remedy::new(job, []),
            remedy_of_stages: Remedy::new(job, []),
        }
    }

    fn judged_grid(&self, mut figure: impl FnMut(usize, usize) -> f64) -> Grid {
        let in_judged_step =
            |rank, step: usize| if self.excuses[step].is_none() { figure(rank, step) } else { f64::NAN };
        Grid::from_fn(self.job.ranks.len(), self.job.steps.len(), in_judged_step)
    }

    /// The work of each rank in each judged step, without the faults found so far.
    fn work(&self) -> Grid {
        self.work_after(&self.remedy)
    }

    fn work_after(&self, remedy: &Remedy) -> Grid {
        let total = match self.job.depth.sees_work() {
            true => self.job.grid(|cell| {
                Some(stats::sum(cell.work.iter().map(|share| share.time))).filter(|ns| *ns > 0.0).unwrap_or(f64::NAN)
            }),
            false => self.job.grid(|cell| cell.busy),
        };
        self.judged_grid(|rank, step| total[rank][step] * remedy.work_scale[rank][step])
    }

    /// Likewise the idle time.
    fn idle(&self) -> Grid {
        let idle = self.job.grid(|cell| cell.idle);
        self.judged_grid(|rank, step| idle[rank][step] - self.remedy.idle_cut[rank][step].min(idle[rank][step]))
    }

    /// Likewise the job's step times.
    fn step_times(&self) -> Vec<f64> {
        let times = self.replay.step_times(&self.remedy);
        std::iter::zip(times, &self.excuses)
            .map(|(time, excuse)| if excuse.is_none() { time } else { f64::NAN })
            .collect()
    }

    /// Whether it has no culprit, and is held against so few inferred steps that those may be the odd ones.
    fn rests_on_guessed_steps(&self, signal: &Signal) -> bool {
        let others = self.judged.iter().filter(|step| signal.steps.binary_search(step).is_err());
        let is_vague = signal.compares_moments() && !signal.is_against_peers && signal.ranks.is_empty();
        self.job.marking == Marking::Repeats && is_vague && others.count() < 3
    }

    /// Whether all it has is one step, in which a rank may have warmed up, or been held up by its scheduler.
    fn has_one_odd_step(&self) -> bool {
        let is_the_jobs_first = self.job.steps == [0] && self.job.marking == Marking::Recorded && self.job.is_timed;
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
