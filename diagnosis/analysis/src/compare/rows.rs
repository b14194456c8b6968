//! Compares each name, and ranks the names within their sections.

use std::collections::{BTreeMap, BTreeSet};

use lagline_core::events::Clock;

use super::durations::Point;
use super::key::{Key, Section};
use super::noise::{FEW_BLOCKS, Threshold};
use super::series::Pair;
use super::side::Side;
use super::totals::Sum;
use super::{Change, Driver, Group, Measure, StepChange, Total, pace, ranks};
use crate::stats;

/// The chance of a false alarm that all names share.
const CHANCE: f64 = 0.02;

#[derive(Default)]
pub(super) struct Rows {
    pub(super) totals: Vec<Total>,
    pub(super) changes: Vec<Change>,
    pub(super) appeared: Vec<Change>,
    pub(super) vanished: Vec<Change>,
}

pub(super) fn compare(sides: &[Side<'_>; 2], step: Option<&StepChange>) -> Rows {
    let keys: BTreeSet<&Key> = sides.iter().flat_map(|side| side.entries.keys().copied()).collect();
    let mut sections: BTreeMap<Section, Vec<(&Key, f64)>> = BTreeMap::new();
    let mut sums: BTreeMap<Section, Sum> = BTreeMap::new();
    for key in keys {
        let pair = Pair::new(sides, key, None);
        if pair.series.iter().any(|series| series.mean().is_some()) {
            sections.entry(key.section()).or_default().push((key, stats::max(pair.times())));
            // Phases and host functions nest, so they have no sum.
            if matches!(key.group(), Group::Work | Group::Communication) {
                sums.entry(key.section()).or_default().add(&pair);
            }
        }
    }
    let work = sums.iter().filter(|(section, _)| section.0 == Group::Work).map(|(_, sum)| sum.times[0]);
    let step_ns = step.map_or_else(|| stats::sum(work), |step| step.before.median_ns);

    let totals = sums.iter().filter_map(|(section, sum)| sum.total(*section, sides, step_ns)).collect();
    let mut rows = Rows { totals, ..Rows::default() };
    for names in sections.values() {
        let all = stats::sum(names.iter().map(|(_, time)| *time)).max(f64::MIN_POSITIVE);
        let mut changes = Vec::new();
        for &(key, time) in names {
            // Half of the false-alarm rate is divided by time, so that many small names do not hide a change in a large one.
            let share = (time / all + 1.0 / names.len() as f64) / 2.0;
            changes.push((key, change(sides, key, CHANCE * share / sections.len() as f64, step_ns)));
        }
        changes.sort_by(|a, b| b.1.change_ns.abs().total_cmp(&a.1.change_ns.abs()));
        for (key, change) in changes {
            match sides.each_ref().map(|side| side.entries.contains_key(key)) {
                [false, _] => rows.appeared.push(change),
                [_, false] => rows.vanished.push(change),
                _ => rows.changes.push(change),
            }
        }
    }
    rows
}

/// The least change that counts, in a name that took `ns` of a step of `step_ns`.
fn least_change(key: &Key, ns: f64, step_ns: f64) -> f64 {
    let own = ns * if key.group() == Group::Host { 0.05 } else { pace::MIN_CHANGE };
    // Waiting varies with the slowest rank's whole step, and names with little time vary the most.
    own.max(if key.waits() { pace::MIN_CHANGE * step_ns } else { (0.002 * step_ns).min(0.25 * ns) })
}

fn change(sides: &[Side<'_>; 2], key: &Key, chance: f64, step_ns: f64) -> Change {
    let pair = Pair::new(sides, key, None);
    let (times, means) = (pair.times(), pair.series.each_ref().map(|series| series.mean()));
    let points: [Vec<Point>; 2] = sides
        .each_ref()
        .map(|side| side.cells(key).flat_map(|(_, cell)| cell.durations.points(cell.all.time)).collect());
    let points = [points[0].as_slice(), points[1].as_slice()];

    let bar = Threshold { chance, least_ns: least_change(key, times[0], step_ns) };
    let blocks = pair.samples[0].blocks.min(pair.samples[1].blocks);
    let mut found = pair.beyond_noise(bar);
    if found.is_none() && blocks < FEW_BLOCKS {
        let is_steady = key.clock == Clock::Device && !key.waits();
        let least_ns = bar.least_ns.max(times[0].min(times[1]) * if is_steady { 0.1 } else { 0.5 });
        found = pair.beyond_noise_of_calls(points, Threshold { least_ns, ..bar });
    }

    // The mean hides one slow rank among many, so test ranks too, but not on waiting, which others cause.
    let mut ranks = if key.waits() { Vec::new() } else { ranks::standing_out(sides, key) };
    let mut ranks_change_ns = None;
    if !ranks.is_empty() {
        let theirs = Pair::new(sides, key, Some(&ranks));
        let [before, after] = theirs.times();
        let chance = if found.is_some() { CHANCE } else { chance / sides[0].rank_steps.len() as f64 };
        let on_ranks = theirs.beyond_noise(Threshold { chance, least_ns: 2.0 * least_change(key, before, step_ns) });
        match on_ranks.filter(|change| found.is_none_or(|found| found * change > 0.0)) {
            Some(_) => (found, ranks_change_ns) = (on_ranks, Some(after - before)),
            None => ranks.clear(),
        }
    }

    let change_ns = times[1] - times[0];
    let from_calls_ns = (pair.calls[1] - pair.calls[0]) * stats::mean(means.into_iter().flatten());
    let from_duration_ns = change_ns - from_calls_ns;
    let [before, after] = [0, 1].map(|side| Measure {
        calls: pair.series[side].all.calls as u64,
        total_ns: pair.series[side].all.time,
        mean_ns: means[side],
        calls_per_step: pair.calls[side],
        ns_per_step: times[side],
    });
    Change {
        group: key.group(),
        kind: key.kind.as_str(),
        clock: key.clock.as_str(),
        name: key.name.to_string(),
        before,
        after,
        change_ns,
        ratio: (times[0] > 0.0).then(|| times[1] / times[0]),
        from_calls_ns,
        from_duration_ns,
        driver: found.map(|_| driver(from_calls_ns, from_duration_ns)),
        w1_ns: stats::weighted_w1(points[0], points[1]),
        verdict: bar.verdict(found, change_ns, blocks),
        ranks,
        ranks_change_ns,
    }
}

fn driver(from_calls: f64, from_duration: f64) -> Driver {
    let margin = if from_calls * from_duration > 0.0 { 4.0 } else { 1.0 };
    if from_calls.abs() > margin * from_duration.abs() {
        Driver::Calls
    } else if from_duration.abs() >= margin * from_calls.abs() {
        Driver::Duration
    } else {
        Driver::Both
    }
}
