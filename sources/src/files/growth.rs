//! A file's content in a form that only grows at its end as rows are added, so that its later versions begin with it.

use std::io::{ErrorKind, Read};

use arrow::array::RecordBatch;
use arrow::row::{RowConverter, SortField};
use lagline_core::{Error, Result, Scan};
use lagline_store::parquet::{ParquetFile, is_parquet};
use xxhash_rust::xxh3::xxh3_64;

use crate::format::{HEAD_BYTES, Input, is_read_failure};

const BLOCK_BYTES: usize = 256 << 10;
const BATCH_ROWS: usize = 8192;

type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// The decompressed bytes, so that compression a file does not make it a new input.
    Bytes,
    /// A JSON array of objects, without its closing bracket.
    OpenArray,
    /// Parquet is written anew as a whole, so each of its rows is hashed.
    Rows,
}

impl Form {
    pub(super) fn of(head: &[u8]) -> Self {
        let is_array = head.iter().filter(|byte| !byte.is_ascii_whitespace()).take(2).eq(b"[{");
        match (is_parquet(head), is_array) {
            (true, _) => Self::Rows,
            (_, true) => Self::OpenArray,
            _ => Self::Bytes,
        }
    }

    /// The beginning of what [`read`](Self::read) gives.
    pub(super) fn head(self, input: &Input, bytes: Vec<u8>) -> Vec<u8> {
        if self == Self::Bytes {
            return bytes;
        }
        let mut head = Vec::new();
        // The format will say what is wrong with a file that cannot be read.
        let _ = self.read(input, &mut |block| {
            head.extend(block.iter().take(HEAD_BYTES as usize - head.len()));
            if (head.len() as u64) < HEAD_BYTES { Ok(()) } else { Err(Error::other("the rest is not wanted")) }
        });
        head
    }

    pub(super) fn read(self, input: &Input, take: Take<'_>) -> Result<()> {
        match self {
            Self::Bytes => read_bytes(input, take),
            Self::Rows => read_rows(input, take),
            Self::OpenArray => {
                let mut held = Vec::new();
                read_bytes(input, &mut |block| {
                    let end = block.iter().rposition(|byte| *byte != b']' && !byte.is_ascii_whitespace());
                    let (body, ending) = block.split_at(end.map_or(0, |last| last + 1));
                    if !body.is_empty() || held.len() > BLOCK_BYTES {
                        take(&std::mem::take(&mut held)).and_then(|()| take(body))?;
                    }
                    held.extend(ending);
                    Ok(())
                })
            }
        }
    }
}

fn read_bytes(input: &Input, take: Take<'_>) -> Result<()> {
    let (mut content, mut buffer) = (input.content()?, vec![0; BLOCK_BYTES]);
    loop {
        match content.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => take(&buffer[..count])?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if is_read_failure(&error) => return Err(Error::io(input.path(), error)),
            // The compression is cut or damaged. The format will say so.
            Err(_) => return Ok(()),
        }
    }
}

fn read_rows(input: &Input, take: Take<'_>) -> Result<()> {
    let file = ParquetFile::open(input.path(), input.seekable()?)?.with_dictionaries();
    let fields = file.schema().fields().iter().map(|field| SortField::new(field.data_type().clone())).enumerate();
    let (columns, fields): (Vec<_>, Vec<_>) =
        fields.filter(|(_, field)| RowConverter::supports_fields(std::slice::from_ref(field))).unzip();
    let converter = RowConverter::new(fields)?;
    file.schema().fields().iter().try_for_each(|field| take(field.name().as_bytes()))?;
    file.row_groups(&Scan::default()).into_iter().try_for_each(|group| {
        file.read(group, &columns, BATCH_ROWS, &mut |batch: RecordBatch| {
            let rows = converter.convert_columns(batch.columns())?;
            take(&Vec::from_iter(rows.iter().flat_map(|row| xxh3_64(row.as_ref()).to_le_bytes())))
        })
    })
}
