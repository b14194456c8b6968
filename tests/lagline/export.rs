//! `lagline export`, and reading its timeline back.

use std::collections::BTreeMap;

use lagline::Pipeline;
use lagline::diagnosis::{Diagnose, Export};
use lagline::sources::Files;
use lagline_testing::{needs_shared, repository, shared};
use serde_json::{Value, json};

use crate::command::{Folder, trace};

const MS: i64 = 1_000_000;
const FAULT: &str = "compute:ranks=2,factor=1.5,from=6";

/// The records of an export that has passed the checks that hold for all of them.
struct Timeline(Vec<Value>);

fn ns(micros: &Value) -> i64 {
    (micros.as_f64().unwrap() * 1e3).round() as i64
}

fn extent(slice: &Value) -> (i64, i64) {
    (ns(&slice["ts"]), ns(&slice["ts"]) + ns(&slice["dur"]))
}

fn group_by<'a>(records: impl Iterator<Item = &'a Value>, key: &str) -> BTreeMap<i64, Vec<&'a Value>> {
    let mut groups = BTreeMap::<i64, Vec<&Value>>::new();
    for (record, key) in records.filter_map(|record| Some((record, record.pointer(key)?.as_i64()?))) {
        groups.entry(key).or_default().push(record);
    }
    groups
}

impl Timeline {
    /// Leaves it in `out.json`.
    fn export(folder: &Folder, arguments: &[&str]) -> Self {
        folder.run(&[&["export", "--perfetto", "out.json"], arguments].concat()).success();
        Self::parse(&std::fs::read_to_string(folder.path("out.json")).unwrap())
    }

    fn parse(text: &str) -> Self {
        let mut document: Value = serde_json::from_str(text).unwrap();
        let timeline = Self(std::mem::take(document["traceEvents"].as_array_mut().unwrap()));
        timeline.assert_nested();
        timeline.assert_linked();
        timeline
    }

    fn with<'a>(&'a self, key: &'a str, value: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |record| record[key] == value)
    }

    fn names(&self, metadata: &'static str) -> Vec<&str> {
        self.with("name", metadata).map(|record| record["args"]["name"].as_str().unwrap()).collect()
    }

    fn assert_nested(&self) {
        let tracks = group_by(self.with("name", "thread_name"), "/tid");
        for (tid, mut slices) in group_by(self.with("ph", "X"), "/tid") {
            let [track] = tracks[&tid][..] else { panic!("track {tid} is named twice") };
            slices.sort_by_cached_key(|slice| (extent(slice).0, -extent(slice).1));
            let mut open = Vec::new();
            for slice in slices {
                let (start, end) = extent(slice);
                open.retain(|open_end| *open_end > start);
                assert!(start >= 0 && open.iter().all(|open_end| end <= *open_end), "{slice} does not nest");
                assert!(slice["pid"] == track["pid"] && slice["pid"] != 0, "{slice}");
                open.push(end);
            }
        }
    }

    /// Binds each end of an arrow as Perfetto does: to the innermost slice that is open on its track.
    fn assert_linked(&self) {
        let tracks = group_by(self.with("ph", "X"), "/tid");
        let bound = |end: &Value| {
            let (slices, moment) = (&tracks[&end["tid"].as_i64().unwrap()], ns(&end["ts"]));
            let begun = &slices[..slices.partition_point(|slice| extent(slice).0 <= moment)];
            begun.iter().rfind(|slice| moment <= extent(slice).1).unwrap()["args"]["match"].as_i64().unwrap()
        };
        let arrows = group_by(self.with("cat", "match"), "/id");
        for ends in arrows.values() {
            let [from, to] = ends[..] else { panic!("{ends:?}") };
            assert_eq!(json!([from["ph"], to["ph"], to["bp"]]), json!(["s", "f", "e"]));
            assert!(bound(from) == bound(to) && ns(&from["ts"]) <= ns(&to["ts"]), "{ends:?}");
        }
        let matches = group_by(self.with("ph", "X"), "/args/match");
        assert_eq!(arrows.len(), matches.values().map(|members| members.len() - 1).sum::<usize>());
    }

    /// How far apart the ends of each matched slice of this kind are, least first.
    fn spreads(&self, kind: &str) -> Vec<i64> {
        let spread = |members: Vec<&Value>| {
            let ends = members.iter().map(|member| extent(member).1);
            ends.clone().max().unwrap() - ends.min().unwrap()
        };
        let mut spreads = Vec::from_iter(group_by(self.with("cat", kind), "/args/match").into_values().map(spread));
        spreads.sort_unstable();
        spreads
    }
}

