//! The rows of a rank's steps, made a few at a time. All at once they would take several times what its events did.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use super::account::Account;
use super::row::{ActivityRow, LOST_EVENTS, Part, Tally};
use super::steps::Step;
use crate::names::Names;
use crate::table::Text;

pub(super) struct PendingRows {
    pub(super) identity: ActivityRow,
    pub(super) is_timed: bool,
    /// The `name` of a step's first row.
    pub(super) step_name: Option<Text>,
    /// Each with whether it has lost events.
    pub(super) steps: VecDeque<(Step, Account, bool)>,
    /// What a log says of its steps besides their times, by step: when they began, and their counts.
    pub(super) moments: VecDeque<(i64, i64)>,
    pub(super) tallies: VecDeque<(i64, Tally, i64)>,
    /// The rows that follow those of the steps.
    pub(super) last_rows: Vec<ActivityRow>,
}

impl PendingRows {
    /// Appends whole steps until there are `enough` rows. Returns whether it has written all.
    pub(super) fn write(&mut self, enough: usize, names: &Names, rows: &mut Vec<ActivityRow>) -> bool {
        let mut keys = BTreeMap::<Tally, Text>::new();
        while rows.len() < enough {
            let row = |part, step| ActivityRow { step: Some(step), ..self.identity.with_part(part) };
            if let Some((step, account, has_lost_events)) = self.steps.pop_front() {
                let first_row = rows.len();
                account.write(&step, self.is_timed, &row(Part::Step, step.number), names, rows);
                rows[first_row].detail = has_lost_events.then(|| LOST_EVENTS.into());
                rows[first_row].name = self.step_name.clone();
            } else if let Some((step, start)) = self.moments.pop_front() {
                rows.push(ActivityRow { start_ns: Some(start), ..row(Part::Moment, step) });
            } else if let Some((step, key, count)) = self.tallies.pop_front() {
                let name = keys.entry(key).or_insert_with(|| key.as_str().into()).clone();
                rows.push(ActivityRow { name: Some(name), count: Some(count), ..row(Part::Tally, step) });
            } else {
                rows.append(&mut self.last_rows);
                return true;
            }
        }
        false
    }

    /// Drops the rows of other steps.
    pub(super) fn retain(&mut self, own: &RangeInclusive<i64>) {
        self.steps.retain(|(step, ..)| own.contains(&step.number));
        self.moments.retain(|(step, _)| own.contains(step));
        self.tallies.retain(|(step, ..)| own.contains(step));
    }
}
