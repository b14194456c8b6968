//! How a step's work usually divides between the moments at which it blocks.
//!
//! Taking a fault out evenly would leave the rank late at some exchanges and early at others. So its
//! work is given the shape that the same step has on its peers.

use std::rc::Rc;

use crate::job::{Cell, Job, Piece};
use crate::stats;

const MOST_CELLS: usize = 256;

/// For each rank, the usual share of the work in each stretch of its stage's steps.
pub(super) struct Shapes(Vec<Rc<[f64]>>);

impl Shapes {
    pub(super) fn new(job: &Job) -> Self {
        let mut shapes = vec![Rc::default(); job.ranks.len()];
        for peers in &job.peers {
            let usual: Rc<[f64]> = usual_among(job, peers).into();
            peers.iter().for_each(|&rank| shapes[rank] = usual.clone());
        }
        Self(shapes)
    }

    /// The work of each piece, with the same total in the usual shape; `None` if the step blocks more or less often.
    pub(super) fn reshaped(&self, rank: usize, cell: &Cell) -> Option<Vec<f64>> {
        let (usual, (stretch_of_piece, work)) = (&self.0[rank], stretches(cell));
        let total = stats::sum(usual.iter().copied());
        let scaled =
            |(stretch, piece): (usize, &Piece)| piece.busy / work[stretch] * cell.busy * usual[stretch] / total;
        (usual.len() == work.len() && cell.busy > 0.0)
            .then(|| std::iter::zip(stretch_of_piece, &cell.pieces).map(scaled).collect())
    }
}

fn usual_among(job: &Job, peers: &[usize]) -> Vec<f64> {
    let cells: Vec<&Cell> =
        peers.iter().flat_map(|&rank| job.ranks[rank].cells.iter().flatten()).map(Box::as_ref).collect();
    let shares = |cell: &&Cell| stretches(cell).1.iter().map(|work| work / cell.busy).collect();
    let samples: Vec<Vec<f64>> = cells.iter().step_by(cells.len().div_ceil(MOST_CELLS).max(1)).map(shares).collect();
    let count = stats::mode(samples.iter().map(Vec::len)).unwrap_or(0);
    let median = |stretch: usize| {
        stats::median(samples.iter().filter(|shares| shares.len() == count).map(|shares| shares[stretch]))
    };
    (0..count).map(median).collect()
}

/// The stretch of each piece, and the work of each stretch. One ends where the rank blocks, or turns to another microbatch.
fn stretches(cell: &Cell) -> (Vec<usize>, Vec<f64>) {
    let mut work = vec![0.0];
    let (mut end, mut microbatch, mut has_blocked) = (cell.start, None, false);
    let stretch_of = |piece: &Piece| {
        has_blocked |= piece.start > end + 1.0;
        end = piece.end();
        if piece.busy > 0.0 {
            let is_new = std::mem::take(&mut has_blocked)
                | (std::mem::replace(&mut microbatch, piece.microbatch) != piece.microbatch);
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