/// Four ranks on two machines, whose clocks differ by many milliseconds.
fn simulated(flags: &[&str]) -> Folder {
    let (folder, job) = (Folder::new(), "simulate --seed 1 --layers 1 --steps 14 --ranks-per-host 2 --skew-ms 20");
    let layout = if flags.contains(&"--data") { &[][..] } else { &["--data", "4"] };
    folder.run(&[&Vec::from_iter(job.split(' ')), layout, &["-o", "job.parquet"], flags].concat()).success();
    folder
}

/// Compares `out.json` with the `chosen` events of the input, in all columns but the start, which alignment moves.
#[track_caller]
fn assert_same_events(folder: &Folder, input: &str, chosen: &str, exported: &str) {
    let [expected, found] = [(input, chosen), ("out.json", exported)].map(|(path, filter)| {
        let query = format!(
            "SELECT * EXCLUDE (start_ns, launch_ns, attrs), start_ns - launch_ns AS queued_ns,
               array_to_string(array_sort(map_values(attrs)), '+') AS attr_values FROM events WHERE {filter}"
        );
        let rows = folder.run(&["sql", &query, path, "--format", "csv"]).success();
        let mut rows = Vec::from_iter(rows.lines().skip(1).map(String::from));
        rows.sort_unstable();
        rows
    });
    assert_eq!(expected.iter().zip(&found).find(|(expected, found)| expected != found), None, "{input}");
    assert!(!found.is_empty() && found.len() == expected.len(), "{input}: {} of {}", found.len(), expected.len());
}

fn findings(folder: &Folder, path: &str) -> Value {
    let report: Value = serde_json::from_str(&folder.run(&["diagnose", path, "--format", "json"]).success()).unwrap();
    json!([report["verdict"], report["findings"]])
}

#[test]
fn clocks_are_aligned_in_every_layout() {
    let pipeline = ["--data", "2", "--pipeline", "2", "--tensor", "2"];
    for flags in [&[][..], &pipeline, &["--omit", "groups,sequence"], &["--backend", "gloo"]] {
        let spreads = Timeline::export(&simulated(flags), &["job.parquet"]).spreads("collective");
        assert!(spreads.len() >= 14 && spreads[spreads.len() - 1] < MS, "{flags:?}: {spreads:?}");
    }
    let recorded = "SELECT max(ns) AS ns FROM (SELECT max(start_ns + duration_ns) - min(start_ns + duration_ns) AS ns
        FROM events WHERE kind = 'collective' AND clock = 'device' GROUP BY comm, seq)";
    assert!(simulated(&[]).rows(recorded, &["job.parquet"])[0]["ns"].as_i64().unwrap() > 2 * MS);
}

#[tokio::test]
async fn a_job_that_is_judged_in_chunks_has_the_same_matches() {
    let folder = Folder::new();
    let job = "simulate --data 4 --layers 1 --steps 150 --ranks-per-host 2 --skew-ms 20 -o job.parquet";
    folder.run(&Vec::from_iter(job.split(' '))).success();
    let mut pipeline = Pipeline::new();
    let events = pipeline.source("events", Files::new([folder.path("job.parquet")])).unwrap();
    let export = Export::default().steps(20..=120).diagnose(Diagnose::default().stretch_rows(500));
    let (pending, mut json) = (export.attach(&mut pipeline, events).unwrap(), Vec::new());
    pipeline.run().await.unwrap();
    pending.take().unwrap().write(&mut json).unwrap();

    let spreads = Timeline::parse(str::from_utf8(&json).unwrap()).spreads("collective");
    let whole = Timeline::export(&folder, &["job.parquet", "--steps", "20-120"]).spreads("collective");
    assert!(spreads.len() == whole.len() && spreads[spreads.len() - 1] < MS, "{spreads:?}");
}

