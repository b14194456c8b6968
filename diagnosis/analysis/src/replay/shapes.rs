//! How a step's work usually divides between the moments at which it blocks.
//!
//! Taking a fault out evenly would leave the rank late at some exchanges and early at others. So its
//! work is given the shape that the same step has on its peers.

use std::cell::OnceCell;
use std::rc::Rc;

use super::segments::{Segment, Segments};
use super::trim::{self, Trim};
use crate::job::{Job, OrderedMap, RankStep, group_by};
use crate::stats;

const MAX_CELLS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorkShape {
    /// As on the peers.
    Usual,
    /// And with equal microbatches, which a few uneven steps do not average out to.
    Even,
}

/// The segments of a stage's steps, and the share of the work in each.
#[derive(Default)]
struct Shares {
    segments: OrderedMap<Segment, ()>,
    usual: Vec<f64>,
    even: Vec<f64>,
    /// What is kept of each if the stage is a long one. It is trimmed in one way only.
    kept: OnceCell<Vec<f64>>,
}

impl Shares {
    /// Each phase is cut down to the model's on its own.
    fn kept_by(&self, job: &Job, trim: Trim, model: &Shares) -> Vec<f64> {
        let by_phase = |shares: &Shares| group_by(shares.segments.keys().map(|segment| segment.phase).zip(0..));
        let (mut kept, theirs) = (vec![trim.kept; self.usual.len()], by_phase(model));
        for (phase, places) in by_phase(self) {
            let own: Vec<f64> = places.iter().map(|&place| self.usual[place]).collect();
            let theirs = theirs.get(&phase).into_iter().flatten().map(|&place| model.usual[place] * trim.kept);
            std::iter::zip(places, trim::factors(job.thresholds, &own, theirs))
                .for_each(|(place, factor)| kept[place] = factor);
        }
        kept
    }
}

pub(super) struct WorkShapes {
    /// By rank.
    shares: Vec<Rc<Shares>>,
    segments: Segments,
}

impl WorkShapes {
    pub(super) fn new(job: &Job) -> Self {
        let segments = Segments::new(job);
        let mut shapes = vec![Rc::default(); job.ranks.len()];
        for peers in &job.peers {
            let samples = samples_among(job, &segments, peers);
            let each = |middle: fn(Vec<f64>) -> f64| samples.values().cloned().map(middle).collect::<Vec<f64>>();
            let (usual, even) = (each(stats::median), evened(job, each(stats::mean)));
            let segments = samples.keys().map(|segment| (*segment, ())).collect();
            let shares = Rc::new(Shares { segments, usual, even, kept: OnceCell::new() });
            peers.iter().for_each(|&rank| shapes[rank] = shares.clone());
        }
        Self { shares: shapes, segments }
    }

    /// The work of each piece, with the same total: in that `shape`, and with less of it where `trim` takes the excess off.
    pub(super) fn work(
        &self,
        job: &Job,
        rank: usize,
        cell: &RankStep,
        shape: Option<WorkShape>,
        trim: Option<Trim>,
    ) -> Vec<f64> {
        let mut work: Vec<f64> = cell.pieces.iter().map(|piece| piece.busy).collect();
        if shape.is_none() && trim.is_none() {
            return work;
        }
        let (own, (segments, totals)) = (&self.shares[rank], self.segments.of(job, rank, cell));
        // A step that lacks much of the usual work has its segments in other places.
        let seen = totals.keys().filter_map(|segment| own.segments.get_index_of(segment));
        if stats::sum(seen.map(|place| own.usual[place]))
            < job.thresholds.work_segments.min_recognised_share * stats::sum(own.usual.iter().copied())
        {
            return work;
        }
        let places: Vec<Option<usize>> = segments.iter().map(|segment| own.segments.get_index_of(segment)).collect();
        if let Some(shares) = shape.map(|shape| if shape == WorkShape::Even { &own.even } else { &own.usual }) {
            rescale(&mut work, |piece| Some(shares[places[piece]?] / totals[&segments[piece]].max(1.0)));
        }
        if let Some(trim) = trim {
            let kept = own.kept.get_or_init(|| own.kept_by(job, trim, &self.shares[trim.model]));
            rescale(&mut work, |piece| Some(kept[places[piece]?]));
        }
        work
    }
}

/// Moves work between the pieces that have a `factor`, in proportion to it.
fn rescale(work: &mut [f64], factor: impl Fn(usize) -> Option<f64>) {
    let factors: Vec<(usize, f64)> = (0..work.len()).filter_map(|piece| Some((piece, factor(piece)?))).collect();
    let before = stats::sum(factors.iter().map(|&(piece, _)| work[piece]));
    let after = stats::sum(factors.iter().map(|&(piece, factor)| work[piece] * factor));
    if after > 0.0 {
        factors.into_iter().for_each(|(piece, factor)| work[piece] *= factor * before / after);
    }
}

fn evened(job: &Job, mut shares: Vec<f64>) -> Vec<f64> {
    let mut by_size: Vec<(f64, usize)> = shares.iter().copied().zip(0..).collect();
    by_size.sort_by(|a, b| a.0.total_cmp(&b.0));
    for alike in by_size.chunk_by(|a, b| b.0 <= job.thresholds.work_segments.same_pass_within * a.0) {
        let mean = stats::mean(alike.iter().map(|(share, _)| *share));
        alike.iter().for_each(|&(_, segment)| shares[segment] = mean);
    }
    shares
}

/// The shares of the segments that most steps have. From the lighter half of the steps, as the faults are in the other.
fn samples_among(job: &Job, segments: &Segments, peers: &[usize]) -> OrderedMap<Segment, Vec<f64>> {
    let of_rank = |&rank: &usize| job.ranks[rank].steps.iter().flatten().map(move |cell| (rank, cell.as_ref()));
    let mut cells: Vec<(usize, &RankStep)> = peers.iter().flat_map(of_rank).collect();
    let middle = stats::median(cells.iter().map(|(_, cell)| cell.busy));
    cells.retain(|(_, cell)| cell.busy <= job.thresholds.work_segments.max_sample_ratio * middle);
    let samples = cells.iter().step_by(cells.len().div_ceil(MAX_CELLS).max(1));
    let count = samples.len();
    let shares = samples.flat_map(|&(rank, cell)| {
        segments.of(job, rank, cell).1.into_iter().map(|(segment, work)| (segment, work / cell.busy.max(1.0)))
    });
    group_by(shares).into_iter().filter(|(_, shares)| 2 * shares.len() > count).collect()
}
