//! What is wrong is said in one line, with exit status 2.

use std::net::TcpListener;
use std::path::Path;

use crate::processes::{Cluster, Process, lagline_cluster, plugin};
use crate::stores;

const COUNT: &str = "SELECT count(*) FROM events";

#[test]
fn no_scheduler_or_no_executor() {
    let (store, mut cluster) = (stores::of_one_job(4, 2), Cluster::start(0));
    let mut client = cluster.client(lagline_cluster(), COUNT, store.path());
    client.args(["--wait", "0"]);
    let error = Process::start(&mut client).error();
    assert!(error.starts_with(&format!("the scheduler at {} has no executor", cluster.address)), "{error}");

    cluster.scheduler.kill();
    let mut executor = lagline_cluster();
    executor.args(["executor", "--scheduler", &cluster.address, "--wait", "0"]);
    for error in [client, executor].map(|mut command| Process::start(&mut command).error()) {
        assert!(error.starts_with(&format!("no scheduler answers at {}: ", cluster.address)), "{error}");
    }
}

#[test]
fn a_port_that_is_taken() {
    let (taken, cluster) = (TcpListener::bind("127.0.0.1:0").unwrap(), Cluster::start(0));
    let address = taken.local_addr().unwrap().to_string();
    for command in [&["scheduler"][..], &["executor", "--scheduler", &cluster.address]] {
        let error = Process::start(lagline_cluster().args(command).args(["--listen", &address])).error();
        assert!(error.starts_with(&format!("cannot listen on {address}: ")), "{error}");
    }
}

#[test]
fn an_operator_that_an_executor_lacks() {
    let (store, cluster) = (stores::of_one_job(4, 2), Cluster::start(1));
    let mut client = cluster.client(plugin(), "SELECT * FROM longest(events)", store.path());
    let error = Process::start(client.args(["--wait", "120"])).error();
    assert!(error.starts_with("executor 127.0.0.1:") && error.contains(": it has no operator `longest`;"), "{error}");
}

#[test]
fn wrong_queries_and_stores() {
    let (store, cluster) = (stores::of_one_job(4, 2), Cluster::start(1));
    for (query, part) in [
        ("SELECT rnak FROM events", "unknown column `rnak`"),
        ("SELECT * FROM kde(events, gruop_by => ['rank'])", "kde: unknown option `gruop_by`"),
        ("SELECT sum(start_ns) FROM events", ": a sum does not fit in 64 bits"),
        ("SELECT * FROM kde((SELECT 1 / (rank - rank) AS duration_ns FROM events))", "Divide by zero"),
        ("EXPLAIN ANALYZE SELECT * FROM events", "not supported: EXPLAIN ANALYZE on a cluster"),
    ] {
        let error = cluster.ask(query, store.path()).error();
        assert!(error.contains(part) && error.len() < 300, "{query}: {error}");
    }
    assert!(cluster.ask(COUNT, cluster.work_dir.path()).error().contains("not a store"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_store_that_an_executor_cannot_see() {
    let (store, other, mut cluster) = (stores::of_one_job(4, 2), stores::of_one_job(4, 2), Cluster::start(0));
    let nothing = tempfile::tempdir().unwrap();
    for (folder, part) in [(&nothing, "cannot read the store: /proc/self/cwd: not a store"), (&other, "it is missing")]
    {
        cluster.add_executor(lagline_cluster().current_dir(folder));
        // This path leads each process to a folder of its own.
        let mut client = cluster.client(lagline_cluster(), COUNT, Path::new("/proc/self/cwd"));
        let error = Process::start(client.current_dir(&store).args(["--wait", "120"])).error();
        assert!(error.starts_with("executor 127.0.0.1:") && error.contains(part), "{error}");
        cluster.executors.clear();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn servers_listen_on_loopback_alone() {
    let (store, cluster) = (stores::of_one_job(4, 2), Cluster::start(1));
    cluster.ask(COUNT, store.path()).rows().unwrap();
    let listening_ips = |server: &Process| {
        let files = std::fs::read_dir(format!("/proc/{}/fd", server.id())).unwrap();
        let files = Vec::from_iter(files.filter_map(|file| file.ok()?.path().read_link().ok()));
        let tables = ["tcp", "tcp6"].map(|table| std::fs::read_to_string(format!("/proc/net/{table}")));
        let ip = |line: &str| {
            let cells = Vec::from_iter(line.split_whitespace());
            let is_own = files.contains(&format!("socket:[{}]", cells[9]).into());
            (is_own && cells[3] == "0A").then(|| cells[1].split(':').next().unwrap().to_owned())
        };
        Vec::from_iter(tables.iter().flatten().flat_map(|table| table.lines()).filter_map(ip))
    };
    let loopback = format!("{:08X}", u32::from_ne_bytes([127, 0, 0, 1]));
    assert_eq!(listening_ips(&cluster.scheduler), [&*loopback]);
    assert_eq!(listening_ips(&cluster.executors[0]), [&*loopback; 2]);
}
