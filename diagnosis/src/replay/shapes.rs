//! How a step's work usually divides between the moments at which it blocks.
//!
//! Taking a fault out evenly would leave the rank late at some exchanges and early at others. So its
//! work is given the shape that the same step has on its peers.

use std::rc::Rc;

use super::Trim;
use super::stretches::Stretches;
use crate::job::{Cell, Job, Piece};
use crate::stats;

const MOST_CELLS: usize = 256;

/// Stretches whose usual shares are this close to the next are the same pass of different microbatches.
const ALIKE_WITHIN: f64 = 1.2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// As on the peers.
    Usual,
    /// And with equal microbatches, which a few uneven steps do not average out to.
    Even,
}

/// For each rank, the share of the work in each stretch of its stage's steps: the usual one, and the even one.
pub(super) struct Shapes {
    shares: Vec<Rc<[Vec<f64>; 2]>>,
    stretches: Stretches,
}

impl Shapes {
    pub(super) fn new(job: &Job) -> Self {
        let stretches = Stretches::new(job);
        let mut shapes = vec![Rc::default(); job.ranks.len()];
        for peers in &job.peers {
            let usual = usual_among(job, &stretches, peers);
            let both = Rc::new([usual.clone(), evened(usual)]);
            peers.iter().for_each(|&rank| shapes[rank] = both.clone());
        }
        Self { shares: shapes, stretches }
    }

    /// `work` for each piece of a long stage, with the same total, but less of it where `trim` takes the excess off.
    pub(super) fn trimmed(&self, rank: usize, cell: &Cell, work: &[f64], trim: Trim) -> Option<Vec<f64>> {
        let factors = trim.factors(&self.shares[rank][0], &self.shares[trim.model][0])?;
        let (stretch_of_piece, stretches) = self.stretches.of(rank, cell);
        if factors.len() != stretches.len() {
            return None;
        }
        let left = || std::iter::zip(work, &stretch_of_piece).map(|(work, &stretch)| work * factors[stretch]);
        let total = stats::sum(left());
        (total > 0.0).then(|| left().map(|work| work * cell.busy / total).collect())
    }

    /// The work of each piece, with the same total in that shape; `None` if the step blocks more or less often.
    pub(super) fn reshaped(&self, rank: usize, cell: &Cell, shape: Shape) -> Option<Vec<f64>> {
        let (shares, (stretch_of_piece, work)) =
            (&self.shares[rank][usize::from(shape == Shape::Even)], self.stretches.of(rank, cell));
        let total = stats::sum(shares.iter().copied());
        let scaled =
            |(stretch, piece): (usize, &Piece)| piece.busy / work[stretch] * cell.busy * shares[stretch] / total;
        (shares.len() == work.len() && cell.busy > 0.0)
            .then(|| std::iter::zip(stretch_of_piece, &cell.pieces).map(scaled).collect())
    }
}

fn evened(mut shares: Vec<f64>) -> Vec<f64> {
    let mut by_size: Vec<(f64, usize)> = shares.iter().copied().zip(0..).collect();
    by_size.sort_by(|a, b| a.0.total_cmp(&b.0));
    for alike in by_size.chunk_by(|a, b| b.0 <= ALIKE_WITHIN * a.0) {
        let mean = stats::mean(alike.iter().map(|(share, _)| *share));
        alike.iter().for_each(|&(_, stretch)| shares[stretch] = mean);
    }
    shares
}

/// From the lighter half of the steps, since the faults are in the heavier one.
fn usual_among(job: &Job, stretches: &Stretches, peers: &[usize]) -> Vec<f64> {
    let of_rank = |&rank: &usize| job.ranks[rank].cells.iter().flatten().map(move |cell| (rank, cell.as_ref()));
    let mut cells: Vec<(usize, &Cell)> = peers.iter().flat_map(of_rank).collect();
    let middle = stats::median(cells.iter().map(|(_, cell)| cell.busy));
    cells.retain(|(_, cell)| cell.busy <= 1.05 * middle);
    let shares =
        |&(rank, cell): &(usize, &Cell)| stretches.of(rank, cell).1.iter().map(|work| work / cell.busy).collect();
    let samples: Vec<Vec<f64>> = cells.iter().step_by(cells.len().div_ceil(MOST_CELLS).max(1)).map(shares).collect();
    let count = stats::mode(samples.iter().map(Vec::len)).unwrap_or(0);
    let median = |stretch: usize| {
        stats::median(samples.iter().filter(|shares| shares.len() == count).map(|shares| shares[stretch]))
    };
    (0..count).map(median).collect()
}
