//! Runs that share a name stay apart, and the parts of one run still join.

use std::fmt::Write;
use std::ops::Range;

use serde_json::{Value, json};

use crate::command::Folder;

/// A table of steps and forward passes, in which rank 1 takes `slowness` times as long from step 10.
fn steps(ranks: &[i64], steps: Range<i64>, slowness: i64) -> String {
    let mut table = String::from("rank,step,kind,name,duration_ms\n");
    for (step, rank) in steps.flat_map(|step| ranks.iter().map(move |rank| (step, *rank))) {
        let longest = 100 * if step >= 10 { slowness } else { 1 };
        let own = if rank == 1 { longest } else { 100 } + (step + rank) % 3;
        writeln!(table, "{rank},{step},phase,forward,{own}\n{rank},{step},step,step,{}", longest + 5).unwrap();
    }
    table
}

fn ingest(folder: &Folder, store: &str, table: &str, options: &[&str]) {
    let name = format!("{}.csv", folder.path("").read_dir().unwrap().count());
    folder.write(&name, table);
    folder.run(&[&["ingest", &name, "--store", store], options].concat()).success();
}

/// Each job's name, run, ranks, steps and verdict.
fn jobs(folder: &Folder, arguments: &[&str]) -> Value {
    let report = folder.run(&[&["diagnose", "--format", "json"], arguments].concat()).success();
    let report: Value = serde_json::from_str(&report).unwrap();
    let outline = |job: &Value| json!(["job", "job_run", "ranks", "steps", "verdict"].map(|key| &job[key]));
    report["jobs"].as_array().unwrap().iter().map(outline).collect()
}

const ALL: &[i64] = &[0, 1, 2, 3];
const TRAIN: &[&str] = &["--job", "train"];

/// `store`, with a healthy run of `train` and then a slow one.
fn two_runs() -> Folder {
    let folder = Folder::new();
    ingest(&folder, "store", &steps(ALL, 0..40, 1), TRAIN);
    ingest(&folder, "store", &steps(ALL, 0..30, 2), TRAIN);
    folder
}

fn both_runs() -> Value {
    json!([["train", 1, 4, 40, "healthy"], ["train", 2, 4, 30, "problem"]])
}

#[test]
fn a_name_that_is_ingested_again_is_a_second_run() {
    let folder = two_runs();
    assert_eq!(jobs(&folder, &["store"]), both_runs());
    let counted = "SELECT job_run, count(*) AS n FROM events WHERE job = 'train' GROUP BY 1 ORDER BY 1";
    assert_eq!(folder.rows(counted, &["store"]), json!([{"job_run": 1, "n": 320}, {"job_run": 2, "n": 240}]));
    assert!(folder.run(&["diagnose", "store"]).success().contains("(train#2)"));

    let found = folder.rows("SELECT job_run, sql FROM findings", &["store"]);
    let evidence = folder.rows(found[0]["sql"].as_str().unwrap(), &["store"]);
    assert_eq!((&found[0]["job_run"], &evidence[0]["rank"]), (&json!(2), &json!(1)));
    assert!(evidence[0]["busy_ms"].as_f64() > Some(199.0), "{evidence}");
}

#[test]
fn runs_stay_apart_when_thinned_compared_and_saved_as_a_table() {
    let folder = two_runs();
    let compared = ["compare", "store", "store", "--before-job", "train#1", "--after-job", "train#2"];
    let comparison: Value =
        serde_json::from_str(&folder.run(&[&compared[..], &["--format", "json"]].concat()).success()).unwrap();
    assert_eq!(json!([comparison["before"]["steps"], comparison["after"]["steps"]]), json!([40, 30]));

    folder.write("all.csv", folder.run(&["sql", "SELECT * FROM events", "store", "--format", "csv"]).success());
    assert_eq!(jobs(&folder, &["all.csv"]), both_runs());
    assert!(folder.run(&["compact", "store", "--keep-steps", "2"]).success().contains("of train#2"));
    assert_eq!(jobs(&folder, &["store"]), both_runs());
}

