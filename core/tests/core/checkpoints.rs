//! When sinks commit, and what sources are told beforehand.

use std::sync::mpsc;
use std::time::Duration;

use lagline_core::arrow::datatypes::SchemaRef;
use lagline_core::{InputRecord, Message, Pipeline, Result, Scan, Source, async_trait};

use crate::support::*;

fn checkpoint(name: &str) -> Message {
    Message::Checkpoint(InputRecord::new(name, name, 1))
}

fn store(stored: &[&str]) -> (Spy, Calls) {
    let (mut sink, calls) = spy();
    sink.stored = Some(stored.iter().map(|&name| InputRecord::new(name, name, 1)).collect());
    (sink, calls)
}

#[tokio::test]
async fn each_input_is_committed_with_exactly_its_rows() {
    let mut pipeline = Pipeline::new();
    let messages = [rows([1]), checkpoint("a"), rows([2]), checkpoint("b")];
    let source = pipeline.source_instance("files", script(messages)).unwrap();
    let (sink, calls) = store(&[]);
    pipeline.sink_instance("store", &[source], sink).unwrap();
    pipeline.run().await.unwrap();
    let expected = [Call::Rows(vec![1]), commit(["a"]), Call::Rows(vec![2]), commit(["b"]), commit([]), Call::Close];
    assert_eq!(calls.rest().await, expected);
}

#[tokio::test]
async fn the_inputs_of_several_sources_are_committed_together() {
    let mut pipeline = Pipeline::new();
    let sources = ["a", "b"].map(|name| pipeline.source_instance(name, script([rows([1]), checkpoint("x")])).unwrap());
    let (sink, calls) = store(&[]);
    pipeline.sink_instance("store", &sources, sink).unwrap();
    pipeline.run().await.unwrap();
    assert_eq!(calls.rest().await[2..], [commit(["x", "x"]), Call::Close]);
}

#[tokio::test]
async fn a_stop_stores_no_half_input_but_all_of_a_live_one() {
    for (is_live, expected) in [(false, vec![Call::Close]), (true, vec![commit([]), Call::Close])] {
        let mut pipeline = pipeline(|settings| settings.commit_interval = Duration::from_secs(3_600));
        let ((feed, source), (sink, mut calls)) = (fed(is_live), store(&[]));
        let source = pipeline.source_instance("files", source).unwrap();
        pipeline.sink_instance("store", &[source], sink).unwrap();
        let running = pipeline.start().unwrap();
        feed.send([rows([1])]);
        calls.next().await;
        running.stopper().stop();
        running.wait().await.unwrap();
        assert_eq!(calls.rest().await, expected);
    }
}

#[tokio::test]
async fn a_sink_after_a_live_source_commits_as_time_passes() {
    let mut pipeline = pipeline(|settings| settings.commit_interval = Duration::from_millis(1));
    let ((feed, source), (sink, mut calls)) = (fed(true), spy());
    let source = pipeline.source_instance("live", source).unwrap();
    let relay = pipeline.operator_instance("relay", &[source], pass_on()).unwrap();
    pipeline.sink_instance("out", &[relay], sink).unwrap();
    let _running = pipeline.start().unwrap();
    for n in 0..2 {
        feed.send([rows([n])]);
        assert_eq!([calls.next().await, calls.next().await], [Call::Rows(vec![n]), commit([])]);
    }
}

/// An empty source that repeats what it is told.
struct Briefed(mpsc::Sender<String>);

#[async_trait]
impl Source for Briefed {
    fn schema(&self) -> SchemaRef {
        schema()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        Ok(None)
    }

    fn narrow(&mut self, scan: &Scan) {
        self.0.send(format!("read {:?}", scan.columns)).unwrap();
    }

    fn resume(&mut self, stored: &[InputRecord], skip: bool) {
        self.0.send(format!("{} is stored, skip: {skip}", stored[0].name)).unwrap();
    }
}

async fn briefing(snapshot_bytes: usize, has_store: bool, has_operator: bool) -> Vec<String> {
    let mut pipeline = pipeline(|settings| settings.snapshot_bytes = snapshot_bytes);
    let (sender, told) = mpsc::channel();
    let source = pipeline.source_instance("files", Briefed(sender)).unwrap();
    if has_store {
        pipeline.sink_instance("store", &[source], store(&["a"]).0).unwrap();
    }
    if has_operator {
        pipeline.operator_instance("reader", &[source], pass_on().reads(["n"])).unwrap();
    }
    pipeline.run().await.unwrap();
    told.try_iter().collect()
}

#[tokio::test]
async fn a_source_may_skip_stored_inputs_only_if_nobody_else_reads_them() {
    assert_eq!(briefing(0, true, false).await, ["a is stored, skip: true"]);
    assert_eq!(briefing(0, true, true).await, ["a is stored, skip: false"]);
}

#[tokio::test]
async fn a_source_may_skip_columns_only_if_no_snapshot_keeps_them() {
    assert_eq!(briefing(0, false, true).await, [r#"read Some(["n"])"#]);
    assert_eq!(briefing(1, false, true).await, [""; 0]);
}
