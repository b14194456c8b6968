//! How a step's work usually divides between the moments at which it blocks.
//!
//! Taking a fault out evenly would leave the rank late at some exchanges and early at others. So its
//! work is given the shape that the same step has on its peers.

use std::rc::Rc;

use crate::job::{Cell, Job, Piece};
use crate::stats;

/// Recorded times of an exchange and the work beside it can overlap by this much.
const ROUNDING_NS: f64 = 20e3;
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
pub(super) struct Shapes(Vec<Rc<[Vec<f64>; 2]>>);

impl Shapes {
    pub(super) fn new(job: &Job) -> Self {
        let mut shapes = vec![Rc::default(); job.ranks.len()];
        for peers in &job.peers {
            let usual = usual_among(job, peers);
            let both = Rc::new([usual.clone(), evened(usual)]);
            peers.iter().for_each(|&rank| shapes[rank] = both.clone());
        }
        Self(shapes)
    }

    /// The work of each piece, with the same total in that shape; `None` if the step blocks more or less often.
    pub(super) fn reshaped(&self, job: &Job, rank: usize, cell: &Cell, shape: Shape) -> Option<Vec<f64>> {
        let (shares, (stretch_of_piece, work)) =
            (&self.0[rank][usize::from(shape == Shape::Even)], stretches(job, rank, cell));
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
fn usual_among(job: &Job, peers: &[usize]) -> Vec<f64> {
    let of_rank = |&rank: &usize| job.ranks[rank].cells.iter().flatten().map(move |cell| (rank, cell.as_ref()));
    let mut cells: Vec<(usize, &Cell)> = peers.iter().flat_map(of_rank).collect();
    let middle = stats::median(cells.iter().map(|(_, cell)| cell.busy));
    cells.retain(|(_, cell)| cell.busy <= 1.05 * middle);
    let shares =
        |&(rank, cell): &(usize, &Cell)| stretches(job, rank, cell).1.iter().map(|work| work / cell.busy).collect();
    let samples: Vec<Vec<f64>> = cells.iter().step_by(cells.len().div_ceil(MOST_CELLS).max(1)).map(shares).collect();
    let count = stats::mode(samples.iter().map(Vec::len)).unwrap_or(0);
    let median = |stretch: usize| {
        stats::median(samples.iter().filter(|shares| shares.len() == count).map(|shares| shares[stretch]))
    };
    (0..count).map(median).collect()
}

/// The stretch of each piece, and the work of each stretch. One ends where the rank blocks, or turns to another microbatch.
fn stretches(job: &Job, rank: usize, cell: &Cell) -> (Vec<usize>, Vec<f64>) {
    // Waiting for an exchange that began behind earlier work comes and goes, so only whole exchanges count.
    let ops = &job.ops[job.ranks[rank].ops.clone()];
    let holds_an_exchange = |from: f64, to: f64| {
        let later = ops[ops.partition_point(|op| op.start < from - ROUNDING_NS)..].iter();
        later.take_while(|op| op.start < to).any(|op| op.end() <= to + ROUNDING_NS)
    };
    let mut work = vec![0.0];
    let (mut end, mut microbatch) = (cell.start, None);
    let stretch_of = |piece: &Piece| {
        if piece.busy > 0.0 {
            let has_blocked = holds_an_exchange(std::mem::replace(&mut end, piece.end()), piece.start);
            let is_new = std::mem::replace(&mut microbatch, piece.microbatch) != piece.microbatch || has_blocked;
            if is_new && work[work.len() - 1] > 0.0 {
                work.push(0.0);
            }
        }
        let stretch = work.len() - 1;
        work[stretch] += piece.busy;
        stretch
    };
    (cell.pieces.iter().map(stretch_of).collect(), work)
}
