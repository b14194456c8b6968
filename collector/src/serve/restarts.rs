//! Tells the runs of a name apart in raw events: a new one begins where a rank does a step again.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use arrow::array::{Array, Int64Array, RecordBatch};
use foldhash::HashMap;
use lagline_core::events::{Clock, Kind};
use lagline_core::{Result, columns};
use lagline_jobs::{self as jobs, FIRST_RUN, JobId};

use super::history;
use crate::runs::Runs;

/// A rank's rows may be this many steps behind its newest.
const DISORDER_STEPS: i64 = 1;
/// How many ranges of skipped steps are remembered for a rank. A row in one is late, and means no restart.
const MAX_GAPS: usize = 16;
/// A job that is silent for this long is dropped from memory, and read from the store if it returns.
const FORGET_AFTER: Duration = Duration::from_secs(600);

/// Rows that count steps each at their own pace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counter {
    HostSteps,
    DeviceSteps,
    /// These count only for a rank that has no rows of the kind `step`.
    OtherRows,
}

/// By rank and counter: steps, each with a moment of it.
type StepsOfJob = HashMap<(Option<i64>, Counter), Vec<(i64, Option<i64>)>>;

/// The steps in some rows, by job.
#[derive(Default)]
pub(super) struct Steps(HashMap<String, StepsOfJob>);

impl Steps {
    pub(super) fn of(events: &RecordBatch) -> Result<Self> {
        let (kinds, clocks) = (columns::texts(events, "kind")?, columns::texts(events, "clock")?);
        let [ranks, steps, starts] = ["rank", "step", "start_ns"].map(|name| columns::integers(events, name));
        let (ranks, steps, starts) = (ranks?, steps?, starts?);
        let get = |column: &Int64Array, row| column.is_valid(row).then(|| column.value(row));
        let is_step: Vec<bool> = kinds.dictionary().iter().map(|kind| kind == Some(Kind::Step.as_str())).collect();
        let counter = |row| match kinds.code(row).is_some_and(|code| is_step[code]) {
            true if clocks.get(row) == Some(Clock::Device.as_str()) => Counter::DeviceSteps,
            true => Counter::HostSteps,
            false => Counter::OtherRows,
        };
        let mut all = Self::default();
        for segment in jobs::segments(events)? {
            let (of_job, mut previous) = (all.0.entry(segment.job().name).or_default(), None);
            for row in segment.rows {
                let Some(step) = get(&steps, row) else { continue };
                let key = (get(&ranks, row), counter(row));
                if previous.replace((key, step)) != Some((key, step)) {
                    of_job.entry(key).or_default().push((step, get(&starts, row)));
                }
            }
        }
        Ok(all)
    }

    pub(super) fn extend(&mut self, other: Self) {
        for (job, counters) in other.0 {
            let known = self.0.entry(job).or_default();
            counters.into_iter().for_each(|(key, steps)| known.entry(key).or_default().extend(steps));
        }
    }
}

/// The steps that one counter of a rank has had.
struct Seen {
    first: i64,
    last: i64,
    gaps: VecDeque<Range<i64>>,
    latest_ns: Option<i64>,
}

impl Seen {
    fn add(&mut self, step: i64, start_ns: Option<i64>) {
        if step > self.last.saturating_add(1) {
            self.gaps.push_back(self.last + 1..step);
            self.gaps.drain(..self.gaps.len().saturating_sub(MAX_GAPS));
        }
        (self.first, self.last) = (self.first.min(step), self.last.max(step));
        self.latest_ns = self.latest_ns.max(start_ns);
    }

    /// Whether a row is of a later run, and not only late.
    fn is_repeated_by(&self, counter: Counter, step: i64, start_ns: Option<i64>) -> bool {
        let was_had = !self.gaps.iter().any(|gap| gap.contains(&step));
        let is_repeat = match start_ns.zip(self.latest_ns) {
            Some((start, latest)) if start > latest => true,
            Some(_) => was_had && step >= self.first && counter != Counter::OtherRows,
            None => was_had,
        };
        is_repeat && step < self.last.saturating_sub(DISORDER_STEPS)
    }
}

struct Job {
    run: i64,
    seen: HashMap<(Option<i64>, Counter), Seen>,
    /// The last step that the store had of each rank.
    stored: HashMap<Option<i64>, Seen>,
    silence: Duration,
}

impl Job {
    fn new(run: i64, last_steps: HashMap<Option<i64>, i64>) -> Self {
        let seen = |last| Seen { first: i64::MIN, last, gaps: VecDeque::new(), latest_ns: None };
        let stored = last_steps.into_iter().map(|(rank, last)| (rank, seen(last))).collect();
        Self { run, seen: HashMap::default(), stored, silence: Duration::ZERO }
    }

