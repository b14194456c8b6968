//! Sends what a node has reduced its events to, by Arrow Flight, to a [server](crate::serve::Server).

mod backlog;
mod link;
mod protocol;
mod sink;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lagline_core::{Pipeline, Result};

use self::link::{Link, Warnings};
pub(crate) use self::protocol::{Origin, Reply, Table};
use self::sink::Forwarding;
use crate::Alerts;
use crate::access::Address;
use crate::reduce::Reduced;

/// Sends a node's activity, summaries and kept events to a server, and publishes the alerts that come back.
///
/// It never holds up or fails its pipeline. Rows wait in a buffer until the server has committed them, and are sent
/// again after a lost connection. Those that do not fit are dropped, and counted in the `stats` table.
///
/// ```no_run
/// use lagline_collector::reduce::{self, Keep};
/// use lagline_collector::{Alerts, access::Address, flight::Forward};
///
/// # #[tokio::main] async fn main() -> lagline_core::Result<()> {
/// let (mut pipeline, alerts) = (lagline_core::Pipeline::new(), Alerts::default());
/// let events = pipeline.source("probe", lagline_sources::Probe::new("probe.socket"))?;
/// let reduced = reduce::attach(&mut pipeline, events, Keep::Findings, &alerts)?;
/// let server = Address::parse("collector:7447")?;
/// Forward::new(&server, alerts, |warning| eprintln!("{warning}")).attach(&mut pipeline, &reduced)?;
/// pipeline.run().await?;
/// # Ok(()) }
/// ```
pub struct Forward {
    address: Address,
    alerts: Alerts,
    warnings: Arc<Warnings>,
    buffer_bytes: usize,
    last_wait: Duration,
}

impl Forward {
    /// `on_warning` is told when the server cannot be reached or refuses the rows, and at the end how many were dropped.
    pub fn new(address: &Address, alerts: Alerts, on_warning: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let (address, warnings) = (address.clone(), Arc::new(Warnings::new(on_warning)));
        Self { address, alerts, warnings, buffer_bytes: 128 << 20, last_wait: Duration::from_secs(10) }
    }

    /// The most bytes of each table that wait for the server; by default 128 MiB.
    #[must_use]
    pub fn buffer_bytes(self, buffer_bytes: usize) -> Self {
        Self { buffer_bytes, ..self }
    }

    /// How long the end of the pipeline waits for the server to commit the last rows; by default 10 seconds.
    #[must_use]
    pub fn last_wait(self, last_wait: Duration) -> Self {
        Self { last_wait, ..self }
    }

    /// Adds the sinks `forward_activity`, `forward_summaries` and `forward_events`.
    pub fn attach(self, pipeline: &mut Pipeline, reduced: &Reduced) -> Result<()> {
        let Self { address, alerts, warnings, buffer_bytes, last_wait } = self;
        let sender = crate::runs::recorder_name();
        for table in Table::ALL {
            let input = table.node(reduced);
            let link = Link {
                address: address.clone(),
                table,
                sender: sender.clone(),
                schema: pipeline.schema(input)?,
                alerts: alerts.clone(),
                warnings: warnings.clone(),
            };
            let name = format!("forward_{}", table.name());
            pipeline.sink(&name, &[input], Forwarding { link, buffer_bytes, last_wait })?;
        }
        Ok(())
    }
}

impl fmt::Debug for Forward {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forward").field("address", &self.address).finish_non_exhaustive()
    }
}
