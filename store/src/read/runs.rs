//! Matches the runs of different stores, each of which has numbered its runs on its own.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use lagline_core::{Context, Result, events};
use lagline_jobs::assign::Run;
use lagline_jobs::{Capture, JobId};

use super::catalog::Catalog;
use crate::log::{DataFile, Snapshot};

/// When a job moves to another store, some of its ranks may be this many steps ahead of the others.
const UNEVEN_STEPS: i64 = 2;

type Range = Option<(i64, i64)>;

/// What one store has of one run.
#[derive(Default)]
struct Part {
    /// The hashes of its inputs and the names of its live writers. Parts that share one are copies.
    origins: BTreeSet<String>,
    /// Each with the hash of its input.
    captures: Vec<(String, Capture)>,
    /// The first of its writers, whose names sort by time.
    first_writer: Option<String>,
    live: Live,
    /// Whether a live writer has derived its tables.
    is_live: bool,
}

/// The extent of rows that belong to no input.
#[derive(Default)]
struct Live {
    ranks: BTreeSet<Range>,
    first_step: Option<i64>,
    /// By the events alone. `activity` numbers windows of time as if they were steps.
    last_step: Option<i64>,
    /// When they were committed.
    times_ms: Option<(u64, u64)>,
}

/// The same `stores`, with one number for each run. Those of the `destination` keep theirs.
///
/// With `job`, all their rows are one run of that name.
pub(super) fn numbered(
    stores: &[Arc<Snapshot>],
    destination: Option<&Arc<Snapshot>>,
    job: Option<&str>,
    context: &Context,
) -> Result<Vec<Arc<Snapshot>>> {
    if stores.is_empty() || (stores.len() == 1 && destination.is_none() && job.is_none()) {
        return Ok(stores.to_vec());
    }
    let all = Vec::from_iter(stores.iter().chain(destination).cloned());
    let mut parts = Vec::from_iter(all.iter().map(|store| parts_of(store)));
    let mut by_name = BTreeMap::<String, Vec<(usize, JobId)>>::new();
    for (store, parts) in parts.iter().enumerate() {
        let name = |id: &JobId| job.filter(|_| store < stores.len()).unwrap_or(&id.name).to_owned();
        parts.keys().for_each(|id| by_name.entry(name(id)).or_default().push((store, id.clone())));
    }
    by_name.retain(|name, members| job == Some(name) || members.iter().any(|(store, _)| *store != members[0].0));
    if by_name.is_empty() {
        return Ok(stores.to_vec());
    }
    // An input would clash with its own later version.
    let outgrown = Catalog::new(&all).outgrown(context)?;
    for (name, members) in &by_name {
        for (store, id) in members {
            parts[*store].entry(id.clone()).and_modify(|part| part.settle(name, &outgrown));
        }
    }

    let mut numbers = vec![HashMap::new(); stores.len()];
    for members in by_name.into_values() {
        let (fixed, mut members): (Vec<_>, Vec<_>) = members.into_iter().partition(|(store, _)| *store == stores.len());
        let part = |(store, id): &(usize, JobId)| &parts[*store][id];
        let mut runs = BTreeMap::<i64, Joined<'_>>::new();
        fixed.iter().for_each(|member| runs.entry(member.1.run).or_default().add(member.0, part(member)));
        members.sort_by_key(|member| (&part(member).first_writer, member.1.run, &part(member).origins));
        for group in members.chunks(if job.is_some() { members.len().max(1) } else { 1 }) {
            let free = || runs.iter().filter(|(_, run)| group.iter().all(|(store, _)| !run.stores.contains(store)));
            let copy = free().find(|(_, run)| group.iter().any(|it| run.shares_origin(part(it))));
            let captures = group.iter().flat_map(|it| &part(it).captures).map(|(_, capture)| capture);
            // Inputs that joined a live run would be passed over for its derived rows.
            let alike = free().filter(|(_, run)| group.iter().any(|it| part(it).is_live == run.is_live));
            let best = || Run::best(alike.map(|(number, joined)| (*number, &joined.run)), captures);
            let joined = copy.map(|(number, _)| *number).or_else(best);
            let next = runs.keys().next_back().map_or(1, |last| last.saturating_add(1));
            let own = if job.is_some() { next } else { next.max(group[0].1.run) };
            let number = joined.unwrap_or(own);
            for member in group {
                runs.entry(number).or_default().add(member.0, part(member));
                numbers[member.0].extend((number != member.1.run).then(|| (member.1.clone(), number)));
            }
        }
    }
    let view = |(store, numbers): (&Arc<Snapshot>, HashMap<JobId, i64>)| match numbers.is_empty() {
        true => store.clone(),
        false => Arc::new(store.renumbered(numbers)),
    };
    Ok(stores.iter().zip(numbers).map(view).collect())
}

