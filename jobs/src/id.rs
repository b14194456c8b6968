//! A job's identity: its name, and which run of that name it is.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use lagline_core::columns::{self, Texts};
use lagline_core::{Result, events};
use serde::{Deserialize, Serialize};

use crate::assign::numbering::natural_parts;

/// The column with a job's name.
pub const NAME: &str = "job";
/// The column that tells the runs of one name apart.
pub const RUN: &str = "job_run";
/// Also the run of rows and records that give none.
pub const FIRST_RUN: i64 = events::FIRST_RUN;

/// [`FIRST_RUN`], for serde.
pub fn first_run() -> i64 {
    FIRST_RUN
}

/// One run. It is shown as its name, and from the second run on as `name#2`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobId {
    /// What people call it.
    pub name: String,
    /// Which run of that name it is.
    pub run: i64,
}

impl JobId {
    /// That run of `name`.
    pub fn new(name: impl Into<String>, run: i64) -> Self {
        Self { name: name.into(), run }
    }

    /// Whether a user means it by `text`. A name alone means all its runs, and `name#1` the first.
    pub fn is_called(&self, text: &str) -> bool {
        let rest = text.strip_prefix(&self.name);
        rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('#') == Some(&self.run.to_string()))
    }

    /// The SQL condition that its rows meet.
    pub fn condition(&self) -> String {
        format!("{NAME} = '{}' AND {RUN} = {}", self.name.replace('\'', "''"), self.run)
    }
}

/// `run-9` comes before `run-10`.
impl Ord for JobId {
    fn cmp(&self, other: &Self) -> Ordering {
        natural_parts(&self.name).cmp(natural_parts(&other.name)).then(self.run.cmp(&other.run))
    }
}

impl PartialOrd for JobId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.run == FIRST_RUN { f.write_str(&self.name) } else { write!(f, "{}#{}", self.name, self.run) }
    }
}

/// The jobs among `known` that a user means by `wanted`. If there is none, the message lists the others.
pub fn choose(known: BTreeSet<JobId>, wanted: &str) -> Result<BTreeSet<JobId>, String> {
    // A name can itself look like `train#2`.
    let is_name = known.iter().any(|job| job.name == wanted);
    let is_meant = |job: &JobId| if is_name { job.name == wanted } else { job.is_called(wanted) };
    let (chosen, others): (BTreeSet<_>, BTreeSet<_>) = known.into_iter().partition(is_meant);
    match (chosen.is_empty(), others.is_empty()) {
        (false, _) => Ok(chosen),
        (true, true) => Err(format!("there is no job `{wanted}`")),
        (true, false) => Err(format!("there is no job `{wanted}`, only {}", listed(&others))),
    }
}

/// The first few, for a message.
pub fn listed(jobs: &BTreeSet<JobId>) -> String {
    const MAX_LISTED: usize = 10;
    let more = (jobs.len() > MAX_LISTED).then(|| format!("{} more", jobs.len() - MAX_LISTED));
    match &Vec::from_iter(jobs.iter().take(MAX_LISTED).map(|job| format!("`{job}`")).chain(more))[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        all => all.concat(),
    }
}

/// The names that the jobs [called](JobId::is_called) `wanted` can have.
pub fn names_called(wanted: &str) -> impl Iterator<Item = &str> {
    std::iter::once(wanted).chain(wanted.rsplit_once('#').map(|(name, _)| name))
}

/// Consecutive rows of one job.
#[derive(Clone, Debug)]
pub struct Segment {
    /// `None` where the rows name no job.
    pub name: Option<String>,
    /// Their run.
    pub run: i64,
    /// Where they lie in their batch.
    pub rows: Range<usize>,
}

impl Segment {
    /// Its job, with an empty name where the rows give none.
    pub fn job(&self) -> JobId {
        JobId::new(self.name.as_deref().unwrap_or_default(), self.run)
    }
}

