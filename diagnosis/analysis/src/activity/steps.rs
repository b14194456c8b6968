//! Which steps a rank has, and which interval of its time each one owns.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use lagline_core::events::Kind;

use super::repeats;
use super::row::{Depth, StepSource};
use super::span::{NONE, RankEvents, Span, present};
use crate::names::Names;
use crate::stats;
use crate::thresholds::model::Reduction;

/// Where nothing marks steps. It is fixed, so that the collectors of a job cut alike without talking.
pub(super) const WINDOW_NS: i64 = 1 << 31;

/// The last step that has been reduced.
#[derive(Clone, Copy)]
pub(super) struct PreviousStep {
    pub(super) number: i64,
    /// Where the host ended it, and where the device did.
    pub(super) marked_end: i64,
    pub(super) end: i64,
    pub(super) is_timed: bool,
}

/// What the reduction of a range has to know of the rest.
#[derive(Clone)]
pub(super) struct StreamRange {
    /// The numbers of its steps or windows. Its other events only reach into it.
    pub(super) numbers: Range<i64>,
    pub(super) is_windows: bool,
    pub(super) depth: Depth,
    pub(super) previous: Option<PreviousStep>,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) number: i64,
    /// The duration that the job gave for it.
    pub(super) recorded: Option<i64>,
    /// From the end of the step before to the end of its own work. For untimed events, `start` is 0.
    pub(super) start: i64,
    pub(super) end: i64,
    /// Its end before the device's work has moved that.
    pub(super) marked_end: i64,
}

impl Step {
    fn new(number: i64, start: i64, end: i64) -> Self {
        Self { number, recorded: None, start, end, marked_end: end }
    }
}

/// Gives every event its step where one can be known, and returns the steps in order.
pub(super) fn assign(
    events: &mut RankEvents,
    names: &Names,
    limits: &Reduction,
    depth: Depth,
    is_timed: bool,
) -> (Vec<Step>, StepSource) {
    number_unnumbered(&mut events.steps);
    if !is_timed {
        let unmarked = events.steps.is_empty() && events.contents().all(|span| span.step == NONE);
        if unmarked {
            number_unnumbered_contents(events);
        }
        return (untimed(events, limits), if unmarked { StepSource::Windows } else { StepSource::Recorded });
    }
    let mut step_source = StepSource::Recorded;
    let mut steps = marked(events);
    if steps.is_empty() {
        let is_evidence = |span: &Span| match depth {
            Depth::Kernels => matches!(span.kind, Kind::Kernel | Kind::Collective | Kind::P2p),
            Depth::DevicePhases => !span.is_on_host(),
            _ => !names.meaning(span.name).is_auxiliary(),
        };
        let Some(found) = repeats::boundaries(events, names, limits, is_evidence) else { return (steps, step_source) };
        let step = |(number, pair): (i64, &[i64])| Step::new(number, pair[0], pair[1]);
        (steps, step_source) =
            ((found.first_number..).zip(found.moments.windows(2)).map(step).collect(), found.step_source);
    }
    let are_captures = depth.sees_work() && are_captures(&steps, events, limits);
    close_gaps(&mut steps, are_captures);
    // Steps that were found among the device's work hold what ran in them, and not what was launched in them.
    number_by_time(&steps, events, if step_source == StepSource::Recorded { Span::issued } else { |span| span.start });
    if step_source == StepSource::Recorded {
        begin_after_leftovers(&mut steps, events);
    }
    if step_source != StepSource::Windows {
        follow_the_device(&mut steps, events, limits);
    }
    (steps, step_source)
}

