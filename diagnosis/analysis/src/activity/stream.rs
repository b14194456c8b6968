//! Cuts a running rank's events into ranges that are over, so that each can be reduced and forgotten.

use lagline_core::events::Clock;

use super::reduce::{self, Reduced, Reducing};
use super::row::{ActivityRow, Depth, Part};
use super::span::{NONE, RankEvents, Span};
use super::steps::{StreamRange, WINDOW_NS};

/// A job that has yet to begin its steps is cut into windows only after this many windows or events.
const MAX_WINDOWS_BEFORE_STEPS: i64 = 12;
const MAX_EVENTS_BEFORE_STEPS: usize = 1 << 15;
/// A step that never ends, such as a long evaluation, loses its events beyond this many.
const MAX_HELD: usize = 1 << 20;

/// A rank that watermarks are moving through.
#[derive(Default)]
pub(super) struct Stream {
    /// Present once it has begun.
    pub(super) last: Option<StreamRange>,
    /// Whether its steps have spans of their own. One that lacks its span has not ended.
    has_step_spans: bool,
}

impl Stream {
    /// Appends the rows of the steps below `bound`.
    pub(super) fn steps_before(&mut self, bound: i64, rank: &mut Reducing<'_>) {
        let last = self.last.as_ref().filter(|last| !last.is_windows);
        let numbers = last.map_or(NONE + 1, |last| last.numbers.end)..bound;
        let previous = last.and_then(|last| last.previous);
        let events = &*rank.events;
        self.has_step_spans |= !events.steps.is_empty();
        let marks = |span: &&Span| numbers.contains(&span.step);
        let end = match self.has_step_spans {
            true => events.steps.iter().filter(marks).map(marked_end).max(),
            false => events.contents().filter(marks).map(marked_end).max(),
        };
        let Some((_, end)) = end else { return };
        let is_over = |span: &Span| if span.step == NONE { span.issued() < end } else { span.step < bound };
        self.reduce(StreamRange { numbers, is_windows: false, depth: self.depth(), previous }, is_over, rank);
    }

    /// Appends the rows of the windows that end by `moment`, unless the rank has steps.
    pub(super) fn windows_before(&mut self, moment: i64, rank: &mut Reducing<'_>) {
        let (events, bound) = (&*rank.events, moment.div_euclid(WINDOW_NS));
        let first = match &self.last {
            Some(last) if last.is_windows => last.numbers.end,
            Some(_) => return,
            None => {
                let starts = events.contents().map(|span| span.start).filter(|start| *start != NONE);
                // The first one lacks its beginning.
                let Some(first) = starts.min().map(|start| start.div_euclid(WINDOW_NS) + 1) else { return };
                let has_steps = !events.steps.is_empty() || events.contents().any(|span| span.step != NONE);
                if has_steps || (bound - first < MAX_WINDOWS_BEFORE_STEPS && events.len() < MAX_EVENTS_BEFORE_STEPS) {
                    return;
                }
                first
            }
        };
        if first < bound {
            let is_over = |span: &Span| span.step == NONE && span.start < bound * WINDOW_NS;
            let range = StreamRange { numbers: first..bound, is_windows: true, depth: self.depth(), previous: None };
            self.reduce(range, is_over, rank);
        }
    }

    /// Appends the rows of all steps that are left. The last window is cut short, and is left out.
    pub(super) fn finish(&mut self, rank: &mut Reducing<'_>) {
        self.steps_before(i64::MAX, rank);
        if let Some(end) = rank.events.contents().map(Span::end).max() {
            self.windows_before(end, rank);
        }
    }

    fn depth(&self) -> Depth {
        self.last.as_ref().map_or(Depth::Steps, |last| last.depth)
    }

    fn reduce(&mut self, range: StreamRange, is_over: impl Fn(&Span) -> bool, rank: &mut Reducing<'_>) {
        let Reducing { events, identity, names, limits, rows } = rank;
        let mut over = events.split_off(&is_over, |step| step < range.numbers.end);
        // A collector that starts in the middle of a job has missed the beginning of its first step.
        let first = over.steps.iter().filter(|step| step.start != NONE).map(|step| step.step).min();
        let is_joining = range.previous.is_none() && over.contents().any(|span| span.start != NONE);
        over.lossy_steps.extend(first.filter(|first| is_joining && *first > 1));
        let first_row = rows.len();
        let Reduced { mut pending, depth, last } = reduce::reduce(
            &mut Reducing { events: &mut over, identity, names, limits, rows },
            Some(&range),
            range.depth,
        );
        pending.write(usize::MAX, names, rows);
        number_rows(&mut rows[first_row..]);

        // What runs on into the next step has a part in its timeline.
        let end = last.filter(|last| last.is_timed).map_or(i64::MAX, |last| last.end);
        let carried = |span: &Span| Span { step: if range.is_windows { NONE } else { span.step }, ..*span };
        let runs_on = |span: &Span| span.start != NONE && span.end() > end;
        events.spans.extend(over.spans.iter().filter(|span| runs_on(span)).map(carried));
        for mut exchange in over.exchanges.into_iter().filter(|exchange| runs_on(&exchange.span)) {
            exchange.span = carried(&exchange.span);
            events.exchanges.push(exchange);
        }
        self.last = Some(StreamRange { depth, previous: last.or(range.previous), ..range });
    }
}

/// Returns how many events had to go. Their steps are marked, so that they raise no alarm.
pub(super) fn keep_bounded(events: &mut RankEvents) -> usize {
    if events.len() <= MAX_HELD {
        return 0;
    }
    let lost = events.split_off(|_| true, |_| false);
    events.lossy_steps.extend(lost.steps.iter().chain(lost.contents()).map(|span| span.step));
    lost.len()
}

/// Of a step timed on both clocks, the host's end counts.
fn marked_end(span: &Span) -> (bool, i64) {
    (span.clock != Some(Clock::Device), if span.start == NONE { i64::MAX } else { span.end() })
}

/// Gives each row its place in its step, and each step its number of rows.
fn number_rows(rows: &mut [ActivityRow]) {
    let mut counts: foldhash::HashMap<i64, i64> = Default::default();
    for run in rows.chunk_by_mut(|a, b| a.step == b.step) {
        let Some(count) = run[0].step.map(|step| counts.entry(step).or_default()) else { continue };
        for row in run {
            row.place = Some(*count);
            *count += 1;
        }
    }
    for row in rows.iter_mut().filter(|row| row.part == Part::Step.as_str()) {
        row.count = row.step.and_then(|step| counts.get(&step).copied());
    }
}
