//! Tables of events, as a format of the `files` source.

mod attrs;
mod captures;
mod convert;
mod header;
mod operations;
mod values;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use lagline_core::{Capture, Context, Error, Notice, Result, Scan};

use self::captures::Captures;
use self::convert::{Converted, convert};
use self::header::Role;
use super::parquet::{ParquetFile, RowGroup, is_parquet};
use super::text::{Layout, Options};
use super::{Chunk, Places};
use crate::files::format::{Emitter, Format, Input, Survey, Task};
use crate::ordered::{self, Put};

const CHUNK_ROWS: usize = 8192;

pub(crate) const FORMAT: Format = Format { name: "a table of events (CSV, JSON Lines or Parquet)", sniff, survey };

fn sniff(input: &Input, head: &[u8], _: &crate::Files) -> bool {
    if !is_parquet(head) {
        return Layout::find(head, header::is_timings).is_some();
    }
    // A damaged file is taken, so that its survey says what is wrong with it.
    open_parquet(input).ok().is_none_or(|file| {
        header::is_timings(&file.schema().fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>())
    })
}

fn survey(input: &Input, task: &Task) -> Result<Survey> {
    let head = input.head()?;
    let table = match Layout::find(&head, header::is_timings) {
        Some(layout) if !is_parquet(&head) => EventsTable::Text(layout),
        _ => {
            let file = open_parquet(input)?;
            if operations::is_operations(file.schema()) {
                return operations::survey(&file);
            }
            EventsTable::Parquet
        }
    };
    let captures = table.captures(input, task)?;
    Ok(Survey::new(captures, move |input, task, emitter| table.emit(input, task, emitter)))
}

fn open_parquet(input: &Input) -> Result<ParquetFile> {
    Ok(ParquetFile::open(input.path(), input.file()?)?.with_dictionaries())
}

/// It keeps no file open, as a folder can hold thousands.
enum EventsTable {
    Text(Layout),
    Parquet,
}

/// One pass over a table.
struct Pass<'a> {
    input: &'a Input,
    task: &'a Task,
    scan: &'a Scan,
    threads: usize,
    /// Set for the pass whose rows count: it checks all columns, and reports what it drops.
    context: Option<&'a Context>,
}

impl EventsTable {
    fn captures(&self, input: &Input, task: &Task) -> Result<Vec<Capture>> {
        if !task.needs_jobs {
            let mut anything = Capture::default();
            anything.ranks = Some((i64::MIN, i64::MAX));
            return Ok(vec![anything]);
        }
        let scan = Scan::new(Some(captures::COLUMNS.map(String::from).into()), Vec::new());
        let mut captures = Captures::default();
        self.read(&Pass { input, task, scan: &scan, threads: 1, context: None }, &mut |converted| {
            captures.add(&converted.events);
            Ok(())
        })?;
        Ok(captures.finish())
    }

    fn emit(&self, input: &Input, task: &Task, emitter: &mut Emitter<'_>) -> Result<()> {
        let threads = task.context.settings().threads;
        let pass = Pass { input, task, scan: &task.scan, threads, context: Some(&task.context) };
        // Held back until a good row shows that they are not the whole story.
        let (mut drops, mut has_rows) = (Vec::<Notice>::new(), false);
        self.read(&pass, &mut |converted| {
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
            emitter.send(&converted.events)
        })?;
        match drops.into_iter().next() {
            Some(Notice { place, reason, .. }) => {
                Err(Error::input_at(input.path(), place.unwrap_or_default(), format!("{reason}; no row can be read")))
            }
            None => Ok(()),
        }
    }

    fn read(&self, pass: &Pass<'_>, put: Put<'_, Converted>) -> Result<()> {
        match self {
            Self::Text(layout) => {
                let wants = |name: &str| pass.wants(&Role::named(name), &DataType::Utf8);
                let options = Options { wants: &wants, context: pass.context };
                layout.read(pass.input, &options, &mut |chunk| put(pass.convert(&chunk)?))
            }
            Self::Parquet => pass.read_parquet(&open_parquet(pass.input)?, put),
        }
    }
}

impl Pass<'_> {
    fn wants(&self, role: &Role, data_type: &DataType) -> bool {
        role.column().is_some_and(|column| self.scan.reads(column))
            || (self.context.is_some() && role.can_fail(data_type))
    }

    fn convert(&self, chunk: &Chunk) -> Result<Converted> {
        self.task.check_running()?;
        convert(chunk, self.scan, self.input.path())
    }

    fn read_parquet(&self, file: &ParquetFile, put: Put<'_, Converted>) -> Result<()> {
        let roles = header::roles(file.schema()).map_err(|cause| Error::input(file.path(), cause))?;
        // A unitless time that became an extra must not be read without the column that stands in for it.
        let has_spare_time = |role: &Role| matches!(role, Role::Time(..)) && self.scan.reads("attrs");
        let columns: Vec<usize> = (0..roles.len())
            .filter(|&at| self.wants(&roles[at], file.schema().field(at).data_type()) || has_spare_time(&roles[at]))
            .collect();
        let read_group = |group: &RowGroup, put: Put<'_, Converted>| {
            let mut before = group.rows_before;
            file.read(*group, &columns, CHUNK_ROWS, &mut |batch: RecordBatch| {
                let chunk = Chunk { batch, places: Places::After(before), mark: None };
                before += chunk.batch.num_rows() as u64;
                put(self.convert(&chunk)?)
            })
        };
        ordered::for_each(&file.row_groups(self.scan), self.threads, read_group, put)
    }
}
