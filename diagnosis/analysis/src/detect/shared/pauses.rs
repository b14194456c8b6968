//! Steps that a log does not announce as slow, but whose place shows why they are: at the start of the job, at the start
//! of an epoch, or on a fixed rhythm.

use super::delays::{self, Delay};
use super::exclusions::Exclusion;
use super::rhythm::{Axis, Event, Span};
use crate::job::Job;
use crate::stats;

/// A chunk and its baseline, or the steps that the watch holds, are not adjacent. A gap of so many points parts them.
const MAX_GAP_POINTS: f64 = 20.0;

/// Adds those to the `exclusions`.
pub(super) fn exclude(job: &Job, times: &[f64], exclusions: &mut [Option<Exclusion>]) {
    let mut delays = delays::find(job, times, |step| exclusions[step].is_none()).all;
    // What only some ranks have is their fault.
    delays.retain(|delay| job.ranks_in_step(delay.peak).all(|it| it.length > delay.level.midpoint(times[delay.peak])));
    if job.shows_only_pace() {
        exclude_warm_up(job, times, &delays, exclusions);
    }
    delays.retain(|delay| exclusions[delay.peak] != Some(Exclusion::WarmUp));
    for delay in at_epoch_starts(job, &delays, exclusions) {
        exclusions[delay.steps.clone()].fill(Some(Exclusion::EpochStart));
    }
    delays.retain(|delay| delay.overhead.is_none());

    // A pause that takes several points keeps its rhythm by its first point, or by its highest where noise precedes it.
    let [by_first, by_peak] = [|delay: &Delay| delay.steps.start, |delay: &Delay| delay.peak].map(|point_of| {
        let events = Vec::from_iter(delays.iter().map(|delay| Event { point: point_of(delay), size: delay.lost }));
        are_regular(job, times, exclusions, &events)
    });
    for (_, delay) in delays.iter().enumerate().filter(|(index, _)| by_first[*index] || by_peak[*index]) {
        exclusions[delay.steps.clone()]
            .iter_mut()
            .for_each(|exclusion| *exclusion = exclusion.or(Some(Exclusion::Pause)));
    }
}

/// For each of the `events`, which are in order, whether it comes on a rhythm.
pub(crate) fn are_regular(job: &Job, times: &[f64], exclusions: &[Option<Exclusion>], events: &[Event]) -> Vec<bool> {
    let distance = |from: usize| job.steps[from + 1].abs_diff(job.steps[from]) as f64;
    let max_gap = MAX_GAP_POINTS * stats::median((1..times.len()).map(|step| distance(step - 1)));
    let steps = Vec::from_iter((0..times.len()).skip_while(|&step| exclusions[step] == Some(Exclusion::WarmUp)));
    let mut is_regular = vec![false; events.len()];
    for run in steps.chunk_by(|&step, &next| distance(step) - job.mean_of(next) as f64 <= max_gap) {
        let [start, end] = [run[0], run[0] + run.len()].map(|step| events.partition_point(|event| event.point < step));
        keep_a_rhythm(job, times, run, &events[start..end], &mut is_regular[start..end]);
    }
    is_regular
}

/// Compiling can come in any of the first steps, and a job may go on speeding up for long.
fn exclude_warm_up(job: &Job, times: &[f64], delays: &[Delay], exclusions: &mut [Option<Exclusion>]) {
    let (limits, neighbours) = (&job.thresholds.pace, job.thresholds.detection.neighbours);
    let most = (limits.max_warm_up_share * times.len() as f64) as usize;
    let age = |delay: &Delay| job.first_number(delay.steps.start).abs_diff(job.first_number(0)) as usize;
    let (early, later) =
        delays.split_at(delays.partition_point(|it| it.steps.start < most && age(it) < limits.warm_up_steps));
    // A delay that soon comes again is part of the job's rhythm.
    let soon = later.iter().take_while(|delay| age(delay) < 2 * limits.warm_up_steps);
    let recurring = soon.map(|delay| job.thresholds.pauses.max_size_ratio * delay.lost).fold(0.0, f64::max);
    let known = exclusions.iter().take_while(|it| **it == Some(Exclusion::WarmUp)).count();
    let start = early.iter().rfind(|delay| delay.lost > recurring).map_or(0, |delay| delay.steps.end).max(known);
    let is_slow = |&step: &usize| {
        let next = stats::quantile(
            times.iter().skip(step + 1).take(2 * neighbours).copied(),
            job.thresholds.detection.high_quantile,
        );
        times[step] > job.thresholds.expected_steps.warm_up_ratio * next
    };
    let end = start + (start..most).take_while(is_slow).count();
    exclusions[..end].iter_mut().for_each(|exclusion| *exclusion = exclusion.or(Some(Exclusion::WarmUp)));
}

