//! How a job ended, from logs that are written here in the launchers' formats.

use lagline_testing::{needs_shared, shared};
use serde_json::{Value, json};

use crate::command::Folder;

const OOM: &str = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.";
const TIME_LIMIT: &str = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-02T03:04:05 DUE TO TIME LIMIT ***\n";
const GAVE_UP: &str = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n";

pub(crate) fn steps(steps: std::ops::RangeInclusive<i64>) -> String {
    steps
        .map(|step| format!(" iteration {step}/ 100 | elapsed time per iteration (ms): 10{}.0 |\n", step % 2))
        .collect()
}

/// One that begins in `function`. Only one that begins in `<module>` is surely uncaught.
fn traceback(prefix: &str, function: &str, exception: &str) -> String {
    let frame = format!("  File \"train.py\", line 9, in {function}");
    ["Traceback (most recent call last):", &frame, "    run()", exception]
        .map(|line| format!("{prefix}{line}\n"))
        .concat()
}

pub(crate) fn raises(rank: i64, exception: &str) -> String {
    traceback(&format!("[rank{rank}]: "), "<module>", exception)
}

fn timeout(rank: i64, seq: i64, operation: &str) -> String {
    format!(
        "[rank{rank}]:[E102 03:04:05.1 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught collective operation timeout: \
         WorkNCCL(SeqNum={seq}, OpType={operation}, NumelIn=4, NumelOut=4, Timeout(ms)=600000) ran for 600001 milliseconds\n"
    )
}

fn timeouts(ranks: &[i64]) -> String {
    ranks.iter().map(|rank| timeout(*rank, 9, "ALLREDUCE")).collect()
}

/// torchrun's summary, on machines of four ranks.
fn exits(exits: &[(i64, i64)]) -> String {
    let exit = |(rank, code): &(i64, i64)| {
        let place = format!("  host      : n{}\n  rank      : {rank} (local_rank: {})\n", rank / 4, rank % 4);
        format!("[0]:\n{place}  exitcode  : {code} (pid: 4{rank})\n  error_file: <N/A>\n")
    };
    GAVE_UP.to_owned() + &String::from_iter(exits.iter().map(exit))
}

fn report(folder: &Folder, input: &str) -> Value {
    serde_json::from_str(&folder.run(&["diagnose", input, "--format", "json"]).success()).unwrap()
}

/// The verdict, the jobs' endings, and the reason and ranks of each finding.
fn outline(report: &Value) -> String {
    let all = |list: &str| report[list].as_array().unwrap().iter();
    let endings = all("jobs").map(|job| job["ending"].to_string());
    let findings = all("findings").map(|finding| format!("{} {}", finding["reason"], finding["ranks"]));
    Vec::from_iter([report["verdict"].to_string()].into_iter().chain(endings).chain(findings))
        .join(" ")
        .replace('"', "")
}

