//! NCCL Inspector output.

use lagline_core::{NoticeKind, Settings};
use lagline_sources::Files;
use lagline_testing::{needs_shared, shared};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::run::{Folder, error, gzip, read, try_read};
use crate::sample::{EPOCH_US, read_text};

/// A line of process `pid`, which is `rank` of the `size` in `comm`.
fn line(host: &str, pid: i64, (comm, rank, size): (&str, i64, i64), mut body: Value) -> String {
    body["header"] = json!({"id": comm, "comm_name": "unknown", "rank": rank, "n_ranks": size, "nnodes": 1});
    body["metadata"] = json!({"dump_timestamp_us": EPOCH_US + pid, "hostname": host, "pid": pid});
    format!("{body}\n")
}

fn all_reduce(seq: i64, time_us: i64) -> Value {
    json!({"coll_perf": {"coll": "AllReduce", "coll_sn": seq, "coll_msg_size_bytes": 8192,
        "coll_exec_time_us": time_us, "coll_timing_source": "kernel_gpu"}})
}

fn send(peer: i64) -> Value {
    let times = json!({"p2p_start_ts": EPOCH_US - 90, "kernel_events": [
        {"kernel_start_ts": EPOCH_US - 40}, {"kernel_start_ts": 0}, {"kernel_start_ts": EPOCH_US - 50}]});
    json!({"p2p_perf": {"p2p": "Send", "p2p_sn": 3, "p2p_peer": peer, "p2p_msg_size_bytes": 9000,
        "p2p_exec_time_us": 20, "p2p_timing_source": "kernel_cpu", "event_trace_ts": times}})
}

#[test]
fn the_largest_communicator_gives_the_global_rank() {
    let folder = Folder::new();
    for (pid, rank) in [(7, 3), (8, 2)] {
        let lines = [line("a", pid, ("pair", rank - 2, 2), send(3 - rank)), line("a", pid, ("all", rank, 4), send(0))];
        folder.write(&format!("a-pid{pid}.log"), lines.concat());
    }
    let output = read(folder.path());
    assert_eq!(output.lines("rank world_size comm peer"), ["2 4 pair -", "2 4 all 0", "3 4 pair -", "3 4 all 0"]);
    assert_eq!(
        output.distinct("job host kind name seq bytes clock launch_ns start_ns duration_ns"),
        ["run-2023-11-14-2213 a p2p Send 3 9000 host 1699999999999910000 1699999999999950000 20000"]
    );
    assert_eq!(output.notices, []);
}

#[test]
fn without_a_communicator_of_the_whole_job_ranks_follow_host_and_process() {
    let folder = Folder::new();
    for (host, pid, comm) in
        [("b", 1, ("x", 1, 2)), ("b", 2, ("y", 1, 2)), ("a", 5, ("x", 0, 2)), ("a", 6, ("y", 0, 2))]
    {
        folder.write(&format!("{pid}"), line(host, pid, comm, all_reduce(1, 5)));
    }
    let output = read(folder.path());
    assert_eq!(output.lines("rank host comm world_size"), ["0 a x -", "1 a y -", "2 b x -", "3 b y -"]);
    assert_eq!((output.distinct("job").len(), output.reasons(NoticeKind::Repaired).len()), (1, 1));
}

#[test]
fn a_restart_is_another_job_even_in_one_file() {
    let lines = [1, 20_000_000].map(|pid| line("a", pid, ("all", 0, 2), all_reduce(1, 5)));
    assert_eq!(read_text(lines.concat()).lines("job rank"), ["run-2023-11-14-2213 0", "run-2023-11-14-2213-2 0"]);
}

#[test]
fn a_process_with_two_gpus_is_two_ranks() {
    let lines = [("all", 3, 4), ("all", 2, 4), ("node", 0, 2), ("node", 1, 2), ("across", 1, 2)];
    let output = read_text(lines.map(|comm| line("a", 1, comm, all_reduce(1, 5))).concat());
    assert_eq!(output.lines("rank"), ["3", "2", "2", "3", "-"]);
}

#[test]
fn what_the_inspector_lost_is_counted() {
    let stats = json!({"dump_stats": {"coll_records": 1, "coll_dropped_since_last_dump": 12}});
    let output = read_text([stats, all_reduce(13, 5)].map(|body| line("a", 1, ("all", 0, 2), body)).concat());
    assert_eq!((output.lines("seq"), output.notices[0].count), (vec!["13".into()], 12));
}

#[test]
fn it_may_be_saved_another_way() {
    let text = [1, 2].map(|seq| line("a", 1, ("all", 0, 2), all_reduce(seq, 5))).concat();
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
    for saved in [gzip(&text), marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), marked.into_bytes()] {
        let output = read_text(saved);
        assert_eq!((output.rows(), output.notices), (read_text(&text).rows(), vec![]));
    }
}

#[test]
fn input_over_a_limit_is_refused() {
    let (folder, of_process) = (Folder::new(), |pid| line("a", pid, ("all", 0, 2), all_reduce(1, 5)));
    let long = error(folder.write("long", of_process(1) + &"[".repeat(2 << 20)));
    assert!(long.contains("line 2") && long.contains("limit of 1 MiB for one line"), "{long}");
    assert!(error(folder.write("many", (0..4097).map(of_process).collect::<String>())).contains("4096 processes"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn lines_are_read_back_and_damage_spares_the_others(
        operations in prop::collection::vec((0..4_i64, 0..i64::MAX / 1000), 2..20),
        (place, lost, put) in (any::<Index>(), 0..300_usize, prop::collection::vec(any::<u8>(), 0..4)),
    ) {
        let of = |(seq, (rank, time)): (i64, &(i64, i64))| {
            (line("a", *rank, ("all", *rank, 4), all_reduce(seq, *time)), format!("{rank} {seq} {}", time * 1000))
        };
        let (lines, expected): (Vec<String>, Vec<String>) = (0..).zip(&operations).map(of).unzip();
        let mut text = lines.concat().into_bytes();
        prop_assert_eq!(&read_text(&text).lines("rank seq duration_ns"), &expected);

        let at = place.index(text.len()).max(4);
        text.splice(at..text.len().min(at + lost), put);
        // The ends of two lines can make a false one, which upsets the ranks.
        let folder = Folder::new();
        let output = try_read(Files::new([folder.write("log", &text)]), Settings::default(), |_| {});
        let found = output.map_or_else(|_| Vec::new(), |output| output.lines("seq duration_ns"));
        for (line, row) in lines.iter().zip(&expected) {
            let is_whole = text.split_inclusive(|byte| *byte == b'\n').any(|text| text == line.as_bytes());
            prop_assert!(!is_whole || found.iter().any(|found| *found == row[2..]), "{row}");
        }
    }
}

needs_shared! {
    #[test]
    fn the_sample_gives_its_six_records() {
        let output = read(shared("data/logs/nccl-inspector-shape.jsonl"));
        assert_eq!(
            output.lines("rank name seq duration_ns clock"),
            [
                "0 AllReduce 4217 412000 device",
                "1 AllReduce 4217 445000 device",
                "8 AllReduce 4217 418000 device",
                "0 ReduceScatter 891 88000 device",
                "2 AllGather 102 0 host",
                "3 AllReduce 4217 425000 device",
            ]
        );
        assert_eq!(output.distinct("job world_size"), ["run-2024-03-30-1200 16"]);
        assert_eq!(output.notices.iter().map(|notice| notice.place.as_deref()).collect::<Vec<_>>(), [Some("line 5")]);
    }
}
