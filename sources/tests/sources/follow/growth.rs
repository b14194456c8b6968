use lagline_core::{Context, Message, NoticeKind, Pipeline, Settings, SourceFactory, Watermark};
use lagline_sources::Files;

use super::{HEADER, Live, append, log, publish, quick, table};
use crate::run::{Folder, gzip, read};
use crate::sample::Recording;

#[test]
fn a_file_is_awaited_and_a_half_line_waits_for_its_end() {
    let folder = Folder::new();
    let path = folder.path().join("steps.csv");
    let mut live = Live::new(&path);
    live.until_notice("steps.csv", "not there yet");
    append(&path, format!("{HEADER}0,100\n1,2"));
    live.expect_steps(0..1);
    append(&path, "00\n2,x\n3,7\n");
    let output = live.until_rows(3);
    assert_eq!(output.lines("step duration_ns"), ["0 100000000", "1 200000000", "3 7000000"]);
    let dropped = output.notices.iter().find(|notice| notice.kind == NoticeKind::Dropped).unwrap();
    assert!(dropped.place.as_ref().unwrap().starts_with("line 4"), "{dropped}");
}

#[test]
fn new_files_and_folders_are_found_and_bad_ones_stop_nothing() {
    for pattern in ["", "**/*.csv"] {
        let folder = Folder::new();
        let mut live = Live::new(folder.path().join(pattern));
        live.listen();
        publish(&folder, "bad.csv", "step,duration\n0,1\n");
        publish(&folder, "model.csv", [1_u8; 100]);
        live.until_notice("bad.csv", "has no unit");
        live.until_notice("model.csv", "holds no timings");
        for rank in 0..2 {
            publish(&folder, &format!("node{rank}/deep/a.csv"), format!("rank,{HEADER}{rank},0,5\n"));
            live.until_rows(rank + 1);
        }
        assert_eq!(live.output.lines("job rank"), ["run-1 0", "run-1 1"]);
    }
}

#[test]
fn a_log_may_show_only_after_a_long_preamble_and_a_restart_is_a_new_job() {
    let folder = Folder::new();
    folder.write("README.md", format!("It prints:\n```\n{}```\n", log(1..9)));
    let path = folder.write("train.log", "loading a shard of the data set\n".repeat(10_000));
    let mut live = Live::new(folder.path());
    live.listen();
    append(&path, log(1..6));
    live.expect_steps(1..6);
    append(&path, log(1..4).replace(".5", ".7"));
    assert_eq!(live.until_rows(8).rows(), read(&path).rows());
    assert_eq!(live.output.distinct("job").len(), 2);
}

#[test]
fn a_table_whose_steps_go_back_is_a_new_job() {
    let folder = Folder::new();
    let path = folder.write("steps.csv", format!("{HEADER}{}", table(0..10)));
    let mut live = Live::new(folder.path());
    live.expect_steps(0..10);
    append(&path, table(4..12));
    assert_eq!(live.until_rows(18).rows(), read(&path).rows());
    assert_eq!(live.output.distinct("job").len(), 2);
}

#[test]
fn a_trace_is_read_once_when_it_is_complete_and_later_ranks_join_its_job() {
    let (folder, text) = (Folder::new(), Recording::of(0).text());
    let path = folder.write("0.json", &text[..200]);
    folder.write("z.csv", format!("job,{HEADER}other,0,1\n"));
    let mut live = Live::with(Files::new([folder.path()]), Settings::default());
    live.until_rows(1);
    append(&path, &text[200..]);
    live.until_rows(3);
    std::fs::rename(&path, folder.path().join("0-renamed.json")).unwrap();
    publish(&folder, "1.json.gz", gzip(Recording::of(1).text()));
    let (mut followed, mut whole) = (live.until_rows(5).rows(), read(folder.path()).rows());
    followed.sort();
    whole.sort();
    assert_eq!(followed, whole);
    assert!(live.output.notices.iter().all(|notice| notice.kind == NoticeKind::Skipped));
}

