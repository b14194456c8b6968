//! A few figures for steps from all over a job, and the drifts that they show.
//!
//! A drift can be too slow to show in the steps that are held at once. A history is small enough to outlive them.

use std::borrow::Cow;

use itertools::Itertools;

use super::curve::Curve;
use super::{Job, OrderedMap, RankStep};
use crate::activity::row::StepSource;
use crate::stats;
use crate::thresholds::Thresholds;

/// Of the steps that are `age` old, about this many in `age` are kept: some 650 of 30,000 steps, and 1,000 of a million.
const KEPT_BY_AGE: f64 = 96.0;
/// And this many of each of the latest rises, which would else come to look like jumps.
const KEPT_OF_A_RISE: f64 = 48.0;
const MAX_RISES_KEPT: usize = 8;
/// A slower rank can hide a drift from the step time. The work of so many ranks, which grew most, is tested too.
const MAX_RANKS_TESTED: usize = 2;
const STEPS_AT_AN_END: usize = 5;

/// A part of a rank's step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StepPart {
    Work,
    Idle,
    Transfer,
}

/// Time that keeps growing.
#[derive(Clone)]
pub(crate) struct Drift {
    /// The part that grows, if one does.
    pub(crate) part: Option<StepPart>,
    /// The numbers of the ranks on which it grows, each with its growth over that of the curve.
    pub(crate) ranks: Vec<(Option<i64>, f64)>,
    /// Of that part if it grows on some ranks only, and else of the step time.
    pub(crate) curve: Curve,
    /// What the part took before, if the curve is its own.
    pub(crate) part_base: Option<f64>,
    /// Of the step time, unless a slower rank hides the drift.
    pub(crate) of_steps: Option<Curve>,
}

impl Drift {
    /// What the thing that grows took before: the culprits' work, or else a step.
    pub(crate) fn base(&self) -> f64 {
        self.part_base.filter(|base| self.part == Some(StepPart::Work) && *base > 0.0).unwrap_or(self.curve.base)
    }
}

#[derive(Default)]
pub(crate) struct History {
    points: Vec<Point>,
    /// How many there have been.
    count: u64,
    /// The ranks, by number.
    ranks: OrderedMap<Option<i64>, ()>,
}

struct Point {
    serial: u64,
    step: i64,
    batch_size: Option<i64>,
    time: f64,
    /// For each rank that was known by then, each [`StepPart`].
    parts: Vec<[f32; 3]>,
}

impl Point {
    fn part(&self, part: StepPart, rank: usize) -> f64 {
        self.parts.get(rank).map_or(f64::NAN, |parts| parts[part as usize].into())
    }
}

impl History {
    /// Takes those of the job's `judged` steps that are new, and returns the drifts of all steps so far.
    pub(crate) fn follow(&mut self, job: &Job, judged: &[usize]) -> Vec<Drift> {
        // Windows of time cannot show that one moment differs from another.
        if job.step_source == StepSource::Windows {
            return Vec::new();
        }
        self.add(job, judged);
        // Only steps of one size have to take the same time.
        let size = stats::mode(self.points.iter().map(|point| point.batch_size));
        let points = Vec::from_iter(self.points.iter().filter(|point| Some(point.batch_size) == size));
        let (mut limits, pace) = (Cow::Borrowed(job.thresholds), &job.thresholds.pace);
        let level =
            |points: Option<&[&Point; STEPS_AT_AN_END]>| stats::median(points.into_iter().flatten().map(|it| it.time));
        let is_short = job.shows_only_pace() && !job.is_running && self.count <= pace.short_points as u64;
        if is_short && level(points.last_chunk()) >= pace.clear_ratio * level(points.first_chunk()) {
            limits.to_mut().trend.large_false_alarm_rate = pace.short_false_alarm_rate;
        }
        let drifts = Comparable { points, history: self, limits: &limits }
            .drifts(job.depth.sees_work() && !job.is_seen_as_a_whole());
        self.thin(&drifts);
        drifts
    }

    pub(crate) fn bytes(&self) -> usize {
        self.points.len() * (size_of::<Point>() + self.ranks.len() * size_of::<[f32; 3]>())
    }

