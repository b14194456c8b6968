//! Tells files apart by their content: from each other, and from what a store holds.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{ErrorKind, Read};

use lagline_core::store::Target;
use lagline_core::{Error, InputRecord, Result};

use super::format::{Input, Task, is_read_failure};
use super::hashes::Hashes;
use crate::store::Destination;

/// What a file's content says of it.
pub(super) struct Identity {
    pub(super) record: InputRecord,
    /// The hashes of the known inputs that it begins with and goes beyond, the shortest first.
    pub(super) earlier: Vec<String>,
}

/// What stores already hold.
pub(super) struct Resume {
    pub(super) stored: Vec<InputRecord>,
    /// The stored inputs from this place on are to be left out.
    skip_from: usize,
    /// Whether nobody but the store reads the source.
    is_alone: bool,
    pub(super) target: Option<Target>,
    by_hash: HashMap<String, usize>,
    offsets: BTreeSet<u64>,
}

impl Resume {
    pub(super) fn new(stored: &[InputRecord], skip: bool) -> Self {
        let by_hash = stored.iter().enumerate().map(|(index, record)| (record.hash.clone(), index)).collect();
        let offsets = stored.iter().map(|record| record.offset).collect();
        let skip_from = if skip { 0 } else { stored.len() };
        Self { stored: stored.to_vec(), skip_from, is_alone: skip, target: None, by_hash, offsets }
    }

    pub(super) fn destination(&self) -> Result<Destination<'_>> {
        Destination::new(&self.stored, self.skip_from, self.is_alone, self.target.as_ref())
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

    /// Its record, which `replaces` the longest input that it has grown from, unless it is stored itself.
    pub(super) fn identify(&self, input: &Input, task: &Task) -> Result<InputRecord> {
        let Identity { mut record, mut earlier } = self.identify_fully(input, task)?;
        record.replaces = earlier.pop().filter(|_| self.find(&record.hash).is_none());
        Ok(record)
    }

    /// Hashes the unpacked content, so that packing a file does not make it a new input.
    pub(super) fn identify_fully(&self, input: &Input, task: &Task) -> Result<Identity> {
        let (mut content, mut hashes, mut buffer) = (input.content()?, Hashes::default(), vec![0; 256 << 10]);
        let (mut earlier, mut last_byte) = (Vec::new(), b'\n');
        loop {
            task.check_running()?;
            let offset = hashes.length();
            let stop = self.offsets.range(offset + 1..).next().map_or(u64::MAX, |stop| stop - offset);
            let wanted = stop.min(buffer.len() as u64) as usize;
            let count = match content.read(&mut buffer[..wanted]) {
                Ok(0) => break,
                Ok(count) => count,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if is_read_failure(&error) => return Err(Error::io(input.path(), error)),
                // The packing is cut or damaged. The format will say so.
                Err(_) => break,
            };
            if self.offsets.contains(&offset) {
                earlier.extend(Some(hashes.hash()).filter(|hash| self.by_hash.contains_key(hash)));
            }
            hashes.update(&buffer[..count]);
            last_byte = buffer[count - 1];
        }
        let mut record = hashes.into_record(input.path().display().to_string());
        record.is_cut = !b"\n}]".contains(&last_byte);
        Ok(Identity { record, earlier })
    }
}
