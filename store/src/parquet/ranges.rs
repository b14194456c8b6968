//! Fetches only the needed parts of a Parquet object. They go to a temporary file, as a row group can be of any size.

use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;

use parquet::file::metadata::ColumnChunkMetaData;

use super::SharedFile;
use crate::checksums::{Checksums, MAX_FOOTER_BYTES};
use crate::cloud::{Object, TAIL_BYTES};
use crate::storage::Contents;

/// A file that has at least the footer and the checksums, and the object if that has more.
pub(super) fn with_footer(contents: Contents) -> io::Result<(SharedFile, Option<Object>)> {
    let object = match contents {
        Contents::File(file) => return file.metadata().map(|metadata| (SharedFile::new(file, metadata.len()), None)),
        Contents::Object(object) => object,
    };
    let (size, tail_start) = (object.size(), object.size().saturating_sub(TAIL_BYTES));
    let tail = object.read(tail_start..size)?;
    let footer_bytes = match tail[..] {
        [.., a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])).min(MAX_FOOTER_BYTES),
        _ => 0,
    };
    let fetched_from = size.saturating_sub(footer_bytes + 8 + Checksums::TRAILER_BYTES).min(tail_start);
    let mut file = object.sparse_copy(Some(fetched_from..tail_start))?;
    file.seek(SeekFrom::Start(tail_start))?;
    file.write_all(&tail)?;
    if let Some(start) = Checksums::start(&mut file, size)? {
        file.seek(SeekFrom::Start(start))?;
        file.write_all(&object.read(start..fetched_from)?)?;
    }
    Ok((SharedFile::new(file, size), (tail_start > 0).then_some(object)))
}

pub(super) fn with_columns<'a>(
    object: &Object,
    columns: impl Iterator<Item = &'a ColumnChunkMetaData>,
) -> io::Result<SharedFile> {
    Ok(SharedFile::new(object.sparse_copy(columns.map(of_column))?, object.size()))
}

pub(super) fn of_column(column: &ColumnChunkMetaData) -> Range<u64> {
    let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset()) as u64;
    start..start.saturating_add(column.compressed_size() as u64)
}
