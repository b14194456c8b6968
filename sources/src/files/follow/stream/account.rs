//! Gives a stream's rows their jobs, and tells a store which of the file's bytes they stand for.

use std::collections::HashMap;
use std::path::Path;

use lagline_core::{Notice, NoticeKind, Result};
use lagline_jobs::{Capture, JobId};
use lagline_store::{self as store, InputInfo};

use crate::files::follow::digest::Digest;
use crate::files::follow::output::{Output, Part};

/// What sets a stream's jobs apart: the run, and the job, host and process that the lines name.
type Key = (usize, JobId, Option<String>, Option<i64>);

#[derive(Default)]
pub(super) struct Account {
    /// The places of the captures in the history.
    places: HashMap<Key, usize>,
    /// Those of runs that a restart has ended.
    ended: Vec<usize>,
    /// Whether this is a table that has taken the place of another, so that early steps in it mean a restart.
    may_restart: bool,
    file: File,
}

/// What concerns the current file alone.
#[derive(Default)]
struct File {
    /// The places of the captures that it has rows of.
    places: Vec<usize>,
    /// The place of its last record among the history's followed files.
    record: Option<usize>,
    /// How far that record reaches.
    offset: u64,
    /// What a store held of it from an earlier run. Its first record replaces that.
    stored: Option<InputInfo>,
    /// Whether its rows are the stored ones, and nobody else wants them.
    is_muted: bool,
    is_open: bool,
}

impl Account {
    pub(super) fn resume(&mut self, stored: InputInfo, is_unchanged: bool, out: &mut Output<'_>) {
        self.file.is_muted = is_unchanged && out.history.stored.skips(&stored.hash);
        self.file.stored = Some(stored);
    }

    pub(super) fn has_rows(&self) -> bool {
        !self.file.places.is_empty()
    }

    /// Whether the file's rows so far are those that the store has.
    pub(super) fn is_muted(&self) -> bool {
        self.file.is_muted
    }

    /// Whether a record that stops one byte short of `length` would be a new one.
    pub(super) fn can_stop_short(&self, length: u64) -> bool {
        self.file.stored.is_none() && length > self.file.offset + 1
    }

    pub(super) fn send(&mut self, parts: Vec<Part>, out: &mut Output<'_>) -> Result<()> {
        for Part { capture, run, batches } in parts {
            if batches.iter().all(|batch| batch.num_rows() == 0) {
                continue;
            }
            let place = self.place(capture, run, out);
            if !self.file.is_muted {
                self.open(out)?;
                batches.iter().try_for_each(|batch| out.send(place, batch))?;
            }
        }
        Ok(())
    }

    /// Ends the rows sent so far with the record of their bytes.
    pub(super) fn close(
        &mut self,
        path: &Path,
        digest: &Digest,
        holds_events: bool,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let is_due = self.file.is_open || (!holds_events && self.file.offset != digest.length);
        if !self.has_rows() || !is_due {
            return Ok(());
        }
        let mut record = digest.record(path, holds_events);
        record.captures = self.file.places.iter().map(|place| out.history.captures[*place].clone()).collect();
        let stored = self.file.stored.take().map(|stored| stored.hash);
        stored.iter().for_each(|hash| out.history.replace(hash));
        let earlier = self.file.record.map(|place| out.history.followed[place].hash.clone());
        record.replaces = earlier.or(stored).filter(|hash| *hash != record.hash);
        if std::mem::take(&mut self.file.is_muted) {
            out.task.context.report(Notice::new(NoticeKind::Skipped, store::ALREADY_STORED).in_file(path));
            out.has_usable = true;
        } else {
            self.open(out)?;
            out.checkpoint(record.clone())?;
        }
        (self.file.is_open, self.file.offset) = (false, record.offset);
        match self.file.record {
            Some(place) => out.history.followed[place] = record,
            None => {
                self.file.record = Some(out.history.followed.len());
                out.history.followed.push(record);
            }
        }
        Ok(())
    }

    pub(super) fn rotate(&mut self, is_table: bool) {
        (self.file, self.may_restart) = (File::default(), is_table);
    }

    fn open(&mut self, out: &Output<'_>) -> Result<()> {
        if std::mem::replace(&mut self.file.is_open, true) {
            return Ok(());
        }
        out.checkpoint(store::opening(self.file.record.map(|place| &out.history.followed[place])))
    }

    /// The place in the history of the capture that this one continues. It is added if there is none.
    pub(super) fn place(&mut self, mut capture: Capture, run: usize, out: &mut Output<'_>) -> usize {
        let key = (run, capture.id(), capture.host.clone(), capture.pid);
        let known = self.places.get(&key).copied();
        let restarts = |place: &usize| {
            let (earlier, steps) = (out.history.captures[*place].steps, capture.steps);
            let goes_back = earlier.zip(steps).is_some_and(|(earlier, steps)| steps.0 < earlier.1);
            self.may_restart && goes_back && !self.file.places.contains(place)
        };
        let place = match known {
            Some(place) if !restarts(&place) => {
                out.history.widen(place, &capture);
                place
            }
            _ => {
                self.ended.extend(known);
                let earlier_runs = self.places.iter().filter(|(other, _)| other.0 != run).map(|(_, place)| *place);
                let earlier: Vec<usize> = earlier_runs.chain(self.ended.iter().copied()).collect();
                let stored = self.file.stored.as_ref().and_then(|stored| stored.captures.get(self.file.places.len()));
                let stored_job = stored.map(|stored| &stored.job).filter(|_| capture.job.is_empty());
                if let Some(job) = out.task.options.job.as_ref().or(stored_job) {
                    capture.job.clone_from(job);
                }
                if let Some(stored) = stored.filter(|stored| stored.job == capture.job) {
                    capture.job_run = Some(stored.id().run);
                }
                let place = out.history.add_capture(capture, &earlier);
                self.places.insert(key, place);
                place
            }
        };
        if !self.file.places.contains(&place) {
            self.file.places.push(place);
        }
        place
    }
}