#[test]
fn an_export_reads_back_as_the_same_events_and_findings() {
    let folder = simulated(&["--fault", FAULT]);
    Timeline::export(&folder, &["job.parquet"]);
    assert_same_events(&folder, "job.parquet", "true", "true");
    assert_eq!(findings(&folder, "out.json"), findings(&folder, "job.parquet"));
}

#[test]
fn the_culprit_and_its_steps_are_marked() {
    let timeline = Timeline::export(&simulated(&["--fault", FAULT]), &["job.parquet", "--ranks", "1-2"]);
    let processes = ["findings", "rank 1 (node0, GPU 1)", "rank 2 (node1, GPU 0) - culprit: compute"];
    assert_eq!(timeline.names("process_name"), processes);
    let [finding] = Vec::from_iter(timeline.with("cat", "finding"))[..] else { panic!("not one finding") };
    assert_eq!(finding["args"]["culprits"], json!([2]));
    let [before, first, last] =
        ["step 5", "step 6", "step 13"].map(|name| extent(timeline.with("name", name).next().unwrap()));
    assert!(before.0 < extent(finding).0 && extent(finding).0 < first.1 && extent(finding).1 >= last.1, "{finding}");
    let mut late = timeline.with("cat", "collective").filter(|slice| slice["args"]["step"] == 9);
    assert!(late.any(|slice| slice["args"]["came_last"] == 2));
}

#[test]
fn chosen_steps_and_ranks_keep_all_their_events_and_no_others() {
    let folder = simulated(&[]);
    Timeline::export(&folder, &["job.parquet", "--ranks", "0,2-3", "--steps", "4-6,9"]);
    let chosen = "rank IN (0, 2, 3) AND step IN (4, 5, 6, 9)";
    assert_same_events(&folder, "job.parquet", chosen, "kind <> 'member'");
}

#[test]
fn steps_that_nothing_marks_can_be_chosen() {
    let folder = simulated(&["--omit", "steps"]);
    let all = Timeline::export(&folder, &["job.parquet"]);
    let some = Timeline::export(&folder, &["job.parquet", "--steps", "4-6"]);
    let count = |timeline: &Timeline, kind| timeline.with("cat", kind).count();
    assert_eq!(count(&some, "inferred_step"), 3 * 4);
    assert_eq!(count(&some, "kernel") * 14, count(&all, "kernel") * 3);
}

#[test]
fn a_recorded_job_passes_through_a_pipe_and_back() {
    let (folder, traces) = (Folder::new(), repository("examples/gloo-job/traces"));
    let traces = traces.to_str().unwrap();
    let first = folder.run(&["export", traces, "--perfetto", "-"]).success();
    assert_eq!(Timeline::parse(&first).spreads("collective").len(), 8);
    folder.write("out.json", folder.run_with_input(&["export", "-", "--perfetto", "-"], &first).success());
    assert_same_events(&folder, traces, "true", "true");
    assert_eq!(findings(&folder, "out.json"), findings(&folder, traces));
}

