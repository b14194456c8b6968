//! Logs that no grammar knows.

use lagline_core::Settings;
use lagline_sources::Files;

use super::{of_kind, read_log, steps};
use crate::run::{Folder, Output, error, read, try_read};

/// A log's line from its number.
type Line = fn(i64) -> String;

fn log(count: i64, line: impl Fn(i64) -> String) -> String {
    String::from_iter((1..=count).map(|n| line(n) + "\n"))
}

/// The time of day so many milliseconds after 10:00, in whole seconds.
fn clock(ms: i64) -> String {
    format!("{}:{:02}:{:02}", 10 + ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60)
}

fn stamp(ms: i64) -> String {
    format!("2025-03-04 {},{:03}", clock(ms), ms % 1000)
}

/// The distinct milliseconds of the steps.
fn times(output: &Output) -> Vec<i64> {
    let ms = |ns: String| (ns.parse::<f64>().unwrap() / 1e6).round() as i64;
    let mut times = Vec::from_iter(of_kind(output, "step", "duration_ns").into_iter().map(ms));
    times.sort_unstable();
    times.dedup();
    times
}

#[test]
fn a_counter_beside_a_clock_or_a_time_gives_the_step_time_and_says_what_it_took() {
    #[rustfmt::skip]
    let cases: [(Line, i64, &str); 16] = [
        (|n| format!("{} - INFO - Step: {} | Loss: 6.{n} | Tokens per second: 38636.5", stamp(4250 * n), 10 * n), 425,
            "`Step N` for the step, and the timestamps"),
        (|n| format!("{} [batch {}/60, epoch {}/9]: loss 0.{n}", stamp(2500 * n), 10 * ((n - 1) % 6 + 1), (n + 5) / 6), 250,
            "`batch N/M` for the step"),
        (|n| format!("{} [{:4}/5004] loss 2.{n} eta 0:{:02}:00", stamp(1500 * n), 100 * n, 50 - n), 15, "`N/M` for the step"),
        (|n| format!("{} Train Epoch: 1 [{}/60000 ({n}%)]\tLoss: 0.{n}", stamp(1100 * n), 640 * n), 1100,
            "a count of samples (640 in a step)"),
        (|n| format!("it {} | loss nan | dt: 412.00ms | tok/sec: 9000", 10 * n), 412, "`dt N ms` for one step's time"),
        (|n| format!("update {}: loss 1.{n}, 4.00 it/s, 35s remaining", 5 * n), 250, "`N it/s` for the rate of steps"),
        (|n| format!("{} of 900 batches | loss 1.{n} sec/batch 0.75 acc 0.5", 20 * n), 750, "`sec/batch N` for one step's time"),
        (|n| format!("step {}, total used time {}.5 (s), loss is 0.{n}", 25 * n, 900 + 5 * n), 200, "for a running total"),
        (|n| format!("iter {} loss 0.{n} elapsed {}m {}s", 100 * n, 70 * n / 60, 70 * n % 60), 700, "for a running total"),
        (|n| format!("step {} loss 0.{n} elapsed {}s", 50 * n, 20.0 + 0.01 * (n % 2) as f64), 400, "the time since the line before"),
        (|n| format!("{} iter {} loss=0.{n} Time cost=4.2", clock(4200 * n), 10 * n), 420, "the line before in s"),
        (|n| format!("{} iter {n} cost 130, loss 0.{n}", clock(130 * n)), 130, "one step's time in ms"),
        (|n| format!("step {n}: data_time 0.1s, forward time 0.2s, step_time_ms=640, eta {}s", 900 - n), 640, "`step_time_ms N`"),
        (|n| format!("Epoch {n}/40 - loss 0.{n} - val_loss 0.{n} - time: 55.5s"), 55_500, "so a step is an epoch"),
        (|n| format!("{}.250 {}/2000 train_loss: 3.{n}", 1_776_142_719 + 3 * n, 10 * n), 300, "for a running total"),
        (|n| format!("step {} loss 2,5 time 0,45 s", 1000 + n), 450, "`time N s` for one step's time"),
    ];
    for (line, ms, said) in cases {
        let output = read_log(log(30, line));
        let said_once = of_kind(&output, "member", "name");
        assert_eq!(times(&output), [ms], "{}", line(1));
        assert!(matches!(&said_once[..], [only] if only.contains(said)), "{said_once:?}");
    }
}

