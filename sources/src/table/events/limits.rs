//! How many different things a table may name. What reads its events keeps some memory for each.

use std::path::Path;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Int32Type;
use foldhash::HashSet;
use lagline_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

const MAX_JOBS: usize = 10_000;
const MAX_NAMES: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 256 << 20;

pub(super) fn check_jobs(count: usize, path: &Path) -> Result<()> {
    if count > MAX_JOBS { Err(Error::input(path, format!("it has more than {MAX_JOBS} jobs"))) } else { Ok(()) }
}

/// The distinct values of a table's text columns so far.
#[derive(Default)]
pub(super) struct Names {
    hashes: HashSet<u64>,
    bytes: usize,
}

impl Names {
    pub(super) fn add(&mut self, events: &RecordBatch, path: &Path) -> Result<()> {
        for texts in events.columns().iter().filter_map(|column| column.as_any_dictionary_opt()) {
            let (values, keys) = (texts.values().as_string::<i32>(), texts.keys().as_primitive::<Int32Type>());
            // A batch of a Parquet file has the dictionary of its whole row group, which can be far longer.
            let used: HashSet<usize> = match values.len() <= keys.len() {
                true => (0..values.len()).collect(),
                false => keys.iter().flatten().map(|key| key as usize).collect(),
            };
            for name in used.into_iter().map(|key| values.value(key)) {
                self.bytes += if self.hashes.insert(xxh3_64(name.as_bytes())) { name.len() } else { 0 };
            }
        }
        if self.hashes.len() > MAX_NAMES || self.bytes > MAX_NAME_BYTES {
            let cause = format!("it has more than {MAX_NAMES} distinct names, or {} MiB of them", MAX_NAME_BYTES >> 20);
            return Err(Error::input(path, cause));
        }
        Ok(())
    }
}
