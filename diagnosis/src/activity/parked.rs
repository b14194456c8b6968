//! A rank's events on disk, while they wait for the rank to be whole.

use std::ops::Range;

use lagline_core::Result;
use lagline_core::events::{Clock, Kind};
use serde::{Deserialize, Serialize};

use super::span::{Exchange, NONE, Overlap, RankEvents, Span, present};
use crate::names::Name;
use crate::spill::{self, Spill};

const CLOCKS: [Option<Clock>; 3] = [None, Some(Clock::Host), Some(Clock::Device)];

#[derive(Default)]
pub(super) struct Parked(Vec<Range<u64>>);

#[derive(Serialize, Deserialize)]
struct Packed {
    /// Start, launch and step.
    moments: [Option<i64>; 3],
    duration: i64,
    stream: i32,
    microbatch: i32,
    name: Name,
    kind: usize,
    clock: usize,
    /// The communicator; and the sequence number, the peer and the bytes.
    exchange: Option<(Option<Name>, [Option<i64>; 3])>,
}

impl Parked {
    pub(super) fn add(&mut self, events: &mut RankEvents, spill: &mut Spill) -> Result<()> {
        let (mut bytes, take) = (Vec::new(), std::mem::take::<Vec<Span>>);
        for span in take(&mut events.steps).into_iter().chain(take(&mut events.spans)) {
            spill::encode(&Packed::new(span), &mut bytes)?;
        }
        for Exchange { span, comm, seq, peer, bytes: size, .. } in std::mem::take(&mut events.exchanges) {
            spill::encode(&Packed { exchange: Some((comm, [seq, peer, size])), ..Packed::new(span) }, &mut bytes)?;
        }
        if !bytes.is_empty() {
            self.0.push(spill.put(&bytes)?);
        }
        Ok(())
    }

    /// Puts them back, before those that have come since.
    pub(super) fn restore(&mut self, events: &mut RankEvents, spill: &mut Spill) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (mut steps, mut spans, mut exchanges) = (Vec::new(), Vec::new(), Vec::new());
        for place in self.0.drain(..) {
            spill::decode(&spill.get(&place)?, |packed: Packed| match (packed.span(), packed.exchange) {
                (span, Some((comm, [seq, peer, bytes]))) => {
                    exchanges.push(Exchange { span, comm, seq, peer, bytes, overlap: Overlap::Blocks });
                }
                (span, None) if span.kind == Kind::Step => steps.push(span),
                (span, None) => spans.push(span),
            })?;
        }
        steps.append(&mut events.steps);
        spans.append(&mut events.spans);
        exchanges.append(&mut events.exchanges);
        (events.steps, events.spans, events.exchanges) = (steps, spans, exchanges);
        Ok(())
    }
}

impl Packed {
    fn new(span: Span) -> Self {
        let Span { start, duration, launch, step, stream, microbatch, name, kind, clock } = span;
        let kind = Kind::ALL.iter().position(|known| *known == kind).unwrap_or(0);
        let clock = CLOCKS.iter().position(|known| *known == clock).unwrap_or(0);
        Self {
            moments: [start, launch, step].map(present),
            duration,
            stream,
            microbatch,
            name,
            kind,
            clock,
            exchange: None,
        }
    }

    fn span(&self) -> Span {
        let Self { moments, duration, stream, microbatch, name, kind, clock, .. } = *self;
        let [start, launch, step] = moments.map(|moment| moment.unwrap_or(NONE));
        Span { start, duration, launch, step, stream, microbatch, name, kind: Kind::ALL[kind], clock: CLOCKS[clock] }
    }
}
