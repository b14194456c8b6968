//! `lagline serve` as a process, with nodes that forward to it.

#[path = "../../collector/tests/collector/node.rs"]
mod node;

use std::convert::identity;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout};
use std::sync::Arc;

use arrow_flight::FlightClient;
use arrow_flight::encode::FlightDataEncoderBuilder;
use futures::future::join_all;
use futures::{StreamExt, stream};
use lagline::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lagline::collector::access::Address;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tonic::transport::Endpoint;

use self::node::{Node, SLOW_RANK, STEPS, TABLES, forwarded_rows, run_steps, slowed_job, stored_rows, until};
use crate::command::Folder;

struct Serve {
    child: Child,
    place: String,
    stdout: BufReader<ChildStdout>,
}

impl Serve {
    fn start(folder: &Folder, listen: &str) -> Self {
        let mut command = folder.command(&["serve", "--store", "store", "--listen", listen]);
        let mut child = command.env_remove("LAGLINE_TOKEN").spawn().unwrap();
        let line = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let place = line.strip_prefix("listening on grpc://").expect(&line).into();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, place }
    }

    fn next_alert(&mut self) -> Option<Value> {
        (&mut self.stdout).lines().next().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }
}

impl Drop for Serve {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn killed_in_mid_stream_and_started_again_it_carries_on() {
    let (folder, job) = (Folder::new(), slowed_job().await);
    let (store, mut first) = (folder.path("store"), Serve::start(&folder, "127.0.0.1:0"));
    let (place, address) = (first.place.clone(), Address::parse(&first.place).unwrap());
    let nodes = [0..2, 2..4].map(|ranks| Node::start(&job, ranks, &address, identity));
    run_steps(&nodes, 0..25).await;
    until(|| stored_rows(&store, "activity") > 0 && !nodes[0].alerts.open().is_empty()).await;
    let opened = first.next_alert().unwrap();
    assert_eq!((&opened["change"], &opened["ranks"]), (&json!("opened"), &json!([SLOW_RANK])));

    run_steps(&nodes, 25..30).await;
    let committed = TABLES.map(|table| stored_rows(&store, table));
    drop(first);
    assert!(TABLES.iter().zip(committed).all(|(table, rows)| stored_rows(&store, table) >= rows));
    run_steps(&nodes, 30..35).await;
    until(|| nodes.iter().all(|node| node.warnings.lock().unwrap().len() == 1)).await;

    let mut second = Serve::start(&folder, &place);
    run_steps(&nodes, 35..STEPS).await;
    let ended = join_all(nodes.map(Node::end)).await;
    second.signal(Signal::SIGTERM);
    let later = std::iter::from_fn(|| second.next_alert()).map(|alert| json!([alert["change"], alert["id"]]));
    assert_eq!(Vec::from_iter(later), [json!(["closed", opened["id"]])]);
    assert!(second.child.wait().unwrap().success());

    for table in TABLES {
        assert_eq!(stored_rows(&store, table), forwarded_rows(&ended, table), "{table}");
    }
    let steps = "SELECT count(*) AS n, count(DISTINCT rank * 1000 + step) AS different FROM events WHERE kind = 'step'";
    assert_eq!(folder.rows(steps, &["store"]), json!([{"n": 4 * STEPS, "different": 4 * STEPS}]));
    assert_eq!(stored_rows(&store, "alerts"), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_leaves_the_summaries_of_the_open_window() {
    let folder = Folder::new();
    let counted = || folder.rows("SELECT coalesce(sum(count), 0) AS n FROM summaries", &["store"])[0]["n"].clone();
    for (steps, total) in [(0..30, 30), (30..45, 45)] {
        let serve = Serve::start(&folder, "127.0.0.1:0");
        let durations = Arc::new(Int64Array::from_value(200, steps.clone().count()));
        let columns: [(_, ArrayRef); 2] =
            [("step", Arc::new(Int64Array::from_iter_values(steps))), ("duration_ms", durations)];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        // The stream stays open, so the rank does not end.
        let messages = FlightDataEncoderBuilder::new().build(stream::iter([Ok(batch)]).chain(stream::pending()));
        let channel = Endpoint::from_shared(format!("http://{}", serve.place)).unwrap().connect().await.unwrap();
        let _replies = FlightClient::new(channel).do_put(messages).await.unwrap();
        until(|| counted() == total).await;
        drop(serve);
        assert_eq!(counted(), total);
    }
}

#[test]
fn it_answers_sql_on_its_port_and_drains_on_ctrl_c() {
    let folder = Folder::new();
    let mut serve = Serve::start(&folder, "127.0.0.1:0");
    assert_eq!(folder.rows("SELECT count(*) AS n FROM events", &["--server", &serve.place]), json!([{"n": 0}]));
    folder.run(&["serve", "--store", "other", "--listen", &serve.place]).assert_refused(&["cannot listen on"]);
    serve.signal(Signal::SIGINT);
    assert!(serve.child.wait().unwrap().success());
}
