//! Queries to `lagline serve`, and what they cannot do.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr};
use std::time::Duration;

use futures::TryStreamExt;
use lagline::collector::access::Address;
use lagline::collector::flight_sql::{Client, Queries};
use serde_json::json;

use crate::command::{Folder, Outcome, trace};

const ENDLESS: &str = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)";

/// Serves the store of [`Folder::with_traces`].
struct Server {
    folder: Folder,
    process: Child,
    log: BufReader<ChildStderr>,
    address: String,
}

impl Server {
    fn start(options: &[&str]) -> Self {
        let folder = Folder::with_traces();
        folder.run(&["ingest", "traces", "--store", "store"]).success();
        Self::start_in(folder, options)
    }

    fn start_in(folder: Folder, options: &[&str]) -> Self {
        let arguments = [&["serve", "--store", "store", "--listen", "127.0.0.1:0"], options].concat();
        let mut process = folder.command(&arguments).spawn().unwrap();
        let (mut log, mut line) = (BufReader::new(process.stderr.take().unwrap()), String::new());
        log.read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on ").expect(&line).into();
        Self { folder, process, log, address }
    }

    fn ask(&self, query: &str, options: &[&str]) -> Outcome {
        self.folder.run(&[&["sql", query, "--server", &self.address], options].concat())
    }

    fn client(&self) -> Client {
        Client::new(Address::parse(&self.address).unwrap())
    }

