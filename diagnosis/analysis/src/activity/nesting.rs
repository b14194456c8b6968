//! Timers with no start times may hold each other. Their names and their sums show which do.

use crate::names::{Name, Names};

/// Comparing each name with each is for the handful of timers that a log prints.
const MAX_TIMERS: usize = 64;

/// Leaves each of a step's `work` timers only its own time. `others` are its exchanges and overhead.
pub(super) fn own_times(work: &mut [(Name, i64)], others: &[(Name, i64)], names: &Names, leeway: f64) {
    if work.len() + others.len() > MAX_TIMERS {
        return;
    }
    let all = [&*work, others].concat();
    let passes = |name: Name| (names.meaning(name).is_forward, names.meaning(name).is_backward);
    let times_each_pass = [(true, false), (false, true)].map(|pass| work.iter().any(|(name, _)| passes(*name) == pass));
    for (name, time) in work {
        let parts = || all.iter().filter(|(part, _)| is_part_of(names.text(*part), names.text(*name)));
        let is_direct =
            |(part, _): &&(Name, i64)| !parts().any(|(outer, _)| is_part_of(names.text(*part), names.text(*outer)));
        let in_parts = parts().filter(is_direct).fold(0i64, |sum, (_, time)| sum.saturating_add(*time));
        if passes(*name) == (true, true) && times_each_pass == [true; 2] {
            *time = 0;
        } else if in_parts as f64 <= leeway * *time as f64 {
            *time = (*time - in_parts).max(0);
        }
    }
}

/// As `optimizer-inner-step` is of `optimizer`, and `bwd_allreduce` of `bwd`.
fn is_part_of(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with(['-', '_', '/', '.', ':', ' ']))
}

/// Cuts `work` down to the `room` that a step's overhead leaves. A loader's timer is often inside the forward pass's.
pub(super) fn fit(work: &mut [(Name, i64)], overhead: i64, room: i64, names: &Names, leeway: f64) {
    let total = |work: &[(Name, i64)]| work.iter().fold(0i64, |sum, (_, time)| sum.saturating_add(*time));
    if total(work) as f64 <= leeway * room as f64 {
        return;
    }
    let forward = work.iter_mut().filter(|(name, _)| names.meaning(*name).is_forward).max_by_key(|(_, time)| *time);
    forward.into_iter().filter(|(_, time)| *time >= overhead).for_each(|(_, time)| *time -= overhead);
    let scale = room as f64 / total(work).max(1) as f64;
    if leeway * scale < 1.0 {
        work.iter_mut().for_each(|(_, time)| *time = (*time as f64 * scale) as i64);
    }
}
