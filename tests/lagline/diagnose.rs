//! `lagline diagnose` on real recordings and the reference's cases.

use lagline_testing::{needs_shared, repository, shared};
use serde_json::{Value, json};

use crate::command::Folder;

fn example() -> String {
    repository("examples/gloo-job/traces").display().to_string()
}

fn input(relative: &str) -> String {
    shared(relative).display().to_string()
}

/// The report, once it is seen that each finding's query runs and returns rows.
#[track_caller]
pub(crate) fn diagnose(folder: &Folder, arguments: &[&str]) -> Value {
    let report = folder.run(&[&["diagnose", "--format", "json"], arguments].concat()).success();
    let report: Value = serde_json::from_str(&report).unwrap();
    for finding in report["findings"].as_array().unwrap() {
        assert_ne!(folder.rows(finding["sql"].as_str().unwrap(), &arguments[..1]), json!([]), "{finding}");
    }
    report
}

/// These fields of each finding.
pub(crate) fn findings(report: &Value, fields: &[&str]) -> Value {
    let pick = |finding: &Value| fields.iter().map(|field| finding[field].clone()).collect::<Value>();
    report["findings"].as_array().unwrap().iter().map(pick).collect()
}

#[test]
fn the_example_recording_has_a_slow_loader_on_rank_2() {
    let report = diagnose(&Folder::new(), &[&example()]);
    let found = findings(&report, &["cause", "ranks", "hosts", "pattern"]);
    assert_eq!(found, json!([["host", [2], ["node0"], "persistent"]]));
    assert!(report["findings"][0]["names"][0].as_str().unwrap().contains("DataLoader"));
    // The loader was slowed by 150 ms, in a step of about 360.
    assert!((0.37..0.47).contains(&report["findings"][0]["cost"].as_f64().unwrap()), "{report}");
}

#[test]
fn the_readme_shows_what_its_first_command_prints() {
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    assert!(readme.contains("-- diagnose examples/gloo-job/traces"));
    let printed = Folder::new().run(&["diagnose", &example()]).success();
    for line in printed.lines().filter(|line| !line.starts_with("SQL")) {
        assert!(readme.contains(line), "the README lacks: {line}");
    }
}

#[test]
fn a_store_gives_the_same_diagnosis_as_its_inputs_at_any_batch_size_and_thread_count() {
    let folder = Folder::new();
    let expected = diagnose(&folder, &[&example()]);
    folder.run(&["ingest", &example(), "--store", "store"]).success();
    for (path, threads, rows) in [("store", "2", "8192"), ("store", "5", "37"), (&example(), "1", "101")] {
        assert_eq!(diagnose(&folder, &[path, "--threads", threads, "--batch-rows", rows]), expected);
    }
}

#[test]
fn a_finding_fails_the_command_only_on_request() {
    let folder = Folder::new();
    folder.write(
        "even.csv",
        format!("step,duration_ms\n{}", (0..9).map(|step| format!("{step},10\n")).collect::<String>()),
    );
    let status = |arguments: &[&str]| folder.run(&[&["diagnose"], arguments].concat()).status;
    assert_eq!(status(&[&example()]), Some(0));
    assert_eq!(status(&[&example(), "--fail-on-finding"]), Some(1));
    assert_eq!(status(&[&example(), "--fail-on-finding", "--min-cost", "0.9"]), Some(0));
    assert_eq!(status(&["even.csv", "--fail-on-finding"]), Some(0));
}

#[test]
fn thresholds_and_names_are_set_on_the_command_line_and_in_sql() {
    let folder = Folder::new();
    let ms = |step: i64| 1000 + 10 * (step - 20).max(0);
    folder.write(
        "creep.csv",
        format!("step,duration_ms\n{}", String::from_iter((0..80).map(|n| format!("{n},{}\n", ms(n))))),
    );
    let patterns = |options: &[&str]| findings(&diagnose(&folder, &[&["creep.csv"], options].concat()), &["pattern"]);
    assert_eq!(patterns(&[]), json!([["drift"]]));
    assert_ne!(patterns(&["--threshold", "trend.min_steps=100"]), json!([["drift"]]));
    let query = "SELECT * FROM diagnose(events, thresholds => 'trend.min_steps=100') WHERE pattern = 'drift'";
    assert_eq!(folder.rows(query, &["creep.csv"]), json!([]));

    assert!(folder.run(&["thresholds"]).success().contains(".\ntrend.min_steps = 12\n"));
    assert!(folder.run(&["vocabulary"]).success().contains(".\nwarm_up = [\"warmup\"]\n"));
    folder
        .run(&["diagnose", "creep.csv", "--threshold", "trend.min_rise=2"])
        .assert_refused(&["trend.min_rise", "0 to 1"]);
    folder.run(&["diagnose", "creep.csv", "--vocabulary", "nap=zzz"]).assert_refused(&["unknown role `nap`"]);
}

