//! Replays messages through `Activity` and `Watch`, on one thread and with no clock. `bench/watch.rs` uses it too.

use lagline_core::arrow::array::RecordBatch;
use lagline_core::{Context, Message, Operator, OperatorFactory, Output, SourceFactory, events};
use lagline_diagnosis::{Activity, Alert, Watch};
use lagline_simulator::simulate::Simulate;

/// Drives an operator by hand, and returns its batches. It finishes only if `finishes`.
pub(super) fn drive(operator: &mut dyn Operator, messages: &[Message], finishes: bool) -> Vec<RecordBatch> {
    let mut out = Output::default();
    for message in messages {
        match message {
            Message::Batch(batch) => operator.push(batch.clone(), &mut out).unwrap(),
            Message::Watermark(watermark) => operator.advance(watermark, &mut out).unwrap(),
            _ => {}
        }
    }
    if finishes {
        operator.finish(&mut out).unwrap();
    }
    batches(&out.take_messages())
}

pub(super) fn batches(messages: &[Message]) -> Vec<RecordBatch> {
    messages
        .iter()
        .filter_map(|message| if let Message::Batch(batch) = message { Some(batch.clone()) } else { None })
        .collect()
}

pub(super) fn new_activity() -> Box<dyn Operator> {
    Activity::default().plan(&events::schema()).unwrap().instance()
}

pub(super) fn instance(watch: Watch) -> Box<dyn Operator> {
    watch.plan(Activity::default().plan(&events::schema()).unwrap().schema()).unwrap().instance()
}

/// The rows that `Activity` has emitted when these messages are through, and the input has not ended.
pub(super) fn activity(messages: &[Message]) -> Vec<RecordBatch> {
    drive(&mut *new_activity(), messages, false)
}

/// All alerts, with the input ending after these messages.
pub(super) fn watch(messages: &[Message]) -> Vec<Alert> {
    watch_with(Watch::default(), messages)
}

pub(super) fn watch_with(watch: Watch, messages: &[Message]) -> Vec<Alert> {
    let activity = Vec::from_iter(drive(&mut *new_activity(), messages, true).into_iter().map(Message::Batch));
    drive(&mut *instance(watch), &activity, true).iter().flat_map(|batch| Alert::from_batch(batch).unwrap()).collect()
}

pub(super) async fn simulate(job: Simulate) -> Vec<Message> {
    let (mut source, mut messages) = (job.build(&Context::new(Default::default())).unwrap(), Vec::new());
    while let Some(message) = source.next().await.unwrap() {
        messages.push(message);
    }
    messages
}
