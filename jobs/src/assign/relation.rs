//! Whether two captures can be of one job, and how closely they are linked.

use super::numbering::{is_pending, known_ranks};
use crate::capture::Capture;

pub(super) const SECOND: i64 = 1_000_000_000;
/// Ranks this far apart still count as overlapping: profilers start unevenly, and clocks differ.
const SLACK_NS: i64 = 30 * SECOND;
/// The same for different machines that recorded the very same steps, and for folders of dumps.
pub(super) const SKEW_NS: i64 = 15 * 60 * SECOND;
/// How many step lines may be missing between two parts of a log.
const MAX_LOST_LINES: i64 = 4;
/// The year 2000. An earlier time does not count from the epoch.
pub const EARLIEST_DATE_NS: i64 = 946_684_800 * SECOND;

/// Whether two captures cannot be of one job.
pub(super) fn clash(a: &Capture, b: &Capture) -> bool {
    if is_dump(a) || is_dump(b) {
        return is_dump(a) && is_dump(b) && a.ranks == b.ranks;
    }
    let are_other_processes = differ(&a.pid, &b.pid) || differ(&a.host, &b.host);
    let overlap_in_time = gap(a.time_ns, b.time_ns).map(|gap| gap < 0);
    // If processes that ran together claim the same rank, the claims are wrong. Without times and claims, processes
    // on different hosts are assumed to have run together.
    if is_pending(a) && is_pending(b) && are_other_processes {
        let may_be_peers = known_ranks(a).is_none() && differ(&a.host, &b.host);
        if overlap_in_time.unwrap_or(may_be_peers) {
            return false;
        }
    }
    if differ(&a.world_size, &b.world_size) {
        return true;
    }
    match (known_ranks(a), known_ranks(b)) {
        (a @ Some(_), b @ Some(_)) if gap(a, b) > Some(0) => false,
        (Some(_), Some(_)) if are_other_processes => true,
        // Processes that record no rank are peers if they ran together.
        (None, None) if are_other_processes => overlap_in_time.is_none(),
        (Some(_), None) | (None, Some(_)) => false,
        _ => match gap(a.steps, b.steps) {
            // A capture can end in a stub of the step with which the next begins.
            Some(0) if overlap_in_time == Some(false) => a.steps.map(|steps| steps.0) == b.steps.map(|steps| steps.0),
            Some(gap) => gap <= 0,
            None => overlap_in_time.unwrap_or(true),
        },
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Distance {
    SameProcess,
    Timed { gap_ns: i64, on_other_host: bool, between_starts_ns: u64 },
    Untimed { in_other_steps: bool },
}

/// What links two captures that do not clash, if anything does.
pub(super) fn distance(a: &Capture, b: &Capture, is_timed: bool) -> Option<Distance> {
    if is_dump(a) || is_dump(b) {
        return distance_of_dumps(a, b);
    }
    if a.pid.is_some() && (a.pid, &a.host, known_ranks(a)) == (b.pid, &b.host, known_ranks(b)) {
        return Some(Distance::SameProcess);
    }
    if a.log.is_some() && b.log.is_some() && !may_continue(a, b, is_timed) {
        return None;
    }
    if !is_timed {
        let are_alike = a.ranks.is_some() == b.ranks.is_some();
        return are_alike.then_some(Distance::Untimed { in_other_steps: a.steps != b.steps });
    }
    let on_other_host = differ(&a.host, &b.host);
    let slack = match (known_ranks(a), known_ranks(b)) {
        (None, None) if on_other_host && is_pending(a) && is_pending(b) => SLACK_NS,
        (None, _) | (_, None) if a.pid.is_some() || b.pid.is_some() => 0,
        _ if on_other_host && a.steps.is_some() && a.steps == b.steps => SKEW_NS,
        _ => SLACK_NS,
    };
    let gap_ns = gap(a.time_ns, b.time_ns)?.max(0);
    let between_starts_ns = a.time_ns?.0.abs_diff(b.time_ns?.0);
    (gap_ns <= slack).then_some(Distance::Timed { gap_ns, on_other_host, between_starts_ns })
}

/// Whether two logs can be parts of one that was rotated. Without dates, the steps of one go on where the other's end.
fn may_continue(a: &Capture, b: &Capture, is_timed: bool) -> bool {
    let slack = |capture: &Capture| {
        let (length, count) = (capture.steps?.1.saturating_sub(capture.steps?.0), capture.log?.timed_steps);
        // The lines of a log can be many steps apart, and a few are lost at a cut.
        (count > 1).then(|| (length / (count - 1)).saturating_mul(MAX_LOST_LINES).max(length / 10))
    };
    let are_near = |gap| is_timed || slack(a).max(slack(b)).is_none_or(|slack| gap <= slack);
    let have_other_ranks = gap(a.ranks, b.ranks) > Some(0);
    gap(a.steps, b.steps).is_some_and(|gap| have_other_ranks || are_near(gap))
}

pub(super) fn is_dump(capture: &Capture) -> bool {
    capture.dump_folder.is_some()
}

/// Nothing links a dump to another kind of input. Within a folder times do not count, as a rank that stopped has old
/// entries, or none.
fn distance_of_dumps(a: &Capture, b: &Capture) -> Option<Distance> {
    if a.dump_folder? == b.dump_folder? {
        return Some(Distance::SameProcess);
    }
    let gap_ns = gap(a.entries_ns, b.entries_ns)?.max(0);
    let between_starts_ns = a.entries_ns?.0.abs_diff(b.entries_ns?.0);
    (gap_ns <= SKEW_NS).then_some(Distance::Timed { gap_ns, on_other_host: false, between_starts_ns })
}

pub(super) fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_some() && b.is_some() && a != b
}

/// From the end of the earlier range to the start of the later; negative where they overlap.
pub(super) fn gap(a: Option<(i64, i64)>, b: Option<(i64, i64)>) -> Option<i64> {
    let (a, b) = a.zip(b)?;
    Some(a.0.max(b.0).saturating_sub(a.1.min(b.1)))
}
