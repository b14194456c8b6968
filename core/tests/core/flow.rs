//! Rows through graphs of every shape.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use lagline_core::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lagline_core::arrow::compute::cast;
use lagline_core::arrow::datatypes::DataType;
use lagline_core::{BatchSource, OperatorPlan, Pipeline, Result, Sink, async_trait, columns};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

#[tokio::test]
async fn every_reader_gets_every_row_in_order() {
    let mut pipeline = Pipeline::new();
    let source = pipeline.source_instance("numbers", script([rows([1, 2]), rows([]), rows([3])])).unwrap();
    let readers = ["a", "b"].map(|name| {
        let (sink, calls) = spy();
        pipeline.sink_instance(name, &[source], sink).unwrap();
        calls
    });
    pipeline.run().await.unwrap();
    for calls in readers {
        assert_eq!(calls.rest().await, [Call::Rows(vec![1, 2]), Call::Rows(vec![3]), commit([]), Call::Close]);
    }
}

#[tokio::test]
async fn a_node_with_several_inputs_gets_the_rows_of_all() {
    let mut pipeline = Pipeline::new();
    let inputs = [("low", 0..50), ("none", 0..0), ("high", 50..100)]
        .map(|(name, range)| pipeline.source_instance(name, script(range.map(|n| rows([n])))).unwrap());
    let all = pipeline.operator_instance("all", &inputs, pass_on()).unwrap();
    assert_eq!(sorted(&pipeline.collect(all).await.unwrap()), Vec::from_iter(0..100));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_diamond_with_tiny_queues_does_not_deadlock() {
    let mut pipeline = pipeline(|settings| settings.queue_bytes = 1);
    let source = pipeline.source_instance("numbers", script((0..200).map(|n| rows([n])))).unwrap();
    let eager = pipeline.operator_instance("eager", &[source], pass_on()).unwrap();
    let holding = pipeline.operator_instance("holding", &[source], distinct()).unwrap();
    let joined = pipeline.operator_instance("joined", &[eager, holding], pass_on()).unwrap();
    assert_eq!(sorted(&pipeline.collect(joined).await.unwrap()), Vec::from_iter((0..200).flat_map(|n| [n, n])));
}

/// Checks at every write how many batches the source has made beyond it.
struct Trailing {
    made: Arc<AtomicI64>,
    most_ahead: i64,
}

#[async_trait]
impl Sink for Trailing {
    async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        for _ in 0..50 {
            tokio::task::yield_now().await;
        }
        let ahead = self.made.load(SeqCst) - values(&[batch])[0];
        assert!(ahead <= self.most_ahead, "the source is {ahead} batches ahead");
        Ok(())
    }
}

#[tokio::test]
async fn a_slow_sink_holds_the_source_back() {
    let made = Arc::new(AtomicI64::new(0));
    let counter = made.clone();
    let mut pipeline = pipeline(|settings| settings.queue_bytes = 4 * batch([0; 100]).get_array_memory_size());
    let batches = (0..500).map(move |_| rows([counter.fetch_add(1, SeqCst); 100]));
    let source = pipeline.source_instance("numbers", script(batches)).unwrap();
    let middle = pipeline.operator_instance("middle", &[source], pass_on()).unwrap();
    // Four in each queue, four in the operator's round, and one in the source's hand.
    pipeline.sink_instance("slow", &[middle], Trailing { made: made.clone(), most_ahead: 13 }).unwrap();
    assert_eq!(pipeline.run().await.unwrap().counter("slow", "rows_in"), Some(50_000));
}

#[tokio::test]
async fn equal_keys_of_any_type_meet_in_one_partition() {
    let small_dictionary = DataType::Dictionary(Box::new(DataType::Int8), Box::new(DataType::Utf8));
    for key_type in [DataType::Int64, DataType::Float32, DataType::Utf8View, columns::text_type(), small_dictionary] {
        let keyed = |numbers: Vec<i64>| {
            let n: ArrayRef = Arc::new(Int64Array::from(numbers));
            let key = cast(&cast(&n, &DataType::Utf8).unwrap(), &key_type).unwrap();
            RecordBatch::try_from_iter([("key", key), ("n", n)]).unwrap()
        };
        let batches = [keyed((0..40).collect()), keyed((0..40).rev().collect())];
        let mut pipeline = pipeline(|settings| settings.threads = 4);
        let source = pipeline.source_instance("numbers", BatchSource::new(batches[0].schema(), batches)).unwrap();
        let plan = OperatorPlan::new(schema(), Distinct::default).keyed_by(["key"]);
        let node = pipeline.operator_instance("distinct", &[source], plan).unwrap();
        let output = pipeline.collect(node).await.unwrap();
        assert_eq!((output.len(), sorted(&output)), (4, Vec::from_iter(0..40)), "{key_type}");
    }
}

