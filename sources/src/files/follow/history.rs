//! The inputs that have been read or were stored before, and their jobs.

use std::collections::HashSet;

use lagline_core::Result;
use lagline_jobs::assign::{Known, assign};
use lagline_jobs::{Capture, FIRST_RUN, JobId, widen};
use lagline_store::InputInfo;

use crate::files::identity::Resume;
use crate::format::{Input, Task};

pub(super) struct History {
    pub(super) stored: Resume,
    /// The hashes of the inputs that others have taken the place of.
    replaced: HashSet<String>,
    /// Each file that was followed, as far as it has been read.
    pub(super) followed: Vec<InputInfo>,
    /// The files that were read whole.
    whole: Vec<InputInfo>,
    /// The captures of all of these. Those of followed files widen.
    pub(super) captures: Vec<Capture>,
    /// How many of them, at the front, the store had before.
    stored_captures: usize,
}

impl History {
    pub(super) fn new(stored: Option<Resume>) -> Self {
        let stored = stored.unwrap_or_else(|| Resume::new(&[], true));
        let captures = Vec::from_iter(stored.stored.iter().flat_map(|record| record.captures.clone()));
        let stored_captures = captures.len();
        Self { stored, replaced: HashSet::new(), followed: Vec::new(), whole: Vec::new(), captures, stored_captures }
    }

    /// The stored input that `input` is, or has grown from, unless another file has taken its place.
    pub(super) fn stored_start(&self, input: &Input, task: &Task) -> Result<Option<InputInfo>> {
        if self.stored.stored.is_empty() {
            return Ok(None);
        }
        let record = self.stored.identify(input, task)?;
        let stored = self.stored.find(record.replaces.as_ref().unwrap_or(&record.hash));
        Ok(stored.filter(|stored| !self.replaced.contains(&stored.hash)).cloned())
    }

    pub(super) fn replace(&mut self, hash: &str) {
        self.replaced.insert(hash.into());
    }

    /// Returns whether it has grown from a file that was read whole.
    pub(super) fn add_whole(&mut self, record: InputInfo) -> bool {
        let before = self.whole.len();
        self.whole.retain(|earlier| record.replaces.as_ref() != Some(&earlier.hash));
        let has_grown = self.whole.len() < before;
        self.replaced.extend(record.replaces.clone());
        self.captures.extend(record.captures.iter().cloned());
        self.whole.push(record);
        has_grown
    }

    /// All that the next files to be read whole may repeat, or share a job with.
    pub(super) fn known(&self) -> Resume {
        self.stored.after([&self.followed[..], &self.whole].concat(), &self.replaced)
    }

    /// Adds a capture and returns its place. Unless it names a job it gets one, which is none of `earlier`.
    pub(super) fn add_capture(&mut self, mut capture: Capture, earlier: &[usize]) -> usize {
        let is_named = !capture.job.is_empty();
        let (stored, companions) = self.captures.split_at(self.stored_captures);
        assign(vec![&mut capture], Known { stored, companions, recorded: &self.stored.recorded }, false);
        if !is_named && earlier.iter().any(|place| self.captures[*place].job == capture.job) {
            capture.set_id(JobId::new(self.new_job(&capture), FIRST_RUN));
        }
        self.captures.push(capture);
        self.captures.len() - 1
    }

    pub(super) fn widen(&mut self, place: usize, more: &Capture) {
        let capture = &mut self.captures[place];
        // A process that awaits its ranks, which shows as ranks below zero, keeps those that it was given.
        if more.ranks.is_none_or(|(first, _)| first >= 0) {
            capture.world_size = capture.world_size.max(more.world_size);
            widen(&mut capture.ranks, more.ranks);
        }
        widen(&mut capture.steps, more.steps);
        widen(&mut capture.time_ns, more.time_ns);
    }

    /// The name that `capture` would get if it could join no job, as where all have another world size.
    fn new_job(&self, capture: &Capture) -> String {
        let sized = |job: &str, world_size| {
            let mut sized = Capture::default();
            (sized.job, sized.time_ns, sized.world_size) = (job.into(), capture.time_ns, Some(world_size));
            sized
        };
        let (mut alone, others) = (sized("", 1), self.captures.iter().map(|other| sized(&other.job, 2)));
        assign(vec![&mut alone], Known { stored: &others.collect::<Vec<_>>(), ..Known::default() }, false);
        alone.job
    }
}
