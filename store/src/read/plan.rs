//! Which of a store's files to read, in which order, and what is complete after each.

use std::collections::BTreeMap;

use lagline_core::{Message, Scan, Watermark};

use crate::log::{DataFile, Snapshot, Span};

/// What to read of one file.
pub(super) struct FileRead<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) file: &'a DataFile,
    /// How many of its first rows are left out.
    pub(super) skipped_rows: u64,
    /// The rows from this one on are left out too.
    pub(super) end_row: u64,
    /// What follows its rows.
    pub(super) after: Vec<Message>,
}

impl<'a> FileRead<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, file: &'a DataFile) -> Self {
        Self { snapshot, file, skipped_rows: 0, end_row: file.rows, after: Vec::new() }
    }
}

/// Puts each compacted file in the place of its pieces, if all of those are there.
fn whole_files<'a>(pieces: Vec<(&'a Snapshot, &'a DataFile)>, table: &str) -> Vec<(&'a Snapshot, &'a DataFile)> {
    let mut files = Vec::new();
    for run in pieces.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        let (snapshot, pieces) = (run[0].0, Vec::from_iter(run.iter().map(|(_, piece)| *piece)));
        files.extend(snapshot.whole_files(table, &pieces).into_iter().map(|file| (snapshot, file)));
    }
    files
}

/// The files that can hold a wanted row, by job, then by rank, and then as given. `job` overrides their own.
///
/// The files of a derived table stay in their order, as later rows can depend on earlier ones.
pub(super) fn reads<'a>(
    files: impl Iterator<Item = (&'a Snapshot, &'a DataFile)>,
    table: &str,
    scan: &Scan,
    job: Option<&'a str>,
) -> Vec<FileRead<'a>> {
    let job_of = |span: &'a Span| job.or(span.job.as_deref());
    let is_wanted = |span: &'a Span| {
        let admits =
            |column, range: Option<(i64, i64)>| range.is_none_or(|(low, high)| scan.admits_range(column, low, high));
        job_of(span).is_none_or(|job| scan.admits("job", job))
            && admits("rank", span.ranks)
            && admits("step", span.steps)
    };
    let files = whole_files(files.collect(), table).into_iter().filter(|(_, file)| file.jobs.iter().any(is_wanted));
    let mut reads: Vec<FileRead<'a>> = files.map(|(snapshot, file)| FileRead::new(snapshot, file)).collect();
    reads.sort_by_key(|read| {
        let first = read.file.jobs.first().filter(|_| !read.snapshot.is_derived(table));
        first.map(|span| (job_of(span), span.ranks.map(|(low, _)| low)))
    });

    // The last read of each job, and of each rank that some file has to itself: other ranks may not exist at all.
    let (mut jobs, mut ranks) = (BTreeMap::new(), BTreeMap::new());
    for (index, read) in reads.iter().enumerate() {
        for span in read.file.as_pieces().iter().flat_map(|piece| &piece.jobs) {
            // Rows without a job get no watermarks: the table may have no such column.
            let Some(job) = job_of(span) else { continue };
            jobs.insert(job, index);
            match span.ranks {
                Some((low, high)) if low == high => drop(ranks.insert((job, low), index)),
                Some((low, high)) if low < high => {
                    ranks.range_mut((job, low)..=(job, high)).for_each(|(_, last)| *last = index)
                }
                _ => {}
            }
        }
    }
    let complete = |job: &str| Watermark::complete().within("job", job);
    let of_ranks = ranks.into_iter().map(|((job, rank), index)| (index, complete(job).within("rank", rank)));
    for (index, watermark) in of_ranks.chain(jobs.into_iter().map(|(job, index)| (index, complete(job)))) {
        reads[index].after.push(Message::Watermark(watermark));
    }
    reads
}
