//! Waiting for a member that the recording lacks. Replayed as it was, it would hold on to a delay that was only passed on.

use crate::job::{Job, Op, group_by};
use crate::stats;

/// The operations that lack a partner, each with how long a transfer like it takes where none is lacking.
pub(super) fn transfers(job: &Job) -> Vec<(usize, f64)> {
    let members = |op: &Op| job.matched_ops(op).len().max(1);
    let kind = |op: &Op| (op.name, op.bytes, op.stream);
    let mut found = Vec::new();
    for alike in group_by(job.ops.iter().enumerate().map(|(index, op)| (kind(op), (index, op)))).into_values() {
        let whole = stats::mode(alike.iter().map(|(_, op)| members(op))).unwrap_or(0);
        let usual = stats::median(alike.iter().filter(|(_, op)| members(op) == whole).map(|(_, op)| job.transfer(op)));
        let is_lacking = |op: &Op| members(op) < whole && job.whole_match(op).is_none();
        found.extend(alike.iter().filter(|(_, op)| is_lacking(op)).map(|(index, _)| (*index, usual)));
    }
    found
}
