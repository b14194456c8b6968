//! `--follow`, and `follow = true` in a pipeline file.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::command::{Folder, trace};

const COUNT: &str = "SELECT count(*) AS rows, count(DISTINCT step) AS steps FROM events";

fn log(steps: Range<usize>) -> String {
    steps.map(|step| format!("iter {step}: loss 4.2, time {}.25ms, mfu 9.9%\n", 100 + step % 3)).collect()
}

fn append(folder: &Folder, name: &str, text: &str) {
    let file = std::fs::OpenOptions::new().create(true).append(true).open(folder.path(name));
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

/// A command that is killed if its test fails, since it would never end.
struct Following(Child);

impl Following {
    fn start(folder: &Folder, arguments: &[&str]) -> Self {
        Self(folder.command(arguments).spawn().unwrap())
    }

    /// Presses Ctrl-C, expects success, and returns the output not yet read.
    fn interrupt(mut self) -> String {
        assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", self.0.id())]).status().unwrap().success());
        let output = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        assert_eq!(self.0.wait().unwrap().code(), Some(0));
        output
    }

    fn next_row(&mut self) -> Value {
        let mut line = String::new();
        BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn until_stored(folder: &Folder, rows: u64) {
    let began = Instant::now();
    let count = |snapshot: lagline::store::Snapshot| snapshot.files("events").iter().map(|file| file.rows).sum();
    while lagline::store::Snapshot::read(&folder.path("store")).map_or(0, count) < rows {
        assert!(began.elapsed() < Duration::from_secs(120));
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn windows_close_while_the_file_grows_and_the_last_one_on_ctrl_c() {
    let folder = Folder::new();
    folder.write(
        "p.toml",
        "sources.a = {type = 'files', paths = 'a.log', follow = true}
         operators.b = {type = 'kde', inputs = 'a', group_by = ['job'], window = 10}
         sinks.c = {type = 'json', inputs = 'b', path = '-'}",
    );
    let mut run = Following::start(&folder, &["run", "p.toml"]);
    for start in [0, 10] {
        append(&folder, "a.log", &log(start + start / 2..start + 15).replace("101.", "100.").replace("102.", "100."));
        let row = run.next_row();
        assert_eq!((&row["window_start"], &row["count"]), (&json!(start), &json!(10)), "{row}");
    }
    assert_eq!(serde_json::from_str::<Value>(&run.interrupt()).unwrap()["window_start"], 20);
}

#[test]
fn standard_input_gives_rows_as_lines_come_and_ends_with_the_pipe() {
    let folder = Folder::new();
    folder.write(
        "p.toml",
        "sources.a = {type = 'files', paths = '-', follow = true}\nsinks.b = {type = 'json', inputs = 'a', path = '-'}",
    );
    let mut run = Following::start(&folder, &["run", "p.toml"]);
    let mut input = run.0.stdin.take().unwrap();
    input.write_all(b"step,duration_ms\n0,5\n1,").unwrap();
    assert_eq!(run.next_row()["step"], 0);
    input.write_all(b"7").unwrap();
    drop(input);
    assert_eq!(run.next_row()["duration_ns"], 7_000_000);
    assert_eq!(run.0.wait().unwrap().code(), Some(0));
}

#[test]
fn ingest_holds_each_row_once_after_a_kill_a_stop_and_a_plain_run() {
    let (folder, arguments) = (Folder::new(), ["ingest", "logs", "--store", "store", "--follow"]);
    folder.write("logs/a.log", log(0..10));
    let killed = Following::start(&folder, &arguments);
    until_stored(&folder, 9);
    append(&folder, "logs/a.log", &log(10..20));
    until_stored(&folder, 19);
    drop(killed);

    append(&folder, "logs/a.log", &log(20..30));
    let stopped = Following::start(&folder, &arguments);
    until_stored(&folder, 30);
    assert!(stopped.interrupt().contains("It holds 30 events from 1 input"));
    append(&folder, "logs/a.log", &log(30..40));
    folder.run(&arguments[..4]).success();
    assert_eq!(folder.rows(COUNT, &["store"]), json!([{"rows": 40, "steps": 40}]));
}

#[test]
fn a_pipe_that_is_ingested_again_adds_only_what_is_new() {
    let folder = Folder::new();
    for count in [10, 10, 15] {
        folder.run_with_input(&["ingest", "-", "--store", "store", "--follow"], &log(0..count)).success();
        assert_eq!(folder.rows(COUNT, &["store"]), json!([{"rows": count, "steps": count}]));
    }
}

#[test]
fn diagnose_and_sql_answer_at_the_end_of_the_pipe() {
    let folder = Folder::new();
    let twice = "SELECT count(*) FROM events a JOIN events b USING (name); SELECT sum(duration_ns) FROM events";
    for (command, input) in [
        (&["diagnose", "-", "--format", "json"][..], log(0..60)),
        (&["sql", twice, "-"], log(0..60)),
        (&["sql", twice, "-"], trace(0, &[("gemm", 5), ("relu", 7)])),
    ] {
        let followed = folder.run_with_input(&[command, &["--follow"]].concat(), &input).success();
        assert_eq!(followed, folder.run_with_input(command, &input).success());
    }
}

#[test]
fn what_cannot_work_is_refused() {
    let folder = Folder::new();
    folder.run(&["shell", "a.log", "--follow"]).assert_refused(&["the shell cannot follow"]);
    folder.run(&["sql", "SELECT 1", "--follow"]).assert_refused(&["--follow needs a PATH"]);
    folder.run(&["sql", "SELECT stepp FROM events", "a.log", "--follow"]).assert_refused(&["stepp"]);
    folder.run_with_input(&["diagnose", "-", "--follow"], "hello\n").assert_refused(&["standard input", "no timings"]);
    folder.run(&["diagnose", "-", "--follow"]).assert_refused(&["standard input", "empty"]);
}

#[test]
fn ctrl_c_takes_all_that_has_been_written() {
    let folder = Folder::new();
    folder.write("logs/a.log", log(0..10));
    let ingest = Following::start(&folder, &["ingest", "logs", "--store", "store", "--follow"]);
    until_stored(&folder, 9);
    append(&folder, "logs/a.log", &log(10..5000));
    folder.write("logs/new.json", trace(0, &[("gemm", 5), ("relu", 7)]));
    ingest.interrupt();
    let counts = "SELECT count(DISTINCT step) AS steps, count(*) FILTER (WHERE kind = 'kernel') AS kernels FROM events";
    assert_eq!(folder.rows(counts, &["store"]), json!([{"steps": 5000, "kernels": 2}]));
}

#[test]
fn ctrl_c_takes_what_waits_in_a_pipe() {
    let folder = Folder::new();
    let mut ingest = Following::start(&folder, &["ingest", "-", "--store", "store", "--follow"]);
    let mut input = ingest.0.stdin.take().unwrap();
    input.write_all(log(0..10).as_bytes()).unwrap();
    until_stored(&folder, 9);
    input.write_all(log(10..5000).as_bytes()).unwrap();
    ingest.interrupt();
    assert_eq!(folder.rows(COUNT, &["store"]), json!([{"rows": 5000, "steps": 5000}]));
}

#[test]
fn a_followed_log_ends_as_the_whole_file_does() {
    use crate::endings::{raises, steps};

    let folder = Folder::new();
    append(&folder, "train.log", &(steps(1..=20) + &raises(1, "ValueError: survived")));
    let following = Following::start(&folder, &["ingest", "train.log", "--store", "store", "--follow"]);
    until_stored(&folder, 21);
    append(&folder, "train.log", &(steps(21..=40) + &raises(2, "KeyError: 'x'")));
    until_stored(&folder, 43);
    following.interrupt();
    let query = "SELECT ending, reason, findings.ranks, last_step, evidence FROM jobs JOIN findings USING (job)";
    let found = folder.rows(query, &["store"]);
    assert_eq!((&found, &found[0]["ranks"]), (&folder.rows(query, &["train.log"]), &json!([2])));
}