/// Cuts a batch wherever the job changes. Either column may be missing.
pub fn segments(batch: &RecordBatch) -> Result<Vec<Segment>> {
    let names = batch.column_by_name(NAME).map(|_| columns::texts(batch, NAME)).transpose()?;
    let runs = batch.column_by_name(RUN).map(|_| columns::integers(batch, RUN)).transpose()?;
    let code = |row| names.as_ref().and_then(|names: &Texts| names.code(row));
    let run = |row| runs.as_ref().filter(|runs| runs.is_valid(row)).map_or(FIRST_RUN, |runs| runs.value(row));
    let (mut segments, mut start) = (Vec::new(), 0);
    while start < batch.num_rows() {
        let key = (code(start), run(start));
        let end = (start..batch.num_rows()).find(|&row| (code(row), run(row)) != key).unwrap_or(batch.num_rows());
        let name = names.as_ref().and_then(|names| names.get(start)).map(String::from);
        segments.push(Segment { name, run: key.1, rows: start..end });
        start = end;
    }
    Ok(segments)
}

/// The rows of the jobs that are wanted.
pub fn filter(batch: &RecordBatch, is_wanted: impl Fn(&JobId) -> bool) -> Result<RecordBatch> {
    Ok(filter_record_batch(batch, &mask(batch, is_wanted)?)?)
}

/// Which rows are of the jobs that are wanted.
pub fn mask(batch: &RecordBatch, is_wanted: impl Fn(&JobId) -> bool) -> Result<BooleanArray> {
    let mut mask = Vec::with_capacity(batch.num_rows());
    segments(batch)?.iter().for_each(|segment| mask.resize(segment.rows.end, is_wanted(&segment.job())));
    Ok(mask.into())
}

/// The same rows, each segment with the run that `number` gives it. A batch without the column stays as it is.
pub fn renumber(batch: RecordBatch, mut number: impl FnMut(&Segment) -> Result<i64>) -> Result<RecordBatch> {
    let Ok(place) = batch.schema_ref().index_of(RUN) else { return Ok(batch) };
    let mut runs = Vec::with_capacity(batch.num_rows());
    for segment in segments(&batch)? {
        runs.resize(segment.rows.end, number(&segment)?);
    }
    let (schema, mut arrays, _) = batch.into_parts();
    arrays[place] = Arc::new(Int64Array::from(runs));
    Ok(RecordBatch::try_new(schema, arrays)?)
}

/// The columns of a table that was written before runs were numbered, with theirs added.
pub fn with_run_column(schema: &Schema) -> SchemaRef {
    let is_missing = schema.column_with_name(RUN).is_none();
    let run = is_missing.then(|| Arc::new(Field::new(RUN, DataType::Int64, true)));
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().cloned().chain(run))))
}

/// The same for its rows.
pub fn with_runs(batch: RecordBatch) -> Result<RecordBatch> {
    let (schema, mut arrays, rows) = batch.into_parts();
    let schema = with_run_column(&schema);
    arrays.extend(schema.fields()[arrays.len()..].iter().map(|field| default_column(field, rows)));
    Ok(RecordBatch::try_new(schema, arrays)?)
}

/// What stands for a column that some rows lack: the first run, or else nulls.
pub fn default_column(field: &Field, rows: usize) -> ArrayRef {
    match field.name() == RUN && *field.data_type() == DataType::Int64 {
        true => Arc::new(Int64Array::from_value(FIRST_RUN, rows)),
        false => new_null_array(field.data_type(), rows),
    }
}

#[cfg(test)]
mod tests {
    use super::JobId;

    #[test]
    fn a_name_means_all_its_runs_and_a_number_one() {
        let called = |run| ["a", "a#1", "a#2", "a#", "a#22", "ab"].map(|text| JobId::new("a", run).is_called(text));
        assert_eq!(called(1), [true, true, false, false, false, false]);
        assert_eq!(called(2), [true, false, true, false, false, false]);
        assert_eq!(JobId::new("it's", 2).condition(), "job = 'it''s' AND job_run = 2");
    }
}
