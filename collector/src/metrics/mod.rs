//! Prometheus metrics. They are gathered anew for each scrape, so a series goes when its job or finding does.

mod jobs;
mod labels;
mod page;
mod queries;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use lagline_core::{Monitor, Node, Pipeline, Result, lock};
use tokio::net::TcpListener;

use crate::Alerts;
use crate::access::Access;
use crate::flight_sql::Queries;
use jobs::{Jobs, LossSink, StepSink};
use queries::{Counted, QueryCounts};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The metrics of a collector. Clones share them. `docs/serve.md` lists them.
///
/// ```
/// use lagline_collector::{Alerts, Metrics};
///
/// let metrics = Metrics::new(Alerts::default());
/// assert!(metrics.to_string().contains("\nlagline_connections 0\n"));
/// ```
#[derive(Clone, Debug)]
pub struct Metrics {
    alerts: Alerts,
    facts: Arc<Mutex<Facts>>,
}

#[derive(Debug, Default)]
struct Facts {
    /// The graph, and the names of its sources.
    graph: Option<(Monitor, Vec<String>)>,
    connections: u64,
    jobs: Jobs,
    steps_with_losses: u64,
    queries: QueryCounts,
}

impl Metrics {
    /// Metrics that list the open findings among `alerts`.
    pub fn new(alerts: Alerts) -> Self {
        Self { alerts, facts: Arc::default() }
    }

    /// Follows the steps in nodes of `activity` and the losses marked in nodes of `events`, and counts the rows of all
    /// sources. Call it once, when the other nodes have been added.
    pub fn attach(&self, pipeline: &mut Pipeline, activity: &[Node], events: &[Node]) -> Result<()> {
        pipeline.sink_instance("step_metrics", activity, StepSink(self.clone()))?;
        pipeline.sink_instance("loss_metrics", events, LossSink(self.clone()))?;
        let monitor = pipeline.monitor();
        let sources = page::sources(&monitor)?;
        self.facts().graph = Some((monitor, sources));
        Ok(())
    }

    /// Counts a sender as connected, until the value is dropped.
    #[must_use = "the connection is counted only while this lives"]
    pub fn connection(&self) -> impl Send + Sync + use<> {
        Raised::new(self, |facts| &mut facts.connections)
    }

    /// Wraps `queries`, so that these metrics count them while they run and when they end.
    pub fn counting<Q: Queries>(&self, queries: Q) -> impl Queries + use<Q> {
        Counted { queries, metrics: self.clone() }
    }

    /// Answers `GET /metrics` until the future is dropped.
    ///
    /// Prometheus runs as a user of its own, so if `access` has no token, every user of the machine is let in.
    pub async fn serve(self, listener: TcpListener, access: &Access) -> Result<()> {
        let scrape = |State(metrics): State<Self>| async move { ([(CONTENT_TYPE, OPEN_METRICS)], metrics.to_string()) };
        access.serve_to_all_users(listener, Router::new().route("/metrics", get(scrape)).with_state(self)).await
    }

    fn facts(&self) -> MutexGuard<'_, Facts> {
        lock(&self.facts)
    }
}

/// The text that a scrape gets.
impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let page = page::gather(&self.alerts.open(), &self.facts());
        prometheus_client::encoding::text::encode(f, &page)
    }
}

/// Keeps a gauge one higher while it lives.
struct Raised {
    metrics: Metrics,
    gauge: fn(&mut Facts) -> &mut u64,
}

impl Raised {
    fn new(metrics: &Metrics, gauge: fn(&mut Facts) -> &mut u64) -> Self {
        *gauge(&mut metrics.facts()) += 1;
        Self { metrics: metrics.clone(), gauge }
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        *(self.gauge)(&mut self.metrics.facts()) -= 1;
    }
}