    fn add(&mut self, job: &Job, judged: &[usize]) {
        let places = Vec::from_iter(job.ranks.iter().map(|rank| self.ranks.insert_full(rank.number, ()).0));
        let (times, sizes, last) = (job.step_times(), job.batch_sizes(), self.points.last().map(|point| point.step));
        let work = |rank_step: &RankStep| match job.depth.sees_work() {
            true => rank_step.work_time(),
            false => rank_step.busy,
        };
        for &step in judged.iter().filter(|&&step| Some(job.steps[step]) > last && times[step] > 0.0) {
            let mut parts = vec![[f32::NAN; 3]; self.ranks.len()];
            for (rank, &place) in places.iter().enumerate().filter(|(rank, _)| job.ranks[*rank].depth == job.depth) {
                if let Some(rank_step) = job.rank_step(rank, step) {
                    parts[place] = [work(rank_step), rank_step.idle, rank_step.transfer].map(|ns| ns as f32);
                }
            }
            let (serial, batch_size, time) = (self.count, sizes[step], times[step]);
            self.points.push(Point { serial, step: job.steps[step], batch_size, time, parts });
            self.count += 1;
        }
    }

    fn thin(&mut self, drifts: &[Drift]) {
        /// 2^64 over the golden ratio. Its multiples are spread evenly, and fall in with no period of the job.
        const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
        let curves = drifts.iter().flat_map(|drift| [&drift.curve].into_iter().chain(&drift.of_steps));
        let serial = |step: i64| self.points[..self.points.partition_point(|point| point.step <= step)].last();
        let serial = |step: &i64| serial(*step).map_or(0.0, |point| point.serial as f64);
        let rises = curves.flat_map(|curve| curve.rises.iter().rev().take(MAX_RISES_KEPT));
        let rises = Vec::from_iter(rises.map(|steps| (serial(steps.start()), serial(steps.end()))));
        self.points.retain(|point| {
            let of_rise = |&(first, last): &(f64, f64)| {
                let is_near = (point.serial as f64 - first.midpoint(last)).abs() <= last - first;
                if is_near { KEPT_OF_A_RISE / (last - first) } else { 0.0 }
            };
            let kept = rises.iter().map(of_rise).fold(KEPT_BY_AGE / (self.count - point.serial) as f64, f64::max);
            (point.serial.wrapping_mul(GOLDEN) as f64) < kept * u64::MAX as f64
        });
    }
}

/// The points of a history that can be compared.
struct Comparable<'a> {
    points: Vec<&'a Point>,
    history: &'a History,
    limits: &'a Thresholds,
}

