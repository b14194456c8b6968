//! Batch size, row order, watermarks and threads leave no trace in a result.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use lagline_core::{Message, OperatorFactory, Watermark};
use lagline_operators::{ChangePoint, Histogram, Jitter, Kde, Trend, W1, W1Matrix, Zscore};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::ChaCha8Rng;
use rand::{SeedableRng, seq::SliceRandom};

use crate::support::*;

const STEPS: usize = 120;
/// Two ranks run each of three kernels in every step.
const ROWS_A_STEP: usize = 6;

fn job(seed: u64) -> RecordBatch {
    let rows = 0..(STEPS * ROWS_A_STEP) as i64;
    let noise = Noise::new(seed).around(1.0, 0.05, STEPS * ROWS_A_STEP);
    table([
        ("step", integers(rows.clone().map(|row| row / 6))),
        ("rank", integers(rows.clone().map(|row| row % 2))),
        ("kernel", integers(rows.clone().map(|row| row % 3))),
        ("duration_ns", floats(rows.zip(noise).map(|(row, noise)| noise * if row / 150 % 2 == 1 { 3e6 } else { 1e6 }))),
    ])
}

#[derive(Debug)]
struct Delivery {
    seed: u64,
    batch_rows: usize,
    steps_a_watermark: usize,
    threads: usize,
}

impl Delivery {
    /// The rows, shuffled between one watermark and the next.
    fn messages(&self, input: &RecordBatch, rows_a_watermark: usize) -> Vec<Message> {
        let mut rows: Vec<u32> = (0..input.num_rows() as u32).collect();
        let mut messages = Vec::new();
        for (chunk, rows) in (1..).zip(rows.chunks_mut(rows_a_watermark)) {
            rows.shuffle(&mut ChaCha8Rng::seed_from_u64(self.seed));
            let batches =
                rows.chunks(self.batch_rows).map(|rows| take_record_batch(input, &UInt32Array::from(rows.to_vec())));
            messages.extend(batches.map(|batch| Message::Batch(batch.unwrap())));
            messages.push(Message::Watermark(Watermark::before("step", chunk * self.steps_a_watermark as i64)));
        }
        messages
    }

    fn check(&self, operator: impl OperatorFactory + Clone, input: &RecordBatch) {
        let plain = run_on(operator.clone(), input, vec![Message::Batch(input.clone())], 1);
        assert!(plain.num_rows() > 0);
        let mut shuffled = self.messages(input, input.num_rows());
        shuffled.retain(|message| matches!(message, Message::Batch(_)));
        assert_eq!(run_on(operator.clone(), input, shuffled, self.threads), plain);

        // Watermarks make rows come out earlier, and so in another order.
        let streamed =
            run_on(operator, input, self.messages(input, self.steps_a_watermark * ROWS_A_STEP), self.threads);
        assert_eq!(sorted_rows(&streamed), sorted_rows(&plain));
    }
}

fn sorted_rows(batch: &RecordBatch) -> Vec<String> {
    let cell = |array, row| arrow::util::display::array_value_to_string(array, row).unwrap();
    let mut rows: Vec<String> =
        (0..batch.num_rows()).map(|row| batch.columns().iter().map(|array| cell(array, row) + " ").collect()).collect();
    rows.sort();
    rows
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn results_are_identical_to_the_bit(seed: u64, batch_rows in 1usize..100, steps_a_watermark in 1usize..40, threads in 1usize..5) {
        let (delivery, input) = (Delivery { seed, batch_rows, steps_a_watermark, threads }, job(seed));
        delivery.check(Kde::default().group_by(["rank", "kernel"]).window(50), &input);
        delivery.check(Histogram::default().group_by(["kernel"]), &input);
        delivery.check(ChangePoint::default().group_by(["rank"]), &input);
        delivery.check(Trend::default().group_by(["rank"]).window(70), &input);
        delivery.check(Jitter::default().group_by(["rank"]).window(70), &input);
        delivery.check(Zscore::default().group_by(["kernel"]).window(30), &input);
        delivery.check(W1::default().group_by(["kernel"]).window(30), &input);
        delivery.check(W1Matrix::default().group_by(["rank"]).across("kernel"), &input);
        delivery.check(W1::default(), &run(Kde::default().group_by(["rank", "kernel"]).window(50), &input));
    }
}

#[test]
fn the_switch_to_the_histogram_does_not_depend_on_row_order() {
    let mut noise = Noise::new(0);
    let input = by_rank(&[4_096, 4_097, 6_000].map(|count| noise.around(100.0, 0.2, count)));
    let delivery = Delivery { seed: 0, batch_rows: 999, steps_a_watermark: 1_000, threads: 3 };
    delivery.check(Kde::default().group_by(["rank"]), &input);
    delivery.check(W1::default(), &input);
}
