//! Which track a slice goes on. A viewer drops or garbles slices that overlap without nesting.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;

use lagline_core::events::{Clock, Kind};

use super::Extent;
use super::kept::Label;

/// So many of a lane's tracks are searched for a slice to nest in. The others hold one slice at a time.
const NESTING_TRACKS: usize = 8;
/// Some viewers count depth in one byte.
const MAX_DEPTH: usize = 250;

/// Events that belong together, in the order in which they are shown. A lane has one track, unless they overlap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    Steps,
    Host { thread: Option<i64>, part: Part },
    Device { device: Option<i64>, stream: Option<i64>, part: Part },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Phases,
    Work,
    Exchanges,
}

impl Lane {
    pub(super) fn of(label: &Label) -> Self {
        let on_device = |part| Self::Device { device: label.device, stream: label.stream, part };
        let on_host = |part| Self::Host { thread: label.stream, part };
        match (label.kind, label.clock) {
            (Kind::Step | Kind::Phase, Some(Clock::Device)) => on_device(Part::Phases),
            (Kind::Step, _) => Self::Steps,
            (Kind::Collective | Kind::P2p, Some(Clock::Host)) => on_host(Part::Exchanges),
            (Kind::Collective | Kind::P2p, _) if label.stream.is_none() => on_device(Part::Exchanges),
            (Kind::Host | Kind::Phase, _) | (_, Some(Clock::Host)) => on_host(Part::Work),
            _ => on_device(Part::Work),
        }
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = match *self {
            Self::Steps => return f.write_str("steps"),
            Self::Host { thread, part } => {
                f.write_str("CPU")?;
                thread.iter().try_for_each(|thread| write!(f, " thread {thread}"))?;
                part
            }
            Self::Device { device, stream, part } => {
                f.write_str("GPU")?;
                device.iter().try_for_each(|device| write!(f, " {device}"))?;
                stream.iter().try_for_each(|stream| write!(f, " stream {stream}"))?;
                part
            }
        };
        f.write_str(match part {
            Part::Phases => ", phases",
            Part::Work => "",
            Part::Exchanges => ", communication",
        })
    }
}

/// Deals the slices of one lane out to tracks. They have to come by start, and the longest first.
#[derive(Default)]
pub(super) struct Nester {
    /// For each track, the slices that are open: their ends, and whether others may lie in them.
    stacks: Vec<Vec<(i64, bool)>>,
    /// The further tracks, by when they are free.
    flat: BinaryHeap<Reverse<(i64, usize)>>,
}

impl Nester {
    /// The first track with room. Tracks count from 0, and none is skipped.
    pub(super) fn place(&mut self, slice: Extent, may_hold: bool) -> usize {
        for track in 0..NESTING_TRACKS {
            self.stacks.resize(self.stacks.len().max(track + 1), Vec::new());
            let open = &mut self.stacks[track];
            while open.pop_if(|(end, _)| *end <= slice.start).is_some() {}
            if open.len() < MAX_DEPTH && open.last().is_none_or(|(end, may_hold)| *may_hold && slice.end <= *end) {
                open.push((slice.end, may_hold));
                return track;
            }
        }
        let is_free = self.flat.peek().is_some_and(|Reverse((end, _))| *end <= slice.start);
        let free = if is_free { self.flat.pop() } else { None };
        let track = free.map_or(NESTING_TRACKS + self.flat.len(), |Reverse((_, track))| track);
        self.flat.push(Reverse((slice.end, track)));
        track
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tracks(slices: impl IntoIterator<Item = (i64, i64, bool)>) -> Vec<usize> {
        let mut nester = Nester::default();
        slices.into_iter().map(|(start, end, may_hold)| nester.place(Extent { start, end }, may_hold)).collect()
    }

    #[test]
    fn only_what_cannot_nest_overflows() {
        assert_eq!(
            tracks([(0, 10, true), (0, 4, true), (4, 10, true), (8, 12, true), (10, 20, true)]),
            [0, 0, 0, 1, 0]
        );
        assert_eq!(tracks([(0, 10, false), (2, 4, true)]), [0, 1]);
    }

    #[test]
    fn a_staircase_takes_as_many_tracks_as_it_is_wide() {
        let found = tracks((0..100).map(|start| (start, start + 20, true)));
        assert_eq!(found, Vec::from_iter((0..100).map(|slice| slice % 20)));
    }
}
