use std::time::Instant;

use tokio::sync::watch;

use super::queue::Outlet;
use crate::{Result, Source};

pub(super) async fn run(mut source: Box<dyn Source>, outlet: Outlet, mut stop: watch::Receiver<bool>) -> Result<()> {
    let whole = loop {
        let began = Instant::now();
        let message = tokio::select! {
            biased;
            // A live source has no end of its own: when it is stopped, it has given all there was.
            _ = stop.wait_for(|stopped| *stopped) => None,
            message = source.next() => Some(message?),
        };
        outlet.node.context.stats.add_busy(began.elapsed());
        match message {
            Some(Some(message)) => outlet.send(message).await?,
            Some(None) => break true,
            None => break source.is_live(),
        }
        // A source that is always ready must still let the other nodes run.
        tokio::task::consume_budget().await;
    };
    outlet.end(whole).await;
    Ok(())
}
