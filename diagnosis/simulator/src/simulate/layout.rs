//! Where each rank sits. Ranks count through a tensor group first, then through the replicas, then the stages.

use std::iter::StepBy;
use std::ops::Range;

use super::{Parallelism, Simulate};

#[derive(Clone, Copy)]
pub(super) struct Layout {
    tensor: usize,
    data: usize,
    expert: usize,
    pub(super) stages: usize,
    pub(super) ranks_per_host: usize,
}

/// Evenly spaced ranks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Group {
    pub(super) first: usize,
    stride: usize,
    pub(super) size: usize,
}

impl Group {
    pub(super) fn pair(a: usize, b: usize) -> Self {
        Self { first: a.min(b), stride: a.abs_diff(b), size: 2 }
    }

    pub(super) fn members(self) -> StepBy<Range<usize>> {
        (self.first..self.last() + 1).step_by(self.stride)
    }

    pub(super) fn last(self) -> usize {
        self.first + self.stride * (self.size - 1)
    }

    pub(super) fn contains(self, rank: usize) -> bool {
        (self.first..=self.last()).contains(&rank) && (rank - self.first).is_multiple_of(self.stride)
    }
}

impl Simulate {
    pub(super) fn layout(&self) -> Layout {
        let Self { tensor, data, expert, pipeline: stages, ranks_per_host, .. } = *self;
        Layout { tensor, data, expert, stages, ranks_per_host }
    }
}

impl Layout {
    pub(super) fn ranks(self) -> usize {
        self.stage_size() * self.stages
    }

    pub(super) fn stage_size(self) -> usize {
        self.tensor * self.data
    }

    pub(super) fn stage(self, stage: usize) -> Range<usize> {
        stage * self.stage_size()..(stage + 1) * self.stage_size()
    }

    pub(super) fn stage_of(self, rank: usize) -> usize {
        rank / self.stage_size()
    }

    /// The rank's place in its data-parallel group. Ranks of one replica work on the same samples.
    pub(super) fn replica_of(self, rank: usize) -> usize {
        rank / self.tensor % self.data
    }

    pub(super) fn host_of(self, rank: usize) -> usize {
        rank / self.ranks_per_host
    }

    /// The rank in the same place of another stage.
    pub(super) fn counterpart(self, rank: usize, stage: usize) -> usize {
        stage * self.stage_size() + rank % self.stage_size()
    }

    pub(super) fn group(self, of: Parallelism, rank: usize) -> Group {
        let (stride, size) = match of {
            Parallelism::Tensor => (1, self.tensor),
            Parallelism::Data => (self.tensor, self.data),
            Parallelism::Expert => (self.tensor, self.expert),
        };
        Group { first: rank - rank / stride % size * stride, stride, size }
    }

    /// The kinds of group that have more than one member.
    pub(super) fn parallelisms(self) -> impl Iterator<Item = Parallelism> {
        let all = [Parallelism::Tensor, Parallelism::Data, Parallelism::Expert];
        all.into_iter().filter(move |&of| self.group(of, 0).size > 1)
    }

    pub(super) fn world(self) -> Group {
        Group { first: 0, stride: 1, size: self.ranks() }
    }
}
