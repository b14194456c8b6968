//! Each framework's lines.

use super::{megatron, of_kind, read_log, steps};
use crate::run::{Folder, error};

#[test]
fn megatron_timers_in_all_their_forms_follow_their_step() {
    let log = [
        "(min, max) time across ranks (ms):\n    model-and-optimizer-setup ......: (5.00, 6.00)\n",
        &megatron(10, "100.5"),
        "(min, max) time across ranks (ms):\n    forward-compute ......: (30.00, 40.25)\n",
        "(min, max) time across ranks (ms):\n    evaluate ......: (900.00, 901.00)\n",
        "saving checkpoint at iteration      10 to /ckpt\n",
        &megatron(20, "101.5"),
        "max time across ranks (ms):\n    optimizer ......: 7.50\n",
        &megatron(30, "102.5"),
        "15: times across ranks (ms):\n15:   backward-compute:\n15:      rank  0: 50.00\n 0: noise\n15:      rank 15: 75.00\n",
        &megatron(40, "103.5"),
        "time (ms) | forward: 1.00 | batch generator: 2.00\n",
    ];
    let output = read_log(log.concat());
    assert_eq!(steps(&output), "10:100.5 20:101.5 30:102.5 40:103.5");
    assert_eq!(of_kind(&output, "step", "attrs")[1], "{steps: 10}");
    let expected = [
        "10 forward-compute - 40250000 {min_ns: 30000000}",
        "20 checkpoint - - -",
        "20 evaluation - 901000000 -",
        "20 optimizer - 7500000 -",
        "30 backward-compute 0 50000000 -",
        "30 backward-compute 15 75000000 -",
        "40 forward - 1000000 -",
        "40 batch generator - 2000000 -",
    ];
    assert_eq!(of_kind(&output, "phase", "step name rank duration_ns attrs"), expected);
}

#[test]
fn deepspeed_gives_the_best_measure_that_the_log_has() {
    let counter =
        |step, second| format!("[2024-01-02 03:04:{second},000] [INFO] [Rank 0] step={step}, skipped=0, lr=[1]\n");
    let passes = |forward| {
        format!(
            "[Rank 0] time (ms) | fwd_microstep: 1.00 | bwd_microstep: 2.00\n\
             [Rank 0] rank=0 time (ms) | forward: {forward}.00 | backward: 20.00 | backward_inner: 19.00 | step: 3.00\n"
        )
    };
    assert_eq!(steps(&read_log(counter(10, 10) + &counter(20, 15))), "20:500");
    assert_eq!(
        steps(&read_log([counter(7, 10), passes(10), passes(12), counter(9, 15), passes(14)].concat())),
        "7:33 8:35 9:37"
    );

    let output = read_log(
        [passes(10), passes(12), megatron(502, "40.0"), passes(20), passes(30), megatron(504, "50.0")].concat(),
    );
    assert_eq!(steps(&output), "502:40 504:50");
    let phases = of_kind(&output, "phase", "name step duration_ns");
    assert_eq!(
        Vec::from_iter(phases.iter().filter(|phase| phase.starts_with("forward"))),
        ["forward 502 11000000", "forward 504 25000000"]
    );
}

#[test]
fn nemo_maxtext_and_nanogpt_give_their_steps() {
    for (log, expected) in [
        (
            "Training epoch 0, iteration 9/9 | global_step: 9 | train_step_timing in s: 1.25 | val_loss: 3\n\
             Training epoch 1, iteration 0/9 | global_step: 10 | train_step_timing in s: 1.5e+01\n",
            "9:1250 10:15000",
        ),
        (
            "\rEpoch 0: :  2%|# | 2/128 [00:47<49:46, global_step=1.000, train_step_timing in s=23.70]\
             \rEpoch 0: :  2%|# | 3/128 [00:57<49:46, global_step=1.000, train_step_timing in s=23.70]\
             \rEpoch 0: :  2%|# | 3/128 [00:57<49:46, global_step=2.000, train_step_timing in s=10.00]",
            "1:23700 2:10000",
        ),
        (
            "I0601 22:14:55.1 metric_logger.py:181] completed step: 0, seconds: 44.923, TFLOP/s/device: 17.0\n\
             Completed eval step: 0, seconds: 9.000\ncompleted step: 1, seconds:  0.319, TFLOP/s/device: 24.7\n",
            "0:44923 1:319",
        ),
        (
            "step 0: train loss 4.2, val loss 4.2\niter 0: loss 4.2, time 900.84ms, mfu -100.00%\niter 10: loss nan, time 19.52ms\n",
            "0:900.84 10:19.52",
        ),
        (
            "step:9/99 train_loss:5.1 train_time:900ms\nstep:10/99 train_loss:5.1 train_time:990ms\n\
             step:11/99 train_loss:5.1 train_time:80ms\nstep:13/99 train_loss:5.1 train_time:250ms\n",
            "10:90 13:85",
        ),
    ] {
        assert_eq!(steps(&read_log(log)), expected);
    }
}

#[test]
fn torchtitan_needs_its_timestamps() {
    let line = |stamp, step| {
        format!("{stamp}\x1b[31mstep: {step}  \x1b[32mloss:  7.9  \x1b[34mtps: 3,526  mfu: N/A\x1b[39m\n")
    };
    let log =
        line("[titan] 2026-01-01 23:59:59,500 - INFO - ", 1) + &line("[titan] 2026-01-02 00:00:01,300 - INFO - ", 10);
    assert_eq!(steps(&read_log(log)), "10:200");
    let bare = error(Folder::new().write("bare", line("", 1) + &line("", 2)));
    assert!(bare.contains("bare, line 1: holds no timings") && bare.contains("timestamp"), "{bare}");
}

