//! Turns a sink's batches and commits into a table's files and commit records.

use std::collections::HashMap;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use lagline_core::blocking::BlockingSink;
use lagline_core::{Attachment, Context, Error, InputRecord, Notice, NoticeKind, Result, events};
use lagline_jobs as jobs;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::file_schema::FileSchema;
use super::open_file::{FILE_BYTES, OpenFile, SMALL_FILE_BYTES};
use super::{import, rewrite};
use crate::input::{ALREADY_STORED, InputInfo, is_opening, is_position};
use crate::log::{Change, DataFile, Outcome, RowNumbers, Target, Writer};
use crate::parquet::{ROW_GROUP_ROWS, failure};

/// This many small files of one generation become one of the next, so that a row is rewritten only a few times.
const MERGE_COUNT: usize = 8;

/// How much of the store has been looked at for lost rows.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Check {
    #[default]
    Nothing,
    Sizes,
    Contents,
}

pub(super) struct TableSink {
    table: String,
    file_schema: FileSchema,
    context: Context,
    open: Option<OpenFile>,
    finished: Vec<DataFile>,
    /// The latest files, as long as they are small and belong to no input, each with its generation.
    small: Vec<(u32, DataFile)>,
    /// The same for each input that is being followed, by its hash.
    small_by_input: HashMap<String, Vec<(u32, DataFile)>>,
    /// The checkpoint that opened the rows being written. They must wait for the one that names their input.
    opening: Option<InputInfo>,
    /// How many rows it has committed that belong to no input.
    live_rows: u64,
    checked: Check,
    writer: Writer,
}

impl TableSink {
    pub(super) fn open(
        path: &Path,
        table: String,
        derived: bool,
        file_schema: FileSchema,
        context: Context,
    ) -> Result<Self> {
        let writer = Writer::open(path, &table, &context)?;
        let (open, finished, small, small_by_input, opening, live_rows, checked) = Default::default();
        let mut sink = Self {
            table,
            file_schema,
            context,
            open,
            finished,
            small,
            small_by_input,
            opening,
            live_rows,
            checked,
            writer,
        };
        if sink.table != events::TABLE {
            sink.check_stored_columns(path)?;
        }
        if derived && !sink.writer.snapshot().is_derived(&sink.table) {
            sink.writer.commit_own(Change { is_derived: true, ..Change::default() })?;
        }
        Ok(sink)
    }

    fn check_stored_columns(&self, root: &Path) -> Result<()> {
        let snapshot = self.writer.snapshot();
        let Some(first) = snapshot.files(&self.table).first().copied() else { return Ok(()) };
        let (stored, _) = rewrite::read(snapshot, &self.table, first, None)?;
        let (stored, given) = (describe(&stored), describe(&self.file_schema.schema));
        if stored == given {
            return Ok(());
        }
        Err(Error::input(root, format!("its table `{}` has the columns ({stored}), not ({given})", self.table)))
    }

    /// Refuses a store that has lost rows. A user may delete an input that is reported as stored, so then every file is verified.
    fn check(&mut self, min: Check) -> Result<()> {
        let wanted = if self.context.has_skipped(ALREADY_STORED) { Check::Contents } else { min };
        if wanted <= self.checked {
            return Ok(());
        }
        self.checked = wanted;
        self.writer.catch_up()?;
        match wanted {
            Check::Contents => self.writer.snapshot().check_inputs_intact(),
            _ => self.writer.snapshot().check_files_exist(),
        }
    }

    fn finish_file(&mut self) -> Result<()> {
        if let Some(file) = self.open.take() {
            let file = file.finish()?;
            self.writer.hand_in(&file)?;
            self.finished.push(file);
        }
        Ok(())
    }

    /// A live source commits every second or so, which would leave a flood of tiny files.
    fn merge_small_files(&mut self, mut newest: DataFile) -> Result<()> {
        let mut generation = 0;
        while newest.bytes < SMALL_FILE_BYTES {
            self.small.push((generation, newest));
            if self.small.iter().rev().take_while(|(other, _)| *other == generation).count() < MERGE_COUNT {
                return Ok(());
            }
            newest = self.merge_latest(MERGE_COUNT)?;
            generation += 1;
        }
        // Merging across a large file would change the order of the rows.
        self.small.clear();
        Ok(())
    }

    /// Adds `files` to the input that `input` has grown from. Its small files are merged in the same commit.
    fn extend(&mut self, input: &InputInfo, mut files: Vec<DataFile>) -> Result<Outcome> {
        let mut small = input.replaces.as_ref().and_then(|hash| self.small_by_input.remove(hash)).unwrap_or_default();
        let (mut generation, mut merged) = (0, Vec::new());
        while let [newest] = &mut files[..]
            && newest.bytes < SMALL_FILE_BYTES
            && small.iter().rev().take_while(|(other, _)| *other == generation).count() >= MERGE_COUNT - 1
        {
            let parts: Vec<_> = small.drain(small.len() + 1 - MERGE_COUNT..).map(|(_, file)| file).collect();
            let whole = self.merge(&[&parts[..], std::slice::from_ref(newest)].concat())?;
            self.writer.discard(&std::mem::replace(newest, whole))?;
            merged.extend(parts);
            generation += 1;
        }
        let change =
            Change { inputs: vec![input.clone()], extends: true, files: files.clone(), merged, ..Change::default() };
        let outcome = self.writer.commit_own(change)?;
        match &files[..] {
            [] => {}
            [newest] if newest.bytes < SMALL_FILE_BYTES => small.push((generation, newest.clone())),
            _ => small.clear(),
        }
        if outcome == Outcome::Committed && !small.is_empty() {
            self.small_by_input.insert(input.hash.clone(), small);
        }
        Ok(outcome)
    }

