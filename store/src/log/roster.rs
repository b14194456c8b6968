//! Numbers the runs of jobs that are recorded live, whose nodes share nothing but a name and the store.
//!
//! Each name has a log of its own in `_runs/`, in which a recorder says which ranks it has in which run. An entry is
//! created only if its number is free, so recorders that start together agree.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use lagline_core::Result;
use lagline_jobs::{FIRST_RUN, JobId};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::commit;
use super::data_file::{DataFile, Span};
use super::snapshot::Snapshot;
use crate::layout::VERSION;
use crate::storage::{now_ms, unique_name};

/// A run that nobody has joined or written to for so long takes no more nodes.
const OPEN_FOR_MS: u64 = 15 * 60 * 1000;

/// The ranks that one recorder has of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    /// `None` stands for a process that has no rank.
    pub ranks: BTreeSet<Option<i64>>,
    /// How many ranks the whole job has.
    pub world_size: Option<i64>,
}

/// It takes the place of the same recorder's earlier entries.
#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    format_version: u32,
    recorder: String,
    job_run: i64,
    time_ms: u64,
    #[serde(flatten)]
    members: Members,
}

#[derive(Debug, Default)]
struct Log {
    length: u64,
    by_recorder: BTreeMap<String, Entry>,
}

/// Who is in which run of each job of a store. Its calls block.
#[derive(Debug)]
pub struct Roster {
    snapshot: Snapshot,
    logs: HashMap<String, Log>,
}

impl Roster {
    /// That of the store at `root`.
    pub fn open(root: &Path) -> Result<Self> {
        Ok(Self { snapshot: Snapshot::read(root)?, logs: HashMap::new() })
    }

