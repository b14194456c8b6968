//! Brings a rank's events into one shape, whatever recorded them.

use std::cmp::Reverse;

use lagline_core::events::{Clock, Kind};

use super::row::Depth;
use super::span::{Exchange, NONE, Overlap, RankEvents, Span};
use super::work;
use crate::groups::group_by;
use crate::names::Names;
use crate::thresholds::model::Reduction;
use crate::vocabulary::Role;

/// Whether the events say when they happened. If they do, the few that do not are dropped.
pub(super) fn keep_timed(events: &mut RankEvents, limits: &Reduction) -> bool {
    let timed = events.contents().filter(|span| span.start != NONE).count();
    let is_timed = is_timed(timed, events.contents().count(), limits);
    if is_timed {
        events.spans.retain(|span| span.start != NONE);
        events.exchanges.retain(|exchange| exchange.span.start != NONE);
    } else {
        events.contents_mut().for_each(|span| (span.start, span.launch) = (NONE, NONE));
    }
    is_timed
}

/// Whether enough of `all` spans are `timed` to make a timeline.
pub(super) fn is_timed(timed: usize, all: usize, limits: &Reduction) -> bool {
    timed > 0 && timed as f64 / all as f64 >= limits.min_timed_share
}

/// Finds the depth, and turns what stands in for a phase or a collective at that depth into one.
pub(super) fn settle_depth(events: &mut RankEvents, names: &Names, limits: &Reduction, min_depth: Depth) -> Depth {
    // A step timed on both clocks: the device's time is the work in it.
    if events.steps.iter().any(|step| step.clock != Some(Clock::Device)) {
        let on_device = events.steps.extract_if(.., |step| step.clock == Some(Clock::Device));
        events.spans.extend(on_device.map(|step| Span { kind: Kind::Phase, ..step }));
    }
    // A host's view of a device's collective only enqueues it.
    if events.exchanges.iter().any(|exchange| !exchange.span.is_on_host()) {
        events.exchanges.retain(|exchange| {
            !exchange.span.is_on_host() || names.meaning(exchange.span.name).is(Role::HostCommunication)
        });
    }

    let depth = depth_of(events, names, limits).max(min_depth);
    if events.exchanges.is_empty() && depth < Depth::Operators {
        let on_host = depth != Depth::DevicePhases;
        let is_exchange = |span: &mut Span| {
            let meaning = names.meaning(span.name);
            span.kind == Kind::Phase && meaning.waits && meaning.overhead.is_none() && (on_host || !span.is_on_host())
        };
        events.exchanges.extend(events.spans.extract_if(.., is_exchange).map(|span| {
            let kind = if names.meaning(span.name).direction.is_some() { Kind::P2p } else { Kind::Collective };
            Exchange {
                span: Span { kind, ..span },
                comm: None,
                seq: None,
                peer: None,
                bytes: None,
                overlap: Overlap::Blocks,
            }
        }));
    }
    if depth == Depth::Steps && !events.exchanges.is_empty() { Depth::Collectives } else { depth }
}

fn depth_of(events: &RankEvents, names: &Names, limits: &Reduction) -> Depth {
    let of_span = |span: &Span| {
        let meaning = names.meaning(span.name);
        match span.kind {
            Kind::Kernel => Depth::Kernels,
            _ if meaning.is_auxiliary() || meaning.waits => Depth::Steps,
            Kind::Host if meaning.is_operator => Depth::Operators,
            Kind::Host if meaning.is_pass => Depth::HostPhases,
            Kind::Phase if span.is_on_host() => Depth::HostPhases,
            Kind::Phase => Depth::DevicePhases,
            _ => Depth::Steps,
        }
    };
    let deepest = events.spans.iter().map(of_span).max().unwrap_or(Depth::Steps);
    // Operators only launch the work where a device has timed it.
    if deepest == Depth::Operators
        && events.spans.iter().any(|span| span.clock == Some(Clock::Device) && span.kind == Kind::Phase)
    {
        return Depth::DevicePhases;
    }
    if deepest == Depth::HostPhases && !events.exchanges.is_empty() && are_phases_negligible(events, names, limits) {
        return Depth::Steps;
    }
    deepest
}

/// Whether the phases are too small a part of the steps to be their work, as where only the optimizer is marked.
fn are_phases_negligible(events: &RankEvents, names: &Names, limits: &Reduction) -> bool {
    let work = || events.spans.iter().filter(|span| work::is_work(span, Depth::HostPhases, names));
    let is_main_pass = |span: &Span| names.meaning(span.name).is_forward || names.meaning(span.name).is_backward;
    let total = |spans: &mut dyn Iterator<Item = &Span>| spans.map(|span| span.duration as f64).sum::<f64>();
    !work().any(is_main_pass) && total(&mut work()) < limits.min_phase_share * total(&mut events.steps.iter())
}

/// Where a step has several forward and backward phases and no microbatch numbers, their order gives them.
pub(super) fn number_microbatches(events: &mut RankEvents, depth: Depth, names: &Names) {
    if !depth.is_phases() || events.spans.iter().any(|span| span.microbatch >= 0) {
        return;
    }
    let passes = events.spans.iter_mut().filter(|span| names.meaning(span.name).is_pass);
    for spans in group_by(passes.map(|span| ((span.step, span.name, span.clock), span)))
        .into_values()
        .filter(|spans| spans.len() > 1)
    {
        (0..).zip(spans).for_each(|(microbatch, span)| span.microbatch = microbatch);
    }
}

/// Puts timed events in an order that does not depend on how they arrived: by start, the longest first.
///
/// Among untimed events of one step, the order of the rows is all that tells one call from the next.
pub(super) fn sort(events: &mut RankEvents, names: &Names, is_timed: bool) {
    let by_time = |a: &Span, b: &Span| {
        let key = |span: &Span| {
            (span.start, Reverse(span.duration), span.kind, span.step, span.stream, span.microbatch, span.clock)
        };
        key(a).cmp(&key(b)).then_with(|| names.text(a.name).cmp(names.text(b.name)))
    };
    events.steps.sort_by_key(|step| (step.start, step.step));
    if is_timed {
        events.spans.sort_by(by_time);
        events.exchanges.sort_by(|a, b| by_time(&a.span, &b.span).then((a.seq, a.peer).cmp(&(b.seq, b.peer))));
    } else {
        events.exchanges.sort_by_key(|exchange| (exchange.span.step, exchange.seq));
    }
}
