//! The settings with which Parquet files are written.

use std::path::Path;

use lagline_core::Error;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

const ZSTD_LEVEL: i32 = 3;
pub(crate) const ROW_GROUP_ROWS: usize = 128 << 10;
/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 32 << 20;

/// What all of lagline's Parquet files have in common.
pub fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL).unwrap_or_default()))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
}

/// Names the file in an error of the Parquet library, and keeps the operating system's own error.
pub fn failure(path: &Path) -> impl Fn(ParquetError) -> Error {
    move |error| {
        let cause = match error {
            ParquetError::External(cause) => cause.downcast().map_or_else(std::io::Error::other, |cause| *cause),
            other => std::io::Error::other(other),
        };
        Error::io(path, cause)
    }
}
