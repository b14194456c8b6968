//! Hangs, from the events that dumps give.

use std::ops::RangeInclusive;

use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{BatchSource, Pipeline};
use lagline_diagnosis::{Cause, Report, Verdict};
use lagline_reports::Diagnose;

const REDUCE: &str = "nccl:all_reduce";

/// Builds the events of a job.
#[derive(Default)]
struct Dumps(Vec<Event<'static>>);

impl Dumps {
    /// These ranks are in a group, whose name lists its members, and have finished its collective 9.
    fn group(mut self, comm: &'static str, name: &'static str, ranks: impl IntoIterator<Item = i64>) -> Self {
        for rank in ranks {
            let mut event = Event::new(Kind::Member, name);
            (event.rank, event.comm, event.seq) = (Some(rank), Some(comm), Some(9));
            self.0.push(event);
        }
        self
    }

    fn world() -> Self {
        Self::default().group("0", "default_pg [0-3]", 0..4)
    }

    /// These ranks enqueue an all-reduce, which `change` may make something else.
    fn call(mut self, ranks: &[i64], comm: &'static str, seq: i64, change: impl Fn(&mut Event<'static>)) -> Self {
        for rank in ranks {
            let mut event = Event::new(Kind::Collective, REDUCE);
            (event.rank, event.comm, event.seq, event.bytes) = (Some(*rank), Some(comm), Some(seq), Some(64));
            (event.state, event.launch_ns) = (Some("scheduled"), Some(self.0.len() as i64));
            change(&mut event);
            self.0.push(event);
        }
        self
    }

    fn wait(self, ranks: &[i64], comm: &'static str) -> Self {
        self.call(ranks, comm, 10, |_| {})
    }

    fn in_state(self, ranks: &[i64], state: Option<&'static str>) -> Self {
        self.call(ranks, "0", 10, |event| event.state = state)
    }

    /// These ranks have a run of all-reduces unfinished, and no record of those that they finished.
    fn queue(self, ranks: &[i64], comm: &'static str, seqs: RangeInclusive<i64>) -> Self {
        seqs.fold(self, |dumps, seq| dumps.call(ranks, comm, seq, |_| {}))
    }

    fn p2p(self, rank: i64, name: &'static str, peer: i64) -> Self {
        self.call(&[rank], "0", 1, |event| (event.kind, event.name, event.peer) = (Kind::P2p, name, Some(peer)))
    }

    fn mark(mut self, rank: i64, state: &'static str) -> Self {
        let members = self.0.iter_mut().filter(|event| event.kind == Kind::Member && event.rank == Some(rank));
        members.for_each(|event| event.state = Some(state));
        self
    }

    async fn report(self) -> Report {
        let mut rows = EventBuilder::new();
        self.0.iter().for_each(|event| rows.push(event).unwrap());
        let mut pipeline = Pipeline::new();
        let source = BatchSource::new(events::schema(), [rows.finish().unwrap()]);
        let events = pipeline.source_instance("events", source).unwrap();
        Diagnose::default().report(pipeline, events).await.unwrap()
    }

    async fn assert_hangs(self, ranks: &[i64], words: &str) {
        let report = self.report().await;
        let [finding] = &report.findings[..] else { panic!("{report}") };
        assert_eq!(
            (report.verdict, finding.cause, &finding.ranks[..]),
            (Verdict::Problem, Cause::Hang, ranks),
            "{report}"
        );
        assert!(finding.summary.contains(words), "{report}");
    }

    async fn assert_verdict(self, verdict: Verdict) {
        let report = self.report().await;
        assert_eq!((report.verdict, report.findings.len()), (verdict, 0), "{report}");
    }
}

#[tokio::test]
async fn waiting_is_followed_through_groups_and_sends() {
    let dumps = Dumps::world().group("2", "TENSOR [2 3]", [2, 3]).wait(&[2], "2").p2p(1, "nccl:recv 1<-2", 2);
    dumps.wait(&[0], "0").assert_hangs(&[3], "rank 3 never arrived at `nccl:all_reduce` #10 of group 2 (TENSOR)").await;
    Dumps::world().p2p(0, "nccl:send 0->1", 1).assert_hangs(&[1], "`nccl:send 0->1`").await;
}

