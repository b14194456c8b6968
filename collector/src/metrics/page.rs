//! The series of one scrape.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::UNIX_EPOCH;

use lagline_core::{Monitor, NoticeKind, Result, columns};
use lagline_diagnosis::Alert;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::Facts;
use super::jobs::Jobs;
use super::labels::{Labels, job_labels, one};

/// The costliest are listed. `open_findings` counts all.
const MAX_FINDING_SERIES: usize = 1024;
/// So that a slow stage of a large job leaves room for other findings.
const MAX_RANKS_OF_A_FINDING: usize = 64;

pub(super) fn gather(open: &[Arc<Alert>], facts: &Facts) -> Registry {
    let mut page = Page(Registry::with_prefix("lagline"));
    if let Some((monitor, sources)) = &facts.graph {
        page.add_graph(monitor, sources);
    }
    page.count("steps_with_lost_events", "Steps of one rank in which a probe dropped events", facts.steps_with_losses);
    page.level("connections", "Streams of rows that are open", facts.connections);
    page.level("open_findings", "Findings that are open", open.len() as u64);
    page.gauges("finding_cost_ratio", "The share of its job's time that an open finding costs", costs(open));
    page.add_jobs(&facts.jobs);
    page.level("running_queries", "Queries that run or wait for their turn", facts.queries.running);
    let outcomes = [("answered", facts.queries.answered), ("failed", facts.queries.failed)];
    page.counters("queries", "Queries that have ended", outcomes.map(|(how, count)| (one("outcome", how), count)));
    page.0
}

/// The names of a graph's sources.
pub(super) fn sources(monitor: &Monitor) -> Result<Vec<String>> {
    let mut sources = Vec::new();
    for nodes in monitor.table("nodes")? {
        let (names, roles) = (columns::texts(&nodes, "name")?, columns::texts(&nodes, "role")?);
        let rows = (0..nodes.num_rows()).filter(|&row| roles.get(row) == Some("source"));
        sources.extend(rows.filter_map(|row| names.get(row)).map(String::from));
    }
    Ok(sources)
}

fn costs(open: &[Arc<Alert>]) -> BTreeMap<Labels, f64> {
    let mut findings: Vec<_> = open.iter().map(|alert| &alert.finding).collect();
    findings.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    let series = findings.into_iter().flat_map(|finding| {
        let ranks = finding.ranks.iter().take(MAX_RANKS_OF_A_FINDING).map(i64::to_string);
        ranks.chain(finding.ranks.is_empty().then(String::new)).map(|rank| {
            let fault = vec![("cause", finding.cause.as_str().into()), ("rank", rank)];
            ([job_labels(&finding.job_id()), fault].concat(), finding.cost)
        })
    });
    let mut costs = BTreeMap::new();
    for (labels, cost) in series.take(MAX_FINDING_SERIES) {
        *costs.entry(labels).or_default() += cost;
    }
    costs
}

struct Page(Registry);

impl Page {
    fn add_graph(&mut self, monitor: &Monitor, sources: &[String]) {
        let rows = sources.iter().map(|name| (one("source", name), monitor.counter(name, "rows_out").unwrap_or(0)));
        self.counters("received_rows", "Rows that have come in", rows);
        let notices = monitor.notices();
        let lost = [NoticeKind::Dropped, NoticeKind::Late].map(|kind| {
            let counts = notices.iter().filter(|notice| notice.kind == kind).map(|notice| notice.count);
            (one("kind", kind.as_str()), counts.fold(0, u64::saturating_add))
        });
        self.counters("dropped_events", "Events that were lost, or came too late", lost);
    }

    fn add_jobs(&mut self, jobs: &Jobs) {
        let each = || jobs.0.iter().map(|(job, last)| (job.clone(), last));
        self.gauges("job_step", "The job's last step", each().map(|(job, last)| (job, last.number as f64)));
        let durations = each().map(|(job, last)| (job, last.duration_ns as f64 / 1e9));
        self.gauges("job_step_seconds", "How long that step took", durations);
        let times =
            each().filter_map(|(job, last)| Some((job, last.heard.duration_since(UNIX_EPOCH).ok()?.as_secs_f64())));
        self.gauges("job_step_timestamp_seconds", "When that step was first heard of", times);
    }

    fn count(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstCounter::new(value));
    }

    fn level(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstGauge::new(value as i64));
    }

    fn counters(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, u64)>) {
        let family = Family::<Labels, Counter>::default();
        for (labels, value) in series {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }

    fn gauges(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in series {
            family.get_or_create(&labels).set(value);
        }
        self.0.register(name, help, family);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn alert(job: &str, ranks: Vec<i64>, cost: f64) -> Arc<Alert> {
        let alert = json!({
            "change": "opened", "id": "1", "job": job, "cause": "host", "ranks": ranks, "cost": cost, "ratio": 1.5,
            "pattern": "onset", "hosts": [], "devices": [], "steps": [], "names": [], "evidence": [], "ruled_out": [],
            "summary": "", "sql": "", "advice": ""
        });
        serde_json::from_value(alert).unwrap()
    }

    #[test]
    fn findings_are_listed_by_rank_and_only_the_costliest() {
        let cost = |open: &[Arc<Alert>], job: &str, rank: &str| {
            costs(open).get(&vec![("job", job.into()), ("cause", "host".into()), ("rank", rank.into())]).copied()
        };
        let mut open = vec![alert("a", vec![2, 3], 0.25), alert("a", vec![3], 0.5), alert("b", vec![], 0.125)];
        assert_eq!([cost(&open, "a", "2"), cost(&open, "a", "3"), cost(&open, "b", "")], [0.25, 0.75, 0.125].map(Some));
        open.extend((0..100).map(|job| alert(&job.to_string(), (0..1000).collect(), 0.2)));
        assert!(costs(&open).len() <= MAX_FINDING_SERIES);
        assert_eq!([cost(&open, "a", "2"), cost(&open, "b", "")], [Some(0.25), None]);
    }
}
