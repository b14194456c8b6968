//! Which pipeline stage a rank of Megatron is in.

use super::{LogReader, Stop};
use crate::log::matcher::Match;

#[derive(Default)]
pub(super) struct Layout {
    /// How many stages the current run has.
    pub(super) stages: Option<i64>,
    /// The number stated since the last step, which is that of the next step's run.
    pub(super) stated_stages: Option<i64>,
}

impl LogReader {
    pub(super) fn layout(&mut self, found: &Match<'_>) -> Result<(), Stop> {
        let stages = self.integer(found, "stages")?.or(self.layout.stated_stages);
        self.layout.stated_stages = stages.filter(|_| !found.has("is_reordered"));
        // DeepSpeed prints a `world_size` as well, which counts only the data-parallel ranks.
        let ranks = self.integer(found, "all_ranks")?.filter(|ranks| *ranks > 0 && stages.is_some());
        self.stated_world_size = self.stated_world_size.or(ranks);
        Ok(())
    }

    /// The pipeline is the outermost dimension, so each stage is a block of ranks.
    pub(super) fn stage_of(&self, rank: i64) -> Option<i64> {
        let (stages, size) = (self.layout.stages?, self.world_size?);
        (stages > 1 && size % stages == 0 && rank < size).then(|| rank / (size / stages))
    }
}
