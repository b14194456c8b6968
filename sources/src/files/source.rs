//! The async source, which takes its messages from the thread that reads the files.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use lagline_core::{
    Attachment, Context, Error, Filter, InputRecord, Message, Result, Scalar, Scan, Source, StoredTable, events,
};
use lagline_jobs as jobs;
use lagline_store::read::Recorded;
use lagline_store::{InputInfo, Snapshot};
use tokio::sync::mpsc;

use super::dedup::{self, Decision, Deduplicated};
use super::discover::Found;
use super::identity::Resume;
use super::outlet::Outlet;
use super::{driver, follow};
use crate::Files;
use crate::format::{SpillBuffer, Task, Threads, stopped};

const QUEUED_MESSAGES: usize = 8;

type Receiver = mpsc::Receiver<Result<Option<Message>>>;

pub(super) struct FileSource {
    options: Files,
    found: Found,
    context: Context,
    scan: Scan,
    schema: SchemaRef,
    resume: Option<Resume>,
    /// Set once a stored derived table is asked for.
    recorded: OnceLock<Recorded>,
    /// Set by the first call of `next`.
    receiver: Option<Receiver>,
    has_ended: bool,
    stopped: Arc<AtomicBool>,
    draining: Arc<AtomicBool>,
}

impl FileSource {
    pub(super) fn new(options: Files, found: Found, context: Context) -> Self {
        let (scan, resume, recorded, receiver, has_ended, stopped, draining) = Default::default();
        let schema = events::schema();
        Self { options, found, context, scan, schema, resume, recorded, receiver, has_ended, stopped, draining }
    }

    fn task(&self) -> Task {
        let mut scan = self.scan.clone();
        let names = |wanted: &String| jobs::names_called(wanted).map(Scalar::from).collect();
        scan.filters.extend(self.options.only_job.iter().map(|wanted| Filter::OneOf(jobs::NAME.into(), names(wanted))));
        Task {
            options: self.options.clone(),
            scan: scan.clone(),
            context: self.context.clone(),
            threads: Arc::new(Threads::new(self.context.settings().threads)),
            spill: SpillBuffer::new(self.context.settings()),
            needs_jobs: self.resume.is_some() || scan.reads("job") || !scan.admits("job", ""),
            stopped: self.stopped.clone(),
            done_bytes: 0.into(),
            total_bytes: self.found.files.iter().map(|file| file.input.size()).sum(),
        }
    }

    /// Which stored derived rows count. The files can make those of their inputs needless.
    fn find_recorded(&self) -> Result<Recorded> {
        let catalog = self.found.stores.catalog(None, self.options.job.as_deref(), &self.context)?;
        let (compared, others) =
            self.found.files.split_at(if catalog.has_summed() { self.found.files.len() } else { 0 });
        let Deduplicated { decisions, selection, .. } = dedup::deduplicate(compared, &catalog, None, &self.task())?;
        let is_covered = |decision: &Result<Decision>| match decision {
            Ok(Decision::Read(record)) => record.as_ref().is_some_and(|record| selection.is_summed(&record.hash)),
            _ => true,
        };
        let has_files = !others.is_empty() || !decisions.iter().all(is_covered);
        Ok(Recorded { selection: Arc::new(selection), has_files, choice: self.options.choice() })
    }

    fn start(&mut self) -> Result<Receiver> {
        if self.options.follow && self.options.only_job.is_some() && self.resume.is_some() {
            return Err(Error::config("a store takes a followed file as a whole, so option `only_job` cannot be used"));
        }
        let (task, found, mut resume) = (self.task(), std::mem::take(&mut self.found), self.resume.take());
        if let Some(Resume { target: Some(target), recorded, .. }) = &mut resume {
            recorded.extend(Snapshot::read(&target.root)?.live_jobs());
        }
        let (sender, receiver) = mpsc::channel(QUEUED_MESSAGES);
        let ending = sender.clone();
        let choice = self.options.choice();
        let put =
            Arc::new(move |message| sender.blocking_send(Ok(Some(choice.filter(message)?))).map_err(|_| stopped()));
        let outlet = Outlet { put, schema: self.schema.clone(), batch_rows: self.context.settings().batch_rows };
        let draining = self.draining.clone();
        let read = move || {
            let outcome = match task.options.follow {
                true => follow::run(resume, task, outlet, &draining),
                false => driver::run(found, resume.as_ref(), &task, &outlet),
            };
            // If the source was dropped, the outcome has no receiver.
            let _ = ending.blocking_send(outcome.map(|()| None));
        };
        std::thread::Builder::new().name("lagline-files".into()).spawn(read).map_err(Error::other)?;
        Ok(receiver)
    }
}

#[async_trait]
impl Source for FileSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        if self.receiver.is_none() {
            self.receiver = Some(self.start()?);
        }
        let Some(receiver) = self.receiver.as_mut().filter(|_| !self.has_ended) else { return Ok(None) };
        let message = receiver.recv().await.unwrap_or_else(|| Err(Error::other("the reader of the files panicked")));
        self.has_ended = !matches!(message, Ok(Some(_)));
        message
    }

    fn is_live(&self) -> bool {
        self.options.follow
    }

    fn drain(&mut self) -> bool {
        self.draining.store(true, Relaxed);
        self.options.follow
    }

    fn narrow(&mut self, scan: &Scan) {
        let mut scan = scan.clone();
        let choosing = scan.columns.iter_mut().filter(|_| self.options.only_job.is_some());
        choosing.for_each(|all| all.extend([jobs::NAME, jobs::RUN].map(String::from)));
        let fields: Vec<_> =
            events::schema().fields().iter().filter(|field| scan.reads(field.name())).cloned().collect();
        self.schema = Arc::new(Schema::new(fields));
        self.scan = scan.clone();
        // A row's run depends on its job's name, and may differ from the one that its file gives.
        self.scan.columns.iter_mut().filter(|_| scan.reads(jobs::RUN)).for_each(|all| all.push(jobs::NAME.into()));
        self.scan.filters.retain(|filter| filter.column() != jobs::RUN);
    }

    fn resume(&mut self, stored: &[InputRecord], skip: bool) {
        self.resume = Some(Resume::new(&Vec::from_iter(stored.iter().map(InputInfo::from)), skip));
    }

    fn set_target(&mut self, target: Attachment) {
        if let Some(resume) = &mut self.resume {
            resume.target = target.get().cloned();
        }
    }

    fn stored_table(&self, table: &str, schema: &SchemaRef) -> Result<Option<StoredTable>> {
        if !self.found.stores.have_derived(table) {
            return Ok(None);
        }
        let found = self.recorded.get().cloned().map_or_else(|| self.find_recorded(), Ok)?;
        self.recorded.get_or_init(|| found).table(table, schema, &self.context)
    }
}

impl Drop for FileSource {
    fn drop(&mut self) {
        self.stopped.store(true, Relaxed);
    }
}
