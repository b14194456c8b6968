//! Tells files apart by their content: from each other, and from what a store holds.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{ErrorKind, Read};

use lagline_core::{Error, InputRecord, Result};
use xxhash_rust::xxh3::Xxh3;

use super::format::{Input, Task, is_read_failure};

/// The hash in an input's record.
pub(super) fn digest(hasher: &Xxh3) -> String {
    format!("{:032x}", hasher.digest128())
}

/// What stores already hold.
pub(super) struct Resume {
    pub(super) stored: Vec<InputRecord>,
    /// The stored inputs from this place on are to be left out.
    skip_from: usize,
    by_hash: HashMap<String, usize>,
    offsets: BTreeSet<u64>,
}

impl Resume {
    pub(super) fn new(stored: &[InputRecord], skip: bool) -> Self {
        let by_hash = stored.iter().enumerate().map(|(index, record)| (record.hash.clone(), index)).collect();
        let offsets = stored.iter().map(|record| record.offset).collect();
        Self { stored: stored.to_vec(), skip_from: if skip { 0 } else { stored.len() }, by_hash, offsets }
    }

    /// With the inputs that have been `read` since, which are always left out, in place of those they `replaced`.
    pub(super) fn after(&self, read: Vec<InputRecord>, replaced: &HashSet<String>) -> Self {
        let kept: Vec<_> = self.stored.iter().filter(|record| !replaced.contains(&record.hash)).cloned().collect();
        let skip_from = self.skip_from.min(kept.len());
        Self { skip_from, ..Self::new(&[kept, read].concat(), true) }
    }

    pub(super) fn find(&self, hash: &str) -> Option<&InputRecord> {
        self.by_hash.get(hash).map(|index| &self.stored[*index])
    }

    pub(super) fn skips(&self, hash: &str) -> bool {
        self.by_hash.get(hash).is_some_and(|index| *index >= self.skip_from)
    }

    /// Hashes the unpacked content, so that packing a file does not make it a new input.
    pub(super) fn identify(&self, input: &Input, task: &Task) -> Result<InputRecord> {
        let mut record = InputRecord::new(input.path().display().to_string(), "", 0);
        let (mut content, mut hasher, mut buffer) = (input.content()?, Xxh3::new(), vec![0; 256 << 10]);
        loop {
            task.check_running()?;
            let stop = self.offsets.range(record.offset + 1..).next().map_or(u64::MAX, |stop| stop - record.offset);
            let wanted = stop.min(buffer.len() as u64) as usize;
            let count = match content.read(&mut buffer[..wanted]) {
                Ok(0) => break,
                Ok(count) => count,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if is_read_failure(&error) => return Err(Error::io(input.path(), error)),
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
