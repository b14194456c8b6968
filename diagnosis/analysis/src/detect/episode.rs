//! Finds the steps over which a series stays high.

use std::ops::Range;

use crate::report::Pattern;
use crate::stats;

/// Standard errors by which an episode has to stand out. It is high because every rank and range of steps is tried.
const SIGNIFICANCE: f64 = 5.0;
const LEAST_STEPS: usize = 3;
/// The same for each of two steps, if those are to be enough.
const PLAIN_SIGNIFICANCE: f64 = 8.0;
/// An episode that is over after so few steps is a rare fault, not a lasting one.
const MOST_PASSING_STEPS: usize = 5;

/// What an episode has to exceed, in the series' own unit.
#[derive(Clone, Copy)]
pub(super) struct Bar {
    /// The standard deviation of a healthy series; NaN if it is unknown.
    pub(super) noise: f64,
    /// The least level worth a look.
    pub(super) floor: f64,
}

pub(super) struct Episode {
    pub(super) steps: Vec<usize>,
    pub(super) level: f64,
    pub(super) pattern: Pattern,
}

/// The level of a series before anything can have gone wrong.
pub(super) fn at_first(series: &[f64]) -> f64 {
    stats::median(series.iter().copied().filter(|value| value.is_finite()).take(5))
}

/// `excess` is 0 where all is well, and NaN in steps that are not judged.
pub(super) fn find(excess: &[f64], bar: Bar) -> Option<Episode> {
    let present: Vec<usize> = (0..excess.len()).filter(|&step| excess[step].is_finite()).collect();
    let mut values: Vec<f64> = present.iter().map(|&step| excess[step]).collect();
    let bar = Bar { noise: if bar.noise.is_finite() { bar.noise } else { 0.0 }, ..bar };
    let (strongest, level) = strongest_run(&values, bar)?;

    // A fault may come back, or grow in stages. A small standing difference beside it is no part of it.
    let lesser = Bar { floor: (3.0 * bar.floor).max(0.15 * level), ..bar };
    let mut is_high = vec![false; values.len()];
    let mut next = Some((strongest, level));
    for _ in 0..32 {
        let Some((run, level)) = next else { break };
        // In clean data, a run with many holes is a fault that comes and goes.
        let is_hole = |value: f64| value < 0.3 * level && level - value > 4.0 * bar.noise;
        let keeps_holes = 5 * values[run.clone()].iter().filter(|value| is_hole(**value)).count() < run.len();
        for index in run {
            is_high[index] |= keeps_holes || !is_hole(values[index]);
            values[index] = 0.0;
        }
        next = strongest_run(&values, lesser);
    }

    let high: Vec<usize> = (0..values.len()).filter(|&index| is_high[index]).collect();
    let level = stats::median(high.iter().map(|&index| excess[present[index]]));
    let (first, last) = (*high.first()?, *high.last()?);
    let has_passed = first > 0 && last + 1 < present.len() && high.len() <= MOST_PASSING_STEPS;
    if has_passed || last - first + 1 > high.len() {
        return Some(Episode {
            steps: high.iter().map(|&index| present[index]).collect(),
            level,
            pattern: Pattern::Intermittent,
        });
    }
    let start = if first == 0 { 0 } else { present[first] };
    let end = if last + 1 == present.len() { excess.len() } else { present[last] + 1 };
    Some(Episode {
        steps: (start..end).collect(),
        level,
        pattern: if first == 0 { Pattern::Persistent } else { Pattern::Onset },
    })
}

/// The last two steps of a running job, if they are alike and stand far above all before them.
pub(super) fn just_begun(excess: &[f64], bar: Bar) -> Option<Episode> {
    let present: Vec<usize> = (0..excess.len()).filter(|&step| excess[step].is_finite()).collect();
    let [before @ .., first, second] = &present[..] else { return None };
    let (low, high) = (excess[*first].min(excess[*second]), excess[*first].max(excess[*second]));
    let usual = stats::quantile(before.iter().map(|&step| excess[step]), 0.9).max(0.0);
    let is_plain = low >= bar.floor + usual && low >= PLAIN_SIGNIFICANCE * bar.noise && high <= 1.5 * low;
    (before.len() >= 2 * LEAST_STEPS && is_plain).then(|| Episode {
        steps: (*first..excess.len()).collect(),
        level: low.midpoint(high),
        pattern: Pattern::Onset,
    })
}