#[test]
fn unusable_input_is_refused() {
    let folder = Folder::new();
    folder.write("notes.txt", "no timings here\n");
    folder.write("hosts", "0 node0\nnode1 and node2\n");
    std::fs::create_dir(folder.path("empty")).unwrap();
    for path in ["missing", "empty", "notes.txt"] {
        folder.run(&["diagnose", path]).assert_refused(&[path]);
    }
    folder.run(&["diagnose", &example(), "--hosts", "hosts"]).assert_refused(&["hosts, line 2"]);
    folder.run(&["diagnose", &example(), "--min-cost", "5"]).assert_refused(&["min_cost", "0 to 1"]);
}

#[test]
fn a_host_file_names_the_machine() {
    let folder = Folder::new();
    let files = [
        ("rank,host,device\r\n2,gpu-17,6\r\n", json!([[["gpu-17"], [6]]])),
        ("gpu-16 slots=2\ngpu-17 slots=2 # spare\n", json!([[["gpu-17"], []]])),
        ("\u{feff}a\nb\nc\nd\n", json!([[["c"], []]])),
    ];
    for (content, expected) in files {
        folder.write("hosts", content);
        assert_eq!(findings(&diagnose(&folder, &[&example(), "--hosts", "hosts"]), &["hosts", "devices"]), expected);
    }
}

#[test]
fn each_step_of_the_diagnosis_is_a_table() {
    let rows = |query: &str| Folder::new().rows(query, &[&example()]);
    let late = "SELECT late_rank FROM collectives GROUP BY late_rank ORDER BY sum(wait_ns) DESC LIMIT 1";
    assert_eq!(rows(late), json!([{"late_rank": 2}]));
    let parts = "SELECT count(*) AS n, max(abs(step_ns - busy_ns - idle_ns - wait_ns - transfer_ns)) < 3 AS whole FROM step_profiles";
    assert_eq!(rows(parts), json!([{"n": 32, "whole": true}]));
    assert_eq!(rows("SELECT count(*) AS n FROM ranks WHERE depth = 'operators'"), json!([{"n": 4}]));
    assert_eq!(rows("SELECT ranks FROM signals WHERE is_finding"), json!([{"ranks": [2]}]));
    assert_eq!(rows("SELECT verdict, ranks FROM jobs"), json!([{"verdict": "problem", "ranks": 4}]));
    assert_eq!(rows("SELECT * FROM diagnose(events)"), rows("SELECT * FROM findings"));
}

