use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use lagline_collector::access::{Access, Address};
use lagline_collector::flight_sql::Queries;
use lagline_collector::{Alerts, Metrics};
use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{BatchSource, Context, Notice, NoticeKind, Pipeline, Result, Source, SourceFactory};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::{Certificates, Echo, SECRET, answer, token};
use crate::node::{Node, SLOW_RANK, run_steps, slowed_job, until};
use crate::serving::server;

/// Has dropped seven events of its one step.
struct Lossy;

impl SourceFactory for Lossy {
    const NAME: &str = "lossy";
    const ABOUT: &str = "Events, less some.";

    fn build(self, context: &Context) -> Result<Box<dyn Source>> {
        context.report(Notice::new(NoticeKind::Dropped, "events").times(7));
        let mut rows = EventBuilder::new();
        rows.push(&Event::new(Kind::Member, lagline_wire::LOST_EVENTS))?;
        rows.push(&Event::new(Kind::Phase, lagline_wire::LOST_EVENTS))?;
        Ok(Box::new(BatchSource::new(events::schema(), [rows.finish()?])))
    }
}

/// The metrics after rows of `activity`: job, part, step and milliseconds.
async fn after(rows: &[(&str, &str, i64, i64)]) -> Metrics {
    let activity = RecordBatch::try_from_iter([
        ("job", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.0))) as ArrayRef),
        ("part", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)))),
        ("step", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.2)))),
        ("duration_ns", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.3 * 1_000_000)))),
    ]);
    let (activity, mut pipeline, metrics) = (activity.unwrap(), Pipeline::new(), Metrics::new(Alerts::default()));
    let activity = pipeline.source_instance("activity", BatchSource::new(activity.schema(), [activity])).unwrap();
    let events = pipeline.source("events", Lossy).unwrap();
    metrics.attach(&mut pipeline, &[activity], &[events]).unwrap();
    pipeline.run().await.unwrap();
    metrics
}

#[track_caller]
fn assert_lines(metrics: &Metrics, lines: &[&str]) {
    let page = metrics.to_string();
    for line in lines {
        assert!(page.lines().any(|found| found.strip_prefix("lagline_") == Some(line)), "{line} in\n{page}");
    }
}

async fn get(mut connection: impl AsyncRead + AsyncWrite + Unpin, token: &str) -> String {
    let request = format!("GET /metrics HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n");
    connection.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    connection.read_to_string(&mut response).await.unwrap();
    response
}

async fn metrics_server(access: Access) -> std::net::SocketAddr {
    let listener = access.listen("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { Metrics::new(Alerts::default()).serve(listener, &access).await.unwrap() });
    address
}

#[tokio::test]
async fn rows_losses_and_each_jobs_last_step_are_told() {
    let odd = "a\"} 1\n\\\r";
    let rows =
        [("a", "step", 5, 200), ("a", "step", 5, 250), ("a", "step", 4, 900), ("a", "work", 6, 1), (odd, "step", 1, 1)];
    let lines = [
        r#"received_rows_total{source="activity"} 5"#,
        r#"received_rows_total{source="events"} 2"#,
        r#"dropped_events_total{kind="dropped"} 7"#,
        "steps_with_lost_events_total 1",
        r#"job_step{job="a"} 5.0"#,
        r#"job_step_seconds{job="a"} 0.25"#,
        "job_step{job=\"a\\\"} 1\\n\\\\\u{fffd}\"} 1.0",
    ];
    assert_lines(&after(&rows).await, &lines);
}

#[tokio::test]
async fn the_page_is_bounded_however_many_and_long_the_names() {
    let names: Vec<String> = (0..2000).map(|job| format!("{job}{}", "é".repeat(1000))).collect();
    let page = after(&Vec::from_iter(names.iter().map(|job| (&**job, "step", 1, 1)))).await.to_string();
    assert_eq!(page.lines().filter(|line| line.starts_with("lagline_job_step{")).count(), 256);
    assert!(page.lines().all(|line| line.len() < 300));
}

#[tokio::test]
async fn connections_and_queries_are_counted_while_they_last() {
    let metrics = Metrics::new(Alerts::default());
    let queries = metrics.counting(Echo);
    let held = (metrics.connection(), queries.query("unread").await.unwrap());
    assert_lines(&metrics, &["connections 1", "running_queries 1"]);
    drop(held);
    for (sql, is_answered) in [("fine", true), ("refuse", false), ("break", false)] {
        assert_eq!(answer(&queries, sql).await.is_ok(), is_answered);
    }
    assert_lines(&metrics, &["connections 0", "running_queries 0"]);
    assert_lines(&metrics, &[r#"queries_total{outcome="answered"} 1"#, r#"queries_total{outcome="failed"} 2"#]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_tells_of_its_nodes_and_their_open_finding() {
    let (store, job) = (tempfile::tempdir().unwrap(), slowed_job().await);
    let server = server(store.path()).metrics("127.0.0.1:0").bind().await.unwrap();
    let (address, alerts) = (Address::parse(&server.address().to_string()).unwrap(), server.alerts());
    let scraped = server.metrics_address().unwrap();
    tokio::spawn(server.run(std::future::pending()));
    let nodes = [0..2, 2..4].map(|ranks| Node::start(&job, ranks, &address, std::convert::identity));
    run_steps(&nodes, 0..25).await;
    until(|| alerts.open().iter().any(|alert| alert.finding.ranks == [SLOW_RANK])).await;
    let page = get(TcpStream::connect(scraped).await.unwrap(), "").await;
    let value =
        |series: &str| page.lines().find_map(|line| line.split_once(series)?.1.parse::<f64>().ok()).expect(&page);
    assert!((0.1..0.6).contains(&value(&format!(",cause=\"compute\",rank=\"{SLOW_RANK}\"}} "))), "{page}");
    assert_eq!(value("lagline_open_findings "), 1.0);
    assert!(value("lagline_connections ") >= 2.0 && value("{source=\"node_activity\"} ") > 0.0, "{page}");
}

#[tokio::test]
async fn a_scrape_needs_the_token() {
    let address = metrics_server(Access::default().token(token())).await;
    for wrong in ["", "wrong"] {
        let response = get(TcpStream::connect(address).await.unwrap(), wrong).await;
        assert!(response.starts_with("HTTP/1.0 401") && !response.contains("lagline_"), "{response}");
    }
    let response = get(TcpStream::connect(address).await.unwrap(), SECRET).await;
    assert!(response.contains("application/openmetrics-text") && response.ends_with("# EOF\n"), "{response}");
}

#[tokio::test]
async fn with_tls_a_scrape_is_https() {
    let certificates = Certificates::for_host("127.0.0.1");
    let address = metrics_server(certificates.access().token(token())).await;
    let _silent = TcpStream::connect(address).await.unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(certificates.path("ca")).unwrap()).unwrap();
    #[allow(deprecated, reason = "it takes the only provider that is built")]
    let tls = TlsConnector::from(Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth()));
    for (token, status) in [("wrong", "HTTP/1.0 401"), (SECRET, "HTTP/1.0 200")] {
        let connection = tls.connect(address.ip().into(), TcpStream::connect(address).await.unwrap()).await.unwrap();
        assert!(get(connection, token).await.starts_with(status));
    }
}
