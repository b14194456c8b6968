//! Ranks that are still in a collective which other members have finished.
//!
//! Members finish a collective together. After a device error, the recorder can no longer ask the GPU what has finished, so that
//! rank's dump shows work that its partners are long past. This needs no start events. But a running job looks similar
//! if one rank is dumped a moment before the rest.

use std::collections::BTreeSet;

use super::comm_state::{CommState, Op};
use super::waits::{Wait, Waits};
use crate::thresholds::model::Hang;
use crate::vocabulary::Role;

#[derive(Default)]
pub(super) struct Behind {
    pub(super) ranks: BTreeSet<i64>,
    /// The waits that show it.
    pub(super) waits: Vec<usize>,
    /// Whether it is more than an operation in flight: partners have [passed](is_passed) a rank, and now wait themselves.
    pub(super) is_sure: bool,
}

pub(super) fn find(comms: &CommState, waits: &Waits<'_>, limits: &Hang) -> Behind {
    let mut behind = Behind::default();
    // If a member never enqueued it, the others have not truly finished it, or did not need that member.
    let finished = waits.all.iter().enumerate().filter(|(_, wait)| !wait.finished.is_empty() && wait.absent.is_empty());
    for (index, wait) in finished {
        let passed: Vec<i64> = wait.waiting().into_iter().filter(|rank| is_passed(comms, wait, *rank)).collect();
        let do_partners_wait = wait.finished.iter().any(|(rank, _)| !comms.is_idle(*rank));
        // On a host, nothing shows whether a rank had only just finished something.
        behind.is_sure |= !passed.is_empty() && do_partners_wait && !wait.op().meaning.is(Role::HostCommunication);
        let ranks = if are_outliers(wait) { wait.waiting() } else { passed };
        behind.waits.extend((!ranks.is_empty()).then_some(index));
        behind.ranks.extend(ranks);
    }
    let members = comms.ranks.len() + comms.unrecorded().len();
    behind.is_sure &= behind.ranks.len() as f64 <= limits.max_behind_share * members as f64;
    behind
}

/// Whether a partner has also finished a later collective of the group, which needed this rank.
///
/// A group runs its collectives in order, so the rank's GPU did get through the first: it waits for no other rank there.
fn is_passed(comms: &CommState, wait: &Wait<'_>, rank: i64) -> bool {
    let member = comms.groups.get(&wait.op().comm).and_then(|group| group.members.get(&rank));
    let (Some(member), Some(state), Some(furthest)) = (member, comms.ranks.get(&rank), wait.furthest) else {
        return false;
    };
    let later = member.unfinished.range(..=furthest).filter(|(seq, _)| **seq > wait.op().seq);
    // A partner that finished more than the rank enqueued was dumped later.
    Some(furthest) <= member.last_recorded()
        && later.filter_map(|(_, place)| state.unfinished.get(*place)).any(Op::needs_all_members)
}

/// Whether the waiters are one rank or a minority, and nothing else explains their waiting.
fn are_outliers(wait: &Wait<'_>) -> bool {
    let are_few = wait.waiters.len() == 1 || wait.waiters.len() < wait.finished.len();
    // A broadcast finishes on its root, while a member that is busy elsewhere holds up those after it.
    are_few && wait.unknown.is_empty() && (wait.queued.is_empty() || wait.op().needs_all_members())
}
