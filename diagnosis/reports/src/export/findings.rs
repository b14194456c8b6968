//! When each finding held.

use lagline_diagnosis::{Cause, Finding};

use super::Extent;
use super::timeline::Timeline;

impl Timeline {
    /// One extent for each run of shown steps that have the finding.
    pub(super) fn extents_of(&self, finding: &Finding) -> Vec<Extent> {
        if finding.cause == Cause::Hang {
            return vec![Extent { start: self.first_unfinished.unwrap_or(self.extent.start), end: self.extent.end }];
        }
        let Some(first) = finding.first_step else { return vec![self.extent] };
        let listed = foldhash::HashSet::from_iter(&finding.steps);
        let has = |step: &i64| match listed.is_empty() {
            true => (first..=finding.last_step.unwrap_or(i64::MAX)).contains(step),
            false => listed.contains(step),
        };
        let held = Vec::from_iter(self.steps.iter().filter(|(step, _)| has(step)));
        let runs = held.chunk_by(|a, b| a.0.checked_add(1) == Some(*b.0));
        runs.filter_map(|run| run.iter().map(|(_, extent)| **extent).reduce(Extent::union)).collect()
    }
}
