//! Events as logs give them: steps and nested timers with no timeline, and runs that resume each other.

use lagline_core::events::{self, Clock, Event, EventBuilder, Kind};
use lagline_core::{BatchSource, Pipeline};
use lagline_diagnosis::{Cause, Report, Verdict};
use lagline_reports::Diagnose;

/// 2026-06-12 00:00:00.
const MIDNIGHT_S: i64 = 1_781_222_400;

struct Log {
    rows: EventBuilder,
    job: &'static str,
    now_ns: i64,
}

impl Log {
    fn new() -> Self {
        Self { rows: EventBuilder::new(), job: "first", now_ns: MIDNIGHT_S * 1_000_000_000 }
    }

    fn add(&mut self, kind: Kind, name: &str, rank: Option<i64>, step: i64, ms: Option<f64>) {
        let mut event = Event::new(kind, name);
        let wobble = 1.0 + 0.002 * ((step * 7 + rank.unwrap_or(0) * 3) % 5) as f64;
        (event.job, event.rank, event.step, event.clock) = (Some(self.job), rank, Some(step), Some(Clock::Host));
        event.duration_ns = ms.map(|ms| (ms * wobble * 1e6) as i64);
        if kind == Kind::Step {
            event.start_ns = Some(self.now_ns);
            self.now_ns += event.duration_ns.unwrap();
        }
        self.rows.push(&event).unwrap();
    }

    fn steps(&mut self, steps: std::ops::Range<i64>, ms: f64) {
        steps.for_each(|step| self.add(Kind::Step, "Megatron step", None, step, Some(ms)));
    }

    fn timers(&mut self, rank: Option<i64>, step: i64, timers: &[(&str, f64)]) {
        timers.iter().for_each(|(name, ms)| self.add(Kind::Phase, name, rank, step, Some(*ms)));
    }

    fn hosts(&mut self, hosts: &[&str]) {
        for host in hosts {
            let mut event = Event::new(Kind::Member, "host");
            (event.job, event.host) = (Some(self.job), Some(*host));
            self.rows.push(&event).unwrap();
        }
    }

    /// Begins another run, an hour after midnight, on these hosts.
    fn restart(&mut self, hosts: &[&str]) {
        (self.job, self.now_ns) = ("a later one", (MIDNIGHT_S + 3600) * 1_000_000_000);
        self.hosts(hosts);
    }

    async fn report(self) -> Report {
        self.report_by(Diagnose::default()).await
    }

    async fn report_by(mut self, diagnose: Diagnose) -> Report {
        let mut pipeline = Pipeline::new();
        let source = BatchSource::new(events::schema(), [self.rows.finish().unwrap()]);
        let events = pipeline.source_instance("events", source).unwrap();
        diagnose.report(pipeline, events).await.unwrap()
    }
}

fn causes(report: &Report) -> Vec<(Cause, Vec<i64>)> {
    report.findings.iter().map(|finding| (finding.cause, finding.ranks.clone())).collect()
}

