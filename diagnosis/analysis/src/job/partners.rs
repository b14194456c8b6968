//! Who exchanges with whom, where no group or peer was recorded.
//!
//! Groups in lockstep end so nearly together that one exchange cannot tell them apart, but many can: a stream keeps
//! to its partners, so theirs are the ends that come closest to its own most often.

use super::{Job, OrderedMap, group_by};
use crate::groups::connected;

/// How many ends on either side of an operation's own are looked at.
const NEIGHBOURS: usize = 4;

/// Splits `ops` into sets that exchange only among themselves. They must be sorted by end, and stay so.
pub(super) fn sets(job: &Job, ops: &[usize]) -> Vec<Vec<usize>> {
    let (mut lanes, limits) = (OrderedMap::default(), &job.thresholds.matching);
    let lane = |&op: &usize| lanes.insert_full((job.ops[op].rank, job.ops[op].stream, job.ops[op].name), ()).0;
    let lane_of: Vec<usize> = ops.iter().map(lane).collect();

    let mut meetings: OrderedMap<(usize, usize), f64> = OrderedMap::default();
    for (own, other) in (0..ops.len()).filter_map(|own| Some((own, closest(job, ops, own)?))) {
        let (own, other) = (lane_of[own], lane_of[other]);
        *meetings.entry((own.min(other), own.max(other))).or_default() += 0.5;
    }
    let mut most = vec![0.0_f64; lanes.len()];
    for (&(a, b), &count) in &meetings {
        (most[a], most[b]) = (most[a].max(count), most[b].max(count));
    }
    let are_partners = |&(&(a, b), &count): &(&(usize, usize), &f64)| {
        let most = most[a].max(most[b]);
        count >= limits.min_partner_share * most || most - count <= limits.partner_sigmas * (most + count).sqrt()
    };
    let set_of = connected(lanes.len(), meetings.iter().filter(are_partners).map(|(pair, _)| *pair));
    group_by(std::iter::zip(lane_of, ops).map(|(lane, &op)| (set_of[lane], op))).into_values().collect()
}

/// The place in `ops` of the operation on another rank that ends closest to the one at `place`.
fn closest(job: &Job, ops: &[usize], place: usize) -> Option<usize> {
    let own = &job.ops[ops[place]];
    let distance = |other: usize| (job.ops[ops[other]].end() - own.end()).abs();
    (place.saturating_sub(NEIGHBOURS)..ops.len().min(place + NEIGHBOURS + 1))
        .filter(|&other| job.ops[ops[other]].rank != own.rank && job.overlap(&[ops[place], ops[other]]))
        .min_by(|&a, &b| distance(a).total_cmp(&distance(b)))
}
