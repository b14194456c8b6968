//! One job under watch: its latest steps, and when to look at them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use arrow::array::RecordBatch;
use lagline_core::Result;

use super::alert::Alert;
use super::faults::{Faults, Now};
use super::pace;
use super::sighting::Look;
use crate::activity::row::Marking;
use crate::hang::{self, Scenes};
use crate::job::{Front, Job, Loader};

/// How many of the latest steps are diagnosed.
pub(super) const WINDOW: usize = 32;
/// Fewer cannot tell warm-up from a fault.
const LEAST_STEPS: usize = 6;
/// The job's time that has to pass for each row that is looked at. It keeps the looking to a share of one core.
const NS_PER_ROW: f64 = 2000.0;
/// The steps around a fault's onset stay while it lasts: it is measured against them.
const KEPT_BEFORE_ONSET: usize = 12;
const KEPT_FROM_ONSET: usize = 3;
const MOST_ONSETS_KEPT: usize = 3;

pub(super) struct Running {
    name: String,
    loader: Loader,
    scenes: Scenes,
    faults: Faults,
    steps: Steps,
    is_streamed: bool,
    /// The last step of the same job, if that has ended before.
    ended_at: Option<Option<i64>>,
    /// The ranks that have said where they stand since the last step, and whether one has said so twice.
    standing: BTreeSet<i64>,
    has_stood_twice: bool,
    has_new_standing: bool,
}

/// The steps that are held.
#[derive(Default)]
struct Steps {
    latest: VecDeque<i64>,
    /// By the onset that they are around.
    kept: BTreeMap<i64, Vec<i64>>,
    count: usize,
    first: Option<i64>,
    are_windows: bool,
    now: Now,
    /// How many have come since the last look, and how long they took.
    unseen: (usize, f64),
    rows_at_last_look: usize,
}

impl Steps {
    /// Windows are numbered from the epoch, but told from the job's start.
    fn base(&self) -> i64 {
        self.first.filter(|_| self.are_windows).unwrap_or(0)
    }

    fn held(&self) -> Vec<i64> {
        Vec::from_iter(BTreeSet::from_iter(self.kept.values().flatten().chain(&self.latest).copied()))
    }

    fn keep_around(&mut self, onsets: impl Iterator<Item = i64>) {
        let (held, base) = (self.held(), self.base());
        let around = |onset: i64| {
            let place = held.partition_point(|step| *step < onset + base);
            let steps =
                || held[place.saturating_sub(KEPT_BEFORE_ONSET)..held.len().min(place + KEPT_FROM_ONSET)].to_vec();
            (onset, steps())
        };
        self.kept = onsets.take(MOST_ONSETS_KEPT).map(around).collect();
    }
}

impl Running {
    pub(super) fn new(name: &str, min_cost: f64, ended_at: Option<Option<i64>>) -> Self {
        let (loader, scenes, steps, standing) = Default::default();
        let (name, faults) = (name.into(), Faults::new(min_cost));
        let [is_streamed, has_stood_twice, has_new_standing] = [false; 3];
        Self { name, loader, scenes, faults, steps, is_streamed, ended_at, standing, has_stood_twice, has_new_standing }
    }

    pub(super) fn is_streamed(&self) -> bool {
        self.is_streamed
    }

    pub(super) fn bytes(&self) -> usize {
        self.loader.bytes()
    }

