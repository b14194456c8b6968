//! A rank's events, held compactly until the rank is whole.

use lagline_core::events::{Clock, Kind};

use crate::hang::Record;
use crate::names::Name;

/// Stands for a missing number, since an `Option` would double the size of a [`Span`].
pub(super) const NONE: i64 = i64::MIN;

pub(super) fn present(value: i64) -> Option<i64> {
    (value != NONE).then_some(value)
}

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: i64,
    pub(super) duration: i64,
    pub(super) launch: i64,
    pub(super) step: i64,
    pub(super) stream: i32,
    /// Negative where there is none.
    pub(super) microbatch: i32,
    pub(super) name: Name,
    pub(super) kind: Kind,
    pub(super) clock: Option<Clock>,
}

impl Span {
    pub(super) fn end(&self) -> i64 {
        self.start + self.duration
    }

    pub(super) fn is_on_host(&self) -> bool {
        self.clock == Some(Clock::Host) || self.kind == Kind::Host
    }

    /// When the host asked for it.
    pub(super) fn issued(&self) -> i64 {
        present(self.launch).unwrap_or(self.start)
    }
}

/// A collective, a send or a receive.
#[derive(Clone, Copy)]
pub(super) struct Exchange {
    pub(super) span: Span,
    pub(super) comm: Option<Name>,
    pub(super) seq: Option<i64>,
    pub(super) peer: Option<i64>,
    pub(super) bytes: Option<i64>,
}

#[derive(Default)]
pub(super) struct RankEvents {
    pub(super) world_size: Option<i64>,
    pub(super) host: Option<Name>,
    pub(super) device: Option<i64>,
    pub(super) stage: Option<i64>,
    /// The `member` rows with no communicator, by name and host.
    pub(super) labels: foldhash::HashSet<(Name, Option<Name>)>,
    pub(super) steps: Vec<Span>,
    /// The counts in the steps' `attrs`, by step and key.
    pub(super) tallies: Vec<(i64, &'static str, i64)>,
    /// Kernels, copies, phases and host functions.
    pub(super) spans: Vec<Span>,
    pub(super) exchanges: Vec<Exchange>,
    pub(super) progress: Record,
}

impl RankEvents {
    /// All but the steps.
    pub(super) fn contents(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().chain(self.exchanges.iter().map(|exchange| &exchange.span))
    }

    pub(super) fn contents_mut(&mut self) -> impl Iterator<Item = &mut Span> {
        self.spans.iter_mut().chain(self.exchanges.iter_mut().map(|exchange| &mut exchange.span))
    }
}
