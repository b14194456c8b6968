//! The identity of what has been read of a file.

use std::path::Path;

use lagline_core::InputRecord;
use xxhash_rust::xxh3::Xxh3;

use crate::files::identity::digest;

#[derive(Clone, Default)]
pub(super) struct Digest {
    /// It has all the bytes but the last.
    hasher: Xxh3,
    last: Option<u8>,
    pub(super) length: u64,
}

impl Digest {
    pub(super) fn add(&mut self, bytes: &[u8]) {
        let Some((last, before)) = bytes.split_last() else { return };
        self.hasher.update(self.last.replace(*last).as_slice());
        self.hasher.update(before);
        self.length += bytes.len() as u64;
    }

    /// While events are held back, the record stops one byte short. So a later run sees a file that has grown, and
    /// reads it again, even if nothing was added to it.
    pub(super) fn record(&self, path: &Path, holds_events: bool) -> InputRecord {
        let (mut hasher, mut length) = (self.hasher.clone(), self.length);
        match holds_events {
            true => length = length.saturating_sub(1),
            false => hasher.update(self.last.as_slice()),
        }
        InputRecord::new(path.display().to_string(), digest(&hasher), length)
    }
}
