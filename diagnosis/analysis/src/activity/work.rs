//! What counts as a rank's work at each depth, and what its host was doing meanwhile.

use std::collections::BTreeMap;

use lagline_core::events::Kind;

use super::intervals::{self, Interval, Stack};
use super::row::Depth;
use super::span::{Overlap, RankEvents, Span};
use crate::names::Names;
use crate::thresholds::model::Reduction;
use crate::vocabulary::{Direction, Role};

/// Whether the self time of `span` is work that moves the step forward.
pub(super) fn is_work(span: &Span, depth: Depth, names: &Names) -> bool {
    if depth == Depth::Kernels {
        return matches!(span.kind, Kind::Kernel | Kind::Memory);
    }
    let meaning = names.meaning(span.name);
    let is_candidate = match depth {
        Depth::Operators => meaning.is_operator || (meaning.is_pass && span.kind == Kind::Phase),
        Depth::DevicePhases => !span.is_on_host(),
        Depth::HostPhases => span.kind == Kind::Phase || meaning.is_pass,
        _ => false,
    };
    is_candidate && !meaning.waits && !meaning.is_auxiliary()
}

/// Visits the self time of phases and host functions, on each thread that can hold the work up.
pub(super) fn visit_threads<'a>(
    events: &'a RankEvents,
    depth: Depth,
    names: &Names,
    mut visit: impl FnMut(Interval<Stack<'a>>),
) {
    let mut threads: BTreeMap<(bool, i32), Vec<&Span>> = BTreeMap::new();
    for span in &events.spans {
        if span.kind == Kind::Host || (span.kind == Kind::Phase && (span.is_on_host() || depth != Depth::Kernels)) {
            threads.entry((span.is_on_host(), span.stream)).or_default().push(span);
        }
    }
    let step_thread = events.steps.first().map(|step| step.stream);
    let drives_work = |span: &&Span| span.kind == Kind::Phase || names.meaning(span.name).is_operator;
    let drivers: Vec<bool> =
        threads.iter().map(|(key, spans)| Some(key.1) == step_thread || spans.iter().any(drives_work)).collect();
    for (spans, &is_driver) in threads.values().zip(&drivers) {
        // A background thread spends its life waiting; only its garbage collection and the like hold the others up.
        let counts = is_driver || !drivers.contains(&true);
        let holds_up = |span: &&Span| counts || names.meaning(span.name).overhead == Some(Role::GarbageCollection);
        intervals::self_time(spans.iter().copied().filter(holds_up), names, &mut visit);
    }
}

