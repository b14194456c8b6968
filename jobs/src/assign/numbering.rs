//! Gives ranks to processes whose files do not record them, or not for certain, once their job is known.
//!
//! Until then such a capture's `ranks` lie far below zero, where no recorded rank does. They never leave the source.

use std::collections::{BTreeMap, HashMap};

use crate::capture::Capture;
use crate::id::JobId;

const PENDING: i64 = i64::MIN;
/// No job has more ranks, and no host more devices.
pub const MAX_RANKS: i64 = 1 << 24;

/// Asks for `count` ranks. They are given out in the order of hosts, then of `first_device`, then of processes.
pub fn request(capture: &mut Capture, count: i64, first_device: i64) {
    claim(capture, count, first_device, 0);
    capture.world_size = None;
}

/// Asks for `count` ranks from `first` on. It gets them unless the job's other processes disprove its claim.
pub fn claim(capture: &mut Capture, count: i64, first: i64, world_size: i64) {
    let first = PENDING + first.clamp(0, MAX_RANKS);
    (capture.ranks, capture.world_size) = (Some((first, first + count.clamp(1, MAX_RANKS) - 1)), Some(world_size));
}

pub(super) fn is_pending(capture: &Capture) -> bool {
    capture.ranks.is_some_and(|(_, high)| high <= PENDING + 2 * MAX_RANKS) && asked(capture).0 >= 0
}

/// Its ranks, recorded or claimed.
pub(super) fn known_ranks(capture: &Capture) -> Option<(i64, i64)> {
    if is_pending(capture) { capture.world_size.map(|_| asked(capture)) } else { capture.ranks }
}

fn asked(capture: &Capture) -> (i64, i64) {
    capture.ranks.map_or((0, 0), |(low, high)| (low.wrapping_sub(PENDING), high.wrapping_sub(PENDING)))
}

pub(super) fn settle(captures: Vec<&mut Capture>, stored: &[Capture]) {
    let (pending, numbered): (Vec<_>, Vec<_>) = captures.into_iter().partition(|capture| is_pending(capture));
    let mut jobs = HashMap::<JobId, (Vec<&mut Capture>, Vec<&Capture>)>::new();
    pending.into_iter().for_each(|capture| jobs.entry(capture.id()).or_default().0.push(capture));
    for capture in numbered.iter().map(|capture| &**capture).chain(stored) {
        if let Some(job) = jobs.get_mut(&capture.id()) {
            job.1.push(capture);
        }
    }
    jobs.into_values().for_each(|(pending, numbered)| settle_job(pending, &numbered));
}

/// A host, a process on it, and how many ranks that has, less one.
type Process = (Option<String>, Option<i64>, i64);

fn process(capture: &Capture) -> Process {
    (capture.host.clone(), capture.pid, capture.ranks.map_or(0, |(low, high)| high.saturating_sub(low)))
}

fn settle_job(mut pending: Vec<&mut Capture>, numbered: &[&Capture]) {
    let mut given: HashMap<Process, i64> = numbered.iter().filter_map(|c| Some((process(c), c.ranks?.0))).collect();
    // Only the largest group can be the whole job.
    let size = pending.iter().filter_map(|capture| capture.world_size).max();
    let claims = pending.iter().filter(|capture| size.is_some() && capture.world_size == size);
    let claims: HashMap<Process, i64> = claims.map(|capture| (process(capture), asked(capture).0)).collect();
    let mut ranges: Vec<(i64, i64)> = claims.iter().map(|(process, first)| (*first, first + process.2)).collect();
    ranges.sort_unstable();
    let claims_hold = ranges.windows(2).all(|pair| pair[0].1 < pair[1].0);
    if claims_hold {
        given.extend(claims);
    }

    let mut taken: BTreeMap<i64, i64> = given.iter().map(|(p, first)| (*first, first.saturating_add(p.2))).collect();
    pending.sort_by_cached_key(|c| (c.host.as_deref().map(natural), c.world_size.is_none().then(|| asked(c)), c.pid));
    let (mut next, mut last) = (0_i64, 0);
    for capture in &mut pending {
        let more = process(capture).2;
        let first = *given.entry(process(capture)).or_insert_with(|| {
            while let Some(range) = taken.first_entry().filter(|range| *range.key() <= next.saturating_add(more)) {
                next = next.max(range.remove().saturating_add(1));
            }
            let first = next;
            next = next.saturating_add(more + 1);
            first
        });
        capture.ranks = Some((first, first.saturating_add(more)));
        last = last.max(first.saturating_add(more));
    }
    pending.iter_mut().for_each(|capture| capture.world_size = size.filter(|size| claims_hold && last < *size));
}

/// A key by which `node9` comes before `node10`.
pub fn natural(host: &str) -> Vec<(usize, Vec<u8>)> {
    natural_parts(host).map(|(digits, part)| (digits, part.to_vec())).collect()
}

/// The parts of [`natural`]'s key, to compare without allocating.
pub(crate) fn natural_parts(name: &str) -> impl Iterator<Item = (usize, &[u8])> {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    parts.map(|part| (if part[0].is_ascii_digit() { part.len() } else { 0 }, part))
}