#[test]
fn other_ranks_and_later_steps_join_the_run() {
    let folder = Folder::new();
    for (ranks, range) in [(&[0, 2][..], 0..20), (&[1, 3], 0..20), (ALL, 20..40)] {
        ingest(&folder, "store", &steps(ranks, range, 1), TRAIN);
    }
    assert_eq!(jobs(&folder, &["store"]), json!([["train", 1, 4, 40, "healthy"]]));
}

#[test]
fn tables_that_name_one_job_are_two_runs_if_their_dates_say_so() {
    let dated = |day: i64, step_ms: i64| {
        let row = |step: i64| format!("train,{step},{},{step_ms}\n", (1_700_000_000 + day * 86_400 + step) * 1000);
        String::from_iter(std::iter::once("job,step,start_ms,duration_ms\n".into()).chain((0..20).map(row)))
    };
    let folder = Folder::new();
    folder.write("days/b.csv", dated(0, 100));
    folder.write("days/a.csv", dated(1, 400));
    let found = folder.rows("SELECT job_run, round(step_ms) AS ms FROM jobs", &["days"]);
    assert_eq!(found, json!([{"job_run": 1, "ms": 100.0}, {"job_run": 2, "ms": 400.0}]));
}

#[test]
fn an_odd_job_fails_alone() {
    let mut odd = String::from("job,rank,step,start_ms,duration_ms\n");
    (0..20_000).for_each(|step| writeln!(odd, "odd,{},{step},{},100", step % 64, step * 100).unwrap());
    let folder = Folder::new();
    folder.write("odd.csv", &odd);
    folder.run(&["diagnose", "odd.csv"]).assert_refused(&["job `odd` has 64 ranks", "number their steps alike"]);

    folder.run(&["simulate", "--data", "4", "--steps", "12", "--output", "job.parquet"]).success();
    folder.run(&["ingest", "odd.csv", "job.parquet", "--store", "store"]).success();
    let expected = json!([["odd", 1, 64, 0, "inconclusive"], ["simulated-0", 1, 4, 12, "healthy"]]);
    assert_eq!(jobs(&folder, &["store"]), expected);
    assert!(folder.run(&["diagnose", "store", "--html", "page.html"]).success().contains("cannot be diagnosed"));
    folder.run(&["export", "store", "--perfetto", "timeline.json"]).success();
    folder.run(&["compact", "store", "--keep-steps", "2"]).success();
    assert_eq!(jobs(&folder, &["store"]), expected);
}

#[test]
fn the_diagnosis_of_thinned_events_is_that_of_all() {
    let folder = Folder::new();
    let fault = "compute:ranks=2,factor=1.5,from=30";
    folder.run(&["simulate", "--data", "4", "--steps", "80", "--fault", fault, "--output", "job.parquet"]).success();
    folder.run(&["ingest", "job.parquet", "--store", "store"]).success();
    let found = |input: &str| format!("SELECT cause, ranks, round(cost, 2) AS cost FROM diagnose({input})");
    let chosen = "(SELECT * FROM events e WHERE job = 'simulated-0' AND e.step >= 20 AND rank < 4)";
    let inputs = ["events", "activity(events)", chosen];
    let before = inputs.map(|input| folder.rows(&found(input), &["store"]));
    assert_ne!(before[0], before[2]);
    folder.run(&["compact", "store", "--keep-steps", "5"]).success();
    assert_eq!(inputs.map(|input| folder.rows(&found(input), &["store"])), before);

    let other_choice = found("(SELECT * FROM events WHERE name <> 'x')");
    folder.run(&["sql", &other_choice, "store"]).assert_refused(&["only some events of job `simulated-0`"]);
    let of_other_job = found("(SELECT * FROM events WHERE name <> 'x' AND job = 'other')");
    assert_eq!(folder.rows(&of_other_job, &["store"]), json!([]));

    let pipeline = "[sources.stored]\ntype = 'store'\npath = 'store'\n\
        [operators.found]\ntype = 'diagnose'\ninputs = ['stored']\n\
        [sinks.out]\ntype = 'json'\ninputs = ['found']\npath = 'found.jsonl'\n";
    folder.write("pipeline.toml", pipeline);
    folder.run(&["run", "pipeline.toml"]).success();
    let saved = "SELECT round(cost, 2) AS cost FROM t";
    assert_eq!(folder.rows(saved, &["--table", "t=found.jsonl"])[0]["cost"], before[0][0]["cost"]);
}

