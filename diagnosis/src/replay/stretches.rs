//! Cuts a step's work into stretches that are the same from step to step: where it always blocks, or turns to another pass.

use crate::job::{Cell, Job, Op, Piece, group_by};

/// Recorded times of an exchange and the work beside it can overlap by this much.
const ROUNDING_NS: f64 = 20e3;
/// Less work than this is the glue between two exchanges, which shows in some steps and not in others.
const LEAST_WORK_NS: f64 = 50e3;
/// An exchange that no work hides in this share of the steps is a blocking one. The others only hold a rank up when late.
const BLOCKING_SHARE: f64 = 0.9;

/// For each rank, the start and end of its blocking exchanges, in order.
pub(super) struct Stretches(Vec<Vec<(f64, f64)>>);

impl Stretches {
    pub(super) fn new(job: &Job) -> Self {
        Self((0..job.ranks.len()).map(|rank| blocking(job, rank)).collect())
    }

    /// The stretch of each piece, and the work of each stretch.
    pub(super) fn of(&self, rank: usize, cell: &Cell) -> (Vec<usize>, Vec<f64>) {
        let exchanges = &self.0[rank];
        let holds_an_exchange = |from: f64, to: f64| {
            let later = exchanges[exchanges.partition_point(|(start, _)| *start < from - ROUNDING_NS)..].iter();
            later.take_while(|(start, _)| *start < to).any(|(_, end)| *end <= to + ROUNDING_NS)
        };
        let mut work = vec![0.0];
        let (mut end, mut pass, mut is_over) = (cell.start, (None, None), false);
        let stretch_of = |piece: &Piece| {
            if piece.busy > 0.0 {
                is_over |= holds_an_exchange(std::mem::replace(&mut end, piece.end()), piece.start);
                is_over |= std::mem::replace(&mut pass, (piece.microbatch, piece.name)) != pass;
            }
            if piece.busy >= LEAST_WORK_NS && std::mem::take(&mut is_over) && work[work.len() - 1] >= LEAST_WORK_NS {
                work.push(0.0);
            }
            let stretch = work.len() - 1;
            work[stretch] += piece.busy;
            stretch
        };
        (cell.pieces.iter().map(stretch_of).collect(), work)
    }
}

/// An exchange is known from step to step by its stream and its turn on it.
fn blocking(job: &Job, rank: usize) -> Vec<(f64, f64)> {
    let ops = &job.ops[job.ranks[rank].ops.clone()];
    let in_steps = group_by(ops.iter().map(|op| ((op.step, op.stream), op)));
    let turns = in_steps.values().flat_map(|ops| ops.iter().enumerate().map(|(turn, &op)| ((op.stream, turn), op)));
    let blocks = |op: &&&Op| {
        let pieces = job.cell(rank, op.step).map_or(&[][..], |cell| &cell.pieces);
        let beside = pieces[pieces.partition_point(|piece| piece.end() <= op.start + ROUNDING_NS)..].iter();
        beside.take_while(|piece| piece.start < op.end() - ROUNDING_NS).all(|piece| piece.busy == 0.0)
    };
    let mut blocking: Vec<(f64, f64)> = group_by(turns)
        .values()
        .filter(|ops| ops.iter().filter(blocks).count() as f64 >= BLOCKING_SHARE * ops.len() as f64)
        .flatten()
        .map(|op| (op.start, op.end()))
        .collect();
    blocking.sort_by(|a, b| a.0.total_cmp(&b.0));
    blocking
}