fn strongest_run(values: &[f64], bar: Bar) -> Option<(Range<usize>, f64)> {
    let least_steps = LEAST_STEPS.min(values.len()).max(1);
    let level_of = |run: &Range<usize>| stats::median(values[run.clone()].iter().copied());
    // A short burst must not hide a long, lower run, so the search starts from the peak and from the floor.
    let peak = stats::max(values.windows(least_steps).map(|window| stats::min(window.iter().copied())));
    if peak.is_nan() || peak < 0.5 * bar.floor {
        return None;
    }
    let run_from = |mut level: f64| {
        let mut run = 0..0;
        for _ in 0..4 {
            run = best_run(values, level / 2.0)?;
            level = level_of(&run).max(bar.floor);
        }
        let run = widened(values, run, level, bar.noise);
        let level = level_of(&run);
        let is_beyond_noise = level * (run.len() as f64).sqrt() >= SIGNIFICANCE * bar.noise;
        // Noise has heavy tails, so a short run has to stand well clear of it.
        let is_long_or_clear = run.len() >= values.len().min(8) || level >= SIGNIFICANCE * bar.noise;
        (run.len() >= least_steps && level >= bar.floor && is_beyond_noise && is_long_or_clear).then_some((run, level))
    };
    run_from(peak.max(bar.floor)).or_else(|| run_from(bar.floor.max(stats::median(values.iter().copied()))))
}

/// The range in which values are most often above `threshold`, by Kadane's algorithm. One outlier counts little.
fn best_run(values: &[f64], threshold: f64) -> Option<Range<usize>> {
    let (mut best, mut best_score) = (None, 0.0);
    let (mut start, mut score) = (0, 0.0);
    for (index, value) in values.iter().enumerate() {
        if score <= 0.0 {
            (start, score) = (index, 0.0);
        }
        score += (value - threshold).max(-1.5 * threshold).min(1.2 * threshold);
        if score > best_score {
            (best, best_score) = (Some(start..index + 1), score);
        }
    }
    best
}

/// Extends a run to either end of the series unless the steps there are clearly lower.
fn widened(values: &[f64], run: Range<usize>, level: f64, noise: f64) -> Range<usize> {
    let may_belong = |rest: &[f64]| {
        let mean = stats::mean(rest.iter().copied());
        (level - mean) * (rest.len() as f64).sqrt() <= 3.0 * noise
    };
    let start = if may_belong(&values[..run.start]) { 0 } else { run.start };
    start..if may_belong(&values[run.end..]) { values.len() } else { run.end }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BAR: Bar = Bar { noise: 0.01, floor: 0.03 };

    fn series(level: impl Fn(usize) -> f64) -> Vec<f64> {
        (0..30).map(|step| level(step) + if step % 2 == 0 { 0.005 } else { -0.005 }).collect()
    }

    #[test]
    fn an_onset_is_found_above_a_small_standing_difference() {
        let episode = find(&series(|step| if step >= 12 { 0.5 } else { 0.035 }), BAR).unwrap();
        assert_eq!((episode.pattern, episode.steps), (Pattern::Onset, (12..30).collect()));
    }

    #[test]
    fn a_fault_that_grows_begins_at_its_first_stage() {
        let episode = find(&series(|step| [0.0, 0.3, 1.0][step / 10]), BAR).unwrap();
        assert_eq!((episode.pattern, episode.steps), (Pattern::Onset, (10..30).collect()));
    }

    #[test]
    fn lone_spikes_are_no_episode() {
        assert!(find(&series(|step| if step % 9 == 4 { 5.0 } else { 0.0 }), BAR).is_none());
    }
}