#[test]
fn unrelated_logs_in_two_stores_are_two_jobs_in_either_order() {
    let log = |steps: Range<i64>, ms: i64| {
        let line = |step| format!(" iteration {step}/ 9000 | elapsed time per iteration (ms): {}.0 |\n", ms + step % 3);
        String::from_iter(steps.map(line))
    };
    for later in [1..41, 5001..5041] {
        let folder = Folder::new();
        ingest(&folder, "a", &log(1..31, 100), &[]);
        ingest(&folder, "b", &log(later, 400), &[]);
        let expected = json!([["run-1", 1, 1, 30, "healthy"], ["run-1", 2, 1, 40, "healthy"]]);
        assert_eq!([jobs(&folder, &["a", "b"]), jobs(&folder, &["b", "a"])], [expected.clone(), expected.clone()]);
        let counted = "SELECT count(*) AS n FROM events WHERE job_run = 2 AND kind = 'step'";
        assert_eq!(folder.rows(counted, &["b", "a"]), json!([{"n": 40}]));
        for _ in 0..2 {
            folder.run(&["ingest", "b", "--store", "a"]).success();
            assert_eq!([jobs(&folder, &["a"]), jobs(&folder, &["b", "a"])], [expected.clone(), expected.clone()]);
        }
    }
}

#[test]
fn a_run_carries_on_across_stores_and_a_second_one_does_not() {
    let folder = Folder::new();
    for (store, ranks, range) in [("a", &[0, 1][..], 0..20), ("b", &[2, 3], 0..20), ("c", ALL, 20..40)] {
        ingest(&folder, store, &steps(ranks, range, 1), TRAIN);
    }
    assert_eq!(jobs(&folder, &["c", "b", "a"]), json!([["train", 1, 4, 40, "healthy"]]));
    ingest(&folder, "d", &steps(ALL, 0..30, 2), TRAIN);
    assert_eq!(jobs(&folder, &["d", "c", "b", "a"]), both_runs());
    folder.run(&["compact", "d", "--keep-steps", "2"]).success();
    assert_eq!(jobs(&folder, &["d", "c", "b", "a"]), both_runs());
    folder.run(&["ingest", "a", "b", "c", "d", "--store", "all"]).success();
    assert_eq!(jobs(&folder, &["all"]), both_runs());
}

#[test]
fn only_job_chooses_and_job_does_not_merge_a_store() {
    let folder = two_runs();
    ingest(&folder, "store", &steps(&[0, 1], 0..20, 1), &["--job", "other"]);
    folder
        .run(&["diagnose", "store", "--job", "other"])
        .assert_refused(&["`other`, `train` and `train#2`", "--only-job"]);
    folder.run(&["diagnose", "store", "--only-job", "trian"]).assert_refused(&["no job `trian`", "`train#2`"]);
    let thinned = folder.run(&["compact", "store", "--keep-steps", "2", "--only-job", "train#1"]).success();
    assert_eq!(thinned.matches("Deleted").count(), 1, "{thinned}");

    let count = "SELECT count(*) AS n FROM events";
    assert_eq!(folder.rows(count, &["store", "--only-job", "train#2"]), json!([{"n": 240}]));
    for (wanted, expected) in
        [("train", both_runs()), ("train#2", json!([both_runs()[1]])), ("train#1", json!([both_runs()[0]]))]
    {
        assert_eq!(jobs(&folder, &["store", "--only-job", wanted]), expected);
        folder.run(&["ingest", "store", "--only-job", wanted, "--store", wanted]).success();
        assert_eq!(jobs(&folder, &[wanted]), expected);
    }
    let compared = folder.run(&["compare", "store", "store", "--only-job", "other"]).success();
    assert!(compared.contains("(other)") && !compared.contains("train"), "{compared}");

    folder.write("two.csv", "job,step,duration_ms\na,0,1\nb,0,2\n");
    assert_eq!(folder.rows(count, &["two.csv", "--only-job", "b"]), json!([{"n": 1}]));
    folder.run(&["ingest", "two.csv", "--only-job", "b", "--store", "new"]).assert_refused(&["two.csv", "as a whole"]);
}

