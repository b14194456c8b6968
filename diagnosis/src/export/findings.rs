//! When each finding held.

use std::collections::BTreeMap;

use super::Extent;
use super::timeline::Timeline;
use crate::{Cause, Finding};

impl Timeline {
    /// When each shown step was, on all ranks together.
    pub(super) fn step_extents(&self) -> BTreeMap<i64, Extent> {
        let mut steps = BTreeMap::<i64, Extent>::new();
        for rank in &self.ranks {
            for (number, extent) in rank.judged_steps() {
                steps.entry(number).and_modify(|all| *all = all.union(extent)).or_insert(extent);
            }
        }
        // The diagnosis passes over steps that were recorded in part.
        let mut others = BTreeMap::<i64, Extent>::new();
        for (rank, event) in self.ranks.iter().flat_map(|rank| rank.kept.events.iter().map(move |event| (rank, event)))
        {
            if let Some(number) = event.step.get().filter(|number| !steps.contains_key(number)) {
                let extent = rank.extent(event);
                others.entry(number).and_modify(|all| *all = all.union(extent)).or_insert(extent);
            }
        }
        steps.extend(others);
        steps
    }

    /// One extent for each run of shown steps that have the finding.
    pub(super) fn extents_of(&self, finding: &Finding, steps: &BTreeMap<i64, Extent>) -> Vec<Extent> {
        if finding.cause == Cause::Hang {
            return vec![Extent { start: self.first_unfinished().unwrap_or(self.extent.start), end: self.extent.end }];
        }
        let Some(first) = finding.first_step else { return vec![self.extent] };
        let listed = foldhash::HashSet::from_iter(&finding.steps);
        let has = |step: &i64| match listed.is_empty() {
            true => (first..=finding.last_step.unwrap_or(i64::MAX)).contains(step),
            false => listed.contains(step),
        };
        let held = Vec::from_iter(steps.iter().filter(|(step, _)| has(step)));
        let runs = held.chunk_by(|a, b| a.0.checked_add(1) == Some(*b.0));
        runs.filter_map(|run| run.iter().map(|(_, extent)| **extent).reduce(Extent::union)).collect()
    }

    fn first_unfinished(&self) -> Option<i64> {
        let starts = self.ranks.iter().flat_map(|rank| {
            let unfinished = rank.kept.events.iter().filter(|event| self.dictionary.label(event).state.is_some());
            unfinished.map(|event| rank.extent(event).start)
        });
        starts.min()
    }
}
