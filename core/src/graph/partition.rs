//! Splits a batch by key, so that equal keys always reach the same instance of an operator.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, SortField};
use foldhash::quality::FixedState;

use crate::{Result, columns};

const HASHER: FixedState = FixedState::with_seed(0);

/// One piece for each partition; `None` where it has no rows.
pub(super) fn split(batch: RecordBatch, keys: &[String], partitions: usize) -> Result<Vec<Option<RecordBatch>>> {
    if partitions == 1 {
        return Ok(vec![Some(batch)]);
    }
    // A trace's batches are each of one job and rank.
    let has_one_key = keys.iter().all(|key| batch.column_by_name(key).is_some_and(is_plainly_constant));
    let mut hashes = vec![0u64; batch.num_rows().min(if has_one_key { 1 } else { usize::MAX })];
    for key in keys {
        mix_column(&batch, key, &mut hashes)?;
    }
    let mut rows = vec![Vec::new(); partitions];
    for (row, &hash) in hashes.iter().enumerate() {
        rows[((u128::from(hash) * partitions as u128) >> 64) as usize].push(row as u32);
    }
    rows.into_iter()
        .map(|rows| match rows.len() {
            0 => Ok(None),
            all if all == hashes.len() => Ok(Some(batch.clone())),
            _ => Ok(Some(take_record_batch(&batch, &UInt32Array::from(rows))?)),
        })
        .collect()
}

fn is_plainly_constant(array: &ArrayRef) -> bool {
    let is_constant = match (array.as_primitive_opt::<Int64Type>(), array.as_any_dictionary_opt()) {
        (Some(numbers), _) => numbers.values().windows(2).all(|pair| pair[0] == pair[1]),
        (_, Some(texts)) => texts.values().len() == 1,
        _ => false,
    };
    is_constant && array.null_count() == 0
}

fn mix_column(batch: &RecordBatch, key: &str, hashes: &mut [u64]) -> Result<()> {
    let array: &ArrayRef = columns::array(batch, key)?;
    let mix = |hash: &mut u64, value: u64| *hash = HASHER.hash_one((*hash, value));
    if *array.data_type() == DataType::Int64 {
        for (hash, value) in hashes.iter_mut().zip(array.as_primitive::<Int64Type>()) {
            mix(hash, value.unwrap_or(-1) as u64);
        }
    } else if *array.data_type() == columns::text_type() {
        // Kernel names are long and repeat, so each is hashed once.
        let texts = columns::texts(batch, key)?;
        let mut known = vec![None; texts.dictionary().len()];
        for (row, hash) in hashes.iter_mut().enumerate() {
            let of_code =
                |code: usize| *known[code].get_or_insert_with(|| HASHER.hash_one(texts.dictionary().value(code)));
            mix(hash, texts.code(row).map_or(0, of_code));
        }
    } else {
        let converter = RowConverter::new(vec![SortField::new(array.data_type().clone())])?;
        for (hash, row) in hashes.iter_mut().zip(&converter.convert_columns(std::slice::from_ref(array))?) {
            mix(hash, HASHER.hash_one(row.as_ref()));
        }
    }
    Ok(())
}
