//! The query that shows a finding's evidence.

use itertools::Itertools;

use super::finding::Subject;
use crate::detect::Fault;
use crate::report::Pattern;

/// More steps than this are given as a range, to keep the query readable.
const MAX_LISTED_STEPS: usize = 20;

impl Subject<'_> {
    pub(super) fn query(&self) -> String {
        let job = self.job.id.condition();
        if let Some(query) = self.resumption_query().or_else(|| self.drift_query(&job)) {
            return query;
        }
        let ms = |columns: &[&str], total: &str| {
            columns.iter().map(|column| format!("round({total}({column}_ns) / 1e6, 3) AS {column}_ms")).join(", ")
        };
        let (steps, is_against_peers) = (self.steps_condition(), self.candidate.is_against_peers);
        let by_rank = |key: &str, first: &str| {
            let columns = ms(&["busy", "idle", "wait"], "avg");
            format!(
                "SELECT {key}, {columns} FROM step_profiles WHERE {job}{steps} GROUP BY {key} ORDER BY {first}_ms DESC"
            )
        };
        match self.candidate.fault {
            Fault::LongStage => by_rank("stage", "busy"),
            Fault::UnevenData => format!(
                "SELECT step, stage, {}, round(max(busy_ns) / 1e6, 3) AS slowest_ms, first_value(rank ORDER BY busy_ns DESC) AS \
                 slowest_rank FROM step_profiles WHERE {job} GROUP BY step, stage ORDER BY step, stage",
                ms(&["busy"], "avg")
            ),
            Fault::SlowTransfer if is_against_peers => format!(
                "SELECT name, rank, {} FROM collectives WHERE {job}{steps} GROUP BY name, rank ORDER BY transfer_ms DESC",
                ms(&["transfer", "wait"], "avg")
            ),
            Fault::LateHost | Fault::LateDevice if is_against_peers => by_rank("rank", "idle"),
            _ if is_against_peers => by_rank("rank", "busy"),
            _ => format!(
                "SELECT step, {} FROM step_profiles WHERE {job}{} GROUP BY step ORDER BY step",
                ms(&["step", "busy", "idle", "transfer"], "max"),
                self.surroundings_condition()
            ),
        }
    }

    fn steps_condition(&self) -> String {
        let steps = self.job.step_numbers(&self.candidate.steps);
        match (steps.first(), steps.last()) {
            _ if self.candidate.pattern == Pattern::Intermittent && steps.len() <= MAX_LISTED_STEPS => among(&steps),
            (Some(first), Some(last)) if steps.len() < self.job.steps.len() => {
                format!(" AND step BETWEEN {first} AND {last}")
            }
            _ => String::new(),
        }
    }

    /// The slow steps with some normal ones beside them.
    fn surroundings_condition(&self) -> String {
        let (starts, reach) = match self.candidate.pattern {
            Pattern::Persistent | Pattern::Drift => return String::new(),
            Pattern::Onset => (1, 5),
            Pattern::Intermittent => (MAX_LISTED_STEPS / 3, 1),
        };
        let around = |&step: &usize| step.saturating_sub(reach)..self.job.steps.len().min(step + reach + 1);
        let steps = self.candidate.steps.iter().take(starts).flat_map(around).sorted_unstable().dedup().collect_vec();
        among(&self.job.step_numbers(&steps))
    }
}

fn among(steps: &[i64]) -> String {
    format!(" AND step IN ({})", steps.iter().join(", "))
}
