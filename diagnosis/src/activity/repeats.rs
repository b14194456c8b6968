//! Finds steps where nothing marks them.

use super::row::Marking;
use super::span::{RankEvents, Span};
use crate::names::{Name, Names};
use crate::stats;

/// How many windows a capture is cut into, at least, where nothing repeats.
const WINDOWS: i64 = 12;

/// The moments at which steps begin, and last the end of the last one; with the first step's number.
pub(super) struct Boundaries {
    pub(super) marking: Marking,
    pub(super) first_number: i64,
    pub(super) moments: Vec<i64>,
}

/// `is_telling` picks the spans to judge by: the finest work that the rank recorded, and its collectives.
pub(super) fn boundaries(events: &RankEvents, names: &Names, is_telling: impl Fn(&Span) -> bool) -> Option<Boundaries> {
    let mut spans: Vec<&Span> = events.contents().filter(|span| is_telling(span)).collect();
    spans.sort_by_key(|span| span.start);
    let (start, end) = (spans.first()?.start, spans.iter().map(|span| span.end()).max()?);
    if let Some(marker) = marker(&spans, names, end - start) {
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
        let moments = moments.iter().copied().step_by(period(&moments)).collect();
        return Some(Boundaries { marking: Marking::Repeats, first_number: 0, moments });
    }
    // Windows lie on a grid of absolute time, so that all ranks get the same ones.
    let width = 1 << ((end - start) / WINDOWS).max(1).ilog2();
    let (first_number, last) = (start.div_euclid(width) + 1, end.div_euclid(width));
    Some(Boundaries {
        marking: Marking::Windows,
        first_number,
        moments: (first_number..=last).map(|n| n * width).collect(),
    })
}

/// How many of these stretches make a step. If even the rarest name comes several times a step, their lengths repeat.
fn period(moments: &[i64]) -> usize {
    const LONGEST: usize = 64;
    let lengths: Vec<f64> = moments.windows(2).map(|pair| (pair[1] - pair[0]) as f64).take(64 * LONGEST).collect();
    let change =
        |lag: usize| stats::mean(std::iter::zip(&lengths[1..], &lengths[1 + lag..]).map(|(a, b)| (a - b).abs()));
    let is_period =
        |&lag: &usize| change(1) > 0.2 * stats::mean(lengths.iter().copied()) && change(lag) < 0.15 * change(1);
    (2..=LONGEST.min(lengths.len() / 4)).find(is_period).unwrap_or(1)
}

/// The first name that comes once a step: the rarest one that spans the capture, and whose count divides the others'.
fn marker(spans: &[&Span], names: &Names, length: i64) -> Option<Name> {
    struct Tally {
        count: usize,
        time: i64,
        first: i64,
        last: i64,
    }
    let mut tallies: foldhash::HashMap<Name, Tally> = Default::default();
    for span in spans {
        let tally = tallies.entry(span.name).or_insert(Tally { count: 0, time: 0, first: span.start, last: 0 });
        *tally = Tally {
            count: tally.count + 1,
            time: tally.time.saturating_add(span.duration),
            first: tally.first,
            last: span.start,
        };
    }
    let total: f64 = tallies.values().map(|tally| tally.time as f64).sum();
    // A capture may begin and end within a step, so a name with n calls a step can be n short.
    let explained = |steps: usize| -> f64 {
        let fits = |count: usize| {
            count + 1 >= steps
                && count.abs_diff((count + steps / 2) / steps * steps) <= count.div_ceil(steps).min(steps / 4)
        };
        tallies.values().filter(|tally| fits(tally.count)).map(|tally| tally.time as f64).sum()
    };
    let mut candidates: Vec<(&Name, &Tally)> = tallies
        .iter()
        .filter(|(name, tally)| {
            let meaning = names.meaning(**name);
            let covered = (tally.last - tally.first) as f64 * tally.count as f64 / (tally.count - 1).max(1) as f64;
            tally.count >= 3 && covered >= 0.7 * length as f64 && meaning.routine.is_none()
        })
        .collect();
    candidates.sort_by_key(|(name, tally)| (tally.count, tally.first, names.text(**name)));
    let steps = candidates
        .chunk_by(|a, b| a.1.count == b.1.count)
        .take(16)
        .map(|run| run[0].1.count)
        .find(|&steps| explained(steps) >= 0.7 * total)?;
    candidates.iter().find(|(_, tally)| tally.count == steps).map(|(name, _)| **name)
}

/// Numbers untimed collectives by how far through their communicator's count they are.
pub(super) fn number_by_sequence(events: &mut RankEvents) {
    const MOST_STEPS: i128 = 50;
    let mut ranges: foldhash::HashMap<_, (i64, i64)> = Default::default();
    let mut counts: foldhash::HashMap<_, i64> = Default::default();
    for exchange in &mut events.exchanges {
        let count = counts.entry((exchange.comm, exchange.span.name)).or_default();
        exchange.span.step = exchange.seq.unwrap_or(*count);
        *count += 1;
        let range = ranges.entry((exchange.comm, exchange.span.name)).or_insert((i64::MAX, i64::MIN));
        *range = (range.0.min(exchange.span.step), range.1.max(exchange.span.step));
    }
    let steps = i128::from(counts.values().copied().max().unwrap_or(1)).min(MOST_STEPS);
    for exchange in &mut events.exchanges {
        let (low, high) = ranges[&(exchange.comm, exchange.span.name)];
        let [position, low, high] = [exchange.span.step, low, high].map(i128::from);
        exchange.span.step = ((position - low) * steps / (high - low + 1)) as i64;
    }
}