/// The same for one range of a stream.
pub(super) fn assign_in(
    range: &StreamRange,
    events: &mut RankEvents,
    limits: &Reduction,
    is_timed: bool,
) -> (Vec<Step>, StepSource) {
    if range.is_windows {
        let starts = events.contents().filter(|_| is_timed).map(|span| span.start.div_euclid(WINDOW_NS));
        let numbers = BTreeSet::from_iter(starts.filter(|number| range.numbers.contains(number)));
        let steps = Vec::from_iter(numbers.into_iter().map(|n| Step::new(n, n * WINDOW_NS, (n + 1) * WINDOW_NS)));
        number_by_time(&steps, events, |span| span.start);
        return (steps, StepSource::Windows);
    }
    let mut steps = if is_timed { marked(events) } else { untimed(events, limits) };
    steps.retain(|step| range.numbers.contains(&step.number));
    if is_timed {
        let previous = range.previous.filter(|previous| previous.is_timed);
        steps
            .splice(..0, previous.map(|previous| Step::new(previous.number, previous.marked_end, previous.marked_end)));
        close_gaps(&mut steps, false);
        number_by_time(&steps, events, Span::issued);
        match previous {
            Some(previous) => steps[0].end = previous.end,
            None => begin_after_leftovers(&mut steps, events),
        }
        follow_the_device(&mut steps, events, limits);
        steps.drain(..usize::from(previous.is_some()));
    }
    (steps, StepSource::Recorded)
}

fn number_by_time(steps: &[Step], events: &mut RankEvents, moment: fn(&Span) -> i64) {
    for span in events.contents_mut().filter(|span| span.step == NONE) {
        let step = steps.get(steps.partition_point(|step| step.end <= moment(span)));
        span.step = step.filter(|step| step.start <= moment(span)).map_or(NONE, |step| step.number);
    }
}

fn number_unnumbered(steps: &mut [Span]) {
    if steps.iter().all(|step| step.step == NONE) {
        (0..).zip(steps).for_each(|(number, step)| step.step = number);
    }
}

/// With neither steps nor times, the n-th call of a name stands for the n-th step.
fn number_unnumbered_contents(events: &mut RankEvents) {
    let mut counts: foldhash::HashMap<_, i64> = Default::default();
    for span in &mut events.spans {
        let count = counts.entry(span.name).or_default();
        span.step = *count;
        *count += 1;
    }
    repeats::number_by_sequence(events);
}

fn untimed(events: &RankEvents, limits: &Reduction) -> Vec<Step> {
    let blank = |number| Step::new(number, 0, 0);
    let mut steps: BTreeMap<i64, Step> = BTreeMap::new();
    let mut previous: Option<&Span> = None;
    for span in events.steps.iter().filter(|span| span.step != NONE) {
        let follows =
            previous.filter(|previous| previous.start != NONE && previous.step.checked_add(1) == Some(span.step));
        let pause = follows.map_or(0, |previous| span.start - previous.end());
        let min_pause = limits.min_pause_ns.max((limits.min_pause_steps * span.duration as f64) as i64);
        let pause = if pause > min_pause { pause } else { 0 };
        steps.insert(span.step, Step { recorded: Some(span.duration), end: span.duration + pause, ..blank(span.step) });
        previous = Some(span);
    }
    if steps.is_empty() {
        steps.extend(events.contents().filter_map(|span| present(span.step)).map(|number| (number, blank(number))));
    }
    steps.into_values().collect()
}

/// The steps that the job marked: by a span of their own, or else by the numbers on other events.
fn marked(events: &RankEvents) -> Vec<Step> {
    let mut steps: BTreeMap<i64, Step> = BTreeMap::new();
    let mut cover = |span: &Span| {
        let step = steps.entry(span.step).or_insert(Step::new(span.step, span.start, span.end()));
        (step.start, step.end) = (step.start.min(span.start), step.end.max(span.end()));
    };
    let is_numbered = |span: &&Span| span.step != NONE && span.start != NONE;
    match events.steps.iter().any(|step| is_numbered(&step)) {
        true => events.steps.iter().filter(is_numbered).for_each(&mut cover),
        false => events.contents().filter(is_numbered).for_each(&mut cover),
    }
    for span in &events.steps {
        steps.entry(span.step).and_modify(|step| step.recorded = step.recorded.max(Some(span.duration)));
    }
    steps.into_values().sorted_by_key(|step| step.start).collect()
}

/// Where most steps are far apart with nothing between them, each is a capture of its own.
fn are_captures(steps: &[Step], events: &RankEvents, limits: &Reduction) -> bool {
    let is_empty = |from: i64, to: i64| {
        let next = events.spans.get(events.spans.partition_point(|span| span.start < from));
        next.is_none_or(|span| span.start >= to)
    };
    let is_apart = |pair: &[Step]| {
        (pair[1].start - pair[0].end) as f64 > limits.min_capture_gap_steps * (pair[0].end - pair[0].start) as f64
            && is_empty(pair[0].end, pair[1].start)
    };
    stats::mode(steps.windows(2).map(is_apart)) == Some(true)
}