#[test]
fn a_removed_job_is_gone_from_every_table_and_can_be_ingested_again() {
    let folder = two_runs();
    folder.run(&["compact", "store", "--keep-steps", "2"]).success();
    folder.run(&["remove", "store", "trian"]).assert_refused(&["no job `trian`, only `train` and `train#2`"]);
    folder.run(&["remove", "missing", "train"]).assert_refused(&["missing"]);
    assert_eq!(folder.run(&["remove", "store", "train#2"]).success(), "Removed train#2 from store.\n");
    assert_eq!(jobs(&folder, &["store"]), json!([both_runs()[0]]));
    for table in ["events", "activity", "summaries"] {
        assert_eq!(folder.rows(&format!("SELECT max(job_run) AS run FROM {table}"), &["store"]), json!([{"run": 1}]));
    }
    ingest(&folder, "store", &steps(ALL, 0..30, 2), TRAIN);
    assert_eq!(jobs(&folder, &["store"]), both_runs());

    // Its files need not be there any more.
    std::fs::remove_dir_all(folder.path("store/events")).unwrap();
    folder.run(&["remove", "store", "train"]).success();
    assert_eq!(folder.rows("SELECT count(*) AS n FROM activity", &["store"]), json!([{"n": 0}]));
}

/// Two ingested runs, one of which grew, and two recorded ones, after `compact --keep-steps 2` and the removal of a
/// fifth job. It shows that version 2 stays readable, so never rewrite it.
fn store_of_version_2() -> String {
    lagline_testing::repository("sources/tests/fixtures/store-v2").to_str().unwrap().into()
}

const KEPT: &str = "SELECT job, job_run, max(steps) AS steps, sum(duration_ns) AS ns
    FROM jobs JOIN events USING (job, job_run) WHERE jobs.job IN ('live', 'train') GROUP BY 1, 2 ORDER BY 1, 2";

fn kept_in_version_2() -> Value {
    let kept = [
        ("live", 1, 4, 20_202_164),
        ("live", 2, 4, 20_250_344),
        ("train", 1, 8, 404_000_000),
        ("train", 2, 6, 804_000_000),
    ];
    kept.map(|(job, run, steps, ns)| json!({"job": job, "job_run": run, "steps": steps, "ns": ns})).into()
}

#[test]
fn a_store_of_version_2_stays_readable() {
    assert_eq!(Folder::new().rows(KEPT, &[&store_of_version_2()]), kept_in_version_2());
}

#[test]
fn a_store_of_version_1_takes_later_runs_and_merges_its_files_with_theirs() {
    let folder = Folder::new();
    folder.copy_store("recorded-v1");
    let old = jobs(&folder, &["store"]);
    folder.run(&["ingest", &store_of_version_2(), "--store", "store"]).success();
    folder.run(&["compact", "store"]).success();
    assert_eq!(folder.path("store/activity").read_dir().unwrap().count(), 1);
    assert_eq!(folder.rows(KEPT, &["store"]), kept_in_version_2());
    assert!(jobs(&folder, &["store"]).as_array().unwrap().contains(&old[0]));
}

#[test]
fn a_table_that_a_resumed_job_has_appended_to_has_two_runs() {
    let (first, second) = (steps(ALL, 0..40, 1), steps(ALL, 5..35, 2));
    let (header, rows) =
        (first.lines().next().unwrap(), Vec::from_iter(first.lines().skip(1).chain(second.lines().skip(1))));
    let folder = Folder::new();
    let write = |name: &str, rows: &[&str]| folder.write(name, format!("{header}\n{}\n", rows.join("\n")));
    write("appended.csv", &rows);
    let mut by_rank = rows.clone();
    by_rank.sort_by_key(|row| &row[..1]);
    write("by-rank.csv", &by_rank);
    for name in ["appended.csv", "by-rank.csv"] {
        assert_eq!(jobs(&folder, &[name]), json!([["run-1", 1, 4, 40, "healthy"], ["run-2", 1, 4, 30, "problem"]]));
        let counted = "SELECT job, count(*) AS n FROM events WHERE step = 5 GROUP BY 1 ORDER BY 1";
        assert_eq!(folder.rows(counted, &[name]), json!([{"job": "run-1", "n": 8}, {"job": "run-2", "n": 8}]));
    }
    folder.write("named.csv", format!("job,{header}\ntrain,{}\n", rows.join("\ntrain,")));
    assert_eq!(jobs(&folder, &["named.csv"]), both_runs());

    // Rows in another order are no restart.
    let mut mixed = Vec::from_iter(first.lines().skip(1));
    for key in [|step: i64| step % 2, |step: i64| step * 17 % 40, |step: i64| -step, |step: i64| i64::from(step < 20)] {
        mixed.sort_by_key(|row| row.split(',').nth(1).unwrap().parse::<i64>().map(|step| (key(step), step)).unwrap());
        write("mixed.csv", &mixed);
        assert_eq!(jobs(&folder, &["mixed.csv"]), json!([["run-1", 1, 4, 40, "healthy"]]));
    }
}