#[test]
fn names_from_the_input_stay_text() {
    let folder = Folder::new();
    let row = |(rank, step)| format!("o'clock,{rank},{step},phase,\u{1b}[2Jwipe,{}\n", if rank == 1 { 20 } else { 10 });
    let rows: String = (0..3).flat_map(|rank| (0..6).map(move |step| (rank, step))).map(row).collect();
    folder.write("phases.csv", format!("job,rank,step,kind,name,duration_ms\n{rows}"));
    assert_eq!(findings(&diagnose(&folder, &["phases.csv"]), &["job", "ranks"]), json!([["o'clock", [1]]]));
    let text = folder.run(&["diagnose", "phases.csv"]).success();
    assert!(text.contains("[2Jwipe") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn tables_with_nothing_to_compare_are_not_called_healthy() {
    let folder = Folder::new();
    folder.write("zeros.csv", "step,duration_ms\n0,0\n1,0\n2,0\n3,0\n");
    let rows: String = (0..12).map(|step| format!("{},{step},phase,forward,10\n", step / 6)).collect();
    folder.write("apart.csv", format!("rank,step,kind,name,duration_ms\n{rows}"));
    for path in ["zeros.csv", "apart.csv"] {
        assert_eq!(diagnose(&folder, &[path])["verdict"], "inconclusive", "{path}");
    }
}

#[test]
fn every_one_of_thousands_of_stalls_is_counted() {
    let folder = Folder::new();
    // The loader's timer shows that they are no pauses, although they keep a rhythm.
    let row = |step| format!("{step},{}\n", if step % 5 == 4 { "40,30.1" } else { "10,0.1" });
    folder.write("steps.csv", format!("step,step_time_ms,loader_ms\n{}", String::from_iter((0..12_500).map(row))));
    let finding = &diagnose(&folder, &["steps.csv"])["findings"][0];
    assert_eq!(finding["steps"].as_array().unwrap().len(), 2500);
    assert!((finding["cost"].as_f64().unwrap() - 30.0 / 80.0).abs() < 1e-6, "{}", finding["cost"]);
}

/// The findings, without the allocator stalls that both runs really have in step 5.
fn beside_step_5(mut report: Value) -> Value {
    let is_allocator_stall = |finding: &Value| finding["cause"] == "host" && finding["steps"] == json!([5]);
    report["findings"].as_array_mut().unwrap().retain(|finding| !is_allocator_stall(finding));
    findings(&report, &["cause", "ranks", "hosts", "devices"])
}

needs_shared! {
    #[test]
    fn the_late_rank_is_blamed_and_not_those_who_wait() {
        let (folder, path) = (Folder::new(), input("data/traces/torchrec-late-rank"));
        assert_eq!(findings(&diagnose(&folder, &[&path]), &["cause", "ranks", "hosts", "devices"]), json!([["host", [2], ["node1"], [2]]]));
        let text = folder.run(&["diagnose", &path]).success();
        assert!(text.contains("ranks 0, 1 and 3 spent") && text.contains("waiting for it"), "{text}");
    }

    #[test]
    fn two_runs_in_one_folder_are_diagnosed_apart() {
        let report = diagnose(&Folder::new(), &[&input("data/traces/torchrec-two-runs")]);
        assert_eq!(report["jobs"].as_array().unwrap().len(), 2);
        assert_eq!(beside_step_5(report), json!([["host", [2], ["node1"], [2]], ["host", [2], ["node1"], [2]]]));
    }

    #[test]
    fn too_little_is_inconclusive() {
        for path in ["dlrm-one-step", "two-of-128-ranks", "single/process-groups.json.gz"] {
            let report = diagnose(&Folder::new(), &[&input(&format!("data/traces/{path}"))]);
            assert_eq!((&report["verdict"], &report["findings"]), (&json!("inconclusive"), &json!([])), "{path}");
        }
    }

    #[test]
    fn production_jobs_are_imbalanced_and_no_machine_is_blamed() {
        let last_stage: Vec<i64> = (64..128).step_by(2).collect();
        let jobs = [
            ("long-last-stage", json!([["stage_imbalance", [6, 7]]]), 1.1787),
            ("uneven-sequences", json!([["data_imbalance", []], ["stage_imbalance", last_stage]]), 1.5374),
        ];
        for (name, expected, published) in jobs {
            let report = diagnose(&Folder::new(), &[&input(&format!("data/production/{name}.parquet"))]);
            assert_eq!(findings(&report, &["cause", "ranks"]), expected);
            let slowdown = report["jobs"][0]["slowdown"].as_f64().unwrap();
            assert!((slowdown / published - 1.0).abs() < 0.05, "{name}: {slowdown}");
        }
    }

    #[test]
    fn the_four_reference_cases_need_no_options() {
        let case = |number: u8, fields: &[&str]| {
            findings(&diagnose(&Folder::new(), &[&input(&format!("reference/cases/case{number}.csv"))]), fields)
        };
        assert_eq!(case(1, &["cause", "ranks", "first_step"]), json!([["compute", [5], 15]]));
        assert_eq!(case(2, &["cause", "ranks"]), json!([["communication", [4, 5, 6, 7]]]));
        assert_eq!(case(3, &["cause", "ranks", "names"]), json!([["stage_imbalance", [3], ["backward"]]]));
        assert_eq!(case(4, &["cause", "steps"]), json!([["host", [12, 27]]]));
    }
}

#[test]
fn a_long_job_keeps_rare_stalls_apart_from_a_lasting_fault_of_the_same_rank() {
    let folder = Folder::new();
    let faults = ["--fault", "loader:ms=40,ranks=2,from=80", "--fault", "gc:ms=300,steps=5+11+17,ranks=2"];
    let job = ["simulate", "--data", "4", "--steps", "120", "--layers", "1", "--output", "job.parquet"];
    folder.run(&[&job[..], &faults].concat()).success();
    let found = |rows: u32| {
        let call = format!("diagnose(events, stretch_rows => {rows})");
        folder.rows(&format!("SELECT ranks, first_step, pattern FROM {call} ORDER BY first_step"), &["job.parquet"])
    };
    let whole = found(1_000_000);
    assert_eq!(whole.as_array().unwrap().len(), 2, "{whole}");
    assert_eq!(found(3000), whole);
}
