//! The rows of a rank's steps, made a few at a time. All at once they would take several times what its events did.

use super::account::Account;
use super::row::{ActivityRow, LOST_EVENTS};
use super::steps::Step;
use crate::names::Names;
use crate::table::Text;

pub(super) struct PendingRows {
    pub(super) identity: ActivityRow,
    pub(super) is_timed: bool,
    /// The `name` of a step's first row.
    pub(super) step_name: Option<Text>,
    /// Each with whether it has lost events.
    pub(super) steps: std::vec::IntoIter<(Step, Account, bool)>,
    /// The rows that follow those of the steps.
    pub(super) last_rows: Vec<ActivityRow>,
}

impl PendingRows {
    /// Appends whole steps until there are `enough` rows. Returns whether it has written all.
    pub(super) fn write(&mut self, enough: usize, names: &Names, rows: &mut Vec<ActivityRow>) -> bool {
        while rows.len() < enough {
            let Some((step, account, has_lost_events)) = self.steps.next() else {
                rows.append(&mut self.last_rows);
                return true;
            };
            let (identity, first_row) = (ActivityRow { step: Some(step.number), ..self.identity.clone() }, rows.len());
            account.write(&step, self.is_timed, &identity, names, rows);
            rows[first_row].detail = has_lost_events.then(|| LOST_EVENTS.into());
            rows[first_row].name = self.step_name.clone();
        }
        false
    }
}