    /// The store as of the last call that read it.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn known(&self, job: &str, recorder: &str, members: &Members) -> Option<i64> {
        let entry = self.logs.get(job)?.by_recorder.get(recorder)?;
        members.ranks.is_subset(&entry.members.ranks).then_some(entry.job_run)
    }

    /// Enters these `members` of `job` for `recorder`, and returns their run: the newest, unless another has their ranks.
    pub fn join(&mut self, job: &str, recorder: &str, members: &Members) -> Result<i64> {
        if let Some(run) = self.known(job, recorder, members) {
            return Ok(run);
        }
        loop {
            let newest = self.newest(job)?;
            if let Some(run) = self.known(job, recorder, members) {
                return Ok(run);
            }
            let (mut all, own) = (members.clone(), self.logs[job].by_recorder.get(recorder));
            if let Some(own) = own {
                all.ranks.extend(&own.members.ranks);
                all.world_size = all.world_size.or(own.members.world_size);
            }
            let open = own.map(|own| own.job_run).into_iter().chain(newest.filter(|run| self.is_open(job, *run)));
            let run = open.into_iter().find(|run| self.has_room(job, *run, recorder, &all));
            let run = run.unwrap_or(newest.map_or(FIRST_RUN, |newest| newest.saturating_add(1)));
            if self.append(job, recorder, run, all)? {
                return Ok(run);
            }
        }
    }

    /// The newest run of `job` if that was recorded live, and else the next one. An ingested run takes no live rows.
    pub fn resume(&mut self, job: &str) -> Result<i64> {
        let is_live = |roster: &Self, run: i64| {
            roster.entries(job, run).next().is_some() || roster.snapshot.live_jobs().contains(&JobId::new(job, run))
        };
        self.newest(job)?.filter(|run| is_live(self, *run)).map_or_else(|| self.begin(job), Ok)
    }

    /// Begins the next run of `job`.
    pub fn begin(&mut self, job: &str) -> Result<i64> {
        loop {
            let run = self.newest(job)?.map_or(FIRST_RUN, |newest| newest.saturating_add(1));
            if self.append(job, &unique_name(), run, Members::default())? {
                return Ok(run);
            }
        }
    }

    /// The highest run of `job` that has rows or an entry by now.
    fn newest(&mut self, job: &str) -> Result<Option<i64>> {
        self.snapshot.catch_up()?;
        let (log, folder) = (self.logs.entry(job.into()).or_default(), &self.snapshot.folder);
        while let Some(content) = folder.read(&key(job, log.length + 1))? {
            let entry: Entry = commit::parse(&folder.path(&key(job, log.length + 1)), &content)?;
            log.by_recorder.insert(entry.recorder.clone(), entry);
            log.length += 1;
        }
        let entered = log.by_recorder.values().map(|entry| entry.job_run).max();
        Ok(self.spans(job).map(|(_, span)| span.run()).chain(entered).max())
    }

    fn spans<'a>(&'a self, job: &'a str) -> impl Iterator<Item = (&'a DataFile, &'a Span)> {
        let files = self.snapshot.tables.values().flat_map(|table| table.files.values());
        let spans =
            files.flat_map(|(_, file)| file.as_pieces()).flat_map(|it| it.jobs.iter().map(move |span| (it, span)));
        spans.filter(move |(_, span)| span.job.as_deref() == Some(job))
    }

    fn entries(&self, job: &str, run: i64) -> impl Iterator<Item = &Entry> + Clone {
        self.logs[job].by_recorder.values().filter(move |entry| entry.job_run == run)
    }

    fn is_open(&self, job: &str, run: i64) -> bool {
        let files = self.spans(job).filter(|(_, span)| span.run() == run);
        let written = files.filter_map(|(file, _)| Some(file.row_numbers.as_ref()?.times_ms()?.1));
        let latest = self.entries(job, run).map(|entry| entry.time_ms).chain(written).max();
        latest.is_some_and(|latest| now_ms().saturating_sub(latest) < OPEN_FOR_MS)
    }

    fn has_room(&self, job: &str, run: i64, recorder: &str, members: &Members) -> bool {
        let entries = self.entries(job, run);
        if entries.clone().all(|entry| entry.members.ranks.is_empty()) {
            // No recorder made this run, so only its rows tell its ranks.
            let has = |span: &Span, rank: &Option<i64>| match (span.ranks, rank) {
                (Some((low, high)), Some(rank)) => (low..=high).contains(rank),
                (ranks, rank) => ranks.is_none() && rank.is_none(),
            };
            let mut spans = self.spans(job).filter(|(file, span)| span.run() == run && file.rows > 0);
            return !spans.any(|(_, span)| members.ranks.iter().any(|rank| has(span, rank)));
        }
        entries.filter(|entry| entry.recorder != recorder).all(|entry| !entry.members.clash_with(members))
    }

    /// Returns false if another recorder was first.
    fn append(&mut self, job: &str, recorder: &str, job_run: i64, members: Members) -> Result<bool> {
        let (log, folder) = (self.logs.entry(job.into()).or_default(), &self.snapshot.folder);
        let entry = Entry { format_version: VERSION, recorder: recorder.into(), job_run, time_ms: now_ms(), members };
        folder.create_folder(&log_folder(job))?;
        let draft = format!("{}/{}.draft", log_folder(job), unique_name());
        let is_created = folder.create_record(&key(job, log.length + 1), &draft, &commit::line(&entry)?.0)?;
        if is_created {
            log.by_recorder.insert(recorder.into(), entry);
            log.length += 1;
        }
        Ok(is_created)
    }
}

impl Members {
    /// A launcher with no rank may run on every node, so that counts only where there is nothing else.
    fn clash_with(&self, other: &Self) -> bool {
        let is_unranked = |members: &Self| members.ranks.last() == Some(&None);
        let differ_in_size = self.world_size.zip(other.world_size).is_some_and(|(own, theirs)| own != theirs);
        let share_a_rank = self.ranks.intersection(&other.ranks).any(Option::is_some);
        differ_in_size || share_a_rank || (is_unranked(self) && is_unranked(other))
    }
}

/// A name can hold anything, so it is hashed.
fn log_folder(job: &str) -> String {
    format!("_runs/{:032x}", xxh3_128(job.as_bytes()))
}

fn key(job: &str, number: u64) -> String {
    format!("{}/{number:012}.json", log_folder(job))
}