    pub(super) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        for rank in self.scenes.push(batch)? {
            self.has_stood_twice |= !self.standing.insert(rank);
            self.has_new_standing = true;
        }
        self.loader.push(batch)
    }

    /// Looks at the steps that have become whole. Returns whether the job has ended.
    pub(super) fn advance(&mut self, alerts: &mut Vec<Alert>) -> Result<bool> {
        let fronts = self.fronts();
        self.is_streamed |= fronts.iter().any(|front| front.is_streamed) || self.has_new_standing;
        let mut has_ended = fronts.iter().all(|front| front.has_ended);
        if let Some(lead) = fronts.iter().filter_map(|front| front.step).max().filter(|_| self.is_streamed) {
            let first = self.steps.first.or_else(|| self.loader.steps_between(i64::MIN, lead).first().copied());
            let step_ns = self.loader.length_and_end(lead).map_or(0.0, |(length, _)| length);
            let pace = pace::of(&fronts, first.unwrap_or(lead), step_ns);
            has_ended = pace.has_ended;
            pace.whole.map_or(Ok(()), |step| self.go_to(step, alerts))?;
        }
        if std::mem::take(&mut self.has_new_standing) {
            self.look_for_a_hang(self.has_stood_twice, alerts)?;
        }
        Ok(has_ended)
    }

    /// Closes all that is open. Returns the last step.
    pub(super) fn end(mut self, alerts: &mut Vec<Alert>) -> Result<Option<i64>> {
        if let Some(lead) = self.fronts().iter().filter_map(|front| front.step).max() {
            self.go_to(lead, alerts)?;
        }
        self.see_if_it_has_moved_on(alerts);
        if self.steps.count > 0 {
            self.look(false, alerts)?;
        }
        self.look_for_a_hang(true, alerts)?;
        self.faults.close_all(self.steps.now, alerts);
        Ok(self.steps.latest.back().copied().max(self.ended_at.flatten()))
    }

    /// Those that count their steps as the job does. Before its first step, that is in windows.
    fn fronts(&mut self) -> Vec<Front> {
        let mut fronts: Vec<Front> = self.loader.fronts().collect();
        let are_windows = fronts.iter().all(|front| front.is_windows || front.step.is_none());
        if are_windows != self.steps.are_windows && !(are_windows && self.steps.count > 0) {
            self.steps = Steps { are_windows, now: self.steps.now, ..Steps::default() };
        }
        let are_windows = self.steps.are_windows;
        fronts.iter_mut().filter(|front| front.is_windows != are_windows).for_each(|front| front.step = None);
        fronts
    }

    fn go_to(&mut self, bound: i64, alerts: &mut Vec<Alert>) -> Result<()> {
        let last = self.steps.latest.back().copied().max(self.ended_at.flatten()).unwrap_or(i64::MIN);
        let new = self.loader.steps_between(last, bound);
        for &step in &new {
            let Some((length, time_ns)) = self.loader.length_and_end(step) else { continue };
            let steps = &mut self.steps;
            steps.first.get_or_insert(step);
            steps.latest.push_back(step);
            steps.latest.drain(..steps.latest.len().saturating_sub(WINDOW));
            steps.count += 1;
            steps.unseen = (steps.unseen.0 + 1, steps.unseen.1 + length);
            let (count, elapsed) = (steps.now.count + 1, steps.now.elapsed + length);
            steps.now = Now { step: Some(step.saturating_sub(steps.base())), time_ns, count, elapsed };
            self.see_if_it_has_moved_on(alerts);
            let steps = &self.steps;
            let is_due = steps.unseen.1 >= NS_PER_ROW * steps.rows_at_last_look as f64 || steps.unseen.0 >= WINDOW / 2;
            if is_due && steps.count >= LEAST_STEPS {
                self.look(true, alerts)?;
            }
        }
        if !new.is_empty() {
            let (held, are_windows) = (self.steps.held(), self.steps.are_windows);
            self.loader.retain(are_windows, |step| step > bound || held.binary_search(&step).is_ok());
        }
        Ok(())
    }

    fn look(&mut self, is_running: bool, alerts: &mut Vec<Alert>) -> Result<()> {
        let steps = &mut self.steps;
        let mut job = Job { is_running, ..self.loader.view(&self.name, &steps.held())? };
        if job.marking == Marking::Windows {
            job.steps.iter_mut().for_each(|step| *step = step.saturating_sub(steps.base()));
        }
        steps.unseen = Default::default();
        steps.rows_at_last_look = job.ops.len() + job.cells().map(|cell| cell.rows()).sum::<usize>();
        self.faults.follow(Look::at(&job, steps.count <= WINDOW), steps.now, alerts);
        steps.keep_around(self.faults.onsets());
        Ok(())
    }

    fn see_if_it_has_moved_on(&mut self, alerts: &mut Vec<Alert>) {
        if !self.standing.is_empty() && self.scenes.view(&self.name).has_moved_on() {
            (self.standing, self.has_stood_twice) = Default::default();
            self.faults.move_on(self.steps.now, alerts);
        }
    }

    fn look_for_a_hang(&mut self, has_waited: bool, alerts: &mut Vec<Alert>) -> Result<()> {
        // The rows of a job that has ended may come again.
        if self.ended_at.is_some() && self.steps.count == 0 {
            return Ok(());
        }
        let scene = self.scenes.view(&self.name);
        let standstill = hang::standstill(&self.loader.view(&self.name, &[])?, &scene);
        if let Some(standstill) = standstill.filter(|standstill| standstill.is_certain || has_waited) {
            self.steps.now.time_ns = standstill.time_ns.or(self.steps.now.time_ns);
            self.faults.stand_still(standstill, self.steps.now, alerts);
        }
        Ok(())
    }
}
