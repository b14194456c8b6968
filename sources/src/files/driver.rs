//! The stages of reading: drop duplicates, survey the files, give them jobs, and read them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use lagline_core::blocking::Request;
use lagline_core::{Error, Message, Notice, NoticeKind, Result};
use lagline_jobs::{Capture, assign as jobs};
use lagline_store::read::{Catalog, Selection};
use lagline_store::{ALREADY_STORED, InputInfo};

use super::dedup::{self, Decision, Deduplicated};
use super::discover::{Found, InputFile, notice_of};
use super::identity::Resume;
use super::order;
use super::outlet::Outlet;
use super::unread::{self, Unread};
use crate::format::{Emitter, Survey, Task};

type Ranks = Option<(i64, i64)>;

/// A file that will be read.
struct Entry {
    file: InputFile,
    /// Its identity, where a store or a likely copy makes that worth knowing.
    record: Option<InputInfo>,
}

pub(super) fn run(found: Found, resume: Option<&Resume>, task: &Task, outlet: &Outlet) -> Result<()> {
    let Found { files, stores, unread } = found;
    let destination = resume.map(Resume::destination).transpose()?;
    let catalog = stores.catalog(destination.as_ref(), task.options.job.as_deref(), &task.context)?;
    let Deduplicated { decisions, given, selection } =
        dedup::deduplicate(&files, &catalog, destination.as_ref(), task)?;
    let (next_steps, has_usable) = (HashMap::new(), !stores.is_empty());
    let mut driver = Driver { resume, task, outlet, next_steps, has_usable, first_failure: None, unread };
    let entries = driver.leave_out_known(files, decisions)?;
    let (entries, mut surveys) = driver.survey(entries)?;
    let unnamed: Vec<Option<usize>> =
        surveys.iter().map(|survey| survey.captures.iter().position(|capture| capture.job.is_empty())).collect();
    let (mut stored, mut companions) = (Vec::new(), Vec::new());
    for InputInfo { hash, captures, .. } in driver.stored(&entries, &selection) {
        if given.contains(hash) { &mut companions } else { &mut stored }.extend(captures.iter().cloned());
    }
    driver.name_jobs(&entries, &mut surveys, &catalog, &stored, &companions);
    stored.extend(companions);
    if resume.is_none() {
        check_joinable(&entries, &surveys, &selection)?;
    }
    if let Some(wanted) = task.options.only_job.as_ref().filter(|_| !task.options.follow) {
        let captures = surveys.iter().flat_map(|survey| &survey.captures).chain(&stored);
        let known = captures.map(Capture::id).chain(catalog.jobs()).collect();
        lagline_jobs::choose(known, wanted).map_err(Error::config)?;
    }
    let put = &mut |message| outlet.send(message);
    let request = &Request { scan: task.scan.clone(), schema: outlet.schema.clone(), context: task.context.clone() };
    match &destination {
        Some(destination) => selection.copy(&catalog, destination, request, &task.options.choice(), put)?,
        None => selection.read(request, task.options.job.as_deref(), entries.is_empty(), put)?,
    }

    let captures: Vec<&[Capture]> = surveys.iter().map(|survey| &survey.captures[..]).collect();
    let turns = order::turns(&captures, &stored);
    let unread = std::mem::take(&mut driver.unread);
    let read = Vec::from_iter(entries.iter().map(|entry| entry.file.input.path()).zip(captures));
    let lacking = unread::lacking_jobs(&unread, &read);
    let mut surveys: Vec<Option<Survey>> = surveys.into_iter().map(Some).collect();
    for turn in turns {
        if let Some(survey) = surveys[turn.file].take() {
            let (capture, lacks) = (unnamed[turn.file].unwrap_or(0), lacking.get(&turn.file).copied());
            driver.read(&entries[turn.file], survey, capture, turn.job_start_ns, lacks)?;
        }
        turn.watermarks.into_iter().try_for_each(|watermark| outlet.send(Message::Watermark(watermark)))?;
    }
    driver.first_failure.filter(|_| !driver.has_usable).map_or(Ok(()), Err)
}

