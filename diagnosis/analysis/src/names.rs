//! Strings as small numbers, and columns that may be missing.

use arrow::array::{Array, Int64Array, RecordBatch};
use arrow::util::bit_iterator::BitIndexIterator;
use lagline_core::Result;
use lagline_core::columns::{self, Texts};
use lagline_jobs::{self as jobs, FIRST_RUN, JobId};

use crate::table::Text;
use crate::vocabulary::{Meaning, Vocabulary};

/// What a job is called when its events do not say.
pub(crate) const UNNAMED_JOB: &str = "job";

/// A job's name and run.
pub type JobKey = (Option<Name>, i64);

/// A string in [`Names`]. The numbers follow the order of arrival, so results must never be sorted by them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Name(u32);

impl Name {
    /// What the pieces of a backward pass are called, where operators are the work.
    pub(crate) const BACKWARD: Self = Self(0);
}

/// Strings, each with a number.
#[derive(Clone)]
pub struct Names {
    known: foldhash::HashMap<Text, Name>,
    entries: Vec<(Text, Meaning)>,
    pub(crate) vocabulary: Vocabulary,
}

impl Default for Names {
    fn default() -> Self {
        Self::new(Vocabulary::default())
    }
}

impl Names {
    pub(crate) fn new(vocabulary: Vocabulary) -> Self {
        let mut names = Self { known: Default::default(), entries: Vec::new(), vocabulary };
        names.intern("backward");
        names
    }

    /// The number of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> Name {
        if let Some(&name) = self.known.get(text) {
            return name;
        }
        let (name, text) = (Name(self.entries.len() as u32), Text::from(text));
        self.known.insert(text.clone(), name);
        self.entries.push((text.clone(), self.vocabulary.meaning(&text)));
        name
    }

    /// The number of `text`, if it has one.
    pub fn find(&self, text: &str) -> Option<Name> {
        self.known.get(text).copied()
    }

    /// The string with this number.
    pub fn text(&self, name: Name) -> &Text {
        &self.entries[name.0 as usize].0
    }

    pub(crate) fn shared(&self, name: Option<Name>) -> Option<Text> {
        name.map(|name| self.text(name).clone())
    }

    /// The job that a key stands for.
    pub fn job(&self, (name, run): JobKey) -> JobId {
        JobId::new(name.map_or(UNNAMED_JOB, |name| self.text(name)), run)
    }

    pub(crate) fn meaning(&self, name: Name) -> Meaning {
        self.entries[name.0 as usize].1
    }
}

/// A string column whose values are interned once for each dictionary entry. A missing column is all nulls.
pub struct NameColumn {
    texts: Option<Texts>,
    interned: Vec<Option<Name>>,
    has_nulls: bool,
}

impl NameColumn {
    /// Fails if the column holds no text.
    pub fn new(batch: &RecordBatch, column: &str) -> Result<Self> {
        let texts = batch.column_by_name(column).map(|_| columns::texts(batch, column)).transpose()?;
        let interned = vec![None; texts.as_ref().map_or(0, |texts| texts.dictionary().len())];
        Ok(Self { texts, interned, has_nulls: batch.column_by_name(column).is_some_and(|it| it.null_count() > 0) })
    }

    /// If so, all rows have the same value.
    pub(crate) fn is_constant(&self) -> bool {
        self.interned.len() <= 1 && !self.has_nulls
    }

    /// The value in `row`.
    #[inline]
    pub fn get(&mut self, row: usize, names: &mut Names) -> Option<Name> {
        let texts = self.texts.as_ref()?;
        let code = texts.code(row)?;
        Some(*self.interned[code].get_or_insert_with(|| names.intern(texts.dictionary().value(code))))
    }
}

/// The two columns that say which job a row is of.
pub struct JobColumn(NameColumn, IntegerColumn);

impl JobColumn {
    /// Their names.
    pub const NAMES: [&str; 2] = [jobs::NAME, jobs::RUN];

    /// Fails if they have other types than in events.
    pub fn new(batch: &RecordBatch) -> Result<Self> {
        Ok(Self(NameColumn::new(batch, jobs::NAME)?, IntegerColumn::new(batch, jobs::RUN)?))
    }

    /// The job of `row`.
    #[inline]
    pub fn get(&mut self, row: usize, names: &mut Names) -> JobKey {
        (self.0.get(row, names), self.1.get(row).unwrap_or(FIRST_RUN))
    }
}

/// An integer column. A missing column is all nulls.
pub struct IntegerColumn(Option<Int64Array>);

impl IntegerColumn {
    /// Fails if the column holds no integers.
    pub fn new(batch: &RecordBatch, column: &str) -> Result<Self> {
        Ok(Self(batch.column_by_name(column).map(|_| columns::integers(batch, column)).transpose()?))
    }

    /// The value in `row`.
    #[inline]
    pub fn get(&self, row: usize) -> Option<i64> {
        self.0.as_ref().filter(|values| values.is_valid(row)).map(|values| values.value(row))
    }

    /// Joins the values of those rows that have one.
    #[inline]
    pub(crate) fn reduce(&self, rows: std::ops::Range<usize>, join: impl Fn(i64, i64) -> i64) -> Option<i64> {
        let column = self.0.as_ref()?;
        let values = &column.values()[rows.clone()];
        match column.nulls() {
            None => values.iter().copied().reduce(join),
            Some(nulls) => BitIndexIterator::new(nulls.validity(), nulls.offset() + rows.start, rows.len())
                .map(|row| values[row])
                .reduce(join),
        }
    }
}
