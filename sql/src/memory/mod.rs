//! Keeps a query within the memory that there is.

mod available;
mod pool;
mod sorting;
mod windows;

use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use lagline_core::arrow::array::RecordBatch;
use lagline_core::{Error, Result};

use self::available::available;
pub(crate) use self::pool::pool;
pub(crate) use self::sorting::WeighTextKeys;
pub(crate) use self::windows::WeighWindows;
use crate::Rows;

/// Small queries are tried even where the machine says that it has nothing left.
const MIN_LIMIT_BYTES: usize = 32 << 20;

/// The memory limit where the user gives none. The rest is for the readers, the result, and what DataFusion does not count.
pub fn default_memory_limit() -> Option<usize> {
    available().map(|bytes| (bytes / 3).max(MIN_LIMIT_BYTES))
}

/// All the batches of a result, and at least one.
pub(crate) async fn collect(mut rows: Rows) -> Result<Vec<RecordBatch>> {
    let limit = available().map_or(usize::MAX, |bytes| (bytes / 2).max(MIN_LIMIT_BYTES));
    let (mut batches, mut held) = (Vec::new(), RecordBatchMemoryCounter::new());
    while let Some(batch) = rows.next_batch().await? {
        held.count_batch(&batch);
        if held.memory_usage() > limit {
            let (megabytes, advice) = (limit / 1_000_000, "ask for fewer rows or columns");
            return Err(Error::other(format!(
                "the result takes over {megabytes} MB, half of the free memory; {advice}"
            )));
        }
        batches.push(batch);
    }
    Ok(if batches.is_empty() { vec![RecordBatch::new_empty(rows.schema())] } else { batches })
}