/// One rank's steps on one day.
fn dated(rank: i64, day: i64, step_ms: i64) -> String {
    let row = |step: i64| format!("train,{rank},{step},{},{step_ms}\n", 1_700_000_000 + day * 86_400 + step);
    String::from_iter(std::iter::once("job,rank,step,start_s,duration_ms\n".into()).chain((0..20).map(row)))
}

#[test]
fn ranks_join_the_run_of_their_own_day() {
    let folder = Folder::new();
    for (rank, day) in [(0, 0), (0, 1), (1, 1), (1, 0)] {
        for store in [&format!("node{rank}"), "shared"] {
            ingest(&folder, store, &dated(rank, day, 100 + 300 * day), &[]);
        }
    }
    let runs = "SELECT job_run, count(DISTINCT rank) AS ranks, max(duration_ns) - min(duration_ns) AS spread
        FROM events GROUP BY 1 ORDER BY 1";
    let expected = |ranks: i64| json!([1, 2].map(|run| json!({"job_run": run, "ranks": ranks, "spread": 0})));
    assert_eq!([folder.rows(runs, &["node1", "node0"]), folder.rows(runs, &["shared"])], [expected(2), expected(2)]);
    folder.write("days/a.csv", dated(0, 0, 100));
    folder.write("days/b.csv", dated(1, 1, 400));
    assert_eq!(folder.rows(runs, &["days"]), expected(1));
}

#[test]
fn two_tables_that_each_have_every_step_are_two_runs() {
    let folder = Folder::new();
    for (name, table) in [("a.csv", steps(ALL, 0..40, 1)), ("b.csv", steps(ALL, 0..30, 2))] {
        folder.write(name, format!("job,{}", table.trim_end().replace('\n', "\ntrain,")) + "\n");
    }
    assert_eq!(jobs(&folder, &["a.csv", "b.csv"]), both_runs());
}

#[test]
fn an_input_does_not_vanish_in_a_recorded_job_of_its_name() {
    let folder = Folder::new();
    folder.copy_store("recorded-v1");
    let recorded = jobs(&folder, &["store"])[0].clone();
    let name = recorded[0].as_str().unwrap();
    let expected = json!([recorded, [name, 2, 2, 30, "problem"]]);
    let table = format!("job,{}\n", steps(&[5, 1], 100..130, 2).trim_end().replace('\n', &format!("\n{name},")));
    folder.write("later.csv", &table);
    assert_eq!(jobs(&folder, &["store", "later.csv"]), expected);
    ingest(&folder, "other", &table, &[]);
    assert_eq!(jobs(&folder, &["other", "store"]), expected);
    ingest(&folder, "store", &table, &[]);
    assert_eq!(jobs(&folder, &["store"]), expected);
}

#[test]
fn a_log_with_a_restart_is_two_runs_of_the_name_that_it_is_given() {
    let run =
        |ms: usize| (0..50).map(move |step| format!("iter {step}: loss 2.1, time {ms}.{}0ms, mfu 30%\n", step % 7));
    let folder = Folder::new();
    folder.write("train.log", String::from_iter(run(100).chain(run(400))));
    let query = "SELECT job, job_run, max(duration_ns) / 1000000 AS ms FROM events GROUP BY 1, 2 ORDER BY 2";
    assert_eq!(
        folder.rows(query, &["train.log", "--job", "train"]),
        json!([{"job": "train", "job_run": 1, "ms": 100}, {"job": "train", "job_run": 2, "ms": 400}])
    );
}
