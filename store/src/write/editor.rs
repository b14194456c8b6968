//! Changes that no sink makes: commits to several tables at once, and rewrites of files.

use std::collections::BTreeSet;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::{Context, Error, Result, events};
use lagline_jobs::{self as jobs, JobId};

use super::file_schema::FileSchema;
use super::import;
use super::open_file::{FILE_BYTES, OpenFile};
use super::rewrite::{self, RowFilter, Rows};
use crate::input::InputInfo;
use crate::log::{Change, DataFile, Import, Outcome, Snapshot, Span, Writer};

/// A writer to all tables of a store. Its calls block.
#[derive(Debug)]
pub struct Editor {
    writer: Writer,
    context: Context,
}

/// New rows of a derived table.
pub(crate) struct Draft {
    table: String,
    file_schema: FileSchema,
    open: Option<OpenFile>,
    finished: Vec<DataFile>,
}

impl Draft {
    fn take(&mut self, inputs: &[InputInfo]) -> Result<Change> {
        self.finished.extend(self.open.take().map(OpenFile::finish).transpose()?);
        let (table, inputs, files) = (self.table.clone(), inputs.into(), std::mem::take(&mut self.finished));
        Ok(Change { table, is_derived: true, inputs, files, ..Change::default() })
    }
}

impl Editor {
    /// Opens or creates the store at `root`, and clears up after dead writers.
    pub fn open(root: &Path, context: &Context) -> Result<Self> {
        let mut writer = Writer::open(root, events::TABLE, context)?;
        let tables: Vec<String> = writer.snapshot().tables().map(String::from).collect();
        tables.iter().filter(|table| *table != events::TABLE).try_for_each(|table| writer.adopt(table, context))?;
        Ok(Self { writer, context: context.clone() })
    }

    /// The store as of its last commit.
    pub fn snapshot(&self) -> &Snapshot {
        self.writer.snapshot()
    }

    /// Whether it wrote `file` itself.
    pub(crate) fn has_made(&self, file: &DataFile) -> bool {
        self.writer.has_made(file)
    }

    /// Begins to add to a derived table.
    pub(crate) fn draft(&mut self, table: &str, schema: &SchemaRef) -> Result<Draft> {
        self.writer.adopt(table, &self.context)?;
        let snapshot = self.snapshot();
        if let Some(first) = snapshot.files(table).first() {
            let (stored, _) = rewrite::read(snapshot, table, first, None)?;
            if !snapshot.is_derived(table) || !rewrite::have_same_columns(&stored, schema) {
                let cause = format!("its table `{table}` holds other rows than lagline would put there");
                return Err(Error::input(snapshot.root(), cause));
            }
        }
        Ok(Draft {
            table: table.into(),
            file_schema: FileSchema::new(table, schema)?,
            open: None,
            finished: Vec::new(),
        })
    }

    /// Adds rows to `draft`.
    pub(crate) fn write(&mut self, draft: &mut Draft, batch: &RecordBatch) -> Result<()> {
        let file = match &mut draft.open {
            Some(file) => file,
            none => none.insert(OpenFile::stage(&mut self.writer, &draft.file_schema)?),
        };
        file.write(&draft.file_schema.fit(batch)?)?;
        let full = draft.open.take_if(|file| file.bytes() >= FILE_BYTES);
        draft.finished.extend(full.map(OpenFile::finish).transpose()?);
        Ok(())
    }

    /// Commits the rows of all `drafts` at one moment, as those of `inputs`. Returns false if those are stored already.
    pub(crate) fn commit(&mut self, drafts: &mut [Draft], inputs: &[InputInfo]) -> Result<bool> {
        let changes = drafts.iter_mut().map(|draft| draft.take(inputs)).collect::<Result<Vec<_>>>()?;
        Ok(rewrite::commit(&mut self.writer, &changes)? == Outcome::Committed)
    }

    /// Commits the rows of all `drafts` at one moment, or drops them if the store is not as `is_current` expects.
    pub(crate) fn commit_if(&mut self, drafts: &mut [Draft], is_current: &dyn Fn(&Snapshot) -> bool) -> Result<bool> {
        let changes = drafts.iter_mut().map(|draft| draft.take(&[])).collect::<Result<Vec<_>>>()?;
        self.commit_or_drop(&changes, is_current)
    }

    /// Takes rows from another store.
    pub(crate) fn import(&mut self, rows: &Import) -> Result<()> {
        import::import(&mut self.writer, rows, &self.context)
    }

    /// Puts one file in the place of `files`, with the rows that pass `filter`. Returns false if another writer was first.
    pub fn rewrite(&mut self, table: &str, files: &[DataFile], filter: Option<RowFilter<'_>>) -> Result<bool> {
        let whole = rewrite::merge(&mut self.writer, table, files, &Rows { filter, ..Rows::default() })?;
        let change =
            Change { table: table.into(), files: Vec::from_iter(whole), merged: files.into(), ..Change::default() };
        self.commit_or_drop(&[change], &|_| true)
    }

    /// Removes the rows of `jobs` from all tables at one moment. A file that has no others is not read.
    pub(crate) fn remove(&mut self, jobs: &BTreeSet<JobId>) -> Result<()> {
        let is_removed = |span: &Span| span.id().is_some_and(|job| jobs.contains(&job));
        let affected = |snapshot: &Snapshot, table: &str| {
            Vec::from_iter(snapshot.files(table).into_iter().filter(|file| file.jobs.iter().any(is_removed)).cloned())
        };
        let (root, is_in_use) = (self.snapshot().root().to_owned(), self.snapshot().is_in_use()?);
        let change = |table: &str| {
            let (merged, removes) = (affected(self.snapshot(), table), jobs.iter().cloned().collect());
            Change { table: table.into(), merged, removes, ..Change::default() }
        };
        let mut changes = Vec::from_iter(self.snapshot().tables().map(change));
        if changes.iter().flat_map(|change| &change.merged).any(is_in_use) {
            return Err(Error::input(
                root,
                "a writer that has stored rows of that job is still running; stop it first",
            ));
        }
        let stays = |batch: &RecordBatch| jobs::mask(batch, |job| !jobs.contains(job));
        for Change { table, merged, files, .. } in &mut changes {
            for file in merged.chunks(1).filter(|file| !file[0].jobs.iter().all(is_removed)) {
                let rows = Rows { filter: Some(&stays), ..Rows::default() };
                files.extend(rewrite::merge(&mut self.writer, table, file, &rows)?);
            }
        }
        let is_current = |now: &Snapshot| changes.iter().all(|change| affected(now, &change.table) == change.merged);
        match self.commit_or_drop(&changes, &is_current)? {
            true => Ok(()),
            false => Err(Error::input(root, "another writer changed that job meanwhile; run again")),
        }
    }

    fn commit_or_drop(&mut self, changes: &[Change], is_current: &dyn Fn(&Snapshot) -> bool) -> Result<bool> {
        let is_committed = self.writer.commit_all(changes, is_current)? == Outcome::Committed;
        if !is_committed {
            changes.iter().flat_map(|change| &change.files).try_for_each(|file| self.writer.discard(file))?;
        }
        Ok(is_committed)
    }
}
