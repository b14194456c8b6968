//! Fits the alerts of a diagnosis that has begun anew to those that were told before the restart.

use std::collections::{HashMap, HashSet};

use lagline_diagnosis::{Alert, Cause, Change, Finding};

/// An open finding that the diagnosis has not found again this many steps after the restart is over.
const STEPS_TO_FIND_AGAIN: i64 = 50;

/// The findings of one job that has rows from before the restart.
pub(super) struct Sequel {
    /// The last alerts of the old findings that the new diagnosis has not found.
    unclaimed: Vec<Alert>,
    /// The last alert that was told, by the id that the new diagnosis has for its finding.
    told: HashMap<String, Alert>,
    ids: HashSet<String>,
    give_up_at: Option<i64>,
}

impl Sequel {
    pub(super) fn new(past: Vec<Alert>) -> Self {
        let ids = past.iter().map(|alert| alert.id.clone()).collect();
        Self { unclaimed: past, told: HashMap::new(), ids, give_up_at: None }
    }

    /// The alert under the id that its finding is known by, unless it is old news.
    pub(super) fn retell(&mut self, mut alert: Alert) -> Option<Alert> {
        let own_id = alert.id.clone();
        let Some(told) = self.told.remove(&own_id).or_else(|| self.claim(&alert)) else {
            alert.id = self.unused_id(alert.id);
            self.told.insert(own_id, alert.clone());
            return Some(alert);
        };
        let is_same = (told.finding.cause, &told.finding.ranks) == (alert.finding.cause, &alert.finding.ranks);
        let is_old = told.change == Change::Closed || alert.at_step < told.at_step;
        match alert.change {
            Change::Closed if is_old => self.unclaimed.push(told),
            Change::Closed => {
                alert.id = told.id;
                return Some(alert);
            }
            _ if is_old || is_same => drop(self.told.insert(own_id, told)),
            _ => {
                (alert.id, alert.change) = (told.id, Change::Updated);
                self.told.insert(own_id, alert.clone());
                return Some(alert);
            }
        }
        None
    }

    /// Whether old findings are waiting to be found again.
    pub(super) fn is_searching(&self) -> bool {
        self.unclaimed.iter().any(|old| old.change != Change::Closed)
    }

    /// Closes the old findings that the job has left behind by `step`.
    pub(super) fn reach(&mut self, step: i64) -> Vec<Alert> {
        if step < *self.give_up_at.get_or_insert(step.saturating_add(STEPS_TO_FIND_AGAIN)) {
            return Vec::new();
        }
        let close = |mut old: Alert| {
            (old.change, old.at_step, old.time_ns) = (Change::Closed, None, None);
            old
        };
        self.unclaimed.extract_if(.., |old| old.change != Change::Closed).map(close).collect()
    }

    fn claim(&mut self, alert: &Alert) -> Option<Alert> {
        let was_open_then = |old: &Alert| old.change != Change::Closed || alert.at_step <= old.at_step;
        let candidates = self.unclaimed.iter().enumerate();
        let candidates = candidates.filter(|(_, old)| was_open_then(old) && is_one_fault(&old.finding, &alert.finding));
        let (index, _) = candidates.min_by_key(|(_, old)| (old.finding.cause != alert.finding.cause, old.at_step))?;
        Some(self.unclaimed.remove(index))
    }

    fn unused_id(&mut self, wish: String) -> String {
        let numbers = (self.ids.len() + 1..).map(|number| number.to_string());
        let id = std::iter::once(wish).chain(numbers).find(|id| !self.ids.contains(id)).unwrap_or_default();
        self.ids.insert(id.clone());
        id
    }
}

/// A finding's cause and ranks can be corrected while it is open.
fn is_one_fault(old: &Finding, new: &Finding) -> bool {
    let share_a_rank = old.ranks == new.ranks || old.ranks.iter().any(|rank| new.ranks.contains(rank));
    share_a_rank && (old.cause == Cause::Hang) == (new.cause == Cause::Hang)
}
