//! One side's events, summed up.

use std::fmt;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use lagline_core::events::Kind;
use lagline_core::lock;

use super::blocks::{BlockSums, Rank};
use super::key::Key;
use super::steps::Steps;
use crate::names::{JobKey, Name, Names};

/// What a comparison needs of one input. Its size grows with the names, ranks and steps, but not with the calls.
#[derive(Default)]
pub struct Profile {
    pub(super) names: Names,
    pub(super) keys: IndexSet<Key, foldhash::fast::RandomState>,
    pub(super) jobs: HashMap<JobKey, Job>,
    /// The jobs that were summed up from files. Any events that are left of them do not count.
    pub(super) summarized: HashMap<JobKey, Job>,
    /// The kinds of the rows that had no duration.
    pub(super) untimed: HashSet<Name>,
}

/// An event goes to the first of these in which it has a place.
#[derive(Default)]
pub(super) struct Job {
    pub(super) by_step: BlockSums,
    pub(super) by_time: BlockSums,
    /// The n-th calls of each name and rank are neighbours.
    pub(super) by_order: BlockSums,
    pub(super) numbered: Steps,
    /// Steps that have no number but their place in the input.
    pub(super) unnumbered: Steps,
    calls: HashMap<(usize, Rank), i64>,
}

impl Profile {
    /// Whether it holds no timings.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// What to say of the input where it [is empty](Self::is_empty), after its name.
    pub fn why_empty(&self) -> &'static str {
        let has = |kind| self.untimed.iter().any(|name| Kind::parse(self.names.text(*name)) == Some(kind));
        // A trace has `member` rows too, but its collectives have durations.
        if has(Kind::Member) && (has(Kind::Collective) || has(Kind::P2p)) {
            "holds Flight Recorder dumps with no durations; record them with `TORCH_NCCL_ENABLE_TIMING=1`"
        } else {
            "holds no timing events"
        }
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Profile");
        fields.field("jobs", &self.jobs.len()).field("names", &self.keys.len()).finish_non_exhaustive()
    }
}

/// The profile of a pipeline that [`Profile::attach`] was called on.
#[derive(Debug)]
pub struct PendingProfile(pub(super) SharedProfile);

/// A profile that is being filled, from events and from the activity of recorded jobs.
pub(super) type SharedProfile = Arc<Mutex<Profile>>;

impl PendingProfile {
    /// The profile, which is whole once the pipeline has ended.
    pub fn take(self) -> Profile {
        let mut profile = std::mem::take(&mut *lock(&self.0));
        profile.jobs.extend(profile.summarized.drain());
        profile
    }
}

impl Job {
    pub(super) fn add(&mut self, (id, key): (usize, &Key), rank: Rank, step: Option<i64>, start: Option<i64>, ns: f64) {
        let mark = (key.kind == Kind::Step).then_some(key.clock);
        if let Some(step) = step {
            self.numbered.add(step, rank, mark, start, ns);
            self.by_step.add(id, step, rank, ns);
        } else if let Some(start) = start.filter(|_| mark.is_none()) {
            self.by_time.add(id, start, rank, ns);
            self.by_time.add_start(id, rank, start);
        } else {
            let calls = self.calls.entry((id, rank)).or_default();
            self.by_order.add(id, *calls, rank, ns);
            if mark.is_some() {
                self.unnumbered.add(*calls, rank, mark, start, ns);
            }
            *calls += 1;
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let all_sums = self.by_step.bytes + self.by_time.bytes + self.by_order.bytes;
        size_of::<Self>() + all_sums + self.numbered.bytes() + self.unnumbered.bytes()
    }
}
