//! Reads a share of a table, for a cluster whose tasks divide one list of files.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lagline_core::{Context, Scan, Source, blocking};

use super::reader::Reader;
use super::{Store, plan};
use crate::log::{DataFile, Snapshot};

impl Store {
    /// The files of `table` that can hold a wanted row, in the order in which they are read.
    pub fn wanted_files<'a>(snapshot: &'a Snapshot, table: &str, scan: &Scan) -> Vec<&'a DataFile> {
        let files = snapshot.files(table).into_iter().map(|file| (snapshot, file));
        plan::reads(files, table, scan, None).into_iter().map(|read| read.file).collect()
    }

    /// These rows of these files, which may be of an earlier commit than `snapshot`. Its watermarks are of them alone.
    pub fn share(
        snapshot: Arc<Snapshot>,
        table: String,
        files: Vec<(DataFile, Range<u64>)>,
        schema: SchemaRef,
        context: &Context,
    ) -> Box<dyn Source> {
        blocking::source(schema, context, move |request, put| {
            let rows: HashMap<_, _> = files.iter().map(|(file, rows)| (&file.name, rows)).collect();
            let mut reads = plan::reads(files.iter().map(|(file, _)| (&*snapshot, file)), &table, &request.scan, None);
            for read in &mut reads {
                Range { start: read.skipped_rows, end: read.end_row } = rows[&read.file.name].clone();
            }
            Reader { table: &table, request, job: None }.read(reads, put)
        })
    }
}