/// The waits at the starts of epochs, if most epochs have one.
fn at_epoch_starts<'a>(job: &Job, delays: &'a [Delay], exclusions: &[Option<Exclusion>]) -> Vec<&'a Delay> {
    let limits = &job.thresholds.pauses;
    // A bar may not name its first epoch.
    let mut latest = job.steps.first().and_then(|_| job.epoch(0));
    let begins_epoch = |&step: &usize| job.epoch(step).is_some_and(|epoch| latest.replace(epoch) < Some(epoch));
    let starts = Vec::from_iter((1..job.steps.len()).filter(begins_epoch));
    let lengths = starts.windows(2).map(|pair| job.steps[pair[1]].abs_diff(job.steps[pair[0]]) as f64);
    if stats::median(lengths) < limits.min_epoch_steps as f64 {
        return Vec::new();
    }
    // A line that ends an epoch can already show the next one's number.
    let delay_at = |start: usize| {
        delays.get(delays.partition_point(|delay| delay.steps.end <= start)).filter(|it| it.steps.start <= start + 1)
    };
    // An evaluation or a checkpoint explains a wait there, unless a timer shows otherwise.
    let is_announced = |delay: &Delay| delay.overhead.is_none() && exclusions[delay.peak].is_some();
    let open = Vec::from_iter(starts.into_iter().map(delay_at).filter(|delay| !delay.is_some_and(is_announced)));
    let mut waits = Vec::from_iter(open.iter().copied().flatten());
    waits.dedup_by_key(|delay| delay.peak);
    let usual = stats::median(waits.iter().map(|delay| delay.lost));
    waits.retain(|delay| delay.lost <= limits.max_size_ratio * usual);
    if 2 * waits.len() > open.len() { waits } else { Vec::new() }
}

/// Marks the events that come at a fixed interval of steps or of time. All lie in a `run` of adjacent points.
fn keep_a_rhythm(job: &Job, times: &[f64], run: &[usize], events: &[Event], is_regular: &mut [bool]) {
    if events.len() < 2 {
        return;
    }
    let usual = stats::median(run.iter().map(|&step| times[step]));
    let in_steps = run.iter().map(|&step| [job.first_number(step) as f64, job.steps[step] as f64]);
    let (mut now, mut before) = (0.0, job.first_number(run[0]) as f64 - 1.0);
    let in_time = run.iter().map(|&step| -> Span {
        let (count, number) = (job.mean_of(step) as f64, job.steps[step] as f64);
        let start = now + (number - before - count).max(0.0) * usual;
        (now, before) = (start + count * times[step], number);
        // A pause begins before the end of its point by at least its own length.
        [start, start + count * times[step].min(usual)]
    });
    let limits = &job.thresholds.pauses;
    // What is due after step N shows in that step or in the next.
    let by_steps = Axis { points: in_steps.collect(), origin: Some([0.0, 1.0]), limits };
    let by_time = Axis { points: in_time.collect(), origin: None, limits };

    let events = Vec::from_iter(events.iter().map(|event| Event { point: event.point - run[0], ..*event }));
    [by_steps, by_time].into_iter().for_each(|axis| axis.mark(&events, is_regular));
}
