//! The members of one group, for the operators that compare them.

use foldhash::HashMap;

use crate::Cell;

/// What is kept of one member.
pub(crate) trait Member: Default {
    fn heap_bytes(&self) -> usize;
}

#[derive(Default)]
pub(crate) struct Members<M> {
    by_label: HashMap<Cell, M>,
    heap_bytes: usize,
}

impl<M: Member> Members<M> {
    #[inline]
    pub(crate) fn update(&mut self, label: &Cell, change: impl FnOnce(&mut M)) {
        let member = match self.by_label.get_mut(label) {
            Some(member) => member,
            None => {
                let member = self.by_label.entry(label.clone()).or_default();
                self.heap_bytes += label.bytes() + size_of::<M>() + member.heap_bytes();
                member
            }
        };
        self.heap_bytes -= member.heap_bytes();
        change(member);
        self.heap_bytes += member.heap_bytes();
    }

    pub(crate) fn into_sorted(self) -> Vec<(Cell, M)> {
        let mut members: Vec<_> = self.by_label.into_iter().collect();
        members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        members
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }
}
