//! A Parquet file whose row groups can be read on several threads at once.

mod claims;
mod ranges;
mod thrift;
mod writing;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use lagline_core::blocking::Put;
use lagline_core::{Error, Result, Scan, columns, lock};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;

pub(crate) use self::writing::ROW_GROUP_ROWS;
pub use self::writing::{failure, properties};
use crate::checksums::Checksums;
use crate::cloud::Object;
use crate::log::Located;
use crate::storage::Contents;
use crate::{checksums, layout};

/// The most columns that a table may have.
pub const MAX_COLUMNS: usize = 4096;
/// A file up to this size is checked whole when it is opened, unless that means fetching more of it.
const CHECKED_WHOLE_BYTES: u64 = 1 << 20;

/// Whether a file that begins with these bytes is Parquet.
pub fn is_parquet(head: &[u8]) -> bool {
    // The first page's header follows, which is no text.
    head.starts_with(b"PAR1") && head.get(4).is_none_or(|byte| !byte.is_ascii_graphic())
}

/// An open file. The sizes that it claims are checked before memory is reserved for them.
#[derive(Clone)]
pub struct ParquetFile {
    path: PathBuf,
    /// Of an object, only the footer.
    file: SharedFile,
    /// Where the columns are to be fetched from.
    object: Option<Object>,
    metadata: ArrowReaderMetadata,
    /// Those of a store's file.
    checksums: Option<Arc<Checksums>>,
}

/// One row group of a file.
#[derive(Clone, Copy)]
pub struct RowGroup {
    index: usize,
    /// The rows of the groups before it.
    pub rows_before: u64,
    /// Its own rows.
    pub rows: u64,
}

impl ParquetFile {
    /// Reads the footer. A file of a newer store is refused.
    pub fn open(path: &Path, contents: Contents) -> Result<Self> {
        let (mut file, object) = ranges::with_footer(contents).map_err(|cause| Error::io(path, cause))?;
        let size = file.size;
        let checksums = Checksums::read(path, &mut file, size)?.map(Arc::new);
        if let Some(checksums) = checksums.as_ref().filter(|_| object.is_none() && size <= CHECKED_WHOLE_BYTES) {
            checksums.check(path, &mut file, 0..size)?;
        }
        claims::check_footer(&file).map_err(|cause| Error::input(path, cause))?;
        let metadata = decode(path, || ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()))?;
        claims::check_rows(metadata.metadata(), size).map_err(|cause| Error::input(path, cause))?;
        let pairs = metadata.metadata().file_metadata().key_value_metadata();
        if let Some(pair) = pairs.into_iter().flatten().find(|pair| pair.key == layout::VERSION_KEY) {
            let version = pair.value.as_ref().and_then(|version| version.parse().ok());
            layout::check_version(path, version.ok_or_else(|| Error::input(path, "its format version is no number"))?)?;
        }
        Ok(Self { path: path.into(), file, object, metadata, checksums })
    }

    /// Opens a store's file, which has to be the one that was committed.
    pub(crate) fn committed(Located { path, file, all_rows, checksum, .. }: Located<Contents>) -> Result<Self> {
        let file = Self::open(&path, file)?;
        if file.rows() != all_rows {
            return Err(Error::input(path, format!("it has {} rows, but was committed with {all_rows}", file.rows())));
        }
        checksums::check_checksum(&path, checksum.as_deref(), file.checksums.as_deref().map(Checksums::of_file))?;
        Ok(file)
    }

    /// Reads strings as dictionaries, which is how the file has them as a rule.
    pub fn with_dictionaries(mut self) -> Self {
        let fields = self.schema().fields().iter().map(|field| match field.data_type() {
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                field.as_ref().clone().with_data_type(columns::text_type()).into()
            }
            _ => field.clone(),
        });
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<FieldRef>>())));
        self.metadata =
            ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options).unwrap_or(self.metadata);
        self
    }

    /// Where it lies.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its columns.
    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// How many rows it has.
    pub fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().unsigned_abs()
    }

    /// The row groups that can hold a row that `scan` wants, by the ranges of their integer columns.
    pub fn row_groups(&self, scan: &Scan) -> Vec<RowGroup> {
        let (mut wanted, mut rows_before) = (Vec::new(), 0_u64);
        for (index, group) in self.metadata.metadata().row_groups().iter().enumerate() {
            if group.columns().iter().all(|column| self.admits(scan, column)) {
                wanted.push(RowGroup { index, rows_before, rows: group.num_rows().unsigned_abs() });
            }
            rows_before = rows_before.saturating_add(group.num_rows().unsigned_abs());
        }
        wanted
    }

    /// Reads the columns at these places in the schema. They come in the schema's order, `rows` at a time at most.
    pub fn read(&self, group: RowGroup, columns: &[usize], rows: usize, put: Put<'_, RecordBatch>) -> Result<()> {
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        let leaves = self.metadata.metadata().row_group(group.index).columns().iter().enumerate();
        let wanted = leaves.filter(|(leaf, _)| mask.leaf_included(*leaf)).map(|(_, column)| column);
        let mut file = match &self.object {
            Some(object) => {
                ranges::with_columns(object, wanted.clone()).map_err(|cause| Error::io(&self.path, cause))?
            }
            None => self.file.clone(),
        };
        if let Some(checksums) = &self.checksums {
            wanted.clone().try_for_each(|column| checksums.check(&self.path, &mut file, ranges::of_column(column)))?;
        }
        let rows = rows.min(claims::batch_rows(&file, wanted).map_err(|cause| Error::input(&self.path, cause))?);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone())
            .with_projection(mask)
            .with_row_groups(vec![group.index])
            .with_batch_size(rows);
        let mut reader = decode(&self.path, || builder.build())?;
        while let Some(batch) = decode(&self.path, || reader.next().transpose())? {
            put(batch)?;
        }
        Ok(())
    }

    fn admits(&self, scan: &Scan, column: &ColumnChunkMetaData) -> bool {
        let [name] = column.column_path().parts() else { return true };
        let is_integer = self.schema().field_with_name(name).is_ok_and(|field| field.data_type().is_signed_integer());
        let range = match column.statistics().filter(|_| is_integer) {
            Some(Statistics::Int64(values)) => values.min_opt().copied().zip(values.max_opt().copied()),
            Some(Statistics::Int32(values)) => {
                values.min_opt().zip(values.max_opt()).map(|(low, high)| (i64::from(*low), i64::from(*high)))
            }
            _ => None,
        };
        range.is_none_or(|(low, high)| scan.admits_range(name, low, high))
    }
}

/// The library panics on some damaged files, and one of those must not stop the other files.
fn decode<T, E: std::fmt::Display>(path: &Path, work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|cause| Error::input(path, claims::damaged(cause))),
        Err(_) => Err(Error::input(path, "damaged Parquet")),
    }
}

/// Copies of a `File` share one cursor, so each of these keeps its own.
#[derive(Clone)]
struct SharedFile {
    file: Arc<Mutex<File>>,
    size: u64,
    position: u64,
}

impl SharedFile {
    fn new(file: File, size: u64) -> Self {
        Self { file: Arc::new(Mutex::new(file)), size, position: 0 }
    }
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(self.position))?;
        let count = file.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for SharedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => self.size.saturating_add_signed(offset),
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Self { position, ..self.clone() }))
    }

    fn get_bytes(&self, position: u64, length: usize) -> Result<Bytes, ParquetError> {
        if position.saturating_add(length as u64) > self.size {
            return Err(ParquetError::EOF("a page ends after the file does".into()));
        }
        let mut bytes = vec![0; length];
        Self { position, ..self.clone() }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
