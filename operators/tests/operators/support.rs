use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use lagline_core::{
    BatchSource, Message, Notice, Operator, OperatorFactory, Output, Pipeline, Settings, Watermark, columns,
};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};

pub(crate) fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub(crate) fn floats(values: impl IntoIterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

pub(crate) fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap()
}

/// One value a step, from step 0.
pub(crate) fn series(values: &[f64]) -> RecordBatch {
    table([("step", integers(0..values.len() as i64)), ("duration_ns", floats(values.iter().copied()))])
}

/// Each rank's values, one a step.
pub(crate) fn by_rank(ranks: &[impl AsRef<[f64]>]) -> RecordBatch {
    let rows = (0..).zip(ranks).flat_map(|(rank, values)| (0..).zip(values.as_ref()).map(move |row| (rank, row)));
    table([
        ("rank", integers(rows.clone().map(|(rank, _)| rank))),
        ("step", integers(rows.clone().map(|(_, (step, _))| step))),
        ("duration_ns", floats(rows.map(|(_, (_, value))| *value))),
    ])
}

/// The operator's whole output, from a pipeline.
pub(crate) fn run(operator: impl OperatorFactory, input: &RecordBatch) -> RecordBatch {
    run_on(operator, input, vec![Message::Batch(input.clone())], 2)
}

/// Like [`run`], for messages with the columns of `like`.
pub(crate) fn run_on(
    operator: impl OperatorFactory,
    like: &RecordBatch,
    messages: Vec<Message>,
    threads: usize,
) -> RecordBatch {
    let mut settings = Settings::default();
    settings.threads = threads;
    let mut pipeline = Pipeline::with_settings(settings);
    let source = BatchSource::from_stream(like.schema(), futures::stream::iter(messages.into_iter().map(Ok)));
    let source = pipeline.source_instance("input", source).unwrap();
    let node = pipeline.operator("output", &[source], operator).unwrap();
    let schema = pipeline.schema(node).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    concat_batches(&schema, &runtime.block_on(pipeline.collect(node)).unwrap()).unwrap()
}

pub(crate) fn numbers(batch: &RecordBatch, column: &str) -> Vec<f64> {
    columns::numbers(batch, column).unwrap().iter().map(Option::unwrap).collect()
}

pub(crate) fn whole(batch: &RecordBatch, column: &str) -> Vec<i64> {
    columns::integers(batch, column).unwrap().iter().map(Option::unwrap).collect()
}

/// The rank of each flagged row.
pub(crate) fn flagged(batch: &RecordBatch) -> Vec<i64> {
    let ranks = whole(batch, "rank");
    batch["flagged"].as_boolean().values().set_indices().map(|row| ranks[row]).collect()
}

#[track_caller]
pub(crate) fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs();
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_near),
        "{actual:?} against {expected:?}"
    );
}

/// Seeded Gaussian noise.
pub(crate) struct Noise(ChaCha8Rng);

impl Noise {
    pub(crate) fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    /// `count` values around `mean`, with a standard deviation of `share` of it.
    pub(crate) fn around(&mut self, mean: f64, share: f64, count: usize) -> Vec<f64> {
        StandardNormal.sample_iter(&mut self.0).take(count).map(|z: f64| mean * (1.0 + share * z)).collect()
    }
}

/// One instance of an operator, driven by hand.
pub(crate) struct Driven {
    pub(crate) operator: Box<dyn Operator>,
    schema: SchemaRef,
    out: Output,
    pub(crate) watermarks: Vec<Watermark>,
}

impl Driven {
    /// It has been given `first` already.
    pub(crate) fn new(factory: impl OperatorFactory, first: &RecordBatch) -> Self {
        let plan = factory.plan(&first.schema()).unwrap();
        let mut driven = Self {
            operator: plan.instance(),
            schema: plan.schema().clone(),
            out: Output::default(),
            watermarks: Vec::new(),
        };
        driven.push(first);
        driven
    }

    pub(crate) fn push(&mut self, batch: &RecordBatch) {
        self.operator.push(batch.clone(), &mut self.out).unwrap();
    }

    pub(crate) fn advance(&mut self, watermark: Watermark) -> RecordBatch {
        self.operator.advance(&watermark, &mut self.out).unwrap();
        self.emitted()
    }

    pub(crate) fn tick(&mut self) -> RecordBatch {
        self.operator.tick(&mut self.out).unwrap();
        self.emitted()
    }

    pub(crate) fn finish(&mut self) -> RecordBatch {
        self.operator.finish(&mut self.out).unwrap();
        self.emitted()
    }

    pub(crate) fn notices(&self) -> Vec<String> {
        self.out.notices().iter().map(Notice::to_string).collect()
    }

    fn emitted(&mut self) -> RecordBatch {
        let mut batches = Vec::new();
        for message in self.out.take_messages() {
            match message {
                Message::Batch(batch) => batches.push(batch),
                Message::Watermark(watermark) => self.watermarks.push(watermark),
                other => panic!("{other:?}"),
            }
        }
        concat_batches(&self.schema, &batches).unwrap()
    }
}
