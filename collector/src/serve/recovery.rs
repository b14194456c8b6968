//! After a server restart, matches the new diagnosis's alerts with the stored ones, so that findings keep their ids.

use std::collections::{HashMap, HashSet};

use lagline_diagnosis::{Alert, Cause, Change, Finding};

/// An open finding is closed if the diagnosis has not found it again this many steps after the restart.
const STEPS_TO_FIND_AGAIN: i64 = 50;

/// The findings of one job that has rows from before the restart.
pub(super) struct AlertRecovery {
    /// The last alerts of the old findings that the new diagnosis has not found.
    unclaimed: Vec<Alert>,
    /// The last alert that was published, by the id that the new diagnosis has for its finding.
    published: HashMap<String, Alert>,
    ids: HashSet<String>,
    is_replaying: bool,
    give_up_at: Option<i64>,
}

impl AlertRecovery {
    pub(super) fn new(past: Vec<Alert>) -> Self {
        let ids = past.iter().map(|alert| alert.id.clone()).collect();
        Self { unclaimed: past, published: HashMap::new(), ids, is_replaying: true, give_up_at: None }
    }

    /// The alert under its finding's published id. `None` if it was published before the restart.
    pub(super) fn reconcile(&mut self, mut alert: Alert) -> Option<Alert> {
        let own_id = alert.id.clone();
        let Some(published) = self.published.remove(&own_id).or_else(|| self.claim(&alert)) else {
            alert.id = self.unused_id(alert.id);
            self.published.insert(own_id, alert.clone());
            return Some(alert);
        };
        let is_same =
            (published.finding.cause, &published.finding.ranks) == (alert.finding.cause, &alert.finding.ranks);
        let is_old = published.change == Change::Closed || alert.at_step < published.at_step;
        match alert.change {
            Change::Closed if is_old => self.unclaimed.push(published),
            Change::Closed => {
                alert.id = published.id;
                return Some(alert);
            }
            _ if is_old || is_same => drop(self.published.insert(own_id, published)),
            _ => {
                (alert.id, alert.change) = (published.id, Change::Updated);
                self.published.insert(own_id, alert.clone());
                return Some(alert);
            }
        }
        None
    }

    /// From now on, the steps are new ones.
    pub(super) fn end_replay(&mut self) {
        self.is_replaying = false;
    }

    /// Closes the old findings that have not been found again by `step`.
    pub(super) fn reach(&mut self, step: i64) -> Vec<Alert> {
        if self.is_replaying || step < *self.give_up_at.get_or_insert(step.saturating_add(STEPS_TO_FIND_AGAIN)) {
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
        let numbered = (2..).map(|number| format!("{wish}-{number}"));
        let id = std::iter::once(wish.clone()).chain(numbered).find(|id| !self.ids.contains(id)).unwrap_or_default();
        self.ids.insert(id.clone());
        id
    }
}

/// A finding's cause and ranks can be corrected while it is open.
fn is_one_fault(old: &Finding, new: &Finding) -> bool {
    let share_a_rank = old.ranks == new.ranks || old.ranks.iter().any(|rank| new.ranks.contains(rank));
    share_a_rank && (old.cause == Cause::Hang) == (new.cause == Cause::Hang)
}

#[cfg(test)]
mod tests {
    use lagline_core::Pipeline;
    use lagline_diagnosis::{Activity, Watch};
    use lagline_simulator::simulate::{Fault, FaultKind, Simulate};

    use super::*;

    /// Makes alerts about one rank each, from a real one.
    async fn maker() -> impl Fn(Change, &str, i64, i64) -> Alert {
        let job = Simulate::new(1).data(2).steps(10).fault(Fault::new(FaultKind::Compute).ranks([1]).factor(2.0));
        let mut pipeline = Pipeline::new();
        let events = pipeline.source("job", job).unwrap();
        let activity = pipeline.operator("activity", &[events], Activity::default()).unwrap();
        let alerts = pipeline.operator("alerts", &[activity], Watch::default()).unwrap();
        let real = Alert::from_batch(&pipeline.collect(alerts).await.unwrap()[0]).unwrap().remove(0);
        move |change, id, rank, step| {
            let mut alert = real.clone();
            (alert.change, alert.id, alert.finding.ranks, alert.at_step) = (change, id.into(), vec![rank], Some(step));
            alert
        }
    }

    #[tokio::test]
    async fn an_alert_is_not_published_twice_and_a_new_fault_gets_a_new_id() {
        use Change::{Closed, Opened};
        let alert = maker().await;
        let mut recovery =
            AlertRecovery::new(vec![alert(Closed, "1", 5, 40), alert(Opened, "2", 6, 50), alert(Opened, "3", 7, 9)]);
        for old in [alert(Opened, "1", 5, 30), alert(Closed, "1", 5, 40), alert(Opened, "7", 6, 50)] {
            assert_eq!(recovery.reconcile(old), None);
        }
        recovery.end_replay();
        assert_eq!(recovery.reach(60), []);
        assert_eq!(recovery.reconcile(alert(Closed, "7", 6, 70)), Some(alert(Closed, "2", 6, 70)));
        assert_eq!(recovery.reconcile(alert(Opened, "3", 5, 80)), Some(alert(Opened, "3-2", 5, 80)));
        let never_found = recovery.reach(60 + STEPS_TO_FIND_AGAIN);
        assert_eq!(Vec::from_iter(never_found.iter().map(|it| (it.change, &*it.id))), [(Closed, "3")]);
    }
}
