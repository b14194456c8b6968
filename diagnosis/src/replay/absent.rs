//! Waiting for ranks that were not recorded. Replayed as it was, it would hold on to a delay that they only passed on.

use crate::job::{Job, Op, group_by};
use crate::stats;

/// The operations that lack a partner, each with how long a transfer like it takes where none is lacking.
pub(super) fn transfers(job: &Job) -> Vec<(usize, f64)> {
    let members = |op: &Op| op.matched.map_or(1, |index| job.matches[index].ops.len());
    let transfer = |op: &Op| op.matched.map_or(op.duration, |index| job.matches[index].transfer);
    let kind = |op: &Op| (op.name, op.bytes, op.stream);
    let mut found = Vec::new();
    for alike in group_by(job.ops.iter().enumerate().map(|(index, op)| (kind(op), (index, op)))).into_values() {
        let whole = stats::mode(alike.iter().map(|(_, op)| members(op))).unwrap_or(0);
        let usual = stats::median(alike.iter().filter(|(_, op)| members(op) == whole).map(|(_, op)| transfer(op)));
        found.extend(alike.iter().filter(|(_, op)| members(op) < whole).map(|(index, _)| (*index, usual)));
    }
    found
}
