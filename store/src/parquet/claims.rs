//! Checks the sizes that a Parquet file claims, before the library reserves memory for them.

use std::io::{BufReader, Read};

use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::reader::ChunkReader;

use super::{MAX_COLUMNS, SharedFile, thrift};
use crate::checksums::MAX_FOOTER_BYTES;

const MAX_NESTING: usize = 64;
/// For the largest pages of all the columns that are read together, unpacked.
const MAX_PAGE_BYTES: u64 = 512 << 20;
/// A column of one repeated value takes a few bytes for thousands of rows.
const MAX_ROWS_PER_BYTE: u64 = 10_000;
const ROW_ALLOWANCE: u64 = 1 << 24;
const BATCH_BYTES: u64 = 64 << 20;
const PAGE_HEADER_BYTES: usize = 256;

// Where the format has these numbers, by the ids of their fields.
const CHILDREN: &[i64] = &[2, 5];
const UNPACKED_SIZE: &[i64] = &[2];
const STORED_SIZE: &[i64] = &[3];
const DICTIONARY_VALUES: &[i64] = &[7, 1];

pub(super) fn damaged(cause: impl std::fmt::Display) -> String {
    format!("cut or damaged Parquet ({cause})")
}

pub(super) fn check_footer(file: &SharedFile) -> Result<(), String> {
    let end = file.size.saturating_sub(8);
    let tail = file.get_bytes(end, 8).map_err(|_| damaged("it has no footer"))?;
    let length = match tail[..] {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        _ => return Err(damaged("it has no footer")),
    };
    let start = end.checked_sub(length).ok_or_else(|| damaged("its footer is longer than the file"))?;
    if length > MAX_FOOTER_BYTES {
        return Err(format!("its footer is longer than {} MiB", MAX_FOOTER_BYTES >> 20));
    }
    // The schema is a tree, listed depth first. This has how many children each open node still awaits.
    let (mut open, mut nesting, mut max_children) = (Vec::<i64>::new(), 0, 0);
    let mut follow_schema = |path: &[i64], value: i64| match path {
        CHILDREN => {
            open.push(value);
            (nesting, max_children) = (nesting.max(open.len()), max_children.max(value.unsigned_abs()));
        }
        // Each node but the root has a repetition, before its number of children.
        [2, 3] => {
            while open.pop_if(|awaited| *awaited <= 0).is_some() {}
            open.last_mut().into_iter().for_each(|awaited| *awaited -= 1);
        }
        _ => {}
    };
    thrift::walk(&file.get_bytes(start, length as usize).map_err(damaged)?[..], &mut follow_schema).map_err(damaged)?;
    match (max_children > MAX_COLUMNS as u64, nesting > MAX_NESTING) {
        (true, _) => Err(format!("more than {MAX_COLUMNS} columns")),
        (_, true) => Err(format!("its columns are nested more than {MAX_NESTING} levels deep")),
        _ => Ok(()),
    }
}

pub(super) fn check_rows(metadata: &ParquetMetaData, size: u64) -> Result<(), String> {
    let groups = metadata.row_groups().iter();
    let rows = groups.fold(0, |sum: u64, group| sum.saturating_add(group.num_rows() as u64));
    if rows > ROW_ALLOWANCE.max(size.saturating_mul(MAX_ROWS_PER_BYTE)) {
        return Err(format!("it claims {rows} rows in {size} bytes, which is more than {MAX_ROWS_PER_BYTE} a byte"));
    }
    if u64::try_from(metadata.file_metadata().num_rows()).is_ok_and(|total| total == rows || total == 0) {
        Ok(())
    } else {
        Err(damaged("its row groups do not add up to its rows"))
    }
}

/// How many rows of these columns make a batch of bounded size, if their pages are within the limits.
pub(super) fn batch_rows<'a>(
    file: &SharedFile,
    columns: impl Iterator<Item = &'a ColumnChunkMetaData>,
) -> Result<usize, String> {
    let (mut page_bytes, mut row_bytes) = (0_u64, 1_u64);
    for column in columns {
        let pages = Pages::of(file, column)?;
        page_bytes = page_bytes.saturating_add(pages.largest).saturating_add(pages.dictionary);
        row_bytes = row_bytes.saturating_add(pages.value_bytes.max(8));
    }
    if page_bytes > MAX_PAGE_BYTES {
        return Err(format!("its pages unpack to more than {} MiB at once", MAX_PAGE_BYTES >> 20));
    }
    Ok((BATCH_BYTES / row_bytes).max(1) as usize)
}

/// The unpacked sizes in one column of a row group.
#[derive(Default)]
struct Pages {
    largest: u64,
    dictionary: u64,
    /// The mean size of a value.
    value_bytes: u64,
}

impl Pages {
    fn of(file: &SharedFile, column: &ColumnChunkMetaData) -> Result<Self, String> {
        let mut position = column.dictionary_page_offset().unwrap_or(column.data_page_offset()) as u64;
        let end = position.checked_add(column.compressed_size() as u64).filter(|end| *end <= file.size);
        let end = end.ok_or_else(|| damaged("a column ends after the file does"))?;
        let (mut pages, mut total) = (Self::default(), 0_u64);
        while position < end {
            let reader = BufReader::with_capacity(PAGE_HEADER_BYTES, SharedFile { position, ..file.clone() });
            let (mut header, mut unpacked, mut stored, mut values) = (reader.take(end - position), 0, 0, None);
            let mut note = |path: &[i64], value: i64| match path {
                UNPACKED_SIZE => unpacked = value as u64,
                STORED_SIZE => stored = value as u64,
                DICTIONARY_VALUES => values = Some(value as u64),
                _ => {}
            };
            thrift::walk(&mut header, &mut note).map_err(damaged)?;
            let rest = header.limit().checked_sub(stored).ok_or_else(|| damaged("a page ends after its column"))?;
            let size = unpacked.max(stored);
            match values {
                Some(values) if values > size.max(2) => return Err(damaged("a dictionary has more values than bytes")),
                Some(values) => {
                    pages.dictionary = pages.dictionary.saturating_add(size);
                    pages.value_bytes = size / values.max(1);
                }
                None => (pages.largest, total) = (pages.largest.max(size), total.saturating_add(size)),
            }
            position = end - rest;
        }
        pages.value_bytes = pages.value_bytes.max(total / column.num_values().max(1) as u64);
        Ok(pages)
    }
}
