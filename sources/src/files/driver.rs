//! The course of one run: identify the files, survey them, give them jobs, and read them.

use std::collections::{HashMap, HashSet};

use lagline_core::store::ALREADY_STORED;
use lagline_core::{Capture, Error, InputRecord, Message, Notice, NoticeKind, Result};

use super::discover::{Candidate, Found, notice_of};
use super::emitter::{Emitter, Outlet};
use super::format::{Survey, Task};
use super::identity::Resume;
use super::{jobs, order};
use crate::flight_recorder;
use crate::store::Stores;
use crate::trace::xplane;

type Ranks = Option<(i64, i64)>;

/// A file that will be read.
struct Entry {
    file: Candidate,
    /// Its identity, where a store or a likely copy makes that worth knowing.
    record: Option<InputRecord>,
}

pub(super) fn run(found: Found, resume: Option<&Resume>, task: &Task, outlet: &Outlet) -> Result<()> {
    let Found { files, stores } = found;
    let read = [stores.inputs(), if resume.is_none() { stores.summarized_inputs() } else { Vec::new() }].concat();
    let inputs = [resume.map_or(&[][..], |resume| &resume.stored), &read].concat();
    let mut run = Run {
        resume,
        known: Resume::new(&inputs, true),
        task,
        outlet,
        skipped: HashSet::new(),
        next_steps: HashMap::new(),
        has_usable: !stores.is_empty(),
        first_failure: None,
    };
    let entries = run.leave_out_known(files, &read)?;
    let (entries, mut surveys) = run.survey(entries)?;
    run.read_stores(&stores, &entries)?;
    let unnamed: Vec<Option<usize>> =
        surveys.iter().map(|survey| survey.captures.iter().position(|capture| capture.job.is_empty())).collect();
    let stored = run.stored_captures(&entries);
    run.name_jobs(&entries, &mut surveys);
    let mut jobs = HashSet::new();
    for (entry, survey) in entries.iter().zip(&surveys).filter(|_| resume.is_none()) {
        let mut new = survey.captures.iter().filter(|capture| jobs.insert(capture.id()));
        new.try_for_each(|capture| stores.check_joinable(&capture.id(), entry.file.input.path()))?;
    }

    let captures: Vec<&[Capture]> = surveys.iter().map(|survey| &survey.captures[..]).collect();
    let turns = order::turns(&captures, &stored);
    let mut surveys: Vec<Option<Survey>> = surveys.into_iter().map(Some).collect();
    for turn in turns {
        if let Some(survey) = surveys[turn.file].take() {
            run.read(&entries[turn.file], survey, unnamed[turn.file].unwrap_or(0), turn.job_start_ns)?;
        }
        turn.watermarks.into_iter().try_for_each(|watermark| outlet.send(Message::Watermark(watermark)))?;
    }
    run.first_failure.filter(|_| !run.has_usable).map_or(Ok(()), Err)
}

/// The hashes of the stored inputs that these files have grown from.
fn replaced(entries: &[Entry]) -> HashSet<String> {
    entries.iter().filter_map(|entry| entry.record.as_ref()?.replaces.clone()).collect()
}

struct Run<'a> {
    resume: Option<&'a Resume>,
    /// The inputs of the store that is written, and of those that are read.
    known: Resume,
    /// The hashes of the files that were left out as the store that is written holds them.
    skipped: HashSet<String>,
    task: &'a Task,
    outlet: &'a Outlet,
    /// By job and ranks.
    next_steps: HashMap<Option<(String, Ranks)>, i64>,
    has_usable: bool,
    first_failure: Option<Error>,
}

