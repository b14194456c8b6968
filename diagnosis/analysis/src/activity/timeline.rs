//! Divides a step into the rank's own time, busy or idle, and the time it was blocked in exchanges.

use lagline_core::events::Kind;

use super::intervals::{self, Interval};
use super::row::Depth;
use super::span::{RankEvents, Span, present};
use super::steps::Step;
use super::work;
use crate::names::{Name, Names};
use crate::thresholds::model::Reduction;

type Work<'a> = Interval<Option<&'a Span>>;

/// An interval of own time that holds no exchange's start.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) start: i64,
    pub(super) busy: i64,
    pub(super) idle: i64,
    /// The phase, where phases are the work; [`Name::BACKWARD`] in a backward pass, where operators are.
    pub(super) name: Option<Name>,
    pub(super) microbatch: i32,
}

impl Piece {
    fn end(&self) -> i64 {
        self.start + self.busy + self.idle
    }
}

pub(super) struct Timeline<'a> {
    events: &'a RankEvents,
    limits: &'a Reduction,
    depth: Depth,
    busy: Vec<Work<'a>>,
    backward: Vec<Interval>,
    /// When some exchange was under way, each moment given to one of them, by its index.
    exchanging: Vec<Interval<usize>>,
    exchange_starts: Vec<i64>,
    /// For each exchange, its time that no work hid.
    pub(super) exposed: Vec<i64>,
    /// All idle gaps so far in which the device had nothing to start, with the index of their step.
    pub(super) idle: Vec<Interval<usize>>,
    /// The idle time of the latest step that came after a launch, and so is the device's own.
    pub(super) queued: i64,
}

impl<'a> Timeline<'a> {
    pub(super) fn new(
        events: &'a RankEvents,
        work: Vec<Work<'a>>,
        depth: Depth,
        names: &Names,
        limits: &'a Reduction,
    ) -> Self {
        let spans = events.exchanges.iter().map(|exchange| &exchange.span);
        let of_span = |(index, span): (usize, &Span)| Interval { start: span.start, end: span.end(), owner: index };
        let mut exchanging = intervals::disjoint(spans.clone().enumerate().map(of_span).collect());
        for index in 1..exchanging.len() {
            let handover = events.exchanges[exchanging[index].owner].span.handover_ns(limits);
            if exchanging[index].start - exchanging[index - 1].end <= handover {
                exchanging[index].start = exchanging[index - 1].end;
            }
        }
        Self {
            events,
            limits,
            depth,
            busy: intervals::disjoint(work),
            backward: work::backward_passes(events, depth, names),
            exchanging,
            exchange_starts: spans.map(|span| span.start).collect(),
            exposed: vec![0; events.exchanges.len()],
            idle: Vec::new(),
            queued: 0,
        }
    }

    /// Call it for each step in order.
    pub(super) fn pieces(&mut self, index: usize, step: &Step) -> Vec<Piece> {
        let mut cutter = Cutter {
            pieces: Vec::new(),
            cuts: &self.exchange_starts,
            long_gap: ((step.end - step.start) as f64 * self.limits.long_gap_share) as i64,
        };
        let mut now = step.start;
        self.queued = 0;
        let last = Interval { start: step.end, end: step.end, owner: None };
        for work in intervals::within(&self.busy, step.start, step.end).chain([last]) {
            if self.is_launch_gap(now, work.start) {
                cutter.add_idle(now, work.start);
            } else if now < work.start {
                let blocked = intervals::within(&self.exchanging, now, work.start)
                    .inspect(|part| self.exposed[part.owner] += part.length());
                for gap in intervals::without(Interval { start: now, end: work.start, owner: index }, blocked) {
                    cutter.add_idle(gap.start, gap.end);
                    let exchange = || {
                        let next = self.exchange_starts.binary_search(&gap.end).ok()?;
                        Some(&self.events.exchanges[next].span)
                    };
                    let next = if gap.end == work.start { work.owner } else { exchange() };
                    let end = next.and_then(|next| launched(self.events, next, gap, self.limits)).unwrap_or(gap.end);
                    self.queued += gap.end - end;
                    self.idle.extend((gap.start < end).then_some(Interval { end, ..gap }));
                }
            }
            let phase = work.owner.filter(|_| self.depth.is_phases()).map(|span| span.name);
            let name = phase.or(intervals::within(&self.backward, work.start, work.end).next().map(|_| Name::BACKWARD));
            cutter.add_work(work.start, work.end, name, work.owner.map_or(-1, |span| span.microbatch));
            now = work.end;
        }
        cutter.pieces
    }

    /// Whether it is only the pause between two kernels, with an exchange running on beside them.
    fn is_launch_gap(&self, start: i64, end: i64) -> bool {
        let runs_on = || {
            intervals::within(&self.exchanging, start - 1, end + 1)
                .next()
                .is_some_and(|part| part.length() > end - start + 1)
        };
        start < end && end - start <= self.limits.device_handover_ns && self.depth == Depth::Kernels && runs_on()
    }

    /// The work that ends last before `moment`, and the work that begins first after it.
    pub(super) fn neighbours(&self, moment: i64) -> [Option<Name>; 2] {
        let next = self.busy.partition_point(|work| work.start <= moment);
        [next.wrapping_sub(1), next].map(|index| Some(self.busy.get(index)?.owner?.name))
    }
}

/// From when in the `gap` before it `work` was ready to start, if that was well before it did.
fn launched(events: &RankEvents, work: &Span, gap: Interval<usize>, limits: &Reduction) -> Option<i64> {
    let is_early = |moment: &i64| gap.end - gap.start.max(*moment) > limits.launch_latency_ns;
    let launch = present(work.launch).filter(|launch| is_early(launch) && work.kind != Kind::Phase)?;
    // The call that launches it may itself be slow.
    let call = events.starting_at(launch).filter(|span| span.is_on_host()).last();
    Some(call.map_or(launch, Span::end)).filter(is_early).map(|ready| ready.max(gap.start))
}

/// Joins intervals into pieces, and cuts them wherever an exchange starts.
struct Cutter<'a> {
    pieces: Vec<Piece>,
    cuts: &'a [i64],
    long_gap: i64,
}

impl Cutter<'_> {
    fn add_idle(&mut self, start: i64, end: i64) {
        let is_long = end - start >= self.long_gap;
        match self.open_piece(start).filter(|_| !is_long) {
            Some(piece) => piece.idle += end - start,
            None => self.pieces.push(Piece { start, busy: 0, idle: end - start, name: None, microbatch: -1 }),
        }
    }

    fn add_work(&mut self, mut start: i64, end: i64, name: Option<Name>, microbatch: i32) {
        while start < end {
            let next_cut = self.cuts.get(self.cuts.partition_point(|cut| *cut <= start));
            let until = next_cut.map_or(end, |cut| end.min(*cut));
            match self
                .open_piece(start)
                .filter(|piece| piece.busy == 0 || (piece.name, piece.microbatch) == (name, microbatch))
            {
                Some(piece) => *piece = Piece { busy: piece.busy + until - start, name, microbatch, ..*piece },
                None => self.pieces.push(Piece { start, busy: until - start, idle: 0, name, microbatch }),
            }
            start = until;
        }
    }

    /// The last piece, if time that begins at `moment` may be added to it.
    fn open_piece(&mut self, moment: i64) -> Option<&mut Piece> {
        let piece = self.pieces.last_mut()?;
        let is_long_gap = piece.busy == 0 && piece.idle >= self.long_gap;
        (piece.end() == moment && !is_long_gap && self.cuts.binary_search(&moment).is_err()).then_some(piece)
    }
}
