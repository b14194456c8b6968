//! Whether a change sits on few ranks.

use std::collections::BTreeMap;

use super::key::Key;
use super::side::Side;
use crate::stats;

/// The ranks whose time in `key` changed far more than that of the others; none if they are over half.
pub(super) fn standing_out(sides: &[Side<'_>; 2], key: &Key) -> Vec<i64> {
    let times = sides.each_ref().map(|side| times_by_rank(side, key));
    // A name of one pipeline stage is expected on that stage alone, unless it is new or gone.
    let is_on_both = times.iter().all(|times| !times.is_empty());
    let common = sides[0].rank_steps.keys().filter(|rank| sides[1].rank_steps.contains_key(rank)).flatten();
    let changes: Vec<(i64, f64)> = common
        .map(|rank| (*rank, times.each_ref().map(|times| times.get(rank).copied())))
        .filter(|(_, times)| !is_on_both || times.iter().any(Option::is_some))
        .map(|(rank, [before, after])| (rank, after.unwrap_or(0.0) - before.unwrap_or(0.0)))
        .collect();
    let Some(&(_, largest)) = changes.iter().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())) else { return Vec::new() };
    let (few, others): (Vec<_>, Vec<_>) = changes.iter().partition(|(_, change)| change / largest >= 0.4);
    let size = |ranks: &[&(i64, f64)]| stats::mean(ranks.iter().map(|(_, change)| change.abs()));
    let stands_out = few.len() <= others.len() && size(&few) > 4.0 * size(&others);
    few.iter().filter(|_| stands_out).map(|(rank, _)| *rank).collect()
}

/// The time in one unit of work, of the ranks that call it.
fn times_by_rank(side: &Side<'_>, key: &Key) -> BTreeMap<i64, f64> {
    let mut times: BTreeMap<i64, f64> = BTreeMap::new();
    for (rank, tally) in side.cells(key).flat_map(|(_, cell)| &cell.by_rank) {
        if let Some(rank) = rank {
            *times.entry(*rank).or_default() += tally.time;
        }
    }
    for (rank, time) in &mut times {
        *time /= side.repeats * stats::sum(side.rank_steps.get(&Some(*rank)).into_iter().flatten().copied());
    }
    times
}
