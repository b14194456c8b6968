//! Finds the steps over which a series stays high.

use std::ops::Range;

use crate::report::Pattern;
use crate::stats;
use crate::thresholds::Thresholds;

/// Limits on the search: the episodes of one series, and the rounds in which one settles.
const MAX_EPISODES: usize = 32;
const REFITS: usize = 4;

/// What an episode has to exceed, in the series' own unit.
#[derive(Clone, Copy)]
pub(crate) struct Bar {
    /// The standard deviation of a healthy series; NaN if it is unknown.
    pub(crate) noise: f64,
    /// The lowest level that counts.
    pub(crate) floor: f64,
}

pub(crate) struct Episode {
    pub(crate) steps: Vec<usize>,
    pub(crate) level: f64,
    pub(crate) pattern: Pattern,
}

/// The level of a series before anything can have gone wrong.
pub(crate) fn at_first(thresholds: &Thresholds, series: &[f64]) -> f64 {
    stats::median(series.iter().copied().filter(|value| value.is_finite()).take(thresholds.detection.initial_steps))
}

/// `excess` is 0 where all is well, and NaN in steps that are not judged.
pub(crate) fn find(thresholds: &Thresholds, excess: &[f64], bar: Bar) -> Option<Episode> {
    let episodes = &thresholds.episodes;
    let present: Vec<usize> = (0..excess.len()).filter(|&step| excess[step].is_finite()).collect();
    let mut values: Vec<f64> = present.iter().map(|&step| excess[step]).collect();
    let bar = Bar { noise: if bar.noise.is_finite() { bar.noise } else { 0.0 }, ..bar };
    let (strongest, level) = strongest_run(thresholds, &values, bar)?;

    // A fault may come back, or grow in stages. A small standing difference beside it is no part of it.
    let lesser = Bar { floor: (episodes.further_floor * bar.floor).max(episodes.further_level * level), ..bar };
    let mut is_high = vec![false; values.len()];
    let mut next = Some((strongest, level));
    for _ in 0..MAX_EPISODES {
        let Some((run, level)) = next else { break };
        // In clean data, a run with many gaps is a fault that comes and goes.
        let is_gap = |value: f64| value < episodes.gap_level * level && level - value > episodes.gap_sigmas * bar.noise;
        let keeps_gaps = (values[run.clone()].iter().filter(|value| is_gap(**value)).count() as f64 / run.len() as f64)
            < episodes.max_gaps;
        for index in run {
            is_high[index] |= keeps_gaps || !is_gap(values[index]);
            values[index] = 0.0;
        }
        next = strongest_run(thresholds, &values, lesser);
    }

    let high: Vec<usize> = (0..values.len()).filter(|&index| is_high[index]).collect();
    let level = stats::median(high.iter().map(|&index| excess[present[index]]));
    let (first, last) = (*high.first()?, *high.last()?);
    let has_passed = first > 0 && last + 1 < present.len() && high.len() <= episodes.max_passing_steps;
    let start = if first == 0 { 0 } else { present[first] };
    let end = if last + 1 == present.len() { excess.len() } else { present[last] + 1 };
    let (steps, pattern) = if has_passed || last - first + 1 > high.len() {
        (high.iter().map(|&index| present[index]).collect(), Pattern::Intermittent)
    } else {
        ((start..end).collect(), if first == 0 { Pattern::Persistent } else { Pattern::Onset })
    };
    Some(Episode { steps, level, pattern })
}

/// The last two steps of a running job, if they are alike and stand far above all before them.
pub(crate) fn just_begun(thresholds: &Thresholds, excess: &[f64], bar: Bar) -> Option<Episode> {
    let Thresholds { detection, episodes, .. } = thresholds;
    let present: Vec<usize> = (0..excess.len()).filter(|&step| excess[step].is_finite()).collect();
    let [before @ .., first, second] = &present[..] else { return None };
    let (low, high) = (excess[*first].min(excess[*second]), excess[*first].max(excess[*second]));
    let usual = stats::quantile(before.iter().map(|&step| excess[step]), episodes.onset_quantile).max(0.0);
    let is_clear =
        low >= bar.floor + usual && low >= episodes.onset_sigmas * bar.noise && high <= episodes.onset_within * low;
    (before.len() >= 2 * detection.min_steps && is_clear).then(|| Episode {
        steps: (*first..excess.len()).collect(),
        level: low.midpoint(high),
        pattern: Pattern::Onset,
    })
}

