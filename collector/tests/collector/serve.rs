//! What a plain Flight client can send to a server.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::util::display::array_value_to_string;
use lagline_collector::WallClock;
use lagline_collector::reduce::Keep;
use lagline_core::events::{Event, EventBuilder, Kind};
use lagline_core::{NoticeKind, Pipeline, Registry, Result, Settings};
use lagline_diagnosis::{AddDetector, Candidate, Cause, Change, Detector, JobView};
use lagline_sources::Files;
use serde_json::json;
use tempfile::tempdir;
use tonic::Code;

use crate::node::{SLOW_RANK, slowed_job, stored_rows, until};
use crate::serving::{Serving, messages, server};

fn step_times(steps: i64) -> RecordBatch {
    let columns: [(_, ArrayRef); 2] = [
        ("step", Arc::new(Int64Array::from_iter_values(0..steps))),
        ("duration_ms", Arc::new(Float64Array::from_value(200.0, steps as usize))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn raw_events_are_reduced_diagnosed_and_stored() {
    let (store, job) = (tempdir().unwrap(), slowed_job().await);
    let serving = Serving::start(server(store.path()).keep(Keep::All)).await;
    let (mut alerts, monitor) = (serving.alerts.subscribe(), serving.monitor.clone());
    serving.put(&["events"], &job).await.unwrap();
    serving.stop().await;
    let first = alerts.try_recv().unwrap();
    assert_eq!((first.change, &first.finding.ranks[..]), (Change::Opened, &[SLOW_RANK][..]));
    assert!(monitor.notices().iter().all(|notice| notice.kind == NoticeKind::Skipped), "{:?}", monitor.notices());
    assert_eq!(stored_rows(store.path(), "events"), job.num_rows() as u64);
    assert!(["activity", "summaries", "alerts"].iter().all(|table| stored_rows(store.path(), table) > 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_finding_closes_once_the_sender_of_raw_events_has_stayed_away() {
    let (store, job, clock) = (tempdir().unwrap(), slowed_job().await, WallClock::paused());
    let serving = Serving::start(server(store.path()).clock(clock.clone())).await;
    serving.put(&["events"], &job).await.unwrap();
    until(|| !serving.alerts.open().is_empty()).await;
    clock.advance(Duration::from_secs(10));
    until(|| serving.alerts.open().is_empty()).await;
    serving.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_registered_detector_takes_part() {
    struct Halved;

    impl Detector for Halved {
        fn name(&self) -> &str {
            "halved"
        }

        fn detect(&self, job: &JobView) -> Result<Vec<Candidate>> {
            let (steps, times) = (0..job.steps().len(), job.step_times());
            let candidate = Candidate::new(Cause::Custom("halved"), [], steps.clone());
            Ok(vec![steps.fold(candidate, |candidate, step| candidate.cut_step(step, times[step] / 2.0))])
        }
    }

    let (store, mut settings) = (tempdir().unwrap(), Settings::default());
    settings.extensions = Registry::new().add_detector(Halved).unwrap().extensions().clone();
    let serving = Serving::start(server(store.path()).settings(settings)).await;
    let mut alerts = serving.alerts.subscribe();
    serving.put(&["events"], &step_times(40)).await.unwrap();
    serving.stop().await;
    assert_eq!(alerts.try_recv().unwrap().finding.cause, Cause::Custom("halved"));
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_are_sent_again_are_stored_once_also_after_a_restart() {
    let (store, job) = (tempdir().unwrap(), slowed_job().await);
    let mut serving = Serving::start(server(store.path())).await;
    for (sender, first_row, stored) in [("a", 0, 10), ("a", 0, 10), ("a", 4, 14), ("b", 0, 24), ("a", 2, 24)] {
        let path = ["reduced", "events", sender, &first_row.to_string()];
        let replies = serving.put(&path, &job.slice(first_row, 10)).await.unwrap();
        assert_eq!(replies.last(), Some(&json!({"committed": first_row + 10})));
        assert_eq!(stored_rows(store.path(), "events"), stored);
        serving.stop().await;
        serving = Serving::start(server(store.path())).await;
    }
    serving.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_stream_is_refused_with_its_cause_and_the_server_goes_on() {
    let store = tempdir().unwrap();
    let serving = Serving::start(server(store.path())).await;
    let fruit = RecordBatch::try_from_iter([("fruit", Arc::new(StringArray::from(vec!["fig"])) as ArrayRef)]).unwrap();
    let mut cut = messages(&["events"], &step_times(100)).await;
    cut[1].data_body.truncate(16);
    let mut garbled = messages(&["events"], &step_times(1)).await;
    garbled[1].data_header = "no flatbuffer".into();
    let streams = [
        (messages(&["events"], &fruit).await, "its columns (fruit) are not those of events"),
        (messages(&["reduced", "activity", "a", "0"], &fruit).await, "the columns are (fruit Utf8)"),
        (messages(&["reduced", "alerts", "a", "0"], &fruit).await, "the path of a reduced table"),
        (messages(&["reduced", "events", "a", "-1"], &fruit).await, "the path of a reduced table"),
        (cut, "damaged"),
        (garbled, "not Arrow"),
    ];
    for (stream, cause) in streams {
        let status = serving.put_messages(stream).await.unwrap_err();
        assert!(status.code() == Code::InvalidArgument && status.message().contains(cause), "{status}");
    }
    serving.put(&["events"], &step_times(7)).await.unwrap();
    serving.stop().await;
    assert_eq!(stored_rows(store.path(), "events"), 7);
}

#[tokio::test]
async fn a_folder_that_is_no_store_is_refused_before_it_serves() {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("thesis.tex"), "").unwrap();
    assert!(server(folder.path()).bind().await.unwrap_err().to_string().contains("not a store"));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_secret_that_is_sent_reaches_the_store() {
    let store = tempdir().unwrap();
    let serving = Serving::start(server(store.path())).await;
    let text = |text| Arc::new(StringArray::from(vec![text])) as ArrayRef;
    let columns =
        [("kind", "step"), ("duration_ms", "1"), ("env", "A=b"), ("config", r#"{"hf_token": "t"}"#), ("lr", "1")];
    serving
        .put(&["events"], &RecordBatch::try_from_iter(columns.map(|(name, it)| (name, text(it)))).unwrap())
        .await
        .unwrap();
    let (mut event, mut events) = (Event::new(Kind::Step, "step"), EventBuilder::new());
    event.attrs = &[("api_key", "k"), ("lr", "1")];
    events.push(&event).unwrap();
    serving.put(&["reduced", "events", "node", "0"], &events.finish().unwrap()).await.unwrap();
    let monitor = serving.monitor.clone();
    serving.stop().await;

    let mut pipeline = Pipeline::new();
    let stored = pipeline.source("store", Files::new([store.path()])).unwrap();
    let stored = pipeline.collect(stored).await.unwrap();
    let rows =
        stored.iter().flat_map(|batch| (0..batch.num_rows()).map(|row| array_value_to_string(&batch["attrs"], row)));
    assert_eq!(Vec::from_iter(rows.map(Result::unwrap)), ["{lr: 1}"; 2]);
    assert_eq!(monitor.notices().iter().filter(|notice| notice.reason.ends_with("may hold a secret")).count(), 3);
}
