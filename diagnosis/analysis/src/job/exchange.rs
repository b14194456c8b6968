//! Collectives, sends and receives: each rank's part, and the parts that belong together.

use crate::names::Name;

/// One rank's part in a collective, a send or a receive.
#[derive(Clone, Copy)]
pub(crate) struct Op {
    pub(crate) rank: usize,
    pub(crate) step: usize,
    pub(crate) name: Name,
    pub(crate) is_p2p: bool,
    pub(crate) start: f64,
    pub(crate) duration: f64,
    /// The part of its duration that no work hid.
    pub(crate) exposed: f64,
    /// Whether its rank alone could not tell if it held up the phase that it ran in.
    pub(crate) may_block: bool,
    pub(crate) stream: i32,
    pub(crate) comm: Option<Name>,
    pub(crate) seq: Option<i64>,
    pub(crate) peer: Option<i64>,
    pub(crate) bytes: Option<i64>,
    pub(crate) matched: Option<usize>,
}

/// The same exchange, as several ranks saw it.
pub(crate) struct Match {
    pub(crate) ops: Vec<usize>,
    /// The time that it took once all members had come: as a rule, the duration of the one who came last.
    pub(crate) transfer: f64,
    pub(crate) basis: Basis,
    /// Whether it has all its members. If not, `transfer` may hold the wait for a missing one.
    pub(crate) is_whole: bool,
}

/// What shows that the operations of a [`Match`] belong together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    /// Their communicator or peers, and their sequence numbers or order.
    Recorded,
    /// Only that they ended together.
    EndTime,
}

impl Op {
    pub(crate) fn end(&self) -> f64 {
        self.start + self.duration
    }
}
