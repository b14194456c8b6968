//! Nodes that forward to a server, or fail to.

use std::convert::identity;
use std::time::Duration;

use futures::future::join_all;
use lagline_collector::WallClock;
use lagline_collector::access::{Access, Address, Token};
use lagline_core::{Monitor, NoticeKind};
use lagline_diagnosis::{Cause, Change};
use tempfile::tempdir;
use tokio::net::TcpListener;

use crate::node::{Node, SLOW_RANK, STEPS, TABLES, forwarded_rows, run_steps, slowed_job, stored_rows, until};
use crate::serving::{Serving, server};

fn dropped_rows(node: &Monitor) -> u64 {
    node.notices().iter().filter(|notice| notice.kind == NoticeKind::Dropped).map(|notice| notice.count).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn both_nodes_hear_of_the_slow_rank_while_the_job_runs_and_the_store_gets_every_row() {
    let (store, job) = (tempdir().unwrap(), slowed_job().await);
    let serving = Serving::start(server(store.path())).await;
    let nodes = [0..2, 2..4].map(|ranks| Node::start(&job, ranks, &serving.address(), identity));
    run_steps(&nodes, 0..25).await;
    for node in &nodes {
        until(|| !node.alerts.open().is_empty()).await;
        let finding = &node.alerts.open()[0].finding;
        assert_eq!((finding.cause, &finding.ranks[..]), (Cause::Compute, &[SLOW_RANK][..]));
        assert!(node.warnings.lock().unwrap().is_empty());
    }
    run_steps(&nodes, 25..STEPS).await;
    let ended = join_all(nodes.map(Node::end)).await;
    for table in TABLES {
        assert!(forwarded_rows(&ended, table) > 0);
        assert_eq!(stored_rows(store.path(), table), forwarded_rows(&ended, table), "{table}");
    }
    until(|| serving.alerts.open().is_empty()).await;
    serving.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_finding_stays_open_while_the_server_is_stopped_and_the_next_server_closes_it() {
    let (store, job) = (tempdir().unwrap(), slowed_job().await);
    let first = Serving::start(server(store.path())).await;
    let nodes = [Node::start(&job, 0..4, &first.address(), identity)];
    run_steps(&nodes, 0..25).await;
    until(|| !first.alerts.open().is_empty()).await;
    let (place, id) = (first.place.clone(), first.alerts.open()[0].id.clone());
    first.stop().await;

    let second = Serving::start(server(store.path()).listen(place)).await;
    let mut alerts = second.alerts.subscribe();
    run_steps(&nodes, 25..STEPS).await;
    let ended = join_all(nodes.map(Node::end)).await;
    second.stop().await;
    let told = std::iter::from_fn(|| alerts.try_recv().ok()).map(|alert| (alert.change, alert.id.clone()));
    assert_eq!(Vec::from_iter(told), [(Change::Closed, id)]);
    for table in TABLES {
        assert_eq!(stored_rows(store.path(), table), forwarded_rows(&ended, table), "{table}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_is_far_ahead_is_not_judged_alone() {
    let (store, job) = (tempdir().unwrap(), slowed_job().await);
    let serving = Serving::start(server(store.path())).await;
    let mut alerts = serving.alerts.subscribe();
    let nodes = [0..2, 2..4].map(|ranks| Node::start(&job, ranks, &serving.address(), identity));
    run_steps(&nodes[..1], 0..STEPS).await;
    run_steps(&nodes[1..], 0..STEPS).await;
    join_all(nodes.map(Node::end)).await;
    serving.stop().await;
    let told = std::iter::from_fn(|| alerts.try_recv().ok()).map(|alert| (alert.change, alert.finding.ranks.clone()));
    assert_eq!(Vec::from_iter(told), [Change::Opened, Change::Closed].map(|change| (change, vec![SLOW_RANK])));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_is_judged_alone_once_the_others_have_stayed_silent() {
    let (store, job, clock) = (tempdir().unwrap(), slowed_job().await, WallClock::paused());
    let serving = Serving::start(server(store.path()).clock(clock.clone())).await;
    let nodes = [Node::start(&job, 1..4, &serving.address(), identity)];
    run_steps(&nodes, 0..STEPS - 1).await;
    until(|| stored_rows(store.path(), "activity") > 0).await;
    assert!(serving.alerts.open().is_empty());
    until(|| {
        clock.advance(Duration::from_secs(1));
        serving.alerts.open().iter().any(|alert| alert.finding.ranks == [SLOW_RANK])
    })
    .await;
    join_all(nodes.map(Node::end)).await;
    serving.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_token_is_warned_of_once_and_the_end_does_not_wait() {
    let (store, job) = (tempdir().unwrap(), slowed_job().await);
    let access = Access::default().token(Token::new("right").unwrap());
    let serving = Serving::start(server(store.path()).access(access)).await;
    let node = Node::start(&job, 0..4, &serving.address().token(Token::new("wrong").unwrap()), identity);
    node.run_step(0).await;
    let (warnings, ended) = (node.warnings.clone(), [node.end().await]);
    let warnings = warnings.lock().unwrap().clone();
    assert!(matches!(&warnings[..], [only] if only.contains("the token is wrong")), "{warnings:?}");
    assert_eq!(dropped_rows(&ended[0]), TABLES.map(|table| forwarded_rows(&ended, table)).iter().sum::<u64>());
    assert_eq!(stored_rows(store.path(), "activity"), 0);
    serving.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_never_answers_holds_nothing_up_and_every_lost_row_is_counted() {
    let (deaf, job) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), slowed_job().await);
    let address = Address::parse(&deaf.local_addr().unwrap().to_string()).unwrap();
    let nodes = [Node::start(&job, 0..4, &address, |it| it.buffer_bytes(1).last_wait(Duration::from_millis(50)))];
    run_steps(&nodes, 0..STEPS).await;
    let (warnings, ended) = (nodes[0].warnings.clone(), join_all(nodes.map(Node::end)).await);
    assert_eq!(dropped_rows(&ended[0]), TABLES.map(|table| forwarded_rows(&ended, table)).iter().sum::<u64>());
    assert!(ended[0].notices().iter().any(|notice| notice.reason.contains("buffer for the server full")));
    assert!(warnings.lock().unwrap().iter().any(|warning| warning.contains("rows of `activity` were not sent")));
}
