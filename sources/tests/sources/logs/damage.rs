//! Logs that were saved another way, cut off, or are past a limit; and files that are no logs.

use lagline_core::NoticeKind::Dropped;

use super::{megatron, read_log, steps};
use crate::run::{Folder, error, gzip, read};

fn clean() -> String {
    [megatron(1, "1588.9"), megatron(2, "1600.5"), megatron(3, "1570.0")].concat()
}

#[test]
fn a_log_saved_another_way_reads_the_same() {
    let text = clean();
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    for (index, saved) in [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "\r\n\r\n").into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        text.replace('.', ",").into_bytes(),
        text.trim_end().into(),
        text.replace(' ', "\u{a0}").into_bytes(),
        utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
        [b"caf\xe9 \xff", text.as_bytes()].concat(),
        [vec![0; 2 << 20], text.clone().into_bytes()].concat(),
        ("a long preamble\n".repeat(200_000) + &text).into_bytes(),
        gzip(&text),
    ]
    .iter()
    .enumerate()
    {
        let output = read_log(saved);
        assert_eq!((steps(&output).as_str(), output.reasons(Dropped)), ("1:1588.9 2:1600.5 3:1570", vec![]), "{index}");
    }
}

#[test]
fn a_half_written_line_is_dropped_with_a_warning() {
    let last = megatron(4, "1234.5");
    for end in 4..last.find(".5").unwrap() + 2 {
        let output = read_log(clean() + &last[..end]);
        assert_eq!(
            (output.rows().len(), output.reasons(Dropped)),
            (3, vec!["the last line, which is cut off"]),
            "{end}"
        );
    }
}

#[test]
fn a_cut_archive_gives_the_steps_before_the_cut() {
    let packed = gzip(String::from_iter((1..=3000).map(|step| megatron(step, format!("{}.5", step * step)))));
    let output = read_log(&packed[..packed.len() / 2]);
    assert!((1000..2000).contains(&output.rows().len()));
    assert!(output.reasons(Dropped).iter().any(|reason| reason.contains("cannot be decompressed")));
}

#[test]
fn manuals_and_settings_in_a_folder_are_passed_over_quietly() {
    let folder = Folder::new();
    folder.write("train.log", clean());
    folder.write("README.md", format!("# Runs\n\nYou should see:\n\n```\n{}```\n", megatron(7, "9.0")));
    folder
        .write("NOTES.md", format!("# Notes\n\n    {}\nKeys read `rank_0_fwd_step_3(ms): 1.5`.\n", megatron(7, "9.0")));
    folder.write("config.yaml", "log_interval: 1\nstep: 5, time: 3 s\n");
    folder.write("launch.sh", "echo using world size: 8\n");
    let output = read(folder.path());
    assert_eq!((output.rows().len(), output.reasons(Dropped)), (3, vec![]));
}

#[test]
fn a_line_that_is_too_long_is_dropped_alone() {
    let output = read_log("x".repeat(3 << 20) + "\n" + &clean());
    assert_eq!((output.rows().len(), output.reasons(Dropped)), (3, vec!["a line of more than 1 MiB"]));
}

#[test]
fn too_many_names_or_runs_are_refused() {
    let folder = Folder::new();
    let timers = (0..101)
        .map(|line| format!("time (ms) {}\n", String::from_iter((0..1000).map(|n| format!("| t{line}-{n}: 1.00 ")))));
    assert!(
        error(folder.write("names", clean() + &String::from_iter(timers))).contains("more than 100000 distinct names")
    );
    let falling = String::from_iter((0..2001).rev().map(|step| megatron(step, "1.0")));
    assert!(error(folder.write("runs", falling)).contains("line 2001: the log has more than 2000 runs"));
    assert_eq!(read_log("Node list: n[0-99999999999][0-9]\n".to_string() + &clean()).rows().len(), 3);
}

#[test]
fn timers_that_have_lost_their_step_are_dropped_with_a_warning() {
    let row = |ms| format!("    forward-compute ......: (1.00, {ms}.00)\n");
    let block = |ms| "(min, max) time across ranks (ms):\n".to_string() + &row(ms);
    let lost = vec!["a timer whose step's line is missing"];
    for (log, expected) in [
        (block(2) + &clean() + &block(3), lost.clone()),
        (row(2) + &clean() + &block(3), lost.clone()),
        (clean() + &block(3) + &block(4), lost),
        (clean() + &block(3) + &block(3), vec![]),
    ] {
        let output = read_log(&log);
        assert_eq!((output.rows().len(), output.reasons(Dropped)), (4, expected), "{log}");
    }
}