/// The parts of one run.
#[derive(Default)]
struct Joined<'a> {
    stores: HashSet<usize>,
    origins: HashSet<&'a String>,
    run: Run<'a>,
    is_live: bool,
}

impl<'a> Joined<'a> {
    fn add(&mut self, store: usize, part: &'a Part) {
        self.stores.insert(store);
        self.is_live |= part.is_live;
        self.origins.extend(&part.origins);
        part.captures.iter().for_each(|(_, capture)| self.run.add(capture));
    }

    fn shares_origin(&self, part: &Part) -> bool {
        part.origins.iter().any(|origin| self.origins.contains(origin))
    }
}

fn parts_of(store: &Snapshot) -> BTreeMap<JobId, Part> {
    let mut parts = BTreeMap::<JobId, Part>::new();
    for table in store.tables().filter(|table| *table == events::TABLE || store.is_derived(table)) {
        for input in store.inputs(table) {
            for capture in input.captures {
                let part = parts.entry(capture.id()).or_default();
                part.origins.extend(store.earlier_versions(table, &input.hash).chain([&input.hash]).cloned());
                part.captures.push((input.hash.clone(), capture));
            }
        }
        for piece in store.pieces(table) {
            for (id, span) in piece.jobs.iter().filter_map(|span| Some((span.id()?, span))) {
                parts.entry(id).or_default().add(piece, span.ranks, span.steps, table);
            }
        }
    }
    parts
}

impl Part {
    fn add(&mut self, piece: &DataFile, ranks: Range, steps: Range, table: &str) {
        let writer = piece.writer();
        if self.first_writer.as_deref().is_none_or(|first| writer < first) {
            self.first_writer = Some(writer.into());
        }
        if let Some(row_numbers) = &piece.row_numbers {
            self.origins.insert(writer.into());
            self.is_live |= table != events::TABLE;
            let times = self.live.times_ms.into_iter().chain(row_numbers.times_ms());
            self.live.times_ms = times.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        }
        // Alerts name no rank in a column.
        if ranks.is_some() || steps.is_some() || table == events::TABLE {
            self.live.ranks.insert(ranks);
        }
        self.live.first_step = self.live.first_step.into_iter().chain(steps.map(|(first, _)| first)).min();
        self.live.last_step = self.live.last_step.max(steps.filter(|_| table == events::TABLE).map(|(_, last)| last));
    }

    /// Leaves out the `outgrown` inputs, and lets the rows stand for their captures where they have none.
    fn settle(&mut self, name: &str, outgrown: &HashSet<String>) {
        if self.captures.is_empty() {
            let Live { ranks, first_step, last_step, times_ms } = std::mem::take(&mut self.live);
            let steps =
                first_step.zip(last_step).map(|(first, last)| (first, first.max(last.saturating_sub(UNEVEN_STEPS))));
            for ranks in ranks {
                let mut capture = Capture::default();
                (capture.job, capture.ranks, capture.steps) = (name.into(), ranks, steps);
                capture.time_ns = times_ms.map(|(first, last)| (in_ns(first), in_ns(last)));
                // Two recordings of the same moments are two runs.
                capture.host.clone_from(&self.first_writer);
                self.captures.push((String::new(), capture));
            }
        }
        self.captures.retain(|(hash, _)| !outgrown.contains(hash));
    }
}

fn in_ns(ms: u64) -> i64 {
    i64::try_from(ms).unwrap_or(i64::MAX).saturating_mul(1_000_000)
}
