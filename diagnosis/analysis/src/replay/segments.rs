//! Cuts a step's work into segments that are the same from step to step: where it blocks, sends, or turns to another pass.

use crate::job::{Job, Op, OrderedMap, Piece, RankStep, group_by};
use crate::names::Name;

/// Says which segment it is, in any step of any peer.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Segment {
    /// How many boundaries lie before it, and how many turns to another pass since the last of them.
    boundaries: usize,
    turns: usize,
    /// Where phases are the work.
    pub(super) phase: Option<Name>,
}

/// For each rank, the starts of the exchanges that end a segment, in order.
pub(super) struct Segments(Vec<Vec<f64>>);

impl Segments {
    pub(super) fn new(job: &Job) -> Self {
        let mut starts = vec![Vec::new(); job.ranks.len()];
        for peers in &job.peers {
            for ops in group_by(peers.iter().flat_map(|&rank| in_turn(job, rank))).values() {
                let is_boundary = |(op, has_waited): &&(&Op, bool)| (op.is_p2p && !has_waited) || blocks(job, op);
                if ops.iter().filter(is_boundary).count() as f64
                    >= job.thresholds.work_segments.min_blocking_share * ops.len() as f64
                {
                    ops.iter().for_each(|(op, _)| starts[op.rank].push(op.start));
                }
            }
        }
        starts.iter_mut().for_each(|starts| starts.sort_by(f64::total_cmp));
        Self(starts)
    }

    /// The segment of each piece, and the work of each segment.
    pub(super) fn of(&self, job: &Job, rank: usize, cell: &RankStep) -> (Vec<Segment>, OrderedMap<Segment, f64>) {
        let starts = &self.0[rank][self.0[rank].partition_point(|start| *start < cell.start)..];
        let (mut segment, mut pass, mut work) = (Segment::default(), None, OrderedMap::default());
        let segment_of = |piece: &Piece| {
            while starts.get(segment.boundaries).is_some_and(|start| *start <= piece.start + 1.0) {
                (segment, pass) = (Segment { boundaries: segment.boundaries + 1, ..Segment::default() }, None);
            }
            if piece.busy >= job.thresholds.work_segments.min_work_ns {
                let own = (piece.microbatch, piece.name);
                segment.turns += usize::from(pass.replace(own).is_some_and(|before| before != own));
                segment.phase = piece.name;
            }
            *work.entry(segment).or_default() += piece.busy;
            segment
        };
        (cell.pieces.iter().map(segment_of).collect(), work)
    }
}

/// An exchange is known from step to step by its name, which of that name's streams it is on, and its turn there.
type Turn = (Name, usize, usize);

/// Each of the rank's exchanges, with whether it had to wait for the one before it.
fn in_turn<'a>(job: &'a Job, rank: usize) -> impl Iterator<Item = (Turn, (&'a Op, bool))> {
    type LastOnStream<'a> = OrderedMap<i32, Option<(&'a Op, usize)>>;
    let mut streams: OrderedMap<Name, LastOnStream<'_>> = OrderedMap::default();
    job.ops_of(rank).iter().map(move |op| {
        let stream = streams.entry(op.name).or_default().entry(op.stream);
        let (place, last) = (stream.index(), stream.or_default());
        let ahead = last.filter(|(ahead, _)| ahead.step == op.step);
        let turn = ahead.map_or(0, |(_, turn)| turn + 1);
        *last = Some((op, turn));
        (
            (op.name, place, turn),
            (op, ahead.is_some_and(|(ahead, _)| op.start < ahead.end() + job.thresholds.replays.work_overlap_ns)),
        )
    })
}

fn blocks(job: &Job, op: &Op) -> bool {
    let replays = &job.thresholds.replays;
    let pieces = job.rank_step(op.rank, op.step).map_or(&[][..], |cell| &cell.pieces);
    let beside = pieces[pieces.partition_point(|piece| piece.end() <= op.start + replays.work_overlap_ns)..].iter();
    beside.take_while(|piece| piece.start < op.end() - replays.work_overlap_ns).all(|piece| piece.busy == 0.0)
}