/// Megatron's timers on a rank that loads for `loading` ms, and is held up for `extra` inside its forward pass.
fn megatron(loading: f64, extra: f64) -> [(&'static str, f64); 6] {
    [
        ("forward-backward", 950.0 + loading + extra),
        ("forward-compute", 300.0 + loading + extra),
        ("backward-compute", 640.0),
        ("batch-generator", loading),
        ("optimizer-inner-step", 30.0),
        ("optimizer", 40.0),
    ]
}

#[tokio::test]
async fn a_slower_resumed_run_is_a_slowdown_with_its_time_and_hosts() {
    let mut log = Log::new();
    log.hosts(&["n1", "n2"]);
    log.steps(1..60, 1000.0);
    log.restart(&["n1", "n7"]);
    log.steps(51..52, 9000.0);
    log.steps(52..100, 1300.0);
    let report = log.report().await;
    assert_eq!(causes(&report), [(Cause::Slowdown, vec![])], "{report}");
    let finding = &report.findings[0];
    assert_eq!((finding.job.as_str(), finding.first_step), ("a later one", Some(51)));
    assert!((finding.ratio - 1.3).abs() < 0.01 && (finding.cost - 0.21).abs() < 0.02, "{report}");
    let evidence = finding.evidence.join("\n");
    assert!(evidence.contains("2026-06-12 01:00:00") && evidence.contains("new: n7; no longer used: n2"), "{report}");
}

#[tokio::test]
async fn a_run_is_no_slowdown_if_it_is_as_fast_or_begins_anew() {
    for (first, ms) in [(51, 1000.0), (51, 700.0), (1, 1300.0), (500, 1300.0)] {
        let mut log = Log::new();
        log.steps(1..60, 1000.0);
        log.restart(&[]);
        log.steps(first..first + 40, ms);
        assert_eq!(log.report().await.verdict, Verdict::Healthy, "from {first} at {ms}");
    }
}

#[tokio::test]
async fn the_whole_jobs_timers_name_a_chore_but_no_rank_and_no_device() {
    for (loading, extra, cause) in [(5000.0, 0.0, Cause::Host), (5.0, 5000.0, Cause::Slowdown)] {
        let mut log = Log::new();
        for step in 1..30 {
            let (loading, extra) = if step == 20 { (loading, extra) } else { (5.0, 0.0) };
            log.steps(step..step + 1, 1000.0 + loading + extra);
            log.timers(None, step, &megatron(loading, extra));
        }
        let report = log.report().await;
        assert_eq!(causes(&report), [(cause, vec![])], "{report}");
        assert_eq!(report.findings[0].steps, [20]);
        assert!(report.findings[0].advice.contains("--timing-log-option all"), "{report}");
    }
}

#[tokio::test]
async fn timers_of_each_rank_name_the_one_that_loads_and_not_those_that_wait_in_their_pass() {
    for slow_steps in [20..21, 12..30] {
        let mut log = Log::new();
        for step in 1..30 {
            let lost = if slow_steps.contains(&step) { 3000.0 } else { 0.0 };
            log.steps(step..step + 1, 1005.0 + lost);
            for rank in 0..4 {
                let timers = if rank == 2 { megatron(5.0 + lost, 0.0) } else { megatron(5.0, lost) };
                log.timers(Some(rank), step, &timers);
            }
        }
        let report = log.report().await;
        assert_eq!(causes(&report), [(Cause::Host, vec![2])], "{report}");
    }
}

#[tokio::test]
async fn the_timers_of_sends_show_the_stages() {
    let mut log = Log::new();
    for step in 1..20 {
        log.steps(step..step + 1, 1500.0);
        for rank in 0..8 {
            let work = if rank == 5 {
                1.35
            } else if rank >= 4 {
                1.05
            } else {
                1.0
            };
            let sends = if rank < 4 { "backward-recv" } else { "forward-recv" };
            let timers = [("forward-compute", 300.0 * work), ("backward-compute", 600.0 * work), (sends, 250.0)];
            log.timers(Some(rank), step, &timers);
            log.timers(Some(rank), step, &[("all-grads-sync", 1250.0 - 900.0 * work)]);
        }
    }
    let report = log.report().await;
    assert_eq!(causes(&report), [(Cause::Compute, vec![5])], "{report}");
    assert!((report.findings[0].ratio - 1.35 / 1.05).abs() < 0.02, "{report}");
}

#[tokio::test]
async fn an_evaluation_of_unknown_length_excuses_its_step() {
    let mut log = Log::new();
    log.steps(1..15, 1000.0);
    log.steps(15..16, 6000.0);
    log.add(Kind::Phase, "evaluation", None, 15, None);
    log.steps(16..30, 1000.0);
    let report = log.report().await;
    assert_eq!((report.verdict, report.notes[0].kind.as_str()), (Verdict::Healthy, "evaluation"), "{report}");
}

#[tokio::test]
async fn a_long_run_is_held_against_the_long_one_that_it_resumes() {
    let mut log = Log::new();
    log.steps(0..1000, 100.0);
    log.restart(&["node1"]);
    log.steps(990..2000, 130.0);
    let report = log.report_by(Diagnose::default().stretch_rows(2000)).await;
    let found = Vec::from_iter(report.findings.iter().map(|it| (it.job.as_str(), it.first_step, it.last_step)));
    assert_eq!(found, [("a later one", Some(990), Some(1999))], "{report}");
    assert!(report.jobs.iter().all(|job| job.trust[0].contains("chunks")), "{report}");
}

#[tokio::test]
async fn a_log_that_is_digested_in_parts_gives_the_same_report() {
    let log = || {
        let mut log = Log::new();
        log.hosts(&["node0"]);
        for step in 0..60 {
            log.now_ns += if step % 7 == 3 { 9_000_000_000 } else { 0 };
            log.steps(step..step + 1, if step < 40 { 100.0 } else { 150.0 });
        }
        (0..60).rev().for_each(|step| log.timers(None, step, &[("forward-compute", 30.0), ("optimizer", 9.0)]));
        log
    };
    // Sixty steps are too few for chunks, but with so few events held they make many parts.
    let parts = log().report_by(Diagnose::default().stretch_rows(16)).await;
    assert!(!parts.findings.is_empty());
    assert_eq!(serde_json::to_value(parts).unwrap(), serde_json::to_value(log().report().await).unwrap());
}