#[tokio::test]
async fn inputs_that_differ_in_nullability_are_sorted_together() {
    let with_null = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![None, Some(1)])) as ArrayRef)]);
    let with_null = with_null.unwrap();
    let (relay, mut calls) = spy();
    let (feed, second) = futures::channel::mpsc::unbounded();
    let mut pipeline = Pipeline::new();
    let strict = pipeline.source_instance("strict", script([rows([2]), before(0)])).unwrap();
    let lax = pipeline.source_instance("lax", BatchSource::from_stream(with_null.schema(), second)).unwrap();
    let node = pipeline.operator_instance("sorted", &[strict, lax], relay.plan().ordered_by("n")).unwrap();
    let output = tokio::spawn(pipeline.collect(node));
    feed.unbounded_send(Ok(before(0))).unwrap();
    assert!(matches!(calls.next().await, Call::Advance(_)));
    feed.unbounded_send(Ok(lagline_core::Message::Batch(with_null))).unwrap();
    drop(feed);
    let output = output.await.unwrap().unwrap();
    assert_eq!(Vec::from_iter(&columns::integers(&output[0], "n").unwrap()), [Some(1), Some(2), None]);
}

#[test]
fn wrong_connections_are_refused_as_they_are_made() {
    let mut pipeline = Pipeline::new();
    let numbers = pipeline.source_instance("numbers", script([])).unwrap();
    let events = pipeline.source_instance("events", BatchSource::new(lagline_core::events::schema(), [])).unwrap();
    for (name, inputs, plan, cause) in [
        ("numbers", &[numbers][..], pass_on(), "another node has that name"),
        ("stats", &[numbers], pass_on(), "that name belongs to a built-in table"),
        ("a", &[], pass_on(), "it needs at least one input"),
        ("a", &[numbers, numbers], pass_on(), "the input `numbers` is named twice"),
        ("a", &[numbers, events], pass_on(), "the inputs `numbers` and `events` have different columns"),
        ("a", &[numbers], pass_on().keyed_by(["m"]), "unknown column `m`"),
        ("a", &[numbers], pass_on().output_sorted_by(["m"]), "unknown column `m`"),
    ] {
        let error = refusal(pipeline.operator_instance(name, inputs, plan));
        assert!(error.starts_with(&format!("node `{name}`: {cause}")), "{error}");
    }
    assert_eq!(refusal(pipeline.start()), "a pipeline has to be started inside a tokio runtime");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_output_is_the_same_for_any_batch_size_and_thread_count(
        numbers in prop::collection::vec(-40i64..40, 0..200),
        batch_rows in 1usize..50,
        threads in 1usize..6,
    ) {
        let batches: Vec<_> = numbers.chunks(batch_rows).map(|chunk| rows(chunk.to_vec())).collect();
        let mut pipeline = pipeline(|settings| settings.threads = threads);
        let source = pipeline.source_instance("numbers", script(batches)).unwrap();
        let node = pipeline.operator_instance("distinct", &[source], distinct()).unwrap();
        let output = tokio::runtime::Runtime::new().unwrap().block_on(pipeline.collect(node)).unwrap();
        prop_assert_eq!(values(&output), Vec::from_iter(std::collections::BTreeSet::from_iter(numbers)));
    }
}

#[tokio::test]
async fn a_large_batch_is_cut_to_the_batch_size() {
    let mut pipeline = pipeline(|settings| settings.batch_rows = 2);
    let source = pipeline.source_instance("numbers", BatchSource::new(schema(), [batch(0..5)])).unwrap();
    let batches = pipeline.collect(source).await.unwrap();
    assert_eq!(batches.chunks(1).map(values).collect::<Vec<_>>(), [vec![0, 1], vec![2, 3], vec![4]]);
}

#[test]
fn a_node_of_another_pipeline_is_refused() {
    let [(mut ours, _), (_, foreign)] = [Pipeline::new(), Pipeline::new()].map(|mut pipeline| {
        let source = pipeline.source_instance("numbers", script([rows([1])])).unwrap();
        (pipeline, source)
    });
    assert!(refusal(ours.operator_instance("next", &[foreign], pass_on())).contains("another pipeline"));
    assert!(refusal(ours.narrow(foreign, &lagline_core::Scan::default())).contains("another pipeline"));
}