/// Refuses a file whose job is read from summaries that do not cover it, as its events would be passed over.
fn check_joinable(entries: &[Entry], surveys: &[Survey], selection: &Selection) -> Result<()> {
    let summed = selection.summed_jobs();
    for (Entry { file, record }, survey) in entries.iter().zip(surveys) {
        let is_covered = record.as_ref().is_some_and(|record| selection.is_summed(&record.hash));
        let mut captures = survey.captures.iter().filter(|_| !is_covered);
        if let Some((job, root)) = captures.find_map(|capture| summed.get_key_value(&capture.id())) {
            let cause =
                format!("{} keeps its job `{job}` as summaries; add it with ingest --summaries-only", root.display());
            return Err(Error::input(file.input.path(), cause));
        }
    }
    Ok(())
}

struct Driver<'a> {
    resume: Option<&'a Resume>,
    task: &'a Task,
    outlet: &'a Outlet,
    /// By job and ranks.
    next_steps: HashMap<Option<(String, Ranks)>, i64>,
    has_usable: bool,
    first_failure: Option<Error>,
    unread: Vec<Unread>,
}

impl Driver<'_> {
    fn leave_out_known(&mut self, files: Vec<InputFile>, decisions: Vec<Result<Decision>>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (file, decision) in files.into_iter().zip(decisions) {
            match decision {
                Ok(Decision::Read(record)) => entries.push(Entry { file, record }),
                Ok(Decision::Skip(reason)) => self.skip(&file, reason),
                Ok(Decision::Stored) => {
                    self.has_usable = true;
                    self.skip(&file, ALREADY_STORED);
                }
                Err(error) => self.fail(&file, error)?,
            }
        }
        Ok(entries)
    }

    fn survey(&mut self, entries: Vec<Entry>) -> Result<(Vec<Entry>, Vec<Survey>)> {
        let surveys = self.task.threads.map(&entries, |Entry { file, .. }| {
            self.task.check_running()?;
            file.format.survey(&file.input, self.task)
        })?;
        let (mut surveyed, mut failed) = ((Vec::<Entry>::new(), Vec::new()), Vec::new());
        for (entry, survey) in entries.into_iter().zip(surveys) {
            match survey {
                Ok(survey) => surveyed.extend([(entry, survey)]),
                Err(error) => failed.push((entry.file, error)),
            }
        }
        for (mut file, error) in failed {
            let has_sibling = || surveyed.0.iter().any(|entry| entry.file.is_log_beside(file.input.path()));
            file.is_named = file.is_named && !(file.is_log() && has_sibling());
            self.fail(&file, error)?;
        }
        Ok(surveyed)
    }

    /// The inputs that stay in the stores.
    fn stored<'b>(&'b self, entries: &'b [Entry], selection: &'b Selection) -> impl Iterator<Item = &'b InputInfo> {
        let replaced: HashSet<_> =
            entries.iter().filter_map(|entry| entry.record.as_ref()?.replaces.as_ref()).collect();
        let stored = self.resume.iter().flat_map(|resume| &resume.stored).chain(selection.inputs());
        stored.filter(move |record| !replaced.contains(&record.hash))
    }

    fn name_jobs(
        &self,
        entries: &[Entry],
        surveys: &mut [Survey],
        catalog: &Catalog,
        stored: &[Capture],
        companions: &[Capture],
    ) {
        for (entry, survey) in entries.iter().zip(&mut *surveys) {
            let find = |hash| self.resume.and_then(|resume| resume.find(hash)).or_else(|| catalog.find(hash));
            let record = entry.record.as_ref().and_then(|record| find(&record.hash));
            let earlier = record.or_else(|| find(entry.record.as_ref()?.replaces.as_ref()?));
            for (index, capture) in survey.captures.iter_mut().enumerate() {
                let stored_job = record.and_then(|record| record.captures.get(index)).map(|capture| &capture.job);
                if let Some(job) = self.task.options.job.as_ref().or(stored_job) {
                    capture.job.clone_from(job);
                }
                let is_same =
                    |old: &&Capture| old.job == capture.job && old.id().run >= capture.recorded_run.unwrap_or(0);
                capture.job_run =
                    earlier.and_then(|earlier| earlier.captures.iter().find(is_same)).map(|old| old.id().run);
            }
        }
        let captures = surveys.iter_mut().flat_map(|survey| &mut survey.captures).collect();
        let written = self.resume.iter().flat_map(|resume| resume.recorded.iter().cloned());
        let recorded = Vec::from_iter(written.chain(catalog.live_jobs()));
        let known = jobs::Known { stored, companions, recorded: &recorded };
        jobs::assign(captures, known, self.task.options.job.is_some());
    }

    /// `lacks` is a file of the same job that could not be read.
    fn read(
        &mut self,
        entry: &Entry,
        mut survey: Survey,
        capture: usize,
        job_start_ns: Option<i64>,
        lacks: Option<&Path>,
    ) -> Result<()> {
        let captures = std::mem::take(&mut survey.captures);
        let (input, overrides_job) = (&entry.file.input, self.task.options.job.is_some());
        if self.resume.is_some()
            && !self.task.options.follow
            && !self.task.options.choice().stores(input.path(), captures.iter())?
        {
            self.has_usable = true;
            self.skip(&entry.file, "of another job");
            return Ok(());
        }
        let is_wanted = captures.is_empty() || captures.iter().any(|capture| self.wants(capture));
        let next_step = self.next_steps.entry(captures.first().map(|c| (c.job.clone(), c.ranks))).or_default();
        let outlet = self.outlet;
        let put = &mut |batch| outlet.send_rows(&batch);
        let mut emitter = Emitter::new(outlet.schema.clone(), &captures, put);
        (emitter.overrides_job, emitter.job_start_ns, emitter.next_step) = (overrides_job, job_start_ns, *next_step);
        emitter.select_capture(capture)?;
        let outcome = if is_wanted { survey.emit(&*entry.file.format, input, self.task, &mut emitter) } else { Ok(()) };
        *next_step = emitter.next_step;
        let has_read = outcome.is_ok() || emitter.rows > 0;
        let lacks = if outcome.is_err() { Some(input.path()) } else { lacks };
        // A store takes rows only with the record of their input.
        let takes_rows = is_wanted && (has_read || self.resume.is_none()) && !self.task.options.follow;
        if let Some(path) = lacks.filter(|_| takes_rows) {
            emitter.send_unread(path)?;
        }
        match outcome {
            // A store must not record an input as complete if a retry could read more of it.
            Err(error @ Error::Io { .. }) if has_read && self.resume.is_some() => return Err(error),
            Err(error) => self.fail(&entry.file, error)?,
            Ok(()) => self.task.advance(input, input.size()),
        }
        self.has_usable |= has_read;
        match entry.record.clone().filter(|_| has_read && self.resume.is_some()) {
            Some(mut record) => {
                record.captures = captures.clone();
                self.outlet.send(Message::Checkpoint(record.into_checkpoint()))
            }
            None => Ok(()),
        }
    }

    fn wants(&self, capture: &Capture) -> bool {
        let scan = &self.task.scan;
        scan.admits("job", capture.job.as_str())
            && capture.ranks.is_none_or(|(low, high)| scan.admits_range("rank", low, high))
    }

    fn skip(&self, file: &InputFile, reason: &str) {
        self.task.context.report(Notice::new(NoticeKind::Skipped, reason).in_file(file.input.path()));
        self.task.advance(&file.input, file.input.size());
    }

    /// One bad file in a folder does not stop the rest.
    fn fail(&mut self, file: &InputFile, error: Error) -> Result<()> {
        self.task.check_running()?;
        if file.is_named {
            return Err(error);
        }
        self.task.context.report(notice_of(NoticeKind::Dropped, file.input.path(), &error));
        self.task.advance(&file.input, file.input.size());
        self.unread.push(Unread { path: file.input.path().into(), is_damaged: true });
        self.first_failure.get_or_insert(error);
        Ok(())
    }
}
