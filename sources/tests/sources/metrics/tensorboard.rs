use lagline_core::NoticeKind::Dropped;

use super::{lines, paces, read_text, source, stamp, times};
use crate::run::{Folder, error, gzip, read};

/// PyTorch's `SummaryWriter` made it, as `write.py` beside it shows.
const EVENTS: &[u8] = include_bytes!("../../fixtures/tensorboard/events.out.tfevents");

#[test]
fn an_event_file_gives_steps_timers_and_evaluations() {
    for content in [EVENTS.to_vec(), gzip(EVENTS)] {
        let output = read_text(content);
        assert_eq!(source(&output), "the timestamps in `Wall time`");
        assert_eq!(paces(&output), [500, 8500, 500, 750]);
        assert_eq!(times(&output, "evaluation"), [(11, 0)]);
        assert!(times(&output, "data loading").into_iter().eq((2..=30).map(|step| (step, 125))));
        assert!(times(&output, "forward").into_iter().eq((2..=30).map(|step| (step, 250))));
        assert_eq!(output.distinct("job"), ["run-2025-06-15-1506"]);
        assert_eq!(output.notices, []);
    }
}

#[test]
fn damage_costs_only_its_record() {
    let cut = read_text(&EVENTS[..EVENTS.len() - 5]);
    assert_eq!((times(&cut, "step").len(), cut.reasons(Dropped)), (29, vec!["a last record that is cut off"]));

    let mut flipped = EVENTS.to_vec();
    flipped[EVENTS.windows(10).rposition(|bytes| bytes == b"train/loss").unwrap() + 11] ^= 1;
    let flipped = read_text(flipped);
    assert_eq!((times(&flipped, "step").len(), flipped.reasons(Dropped)), (28, vec!["a damaged record"]));

    let padded = read_text([EVENTS, &[0; 40]].concat());
    assert_eq!(padded.reasons(Dropped), ["the rest of the file: a record's length is damaged"]);
    assert!(error(Folder::new().write("events", &EVENTS[..200])).contains("holds no timings"));
}

#[test]
fn a_restart_is_another_job_and_the_other_files_of_a_run_are_passed_over() {
    let folder = Folder::new();
    folder.write("train/events.out.tfevents.1", [EVENTS, EVENTS].concat());
    folder.write("train/events.out.tfevents.2", &EVENTS[..200]);
    folder.write("validation/events.out.tfevents.3", &EVENTS[..2000]);
    let output = read(folder.path());
    assert_eq!((output.distinct("job").len(), times(&output, "step").len()), (2, 58));
    assert!(output.reasons(Dropped).is_empty());
}

#[test]
fn downloads_and_mlflow_files_are_timed_by_their_timestamps() {
    let steps = || [1, 2, 4, 5, 9, 10];
    let json = Vec::from_iter(steps().map(|step| format!("[{}, {step}, 2.5]", stamp(step.into())))).join(", ");
    for content in [
        lines("Wall time,Step,Value", steps(), |step| format!("{},{step},2.5", stamp(step))),
        lines("run,tag,step,value,wall_time", steps(), |it| format!("a,loss,{it},2,{0}\na,lr,{it},1,{0}", stamp(it))),
        lines("", steps(), |step| format!("{} 2.5 {step}", 1_750_000_000_000.0 + step * 503.0)),
        format!("[{json}]"),
    ] {
        assert_eq!(times(&read_text(&content), "step"), [2, 4, 5, 9, 10].map(|step| (step, 503)), "{content}");
    }
}

#[test]
fn an_mlflow_run_is_one_job() {
    let folder = Folder::new();
    for (name, steps) in [("loss", 20), ("train/lr", 20), ("accuracy", 5), ("system/cpu", 50)] {
        let point = |step| format!("{:.0} {} {step}", stamp(step) * 1e3, name.len());
        folder.write(&format!("0/abc/metrics/{name}"), lines("", 1..=steps, point));
    }
    assert_eq!(times(&read(folder.path()), "step").len(), 19);
}
