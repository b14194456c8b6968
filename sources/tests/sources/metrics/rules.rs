//! What holds for any file of metrics.

use lagline_core::NoticeKind::{Doubtful, Skipped};
use lagline_sources::Files;

use super::{lines, paces, read_text, source, stamp, times};
use crate::run::{Folder, Output, error, read_with};

fn read_in(unit: &str, content: &str) -> Output {
    read_with(Files::new([Folder::new().write("metrics", content)]).unit(unit), |_| {})
}

#[test]
fn a_unit_is_proved_or_given_and_never_guessed() {
    let proved =
        read_text(lines("step,loss,timestamp,step_time,load_time", 1..9, |it| format!("{it},1,{},500,2", stamp(it))));
    assert_eq!(source(&proved), "the timestamps in `timestamp`, not from `step_time`");
    assert_eq!(times(&proved, "data loading")[0], (2, 2));
    assert_eq!(proved.reasons(Skipped), [r#"the time column "step_time" also times the steps, and was not needed"#]);

    for (header, time) in [
        ("step,loss,step_time", (|_| 503.0) as fn(f64) -> f64),
        ("step,loss,elapsed", |step| step * 503.0),
        ("step,rank,time", |_| 503.0),
        ("step,rank,duration", |_| 503.0),
    ] {
        let content = lines(header, 1..9, |step| format!("{step},1,{}", time(step)));
        let error = error(Folder::new().write("metrics", &content));
        assert!(error.contains("has no unit") && error.contains("--unit"), "{error}");
        assert_eq!(paces(&read_in("ms", &content)), [503], "{header}");
    }
}

#[test]
fn no_time_column_is_left_out_in_silence() {
    for header in ["step,loss,step_ms,sync_time", "step,loss,it/s,sync_time"] {
        let content = lines(header, 1..9, |step| format!("{step},1,2,0.001"));
        let warning = r#"the time column "sync_time" has no unit, and was not used; give one with --unit"#;
        assert_eq!(read_text(&content).reasons(Doubtful), [warning]);
        assert!(read_in("s", &content).lines("kind duration_ns").contains(&"phase 1000000".into()), "{header}");
    }
}

#[test]
fn the_clock_is_the_truth_unless_it_is_coarser_or_was_not_running() {
    let stall = |step: f64| stamp(step) + if step >= 5.0 { 4.0 } else { 0.0 };
    let smoothed = lines("step,loss,avg_step_time_s,timestamp", 1..9, |step| format!("{step},1,0.6,{}", stall(step)));
    assert_eq!(paces(&read_text(smoothed)), [503, 4503, 503]);

    let header = "step,loss,step_time_s,timestamp";
    let coarse = lines(header, 1..60, |step| format!("{step},1,0.5032,{}", stamp(step).floor()));
    let copied = lines(header, 1..60, |step| format!("{step},1,0.5032,{}", stamp(step / 5000.0)));
    for content in [coarse, copied] {
        assert_eq!(source(&read_text(content)), "`step_time_s` in seconds");
    }
}

#[test]
fn steps_are_pooled_for_whole_seconds_and_for_rows_that_come_in_bursts() {
    let seconds = read_text(lines("step,loss,timestamp", 1..400, |step| format!("{step},1,{}", stamp(step).floor())));
    assert!(paces(&seconds).iter().all(|pace| (478..=528).contains(pace)), "{:?}", paces(&seconds));
    let flushed = |step: f64| stamp((step / 10.0).ceil() * 10.0) + (step - 1.0) % 10.0 * 1e-4;
    assert_eq!(paces(&read_text(lines("step,loss,timestamp", 1..99, |it| format!("{it},1,{}", flushed(it))))), [503]);
}

#[test]
fn an_evaluation_is_a_phase_of_the_step_that_it_delays() {
    let file = |every: f64| {
        let row = |step: f64| {
            let time = stamp(step) + ((step - 1.0) / every).floor() * 20.0;
            let evaluation = format!("\n{step},,{step},{}", time + 20.0);
            format!("{step},1,,{time}{}", if step % every == 0.0 { &evaluation } else { "" })
        };
        read_text(lines("step,loss,val_loss,timestamp", 1..=12, row))
    };
    assert_eq!(times(&file(5.0), "evaluation"), [(6, 20_000), (11, 20_000)]);
    // If all steps had the phase, none would be judged.
    assert_eq!((times(&file(1.0), "evaluation"), paces(&file(1.0))), (vec![(2, 20_000)], vec![20_503, 503]));

    let carried = |step: f64| format!("{step},1,{},{}", (step / 5.0).floor(), stamp(step));
    let carried = read_text(lines("step,loss,val_loss,timestamp", 1..=12, carried));
    assert_eq!(times(&carried, "evaluation"), [(5, 0), (6, 0), (10, 0), (11, 0)]);
}

#[test]
fn steps_that_fall_are_a_restart_a_repeat_or_an_epoch() {
    let jobs = |steps: &[u32], pause: f64| {
        let after = |row: usize| steps[..=row].windows(2).filter(|pair| pair[1] < pair[0]).count() as f64 * pause;
        let row = |row: f64| format!("{},1,{}", steps[row as usize], stamp(row) + after(row as usize));
        let output = read_text(lines("step,loss,timestamp", 0..steps.len() as u32, row));
        (output.distinct("job").len(), times(&output, "step").last().unwrap().0)
    };
    assert_eq!(jobs(&[1, 2, 3, 4, 5, 6, 4, 5, 6, 7], 600.0), (2, 7));
    assert_eq!(jobs(&[1, 2, 3, 2, 3, 4, 4, 5], 0.0), (1, 5));
    assert_eq!(jobs(&[1, 2, 3, 4, 5, 1, 2, 3, 4, 5], 0.0), (1, 10));
}

#[test]
fn steps_go_on_when_the_loss_is_nan() {
    let loss = |step| if step < 5.0 { "1" } else { "NaN" };
    let row = |step| format!(r#"{{"step": {step}, "loss": {}, "lr": 0.1, "timestamp": {}}}"#, loss(step), stamp(step));
    assert_eq!(times(&read_text(lines("", 1..=9, row)), "step").len(), 8);
}

#[test]
fn a_rate_of_unknown_work_says_what_its_times_are_of() {
    let output = read_text("Step,a - throughput(tps)\n1,8000\n2,8000\n3,4000\n");
    assert_eq!(paces(&output), [1250, 2500]);
    assert!(source(&output).contains("as the time for 10000 of what it counts"));
}

#[test]
fn a_table_of_events_is_not_taken_for_metrics() {
    for header in ["step,loss,rank,step_time_ms,timestamp", "step,loss,device,duration_ms,timestamp"] {
        let output = read_text(lines(header, 1..9, |step| format!("{step},1,0,7,{}", stamp(step))));
        assert_eq!((output.distinct("kind duration_ns"), output.rows().len()), (vec!["step 7000000".into()], 8));
    }
    assert_eq!(read_text("step,duration_ms\n---,---\n1,2\n-,-\n").lines("step duration_ns"), ["1 2000000"]);
}

#[test]
fn a_log_is_not_taken_for_a_table() {
    let log = lines("", 1..9, |step| format!("iter {step}: loss 2.5, time 503.00ms, mfu 9%"));
    for first in ["", "starting, with lr 0.1\n"] {
        assert_eq!(paces(&read_text(format!("{first}{log}"))), [503]);
    }
    let folder = Folder::new();
    let path = folder.write("metrics", lines("", 1..9, |step| format!(r#"{{"step": {step}, "loss": 1, "x": 7}}"#)));
    let files = Files::new([path]).pattern(r#""step": (?<step>\d+).*"x": (?<duration_ms>\d+)"#);
    assert_eq!(paces(&read_with(files, |_| {})), [7]);
}

#[test]
fn a_time_that_cannot_be_read_is_named() {
    let output = read_text("a - step_s,a - step_s__MIN,note,Step\n1,1,x,1\n1.5.0,1,x,2\n2,2,x,3\n");
    assert_eq!(times(&output, "step"), [(1, 1000), (3, 2000)]);
    assert!(output.notices[0].to_string().contains(r#"line 3: dropped: a value of "step_s" that is no number"#));
    let ambiguous = lines("step,loss,time", 1..9, |step| format!("{step},1,03/04/2025 10:00:0{step}"));
    assert!(error(Folder::new().write("metrics", ambiguous)).contains(r#"the times in "time" cannot be read"#));
}

#[test]
fn rows_that_end_in_a_traceback_are_a_log_and_damaged_ones_are_not() {
    let rows = lines("", 1..30, |step| format!(r#"{{"step": {step}, "loss": 1, "timestamp": {}}}"#, stamp(step)));
    let end = "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\nValueError: no batch\n";
    assert!(read_text(format!("{rows}{end}")).distinct("kind").contains(&"status".into()));
    assert_eq!(source(&read_text(format!("{rows}{{\"step\": 30\n{{\"st"))), "the timestamps in `timestamp`");
}

#[test]
fn a_clock_that_two_machines_write_to_one_file_is_still_a_clock() {
    type Value = fn(f64, f64) -> f64;
    let forms: [(&str, Value); 2] = [("train_speed(iter/s)", |step, time| step / time), ("elapsed_s", |_, time| time)];
    for (name, value) in forms {
        let row = |step: f64, start: f64| format!("{step},1,{:.9}", value(step, start + step * 2.5001));
        let text = lines(&format!("global_step,loss,{name}"), 1..=30, |it| row(it, 9.0) + "\n" + &row(it, 4.0));
        assert_eq!(super::paces(&read_text(text)), [2500], "{name}");
    }
}
