use std::time::Instant;

use tokio::sync::watch;

use super::queue::Outlet;
use crate::{Message, Result, Source};

pub(super) async fn run(mut source: Box<dyn Source>, outlet: Outlet, mut stop: watch::Receiver<bool>) -> Result<()> {
    let mut is_draining = false;
    let whole = loop {
        let began = Instant::now();
        let message = tokio::select! {
            biased;
            stopped = stop.wait_for(|stopped| *stopped && !is_draining) => match stopped {
                Ok(_) => None,
                // The run's handle is gone. Ending the input now would let the sinks commit an abandoned run.
                Err(_) => return Ok(()),
            },
            message = source.next() => Some(message?),
        };
        outlet.node.context.stats.add_busy(began.elapsed());
        match message {
            Some(Some(Message::Batch(batch))) => outlet.send_in_parts(&batch).await?,
            Some(Some(message)) => outlet.send(message).await?,
            Some(None) => break true,
            None if source.drain() => is_draining = true,
            // A live source has no end of its own: when it is stopped, it has given all there was.
            None => break source.is_live(),
        }
        // A source that is always ready must still let the other nodes run.
        tokio::task::consume_budget().await;
    };
    outlet.end(whole).await;
    Ok(())
}
