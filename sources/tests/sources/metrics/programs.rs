//! Short files in the formats of known programs.

use lagline_core::NoticeKind::Doubtful;

use super::{lines, paces, read_text, source, stamp, times};
use crate::run::{Folder, error, read};

#[test]
fn each_program_gives_its_step_time() {
    type Line = fn(f64) -> String;
    let programs: [(&str, Line, &str); 15] = [
        (
            "",
            |it| format!(r#"{{"data_time": 0.02, "iteration": {it}, "time": 2.5, "total_loss": 1}}"#),
            "`time` in seconds",
        ),
        (
            "",
            |it| {
                format!(
                    r#"{{"current_steps": {it}, "loss": 1, "elapsed_time": "1 day, 0:{:02}:{:02}"}}"#,
                    (it / 24.0) as u32,
                    it * 2.5 % 60.0
                )
            },
            "the rise of `elapsed_time`",
        ),
        (
            "",
            |it| {
                format!(
                    r#"{{"loss": 1, "global_step/max_steps": "{it}/900", "elapsed_time": "1h {}s", "train_speed(iter/s)": 9}}"#,
                    it * 2.5
                )
            },
            "the rise of `elapsed_time`",
        ),
        (
            "_step,_runtime,train/global_step,train/loss",
            |it| format!("{},{},{it},1", it / 10.0, it * 2.5),
            "the rise of `_runtime` in seconds",
        ),
        ("step,timing_s/step,timing_s/gen,critic/rewards/mean", |it| format!("{it},2.5,1,1"), ""),
        (
            "epoch,time,train/box_loss,val/box_loss,lr/pg0",
            |it| format!("{it},{},1,1,1", it * 2.5),
            "the rise of `time` in seconds, with each epoch as a step",
        ),
        ("Step,a - iteration-time,a - iteration-time__MAX", |it| format!("{it},2.5,9"), "`iteration-time` in seconds"),
        ("Step,a - time_metrics/end_to_end(s)", |it| format!("{it},2.5"), "`time_metrics/end_to_end(s)` in seconds"),
        (
            "Relative Time (Process),a - _step,a - loss",
            |it| format!("{},{it},1", it * 2.5),
            "the rise of `Relative Time (Process)` in seconds",
        ),
        ("Step,a - train/sec_per_iter", |it| format!("{it},2.5"), "`train/sec_per_iter` in seconds"),
        ("Step,a - sec/step", |it| format!("{it},2.5"), "`sec/step` in seconds"),
        (
            "global_step,loss,train_speed(iter/s)",
            |it| format!("{it},1,{:.8}", it / (30.0 + it * 2.5)),
            "the change in the mean since the start, `train_speed(iter/s)`",
        ),
        ("step,loss,it/s", |it| format!("{it},1,0.4"), "the rate `it/s`"),
        (
            "step,loss,tokens_seen,tokens_per_sec",
            |it| format!("{it},1,{},400", it * 1000.0),
            "the rate `tokens_per_sec`",
        ),
        (
            "",
            |it| {
                format!(
                    r#"{{"step": {it}, "metrics": {{"loss": 1}}, "time": "2025-03-01T10:{:02}:{:02}Z"}}"#,
                    (it / 24.0) as u32,
                    it * 2.5 % 60.0
                )
            },
            "the timestamps in `time`",
        ),
    ];
    for (header, line, expected) in programs {
        let content = lines(header, (1..=12).map(|row| row * 10), line);
        let output = read_text(&content);
        assert_eq!((paces(&output), output.reasons(Doubtful)), (vec![2500], vec![]), "{content}");
        assert_eq!(times(&output, "step").last(), Some(&(120, 2500)), "{content}");
        assert!(expected.is_empty() || source(&output) == expected, "{}", source(&output));
    }
}

#[test]
fn mmcv_counts_on_over_epochs_and_its_validation_is_no_step() {
    let epoch = |epoch| {
        let train = |it| {
            format!(r#"{{"mode": "train", "epoch": {epoch}, "iter": {it}, "data_time": 0.1, "loss": 1, "time": 0.6}}"#)
        };
        lines("", [50, 100], train)
            + &format!("{{\"mode\": \"val\", \"epoch\": {epoch}, \"iter\": 625, \"time\": 9}}\n")
    };
    let output = read_text(format!("{{\"env_info\": \"linux\"}}\n{}", lines("", 1..=3, epoch)));
    assert_eq!(times(&output, "step"), [50, 100, 150, 200, 250, 300].map(|step| (step, 600)));
    assert_eq!(times(&output, "data loading").len(), 6);
    assert!(output.lines("step attrs").contains(&"150 {steps: 50, epoch: 2}".into()));
}

#[test]
fn mmengine_numbers_its_validation_by_epoch() {
    let epoch = |epoch: f64| {
        format!(r#"{{"data_time": 0.1, "loss": 1, "time": 0.6, "epoch": {epoch}, "step": {}}}"#, epoch * 70.0)
            + &format!("\n{{\"accuracy/top1\": 90, \"data_time\": 0.01, \"time\": 0.2, \"step\": {epoch}}}")
    };
    let output = read_text(lines("", 1..=4, epoch));
    assert_eq!(times(&output, "step"), [70, 140, 210, 280].map(|step| (step, 600)));
    assert_eq!(output.distinct("job").len(), 1);
}

#[test]
fn the_step_of_wandb_also_counts_evaluations() {
    let row = |call: f64| match call as u32 % 6 {
        0 => format!(r#"{{"val_acc": {call}, "_step": {call}, "_timestamp": {}}}"#, stamp(call - call / 6.0)),
        _ => format!(r#"{{"loss": 1, "_step": {call}, "_timestamp": {}}}"#, stamp(call - (call / 6.0).floor())),
    };
    assert_eq!(paces(&read_text(lines("", 1..=20, row))), [503]);
}

#[test]
fn each_run_of_a_panel_is_a_job() {
    let header = "Step,fast - step_time_s,fast - step_time_s__MIN,slow - b - step_time_s,slow - b - step_time_s__MAX";
    let output = read_text(format!("{header}\n1,0.5,0.1,0.8,0.9\n2,0.5,0.1,,\n3,0.5,0.1,0.8,0.9\n"));
    let steps = output.counts("job kind duration_ns");
    assert_eq!((steps["fast step 500000000"], steps["slow - b step 800000000"], steps.len()), (3, 2, 4));
    let unnumbered = lines("Relative Time (Process),a - loss", 1..9, |time| format!("{time},1"));
    assert!(error(Folder::new().write("panel", unnumbered)).contains("with the step as its x-axis"));
}

#[test]
fn a_trainers_state_has_times_only_if_each_entry_has_its_runtime() {
    let state = |entry: &dyn Fn(f64) -> String| {
        let end = r#"{"step": 4, "train_loss": 1, "train_runtime": 99.5, "train_steps_per_second": 0.1}"#;
        let after = r#""stateful_callbacks": {"step": 1, "loss": 5}"#;
        format!("{{\n  \"epoch\": 1.0,\n  \"log_history\": [\n{}{end}\n  ],\n  {after}\n}}", lines("", 1..=4, entry))
    };
    let timed = state(&|step| format!(r#"{{"loss": 1, "step": {step}, "train_runtime": {}}},"#, step * 2.5001));
    let run = Folder::new();
    run.write("checkpoint-4/trainer_state.json", timed.replace("1.0", "0.4"));
    run.write("checkpoint-10/trainer_state.json", &timed);
    assert_eq!(times(&read(run.path()), "step"), times(&read_text(&timed), "step"));
    assert_eq!(times(&read_text(timed), "step"), [(2, 2500), (3, 2500), (4, 2500)]);
    for content in
        [state(&|step| format!(r#"{{"loss": 1, "step": {step}}},"#)), "epoch,step,train_loss\n0,49,2\n0,99,1\n".into()]
    {
        let error = error(Folder::new().write("metrics", content));
        assert!(error.contains("holds no timings") && error.contains("log `time.time()` as `timestamp`"), "{error}");
    }
}

#[test]
fn a_detector_may_have_a_loss_for_each_layer() {
    let losses = String::from_iter((0..9).map(|layer| format!(r#""loss_ce_{layer}": 1, "#)));
    let row = |step| format!(r#"{{"data_time": 0.1, "iteration": {step}, {losses}"time": 0.6}}"#);
    assert_eq!(times(&read_text(lines("", [19, 39], row)), "step"), [(19, 600), (39, 600)]);
}
