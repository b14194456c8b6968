//! `status` events as rows of the `activity` table, and back. They need no reducing, and belong to no step.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use lagline_core::events::Kind;
use lagline_core::events::status::{Condition, Status};
use lagline_core::{Result, columns};
use lagline_jobs::JobId;

use super::row::{ActivityRow, Part};
use crate::names::{IntegerColumn, JobColumn, NameColumn, Names};

/// Which rows have `word` in `column`, if any has.
pub(super) fn rows_with(batch: &RecordBatch, column: &str, word: &str) -> Result<Option<BooleanArray>> {
    let texts = columns::texts(batch, column)?;
    let is_word = Vec::from_iter(texts.dictionary().iter().map(|text| text == Some(word)));
    let has_it = |row: usize| texts.code(row).is_some_and(|code| is_word[code]);
    let has_any = is_word.contains(&true) && (0..batch.num_rows()).any(has_it);
    Ok(has_any.then(|| BooleanArray::from(Vec::from_iter((0..batch.num_rows()).map(has_it)))))
}

/// The columns that events and activity share, for each row.
fn shared(batch: &RecordBatch, names: &mut Names) -> Result<Vec<ActivityRow>> {
    let (text, integer) = (|column| NameColumn::new(batch, column), |column| IntegerColumn::new(batch, column));
    let (mut job, mut texts) = (JobColumn::new(batch)?, [text("name")?, text("host")?, text("detail")?]);
    let integers = [integer("rank")?, integer("world_size")?, integer("start_ns")?];
    let row = |row| {
        let ((job, job_run), texts) = (job.get(row, names), texts.each_mut().map(|column| column.get(row, names)));
        let ([name, host, detail], job) = (texts.map(|text| names.shared(text)), names.shared(job));
        let ([rank, world_size, start_ns], part) = (integers.each_ref().map(|it| it.get(row)), Part::Status.as_str());
        ActivityRow { job, job_run, rank, part, name, detail, host, world_size, start_ns, ..ActivityRow::default() }
    };
    Ok((0..batch.num_rows()).map(row).collect())
}

/// Takes the statuses out of a batch of events.
pub(super) fn take(events: &mut RecordBatch) -> Result<Vec<ActivityRow>> {
    let Some(is_status) = rows_with(events, "kind", Kind::Status.as_str())? else { return Ok(Vec::new()) };
    let statuses = filter_record_batch(events, &is_status)?;
    *events = filter_record_batch(events, &not(&is_status)?)?;
    let maps = statuses.column_by_name("attrs").and_then(|column| column.as_map_opt());
    let detail = |row: usize| {
        let entries = maps.filter(|maps| maps.is_valid(row))?.value(row);
        let [keys, values] = [0, 1].map(|column| entries.column(column).as_string_opt::<i32>());
        let mut status = Status::default();
        std::iter::zip(keys?, values?).filter_map(|(key, value)| key.zip(value)).for_each(|it| status.set(it.0, it.1));
        serde_json::to_string(&BTreeMap::from_iter(status.attrs())).ok()
    };
    let rows = shared(&statuses, &mut Names::default())?.into_iter().enumerate();
    Ok(rows.map(|(place, row)| ActivityRow { detail: detail(place).map(Into::into), ..row }).collect())
}

/// The statuses in a batch of activity. Those of an unknown condition are passed over.
pub(crate) fn read(activity: &RecordBatch) -> Result<Vec<(JobId, Status)>> {
    let Some(is_status) = rows_with(activity, "part", Part::Status.as_str())? else { return Ok(Vec::new()) };
    let (rows, mut names) = (filter_record_batch(activity, &is_status)?, Names::default());
    let status = |row: ActivityRow| {
        let mut status = Status::new(Condition::parse(&row.name?)?);
        (status.rank, status.host) = (row.rank, row.host.map(|host| host.to_string()));
        (status.world_size, status.time_ns) = (row.world_size, row.start_ns);
        let attrs = row.detail.and_then(|json| serde_json::from_str::<BTreeMap<String, String>>(&json).ok());
        attrs.iter().flatten().for_each(|(name, value)| status.set(name, value));
        let job = row.job.map(|job| names.intern(&job));
        Some((names.job((job, row.job_run)), status))
    };
    Ok(shared(&rows, &mut Names::default())?.into_iter().filter_map(status).collect())
}
