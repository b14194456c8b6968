use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::FutureExt;
use lagline_core::{Context, Message, NoticeKind, Settings, Source, SourceFactory, Watermark};
use lagline_sources::Feed;

fn batch(server: &str, second: i64) -> RecordBatch {
    let columns: [(&str, ArrayRef); 2] =
        [("server", Arc::new(StringArray::from(vec![server]))), ("second", Arc::new(Int64Array::from(vec![second])))];
    RecordBatch::try_from_iter(columns).unwrap()
}

async fn next(source: &mut Box<dyn Source>) -> String {
    match source.next().await.unwrap() {
        Some(Message::Batch(_)) => "batch".into(),
        Some(Message::Watermark(watermark)) => format!("before {}", watermark.bound().unwrap().1),
        Some(_) => "idle".into(),
        None => "end".into(),
    }
}

#[tokio::test]
async fn messages_pass_in_order_until_the_last_sender_is_dropped() {
    let (feed, sender) = Feed::new(batch("a", 0).schema());
    let source = &mut feed.build(&Context::new(Settings::default())).unwrap();
    let other = sender.clone();
    sender.send(batch("a", 1)).await.unwrap();
    sender.watermark(Watermark::before("second", 2)).await.unwrap();
    assert!(sender.idle().now_or_never().is_none(), "a full feed makes its sender wait");
    drop(sender);
    assert_eq!([next(source).await, next(source).await], ["batch", "before 2"]);
    other.idle().await.unwrap();
    drop(other);
    assert_eq!([next(source).await, next(source).await], ["idle", "end"]);
}

#[tokio::test]
async fn a_silent_member_is_reported_without_another_batch() {
    let (feed, sender) = Feed::new(batch("a", 0).schema());
    let feed = feed.progress("second", "server").members(1).silent_after(Duration::from_millis(1));
    let context = Context::new(Settings::default());
    let source = &mut feed.build(&context).unwrap();
    sender.send(batch("web", 4)).await.unwrap();
    assert_eq!([next(source).await, next(source).await, next(source).await], ["batch", "before 4", "idle"]);
    let notice = &context.notices()[0];
    assert_eq!((notice.kind, &*notice.reason), (NoticeKind::Silent, "server \"web\" has sent nothing for 1ms"));
}

#[tokio::test]
async fn wrong_columns_and_an_ended_graph_are_errors() {
    let (feed, sender) = Feed::new(batch("a", 0).schema());
    let error = sender.send(batch("a", 0).project(&[1]).unwrap()).await.unwrap_err();
    assert!(error.to_string().ends_with("it has the columns (second), not (server, second)"), "{error}");
    let error = feed.progress("server", "second").build(&Context::new(Settings::default())).err().unwrap();
    assert!(error.to_string().starts_with("column `server` must hold whole numbers"), "{error}");
    assert_eq!(sender.idle().await.unwrap_err().to_string(), "the feed's graph has ended");
}
