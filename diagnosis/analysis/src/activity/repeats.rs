//! Finds steps where nothing marks them.

use itertools::Itertools;
use lagline_core::events::Kind;

use super::row::StepSource;
use super::span::{RankEvents, Span};
use crate::groups::group_by;
use crate::names::{Name, Names};
use crate::stats;
use crate::thresholds::model::Reduction;

/// The moments at which steps begin, and last the end of the last one; with the first step's number.
pub(super) struct Boundaries {
    pub(super) step_source: StepSource,
    pub(super) first_number: i64,
    pub(super) moments: Vec<i64>,
}

/// `is_evidence` picks the spans to judge by: the finest work that the rank recorded, and its collectives.
pub(super) fn boundaries(
    events: &RankEvents,
    names: &Names,
    limits: &Reduction,
    is_evidence: impl Fn(&Span) -> bool,
) -> Option<Boundaries> {
    let mut spans: Vec<&Span> = events.contents().filter(|span| is_evidence(span)).collect();
    spans.sort_by_key(|span| span.start);
    let (start, end) = (spans.first()?.start, spans.iter().map(|span| span.end()).max()?);
    let routines =
        events.spans.iter().filter(|span| span.kind == Kind::Phase && names.meaning(span.name).routine.is_some());
    let routine_counts = Vec::from_iter(routines.counts_by(|span| (span.name, span.clock)).into_values());
    if let Some(marker) = marker(&spans, names, limits, end - start, &routine_counts) {
        // Each step has as many spans before its marker as the first one has. It begins when the
        // work before them ends, so that a late start counts against it.
        let lead = spans.iter().position(|span| span.name == marker)?;
        let mut latest_end = start;
        let mut moments = Vec::new();
        for (index, span) in spans.iter().enumerate() {
            if spans.get(index + lead).is_some_and(|ahead| ahead.name == marker) {
                moments.push(latest_end.min(span.start));
            }
            latest_end = latest_end.max(span.end());
        }
        moments.push(end);
        let moments = moments.iter().copied().step_by(period(&moments, limits)).collect();
        return Some(Boundaries { step_source: StepSource::Repeats, first_number: 0, moments });
    }
    // Windows lie on a grid of absolute time, so that all ranks get the same ones.
    let width = 1 << ((end - start) / limits.min_windows as i64).max(1).ilog2();
    let (first_number, last) = (start.div_euclid(width) + 1, end.div_euclid(width));
    Some(Boundaries {
        step_source: StepSource::Windows,
        first_number,
        moments: (first_number..=last).map(|n| n * width).collect(),
    })
}

/// How many of these intervals make a step. If even the rarest name comes several times a step, their lengths repeat.
fn period(moments: &[i64], limits: &Reduction) -> usize {
    const MAX_PERIOD: usize = 64;
    let lengths: Vec<f64> = moments.windows(2).map(|pair| (pair[1] - pair[0]) as f64).take(64 * MAX_PERIOD).collect();
    let change =
        |lag: usize| stats::mean(std::iter::zip(&lengths[1..], &lengths[1 + lag..]).map(|(a, b)| (a - b).abs()));
    let is_period = |&lag: &usize| {
        change(1) > limits.min_period_variation * stats::mean(lengths.iter().copied())
            && change(lag) < limits.max_period_error * change(1)
    };
    (2..=MAX_PERIOD.min(lengths.len() / 4)).find(is_period).unwrap_or(1)
}

/// The first name that comes once a step: the rarest one that spans the capture, with as many spans between
/// most of its calls. One that comes as often as an evaluation or a checkpoint is part of that.
fn marker(spans: &[&Span], names: &Names, limits: &Reduction, length: i64, routine_counts: &[usize]) -> Option<Name> {
    let places = group_by(spans.iter().enumerate().map(|(place, span)| (span.name, place)));
    let is_regular = |(name, places): &(&Name, &Vec<usize>)| {
        let (count, [first, .., last]) = (places.len(), places.as_slice()) else { return false };
        let covered = (spans[*last].start - spans[*first].start) as f64 * count as f64 / (count - 1) as f64;
        let distances = || places.windows(2).map(|pair| (pair[1] - pair[0]) as f64);
        let usual = stats::median(distances());
        let regular =
            distances().filter(|distance| (distance - usual).abs() <= limits.marker_tolerance * usual).count();
        count >= limits.min_marker_calls
            && !routine_counts.contains(&count)
            && covered >= limits.min_marker_coverage * length as f64
            && regular as f64 / (count - 1) as f64 >= limits.min_steady_share
            && !names.meaning(**name).is_auxiliary()
    };
    let regular = places.iter().filter(is_regular).sorted_by_key(|(_, at)| (at.len(), at[0])).collect_vec();
    // A rank that only waits for a checkpoint has nothing of it but a rare barrier. So work that comes far more often
    // is believed instead, if other work comes more often still: then the first is a step's, and the second a layer's.
    let is_work = |span: &Span| !matches!(span.kind, Kind::Collective | Kind::P2p) && !names.meaning(span.name).waits;
    let work = places.values().filter(|places| is_work(spans[places[0]]));
    let most_calls = work.map(Vec::len).max().unwrap_or(0);
    let rarest = regular.first()?;
    let of_work = regular.iter().find(|(_, places)| is_work(spans[places[0]]));
    let of_work = of_work.filter(|(_, places)| (3 * rarest.1.len()..=most_calls / 2).contains(&places.len()));
    Some(*of_work.unwrap_or(rarest).0)
}

/// Numbers untimed collectives by how far through their communicator's count they are.
pub(super) fn number_by_sequence(events: &mut RankEvents) {
    const MAX_STEPS: i128 = 50;
    let mut ranges: foldhash::HashMap<_, (i64, i64)> = Default::default();
    let mut counts: foldhash::HashMap<_, i64> = Default::default();
    for exchange in &mut events.exchanges {
        let count = counts.entry((exchange.comm, exchange.span.name)).or_default();
        exchange.span.step = exchange.seq.unwrap_or(*count);
        *count += 1;
        let range = ranges.entry((exchange.comm, exchange.span.name)).or_insert((i64::MAX, i64::MIN));
        *range = (range.0.min(exchange.span.step), range.1.max(exchange.span.step));
    }
    let steps = i128::from(counts.values().copied().max().unwrap_or(1)).min(MAX_STEPS);
    for exchange in &mut events.exchanges {
        let (low, high) = ranges[&(exchange.comm, exchange.span.name)];
        let [position, low, high] = [exchange.span.step, low, high].map(i128::from);
        exchange.span.step = ((position - low) * steps / (high - low + 1)) as i64;
    }
}