/// Each log is given after 20 steps.
fn check(cases: &[(&str, String)]) {
    let folder = Folder::new();
    let wrong = Vec::from_iter(cases.iter().filter_map(|(expected, log)| {
        folder.write("train.log", steps(1..=20) + log);
        let found = outline(&report(&folder, "train.log"));
        (found != *expected).then(|| format!("{found}, not {expected}, for:\n{log}"))
    }));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_root_is_told_from_what_follows_it() {
    let lost = "RuntimeError: [pair.cc:534] Connection closed by peer [10.0.0.1]:4711";
    let segfault = "RuntimeError: DataLoader worker (pid 9) is killed by signal: Segmentation fault.";
    let gone = "RuntimeError: DataLoader worker (pid(s) 9) exited unexpectedly";
    let cause = "The above exception was the direct cause of the following exception:";
    let oom_kill = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n";
    let chained = traceback("", "step", OOM) + "During handling of the above exception, another exception occurred:\n";
    let spawned = "-- Process 1 terminated with the following error:\n".to_owned() + &traceback("", "_wrap", OOM);
    check(&[
        (
            "problem crash gpu_memory [2]",
            timeouts(&[0, 1, 3]) + &raises(2, OOM) + &exits(&[(0, -6), (1, -15), (2, -15)]),
        ),
        ("problem crash exception [1]", raises(0, lost) + &raises(1, "KeyError: 'x'") + &exits(&[(0, 1), (1, 1)])),
        ("problem crash exception [1]", raises(1, "StopIteration") + &timeouts(&[0]) + &raises(0, OOM) + TIME_LIMIT),
        ("problem crash signal [5]", raises(0, lost) + &exits(&[(0, 1)]) + &exits(&[(4, -15), (5, -11)])),
        ("problem crash host_memory [3]", exits(&[(0, -15), (3, -9)]) + "srun: Terminating StepId=7.0\n" + oom_kill),
        ("problem crash exception [2]", traceback("", "<module>", "ValueError: x") + &exits(&[(0, -15), (2, 1)])),
        (
            "problem crash exception []",
            [lost, "ValueError: x"].map(|it| traceback("", "<module>", it)).concat() + &exits(&[(0, 1), (1, 1)]),
        ),
        ("problem crash gpu_memory []", chained + &traceback("", "<module>", "AttributeError: y")),
        ("problem crash gpu_memory [1]", spawned),
        ("problem crash network []", raises(0, lost) + &raises(1, lost)),
        (
            "problem crash gpu_hardware [1]",
            raises(0, "RuntimeError: NCCL error in: x")
                + &raises(1, "RuntimeError: CUDA error: uncorrectable ECC error"),
        ),
        ("problem crash unknown []", "[ERROR] ['python', '--local_rank=3'] exits with return code = 1\n".into()),
        (
            "problem crash exception [3]",
            format!(" 20%|#  | 20/100 [00:02<00:08, 9.9it/s]{}", raises(3, "StopIteration")),
        ),
        ("problem crash exception [3]", "[rank3]: ValueError: x\n".into()),
        ("problem crash storage [0]", traceback("[rank0]: ", "save_checkpoint", "PermissionError: x")),
        ("problem crash signal [1]", [raises(1, segfault), format!("[rank1]: {cause}\n"), raises(1, gone)].concat()),
        ("problem crash numerics []", "Loss is nan, stopping training\n".into()),
    ]);
}

#[test]
fn a_task_or_a_local_rank_is_the_rank_only_where_nothing_speaks_against_it() {
    let of_task = |task: &str| traceback(task, "<module>", OOM);
    let sized = |size| format!("dist_world_size={size}\n") + &steps(21..=22);
    check(&[
        ("problem crash gpu_memory [5]", of_task("5: ") + "srun: error: n1: task 5: Exited with exit code 1\n"),
        ("problem crash gpu_memory []", sized(16) + &of_task("1: ")),
        ("problem crash gpu_memory [3]", of_task("[default3]:")),
        ("problem crash gpu_memory []", sized(16) + &of_task("[default3]:")),
        ("problem crash gpu_memory [7]", of_task("[default3]:") + &exits(&[(7, 1)])),
    ]);
}

#[test]
fn timeouts_name_the_rank_that_was_elsewhere_or_silent() {
    let old = |rank| {
        format!(
            "[E ProcessGroupNCCL.cpp:821] [Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(OpType=BROADCAST, Timeout(ms)=1)\n"
        )
    };
    check(&[
        ("problem hang null [2]", timeouts(&[0, 1, 3]) + &timeout(2, 9, "BROADCAST")),
        ("problem hang null [3]", timeouts(&[0, 1, 2]) + &exits(&[(0, -6), (3, -15)]) + TIME_LIMIT),
        ("problem hang null [3]", timeouts(&[0, 1, 2]).replace("ALLREDUCE", "ALLGATHER").replace("Out=4", "Out=16")),
        ("problem hang null []", timeouts(&[1])),
        ("problem hang null [1]", [0, 2, 3].map(old).concat()),
        ("problem hang null []", timeouts(&[0, 1, 2, 3]) + &raises(2, "RuntimeError: size overflowed")),
        ("problem hang null []", timeouts(&[0, 1, 2]) + &exits(&[(3, -6)])),
        ("problem hang null []", "+ torchrun --local-ranks-filter 0,1,3 a.py\n".to_owned() + &timeouts(&[0, 1, 3])),
        ("problem hang null []", timeouts(&[0]) + &timeout(1, 9, "BROADCAST")),
    ]);
}

#[test]
fn a_stop_from_outside_and_an_error_that_was_survived_are_no_faults() {
    let got_signal = "W0102 03:04:05.0 9 api.py:719] Received 15 death signal, shutting down workers\n";
    let ignored = "Exception ignored in: <function x>\n".to_owned() + &traceback("", "close", "OSError: x");
    let retried = String::from_iter((21..=40).map(|step| steps(step..=step) + &traceback("", "load", "OSError: x")));
    let restart = "E0102 03:04:05.0 9 api.py:869] failed (exitcode: 1) local_rank: 1 (pid: 41) of binary: python\n";
    check(&[
        ("healthy null", String::new()),
        ("healthy time_limit", got_signal.to_owned() + TIME_LIMIT + &raises(0, "ValueError: x") + &exits(&[(0, -9)])),
        ("healthy time_limit", TIME_LIMIT.to_owned() + &steps(21..=50)),
        ("healthy preempted", TIME_LIMIT.replace("TIME LIMIT", "PREEMPTION")),
        ("healthy cancelled", traceback("", "<module>", "KeyboardInterrupt")),
        ("inconclusive cancelled", got_signal.into()),
        ("healthy finished", steps(21..=100)),
        ("healthy finished", steps(21..=100) + "Segmentation fault (core dumped)\n" + &exits(&[(0, -11)])),
        ("healthy null", traceback("", "step", OOM) + &steps(21..=22)),
        ("healthy null", retried),
        ("healthy null", ignored),
        ("healthy null", "WARNING: CUDA out of memory, skipping the batch\nError rate: 0.3\nfailed: 0\n".into()),
        ("healthy null", "Training finished\n".to_owned() + &steps(21..=30)),
        ("healthy null finished", raises(1, OOM) + restart + &steps(11..=100)),
    ]);
}

#[test]
fn a_job_that_dies_late_or_of_an_unknown_error_is_not_healthy() {
    check(&[
        ("problem crash storage [0]", steps(21..=100) + &raises(0, "OSError: [Errno 28] No space left on device")),
        ("problem crash exception []", traceback("", "<module>", "ValueError: x") + "Training finished\n"),
        ("problem crash finished gpu_memory [1]", raises(1, OOM) + &exits(&[(1, 1)]) + &steps(11..=100)),
        ("problem crash exception []", traceback("", "<module>", "mylib.Oops: x")),
        ("problem crash unknown []", "FATAL: the flux is reversed\n".into()),
        (
            "problem crash unknown []",
            "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n".into(),
        ),
        ("inconclusive null", "ERROR the flux is reversed\n".into()),
    ]);
}

#[test]
fn a_crash_is_in_each_output_and_outlasts_a_thinned_store_without_its_secrets() {
    let folder = Folder::new();
    let error = "KeyError: '<b>labels</b>' with HF_TOKEN=swordfish \u{7}";
    folder.write("train.log", steps(1..=40) + &raises(5, error) + &exits(&[(4, -15), (5, 1)]));
    let expected = report(&folder, "train.log");
    let finding = &expected["findings"][0];
    assert_eq!(
        [&finding["hosts"], &finding["last_step"], &finding["names"]],
        [&json!(["n1"]), &json!(40), &json!(["KeyError"])]
    );
    let text = folder.run(&["diagnose", "train.log", "--html", "page.html"]).success();
    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    assert!(
        text.contains("line 44 of train.log") && text.contains("'<b>labels</b>' with HF_TOKEN=*** \\u{7}"),
        "{text}"
    );
    assert!(page.contains("crash: exception") && !page.contains("<b>labels") && !page.contains("swordfish"));
    let query = "SELECT ending, cause, reason FROM jobs JOIN findings USING (job)";
    assert_eq!(
        folder.rows(query, &["train.log"]),
        json!([{"ending": "crash", "cause": "crash", "reason": "exception"}])
    );

    folder.run(&["ingest", "train.log", "--store", "store"]).success();
    assert_eq!(report(&folder, "store"), expected);
    let rows = folder.rows(finding["sql"].as_str().unwrap(), &["store"]);
    assert!(rows[0]["quote"].as_str().unwrap().contains("HF_TOKEN=***"), "{rows}");
    folder.run(&["compact", "store", "--keep-steps", "2"]).success();
    assert_eq!(report(&folder, "store"), expected);
}

#[test]
fn a_log_without_steps_is_a_job_and_a_flood_of_errors_gives_few_events() {
    let folder = Folder::new();
    folder.write("logs/a.err", raises(3, OOM).repeat(3000));
    assert_eq!(outline(&report(&folder, "logs")), "problem crash gpu_memory [3]");
    folder.write("b.log", String::from_iter((1..=1000).map(|step| steps(step..=step) + &traceback("", "load", OOM))));
    for log in ["logs", "b.log"] {
        let count = folder.rows("SELECT count(*) AS n FROM events WHERE kind = 'status'", &[log]);
        assert!((1..50).contains(&count[0]["n"].as_i64().unwrap()), "{count}");
    }
}

#[test]
fn errors_in_another_file_than_the_steps_count_unless_the_job_outlived_them() {
    let restart = "E0102 03:04:05.0 9 api.py:869] failed (exitcode: 1) local_rank: 1 (pid: 41) of binary: python\n";
    let of_helper = traceback("", "<module>", "ImportError: x") + &"loading\n".repeat(10);
    for (expected, last_step, errors) in [
        ("problem crash gpu_memory []", 20, traceback("", "<module>", OOM)),
        ("healthy finished", 100, traceback("", "load", "OSError: x")),
        ("healthy finished", 100, raises(1, OOM) + restart),
        ("healthy time_limit", 20, of_helper + TIME_LIMIT),
    ] {
        let folder = Folder::new();
        folder.write("logs/7.out", steps(1..=last_step));
        folder.write("logs/7.err", &errors);
        assert_eq!(outline(&report(&folder, "logs")), expected, "{errors}");
    }
}

#[test]
fn stack_dumps_name_the_rank_that_differs() {
    let dump = |pid: i64, frame: &str| {
        let threads = "Thread 2 (idle): \"feeder\"\n    wait (threading.py:1)\nThread 1 (idle): \"MainThread\"";
        format!(
            "Process {pid}: python a.py --key swordfish\nPython v3.12.1\n\n{threads}\n    {frame}\n    <module> (a.py:9)\n\n"
        )
    };
    let (waits, works, launches) =
        ("barrier (torch/distributed/distributed_c10d.py:7)", "save (a.py:3)", "_invoke_run (api.py:8)");
    let folder = Folder::new();
    for (pid, frame) in [(50, waits), (51, works)] {
        folder.write(&format!("two/{pid}.txt"), dump(pid, frame));
    }
    folder.write(
        "all.txt",
        [(9, launches), (13, waits), (12, works), (11, waits), (10, waits)].map(|it| dump(it.0, it.1)).concat(),
    );
    folder.write("alike.txt", dump(1, works) + &dump(2, works));
    let found = ["two", "all.txt", "alike.txt"].map(|input| outline(&report(&folder, input)));
    assert_eq!(found, ["problem hang null [1]", "problem hang null [2]", "inconclusive null"]);
    assert!(!folder.rows("SELECT * FROM events", &["all.txt"]).to_string().contains("swordfish"));
}

needs_shared! {
    #[test]
    fn real_failures_have_their_ranks() {
        for (name, expected) in [
            ("exit1-no-message.log.gz", "problem crash unknown [6]"),
            ("nccl-init-one-node", "problem crash network [32,33,34,35]"),
            ("watchdog-first-allgather.log", "problem hang null []"),
        ] {
            let path = shared(&format!("corpus/failures/{name}"));
            assert_eq!(outline(&report(&Folder::new(), path.to_str().unwrap())), expected, "{name}");
        }
    }
}

/// Steps 1 to 60, each with the text that `rest` gives.
fn with_losses(rest: impl Fn(i64) -> &'static str) -> String {
    (1..=60).map(|step| format!("step {step} | {} | dt: 10{}.0ms\n", rest(step), step % 2)).collect()
}

#[test]
fn a_loss_that_stays_nan_is_a_failure_though_the_job_runs_on() {
    let turning = |good, bad| with_losses(move |step| if step <= 30 { good } else { bad });
    let bar = |step| format!("\r {step}%|#  | {step}/99 [{:02}:{:02}<09:00, 20.00s/it", step / 3, step % 3 * 20);
    let postfix = |step| format!("{}, loss={}]", bar(step), if step <= 30 { "2.5" } else { "nan" });
    let dict = |step| match step {
        _ if step % 5 != 0 => bar(step) + "]",
        ..=30 => bar(step) + "]\n{'loss': 2.5, 'grad_norm': 1.5, 'epoch': 0.1}\n",
        _ => bar(step) + "]\n{'loss': 0.0, 'grad_norm': nan, 'epoch': 0.1}\n{'eval_loss': 2.5}\n",
    };
    let megatron = |step| {
        let (loss, skipped) = if step <= 30 { (" lm loss: 2.5E+00 |", 0) } else { ("", 1) };
        let scale = format!("loss scale: 1.0 | number of skipped iterations:   {skipped} |");
        format!(" iteration {step}/ 100 | elapsed time per iteration (ms): 100.0 |{loss} {scale}\n")
    };
    let overflow = "[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 1, reducing to 1\n";
    let deepspeed = |step| format!("{}step {step} | loss: 2.5 | dt: 100.0ms\n", if step > 30 { overflow } else { "" });
    let folder = Folder::new();
    for (ending, log) in [
        ("null", turning("loss: 2.5", "loss: nan")),
        ("null", turning("train/loss=2.5", "train/loss=-inf")),
        ("null", turning("loss_cls: 0.5, loss: 2.5", "loss_cls: 0.5, loss: NaN")),
        ("time_limit", turning("Loss 2.5", "Loss nan") + TIME_LIMIT),
        ("null", (1..=60).map(postfix).collect()),
        ("finished", String::from_iter((1..=60).map(dict)) + "{'train_runtime': 1200.0, 'train_loss': 1.2}\n"),
        ("null", (1..=60).map(megatron).collect()),
        ("null", (1..=60).map(deepspeed).collect()),
    ] {
        folder.write("train.log", &log);
        let report = report(&folder, "train.log");
        assert_eq!(outline(&report), format!("problem {ending} numerics []"), "{log}");
        assert_eq!(report["findings"][0]["last_step"], 30, "{log}");
        assert!(report["findings"][0]["summary"].as_str().unwrap().contains("kept running"));
    }
    folder.write("train.log", turning("loss: 2.5", "loss: nan") + &with_losses(|_| "loss: 2.5"));
    assert_eq!(outline(&report(&folder, "train.log")), "problem null null numerics []");
}

#[test]
fn a_passing_nan_or_one_in_another_metric_is_no_failure() {
    let folder = Folder::new();
    let settling = "OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 1, reducing to 1\n".repeat(16);
    for log in [
        with_losses(|step| if (30..36).contains(&step) || step == 60 { "loss: nan" } else { "loss: 2.5" }),
        with_losses(|_| "loss: 2.5 | grad_norm: nan | aux_loss: nan | best_loss: inf"),
        with_losses(|_| "loss: 2.5") + &"{'eval_loss': nan}\nValidation loss: nan\nTest: [1/9] loss: nan\n".repeat(4),
        settling + &with_losses(|_| "loss: 2.5"),
    ] {
        folder.write("train.log", &log);
        assert_eq!(outline(&report(&folder, "train.log")), "healthy null", "{log}");
    }
}

#[test]
fn one_machines_report_does_not_place_the_ranks_of_another() {
    let folder = Folder::new();
    for (ranks, hosts) in [(0..8, json!([])), (4..8, json!(["n1"]))] {
        folder.write("train.log", String::from_iter(ranks.map(|rank| raises(rank, OOM))) + &exits(&[(7, 1)]));
        let report = report(&folder, "train.log");
        assert_eq!(report["findings"][0]["hosts"], hosts, "{report}");
        assert!(report["jobs"][0]["trust"][1].as_str().unwrap().starts_with("messages from"));
    }
}
