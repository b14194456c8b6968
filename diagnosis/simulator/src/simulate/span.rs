//! What happened on a rank, before anything decides whether to record it.

use lagline_core::events::{Clock, Kind};

use super::Parallelism;
use super::model::Transfer;
use super::program::Channel;

/// A device stream or a host thread. Each does one thing at a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stream {
    Main,
    Compute,
    Group(Parallelism),
    World,
    Send { is_backward: bool },
    Receive { is_backward: bool },
}

impl Stream {
    pub(super) const COUNT: usize = 10;

    pub(super) fn index(self) -> usize {
        match self {
            Self::Main => 0,
            Self::Compute => 1,
            Self::Group(of) => 2 + of as usize,
            Self::World => 5,
            Self::Send { is_backward } => 6 + usize::from(is_backward),
            Self::Receive { is_backward } => 8 + usize::from(is_backward),
        }
    }
}

/// Times are nanoseconds since the job began.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) rank: usize,
    pub(super) stream: Stream,
    pub(super) microbatch: Option<usize>,
    pub(super) launch: Option<f64>,
    pub(super) start: f64,
    pub(super) end: f64,
    pub(super) what: What,
}

#[derive(Clone, Copy)]
pub(super) enum What {
    Step,
    /// A phase as a training loop's own timers see it.
    Phase(&'static str),
    /// What only a profiler sees.
    Detail(Kind, &'static str),
    Exchange(Exchange),
}

#[derive(Clone, Copy)]
pub(super) struct Exchange {
    pub(super) transfer: &'static Transfer,
    pub(super) comm: Comm,
    pub(super) seq: u64,
    pub(super) peer: Option<usize>,
    pub(super) bytes: f64,
}

/// A communicator, given one of its members.
#[derive(Clone, Copy)]
pub(super) enum Comm {
    World,
    Group(Parallelism),
    Channel(Channel),
}

impl Span {
    pub(super) fn new(rank: usize, stream: Stream, start: f64, end: f64, what: What) -> Self {
        Self { rank, stream, microbatch: None, launch: None, start, end, what }
    }

    pub(super) fn clock(&self, is_on_gpu: bool) -> Clock {
        if is_on_gpu && self.stream != Stream::Main { Clock::Device } else { Clock::Host }
    }
}

/// A rank's call of an operation that it cannot finish alone.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) rank: usize,
    pub(super) stream: Stream,
    pub(super) transfer: &'static Transfer,
    pub(super) microbatch: Option<usize>,
    pub(super) launch: f64,
    /// When its input is ready. Its stream may be busy for longer.
    pub(super) ready: f64,
}
