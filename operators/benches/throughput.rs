//! Rows a second of each operator on one thread, beside a plain hash map that sorts each group for its median.
#![allow(clippy::print_stdout)]

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray};
use lagline_core::{OperatorFactory, Output, Result, Watermark, columns};
use lagline_operators::{ChangePoint, Histogram, Jitter, Kde, W1, Zscore};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const BATCH_ROWS: i64 = 8_000;

/// Each rank runs 100 kernels with long names once in every step. Their times vary twofold, so `kde` has to look for valleys.
fn job(ranks: i64, steps: i64) -> Result<Vec<RecordBatch>> {
    let names: ArrayRef = Arc::new(StringArray::from_iter_values((0..100).map(|kernel| format!("{kernel:0>100}"))));
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let batch = |first: i64| {
        let rows = first..first + BATCH_ROWS;
        let column =
            |of: &mut dyn FnMut(i64) -> i64| Arc::new(Int64Array::from_iter_values(rows.clone().map(of))) as ArrayRef;
        let kernels = Int32Array::from_iter_values(rows.clone().map(|row| (row % 100) as i32));
        Ok(RecordBatch::try_from_iter([
            ("rank", column(&mut |row| row / 100 / steps)),
            ("step", column(&mut |row| row / 100 % steps)),
            ("name", Arc::new(DictionaryArray::new(kernels, names.clone()))),
            ("duration_ns", column(&mut |row| (1 + row % 100) * random.random_range(10_000..20_000))),
        ])?)
    };
    (0..ranks * steps * 100).step_by(BATCH_ROWS as usize).map(batch).collect()
}

fn plain_medians(batches: &[RecordBatch]) -> Result<f64> {
    let names = batches.iter().map(|batch| columns::texts(batch, "name")).collect::<Result<Vec<_>>>()?;
    let began = Instant::now();
    let mut groups: HashMap<_, Vec<i64>, foldhash::fast::RandomState> = HashMap::default();
    for (batch, names) in batches.iter().zip(&names) {
        let (ranks, values) = (columns::integers(batch, "rank")?, columns::integers(batch, "duration_ns")?);
        for row in 0..batch.num_rows() {
            groups.entry((ranks.value(row), names.get(row))).or_default().push(values.value(row));
        }
    }
    for values in groups.values_mut() {
        values.sort_unstable();
        black_box(values[values.len() / 2]);
    }
    Ok(began.elapsed().as_secs_f64())
}

/// The seconds it takes to read all batches, and then to learn that the first `whole_ranks` are whole, one by one.
fn time(factory: impl OperatorFactory, batches: &[RecordBatch], whole_ranks: i64) -> Result<f64> {
    let (mut operator, mut out) = (factory.plan(&batches[0].schema())?.instance(), Output::default());
    let began = Instant::now();
    batches.iter().try_for_each(|batch| operator.push(batch.clone(), &mut out))?;
    (0..whole_ranks).try_for_each(|rank| operator.advance(&Watermark::complete().within("rank", rank), &mut out))?;
    operator.finish(&mut out)?;
    Ok(began.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let kde = || Kde::default().group_by(["rank", "name"]);
    for (ranks, steps) in [(4, 10_000), (40, 1_000)] {
        let batches = job(ranks, steps)?;
        let plain = plain_medians(&batches)?;
        println!("{ranks} ranks, {steps} values for each rank and kernel");
        for (name, seconds) in [
            ("plain", plain),
            ("kde", time(kde(), &batches, 0)?),
            ("histogram", time(Histogram::default().group_by(["rank", "name"]), &batches, 0)?),
            ("zscore", time(Zscore::default().group_by(["name"]), &batches, 0)?),
            ("w1", time(W1::default().group_by(["name"]), &batches, 0)?),
            ("change_point", time(ChangePoint::default().group_by(["name"]), &batches, 0)?),
            ("jitter", time(Jitter::default().group_by(["name"]), &batches, 0)?),
        ] {
            let speed = (ranks * steps * 100) as f64 / seconds / 1e6;
            println!("  {name:<13}{speed:6.1} million rows a second, {:.2} times plain", plain / seconds);
        }
    }
    let batches = job(10_000, 1)?;
    let (at_once, by_rank) = (time(kde(), &batches, 0)?, time(kde(), &batches, 10_000)?);
    println!(
        "a million groups: {at_once:.1} s when closed at the end, {by_rank:.1} s when closed by 10,000 watermarks"
    );
    Ok(())
}
