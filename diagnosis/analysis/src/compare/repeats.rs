//! Scales a side without steps to the same amount of work as the other.
//!
//! Two captures of one workload can differ in length, and in how much work fits in that length. But most names are
//! called as often for the same work, so the usual ratio of their calls is the ratio of the work.

use super::Unit;
use super::key::Key;
use super::series::Series;
use super::side::Side;
use crate::stats;

/// A name has to be called this often on each rank to count as recurring.
const MIN_CALLS: f64 = 3.0;
/// The share of the time that a name needs to mark the repeats.
const MARKER_SHARE: f64 = 0.01;

/// A name that both sides have.
struct Common<'a> {
    key: &'a Key,
    /// On one rank: in a step, or in the whole of a capture that has none.
    calls: [f64; 2],
    time: f64,
}

/// Sets each side's repeats. Returns the unit, and a name that comes regularly in it.
pub(super) fn align<'a>(sides: &mut [Side<'a>; 2]) -> (Unit, Option<&'a Key>) {
    if sides.iter().all(|side| side.is_stepped || side.entries.is_empty()) {
        return (Unit::Step, None);
    }
    let shared = || sides[0].entries.keys().copied().filter(|key| sides[1].entries.contains_key(key));
    let finest = shared().map(Key::section).min();
    let common = |key: &'a Key| {
        let series = sides.each_ref().map(|side| Series::new(side, key, None));
        Common { key, calls: series.each_ref().map(Series::calls_per_unit), time: series[0].all.time }
    };
    let mut names: Vec<Common> = shared().filter(|key| Some(key.section()) == finest).map(common).collect();
    let time = stats::sum(names.iter().map(|name| name.time));
    let least = sides.each_ref().map(|side| if side.is_stepped { 0.5 } else { MIN_CALLS - 0.01 });
    names.retain(|name| name.calls[0] >= least[0] && name.calls[1] >= least[1]);
    let recurs = !names.is_empty() && stats::sum(names.iter().map(|name| name.time)) >= 0.5 * time;

    // Of two middle ratios, take the one nearer to 1.
    let ratios = stats::sorted(names.iter().map(|name| name.calls[1] / name.calls[0]));
    let middle = ratios.iter().skip(ratios.len().saturating_sub(1) / 2).take(2 - ratios.len() % 2);
    let ratio = middle.copied().min_by(|a, b| a.ln().abs().total_cmp(&b.ln().abs())).filter(|_| recurs);
    let Some(ratio) = ratio else { return (Unit::Capture, None) };

    let is_marker =
        |name: &&Common| name.time >= MARKER_SHARE * time && (name.calls[1] / name.calls[0] / ratio).ln().abs() <= 0.15;
    let marker = names.iter().filter(is_marker).min_by(|a, b| a.calls[0].total_cmp(&b.calls[0]));
    let (unit, repeats) = match (sides[0].is_stepped, sides[1].is_stepped) {
        (true, _) => (Unit::Step, [1.0, ratio]),
        (_, true) => (Unit::Step, [ratio.recip(), 1.0]),
        _ => {
            let rarest = stats::min(names.iter().map(|name| name.calls[0]));
            let count = marker.map_or(rarest, |marker| marker.calls[0]);
            (Unit::Repeat, [count, count * ratio])
        }
    };
    [sides[0].repeats, sides[1].repeats] = repeats;
    (unit, marker.map(|marker| marker.key))
}
