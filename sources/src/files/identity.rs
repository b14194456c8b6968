//! Tells files apart by their content: from each other, and from what a store holds.

use std::collections::{BTreeSet, HashMap};
use std::io::{ErrorKind, Read};

use lagline_core::{Error, InputRecord, Result};
use xxhash_rust::xxh3::Xxh3;

use super::format::{Input, Task};

/// What stores already hold.
pub(super) struct Resume {
    pub(super) stored: Vec<InputRecord>,
    /// Whether to leave stored inputs out.
    skip: bool,
    by_hash: HashMap<String, usize>,
    offsets: BTreeSet<u64>,
}

impl Resume {
    pub(super) fn new(stored: &[InputRecord], skip: bool) -> Self {
        let by_hash = stored.iter().enumerate().map(|(index, record)| (record.hash.clone(), index)).collect();
        Self { stored: stored.to_vec(), skip, by_hash, offsets: stored.iter().map(|record| record.offset).collect() }
    }

    pub(super) fn find(&self, hash: &str) -> Option<&InputRecord> {
        self.by_hash.get(hash).map(|index| &self.stored[*index])
    }

    pub(super) fn skips(&self, hash: &str) -> bool {
        self.skip && self.by_hash.contains_key(hash)
    }

    /// Hashes the unpacked content, so that packing a file does not make it a new input.
    pub(super) fn identify(&self, input: &Input, task: &Task) -> Result<InputRecord> {
        let mut record = InputRecord::new(input.path().display().to_string(), "", 0);
        let (mut content, mut hasher, mut buffer) = (input.content()?, Xxh3::new(), vec![0; 256 << 10]);
        let digest = |hasher: &Xxh3| format!("{:032x}", hasher.digest128());
        loop {
            task.check_running()?;
            let stop = self.offsets.range(record.offset + 1..).next().map_or(u64::MAX, |stop| stop - record.offset);
            let wanted = stop.min(buffer.len() as u64) as usize;
            let count = match content.read(&mut buffer[..wanted]) {
                Ok(0) => break,
                Ok(count) => count,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.raw_os_error().is_some() => return Err(Error::io(input.path(), error)),
                // The packing is cut or damaged. The format will say so.
                Err(_) => break,
            };
            if self.offsets.contains(&record.offset) && self.by_hash.contains_key(&digest(&hasher)) {
                record.replaces = Some(digest(&hasher));
            }
            hasher.update(&buffer[..count]);
            record.offset += count as u64;
        }
        record.hash = digest(&hasher);
        if self.find(&record.hash).is_some() {
            record.replaces = None;
        }
        Ok(record)
    }
}
