//! Intervals of time, and which span owns each moment of a thread.

use lagline_core::events::Kind;

use super::span::Span;
use crate::names::Names;

/// From `start` up to `end`, on behalf of `owner`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Interval<T = ()> {
    pub(super) start: i64,
    pub(super) end: i64,
    pub(super) owner: T,
}

impl<T> Interval<T> {
    pub(super) fn length(&self) -> i64 {
        self.end - self.start
    }
}

/// Sorts them, and clips each to what the earlier ones leave.
pub(super) fn disjoint<T>(mut intervals: Vec<Interval<T>>) -> Vec<Interval<T>> {
    intervals.sort_by_key(|interval| interval.start);
    let mut covered = i64::MIN;
    intervals.retain_mut(|interval| {
        interval.start = interval.start.max(covered);
        covered = covered.max(interval.end);
        interval.start < interval.end
    });
    intervals
}

/// Those of the disjoint `intervals` that reach into `start..end`, clipped to it.
pub(super) fn within<T: Copy>(intervals: &[Interval<T>], start: i64, end: i64) -> impl Iterator<Item = Interval<T>> {
    clipped(&intervals[intervals.partition_point(|interval| interval.end <= start)..], start, end)
}

fn clipped<T: Copy>(intervals: &[Interval<T>], start: i64, end: i64) -> impl Iterator<Item = Interval<T>> {
    let reaching = intervals.iter().take_while(move |interval| interval.start < end);
    reaching.map(move |interval| Interval { start: interval.start.max(start), end: interval.end.min(end), ..*interval })
}

/// Gives what [`within`] does, with no search where each interval begins a little after the one before.
pub(super) struct Sweep<'a, T> {
    intervals: &'a [Interval<T>],
    first: usize,
}

impl<'a, T: Copy> Sweep<'a, T> {
    pub(super) fn new(intervals: &'a [Interval<T>]) -> Self {
        Self { intervals, first: 0 }
    }

    pub(super) fn within(&mut self, start: i64, end: i64) -> impl Iterator<Item = Interval<T>> + use<'a, T> {
        let (all, is_over) = (self.intervals, |interval: &Interval<T>| interval.end <= start);
        let is_first = |at: &usize| all[..*at].last().is_none_or(is_over) && !all.get(*at).is_some_and(is_over);
        self.first = (self.first..=all.len()).take(4).find(is_first).unwrap_or_else(|| all.partition_point(is_over));
        clipped(&all[self.first..], start, end)
    }
}

/// What is left of `whole` without the `holes`, which come in order and inside it.
pub(super) fn without<T: Copy, U>(
    whole: Interval<T>,
    holes: impl Iterator<Item = Interval<U>>,
) -> impl Iterator<Item = Interval<T>> {
    let mut start = whole.start;
    holes.map(|hole| (hole.start, hole.end)).chain([(whole.end, whole.end)]).filter_map(move |(end, next_start)| {
        let rest = Interval { start, end, owner: whole.owner };
        start = start.max(next_start);
        (rest.start < rest.end).then_some(rest)
    })
}

/// The spans that are open at some moment.
#[derive(Clone, Copy)]
pub(super) struct Stack<'a> {
    pub(super) inner: &'a Span,
    /// The outermost overhead or routine.
    pub(super) auxiliary: Option<&'a Span>,
    /// Whether one of them is a forward pass, a backward pass, an optimizer step or a custom operator.
    pub(super) is_in_pass: bool,
}

/// Visits the self time of one thread's spans, in order. They must be sorted by start, the longest first.
pub(super) fn self_time<'a>(
    spans: impl Iterator<Item = &'a Span>,
    names: &Names,
    mut visit: impl FnMut(Interval<Stack<'a>>),
) {
    let mut open: Vec<Stack<'a>> = Vec::new();
    let mut now = i64::MIN;
    for next in spans.map(Some).chain([None]) {
        let until = next.map_or(i64::MAX, |span| span.start);
        while let Some(&top) = open.last() {
            let end = top.inner.end().min(until);
            if now < end {
                visit(Interval { start: now, end, owner: top });
                now = end;
            }
            if top.inner.end() > until {
                break;
            }
            open.pop();
        }
        if let Some(span) = next {
            now = span.start;
            // Rounding can make neighbours overlap a little, which is not nesting.
            while open.pop_if(|top| top.inner.end() < span.start + span.duration / 2).is_some() {}
            let (meaning, around) = (names.meaning(span.name), open.last());
            let auxiliary = around.and_then(|top| top.auxiliary).or(meaning.is_auxiliary().then_some(span));
            let is_custom_operator = meaning.is_class && span.kind == Kind::Host;
            open.push(Stack {
                inner: span,
                auxiliary,
                is_in_pass: meaning.is_pass || is_custom_operator || around.is_some_and(|top| top.is_in_pass),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_finds_what_a_search_does_in_any_order() {
        let intervals = Vec::from_iter((0..20).map(|at| Interval { start: 3 * at, end: 3 * at + 2, owner: at }));
        let mut sweep = Sweep::new(&intervals);
        for start in (-2..64).chain([5, 40, 39, 0, 70, 1]) {
            assert!(sweep.within(start, start + 4).eq(within(&intervals, start, start + 4)), "{start}");
        }
    }
}