#[tokio::test]
async fn a_rank_with_no_dump_is_a_suspect_only_if_nothing_else_explains_the_hang() {
    let three = || Dumps::default().group("0", "default_pg [0-3]", 0..3);
    three().wait(&[0, 1, 2], "0").assert_hangs(&[3], "the suspect is rank 3, which left no dump").await;
    three().wait(&[0, 1], "0").assert_hangs(&[2], "never arrived").await;
    let half = Dumps::default().group("0", "default_pg [0-3]", 0..2);
    half.wait(&[0, 1], "0").assert_hangs(&[], "leads to ranks 2 and 3").await;
    three().assert_verdict(Verdict::Inconclusive).await;
    Dumps::default()
        .group("0", "default_pg [0-127]", 0..2)
        .wait(&[0, 1], "0")
        .assert_verdict(Verdict::Inconclusive)
        .await;
}

#[tokio::test]
async fn a_cut_dump_names_no_rank() {
    Dumps::world().mark(3, "incomplete").wait(&[0, 1, 2], "0").assert_hangs(&[], "leads to rank 3").await;
    Dumps::world().mark(3, "incomplete").wait(&[0, 1], "0").assert_hangs(&[2], "never arrived").await;
}

#[tokio::test]
async fn where_all_arrived_it_takes_a_timeout_or_a_rank_that_stands_out() {
    Dumps::world().wait(&[0, 1, 2, 3], "0").assert_verdict(Verdict::Inconclusive).await;
    Dumps::world().wait(&[0, 1, 2], "0").in_state(&[3], Some("timed out")).assert_hangs(&[], "all members").await;
    let minutes_later = |event: &mut Event<'_>| event.launch_ns = Some(120_000_000_000);
    Dumps::world().wait(&[0, 1, 2, 3], "0").call(&[0], "0", 11, minutes_later).assert_hangs(&[], "all members").await;
    Dumps::world().in_state(&[0, 1, 3], Some("started")).wait(&[2], "0").assert_hangs(&[2], "never began").await;
    let left = Dumps::world().in_state(&[0, 2, 3], None).in_state(&[1], Some("timed out"));
    left.call(&[0, 2, 3], "0", 11, |_| {}).assert_hangs(&[1], "never finished").await;
}

#[tokio::test]
async fn a_rank_that_its_partners_have_passed_is_the_root_with_no_timeout_or_start_events() {
    let passed = |stuck: &[i64], rest: &[i64]| Dumps::world().queue(stuck, "0", 10..=12).queue(rest, "0", 13..=14);
    passed(&[1], &[0, 2, 3]).assert_hangs(&[1], "rank 1 never finished `nccl:all_reduce` #10").await;
    passed(&[1, 3], &[0, 2]).assert_hangs(&[1, 3], "never finished").await;
    passed(&[1], &[0, 2]).mark(3, "incomplete").assert_hangs(&[1], "never finished").await;
    let at_two_places = Dumps::world().queue(&[0], "0", 10..=14).queue(&[1], "0", 12..=14).queue(&[2, 3], "0", 14..=14);
    at_two_places.assert_hangs(&[0, 1], "never finished operations").await;

    // Its receive finished too, so the sender is no cause, though it shows no send and waits in nothing.
    let pair = Dumps::world().group("1", "TENSOR [0 1]", [0, 1]).p2p(0, "nccl:recv 0<-2", 2);
    pair.queue(&[0], "1", 10..=12).queue(&[1], "1", 12..=12).assert_hangs(&[0], "never finished").await;
}

#[tokio::test]
async fn ranks_that_stopped_in_different_ways_are_one_finding() {
    let pairs = Dumps::world().group("1", "TENSOR [0 1]", [0, 1]).group("2", "TENSOR [2 3]", [2, 3]);
    let dumps = pairs.queue(&[0], "1", 10..=11).queue(&[1], "1", 11..=11).wait(&[2], "2");
    dumps
        .assert_hangs(&[0, 3], "rank 3 never arrived at `nccl:all_reduce` #10 of group 2 (TENSOR); rank 0 never")
        .await;
}

#[tokio::test]
async fn a_rank_that_may_only_have_been_dumped_earlier_is_no_finding() {
    let behind = |own, theirs| Dumps::world().queue(&[1], "0", own).queue(&[0, 2, 3], "0", theirs);
    // By one operation; by more than it enqueued; and with partners that were still finishing things.
    behind(10..=11, 11..=11).assert_verdict(Verdict::Inconclusive).await;
    behind(10..=12, 40..=41).assert_verdict(Verdict::Inconclusive).await;
    let unretired = [0, 2, 3].into_iter().fold(behind(10..=12, 13..=14), |dumps, rank| dumps.mark(rank, "unretired"));
    unretired.assert_verdict(Verdict::Inconclusive).await;
    behind(10..=12, 13..=14).mark(1, "unretired").assert_hangs(&[1], "never finished").await;

    let mut gloo = behind(10..=12, 13..=14);
    gloo.0.iter_mut().filter(|event| event.name == REDUCE).for_each(|event| event.name = "gloo:all_reduce");
    gloo.assert_verdict(Verdict::Inconclusive).await;
    // With most ranks behind, it is the other one that was dumped late.
    Dumps::world()
        .queue(&[0, 2, 3], "0", 10..=13)
        .queue(&[1], "0", 13..=13)
        .assert_verdict(Verdict::Inconclusive)
        .await;
}

