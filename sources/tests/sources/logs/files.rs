//! The several logs of one job, and logs that only lie side by side.

use std::ops::RangeInclusive;

use lagline_sources::Files;

use super::{megatron, of_kind, steps};
use crate::run::{Folder, Output, read, read_with};

const START: &str = "using world size: 8\n";
const ERROR: &str = "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\nKeyError: 1\n";

fn run(numbers: RangeInclusive<i64>, ms: &str) -> String {
    START.to_string() + &String::from_iter(numbers.map(|step| megatron(step, ms)))
}

fn folder(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    files.iter().for_each(|(name, text)| drop(folder.write(name, text)));
    folder
}

/// How many steps each job has, in order of the jobs' names.
fn steps_by_job(output: &Output) -> Vec<usize> {
    output.counts("job kind").into_iter().filter(|(key, _)| key.ends_with(" step")).map(|(_, count)| count).collect()
}

#[test]
fn a_log_for_each_rank_gives_each_step_once_from_the_longest() {
    for names in [
        ["rank0.log", "rank1.log"],
        ["log.0", "log.1"],
        ["log.txt", "log.txt.rank1"],
        ["node-0/train.log", "node-1/train.log"],
        ["none_x/attempt_0/0/stdout.log", "none_x/attempt_0/1/stdout.log"],
    ] {
        let output = read(folder(&[(names[0], &run(1..=2, "10.0")), (names[1], &run(1..=3, "10.1"))]).path());
        assert_eq!(steps(&output), "1:10.1 2:10.1 3:10.1", "{names:?}");
        assert_eq!(output.distinct("job rank"), ["run-1 -"], "{names:?}");
    }
}

#[test]
fn ranks_that_disagree_on_their_times_keep_them() {
    let output = read(folder(&[("rank0.log", &run(1..=2, "1.0")), ("rank1.log", &run(1..=2, "2.0"))]).path());
    let expected = ["run-1 0 1 1000000", "run-1 0 2 1000000", "run-1 1 1 2000000", "run-1 1 2 2000000"];
    assert_eq!(of_kind(&output, "step", "job rank step duration_ns"), expected);
}

#[test]
fn a_trainers_line_in_the_output_comes_before_a_bar_among_the_errors() {
    let bar = |step| format!("\rTraining: {step}0%|# | {step}/10 [00:{step}0<01:00, 10.00s/it]");
    let bars = String::from_iter((1..=5).map(bar));
    let output = read(folder(&[("7.out", &run(1..=2, "9.0")), ("7.err", &bars)]).path());
    assert_eq!((steps(&output).as_str(), output.distinct("job").len()), ("1:9 2:9", 1));
}

#[test]
fn other_runs_in_a_folder_stay_apart() {
    let dated = |hour| format!("{START}[2025-01-01 0{hour}:00:00]{}", megatron(1, "1.0"));
    let (first, like_first, slower) = (run(1..=3, "1.0"), run(1..=3, "1.01"), run(1..=3, "2.0"));
    for files in [
        [("slurm-7.out", &*first), ("slurm-8.out", &like_first)],
        [("seed1.log", &first), ("seed2.log", &like_first)],
        [("rank8.log", &first), ("rank16.log", &like_first)],
        [("node1.log", &first), ("node2.log", &slower)],
        [("rank0.log", &dated(1)), ("rank1.log", &dated(5))],
        [("a.log", &first[START.len()..]), ("b.log", &run(900..=903, "1.0")[START.len()..])],
    ] {
        assert_eq!(steps_by_job(&read(folder(&files).path())).len(), 2, "{files:?}");
    }
}

#[test]
fn a_restart_that_two_logs_show_is_one_restart() {
    let whole = run(1..=5, "1.0") + &run(4..=6, "1.0");
    for other in [run(1..=4, "1.01") + &run(4..=6, "1.01"), run(4..=6, "1.01"), run(1..=2, "1.01")] {
        let output = read(folder(&[("rank0.log", &whole), ("rank1.log", &other)]).path());
        assert_eq!(steps_by_job(&output), [5, 3], "{other}");
    }
}

#[test]
fn a_named_log_may_be_silent_if_its_sibling_is_not() {
    let folder = folder(&[("7.out", &run(1..=2, "9.0")), ("7.err", "a warning\n"), ("7.log", "")]);
    let paths = ["7.err", "7.out", "7.log"].map(|name| folder.path().join(name));
    assert_eq!(steps(&read_with(Files::new(paths), |_| {})), "1:9 2:9");
}

#[test]
fn a_log_that_is_stored_later_joins_its_job_unless_that_has_run_again() {
    let folder = Folder::new();
    let mut stored = Vec::new();
    let mut ingest = |name, text: String| {
        let output = read_with(Files::new([folder.write(name, text)]), |source| source.resume(&stored, true));
        stored.extend(output.checkpoints());
        of_kind(&output, "step", "job")
    };
    assert_eq!(ingest("rank0.log", run(1..=1, "1.0")), ["run-1"]);
    assert!(ingest("rank1.log", run(1..=1, "1.01")).is_empty());
    assert_eq!(ingest("rank1.log", run(1..=1, "1.02")), ["run-2"]);
    assert!(ingest("rank0.log", run(1..=1, "1.03")).is_empty());
}

#[test]
fn errors_join_the_steps_beside_them_and_no_others() {
    let steps = run(1..=3, "1.0");
    for (names, jobs) in [
        (["7.out", "7.err"], 1),
        (["gpt.o7", "gpt.e7"], 1),
        (["output.txt", "error.txt"], 1),
        (["rank7.log", "rank3.log"], 1),
        (["7.out", "8.err"], 2),
        (["a.log", "b.log"], 2),
        (["train.log", "train.log.1"], 2),
    ] {
        let output = read(folder(&[(names[0], &steps), (names[1], ERROR)]).path());
        assert_eq!(output.distinct("job").len(), jobs, "{names:?}");
    }
}

#[test]
fn ranks_that_fail_alike_are_told_apart_by_their_files() {
    let output = read(folder(&[("rank_0/log.txt", ERROR), ("rank_3/log.txt", ERROR)]).path());
    assert_eq!(of_kind(&output, "status", "job rank"), ["run-1 0", "run-1 3"]);
    assert!(of_kind(&output, "status", "attrs")[1].contains("rank_3/log.txt"));
}

#[test]
fn a_stop_belongs_to_the_run_that_began_before_it() {
    let dated = |hour, step| format!("{START}[2025-01-01 0{hour}:00:10]{}", megatron(step, "1.0"));
    for (time, job) in [("02:59:00", "run-2025-01-01-0100"), ("04:00:00", "run-2025-01-01-0300")] {
        let stop = format!("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-01T{time} DUE TO PREEMPTION ***\n");
        let output = read(folder(&[("7.out", &(dated(1, 1) + &dated(3, 2))), ("7.err", &stop)]).path());
        assert_eq!(of_kind(&output, "status", "job"), [job]);
    }
}

#[test]
fn jobs_are_in_the_order_of_their_numbers() {
    let mut jobs = [("run-10", 1), ("run-2", 2), ("run-2", 1)].map(|(name, run)| lagline_jobs::JobId::new(name, run));
    jobs.sort();
    assert_eq!(jobs.map(|job| job.to_string()), ["run-2", "run-2#2", "run-10"]);
}