    /// On a busy machine even this query may pass a short limit, so it is tried again.
    #[track_caller]
    fn assert_serving(&self) {
        let answer = || self.ask("SELECT count(*) AS n FROM events", &["--format", "csv"]).stdout;
        assert!((0..50).any(|_| answer() == "n\n6\n"));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn a_server_answers_as_its_store_does_in_every_format() {
    let server = Server::start(&[]);
    for query in [
        "SELECT * FROM events ORDER BY rank, start_ns",
        "SELECT * FROM zscore(events, group_by => ['name']); SHOW TABLES",
        "SELECT name, array_agg(kind) FROM events WHERE rank > 9 GROUP BY name",
    ] {
        for format in ["table", "json", "csv"] {
            let expected = server.folder.run(&["sql", query, "store", "--format", format]).success();
            assert_eq!(server.ask(query, &["--format", format]).success(), expected);
        }
    }
    server.ask("SELECT rnak FROM events", &[]).assert_refused(&["did you mean `rank`"]);
    server.ask("SELECT 1", &["traces"]).assert_refused(&["one address"]);
    server.ask("SELECT 1", &["--job", "a"]).assert_refused(&["one address"]);
    server.folder.run(&["sql", "SELECT 1", "--token-file", "t"]).assert_refused(&["--server"]);
}

#[test]
fn each_query_sees_what_is_committed_by_then() {
    let server = Server::start_in(Folder::new(), &[]);
    let count = || server.folder.rows("SELECT count(*) AS n FROM events", &[&server.address]);
    assert_eq!(count(), json!([{"n": 0}]));
    server.folder.write("a.json", trace(0, &[("gemm", 1), ("gemm", 2)]));
    server.folder.run(&["ingest", "a.json", "--store", "store"]).success();
    assert_eq!(count(), json!([{"n": 2}]));
}

#[test]
fn a_query_reads_and_writes_no_other_file() {
    let server = Server::start(&[]);
    server.folder.write("private.csv", "0 secret-host\n1 secret-host\n");
    let with_hosts = "SELECT * FROM diagnose(events, HOSTS => 'private.csv')";
    server.folder.run(&["sql", with_hosts, "store"]).success();
    for (query, cause) in [
        (with_hosts, "names a file"),
        ("SELECT * FROM kde(diagnose(events, hosts => 'private.csv'))", "names a file"),
        ("SELECT * FROM 'private.csv'", "unknown table"),
        ("SELECT * FROM kde('private.csv')", "unknown table"),
        ("SELECT * FROM files(paths => ['private.csv'])", "unknown table function"),
        ("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'private.csv'", "cannot name files"),
        ("COPY events TO 'out.csv'", "cannot name files"),
        ("DROP TABLE events", "only queries"),
    ] {
        for query in [query.into(), format!("EXPLAIN ANALYZE {query}")] {
            server.ask(&query, &[]).assert_refused(&[cause]);
        }
    }
    assert!(!server.folder.path("out.csv").exists());
    server.assert_serving();
}

/// Serde says what an option expects when it gets a number.
#[test]
fn every_option_in_sql_that_takes_a_path_is_declared() {
    let (registry, context) = (lagline::registry(), lagline::Context::new(Default::default()));
    let operators = registry.operators().into_iter().map(|part| (part, true));
    let sources = registry.sources().into_iter().filter(|part| part.in_sql).map(|part| (part, false));
    for (part, is_operator) in operators.chain(sources) {
        let takes_path = |option: &&str| {
            let options = lagline::Options::from_iter([(option.to_string(), json!(0.5))]);
            let error = match is_operator {
                true => registry.plan_operator(part.name, &options, &lagline::events::schema()).err(),
                false => registry.build_source(part.name, &options, &context).err(),
            };
            error.is_some_and(|error| error.to_string().contains("expected path"))
        };
        assert_eq!(Vec::from_iter(part.options.iter().copied().filter(takes_path)), part.file_options, "{}", part.name);
    }
}

#[test]
fn a_query_ends_at_the_time_limit_whatever_it_does() {
    let server = Server::start(&["--query-timeout", "1"]);
    let doublings = (1..40).map(|n| format!(", t{n} AS (SELECT a.n FROM t{0} a JOIN t{0} b ON a.n = b.n)", n - 1));
    let slow_to_plan = format!("WITH t0 AS (SELECT 1 AS n){} SELECT * FROM t39", String::from_iter(doublings));
    let recursive = "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n FROM r) SELECT count(*) FROM r";
    for query in [ENDLESS, recursive] {
        server.ask(query, &[]).assert_refused(&["longer than the server's limit of 1s"]);
    }
    // It takes memory too, so either limit may come first.
    server.ask(&slow_to_plan, &[]).assert_refused(&["the server's limit"]);
    server.assert_serving();
}

#[test]
#[cfg(target_os = "linux")]
fn a_query_ends_at_the_memory_limit_whatever_allocates() {
    let server = Server::start(&["--query-memory", "60MB"]);
    for query in [
        "SELECT repeat('12345678', 50000000)",
        "SELECT cardinality(range(50000000))",
        "SELECT cardinality(array_repeat(duration_ns, 10000000)) FROM events",
        "WITH RECURSIVE r AS (SELECT 'x' AS s UNION ALL SELECT s || s FROM r) SELECT count(s) FROM r",
        "SELECT arrow_cast(repeat('x', 50000), 'Dictionary(Int32, Utf8)') FROM range(8000)",
        "SELECT * FROM range(50000000) ORDER BY -value",
    ] {
        server.ask(query, &[]).assert_refused(&["more memory than"]);
    }
    server.assert_serving();
}

#[tokio::test]
async fn a_query_too_long_or_too_deep_is_refused() {
    let server = Server::start(&[]);
    let error = server.client().query(&format!("SELECT '{}'", "x".repeat(300_000))).await.unwrap_err();
    assert_eq!(error.to_string(), "the query is longer than the limit of 256 KiB");
    server.ask(&format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), &[]).assert_refused(&["too deeply"]);
    server.assert_serving();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_waits_for_its_turn_which_a_client_that_leaves_gives_up() {
    let server = Server::start(&["--max-queries", "1", "--query-timeout", "3600"]);
    let client = server.client();
    let mut first = client.query("SELECT * FROM range(1000000000000000)").await.unwrap();
    first.batches.try_next().await.unwrap();
    let mut second = client.query("SELECT 1");
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut second).await.is_err());
    drop(first);
    assert_eq!(second.await.unwrap().batches.try_next().await.unwrap().unwrap().num_rows(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_stops_reading_loses_its_turn_and_is_told() {
    let server = Server::start(&["--max-queries", "1", "--query-timeout", "2"]);
    let unread = loop {
        match server.client().query("SELECT * FROM range(1000000000000000)").await {
            Ok(answer) => break answer,
            Err(error) => assert!(error.to_string().contains("took longer"), "{error}"),
        }
    };
    server.assert_serving();
    let error = unread.batches.try_for_each(|_| async { Ok(()) }).await.unwrap_err();
    assert_eq!(error.to_string(), "the query took longer than the server's limit of 2s");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_does_not_outlive_a_server_that_is_killed() {
    let mut server = Server::start(&["--query-timeout", "3600"]);
    let mut answer = server.client().query(&format!("SELECT * FROM range(10000) UNION ALL {ENDLESS}")).await.unwrap();
    answer.batches.try_next().await.unwrap();
    server.process.kill().unwrap();
    // The query's process shares the log, which ends only when both have.
    server.log.read_to_end(&mut Vec::new()).unwrap();
    let error = answer.batches.try_collect::<Vec<_>>().await.unwrap_err().to_string();
    assert!(error.contains("broke"), "{error}");
    server.ask("SELECT 1", &[]).assert_refused(&["cannot connect to", &server.address]);
}

#[test]
fn the_token_and_the_certificate_come_from_options_or_the_environment() {
    let (folder, signed) = (Folder::new(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    folder.write("cert.pem", signed.cert.pem());
    folder.write("key.pem", signed.signing_key.serialize_pem());
    folder.write("token", "open-sesame\n");
    folder.write("wrong", "open-barley");
    folder.run(&["serve", "--store", "store", "--listen", "0.0.0.0:0"]).assert_refused(&["a token is required"]);

    let server = Server::start_in(folder, &["--token-file", "token", "--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    server.ask("SELECT 1", &["--token-file", "token"]).assert_refused(&["certificate", "--tls-ca"]);
    server.ask("SELECT 1", &["--tls-ca", "cert.pem"]).assert_refused(&["a token is required"]);
    server.ask("SELECT 1", &["--tls-ca", "cert.pem", "--token-file", "wrong"]).assert_refused(&["the token is wrong"]);
    server.ask("SELECT 1", &["--tls-ca", "cert.pem", "--token-file", "token"]).success();
    let mut command = server.folder.command(&["sql", "SELECT 1", &server.address, "--tls-ca", "cert.pem"]);
    assert!(command.env("LAGLINE_TOKEN", "open-sesame").output().unwrap().status.success());
}