#[test]
fn the_clock_shows_a_stall_that_the_printed_time_leaves_out() {
    let line = |n| format!("{} step {n} loss 0.{n} time 0.25s", clock(250 * n + if n >= 30 { 60_000 } else { 0 }));
    let all = steps(&read_log(log(50, line)));
    assert!(all.contains("29:250 30:59000 31:250"), "{all}");
}

#[test]
fn timestamps_of_a_flushed_buffer_are_no_clock() {
    let line = |n| format!("{} step {n} loss 0.{n} time 0.25s", stamp(n / 20 * 5000));
    assert_eq!(times(&read_log(log(60, line))), [250]);
}

#[test]
fn epochs_are_one_run_and_evaluations_are_not_its_steps() {
    let epoch = |epoch: i64| {
        let at = |n| stamp(60_000 * epoch + 1000 * n);
        let train = log(9, |n| format!("{} batch {} loss 0.{n}", at(n), 10 * n));
        format!("Epoch {epoch}\n{train}{}", log(12, |n| format!("{} valid batch {n} loss 0.{n}", at(10 + n))))
    };
    let output = read_log(String::from_iter((1..=3).map(epoch)));
    assert_eq!((times(&output), output.distinct("job").len()), (vec![100], 1));
    assert_eq!(of_kind(&output, "step", "step").last().unwrap(), "270");
}

#[test]
fn the_loaders_time_beside_a_steps_is_a_phase() {
    let output = read_log(log(12, |n| format!("iter {n} loss 0.{n} batch_cost: 0.500 s, reader_cost: 0.350 s")));
    let phases = of_kind(&output, "phase", "name duration_ns");
    assert!(phases.len() >= 11 && phases.iter().all(|phase| phase == "data loading 350000000"), "{phases:?}");
}

#[test]
fn a_restart_is_another_run() {
    let run = |ms: i64| log(12, move |n| format!("step {n}/500 loss 0.{n} time {ms}ms"));
    let output = read_log(run(100) + &run(200));
    assert_eq!(output.distinct("job job_run").len(), 2);
}

#[test]
fn other_programs_logs_are_no_jobs() {
    #[rustfmt::skip]
    let others: [Line; 9] = [
        |n| format!("s:{} trl:3.{n} lr:0.0006", 20 * n),
        |n| format!("Generating train split: {} examples [00:{n:02}, 2186.72 examples/s]", 3500 * n),
        |n| format!("{} Step {n}/40 : {}", stamp(900 * n), ["RUN make", "COPY . /app", "ENV A=b"][n as usize % 3]),
        |n| format!("{} [{n}/40] Building CXX object src/a{n}.o", stamp(900 * n)),
        |n| format!("10.0.0.1 - - [{}] \"GET /items/{n} HTTP/1.1\" 200 512 {}ms", stamp(900 * n), n % 7),
        |n| format!("{} Decode batch {n}, #running-req: 4, gen throughput (token/s): 81.{n}", stamp(900 * n)),
        |n| format!("{} Processed batch {n} of the training set in 1.5s", stamp(1500 * n)),
        |n| format!("{} INFO worker: chunk {n} done in 0.9s", stamp(900 * n)),
        |n| format!("{} Test step {n} loss 0.{n} time 0.9s", stamp(900 * n)),
    ];
    for line in others {
        assert!(error(Folder::new().write("other.log", log(30, line))).contains("holds no timings"), "{}", line(1));
    }
}