#[tokio::test]
async fn a_broadcast_that_finished_on_its_root_does_not_blame_those_who_wait_for_it() {
    let broadcast = |state| move |event: &mut Event<'_>| (event.name, event.state) = ("nccl:broadcast", state);
    let dumps =
        Dumps::world().call(&[0, 1], "0", 10, broadcast(None)).call(&[3], "0", 10, broadcast(Some("timed out")));
    dumps.assert_hangs(&[2], "never arrived").await;
}

#[tokio::test]
async fn the_minority_of_a_mismatch_is_named() {
    let most = || Dumps::world().wait(&[0, 2, 3], "0");
    most().call(&[1], "0", 10, |event| event.name = "nccl:broadcast").assert_hangs(&[1], "a different call").await;
    most().call(&[1], "0", 10, |event| event.bytes = Some(32)).assert_hangs(&[1], "a different call").await;
    let halves = Dumps::world().wait(&[0, 1], "0").call(&[2, 3], "0", 10, |event| event.bytes = Some(32));
    halves.assert_hangs(&[], "disagree").await;
    let uneven = |event: &mut Event<'_>| (event.name, event.bytes) = ("nccl:all_to_all", event.rank);
    Dumps::world().call(&[0, 1, 2, 3], "0", 10, uneven).assert_verdict(Verdict::Inconclusive).await;
}

#[tokio::test]
async fn a_circle_of_waits_is_a_deadlock() {
    let groups = Dumps::world().group("1", "DATA [0-3]", 0..4);
    groups.wait(&[0, 1, 3], "0").wait(&[2], "1").assert_hangs(&[2], "deadlock").await;
    Dumps::world().p2p(0, "nccl:recv 0<-1", 1).p2p(1, "nccl:recv 1<-0", 0).assert_hangs(&[0, 1], "deadlock").await;
}

#[tokio::test]
async fn a_job_at_work_is_no_hang() {
    Dumps::world().in_state(&[0, 1, 2, 3], None).assert_verdict(Verdict::Healthy).await;
    Dumps::world().mark(0, "running").wait(&[0, 1, 2], "0").assert_verdict(Verdict::Healthy).await;
    // The rank that all wait for may have dumped as it failed, so that it ran then clears nothing.
    Dumps::world().mark(3, "running").wait(&[0, 1, 2], "0").assert_verdict(Verdict::Inconclusive).await;
    let staggered = Dumps::world().call(&[0, 1, 2, 3], "0", 9, |event| event.state = None).in_state(&[0], None);
    staggered.call(&[0], "0", 11, |_| {}).assert_verdict(Verdict::Inconclusive).await;
    Dumps::world().p2p(0, "nccl:send 0->1", 1).p2p(1, "nccl:recv 1<-0", 0).assert_verdict(Verdict::Inconclusive).await;
}

#[tokio::test]
async fn a_chain_of_thousands_of_ranks_has_one_root() {
    let world = Dumps::default().group("0", "default_pg [0-4999]", 0..5000);
    let chain = (0..4999).fold(world, |dumps, rank| dumps.p2p(rank, "nccl:recv", rank + 1));
    chain.assert_hangs(&[4999], "never arrived").await;
}

#[tokio::test]
async fn durations_show_a_late_rank_and_untimed_entries_change_nothing() {
    let timed = |late: Option<i64>| {
        let collectives = (10..200).fold(Dumps::world(), |dumps, seq| {
            dumps.call(&[0, 1, 2, 3], "0", seq, |event| {
                let is_waiting = late.is_some() && event.rank != late;
                let duration = if is_waiting { 40_000_000 } else { 2_000_000 } + seq % 7 * 10_000;
                (event.state, event.duration_ns) = (None, Some(duration));
            })
        });
        collectives.call(&[0, 1, 2, 3], "0", 200, |event| event.state = None)
    };
    timed(None).assert_verdict(Verdict::Healthy).await;
    let report = timed(Some(2)).report().await;
    assert_eq!(report.findings.iter().map(|finding| &finding.ranks[..]).collect::<Vec<_>>(), [[2]], "{report}");
}
