//! The identity of what has been read of a file.

use std::path::Path;

use lagline_store::InputInfo;

use crate::files::hashes::Hashes;

#[derive(Clone, Default)]
pub(super) struct Digest {
    /// It has all the bytes but the last.
    hashes: Hashes,
    last: Option<u8>,
    pub(super) length: u64,
}

impl Digest {
    pub(super) fn add(&mut self, bytes: &[u8]) {
        let Some((last, before)) = bytes.split_last() else { return };
        self.hashes.update(self.last.replace(*last).as_slice());
        self.hashes.update(before);
        self.length += bytes.len() as u64;
    }

    /// While events are held back, the record stops one byte short. So a later run sees a file that has grown, and
    /// reads it again, even if nothing was added to it.
    pub(super) fn record(&self, path: &Path, holds_events: bool) -> InputInfo {
        let mut hashes = self.hashes.clone();
        hashes.update(self.last.filter(|_| !holds_events).as_slice());
        hashes.into_record(path.display().to_string())
    }
}