/// The intervals in which the rank worked, each with the span that did it, if any. They may overlap.
pub(super) fn intervals<'a>(
    events: &'a RankEvents,
    depth: Depth,
    names: &Names,
    limits: &Reduction,
    whole: Interval,
) -> Vec<Interval<Option<&'a Span>>> {
    let of_span = |span: &'a Span| Interval { start: span.start, end: span.end(), owner: Some(span) };
    if depth == Depth::Kernels {
        return events.spans.iter().filter(|span| is_work(span, depth, names)).map(of_span).collect();
    }
    if !depth.sees_work() {
        // Whatever is neither an exchange nor a host function must be the work.
        let others = intervals::disjoint(
            events.spans.iter().map(of_span).chain(may_have_blocked(events, names, limits)).collect(),
        );
        let whole = Interval { start: whole.start, end: whole.end, owner: None };
        return intervals::without(whole, intervals::within(&others, whole.start, whole.end)).collect();
    }
    let blocking = events.exchanges.iter().filter(|exchange| exchange.overlap == Overlap::Blocks);
    let exchanges = intervals::disjoint(blocking.map(|exchange| of_span(&exchange.span)).collect());
    // A host posts a receive early, and notes its end in the phase that waits for it.
    let is_receive = |span: &&Span| span.is_on_host() && names.meaning(span.name).direction == Some(Direction::Receive);
    let spans = events.exchanges.iter().map(|exchange| &exchange.span).filter(|_| depth == Depth::HostPhases);
    let mut receives = Vec::from_iter(spans.filter(is_receive));
    receives.sort_by_key(|span| span.end());
    let mut work = Vec::new();
    visit_threads(events, depth, names, |interval| {
        let span = interval.owner.inner;
        // On a CPU, a pass is work whatever runs in it: a model's own functions are not named like operators.
        let is_part_of_pass = depth.is_on_host() && interval.owner.is_in_pass && !names.meaning(span.name).waits;
        if interval.owner.auxiliary.is_some() || !(is_part_of_pass || is_work(span, depth, names)) {
            return;
        }
        // A range that holds a whole exchange has waited for it. A leaf operator computes beside one.
        let may_block = !names.meaning(span.name).is(Role::LeafOperator);
        let holds = |exchange: &Span| span.start <= exchange.start && earliest_release(exchange) <= span.end();
        let is_between_operators = depth == Depth::Operators && span.kind == Kind::Phase;
        let is_inside = |exchange: &Span| is_between_operators || (may_block && holds(exchange));
        let waits = intervals::within(&exchanges, interval.start, interval.end)
            .filter(|exchange| exchange.owner.is_some_and(is_inside));
        let later = &receives[receives.partition_point(|receive| receive.end() <= interval.start)..];
        let awaited = later.iter().take_while(|receive| receive.end() <= interval.end);
        let awaited = awaited.map(|it| Interval { start: it.start.max(interval.start), ..of_span(it) });
        let waits = intervals::disjoint(waits.chain(awaited).collect());
        let whole = Interval { start: interval.start, end: interval.end, owner: Some(span) };
        work.extend(intervals::without(whole, waits.into_iter()));
    });
    work
}

/// When the backward pass ran, where operators are the work. A pipeline's sends go the way of the pass before them.
pub(super) fn backward_passes(events: &RankEvents, depth: Depth, names: &Names) -> Vec<Interval> {
    if depth != Depth::Operators {
        return Vec::new();
    }
    let passes = events.spans.iter().filter(|span| names.meaning(span.name).is_backward);
    intervals::disjoint(passes.map(|span| Interval { start: span.start, end: span.end(), owner: () }).collect())
}

/// The part of each exchange that may have held the rank up. If it began another one meanwhile, it worked until then.
fn may_have_blocked<'a>(
    events: &'a RankEvents,
    names: &Names,
    limits: &Reduction,
) -> impl Iterator<Item = Interval<Option<&'a Span>>> {
    let spans = events.exchanges.iter().map(|exchange| &exchange.span);
    let mut ends: Vec<i64> = spans.clone().map(Span::end).collect();
    ends.sort_unstable();
    // One that begins as another ends may have been queued long before.
    let is_queued = |span: &&Span| {
        ends[..ends.partition_point(|end| *end <= span.start)]
            .last()
            .is_some_and(|end| span.start - end <= span.handover_ns(limits))
    };
    let calls: Vec<i64> = spans.clone().filter(|span| !is_queued(span)).map(|span| span.start).collect();
    spans.map(move |span| {
        let last_call = calls[..calls.partition_point(|call| *call < earliest_release(span))].last();
        let start = last_call.map_or(span.start, |call| span.start.max(*call));
        // A host's send that is still under way at the next call was only posted.
        let next = events.exchanges.get(events.exchanges.partition_point(|other| other.span.start <= span.start));
        let is_posted = span.is_on_host()
            && names.meaning(span.name).direction == Some(Direction::Send)
            && next.is_some_and(|next| next.span.start < earliest_release(span));
        Interval { start, end: if is_posted { start } else { span.end() }, owner: Some(span) }
    })
}

/// The thread that ran an exchange may note its end only after it has woken the one that waits for it.
fn earliest_release(exchange: &Span) -> i64 {
    exchange.end() - if exchange.is_on_host() { exchange.duration / 10 } else { 0 }
}
