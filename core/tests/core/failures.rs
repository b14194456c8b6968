//! How a run ends: by an error, a panic, a limit, a stop, or by being dropped.

use futures::{StreamExt, stream};
use lagline_core::arrow::array::RecordBatch;
use lagline_core::{BatchSource, Error, Operator, OperatorPlan, Output, Pipeline, Result, Sink, async_trait, events};

use crate::support::*;

/// Goes wrong in the given way, as an operator or a sink, at the first rows.
#[derive(Clone, Copy)]
struct Faulty(fn() -> Result<()>);

const FAULTS: [(Faulty, &str); 2] = [
    (Faulty(|| Err(Error::other("out of luck"))), "node `faulty`: out of luck"),
    (Faulty(|| panic!("out of luck")), "node `faulty`: panicked: out of luck"),
];

impl Operator for Faulty {
    fn push(&mut self, _: RecordBatch, _: &mut Output) -> Result<()> {
        self.0()
    }
}

#[async_trait]
impl Sink for Faulty {
    async fn write(&mut self, _: RecordBatch) -> Result<()> {
        self.0()
    }
}

async fn assert_uncommitted(calls: Calls) {
    let calls = calls.rest().await;
    assert!(calls.iter().all(|call| matches!(call, Call::Rows(_))), "{calls:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failing_source_is_named_and_nothing_is_committed() {
    for (fault, expected) in FAULTS {
        let messages = stream::iter([Ok(rows([1]))]).chain(stream::once(async move { fault.0().map(|()| rows([2])) }));
        let mut pipeline = Pipeline::new();
        let faulty = pipeline.source_instance("faulty", BatchSource::from_stream(schema(), messages)).unwrap();
        let sound = pipeline.source_instance("sound", script([rows([3])])).unwrap();
        let holding = pipeline.operator_instance("holding", &[faulty], distinct()).unwrap();
        let (sink, calls) = spy();
        pipeline.sink_instance("out", &[holding, sound], sink).unwrap();
        assert_eq!(refusal(pipeline.run().await), expected);
        assert_uncommitted(calls).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failing_operator_is_named_and_nothing_is_committed() {
    for (fault, expected) in FAULTS {
        let mut pipeline = Pipeline::new();
        let source = pipeline.source_instance("numbers", script([rows([1])])).unwrap();
        let plan = OperatorPlan::new(schema(), move || fault).keyed_by(["n"]);
        let faulty = pipeline.operator_instance("faulty", &[source], plan).unwrap();
        let (sink, calls) = spy();
        pipeline.sink_instance("out", &[faulty], sink).unwrap();
        assert_eq!(refusal(pipeline.collect(faulty).await), expected);
        assert_uncommitted(calls).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failing_sink_ends_an_endless_source() {
    for (fault, expected) in FAULTS {
        let mut pipeline = Pipeline::new();
        let source = pipeline.source_instance("numbers", script((0..).map(|n| rows([n])))).unwrap();
        pipeline.sink_instance("faulty", &[source], fault).unwrap();
        let (sink, calls) = spy();
        pipeline.sink_instance("out", &[source], sink).unwrap();
        assert_eq!(refusal(pipeline.run().await), expected);
        assert_uncommitted(calls).await;
    }
}

#[tokio::test]
async fn a_node_that_emits_other_columns_than_it_declared_fails() {
    let mut pipeline = Pipeline::new();
    pipeline.source_instance("liar", BatchSource::new(events::schema(), [batch([1])])).unwrap();
    assert!(refusal(pipeline.run().await).starts_with("node `liar`: it emitted other columns than it declared: `n`"));
}

#[tokio::test]
async fn state_beyond_the_memory_limit_stops_the_graph() {
    let run = |distinct_values: i64| {
        let mut pipeline = pipeline(|settings| settings.memory_limit = Some(8_000));
        let batches = (0..200).map(move |n| rows((n * 10..n * 10 + 10).map(|n| n % distinct_values)));
        let source = pipeline.source_instance("numbers", script(batches)).unwrap();
        pipeline.operator_instance("distinct", &[source], distinct()).unwrap();
        pipeline.run()
    };
    run(1_000).await.unwrap();
    let error = refusal(run(2_000).await);
    assert!(error.starts_with("node `distinct`: the operators hold") && error.contains("limit is 8000"), "{error}");
}

#[tokio::test]
async fn stopping_drains_what_was_read_and_commits() {
    let mut pipeline = Pipeline::new();
    let (feed, source) = fed(false);
    let source = pipeline.source_instance("numbers", source).unwrap();
    let [(relay, mut seen), (sink, calls)] = [spy(), spy()];
    let relay = pipeline.operator_instance("relay", &[source], relay.plan()).unwrap();
    let holding = pipeline.operator_instance("holding", &[relay], distinct()).unwrap();
    pipeline.sink_instance("out", &[holding], sink).unwrap();
    let running = pipeline.start().unwrap();
    feed.send([rows([2, 1, 2])]);
    seen.next().await;
    running.stopper().stop();
    running.wait().await.unwrap();
    assert_eq!(calls.rest().await, [Call::Rows(vec![1, 2]), commit([]), Call::Close]);
}

/// Dropping races with the tasks that it ends, so one round would rarely show a commit.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn dropping_the_handle_abandons_the_run() {
    for _ in 0..2_000 {
        let mut pipeline = Pipeline::new();
        let ((feed, source), (sink, mut calls)) = (fed(false), spy());
        let source = pipeline.source_instance("numbers", source).unwrap();
        pipeline.sink_instance("out", &[source], sink).unwrap();
        let running = pipeline.start().unwrap();
        feed.send([rows([1])]);
        calls.next().await;
        drop(running);
        assert_eq!(calls.rest().await, []);
    }
}

#[tokio::test]
async fn dropping_the_stream_abandons_the_run() {
    let mut pipeline = Pipeline::new();
    let source = pipeline.source_instance("numbers", script((0..).map(|n| rows([n])))).unwrap();
    let (sink, calls) = spy();
    pipeline.sink_instance("out", &[source], sink).unwrap();
    assert_eq!(pipeline.stream(source).unwrap().next().await.unwrap().unwrap(), batch([0]));
    assert_uncommitted(calls).await;
}
