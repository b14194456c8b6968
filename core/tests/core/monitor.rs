//! The graph as tables.

use std::sync::mpsc;

use lagline_core::arrow::util::pretty::pretty_format_batches;
use lagline_core::{Context, Notice, NoticeKind, Pipeline, Settings, columns};

use crate::support::*;

#[tokio::test]
async fn a_running_node_shows_its_recent_rows_within_a_bound() {
    let mut pipeline = pipeline(|settings| settings.snapshot_bytes = 3 * batch([0]).get_array_memory_size());
    let ((feed, source), (sink, mut calls)) = (fed(false), spy());
    let source = pipeline.source_instance("numbers", source).unwrap();
    pipeline.sink_instance("out", &[source], sink).unwrap();
    let running = pipeline.start().unwrap();
    let monitor = running.monitor();
    for n in 0..10i64 {
        feed.send([rows([n])]);
        calls.next().await;
        assert_eq!(values(&monitor.table("numbers").unwrap()), Vec::from_iter((n - 2).max(0)..=n));
    }
    assert_eq!(monitor.forgotten_rows("numbers"), 7);
    assert!(refusal(monitor.table("number")).starts_with("unknown table `number`; did you mean `numbers`?"));
}

#[tokio::test]
async fn built_in_tables_describe_the_graph_and_count_its_rows() {
    let mut pipeline = Pipeline::new();
    let source = pipeline.source_instance("numbers", script([rows([1, 1]), rows([2])])).unwrap();
    let node = pipeline.operator_instance("distinct", &[source], distinct()).unwrap();
    pipeline.sink_instance("out", &[node], spy().0).unwrap();
    let monitor = pipeline.run().await.unwrap();

    let lines = |table| {
        let text = pretty_format_batches(&monitor.table(table).unwrap()).unwrap().to_string();
        let cells = |line: &str| line.split(['|', ' ']).filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join(" ");
        text.lines().filter(|line| line.starts_with('|')).skip(1).map(cells).collect::<Vec<_>>()
    };
    assert_eq!(lines("nodes"), ["numbers custom source", "distinct custom operator", "out custom sink"]);
    assert_eq!(lines("edges"), ["numbers distinct", "distinct out"]);
    for row in ["numbers rows_out 3", "distinct rows_in 3", "distinct rows_out 2", "out rows_in 2"] {
        assert!(lines("stats").contains(&row.into()), "{row}");
    }
    assert_eq!(monitor.counter("distinct", "bytes_in"), monitor.counter("numbers", "bytes_out"));
    assert_eq!(monitor.counter("distinct", "state_bytes"), Some(0));
}

#[tokio::test]
async fn losses_are_rows_of_the_stats_table() {
    let mut pipeline = Pipeline::new();
    let source = pipeline.source_instance("numbers", script([before(5), rows([1]), rows([2, 3])])).unwrap();
    pipeline.operator_instance("ordered", &[source], pass_on().ordered_by("n")).unwrap();
    let stats = pipeline.run().await.unwrap().table("stats").unwrap().remove(0);
    let last = stats.num_rows() - 1;
    assert_eq!(columns::texts(&stats, "metric").unwrap().get(last), Some("late"));
    assert_eq!(columns::integers(&stats, "value").unwrap().value(last), 3);
}

#[test]
fn a_loss_warns_once_for_each_reason_and_file() {
    let (sender, warnings) = mpsc::channel();
    let context = Context::new(Settings::default().on_warning(move |notice| sender.send(notice.to_string()).unwrap()));
    for (file, line) in [("a", 1), ("a", 2), ("b", 3)] {
        context.report(Notice::new(NoticeKind::Dropped, "bad").in_file(file).at(format!("line {line}")));
    }
    context.report(Notice::new(NoticeKind::Skipped, "not wanted"));
    assert_eq!(Vec::from_iter(warnings.try_iter()), ["a, line 1: dropped: bad", "b, line 3: dropped: bad"]);
    assert_eq!(Vec::from_iter(context.notices().iter().map(|notice| notice.count)), [1, 2, 1]);
}
