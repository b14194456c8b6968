//! The simulator's events obey the physics that it claims, and its truth agrees with its events.

use std::collections::BTreeMap;

use lagline_core::arrow::array::RecordBatch;
use lagline_core::{Context, Message, Registry, Settings, SourceFactory, columns};
use lagline_diagnosis::Cause;
use lagline_simulator::simulate::{Backend, Depth, Label, Order, Sharding, Simulate};
use serde_json::json;

#[derive(Clone, Debug, PartialEq)]
struct Row {
    rank: i64,
    kind: String,
    name: String,
    comm: Option<String>,
    host: Option<String>,
    seq: Option<i64>,
    stream: Option<i64>,
    stage: Option<i64>,
    step: Option<i64>,
    launch: Option<i64>,
    start: Option<i64>,
    duration: i64,
}

impl Row {
    fn end(&self) -> i64 {
        self.start.unwrap() + self.duration
    }
}

async fn messages(job: &Simulate, batch_rows: usize) -> Vec<Message> {
    let mut settings = Settings::default();
    settings.batch_rows = batch_rows;
    let mut source = job.clone().build(&Context::new(settings)).unwrap();
    let mut messages = Vec::new();
    while let Some(message) = source.next().await.unwrap() {
        messages.push(message);
    }
    messages
}

fn rows_of(batch: &RecordBatch) -> Vec<Row> {
    let [kind, name, comm, host] = ["kind", "name", "comm", "host"].map(|name| columns::texts(batch, name).unwrap());
    let numbers = ["rank", "seq", "stream", "stage", "step", "launch_ns", "start_ns", "duration_ns"];
    let numbers = numbers.map(|name| columns::integers(batch, name).unwrap().iter().collect::<Vec<_>>());
    let row = |index: usize| {
        let [kind, name, comm, host] = [&kind, &name, &comm, &host].map(|texts| texts.get(index).map(String::from));
        let [rank, seq, stream, stage, step, launch, start, duration] = numbers.each_ref().map(|column| column[index]);
        let (rank, kind, name, duration) = (rank.unwrap(), kind.unwrap(), name.unwrap(), duration.unwrap_or(0));
        Row { rank, kind, name, comm, host, seq, stream, stage, step, launch, start, duration }
    };
    (0..batch.num_rows()).map(row).collect()
}

async fn rows_in_batches(job: &Simulate, batch_rows: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for message in messages(job, batch_rows).await {
        if let Message::Batch(batch) = message {
            assert!(batch.num_rows() <= batch_rows);
            rows.extend(rows_of(&batch));
        }
    }
    rows
}

async fn rows(job: &Simulate) -> Vec<Row> {
    rows_in_batches(job, 8192).await
}

fn grouped<K: Ord>(rows: &[Row], key: impl Fn(&Row) -> Option<K>) -> BTreeMap<K, Vec<&Row>> {
    let mut groups = BTreeMap::<K, Vec<&Row>>::new();
    for row in rows {
        if let Some(key) = key(row) {
            groups.entry(key).or_default().push(row);
        }
    }
    assert!(!groups.is_empty());
    groups
}

fn total(rows: &[Row], is_counted: impl Fn(&Row) -> bool) -> f64 {
    rows.iter().filter(|row| is_counted(row)).map(|row| row.duration as f64).sum()
}

fn with(job: &Simulate, fault: &str) -> Simulate {
    job.clone().fault(fault.parse().unwrap())
}

/// Every parallelism at once, in 16 ranks.
fn mixed() -> Simulate {
    Simulate::new(1).tensor(2).data(4).expert(2).pipeline(2).microbatches(2).layers(2).steps(2)
}

fn layouts() -> Vec<Simulate> {
    let routine = mixed().warmup(1).eval_every(2).checkpoint_every(2);
    let jobs = [
        with(&routine, "compute:ranks=3,factor=2"),
        mixed().sharding(Sharding::Fsdp).schedule(Order::Interleaved),
        mixed().overlap(false).schedule(Order::GPipe),
        Simulate::new(2).data(1).pipeline(4).schedule(Order::Interleaved).steps(2),
    ];
    jobs.into_iter().flat_map(|job| [job.clone(), job.backend(Backend::Gloo)]).collect()
}