    /// Stages one file with the rows of `parts`.
    fn merge(&mut self, parts: &[DataFile]) -> Result<DataFile> {
        let mut merged = OpenFile::stage(&mut self.writer, &self.file_schema)?;
        let open = |part| self.writer.snapshot().open(&self.table, part).map(|(path, file)| (part, path, file));
        let opened = parts.iter().map(open).collect::<Result<Vec<_>>>()?;
        // Encoding many rows again would hold up the next commit, and gain little.
        let mut whole = if parts.iter().map(|part| part.rows).sum::<u64>() > ROW_GROUP_ROWS as u64 {
            merged.finish_with_copies(&opened)?
        } else {
            for (_, path, file) in opened {
                let reader = ParquetRecordBatchReaderBuilder::try_new(file).and_then(|builder| builder.build());
                for batch in reader.map_err(failure(&path))? {
                    merged.write(&self.file_schema.fit(&batch.map_err(|cause| Error::input(&path, cause))?)?)?;
                }
            }
            merged.finish()?
        };
        whole.row_numbers = RowNumbers::merged(parts.iter().map(|part| (part.rows, part.row_numbers.as_ref())));
        Ok(whole)
    }

    /// Commits one file in place of the latest `count` small ones.
    fn merge_latest(&mut self, count: usize) -> Result<DataFile> {
        let parts: Vec<_> = self.small.drain(self.small.len() - count..).map(|(_, file)| file).collect();
        let whole = self.merge(&parts)?;
        self.writer.commit(&[], std::slice::from_ref(&whole), &parts)?;
        Ok(whole)
    }
}

impl BlockingSink for TableSink {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let file = match &mut self.open {
            Some(file) => file,
            none => none.insert(OpenFile::stage(&mut self.writer, &self.file_schema)?),
        };
        file.write(&self.file_schema.fit(batch)?)?;
        if file.bytes() >= FILE_BYTES {
            self.finish_file()?;
        }
        Ok(())
    }

    fn commit(&mut self, records: &[InputRecord]) -> Result<()> {
        let inputs = &Vec::from_iter(records.iter().map(InputInfo::from))[..];
        // Live rows cannot be read again, so they are stored even if the store has lost others.
        if !inputs.iter().all(is_position) {
            let resumes = inputs.iter().any(|input| is_opening(input) && input.replaces.is_some());
            self.check(if resumes && self.checked == Check::Nothing { Check::Contents } else { Check::Sizes })?;
        }
        if let [record] = records
            && let Some(rows) = record.attachment.get()
        {
            // Any rows before it were sent for the source's other readers.
            self.finish_file()?;
            self.finished.drain(..).try_for_each(|file| self.writer.discard(&file))?;
            return import::import(&mut self.writer, rows, &self.context);
        }
        let inputs = match inputs {
            [] if self.opening.is_some() => return Ok(()),
            [opening] if is_opening(opening) => {
                self.opening = Some(opening.clone());
                return Ok(());
            }
            // Followed rows that came mixed with another source's were committed as time passed, under no input.
            _ if inputs.iter().any(is_opening) => &[],
            _ => inputs,
        };
        let extends = self.opening.take().is_some_and(|opening| opening.replaces.is_some());
        self.finish_file()?;
        let mut files = std::mem::take(&mut self.finished);
        if files.is_empty() && inputs.is_empty() {
            return Ok(());
        }
        let is_live = inputs.iter().all(is_position);
        for file in files.iter_mut().filter(|_| is_live) {
            file.row_numbers = Some(RowNumbers::new(self.live_rows, file.rows));
            self.live_rows += file.rows;
        }
        let outcome = match inputs {
            [input] if extends => self.extend(input, files.clone())?,
            _ => {
                let (table, inputs, files) = (self.table.clone(), inputs.into(), files.clone());
                rewrite::commit(&mut self.writer, &[Change { table, inputs, files, ..Change::default() }])?
            }
        };
        if outcome == Outcome::AlreadyStored {
            for input in inputs {
                self.context.report(Notice::new(NoticeKind::Skipped, ALREADY_STORED).in_file(&input.name));
            }
        }
        if !is_live || files.len() > 1 {
            self.small.clear();
            return Ok(());
        }
        files.pop().map_or(Ok(()), |file| self.merge_small_files(file))
    }

    fn close(mut self) -> Result<()> {
        if self.small.len() > 1 {
            self.merge_latest(self.small.len())?;
        }
        self.check(Check::Nothing)
    }

    fn stored(&self) -> Option<Vec<InputRecord>> {
        let snapshot = self.writer.snapshot();
        let summarized = (self.table == events::TABLE).then(|| snapshot.summarized_inputs());
        let inputs = snapshot.inputs(&self.table).into_iter().chain(summarized.unwrap_or_default());
        Some(inputs.map(InputInfo::into_record).collect())
    }

    fn target(&self) -> Option<Attachment> {
        let target = Target { root: self.writer.snapshot().root().into(), keeps_events: true };
        (self.table == events::TABLE).then(|| Attachment::new(target))
    }
}

fn describe(schema: &Schema) -> String {
    // Files of format version 1 lack this one.
    let fields = schema.fields().iter().filter(|field| field.name() != jobs::RUN);
    let columns: Vec<_> = fields.map(|field| format!("{} {}", field.name(), field.data_type())).collect();
    columns.join(", ")
}