#[test]
fn a_loose_line_needs_a_step_a_time_and_a_unit() {
    let log = |line: fn(i64) -> String| String::from_iter((1..=12).map(|step| line(step) + "\n"));
    let output = read_log(log(|n| format!("epoch {} step {} | data time: 1 ms | time: 0.5 s", n / 7, (n - 1) % 6 + 1)));
    assert!(steps(&output).ends_with("6:500 7:500 8:500 9:500 10:500 11:500 12:500"));
    let output = read_log(log(|n| format!("[rank0]: rank {} step={} step_time={}ms", n % 2, (n + 1) / 2, 5 + n % 2)));
    assert_eq!(of_kind(&output, "step", "rank duration_ns")[..2], ["1 6000000", "0 5000000"]);
    let totals = read_log(log(|n| format!("step {n}, time {}.5 s", 3 * n)));
    assert_eq!(of_kind(&totals, "step", "duration_ns"), ["3000000000"; 11]);

    let vague: [fn(i64) -> String; 3] =
        [|n| format!("step {n} time 5"), |n| format!("step {n} total time 5 s"), |n| format!("eval step {n} time 5 s")];
    for line in vague {
        assert!(error(Folder::new().write("vague", log(line))).contains("holds no timings"));
    }
}

#[test]
fn a_dump_repeats_a_key_only_under_another_header() {
    let part =
        |minute| format!("=====2025-08-13 01:{minute}:01=====\n{{\n\"rank_2_fwd_time_step_007(ms)\": 1.5,\n}}\n");
    let output = read_log([part(10), part(11), part(10)].concat());
    let expected = [10, 11].map(|minute| format!("fwd_time 2 7 1500000 {{measured_at: 2025-08-13 01:{minute}:01}}"));
    assert_eq!(of_kind(&output, "phase", "name rank step duration_ns attrs"), expected);
}

#[test]
fn megatrons_ranks_are_in_the_stages_that_its_start_states() {
    let argument = |name, value| format!("  {name} ............ {value}\n");
    let (stages, size) = (argument("pipeline_model_parallel_size", "2"), argument("world_size", "4"));
    let start = "using world size: 4, encoder-pipeline-model-parallel size: 0, pipeline-model-parallel size: 2 \n";
    for (head, expected) in [
        (start.to_string(), ["1 0", "2 1"]),
        (stages + &argument("transformer_pipeline_model_parallel_size", "4") + &size, ["1 0", "2 1"]),
        (start.to_string() + &argument("use_tp_pp_dp_mapping", "True"), ["1 -", "2 -"]),
        (start.replace("size: 2", "size: 3"), ["1 -", "2 -"]),
    ] {
        let timers = "times across ranks (ms):\n  forward-compute:\n     rank  1: 5.00\n     rank  2: 6.00\n";
        assert_eq!(of_kind(&read_log(head + &megatron(1, "9.0") + timers), "phase", "rank stage"), expected);
    }
}

#[test]
fn gpt_neox_marks_its_evaluations() {
    let evaluation = " validation results at iteration 1 | lm_loss value: 6.9E+00 |\n";
    let output = read_log(megatron(1, "9.0") + evaluation + &megatron(2, "90.0"));
    assert_eq!(of_kind(&output, "phase", "name step"), ["evaluation 2"]);
}

#[test]
fn a_step_that_nemos_bar_rounds_follows_from_the_bars_count() {
    let bar = |(count, step, time): (i64, &str, i64)| {
        format!(
            "\rEpoch 0: :  2%|# | {count}/9000 [00:47<49:46, global_step={step}, train_step_timing in s={time}.000]"
        )
    };
    let read = |states: &[(i64, &str, i64)]| read_log(String::from_iter(states.iter().copied().map(bar)));
    let later_epoch = read(&[(7, "999.0", 1), (8, "1e+3", 2), (9, "1e+3", 3), (1, "1e+3", 4), (4, "1005.0", 5)]);
    assert_eq!(steps(&later_epoch), "999:1000 1000:2000 1001:3000 1002:4000 1005:5000");
    // The bar is drawn when it moves, and again when its figures change.
    let twice = read(&[(1000, "999.0", 1), (1001, "999.0", 1), (1001, "1e+3", 2), (1002, "1e+3", 2)]);
    assert_eq!(steps(&twice), "999:1000 1000:2000");
    assert_eq!(steps(&read(&[(123_001, "1.23e+5", 1), (123_002, "1.23e+5", 2)])), "123000:1000 123001:2000");
    let unknown = read(&[(7, "2e+3", 1), (8, "2006.0", 2)]);
    assert!(unknown.reasons(lagline_core::NoticeKind::Dropped)[0].contains("rounded"));
}

#[test]
fn llm_c_gives_its_steps() {
    let log = "step    1/500 | loss 4.2 (+nanz)| norm 15.2 (+nanz)| lr 8.57e-07 | 300.10 ms | 50.1% bf16 MFU | 9 tok/s\n\
               step    2/500 | train loss 5.27 | norm 30.5 | lr 1.00e-04 | (123.40 ms | 1000 tok/s)\n\
               step    3/500: train loss 4.36 (80.50 ms, 50000 tok/s)\n";
    assert_eq!(steps(&read_log(log)), "1:300.1 2:123.4 3:80.5");
}

#[test]
fn step_times_that_creep_up_are_no_running_total() {
    let read = |time: fn(i64) -> String| {
        read_log(String::from_iter((1..=20).map(|n| format!("step {n} took {} s\n", time(n)))))
    };
    assert!(steps(&read(|n| format!("5.{n:02}"))).starts_with("1:5010 2:5020"));
    assert!(steps(&read(|n| format!("{}.5", 30 + 5 * n))).starts_with("2:5000 3:5000"));
}
