//! Who gets into each port of a cluster.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use lagline_testing::stranger::{Stranger, as_stranger};
use lagline_testing::{needs_root, output_of};

use crate::processes::{Cluster, Process, lagline_cluster};
use crate::stores::{self, difference, on_one_machine};

/// Its rows pass between executors.
const BY_NAME: &str = "SELECT name, sum(count) AS n FROM kde(events, group_by => ['rank', 'name']) GROUP BY name";
const PERMISSION_DENIED: &str = "7";
const UNAUTHENTICATED: &str = "16";

/// A call to each port of the scheduler and of its first executor, with no message.
fn calls(cluster: &Cluster) -> [Command; 3] {
    let ports = cluster.executors[0].await_line("executor at ");
    let (rows, tasks) = ports.split_once(", with tasks at ").unwrap();
    [
        (&*cluster.address, "ballista.protobuf.SchedulerGrpc/ExecuteQuery"),
        (rows, "arrow.flight.protocol.FlightService/DoAction"),
        (tasks, "ballista.protobuf.ExecutorGrpc/CancelTasks"),
    ]
    .map(|(place, method)| {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--include", "--noproxy", "*", "--http2-prior-knowledge", "-X", "POST"]);
        curl.args(["-H", "content-type: application/grpc", &format!("http://{place}/{method}")]);
        curl
    })
}

fn status(call: &mut Command) -> String {
    let answer = output_of(call);
    answer.lines().find_map(|line| line.strip_prefix("grpc-status: ")).expect(&answer).trim().into()
}

#[test]
fn off_loopback_a_server_needs_a_token_to_start() {
    let cluster = Cluster::start(0);
    for command in [&["scheduler"][..], &["executor", "--scheduler", &cluster.address]] {
        let error = Process::start(lagline_cluster().args(command).args(["--listen", "0.0.0.0:0"])).error();
        assert!(error.contains("off loopback a token is required"), "{error}");
    }
}

#[test]
fn with_a_token_every_port_needs_it() {
    let (store, cluster) = (stores::of_one_job(4, 10), Cluster::with_token(2, "open-sesame"));
    let rows = cluster.ask(BY_NAME, store.path()).rows();
    assert_eq!(difference(BY_NAME, &on_one_machine(BY_NAME, store.path()), rows), None);

    for (token, why) in [("", "a token is required"), ("open", "the token is wrong")] {
        let (client, mut executor) = (cluster.client(lagline_cluster(), BY_NAME, store.path()), lagline_cluster());
        executor.args(["executor", "--scheduler", &cluster.address]);
        for mut command in [client, executor] {
            let error = Process::start(command.env("LAGLINE_TOKEN", token)).error();
            assert!(error.contains(why), "{error}");
        }
    }
    for mut call in calls(&cluster) {
        assert_eq!(status(&mut call), UNAUTHENTICATED, "{call:?}");
        assert_ne!(status(call.args(["-H", "authorization: Bearer open-sesame"])), UNAUTHENTICATED, "{call:?}");
    }
    assert!(cluster.executors.iter().chain([&cluster.scheduler]).all(|server| !server.log().contains("sesame")));
}

#[test]
fn the_rows_between_stages_lie_in_a_private_folder() {
    let cluster = Cluster::start(1);
    let folder = cluster.work_dir.path().read_dir().unwrap().next().unwrap().unwrap();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

needs_root! {
    #[test]
    fn without_a_token_every_port_lets_in_only_its_owner() {
        let cluster = Cluster::start(1);
        for mut call in calls(&cluster) {
            assert_ne!(status(&mut call), PERMISSION_DENIED, "{call:?}");
            assert_eq!(status(as_stranger(&mut call)), PERMISSION_DENIED, "{call:?}");
        }
    }

    #[test]
    fn an_executor_does_not_work_for_another_users_scheduler() {
        let stranger = Stranger::with(env!("CARGO_BIN_EXE_lagline-cluster"));
        let scheduler = Process::start(stranger.command().args(["scheduler", "--listen", "127.0.0.1:0"]));
        let address = scheduler.await_line("scheduler at ");
        let error = Process::start(lagline_cluster().args(["executor", "--scheduler", &address])).error();
        assert!(error.contains("it is another user's"), "{error}");
    }
}