impl Run<'_> {
    fn read_stores(&self, stores: &Stores, entries: &[Entry]) -> Result<()> {
        let (schema, put) = (&self.outlet.schema, &mut |message| self.outlet.send(message));
        match self.resume {
            Some(resume) => stores.copy(self.task, schema, &self.skipped, |hash| resume.skips(hash), put),
            None => stores.read(self.task, schema, &replaced(entries), entries.is_empty(), put),
        }
    }

    /// Leaves out copies, what is stored already, and what is `read` from the stores among the paths.
    fn leave_out_known(&mut self, mut files: Vec<Candidate>, read: &[InputRecord]) -> Result<Vec<Entry>> {
        let copies = xplane::json_copies(files.iter().map(|file| file.input.path()));
        for copy in files.extract_if(.., |file| copies.contains(file.input.path())) {
            self.skip(&copy, "made from the `.xplane.pb` beside it");
        }
        let mut heads = HashMap::<u64, usize>::new();
        files.iter().for_each(|file| *heads.entry(file.head_hash).or_default() += 1);
        let records = self.task.cores.map(&files, |file| {
            let needs_identity = self.resume.is_some() || !self.known.stored.is_empty() || heads[&file.head_hash] > 1;
            let mut record = needs_identity.then(|| self.known.identify(&file.input, self.task)).transpose()?;
            if let Some((record, rank)) = record.as_mut().zip(flight_recorder::rank_of(file.format, &file.input)) {
                record.hash = format!("{}-{rank}", record.hash);
            }
            Ok(record)
        });
        let in_stores: HashSet<&String> =
            read.iter().flat_map(|input| input.replaces.iter().chain([&input.hash])).collect();
        let (mut entries, mut hashes, mut replaced) = (Vec::new(), HashSet::new(), HashSet::new());
        for (file, record) in files.into_iter().zip(records) {
            match record {
                Err(error) => self.fail(&file, error)?,
                Ok(Some(record)) if self.resume.is_some_and(|resume| resume.skips(&record.hash)) => {
                    self.has_usable = true;
                    self.skip(&file, ALREADY_STORED);
                    self.skipped.insert(record.hash);
                }
                Ok(Some(record)) if in_stores.contains(&record.hash) => {
                    self.skip(&file, "read from a store that holds it")
                }
                Ok(Some(record)) if !hashes.insert(record.hash.clone()) => self.skip(&file, "a copy of another file"),
                Ok(mut record) => {
                    if let Some(record) = &mut record {
                        record.replaces.take_if(|hash| !replaced.insert(hash.clone()));
                    }
                    entries.push(Entry { file, record });
                }
            }
        }
        Ok(entries)
    }

    fn survey(&mut self, entries: Vec<Entry>) -> Result<(Vec<Entry>, Vec<Survey>)> {
        let surveys = self.task.cores.map(&entries, |Entry { file, .. }| {
            self.task.check_running()?;
            (file.format.survey)(&file.input, self.task)
        });
        let mut surveyed = (Vec::new(), Vec::new());
        for (entry, survey) in entries.into_iter().zip(surveys) {
            match survey {
                Ok(survey) => surveyed.extend([(entry, survey)]),
                Err(error) => self.fail(&entry.file, error)?,
            }
        }
        Ok(surveyed)
    }

    /// The captures that stay in the stores.
    fn stored_captures(&self, entries: &[Entry]) -> Vec<Capture> {
        let (replaced, stored) = (replaced(entries), self.known.stored.iter());
        stored.filter(|record| !replaced.contains(&record.hash)).flat_map(|record| record.captures.clone()).collect()
    }

    fn name_jobs(&self, entries: &[Entry], surveys: &mut [Survey]) {
        for (entry, survey) in entries.iter().zip(&mut *surveys) {
            let record = self.resume.zip(entry.record.as_ref()).and_then(|(resume, record)| resume.find(&record.hash));
            let earlier = record.or_else(|| self.known.find(entry.record.as_ref()?.replaces.as_ref()?));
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
        let (replaced, mut stored, mut companions) = (replaced(entries), Vec::new(), Vec::new());
        let given: HashSet<&String> = entries.iter().filter_map(|entry| Some(&entry.record.as_ref()?.hash)).collect();
        for InputRecord { hash, captures, .. } in &self.known.stored {
            match (replaced.contains(hash), self.skipped.contains(hash) || given.contains(hash)) {
                (true, _) => {}
                (_, true) => companions.extend(captures.iter().cloned()),
                _ => stored.extend(captures.iter().cloned()),
            }
        }
        let captures = surveys.iter_mut().flat_map(|survey| &mut survey.captures).collect();
        jobs::assign(captures, &stored, &companions, self.task.options.job.is_some());
    }

    fn read(&mut self, entry: &Entry, survey: Survey, capture: usize, job_start_ns: Option<i64>) -> Result<()> {
        let Survey { captures, read } = survey;
        let (input, overrides_job) = (&entry.file.input, self.task.options.job.is_some());
        let is_wanted = captures.is_empty() || captures.iter().any(|capture| self.wants(capture));
        let next_step = self.next_steps.entry(captures.first().map(|c| (c.job.clone(), c.ranks))).or_default();
        let mut emitter = Emitter {
            outlet: self.outlet,
            captures: &captures,
            capture,
            overrides_job,
            job_start_ns,
            next_step,
            rows: 0,
        };
        let outcome = if is_wanted { read(input, self.task, &mut emitter) } else { Ok(()) };
        let has_read = outcome.is_ok() || emitter.rows > 0;
        match outcome {
            // A store must not take an input for whole that a second try could read further.
            Err(error @ Error::Io { .. }) if has_read && self.resume.is_some() => return Err(error),
            Err(error) => self.fail(&entry.file, error)?,
            Ok(()) => self.task.advance(input, input.size()),
        }
        self.has_usable |= has_read;
        match entry.record.clone().filter(|_| has_read && self.resume.is_some()) {
            Some(mut record) => {
                record.captures = captures;
                self.outlet.send(Message::Checkpoint(record))
            }
            None => Ok(()),
        }
    }

    fn wants(&self, capture: &Capture) -> bool {
        let scan = &self.task.scan;
        scan.admits("job", capture.job.as_str())
            && capture.ranks.is_none_or(|(low, high)| scan.admits_range("rank", low, high))
    }

    fn skip(&self, file: &Candidate, reason: &str) {
        self.task.context.report(Notice::new(NoticeKind::Skipped, reason).in_file(file.input.path()));
        self.task.advance(&file.input, file.input.size());
    }

    /// One bad file in a folder does not stop the rest.
    fn fail(&mut self, file: &Candidate, error: Error) -> Result<()> {
        self.task.check_running()?;
        if file.is_named {
            return Err(error);
        }
        self.task.context.report(notice_of(NoticeKind::Dropped, file.input.path(), &error));
        self.task.advance(&file.input, file.input.size());
        self.first_failure.get_or_insert(error);
        Ok(())
    }
}
