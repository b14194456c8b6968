//! Jobs that stand still, and some that move on again.

use lagline_diagnosis::{Alert, Cause, Change};

use super::timers::Timers;
use super::{activity, batches, diagnose, drive, feed, new_activity, new_watch, watch};

/// A job under watch, whose alerts can be asked for at any point.
fn watched() -> impl FnMut(&mut Timers) -> Vec<Alert> {
    let (mut activity, mut watch) = (new_activity(), new_watch());
    move |job| {
        let rows = drive(&mut *activity, &job.take(), false);
        let one_by_one = rows.iter().flat_map(|batch| (0..batch.num_rows()).map(|row| batch.slice(row, 1)));
        feed(&mut *watch, &one_by_one.collect::<Vec<_>>())
    }
}

fn told(alerts: &[Alert]) -> Vec<(Change, Cause, &[i64])> {
    alerts.iter().map(|alert| (alert.change, alert.finding.cause, &alert.finding.ranks[..])).collect()
}

fn stall(rank: i64, phase: &str) -> f64 {
    if (rank, phase) == (2, "data loading") { 70_000.0 } else { 0.0 }
}

#[test]
fn a_hang_names_who_never_arrived_once_and_closes_with_the_job() {
    let (mut job, mut alerts) = (Timers::new(1), watched());
    let opened = alerts(job.healthy(8).stand(0..4, 30));
    assert_eq!(told(&opened), [(Change::Opened, Cause::Hang, &[2][..])]);
    assert_eq!((&*opened[0].id, opened[0].at_step), ("hang-rank2-step8", Some(7)));
    assert!(opened[0].to_string().contains("rank 2 has been in `data loading` for 30.0 s"), "{}", opened[0]);
    assert_eq!(alerts(job.stand(0..4, 60).stand(0..4, 120)), []);
    assert_eq!(told(&alerts(job.end())), [(Change::Closed, Cause::Hang, &[2][..])]);
}

#[test]
fn a_job_can_hang_before_its_first_step_is_over() {
    assert_eq!(told(&watched()(Timers::new(2).stand(0..4, 600))), [(Change::Opened, Cause::Hang, &[2][..])]);
}

#[test]
fn ranks_whose_rows_come_later_are_not_blamed() {
    let (mut job, mut alerts) = (Timers::new(3), watched());
    // All have stood before, so each is known to be in the group.
    alerts(job.healthy(8).stand(0..4, 30).run(1, stall).healthy(3));
    assert_eq!(alerts(job.stand(0..2, 30)), []);
    assert_eq!(told(&alerts(job.stand(2..4, 31))), [(Change::Opened, Cause::Hang, &[2][..])]);
}

#[test]
fn ranks_that_stay_silent_are_the_suspects() {
    let (mut job, mut alerts) = (Timers::new(4), watched());
    assert_eq!(alerts(job.healthy(8).stand(0..2, 30).stand(3..4, 30)), []);
    let opened = alerts(job.stand(0..2, 60));
    assert_eq!(told(&opened), [(Change::Opened, Cause::Hang, &[2][..])]);
    assert_eq!(opened[0].finding.summary, "the job hangs: nothing has been heard of rank 2");
}

#[tokio::test]
async fn a_job_that_moves_on_has_only_stalled() {
    for steps_after in [0, 10] {
        let mut job = Timers::new(5);
        let messages = job.healthy(8).stand(0..4, 30).stand(0..4, 60).run(1, stall).healthy(steps_after).end().take();
        let alerts = watch(&messages);
        assert_eq!(told(&alerts), [Change::Opened, Change::Closed].map(|change| (change, Cause::Hang, &[2][..])));
        assert!(alerts[1].finding.summary.starts_with("the job has moved on"), "{}", alerts[1]);
        for rows in [batches(&messages), activity(&messages)] {
            let report = diagnose(&rows).await;
            let found = Vec::from_iter(report.findings.iter().map(|finding| (finding.cause, &finding.ranks[..])));
            assert_eq!(found, [(Cause::Host, &[2][..])], "{report}");
        }
    }
}

#[tokio::test]
async fn a_store_with_many_standings_has_one_hang() {
    let mut job = Timers::new(6);
    job.healthy(8).stand(0..4, 30).run(1, stall).healthy(5).stand(0..4, 30).stand(0..4, 60).stand(0..4, 120);
    let messages = job.end().take();
    let backwards = activity(&messages).into_iter().rev().collect();
    for rows in [batches(&messages), activity(&messages), backwards] {
        let report = diagnose(&rows).await;
        let hangs = Vec::from_iter(report.findings.iter().filter(|finding| finding.cause == Cause::Hang));
        assert!(matches!(hangs[..], [hang] if hang.ranks == [2] && hang.summary.contains("#15")), "{report}");
        assert!(hangs[0].evidence[0].starts_with("ranks 0, 1 and 3 wait in"), "{report}");
    }
}
