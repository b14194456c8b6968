//! A list that can be moved to disk, and is read back one rank at a time.

use std::ops::Range;

use lagline_core::Result;
use lagline_diagnosis::spill::{self, Spill};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) struct Buffer<T> {
    held: Vec<T>,
    blocks: Vec<Range<u64>>,
    len: usize,
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Self { held: Vec::new(), blocks: Vec::new(), len: 0 }
    }
}

impl<T: Clone + Serialize + DeserializeOwned> Buffer<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn push(&mut self, item: T) {
        self.held.push(item);
        self.len += 1;
    }

    pub(super) fn move_to_disk(&mut self, spill: &mut Spill) -> Result<()> {
        let mut bytes = Vec::new();
        std::mem::take(&mut self.held).iter().try_for_each(|item| spill::encode(item, &mut bytes))?;
        if !bytes.is_empty() {
            self.blocks.push(spill.put(&bytes)?);
        }
        Ok(())
    }

    /// A copy of all its items, in order.
    pub(super) fn read(&self, spill: &mut Spill) -> Result<Vec<T>> {
        let mut items = Vec::with_capacity(self.len);
        self.blocks.iter().try_for_each(|place| spill::decode(&spill.get(place)?, |item| items.push(item)))?;
        items.extend_from_slice(&self.held);
        Ok(items)
    }
}