#[test]
fn names_are_data_and_kernels_that_overlap_get_another_track() {
    let long = format!("void at::native::fill_kernel<4, float>({})", "unsigned int, ".repeat(9));
    let (folder, odd) = (Folder::new(), r#"</script>"\x"#);
    folder.write("a.json", trace(0, &[(odd, 1500), (&long, 900)]));
    let timeline = Timeline::export(&folder, &["a.json"]);
    assert_eq!(Vec::from_iter(timeline.with("cat", "kernel").map(|slice| &slice["name"])), [odd, "fill_kernel<float>"]);
    assert!(timeline.names("thread_name").ends_with(&["GPU 0 stream 7", "GPU 0 stream 7 (overlap 1)"]));
    assert!(!std::fs::read_to_string(folder.path("out.json")).unwrap().contains("</script>"));
    let names = folder.rows("SELECT name FROM events ORDER BY start_ns", &["out.json"]);
    assert_eq!(names, json!([{"name": odd}, {"name": long}]));
}

#[test]
fn what_never_finished_runs_to_the_end_and_what_has_no_time_is_counted() {
    let folder = Folder::new();
    let rows = "rank,kind,name,start_ns,duration_ns,state\n0,collective,stuck,1700000000000000001,,started
1,kernel,last,1700000000000000007,5000,\n1,kernel,a,,1,\n1,kernel,b,,1,\n";
    let outcome = folder.run_with_input(&["export", "-", "--perfetto", "-"], rows);
    assert!(outcome.stderr.contains("no start time") && outcome.stderr.contains("2 times"), "{outcome:?}");
    assert_eq!(Timeline::parse(&outcome.stdout).with("name", "stuck").map(extent).next(), Some((0, 5006)));
    folder.write("out.json", outcome.stdout);
    assert_eq!(
        folder.rows("SELECT start_ns, duration_ns, state FROM events WHERE name = 'stuck'", &["out.json"]),
        json!([{"start_ns": 1_700_000_000_000_000_001_i64, "duration_ns": null, "state": "started"}])
    );
}

#[test]
fn of_several_jobs_the_faulty_one_is_shown() {
    let folder = simulated(&["--fault", FAULT]);
    folder.run(&["simulate", "--data", "2", "--layers", "1", "--steps", "20", "-o", "long.parquet"]).success();
    let export =
        |flags: &[&str]| folder.run(&[&["export", "long.parquet", "job.parquet", "--perfetto", "-"], flags].concat());
    let outcome = export(&[]);
    assert!(outcome.stdout.contains(r#""job":"simulated-1""#), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("`simulated-0`") && outcome.stderr.contains("--only-job"), "{}", outcome.stderr);
    assert!(export(&["--only-job", "simulated-0"]).success().contains(r#""job":"simulated-0""#));
    export(&["--only-job", "other"]).assert_refused(&["no job `other`", "`simulated-0` and `simulated-1`"]);
}

#[test]
fn refusals_say_why_and_leave_the_file_as_it_was() {
    let folder = simulated(&[]);
    let earlier = r#"{"lagline_export":"#;
    folder.write("out.json", earlier);
    folder.write("steps.csv", "rank,step,duration_ms\n0,1,5\n0,2,5\n");
    let export = |flags: &[&str]| folder.run(&[&["export", "--perfetto", "out.json"], flags].concat());
    export(&["job.parquet", "--steps", "40-50"]).assert_refused(&["no events in steps 40-50", "steps 0-13"]);
    export(&["job.parquet", "--ranks", "9"]).assert_refused(&["no events in ranks 9", "ranks 0-3"]);
    export(&["job.parquet", "--ranks", "7-4"]).assert_refused(&["--ranks", "0,2,4-7"]);
    export(&["job.parquet", "--memory-limit", "20kB"]).assert_refused(&["--memory-limit"]);
    export(&["steps.csv"]).assert_refused(&["no start times"]);
    assert_eq!(std::fs::read_to_string(folder.path("out.json")).unwrap(), earlier);

    let to = |path| folder.run(&["export", "job.parquet", "--perfetto", path]);
    to("job.parquet").assert_refused(&["job.parquet", "overwrite"]);
    to("missing/out.json").assert_refused(&["no folder missing"]);
    to(".").assert_refused(&["is a folder"]);
    to("steps.csv").assert_refused(&["steps.csv", "another kind"]);
    to("out.json").success();
    export(&["out.json", "--steps", "4"]).assert_refused(&["out.json", "overwrite this input"]);
}

/// Never rewrite the fixture.
#[test]
fn an_export_of_version_1_stays_readable() {
    let path = repository("sources/tests/fixtures/export-v1.json");
    let query = "SELECT rank, start_ns, duration_ns FROM events WHERE name = 'all_reduce' ORDER BY start_ns";
    let expected = json!([
        {"rank": 0, "start_ns": 2001, "duration_ns": 5000},
        {"rank": 1, "start_ns": 4000, "duration_ns": 3001},
        {"rank": 1, "start_ns": null, "duration_ns": null},
    ]);
    assert_eq!(Folder::new().rows(query, &[path.to_str().unwrap()]), expected);
}

#[test]
fn a_rewritten_cut_or_damaged_export_gives_what_it_can() {
    let folder = Folder::with_traces();
    let text = folder.run(&["export", "traces", "--perfetto", "-"]).success();
    let count =
        |text: &str| folder.run_with_input(&["sql", "SELECT count(*) AS n FROM events", "-", "--format", "csv"], text);
    let assert_reads = |text: &str, rows: usize, warning: &str| {
        let outcome = count(text);
        assert_eq!(outcome.stdout, format!("n\n{rows}\n"), "{outcome:?}");
        assert!(outcome.stderr.contains(warning) && outcome.stderr.is_empty() == warning.is_empty(), "{outcome:?}");
    };
    let document: Value = serde_json::from_str(&text).unwrap();
    assert_reads(&format!("{document:#}"), 6, "");
    assert_reads(&document.to_string(), 6, "");
    assert_reads(&text[..text.rfind("relu").unwrap()], 5, "cut short");
    for lost_from in [0, "gemm\",".len()] {
        let place = text.find("gemm").unwrap() + lost_from;
        let rest = &text[place + text[place..].find('\n').unwrap()..];
        assert_reads(&format!("{}{rest}", &text[..place]), 5, "no whole event");
    }
    count(&text.replace(r#""version":1"#, r#""version":2"#)).assert_refused(&["version 2", "upgrade"]);
    assert_reads(&text.replacen(r#""cat":"kernel""#, r#""cat":"Kernel.""#, 1), 5, "no whole event");
    count(&text.replacen('{', r#"{"traceEvents":[],"#, 1)).assert_refused(&["does not come first"]);
    count(&text[..40]).assert_refused(&["within its header"]);
    count(&text.replacen("gemm", &"x".repeat(17 << 20), 1)).assert_refused(&["16 MiB"]);
}

needs_shared! {
    #[test]
    fn real_jobs_keep_every_event_and_their_findings() {
        for job in ["torchrec-late-rank", "dlrm-one-step", "two-of-128-ranks", "single/process-groups.json.gz"] {
            let (folder, path) = (Folder::new(), shared("data/traces").join(job));
            let path = path.to_str().unwrap();
            Timeline::export(&folder, &[path]);
            assert_same_events(&folder, path, "true", "true");
            assert_eq!(findings(&folder, "out.json"), findings(&folder, path), "{job}");
        }
    }

    #[test]
    fn a_real_kernel_belongs_to_the_step_that_launched_it() {
        let (folder, path) = (Folder::new(), shared("data/traces/torchrec-late-rank"));
        let path = path.to_str().unwrap();
        let spreads = Timeline::export(&folder, &[path, "--steps", "5"]).spreads("collective");
        assert!(!spreads.is_empty() && spreads.iter().all(|spread| *spread < MS), "{spreads:?}");
        assert_same_events(&folder, path, "clock = 'device' AND step = 5", "clock = 'device'");
    }
}

#[test]
fn secrets_in_an_earlier_export_reach_no_store_and_no_new_export() {
    let folder = Folder::new();
    folder.write("steps.csv", "rank,step,start_ms,duration_ms,note,lr\n0,0,0,5,hunter2,0.125\n");
    folder.run(&["export", "steps.csv", "--perfetto", "old.json"]).success();
    folder.write(
        "old.json",
        std::fs::read_to_string(folder.path("old.json")).unwrap().replace("\"note\"", "\"api_key\""),
    );

    folder.run(&["export", "old.json", "--perfetto", "new.json"]).success();
    folder.run(&["ingest", "old.json", "--store", "store"]).success();
    let stored = folder.rows("SELECT attrs FROM events", &["store"]).to_string();
    for text in [stored, std::fs::read_to_string(folder.path("new.json")).unwrap()] {
        assert!(text.contains("0.125") && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn events_beyond_the_memory_limit_wait_on_disk_and_give_the_same_file() {
    let folder = Folder::new();
    folder.run(&["simulate", "--data", "8", "--steps", "240", "--output", "job.parquet"]).success();
    let export = |flags: &[&str]| folder.run(&[&["export", "job.parquet", "--perfetto", "-"], flags].concat());
    assert!(export(&["--memory-limit", "8MB"]).success() == export(&[]).success());
    // The diagnosis has to load some steps of all ranks together.
    export(&["--memory-limit", "1MB", "--ranks", "0", "--steps", "3"]).assert_refused(&["memory limit"]);
}