/// Gives the time between two steps to the later one, whose batch is loaded then.
fn close_gaps(steps: &mut [Step], are_captures: bool) {
    for index in 1..steps.len() {
        let (before, step) = (steps[index - 1], &mut steps[index]);
        if step.start < before.end || (before.number.checked_add(1) == Some(step.number) && !are_captures) {
            step.start = before.end;
            step.end = step.end.max(step.start);
        }
    }
    steps.iter_mut().for_each(|step| step.marked_end = step.end);
}

/// For each step, when its kernels are well under way. A few, such as a prefetch, may run during the step before.
fn under_way(events: &RankEvents, early_share: f64) -> foldhash::HashMap<i64, i64> {
    let kernels = || events.spans.chunk_by(|a, b| a.step == b.step).map(|run| (run[0].step, run));
    let is_kernel = |span: &&Span| span.kind == Kind::Kernel;
    let mut early_ns: foldhash::HashMap<i64, i64> = Default::default();
    for (step, run) in kernels() {
        let total = early_ns.entry(step).or_default();
        *total = run
            .iter()
            .filter(is_kernel)
            .fold(*total, |sum, span| sum.saturating_add((span.duration as f64 * early_share) as i64));
    }
    let mut moments = foldhash::HashMap::default();
    for (step, run) in kernels() {
        let Some(left) = early_ns.get_mut(&step).filter(|left| **left >= 0) else { continue };
        let is_past = |span: &&Span| {
            *left -= span.duration;
            *left < 0
        };
        moments.extend(run.iter().filter(is_kernel).find(is_past).map(|span| (step, span.start)));
    }
    moments
}

/// A capture begins while the device is still at work on the step before, of which it has no launches.
fn begin_after_leftovers(steps: &mut [Step], events: &mut RankEvents) {
    let Some(first) = steps.first_mut() else { return };
    let is_work = |span: &Span| matches!(span.kind, Kind::Kernel | Kind::Collective | Kind::P2p) && !span.is_on_host();
    let kernels = || events.spans.iter().filter(|span| span.kind == Kind::Kernel && span.step == first.number);
    let launched = Vec::from_iter(kernels().filter(|span| span.launch != NONE).map(|span| span.start));
    let Some(&limit) = launched.get(launched.len() / 2).filter(|_| 2 * launched.len() > kernels().count()) else {
        return;
    };
    for span in events.contents_mut().filter(|span| is_work(span) && span.start < limit) {
        if span.step == NONE || (span.step == first.number && span.launch == NONE) {
            span.step = NONE;
            first.start = first.start.max(span.end().min(limit));
        }
    }
    first.end = first.end.max(first.start);
}

/// Moves each boundary to where the device gets there, which is later than the host when that runs ahead.
fn follow_the_device(steps: &mut [Step], events: &RankEvents, limits: &Reduction) {
    let mut extents: foldhash::HashMap<i64, (i64, i64)> = Default::default();
    let is_work = |span: &&Span| match span.kind {
        Kind::Kernel | Kind::Collective | Kind::P2p => true,
        kind => kind == Kind::Phase && !span.is_on_host(),
    };
    for span in events.contents().filter(is_work) {
        let extent = extents.entry(span.step).or_insert((span.start, span.end()));
        *extent = (extent.0.min(span.start), extent.1.max(span.end()));
    }
    for (step, moment) in under_way(events, limits.early_kernel_share) {
        extents.entry(step).and_modify(|extent| extent.0 = moment);
    }
    for index in 0..steps.len() {
        let step = steps[index];
        let work_end = extents.get(&step.number).map_or(step.end, |extent| extent.1);
        let next = steps.get(index + 1).copied();
        let limit = next.map_or(i64::MAX, |next| extents.get(&next.number).map_or(next.end, |extent| extent.0));
        let end = step.end.max(work_end.min(limit));
        steps[index].end = end;
        if let Some(next) = steps.get_mut(index + 1) {
            next.start = next.start.max(end);
            next.end = next.end.max(end);
        }
    }
}