#[tokio::test]
async fn a_seed_gives_the_same_rows_in_batches_of_any_size() {
    let job = with(&mixed(), "sequences:factor=2").skew_ms(5.0);
    let expected = rows(&job).await;
    for batch_rows in [7, 100] {
        assert_eq!(rows_in_batches(&job, batch_rows).await, expected);
    }
    assert_ne!(rows(&Simulate::new(1).steps(1)).await, rows(&Simulate::new(2).steps(1)).await);
}

#[tokio::test]
async fn members_end_together_and_after_the_last_has_come() {
    for job in layouts() {
        let rows = rows(&job.end_jitter_us(2.0)).await;
        let sizes = grouped(&rows, |row| row.comm.clone().filter(|_| row.kind == "member"));
        for ((comm, _), members) in grouped(&rows, |row| row.comm.clone().zip(row.seq)) {
            assert_eq!(members.len(), if members[0].kind == "p2p" { 2 } else { sizes[&comm].len() });
            let first_end = members.iter().map(|row| row.end()).min().unwrap();
            assert!(
                members.iter().all(|row| row.start < Some(first_end) && row.end() <= first_end + 2001),
                "{members:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_stream_does_one_thing_at_a_time_and_nothing_before_its_launch() {
    for job in layouts() {
        let rows = rows(&job).await;
        let is_work = |row: &Row| !["step", "phase", "member"].contains(&row.kind.as_str());
        for mut work in grouped(&rows, |row| is_work(row).then_some((row.rank, row.stream))).into_values() {
            work.sort_by_key(|row| row.start);
            assert!(work.windows(2).all(|pair| Some(pair[0].end()) <= pair[1].start));
            assert!(work.iter().all(|row| row.launch < row.start));
        }
    }
}

#[tokio::test]
async fn a_slow_rank_makes_the_others_wait() {
    let job = Simulate::new(1).data(4).steps(4).overlap(false);
    let (healthy, rows) = (rows(&job).await, rows(&with(&job, "compute:ranks=2,factor=1.5,from=2")).await);
    let early = |rows: &[Row]| rows.iter().filter(|row| row.step < Some(2)).cloned().collect::<Vec<_>>();
    assert_eq!(early(&rows), early(&healthy));
    let extra = |kind: &str, rank| {
        let is_counted = |row: &Row| row.kind == kind && row.rank == rank;
        total(&rows, is_counted) - total(&healthy, is_counted)
    };
    // Two steps of about 100 ms take half as long again.
    let delay = extra("kernel", 2);
    assert!((95e6..105e6).contains(&delay), "{delay}");
    for rank in [0, 1, 3] {
        assert!(extra("kernel", rank).abs() < 1e3 && extra("collective", rank) > 0.9 * delay);
    }
    assert!(extra("collective", 2) < 0.01 * delay);
}

#[tokio::test]
async fn a_pipeline_has_the_bubble_of_its_schedule() {
    for (schedule, chunks) in [(Order::GPipe, 1.0), (Order::OneForwardOneBackward, 1.0), (Order::Interleaved, 2.0)] {
        let job = Simulate::new(1).data(1).pipeline(4).microbatches(8).schedule(schedule).steps(1).traffic(0.0);
        let rows = rows(&job.noise(0.0)).await;
        let busy = total(&rows, |row| row.rank == 3 && row.kind == "kernel");
        let utilization = busy / total(&rows, |row| row.rank == 3 && row.kind == "step");
        assert!((utilization - 8.0 / (8.0 + 3.0 / chunks)).abs() < 0.01, "{schedule:?}: {utilization}");
    }
}

#[tokio::test]
async fn the_true_cost_is_the_time_that_the_events_lose() {
    let job = mixed().steps(4).depth(Depth::Steps);
    let time = async |job: &Simulate| {
        let rows = rows(job).await;
        (rows.iter().map(Row::end).max().unwrap() - rows[0].start.unwrap()) as f64
    };
    let faults = [
        "compute:ranks=5,factor=2,from=1",
        "link:ranks=5,factor=9",
        "group:of=data,ranks=5,factor=9",
        "loader:ms=50",
        "gc:ranks=2,ms=900,steps=1+3",
        "experts:ranks=0-1,factor=4",
    ];
    for fault in faults {
        let (faulty, healthy) = (with(&job, fault), time(&job).await);
        let (cost, lost) = (faulty.truth().unwrap().faults[0].cost, 1.0 - healthy / time(&faulty).await);
        assert!(cost > 0.03 && (cost - lost).abs() < 1e-4, "{fault}: {cost} against {lost}");
    }
}

#[tokio::test]
async fn a_mended_imbalance_keeps_its_work() {
    // With many microbatches the longest stage sets the pace: 2 units, against 1.25 when shared out.
    let job = Simulate::new(1).data(1).pipeline(4).microbatches(256).layers(1).steps(1);
    for fault in ["stage:stage=1,factor=2", "stage:stage=3,part=loss,factor=2"] {
        let cost = with(&job, fault).truth().unwrap().faults[0].cost;
        assert!((cost - 0.375).abs() < 0.02, "{fault}: {cost}");
    }
    // One rank waits for nobody, so even lengths save it nothing.
    let alone = with(&Simulate::new(1).data(1).microbatches(2).steps(3), "sequences:factor=3");
    assert!(alone.truth().unwrap().faults[0].cost < 0.005);
    assert!(alone.data(8).truth().unwrap().faults[0].cost > 0.15);
}

#[test]
fn a_hidden_fault_costs_nothing_until_the_other_is_mended() {
    let job = with(&with(&Simulate::new(1).steps(2), "compute:ranks=0,factor=3"), "loader:ranks=1,ms=50");
    let hidden = &job.truth().unwrap().faults[1];
    assert!(hidden.cost < 0.001 && hidden.cost_alone > 0.25, "{hidden:?}");
}

#[test]
fn the_truth_says_what_the_recording_can_show() {
    let two_groups = Simulate::new(1).data(2).tensor(2).steps(1);
    let cases: [(Simulate, &str, Cause, &[usize]); 9] = [
        (mixed(), "link:ranks=5,factor=2", Cause::Communication, &[5]),
        (two_groups, "link:ranks=1,factor=2", Cause::Communication, &[1]),
        (Simulate::new(1).expert(4), "link:ranks=5,factor=2", Cause::Communication, &[4, 5, 6, 7]),
        (Simulate::new(1), "link:ranks=5,factor=2", Cause::Communication, &[]),
        (mixed(), "group:of=data,ranks=11,factor=2", Cause::Communication, &[9, 11, 13, 15]),
        (mixed(), "compute:ranks=0-7,factor=2", Cause::StageImbalance, &[0, 1, 2, 3, 4, 5, 6, 7]),
        (mixed(), "compute:ranks=0-7,factor=2,from=1", Cause::Compute, &[0, 1, 2, 3, 4, 5, 6, 7]),
        (mixed().depth(Depth::Collectives), "loader:ranks=3,ms=9", Cause::Slowdown, &[3]),
        (mixed().depth(Depth::Steps), "loader:ranks=3,ms=9", Cause::Slowdown, &[]),
    ];
    for (job, fault, cause, ranks) in cases {
        let truth = with(&job, fault).truth().unwrap();
        assert_eq!((truth.faults[0].cause, truth.faults[0].ranks.as_slice()), (cause, ranks), "{fault}");
    }
}

#[tokio::test]
async fn a_recording_holds_only_what_it_is_asked_for() {
    let depths: [(Depth, &[&str]); 3] = [
        (Depth::Phases, &["phase", "step"]),
        (Depth::Collectives, &["collective", "member", "p2p", "step"]),
        (Depth::Steps, &["step"]),
    ];
    for (depth, kinds) in depths {
        let rows = rows(&mixed().depth(depth)).await;
        assert_eq!(grouped(&rows, |row| Some(row.kind.clone())).into_keys().collect::<Vec<_>>(), kinds);
    }
    let labels = [Label::Groups, Label::Stages, Label::Steps, Label::Hosts, Label::Starts];
    let rows = rows(&labels.into_iter().fold(mixed().missing([3]), Simulate::omit)).await;
    assert_eq!(grouped(&rows, |row| Some(row.rank)).len(), 15);
    for row in rows {
        assert_eq!([row.seq, row.stage, row.step, row.start, row.launch], [None; 5]);
        assert!(row.comm.is_none() && row.host.is_none() && row.rank != 3 && row.kind != "step");
    }
}

#[tokio::test]
async fn skew_moves_each_machine_by_its_own_constant() {
    let (exact, skewed) = (rows(&mixed()).await, rows(&mixed().skew_ms(5.0)).await);
    let mut offsets: Vec<_> =
        exact.iter().zip(&skewed).filter_map(|(a, b)| Some((&a.host, b.start? - a.start?))).collect();
    offsets.sort();
    offsets.dedup();
    assert!(matches!(offsets[..], [(_, a), (_, b)] if a != b && a.abs().max(b.abs()) <= 5_000_000), "{offsets:?}");
}

#[tokio::test]
async fn watermarks_follow_each_step_and_the_job() {
    let (mut closed_before, mut bounds) = (0, Vec::new());
    for message in messages(&mixed().steps(3), 500).await {
        match message {
            Message::Batch(batch) => {
                assert!(rows_of(&batch).iter().all(|row| row.step.unwrap_or(0) == closed_before));
            }
            Message::Watermark(watermark) => {
                bounds.push(watermark.bound().map(|(_, step)| step));
                closed_before = watermark.bound().map_or(i64::MAX, |(_, step)| step);
            }
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(bounds, [Some(1), Some(2), None]);
}

#[test]
fn random_jobs_are_valid_and_a_third_are_healthy() {
    let mut healthy = 0;
    for seed in 0..3000 {
        let job = Simulate::random(seed);
        let options = serde_json::to_value(&job).unwrap();
        healthy += usize::from(options["faults"] == json!([]));
        assert_eq!(serde_json::from_value::<Simulate>(options).unwrap(), job);
        assert!(job.build(&Context::new(Settings::default())).is_ok(), "seed {seed}");
    }
    assert!((920..1080).contains(&healthy), "{healthy}");
}

#[test]
fn random_jobs_record_their_culprits_and_all_of_a_slow_group() {
    let mut checked = 0;
    for job in (0..300).map(Simulate::random) {
        let missing: Vec<usize> =
            serde_json::from_value(serde_json::to_value(&job).unwrap()["missing"].take()).unwrap();
        if missing.is_empty() {
            continue;
        }
        for fault in job.truth().unwrap().faults {
            let is_whole_job = fault.cause == Cause::Communication && fault.ranks.is_empty();
            assert!(!is_whole_job && !fault.ranks.iter().any(|rank| missing.contains(rank)), "{job:?}");
            checked += 1;
        }
    }
    assert!(checked > 10, "{checked}");
}

#[test]
fn bad_options_are_refused_by_name() {
    let mut registry = Registry::new();
    lagline_simulator::register(&mut registry).unwrap();
    let cases = [
        (json!({"tensr": 2}), "did you mean `tensor`"),
        (json!({"steps": 0}), "option `steps`"),
        (json!({"expert": 3}), "option `expert`"),
        (json!({"data": 1_000_000, "tensor": 8}), "option `data`"),
        (json!({"noise": -1}), "option `noise`"),
        (json!({"depth": "all"}), "option `depth`"),
        (json!({"missing": [8]}), "option `missing`"),
        (json!({"pipeline": 4, "schedule": "interleaved", "microbatches": 6}), "option `microbatches`"),
        (json!({"random": true, "data": 2}), "option `random`"),
        (json!({"faults": ["compte:ranks=1"]}), "did you mean `compute`"),
        (json!({"faults": ["compute:rank=1"]}), "did you mean `ranks`"),
        (json!({"faults": ["compute:ranks=1"]}), "needs `factor`"),
        (json!({"faults": ["compute:ranks=1,2"]}), "write a list as 1+5"),
        (json!({"faults": ["compute:ranks=8,factor=2"]}), "`ranks` go from 0 to 7"),
        (json!({"faults": ["compute:ranks=0-18446744073709551615,factor=2"]}), "`ranks` cannot be"),
        (json!({"faults": ["compute:ranks=1,factor=nan"]}), "`factor` goes from"),
        (json!({"faults": ["compute:ranks=1,factor=2,from=30"]}), "`from`"),
        (json!({"faults": ["loader:ms=5,factor=2"]}), "takes no `factor`"),
        (json!({"faults": ["stage:stage=0,factor=2"]}), "`pipeline`"),
    ];
    for (options, words) in cases {
        let built = registry.build_source("simulate", options.as_object().unwrap(), &Context::new(Settings::default()));
        let error = built.err().unwrap().to_string();
        assert!(error.contains(words), "{options}: {error}");
    }
}
