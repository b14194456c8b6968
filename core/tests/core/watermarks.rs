//! How promises travel, merge, and release ordered rows.

use lagline_core::{Message, NoticeKind, Pipeline, Running, Watermark};

use crate::support::*;

/// An operator with two inputs that the test feeds in turn.
struct Merge {
    inputs: [Option<Feed>; 2],
    calls: Calls,
    _running: Running,
}

impl Merge {
    fn start() -> Self {
        let mut pipeline = Pipeline::new();
        let [(a, first), (b, second)] = [fed(false), fed(false)];
        let inputs = [pipeline.source_instance("a", first).unwrap(), pipeline.source_instance("b", second).unwrap()];
        let (operator, calls) = spy();
        pipeline.operator_instance("merge", &inputs, operator.plan()).unwrap();
        Self { inputs: [Some(a), Some(b)], calls, _running: pipeline.start().unwrap() }
    }

    /// The watermarks that the operator gets from this one. A row behind it shows that they have all come.
    async fn promise(&mut self, input: usize, watermark: Watermark) -> Vec<Watermark> {
        self.send(input, [Message::Watermark(watermark), rows([i64::MAX])]);
        let mut passed = Vec::new();
        while let Call::Advance(watermark) = self.calls.next().await {
            passed.push(watermark);
        }
        passed
    }

    fn send(&self, input: usize, messages: impl IntoIterator<Item = Message>) {
        self.inputs[input].as_ref().unwrap().send(messages);
    }
}

fn at(value: i64) -> Watermark {
    Watermark::before("n", value)
}

fn whole_rank(rank: i64) -> Watermark {
    Watermark::complete().within("rank", rank)
}

#[tokio::test]
async fn the_lowest_watermark_of_the_inputs_holds() {
    let mut merge = Merge::start();
    assert_eq!(merge.promise(0, at(10)).await, []);
    assert_eq!(merge.promise(1, at(4)).await, [at(4)]);
    assert_eq!(merge.promise(1, at(2)).await, []);
    assert_eq!(merge.promise(1, Watermark::before("other", 99)).await, []);
    assert_eq!(merge.promise(1, at(20)).await, [at(10)]);
}

#[tokio::test]
async fn an_idle_input_holds_nothing_back_until_its_next_rows() {
    let mut merge = Merge::start();
    assert_eq!(merge.promise(0, at(10)).await, []);
    merge.send(1, [Message::Idle]);
    assert_eq!(merge.calls.next().await, Call::Advance(at(10)));
    assert_eq!(merge.promise(0, at(20)).await, [at(20)]);
    assert_eq!(merge.promise(1, at(25)).await, []);
    assert_eq!(merge.promise(0, at(30)).await, [at(25)]);
}

#[tokio::test]
async fn an_ended_input_holds_nothing_back() {
    let mut merge = Merge::start();
    assert_eq!(merge.promise(0, whole_rank(3)).await, []);
    merge.inputs[1] = None;
    assert_eq!(merge.calls.next().await, Call::Advance(whole_rank(3)));
    assert_eq!(merge.promise(0, at(7)).await, [at(7)]);
}

#[tokio::test]
async fn scopes_are_merged_apart() {
    let mut merge = Merge::start();
    assert_eq!(merge.promise(0, whole_rank(0)).await, []);
    assert_eq!(merge.promise(1, whole_rank(1)).await, []);
    assert_eq!(merge.promise(1, whole_rank(0)).await, [whole_rank(0)]);
}

#[tokio::test]
async fn a_wider_promise_covers_a_narrower_one() {
    let mut merge = Merge::start();
    assert_eq!(merge.promise(0, at(5).within("rank", 1)).await, []);
    assert_eq!(merge.promise(1, at(3)).await, [at(3).within("rank", 1)]);
    assert_eq!(merge.promise(1, whole_rank(1)).await, [at(5).within("rank", 1)]);
    assert_eq!(merge.promise(1, Watermark::complete()).await, []);
    assert_eq!(merge.promise(0, at(9)).await, [at(9), at(9).within("rank", 1)]);
}

#[tokio::test]
async fn idleness_passes_through_an_operator() {
    let mut pipeline = Pipeline::new();
    let [(busy, first), (quiet, second)] = [fed(false), fed(false)];
    let first = pipeline.source_instance("busy", first).unwrap();
    let second = pipeline.source_instance("quiet", second).unwrap();
    let relay = pipeline.operator_instance("relay", &[second], pass_on()).unwrap();
    let (merge, mut calls) = spy();
    pipeline.operator_instance("merge", &[first, relay], merge.plan()).unwrap();
    let _running = pipeline.start().unwrap();
    busy.send([before(10)]);
    quiet.send([Message::Idle]);
    assert_eq!(calls.next().await, Call::Advance(at(10)));
}

#[tokio::test]
async fn a_watermark_leaves_the_partitions_once_and_behind_their_rows() {
    let mut pipeline = pipeline(|settings| settings.threads = 4);
    let source = pipeline.source_instance("numbers", script([rows(0..40), before(40)])).unwrap();
    let keyed = pipeline.operator_instance("keyed", &[source], pass_on().keyed_by(["n"])).unwrap();
    let (reader, calls) = spy();
    pipeline.operator_instance("reader", &[keyed], reader.plan()).unwrap();
    pipeline.run().await.unwrap();
    assert_eq!(calls.rest().await[4..], [Call::Advance(at(40)), Call::Finish]);
}

#[tokio::test]
async fn ordered_rows_are_released_by_watermarks_and_late_ones_counted() {
    let scoped = Message::Watermark(at(100).within("rank", 0));
    let messages = [rows([7, 2]), scoped, rows([5, 1]), before(5), rows([4, 9, 3, 6])];
    let mut pipeline = Pipeline::new();
    let source = pipeline.source_instance("numbers", script(messages)).unwrap();
    let (operator, calls) = spy();
    pipeline.operator_instance("ordered", &[source], operator.plan().ordered_by("n")).unwrap();
    let notices = pipeline.run().await.unwrap().notices();
    let expected = [Call::Rows(vec![1, 2]), Call::Advance(at(5)), Call::Rows(vec![5, 6, 7, 9]), Call::Finish];
    assert_eq!(calls.rest().await, expected);
    assert_eq!(Vec::from_iter(notices.iter().map(|notice| (notice.kind, notice.count))), [(NoticeKind::Late, 2)]);
}

#[tokio::test]
async fn a_complete_input_releases_all_ordered_rows() {
    let mut pipeline = Pipeline::new();
    let messages = [rows([2, 1]), Message::Watermark(Watermark::complete())];
    let source = pipeline.source_instance("numbers", script(messages)).unwrap();
    let (operator, calls) = spy();
    pipeline.operator_instance("ordered", &[source], operator.plan().ordered_by("n")).unwrap();
    pipeline.run().await.unwrap();
    assert_eq!(calls.rest().await, [Call::Rows(vec![1, 2]), Call::Advance(Watermark::complete()), Call::Finish]);
}
