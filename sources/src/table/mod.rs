//! Tables in CSV, JSON Lines and Parquet: as events, for [`Files`](crate::Files), and as they are, for [`Table`].

pub(crate) mod events;
mod infer;
mod plain;
pub(crate) mod text;

use arrow::array::RecordBatch;
use lagline_store::parquet::MAX_COLUMNS;
pub use plain::Table;

use crate::number::DecimalMark;

/// Rows as the file has them.
pub(crate) struct Chunk {
    pub(crate) batch: RecordBatch,
    places: Places,
    /// What the file's numbers are known to have before their fraction.
    pub(crate) mark: Option<DecimalMark>,
}

/// Where a chunk's rows are in their file.
enum Places {
    Lines(Vec<u64>),
    /// After this many rows.
    After(u64),
}

impl Chunk {
    pub(crate) fn place_of(&self, row: usize) -> String {
        self.places.of(row)
    }
}

impl Places {
    fn of(&self, row: usize) -> String {
        match self {
            Self::Lines(lines) => format!("line {}", lines[row]),
            Self::After(before) => format!("row {}", before + row as u64 + 1),
        }
    }
}