fn strongest_run(thresholds: &Thresholds, values: &[f64], bar: Bar) -> Option<(Range<usize>, f64)> {
    let Thresholds { detection, episodes, .. } = thresholds;
    let min_steps = detection.min_steps.min(values.len()).max(1);
    let level_of = |run: &Range<usize>| stats::median(values[run.clone()].iter().copied());
    // A short burst must not hide a long, lower run, so the search starts from the peak and from the floor.
    let peak = stats::max(values.windows(min_steps).map(|window| stats::min(window.iter().copied())));
    if peak.is_nan() || peak < bar.floor / 2.0 {
        return None;
    }
    let run_from = |mut level: f64| {
        let mut run = 0..0;
        for _ in 0..REFITS {
            run = best_run(thresholds, values, level / 2.0)?;
            level = level_of(&run).max(bar.floor);
        }
        let run = widened(thresholds, values, run, level, bar.noise);
        let level = level_of(&run);
        let is_beyond_noise = level * (run.len() as f64).sqrt() >= detection.significance * bar.noise;
        // Noise has heavy tails, so a short run has to stand well clear of it.
        let is_long_or_clear =
            run.len() >= values.len().min(episodes.long_steps) || level >= detection.significance * bar.noise;
        (run.len() >= min_steps && level >= bar.floor && is_beyond_noise && is_long_or_clear).then_some((run, level))
    };
    run_from(peak.max(bar.floor)).or_else(|| run_from(bar.floor.max(stats::median(values.iter().copied()))))
}

/// The range in which values are most often above `threshold`, by Kadane's algorithm. One outlier counts little.
fn best_run(thresholds: &Thresholds, values: &[f64], threshold: f64) -> Option<Range<usize>> {
    let episodes = &thresholds.episodes;
    let (mut best, mut best_score) = (None, 0.0);
    let (mut start, mut score) = (0, 0.0);
    for (index, value) in values.iter().enumerate() {
        if score <= 0.0 {
            (start, score) = (index, 0.0);
        }
        score += (value - threshold).max(-episodes.max_penalty * threshold).min(episodes.max_credit * threshold);
        if score > best_score {
            (best, best_score) = (Some(start..index + 1), score);
        }
    }
    best
}

/// Extends a run to either end of the series unless the steps there are clearly lower.
fn widened(thresholds: &Thresholds, values: &[f64], run: Range<usize>, level: f64, noise: f64) -> Range<usize> {
    let may_belong = |rest: &[f64]| {
        let mean = stats::mean(rest.iter().copied());
        (level - mean) * (rest.len() as f64).sqrt() <= thresholds.detection.noise_sigmas * noise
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
        let episode = find(&Thresholds::default(), &series(|step| if step >= 12 { 0.5 } else { 0.035 }), BAR).unwrap();
        assert_eq!((episode.pattern, episode.steps), (Pattern::Onset, (12..30).collect()));
    }

    #[test]
    fn a_fault_that_grows_begins_at_its_first_stage() {
        let episode = find(&Thresholds::default(), &series(|step| [0.0, 0.3, 1.0][step / 10]), BAR).unwrap();
        assert_eq!((episode.pattern, episode.steps), (Pattern::Onset, (10..30).collect()));
    }

    #[test]
    fn lone_spikes_are_no_episode() {
        assert!(find(&Thresholds::default(), &series(|step| if step % 9 == 4 { 5.0 } else { 0.0 }), BAR).is_none());
    }
}