#[test]
fn the_slowest_rank_sets_the_watermark_and_silence_is_idle() {
    let folder = Folder::new();
    let fast = folder.write("a.csv", format!("rank,{HEADER}0,0,5\n0,9,5\n"));
    let slow = folder.write("b.csv", format!("rank,{HEADER}1,0,5\n1,4,5\n"));
    let mut live = Live::new(folder.path());
    let watermarks = |messages: &[Message]| -> Vec<Watermark> {
        messages
            .iter()
            .filter_map(|it| if let Message::Watermark(mark) = it { Some(mark.clone()) } else { None })
            .collect()
    };
    live.until(|output| !watermarks(&output.messages).is_empty());
    append(&fast, "0,20,5\n");
    live.until_rows(5);
    append(&slow, "1,12,5\n");
    live.until(|output| {
        watermarks(&output.messages).len() > 1 && matches!(output.messages.last(), Some(Message::Idle))
    });
    let expected = [4, 12].map(|step| Watermark::before("step", step).within("job", "run-1"));
    assert_eq!(watermarks(&live.output.messages), expected);
}

#[cfg(target_os = "linux")]
#[test]
fn many_files_take_few_descriptors() {
    let folder = Folder::new();
    let row = |rank: usize, step| format!("{{\"rank\": {rank}, \"step\": {step}, \"duration_ms\": 5}}\n");
    let write = |rank| folder.write(&format!("rank{rank}.jsonl"), row(rank, 0));
    let paths: Vec<_> = (0..1500).map(write).collect();
    let mut live = Live::new(folder.path());
    live.until_rows(1500);
    paths.iter().enumerate().for_each(|(rank, path)| append(path, row(rank, 1)));
    assert_eq!(live.until_rows(3000).counts("job step").into_values().collect::<Vec<_>>(), [1500, 1500]);
    let open = std::fs::read_dir("/proc/self/fd").unwrap().flatten().filter_map(|entry| entry.path().read_link().ok());
    assert!(open.filter(|target| target.starts_with(folder.path())).count() < 200);
}

#[test]
fn a_line_without_end_is_dropped() {
    let folder = Folder::new();
    let path = folder.write("a.csv", format!("{HEADER}{}{}\n{}", table(0..2), "7".repeat(20 << 20), table(2..4)));
    let mut live = Live::new(path);
    live.expect_steps(0..4);
    assert_eq!(live.output.reasons(NoticeKind::Dropped), ["a line that is longer than 16 MiB"]);
}

#[tokio::test]
async fn the_pipelines_own_output_is_not_read() {
    let folder = Folder::new();
    folder.write("a.csv", format!("{HEADER}{}", table(0..3)));
    let mut pipeline = Pipeline::with_settings(quick());
    let source = pipeline.source("in", Files::new([folder.path()]).follow(true)).unwrap();
    pipeline.sink("out", &[source], lagline_sinks::Json::new(folder.path().join("out.jsonl"))).unwrap();
    let running = pipeline.start().unwrap();
    let monitor = running.monitor();
    super::store::until(|| monitor.notices().iter().any(|notice| notice.reason.contains("own output"))).await;
    running.stopper().stop();
    assert_eq!(running.wait().await.unwrap().counter("out", "rows_in"), Some(3));
}

#[test]
fn a_store_is_refused() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path().join("_commits")).unwrap();
    let error = Files::new([folder.path()]).follow(true).build(&Context::new(quick())).err().unwrap();
    assert!(error.to_string().contains("a store cannot be followed"), "{error}");
}

#[test]
fn the_beginning_of_another_file_is_left_out_until_it_differs() {
    let folder = Folder::new();
    let earlier = folder.write("a.csv", format!("{HEADER}{}", table(0..100)));
    folder.write("b.csv", format!("{HEADER}{}", table(0..200)));
    let mut live = Live::new(folder.path());
    live.until_notice("a.csv", "the beginning of another input");
    live.expect_steps(0..200);
    append(&earlier, "100,7\n");
    assert_eq!(live.stop().lines("step").len(), 301);
}

#[test]
fn a_plugins_format_and_grammar_are_followed_line_by_line() {
    use crate::plugins::{HEADER, with_plugins};
    type Line = fn(usize) -> String;
    let ways: [(&str, Line); 3] = [
        (HEADER, |step| format!("0,{step},5,\n")),
        (HEADER, |step| format!("0,{step},5,named\n")),
        ("", |step| format!("update {step} done in 5\n")),
    ];
    for (header, line) in ways {
        let folder = Folder::new();
        let path = folder.write("out", header);
        let mut live = Live::with(with_plugins(Files::new([&path])), quick());
        for step in 0..3 {
            append(&path, line(step));
            live.expect_steps(0..step + 1);
        }
        assert!(live.stop().distinct("name").iter().all(|name| name == "tick" || name == "Acme step"));
    }
}
