//! Imports rows from another store. They keep their inputs and writers, so that a second import recognises them.

use arrow::array::RecordBatch;
use lagline_core::{Context, Error, Result, events};
use lagline_jobs as jobs;

use super::open_file::{FILE_BYTES, by_size};
use super::rewrite::{self, RowFilter, Rows};
use crate::log::{Change, DataFile, Group, Import, Outcome, SeenRows, Snapshot, Writer};

pub(super) fn import(writer: &mut Writer, import: &Import, context: &Context) -> Result<()> {
    for Group { table, .. } in &import.groups {
        writer.adopt(table, context)?;
    }
    import.groups.iter().try_for_each(|group| check_table(writer.snapshot(), &import.from, group))?;
    match &import.groups[..] {
        [group] if group.inputs.is_empty() => add_new_rows(writer, import, group, context),
        _ => add_inputs(writer, import, context),
    }
}

fn check_table(own: &Snapshot, other: &Snapshot, Group { table, pieces, .. }: &Group) -> Result<()> {
    let (Some(stored), Some(new)) = (own.files(table).first().copied(), pieces.first()) else { return Ok(()) };
    let columns = |snapshot, file| rewrite::read(snapshot, table, file, None).map(|(schema, _)| schema);
    if table == events::TABLE
        || (own.is_derived(table) == other.is_derived(table)
            && rewrite::have_same_columns(&*columns(own, stored)?, &*columns(other, new)?))
    {
        return Ok(());
    }
    Err(Error::input(
        own.root(),
        format!("its table `{table}` holds other rows than that of {}", other.root().display()),
    ))
}

/// Adds the rows that the table lacks, a file at a time. Another writer may be bringing the same ones.
fn add_new_rows(
    writer: &mut Writer,
    import: &Import,
    Group { table, pieces, .. }: &Group,
    context: &Context,
) -> Result<()> {
    let new_rows = |snapshot: &Snapshot, pieces: &[DataFile]| {
        let mut seen = SeenRows::of(snapshot, table);
        Vec::from_iter(pieces.iter().flat_map(|piece| seen.add(piece)))
    };
    for pieces in by_size(pieces, FILE_BYTES) {
        loop {
            writer.catch_up()?;
            let new = new_rows(writer.snapshot(), pieces);
            let Some(file) = stage(writer, import, table, &new, context)? else { break };
            let change = change(import, table, vec![file.clone()]);
            if writer.commit_all(&[change], &|now| new_rows(now, pieces) == new)? == Outcome::Committed {
                break;
            }
            writer.discard(&file)?;
        }
    }
    Ok(())
}

fn add_inputs(writer: &mut Writer, import: &Import, context: &Context) -> Result<()> {
    let mut changes = Vec::new();
    for Group { table, inputs, pieces } in &import.groups {
        let mut files = Vec::new();
        for pieces in by_size(pieces, FILE_BYTES) {
            files.extend(stage(writer, import, table, pieces, context)?);
        }
        // In this store the input owns the new files, so their pieces are dropped.
        files.iter_mut().for_each(|file| file.pieces.clear());
        changes.push(Change { inputs: inputs.clone(), ..change(import, table, files) });
    }
    rewrite::commit(writer, &changes).map(drop)
}

fn change(import: &Import, table: &str, files: Vec<DataFile>) -> Change {
    Change { table: table.into(), is_derived: import.from.is_derived(table), files, ..Change::default() }
}

fn stage(
    writer: &mut Writer,
    import: &Import,
    table: &str,
    pieces: &[DataFile],
    context: &Context,
) -> Result<Option<DataFile>> {
    let files = Vec::from_iter(import.from.whole_files(table, &Vec::from_iter(pieces)).into_iter().cloned());
    let is_wanted = |batch: &RecordBatch| jobs::mask(batch, |job| import.only_jobs.iter().any(|it| it.contains(job)));
    let filter = import.only_jobs.is_some().then_some(&is_wanted as RowFilter<'_>);
    let rows =
        Rows { from: Some(&import.from), filter, job: import.job.as_deref(), screening: Some(context), left_out: None };
    rewrite::merge(writer, table, &files, &rows)
}