#[test]
fn a_file_in_a_folder_needs_more_evidence_than_one_that_is_named() {
    let training = log(20, |n| format!("step {n} loss 0.{n} time 0.5s"));
    let batches = log(20, |n| format!("batch {n} took 500 ms"));
    for (name, text) in [("NOTES.md", &training), ("plot.py", &training), ("etl.log", &batches)] {
        let folder = Folder::new();
        assert_eq!(times(&read(folder.write(name, text))), [500]);
        assert!(error(folder.path()).contains("no usable file"), "{name}");
    }
}

#[test]
fn the_suggested_pattern_reads_the_log() {
    #[rustfmt::skip]
    let cases: [(Line, &str); 6] = [
        (|n| format!("{} chunk {n} is ready", stamp(1250 * n)), "12:1250"),
        (|n| format!("stats {{'epoch': 1, 'step': {n}, 'data time': 0.1, 'batch time': 0.5, 'loss': 2.{n}}}"), "12:500"),
        (|n| format!("3: 7 {n} Loss=0.{n} Time=0.040"), "12:40"),
        (|n| format!("Transformer | step {} |avg loss 8.{n} |walltime {}.055 |", 10 * n, 3 * n), "120:300"),
        (|n| format!("round {n} finished in 250 ms"), "12:250"),
        (|n| format!("Epoch: [2][{n}/90] lap 0.75 loss 1.{n}"), "12:750"),
    ];
    for (line, last) in cases {
        let folder = Folder::new();
        let path = folder.write("own.log", format!("starting\n{}", log(12, line)));
        let message = error(&path);
        assert!(message.contains("line 2, `") && message.contains(line(1).trim_start_matches("3: ")), "{message}");
        let (pattern, rest) = message.split_once("--pattern '").unwrap().1.split_once('\'').unwrap();
        let mut files = Files::new([path]).pattern(pattern);
        files.unit = rest.strip_prefix(" --unit ").map(String::from);
        let all = steps(&try_read(files, Settings::default(), |_| {}).unwrap());
        assert!(all.ends_with(last), "{message}: {all}");
    }
}

#[test]
fn the_option_unit_is_enough_for_a_time_without_one() {
    let folder = Folder::new();
    let files = Files::new([folder.write("own.log", log(12, |n| format!("step {n} loss 0.{n} time 80")))]).unit("ms");
    assert_eq!(times(&try_read(files, Settings::default(), |_| {}).unwrap()), [80]);
}

#[test]
fn a_line_with_a_secret_is_not_shown() {
    let message = error(Folder::new().write("own.log", log(12, |n| format!("step {n} time 0.5 api_key=swordfish"))));
    assert!(message.contains("--pattern") && !message.contains("swordfish"), "{message}");
}

#[test]
fn a_known_file_that_cannot_be_read_is_named_with_what_to_give() {
    let nccl = "# nThread 1 nGpus 8 minBytes 8 maxBytes 64 step: 2(factor)\n#  size  time  algbw  busbw\n".to_owned()
        + &log(9, |n| format!("  {}  float  sum  2{n}.5  0.01  0.02", 8 << n));
    for (name, content, said) in [
        ("run-a1.wandb", &b":W&B\xe1\xbe\x00\x01\x02"[..], "output.log"),
        ("all_reduce.txt", nccl.as_bytes(), "nccl-tests"),
        ("last.ckpt", b"PK\x03\x04\x00\x00", "a checkpoint"),
    ] {
        let folder = Folder::new();
        folder.write("a-note.txt", "nothing");
        assert!(error(folder.write(name, content)).contains(said), "{name}");
        assert!(error(folder.path()).contains(said), "{name}");
    }
}

#[test]
fn a_date_without_a_year_after_an_epochs_header_is_no_bar() {
    for date in ["03/04", "12/04"] {
        let lines = log(30, |n| format!("{date} {} batch [{}/300] loss 2.{n}", clock(20_000 * n), 10 * n));
        assert_eq!(times(&read_log(format!("Epoch 1\n{lines}"))), [2000], "{date}");
    }
}
