//! How one store keeps each of its inputs: with all its events, or summarized.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lagline_core::events;
use lagline_jobs::{FIRST_RUN, JobId};

use crate::input::InputInfo;
use crate::log::{DataFile, Group, Snapshot, Span};

pub(super) struct Holdings {
    pub(super) snapshot: Arc<Snapshot>,
    /// The events of the inputs that have all theirs.
    pub(super) whole: Vec<Group>,
    pub(super) summed: Vec<Summarized>,
    /// The pieces of events that belong to no input.
    pub(super) live_events: Vec<DataFile>,
    /// The pieces that live writers added to derived tables, each as a group.
    pub(super) live_derived: Vec<Group>,
}

/// Inputs whose derived rows were made together, by `ingest --summaries-only` or by retention.
#[derive(Clone, Default)]
pub(super) struct Summarized {
    pub(super) inputs: Vec<InputInfo>,
    pub(super) derived: Vec<Group>,
    /// What retention has left.
    pub(super) events: Vec<Group>,
}

impl Summarized {
    pub(super) fn jobs(&self) -> BTreeSet<JobId> {
        self.derived.iter().flat_map(|group| jobs(&group.pieces)).collect()
    }

    /// Ranks the summaries of one input: the greater covers more bytes, or has kept more rows.
    pub(super) fn extent(&self) -> [u64; 3] {
        let bytes = self.inputs.iter().map(|input| input.offset).fold(0, u64::saturating_add);
        [bytes, rows(&self.derived), rows(&self.events)]
    }
}

impl Holdings {
    pub(super) fn new(snapshot: Arc<Snapshot>) -> Self {
        let (owned, live): (Vec<_>, Vec<_>) =
            snapshot.groups(events::TABLE).into_iter().partition(|group| !group.inputs.is_empty());
        let live_events = Vec::from_iter(live.into_iter().flat_map(|group| group.pieces));
        let (mut summed, mut places, mut live_derived) = (Vec::new(), HashMap::new(), Vec::new());
        for group in snapshot.tables().filter(|table| snapshot.is_derived(table)).flat_map(|it| snapshot.groups(it)) {
            match &group.pieces[..] {
                _ if !group.inputs.is_empty() => add(&mut summed, &mut places, group.inputs.clone(), group),
                [piece] if piece.row_numbers.is_none() => {
                    add(&mut summed, &mut places, thinned_inputs(piece, &owned, &live_events), group)
                }
                _ => live_derived.push(group),
            }
        }
        let mut whole = Vec::new();
        for group in owned {
            match group.inputs.iter().find_map(|input| places.get(&input.hash)) {
                Some(place) => summed[*place].events.push(group),
                None => whole.push(group),
            }
        }
        summed.retain(|summed| !summed.inputs.is_empty());
        Self { snapshot, whole, summed, live_events, live_derived }
    }
}

/// Adds derived rows, and joins all that share one of their `inputs`. `places` has the place of each input's hash.
fn add(all: &mut Vec<Summarized>, places: &mut HashMap<String, usize>, mut inputs: Vec<InputInfo>, rows: Group) {
    let mut sharing = BTreeSet::from_iter(inputs.iter().filter_map(|input| places.get(&input.hash).copied()));
    let place = sharing.pop_first().unwrap_or(all.len());
    all.resize_with(all.len().max(place + 1), Summarized::default);
    inputs.retain(|input| !places.contains_key(&input.hash));
    for other in sharing {
        let other = std::mem::take(&mut all[other]);
        inputs.extend(other.inputs);
        all[place].derived.extend(other.derived);
    }
    places.extend(inputs.iter().map(|input| (input.hash.clone(), place)));
    all[place].inputs.extend(inputs);
    all[place].derived.push(rows);
}

/// The inputs that retention made a `derived` piece from: those of its job. A writer of other events counts as one.
fn thinned_inputs(derived: &DataFile, owned: &[Group], live: &[DataFile]) -> Vec<InputInfo> {
    let job = &derived.jobs.iter().find_map(Span::id).unwrap_or_else(|| JobId::new("", FIRST_RUN));
    let is_of_job = |group: &&Group| {
        let mut captures = group.inputs.iter().flat_map(|input| &input.captures);
        captures.any(|capture| capture.id() == *job) || group.pieces.iter().any(|piece| piece.has_job(job))
    };
    let mut inputs = Vec::from_iter(owned.iter().filter(is_of_job).flat_map(|group| group.inputs.iter().cloned()));
    let mut writers = BTreeSet::from_iter(live.iter().filter(|piece| piece.has_job(job)).map(DataFile::writer));
    if inputs.is_empty() && writers.is_empty() {
        writers.insert(derived.writer());
    }
    inputs.extend(writers.iter().map(|writer| InputInfo::new(format!("job `{job}`"), format!("{writer}-{job}"), 0)));
    inputs
}

pub(super) fn jobs(pieces: &[DataFile]) -> impl Iterator<Item = JobId> {
    pieces.iter().flat_map(|piece| &piece.jobs).filter_map(Span::id)
}

pub(super) fn rows<'a>(groups: impl IntoIterator<Item = &'a Group>) -> u64 {
    groups.into_iter().flat_map(|group| &group.pieces).map(|piece| piece.rows).fold(0, u64::saturating_add)
}