impl Comparable<'_> {
    fn drifts(&self, sees_each_ranks_work: bool) -> Vec<Drift> {
        let of_steps =
            Curve::of(&Vec::from_iter(self.points.iter().map(|point| (point.step, point.time))), &self.limits.trend);
        let mut drifts = Vec::from_iter(of_steps.map(|curve| self.explained(curve)));
        for rank in if sees_each_ranks_work { self.most_grown() } else { Vec::new() } {
            let is_known = |rank: usize| {
                let has_it = |drift: &Drift| drift.ranks.iter().any(|(number, _)| *number == self.number(rank));
                drifts.iter().any(|drift| drift.part == Some(StepPart::Work) && has_it(drift))
            };
            if !is_known(rank)
                && let Some((curve, _)) = self.curve_of(StepPart::Work, &[rank])
            {
                let mut growths = self.growths(StepPart::Work, &curve);
                growths.iter_mut().enumerate().filter(|(rank, _)| is_known(*rank)).for_each(|(_, ns)| *ns = 0.0);
                drifts.extend(self.of_part(StepPart::Work, &growths, curve));
            }
        }
        drifts
    }

    fn number(&self, rank: usize) -> Option<i64> {
        self.history.ranks.get_index(rank).and_then(|(number, ())| *number)
    }

    /// The drift of the step time, put down to the part that grew.
    fn explained(&self, curve: Curve) -> Drift {
        let parts = [StepPart::Work, StepPart::Idle, StepPart::Transfer].map(|part| (part, self.growths(part, &curve)));
        let most = |growths: &[f64]| stats::max(growths.iter().copied());
        let most_of_all = stats::max(parts.iter().map(|(_, growths)| most(growths)));
        let least =
            |part: StepPart| most_of_all * if part == StepPart::Work { self.limits.trend.min_work_share } else { 1.0 };
        let of_steps = self.growth(&curve, |point| point.time);
        let grown = parts.iter().find(|(part, growths)| {
            most(growths) >= least(*part).max(self.limits.attribution.min_explained * of_steps)
        });
        let drift = grown.and_then(|(part, growths)| self.of_part(*part, growths, curve.clone()));
        let vague = || Drift { part: None, ranks: Vec::new(), curve: curve.clone(), part_base: None, of_steps: None };
        Drift { of_steps: Some(curve.clone()), ..drift.unwrap_or_else(vague) }
    }

    /// The drift of the ranks with the greatest `growths`, which are from the clearest rise of `curve`.
    fn of_part(&self, part: StepPart, growths: &[f64], curve: Curve) -> Option<Drift> {
        let most = Some(stats::max(growths.iter().copied())).filter(|most| *most > 0.0)?;
        let mut ranks = Vec::from_iter(
            (0..growths.len()).filter(|&rank| growths[rank] >= self.limits.detection.culprit_share * most),
        );
        // Noise leaves out a few of many that are alike.
        if ranks.len() as f64 > self.limits.attribution.max_late_ranks * growths.len() as f64 {
            ranks = (0..growths.len()).collect();
        }
        let own =
            (ranks.len() < growths.len() && part != StepPart::Transfer).then(|| self.curve_of(part, &ranks)).flatten();
        let (curve, part_base) = own.map_or((curve, None), |(curve, base)| (curve, Some(base)));
        let of_curve = self.growth(&curve, |point| curve.at(point.step));
        let share = |rank: usize| (self.growth(&curve, |point| point.part(part, rank)) / of_curve).max(0.0);
        let ranks = ranks.into_iter().map(|rank| (self.number(rank), share(rank))).collect();
        Some(Drift { part: Some(part), ranks, curve, part_base, of_steps: None })
    }

    /// The curve of these ranks' mean, and what that was before. It is lifted to the step time, which sets its scale.
    fn curve_of(&self, part: StepPart, ranks: &[usize]) -> Option<(Curve, f64)> {
        let mean = |point: &Point| stats::mean(ranks.iter().map(|&rank| point.part(part, rank)));
        let means = Vec::from_iter(self.points.iter().map(|point| (point, mean(point))).filter(|it| it.1.is_finite()));
        let lift = stats::min(
            means
                .chunks(STEPS_AT_AN_END)
                .map(|means| stats::median(means.iter().map(|(point, mean)| point.time - mean))),
        );
        let lift = lift.max(0.0);
        let curve = Curve::of(
            &Vec::from_iter(means.iter().map(|(point, mean)| (point.step, mean + lift))),
            &self.limits.trend,
        )?;
        let base = curve.base - lift;
        Some((curve, base))
    }

    fn growths(&self, part: StepPart, curve: &Curve) -> Vec<f64> {
        (0..self.history.ranks.len()).map(|rank| self.growth(curve, |point| point.part(part, rank))).collect()
    }

    /// From the first third of the curve's clearest rise to the last. What only jumps there grows over one half alone.
    fn growth(&self, curve: &Curve, figure: impl Fn(&Point) -> f64) -> f64 {
        let start = self.points.partition_point(|point| point.step < *curve.clearest.start());
        let rise = &self.points[start..self.points.partition_point(|point| point.step <= *curve.clearest.end())];
        let third = |index: usize| &rise[index * rise.len() / 3..(index + 1) * rise.len() / 3];
        let [first, middle, last] =
            [0, 1, 2].map(|index| stats::median(third(index).iter().map(|point| figure(point))));
        (last - first).min(self.limits.trend.max_growth_ratio * (middle - first).min(last - middle))
    }

    fn most_grown(&self) -> Vec<usize> {
        let level =
            |points: &[&Point], rank: usize| stats::median(points.iter().map(|it| it.part(StepPart::Work, rank)));
        let ends = self.points.first_chunk::<STEPS_AT_AN_END>().zip(self.points.last_chunk::<STEPS_AT_AN_END>());
        let Some((first, last)) = ends else { return Vec::new() };
        let growths = (0..self.history.ranks.len()).map(|rank| (rank, level(last, rank) / level(first, rank) - 1.0));
        let grown = growths.filter(|(_, growth)| *growth >= self.limits.trend.min_rise);
        grown.sorted_by(|a, b| b.1.total_cmp(&a.1)).take(MAX_RANKS_TESTED).map(|(rank, _)| rank).collect()
    }
}
