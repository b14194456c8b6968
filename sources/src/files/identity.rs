//! Tells files apart by their content: from each other, and from what a store holds.

use std::collections::{BTreeSet, HashMap, HashSet};

use lagline_core::Result;
use lagline_jobs::JobId;
use lagline_store::read::Destination;
use lagline_store::{InputInfo, Target};

use super::growth::Form;
use super::hashes::Hashes;
use crate::format::{Input, Task};

/// What a file's content says of it.
pub(super) struct Identity {
    pub(super) record: InputInfo,
    /// The hashes of the known inputs that it begins with and goes beyond, the shortest first.
    pub(super) earlier: Vec<String>,
}

/// What stores already hold.
#[derive(Default)]
pub(super) struct Resume {
    pub(super) stored: Vec<InputInfo>,
    /// The stored inputs from this place on are to be left out.
    skip_from: usize,
    /// Whether nobody but the store reads the source.
    is_alone: bool,
    pub(super) target: Option<Target>,
    /// The jobs that the target has recorded live.
    pub(super) recorded: Vec<JobId>,
    by_hash: HashMap<String, usize>,
    offsets: BTreeSet<u64>,
    has_version_1: bool,
}

impl Resume {
    pub(super) fn new(stored: &[InputInfo], skip: bool) -> Self {
        Self {
            stored: stored.to_vec(),
            skip_from: if skip { 0 } else { stored.len() },
            is_alone: skip,
            by_hash: stored.iter().enumerate().map(|(index, record)| (record.hash.clone(), index)).collect(),
            offsets: stored.iter().map(|record| record.offset).collect(),
            has_version_1: stored.iter().any(|record| record.prefixes.is_empty()),
            ..Self::default()
        }
    }

    pub(super) fn destination(&self) -> Result<Destination<'_>> {
        Destination::new(&self.stored, self.skip_from, self.is_alone, self.target.as_ref())
    }

    /// With the inputs that have been `read` since, which are always left out, in place of those they `replaced`.
    pub(super) fn after(&self, read: Vec<InputInfo>, replaced: &HashSet<String>) -> Self {
        let kept: Vec<_> = self.stored.iter().filter(|record| !replaced.contains(&record.hash)).cloned().collect();
        let skip_from = self.skip_from.min(kept.len());
        Self { skip_from, recorded: self.recorded.clone(), ..Self::new(&[kept, read].concat(), true) }
    }

    pub(super) fn find(&self, hash: &str) -> Option<&InputInfo> {
        self.by_hash.get(hash).map(|index| &self.stored[*index])
    }

    pub(super) fn skips(&self, hash: &str) -> bool {
        self.by_hash.get(hash).is_some_and(|index| *index >= self.skip_from)
    }

    /// Its record, which `replaces` the longest input that it has grown from, unless it is stored itself.
    pub(super) fn identify(&self, input: &Input, task: &Task) -> Result<InputInfo> {
        let Identity { mut record, mut earlier } = self.identify_fully(input, task)?;
        record.replaces = earlier.pop().filter(|_| self.find(&record.hash).is_none());
        Ok(record)
    }

    /// Its record, and the known inputs that it has grown from.
    pub(super) fn identify_fully(&self, input: &Input, task: &Task) -> Result<Identity> {
        let form = Form::of(&input.head()?);
        // Format version 1 knew every input by its bytes.
        if form != Form::Bytes && self.has_version_1 {
            let identity = self.identify_as(Form::Bytes, input, task)?;
            if self.find(&identity.record.hash).is_some() {
                return Ok(identity);
            }
        }
        match self.identify_as(form, input, task) {
            // Its format may still read a part of it, and says what is wrong with the rest.
            Err(_) if form == Form::Rows => self.identify_as(Form::Bytes, input, task),
            identity => identity,
        }
    }

    fn identify_as(&self, form: Form, input: &Input, task: &Task) -> Result<Identity> {
        let (mut hashes, mut earlier, mut last_byte) = (Hashes::default(), Vec::new(), b'\n');
        form.read(input, &mut |mut block| {
            task.check_running()?;
            while let Some(last) = block.last() {
                let offset = hashes.length();
                if self.offsets.contains(&offset) {
                    earlier.extend(Some(hashes.hash()).filter(|hash| self.by_hash.contains_key(hash)));
                }
                let stop = self.offsets.range(offset + 1..).next().map_or(u64::MAX, |stop| stop - offset);
                let (now, later) = block.split_at(stop.min(block.len() as u64) as usize);
                hashes.update(now);
                (block, last_byte) = (later, *last);
            }
            Ok(())
        })?;
        let mut record = hashes.into_record(input.path().display().to_string());
        record.is_cut = form != Form::Rows && !b"\n}]".contains(&last_byte);
        Ok(Identity { record, earlier })
    }
}
