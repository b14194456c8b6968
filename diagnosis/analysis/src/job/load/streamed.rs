//! The steps of a running job. Their rows are numbered, since they may come twice, and in any order from a store.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Loader, RankRows};
use crate::activity::row::StepSource;
use crate::job::NamedTime;
use crate::names::Names;

/// More rows than any step has. It bounds what a wrong `place` can allocate.
const MAX_ROWS: i64 = 1 << 24;

/// Which rows of one rank's step have come.
#[derive(Clone, Default)]
pub(super) struct Received {
    places: Vec<u64>,
    count: i64,
    /// The step's first row tells the rest.
    pub(super) expected: Option<i64>,
    pub(super) is_window: bool,
    pub(super) is_timed: bool,
}

impl Received {
    /// Returns whether the row is new.
    pub(super) fn add(&mut self, place: i64) -> bool {
        if !(0..MAX_ROWS).contains(&place) {
            return false;
        }
        let (word, bit) = (place as usize / 64, 1 << (place % 64));
        self.places.resize(self.places.len().max(word + 1), 0);
        let is_new = self.places[word] & bit == 0;
        self.places[word] |= bit;
        self.count += i64::from(is_new);
        is_new
    }

    fn is_whole(&self) -> bool {
        self.expected == Some(self.count)
    }
}

/// How far one rank's rows have come.
#[derive(Clone, Copy)]
pub(crate) struct Front {
    /// Its last whole step.
    pub(crate) step: Option<i64>,
    pub(crate) is_windows: bool,
    pub(crate) is_streamed: bool,
    pub(crate) has_ended: bool,
    pub(crate) world_size: Option<i64>,
}

impl RankRows {
    /// Leaves the steps that can be compared, as if their rows had come once and in order.
    pub(super) fn settle(&mut self, names: &Names) {
        if self.received.is_empty() {
            return;
        }
        // What a job does before its first step has been cut into windows.
        let is_windows = self.step_source == Some(StepSource::Windows);
        let is_timed = self.received.values().any(|received| received.is_timed);
        let fits = |received: &Received| (received.is_window, received.is_timed) == (is_windows, is_timed);
        self.steps
            .retain(|step, _| self.received.get(step).is_none_or(|received| received.is_whole() && fits(received)));
        self.ops.sort_by_key(|(step, place, _)| (*step, *place));
        let longest_first = |a: &NamedTime, b: &NamedTime| {
            b.time.total_cmp(&a.time).then_with(|| names.text(a.name).cmp(names.text(b.name)))
        };
        for rank_step in self.steps.values_mut() {
            [&mut rank_step.work, &mut rank_step.stalls, &mut rank_step.auxiliary]
                .into_iter()
                .for_each(|list| list.sort_by(longest_first));
        }
        if let (Some(origin), Some(start)) = (self.origin, self.steps.values().next().map(|it| it.start)) {
            self.origin = Some(origin.wrapping_add(start as i64));
            super::shift(self, -start, true);
        }
    }

    fn is_whole(&self, step: i64) -> bool {
        self.received.get(&step).is_none_or(Received::is_whole)
    }

    fn front(&self) -> Front {
        let is_windows = self.step_source == Some(StepSource::Windows);
        let counts =
            |step: &i64| self.is_whole(*step) && self.received.get(step).is_none_or(|it| it.is_window == is_windows);
        Front {
            step: self.steps.keys().rev().copied().find(counts),
            is_windows,
            is_streamed: !self.received.is_empty(),
            has_ended: self.has_ended,
            world_size: self.world_size,
        }
    }

    /// Its rows in these steps, which are in order.
    pub(super) fn copy_of(&self, steps: &[i64]) -> Self {
        fn pick<T: Clone>(all: &BTreeMap<i64, T>, steps: &[i64]) -> BTreeMap<i64, T> {
            steps.iter().filter_map(|step| Some((*step, all.get(step)?.clone()))).collect()
        }
        Self {
            steps: pick(&self.steps, steps),
            received: pick(&self.received, steps),
            ops: self.ops.iter().filter(|(step, ..)| steps.binary_search(step).is_ok()).copied().collect(),
            labels: self.labels.clone(),
            ..*self
        }
    }
}

/// For a loader that is given one job only.
impl Loader {
    pub(crate) fn fronts(&self) -> impl Iterator<Item = Front> {
        self.ranks.values().map(RankRows::front)
    }

    /// The steps after `last` and up to `bound` that some rank has, in order.
    pub(crate) fn steps_between(&self, last: i64, bound: i64) -> Vec<i64> {
        let range = last.saturating_add(1).min(bound)..=bound;
        let steps = self.ranks.values().flat_map(|rank| rank.steps.range(range.clone()).map(|(step, _)| *step));
        steps.filter(|step| *step > last).sorted_unstable().dedup().collect()
    }

    /// How many of the job's own steps this one stands for.
    pub(crate) fn mean_of(&self, step: i64) -> i64 {
        self.ranks.values().find_map(|rank| rank.steps.get(&step)?.mean_of).unwrap_or(1)
    }

    /// The longest that a rank took over a step, and when it ended there.
    pub(crate) fn length_and_end(&self, step: i64) -> Option<(f64, Option<i64>)> {
        let of_rank = |rank: &RankRows| {
            let own = rank.steps.get(&step).filter(|_| rank.is_whole(step))?;
            let end = rank.origin.map(|origin| origin.wrapping_add(own.end() as i64));
            Some((own.length, end.or(own.moment.map(|moment| moment.saturating_add(own.length as i64)))))
        };
        self.ranks.values().filter_map(of_rank).max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// Forgets the other steps, and the windows of a job that has gone over to steps.
    pub(crate) fn retain(&mut self, keeps_windows: bool, is_kept: impl Fn(i64) -> bool) {
        self.rows = 0;
        for rank in self.ranks.values_mut() {
            let is_of_its_kind = |step: &i64| keeps_windows || rank.received.get(step).is_none_or(|it| !it.is_window);
            // A silent rank's last step shows how far it has come.
            let last = rank.front().step;
            rank.steps.retain(|step, _| (is_kept(*step) || Some(*step) == last) && is_of_its_kind(step));
            rank.received.retain(|step, _| rank.steps.contains_key(step));
            rank.ops.retain(|(step, ..)| rank.steps.contains_key(step));
            self.rows += rank.ops.len() + rank.steps.values().map(|it| it.rows()).sum::<usize>();
        }
    }
}
