//! Parts of the cluster are lost while a query runs.

use std::time::Duration;

use crate::processes::{Cluster, Process, eventually, lagline_cluster};
use crate::stores::{self, difference, on_one_machine};

/// Three stages of many tasks, with an operator after each exchange.
const NESTED: &str = "SELECT * FROM w1(kde(events, group_by => ['rank', 'name']), group_by => ['name'])";
/// The same stages, but a row that came twice would show.
const COUNTED: &str = "SELECT name, sum(count) AS n FROM kde(events, group_by => ['rank', 'name']) GROUP BY name";
/// Its first stage takes hours.
const ENDLESS: &str = "SELECT count(*) FROM events a, events b, events c WHERE a.rank + b.rank + c.rank < a.step";

/// Stops `executor` in the middle of a task of `stage`, or of a later one. Returns false if the client ends first.
fn freeze_in_a_task(executor: &Process, stage: u32, client: &mut Process) -> bool {
    let is_at_work = || {
        let stage_of = |task: &String| task.split('/').nth(1)?.parse::<u32>().ok();
        executor.unfinished_tasks().iter().any(|task| stage_of(task) >= Some(stage))
    };
    eventually("a running task", || {
        if is_at_work() {
            executor.signal("STOP");
            std::thread::sleep(Duration::from_millis(50));
            if is_at_work() {
                return Some(true);
            }
            executor.signal("CONT");
        }
        client.has_ended_well().then_some(false)
    })
}

fn assert_same_rows_after_a_kill(query: &str, stage: u32) {
    let (store, mut cluster) = (stores::of_one_job(12, 40), Cluster::start(2));
    let expected = on_one_machine(query, store.path());
    assert!(!expected.is_empty());
    let client = eventually("a query in which the first executor is caught at work", || {
        let mut client = cluster.ask(query, store.path());
        freeze_in_a_task(&cluster.executors[0], stage, &mut client).then_some(client)
    });
    cluster.executors[0].kill();
    assert!(!cluster.executors[0].unfinished_tasks().is_empty());
    assert_eq!(difference(query, &expected, client.rows()), None);
}

#[test]
fn an_executor_is_killed_while_it_reads() {
    assert_same_rows_after_a_kill("SELECT * FROM findings", 1);
}

#[test]
fn an_executor_is_killed_that_holds_the_rows_of_earlier_stages() {
    assert_same_rows_after_a_kill(COUNTED, 2);
}

#[test]
fn an_executor_is_killed_in_the_last_stage() {
    assert_same_rows_after_a_kill(NESTED, 3);
    assert_same_rows_after_a_kill(COUNTED, 3);
}

#[test]
fn tasks_read_the_commit_that_the_query_began_with() {
    let (store, mut cluster) = (stores::of_one_job(6, 40), Cluster::start(1));
    let query = "SELECT * FROM summaries";
    let expected = on_one_machine(query, store.path());
    let client = eventually("a query that is caught at work", || {
        let mut client = cluster.ask(query, store.path());
        freeze_in_a_task(&cluster.executors[0], 1, &mut client).then_some(client)
    });
    cluster.executors[0].kill();

    // Its successor finds more rows, and none of the files that the query names.
    stores::add_job(store.path(), 1, 6, 8);
    stores::compact(store.path());
    assert_ne!(on_one_machine(query, store.path()), expected);
    cluster.add_executor(&mut lagline_cluster());
    assert_eq!(difference(query, &expected, client.rows()), None);
}

#[test]
fn the_loss_of_all_executors_ends_the_query() {
    let (store, mut cluster) = (stores::of_one_job(4, 20), Cluster::start(1));
    cluster.ask("SELECT 1", store.path()).rows().unwrap();
    let client = Process::start(cluster.client(lagline_cluster(), ENDLESS, store.path()).args(["--wait", "1"]));
    cluster.executors[0].await_line("task ");
    cluster.executors[0].kill();
    assert!(client.error().contains("has no executor"));
}

#[test]
fn the_loss_of_the_scheduler_ends_the_query_and_the_executors() {
    let (store, mut cluster) = (stores::of_one_job(4, 20), Cluster::start(1));
    let client = cluster.ask(ENDLESS, store.path());
    cluster.executors[0].await_line("task ");
    cluster.scheduler.kill();
    let lost = format!("lost the scheduler at {}", cluster.address);
    assert!(client.error().starts_with(&lost));
    assert_eq!(cluster.executors.remove(0).error(), lost);
}

#[test]
fn ctrl_c_cancels_the_query_and_sigterm_ends_the_servers() {
    let (store, mut cluster) = (stores::of_one_job(4, 20), Cluster::with_token(1, "the-scheduler-sends-it-too"));
    let client = cluster.ask(ENDLESS, store.path());
    let executor = &cluster.executors[0];
    let long_task = eventually("a long task", || {
        let task = executor.unfinished_tasks().pop_first()?;
        std::thread::sleep(Duration::from_secs(2));
        executor.unfinished_tasks().take(&task)
    });
    client.signal("INT");
    assert_eq!(client.error(), "interrupted");
    // The executor runs one task at a time, so it answers only if that one is gone.
    assert_eq!(cluster.ask("SELECT DISTINCT rank FROM events", store.path()).rows().unwrap().len(), 4);
    assert!(!executor.tasks("ended").contains(&long_task));

    for server in [&mut cluster.executors[0], &mut cluster.scheduler] {
        server.signal("TERM");
        assert!(server.wait().success());
    }
    assert_eq!(cluster.work_dir.path().read_dir().unwrap().count(), 0);
}
