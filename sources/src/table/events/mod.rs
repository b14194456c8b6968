//! Tables of events, as a format of the `files` source.

mod attrs;
pub(crate) mod batches;
mod conversion;
mod convert;
mod header;
mod labels;
mod limits;
mod measure;
mod operations;
mod pass;
mod plan;
pub(crate) mod restarts;
mod sample;
pub(crate) mod spelling;
mod values;
mod wide;

use lagline_core::{Error, Notice, NoticeKind, Result, Scan};
use lagline_jobs::Capture;
use lagline_store::parquet::{ParquetFile, is_parquet};

pub(crate) use self::header::is_event_column;
use self::limits::Names;
use self::pass::{Pass, Storage};
use self::plan::Plan;
pub(crate) use self::plan::rank_in_name;
use self::restarts::Restarts;
use super::text::Layout;
use crate::format::{Captures, Emitter, FileFormat, Head, Input, Survey, Task};

const CHUNK_ROWS: usize = 8192;

pub(crate) struct TableFormat;

impl FileFormat for TableFormat {
    fn name(&self) -> &str {
        "a table of timings (CSV, JSON Lines or Parquet)"
    }

    fn matches(&self, head: &Head<'_>) -> bool {
        if !is_parquet(&head.bytes) {
            return Layout::find(&head.text, acceptance(head)).is_some();
        }
        // A damaged file is taken, so that its survey says what is wrong with it.
        open_parquet(head.input).ok().is_none_or(|file| {
            let names: Vec<String> = file.schema().fields().iter().map(|field| field.name().clone()).collect();
            acceptance(head)(&names, file.rows().min(CHUNK_ROWS as u64) as usize)
        })
    }

    fn survey(&self, input: &Input, task: &Task) -> Result<Survey> {
        let head = Head::of(input, &task.options)?;
        let storage = match Layout::find(&head.text, acceptance(&head)) {
            Some(layout) if !is_parquet(&head.bytes) => Storage::Text(layout),
            _ => {
                let file = open_parquet(input)?;
                if operations::is_operations(file.schema()) {
                    return operations::survey(&file);
                }
                Storage::Parquet
            }
        };
        let plan = match storage.first_chunk(input)? {
            Some(first) => {
                let plan = Plan::new(&first, input.path(), task.options.unit.as_deref());
                plan.map_err(|cause| Error::input(input.path(), cause))?
            }
            None => Plan::default(),
        };
        let mut table = EventsTable { storage, plan, has_restarts: false };
        let captures = table.captures(input, task)?;
        Ok(Survey::new(captures, move |input, task, emitter| table.emit(input, task, emitter)))
    }
}

/// Whether these column names, with so many rows, are those of timings.
fn acceptance(head: &Head<'_>) -> impl Fn(&[String], usize) -> bool {
    let is_named = head.is_named();
    move |names, rows| header::is_timings(names, rows) || (is_named && header::is_subset(names))
}

fn open_parquet(input: &Input) -> Result<ParquetFile> {
    Ok(ParquetFile::open(input.path(), input.seekable()?)?.with_dictionaries())
}

/// It keeps no file open, as a folder can hold thousands.
struct EventsTable {
    storage: Storage,
    plan: Plan,
    has_restarts: bool,
}

impl EventsTable {
    fn captures(&mut self, input: &Input, task: &Task) -> Result<Vec<Capture>> {
        if !task.needs_jobs {
            let mut anything = Capture::default();
            anything.ranks = Some((i64::MIN, i64::MAX));
            return Ok(vec![anything]);
        }
        let scan = Scan::new(
            Some(Captures::COLUMNS.into_iter().chain(restarts::COLUMNS).map(String::from).collect()),
            Vec::new(),
        );
        let (mut captures, mut restarts) = (Captures::default(), Restarts::default());
        // Small files are surveyed side by side.
        let threads = if input.size() > 16 << 20 { task.context.settings().threads } else { 1 };
        let pass = Pass { input, task, plan: &self.plan, scan: &scan, threads, context: None };
        pass.read(&self.storage, &mut |converted| {
            captures.add(&converted.events);
            restarts.number(converted.events)?;
            limits::check_jobs(captures.count(), input.path())
        })?;
        // Only the last row shows whether the order means anything.
        self.has_restarts = restarts.are_found();
        if self.has_restarts {
            (captures, restarts) = Default::default();
            pass.read(&self.storage, &mut |converted| {
                captures.add(&restarts.number(converted.events)?);
                limits::check_jobs(captures.count(), input.path())
            })?;
        }
        let mut captures = captures.finish();
        captures.iter_mut().for_each(|capture| capture.has_every_step = restarts.has_every_step(&capture.job));
        Ok(captures)
    }

    fn emit(&self, input: &Input, task: &Task, emitter: &mut Emitter<'_>) -> Result<()> {
        let threads = task.context.settings().threads;
        let (mut scan, mut restarts) = (task.scan.clone(), self.has_restarts.then(Restarts::default));
        if self.has_restarts {
            scan.filters.clear();
            scan.columns.iter_mut().for_each(|columns| columns.extend(restarts::COLUMNS.map(String::from)));
        }
        let pass = Pass { input, task, plan: &self.plan, scan: &scan, threads, context: Some(&task.context) };
        self.plan.notices.iter().for_each(|notice| task.context.report(notice.clone().in_file(input.path())));
        let mut names = Names::default();
        // Held back until a good row shows that they are not the whole story.
        let (mut drops, mut has_rows) = (Vec::<Notice>::new(), false);
        pass.read(&self.storage, &mut |converted| {
            names.add(&converted.events, input.path())?;
            has_rows |= converted.events.num_rows() > 0;
            for notice in converted.drops {
                match drops.iter_mut().find(|held| held.reason == notice.reason) {
                    Some(held) => held.count += notice.count,
                    None => drops.push(notice),
                }
            }
            if has_rows {
                drops.drain(..).for_each(|notice| task.context.report(notice.in_file(input.path())));
            }
            emitter.send(&restarts.iter_mut().try_fold(converted.events, |events, it| it.number(events))?)
        })?;
        match drops.into_iter().find(|notice| notice.kind == NoticeKind::Dropped) {
            Some(Notice { place, reason, .. }) => {
                Err(Error::input_at(input.path(), place.unwrap_or_default(), format!("{reason}; no row can be read")))
            }
            None => Ok(()),
        }
    }
}
