use std::time::{Duration, Instant};

use super::monitor::NodeInfo;
use super::queue::{Inbox, Signal};
use crate::{InputRecord, Message, Result, Sink};

/// `commit_interval` is set for a sink after a live source.
pub(super) async fn run(
    mut sink: Box<dyn Sink>,
    node: &NodeInfo,
    mut inbox: Inbox,
    commit_interval: Option<Duration>,
) -> Result<()> {
    let keeps_inputs = sink.stored().is_some();
    let mut open_inputs = node.inputs.len();
    let mut checkpoints: Vec<InputRecord> = Vec::new();
    let mut commit_due = None;
    let mut all_whole = true;
    while open_inputs > 0 {
        let delivery = match commit_due {
            Some(due) if tokio::time::Instant::now() >= due => {
                sink.commit(&[]).await?;
                commit_due = None;
                continue;
            }
            Some(due) => match tokio::time::timeout_at(due, inbox.recv()).await {
                Ok(delivery) => delivery,
                Err(_) => continue,
            },
            None => inbox.recv().await,
        };
        // An input vanished, so it has failed: nothing more may be committed.
        let Some(delivery) = delivery else { return Ok(()) };
        let began = Instant::now();
        match delivery.signal {
            Signal::Message(Message::Batch(batch)) => {
                node.context.stats.input.add(batch.num_rows(), delivery.bytes);
                sink.write(batch.clone()).await?;
                node.record_output(&batch, delivery.bytes);
                commit_due = commit_due.or(commit_interval.map(|interval| tokio::time::Instant::now() + interval));
            }
            Signal::Message(Message::Checkpoint(input)) if node.inputs.len() == 1 => {
                node.context.stats.input.add(input.attached_rows as usize, 0);
                sink.commit(&[input]).await?;
            }
            // Rows of several sources are mixed, so their inputs can only be committed together.
            Signal::Message(Message::Checkpoint(input)) => checkpoints.push(input),
            Signal::Message(_) => {}
            Signal::End { whole } => {
                all_whole &= whole;
                open_inputs -= 1;
            }
        }
        node.context.stats.add_busy(began.elapsed());
    }
    // Part of an input must not be stored: the next run would store the whole of it beside that part.
    if all_whole || !keeps_inputs {
        sink.commit(&checkpoints).await?;
    }
    sink.close().await
}
