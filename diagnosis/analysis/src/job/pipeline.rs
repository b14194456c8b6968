//! The schedule that a pipeline ran, as its passes and sends show it.

use super::{Job, Op, RankStep};
use crate::schedule::Order;
use crate::stats;
use crate::vocabulary::{Direction, Meaning};

/// How many of a rank's steps are looked at.
const SAMPLE_STEPS: usize = 32;

/// Each field is `None` where the recording does not show it.
#[derive(Clone, Copy)]
pub(crate) struct Pipeline {
    pub(crate) order: Option<Order>,
    pub(crate) microbatches: Option<usize>,
    /// How many chunks of the model a stage holds. More than one makes the schedule an interleaved one.
    pub(crate) chunks: Option<usize>,
}

impl Pipeline {
    /// How many passes of one kind a stage makes in a step.
    pub(crate) fn passes(&self) -> Option<usize> {
        Some(self.microbatches? * self.chunks.unwrap_or(1))
    }
}

impl Job<'_> {
    /// `None` unless it has several stages.
    pub(super) fn find_pipeline(&self) -> Option<Pipeline> {
        let [_, .., last_stage] = &self.peers[..] else { return None };
        let rank = last_stage[0];
        let steps =
            || (0..self.steps.len()).filter_map(|step| Some((step, self.rank_step(rank, step)?))).take(SAMPLE_STEPS);
        let usual = |count: &dyn Fn(usize, &RankStep) -> usize| {
            stats::mode(steps().map(|(step, rank_step)| count(step, rank_step))).filter(|count| *count > 0)
        };
        let exchanges = usual(&|step, _| self.sends_between_stages(rank, step).count());
        let counted = usual(&|_, rank_step| self.forward_passes(rank_step));
        let to_first = usual(&|step, _| {
            let is_first =
                |op: &&Op| self.other_end(op).is_some_and(|other| self.peers[0].binary_search(&other).is_ok());
            self.sends_between_stages(rank, step).filter(is_first).count()
        });
        // With v chunks the last stage makes v passes for each microbatch. It exchanges twice for each with the stage
        // before it, and twice with the first stage for all but the last chunk: 4v - 2 times in all.
        let (passes, twice_the_microbatches) = match (exchanges, to_first.unwrap_or(0), counted) {
            (Some(all), to_first, _) if self.peers.len() > 2 => {
                (Some(all.saturating_sub(to_first) / 2), all.checked_sub(2 * to_first))
            }
            (Some(all), _, Some(passes)) if all >= 2 * passes => (Some(passes), (4 * passes).checked_sub(all)),
            (all, ..) => (None, all),
        };
        // A timer may hold a send and a receive at once, so passes that are counted are the surer figure.
        let (passes, microbatches) = match counted {
            Some(counted) if passes != Some(counted) => (None, Some(counted)),
            _ => (passes, twice_the_microbatches.map(|twice| twice / 2).filter(|count| *count > 0)),
        };
        let chunks = passes.zip(microbatches).filter(|(all, count)| all % count == 0).map(|(all, count)| all / count);
        let alternates = stats::mode(steps().filter_map(|(step, rank_step)| self.alternates(rank, step, rank_step)));
        let order = alternates.map(|alternates| if alternates { Order::OneForwardOneBackward } else { Order::GPipe });
        Some(Pipeline { order, microbatches, chunks })
    }

    fn other_end(&self, op: &Op) -> Option<usize> {
        let matched = || self.matched_ops(op).iter().map(|&op| self.ops[op].rank).find(|&rank| rank != op.rank);
        op.peer.and_then(|peer| self.rank_numbered(peer)).or_else(matched)
    }

    fn sends_between_stages(&self, rank: usize, step: usize) -> impl Iterator<Item = &Op> {
        let leaves_stage =
            move |op: &&Op| self.other_end(op).is_none_or(|it| self.ranks[it].stage != self.ranks[rank].stage);
        self.ops_of(rank).iter().filter(move |op| op.is_p2p && op.step == step).filter(leaves_stage)
    }

    /// A single phase may well be the sum of all microbatches, and counts as none.
    fn forward_passes(&self, rank_step: &RankStep) -> usize {
        let is_forward = |meaning: Meaning| self.depth.is_phases() && meaning.is_forward && !meaning.is_backward;
        let counts =
            rank_step.work.iter().filter(|share| is_forward(self.names.meaning(share.name))).map(|share| share.count);
        Some(stats::min(counts) as usize).filter(|count| *count > 1).unwrap_or(0)
    }

    /// Whether the last stage goes back to a forward pass after its first backward one, as under GPipe it does not.
    fn alternates(&self, rank: usize, step: usize, rank_step: &RankStep) -> Option<bool> {
        let of_phase = |meaning: Meaning| (meaning.is_forward != meaning.is_backward).then_some(meaning.is_forward);
        let phases = rank_step.pieces.iter().filter_map(|piece| of_phase(self.names.meaning(piece.name?)));
        let mut are_forward = Vec::from_iter(phases.filter(|_| self.depth.is_phases()));
        if are_forward.is_empty() {
            // It receives before a forward pass, and sends after a backward one.
            let directions =
                self.sends_between_stages(rank, step).filter_map(|op| self.names.meaning(op.name).direction);
            are_forward.extend(directions.filter(|_| self.is_timed).map(|direction| direction == Direction::Receive));
        }
        are_forward.dedup();
        (are_forward.len() > 1).then_some(are_forward.len() > 2)
    }
}