    fn is_restarted_by(&self, new: &StepsOfJob) -> bool {
        new.iter().any(|(&(rank, counter), steps)| {
            let has = |counter| self.seen.contains_key(&(rank, counter)) || new.contains_key(&(rank, counter));
            let counts = counter != Counter::OtherRows || !(has(Counter::HostSteps) || has(Counter::DeviceSteps));
            let seen = self.seen.get(&(rank, counter)).or(self.stored.get(&rank)).filter(|_| counts);
            seen.is_some_and(|seen| steps.iter().any(|&(step, start)| seen.is_repeated_by(counter, step, start)))
        })
    }
}

/// The run that each job is in.
pub(super) struct Restarts {
    runs: Runs,
    jobs: HashMap<String, Job>,
}

impl Restarts {
    pub(super) fn new(runs: Runs) -> Self {
        Self { runs, jobs: HashMap::default() }
    }

    /// Finds the runs of the jobs in `steps`. Returns the names of those whose earlier run is over.
    pub(super) async fn place(&mut self, steps: &Steps) -> Result<Vec<String>> {
        let mut restarted = Vec::new();
        for (name, new) in &steps.0 {
            if !self.jobs.contains_key(name) {
                self.read_store(name, recall).await?;
            }
            if self.jobs[name].is_restarted_by(new) {
                self.read_store(name, |runs, name| Ok(Job::new(runs.roster().begin(name)?, HashMap::default())))
                    .await?;
                restarted.push(name.clone());
            }
        }
        Ok(restarted)
    }

    async fn read_store(&mut self, name: &str, read: fn(&Runs, &str) -> Result<Job>) -> Result<()> {
        let (runs, owned) = (self.runs.clone(), name.to_owned());
        self.jobs.insert(name.into(), super::unblock(move || read(&runs, &owned)).await?);
        Ok(())
    }

    /// The same events in their runs. Their jobs have been [placed](Self::place).
    pub(super) fn number(&self, events: RecordBatch) -> Result<RecordBatch> {
        jobs::renumber(events, |segment| Ok(self.jobs.get(&segment.job().name).map_or(FIRST_RUN, |job| job.run)))
    }

    /// Call it once for a whole batch, since its rows may be in any order.
    pub(super) fn hear(&mut self, steps: Steps) {
        for (name, counters) in steps.0 {
            let Some(job) = self.jobs.get_mut(&name) else { continue };
            job.silence = Duration::ZERO;
            for (key, mut steps) in counters {
                steps.sort_unstable();
                let fresh = || Seen { first: steps[0].0, last: steps[0].0, gaps: VecDeque::new(), latest_ns: None };
                let seen = job.seen.entry(key).or_insert_with(fresh);
                steps.iter().for_each(|&(step, start_ns)| seen.add(step, start_ns));
            }
        }
    }

    pub(super) fn pass(&mut self, time: Duration) {
        self.jobs.values_mut().for_each(|job| job.silence += time);
        self.jobs.retain(|_, job| job.silence < FORGET_AFTER);
    }
}

/// The newest run of a job, as far as the store has it.
fn recall(runs: &Runs, name: &str) -> Result<Job> {
    let mut roster = runs.roster();
    let id = JobId::new(name, roster.resume(name)?);
    let mut last_steps = HashMap::default();
    history::replay(roster.snapshot(), &id, |batch| {
        let (ranks, steps) = (columns::integers(&batch, "rank")?, columns::integers(&batch, "step")?);
        last_steps.extend(ranks.iter().zip(&steps).filter_map(|(rank, step)| Some((rank, step?))));
        Ok(())
    })?;
    Ok(Job::new(id.run, last_steps))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_that_comes_again_is_a_restart_and_one_that_was_passed_over_is_late() {
        let mut seen = Seen { first: 10, last: 10, gaps: VecDeque::new(), latest_ns: None };
        (10..20).chain(25..30).for_each(|step| seen.add(step, Some(step)));
        let repeats = |step, start| seen.is_repeated_by(Counter::HostSteps, step, start);
        assert!(repeats(15, None) && repeats(15, Some(15)) && repeats(22, Some(99)) && repeats(0, Some(99)));
        assert!(!repeats(22, None) && !repeats(22, Some(22)) && !repeats(5, Some(5)) && !repeats(28, Some(99)));
        assert!(!seen.is_repeated_by(Counter::OtherRows, 15, Some(15)));
    }
}
