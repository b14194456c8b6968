//! Nsight Systems exports.

use lagline_core::{NoticeKind, Settings};
use lagline_sources::Files;
use lagline_testing::{needs_shared, shared};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::run::{Folder, Output, error, gzip, read, read_with, try_read};

const BASE: i64 = 1_700_000_000_000_000_000;
const SCHEMA: &str = "
    CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
    CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs INTEGER);
    CREATE TABLE TARGET_INFO_SYSTEM_ENV (name TEXT, value TEXT);
    CREATE TABLE META_DATA_CAPTURE (name TEXT, value TEXT);
    CREATE TABLE NVTX_EVENTS (start, end, eventType, text, textId, globalTid);
    CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, streamId, correlationId, globalPid, demangledName);
    INSERT INTO StringIds VALUES (1, 'gemm'), (2, 'ncclDevKernel_SendRecv'), (3, 'cudaLaunchKernel_v7000');";

/// The bytes of an export that was begun `second` seconds after [`BASE`].
fn export(host: &str, second: i64, rows: &[String]) -> Vec<u8> {
    let folder = Folder::new();
    let path = folder.path().join("export");
    let sql = format!(
        "PRAGMA synchronous = OFF; PRAGMA page_size = 1024; BEGIN; {SCHEMA}
        INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES ({});
        INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('Hostname', '{host}'); {} COMMIT;",
        BASE + second * 1_000_000_000,
        rows.concat()
    );
    rusqlite::Connection::open(&path).unwrap().execute_batch(&sql).unwrap();
    std::fs::read(path).unwrap()
}

fn kernel(pid: i64, device: i64, name: i64, start: i64, end: i64, correlation: i64) -> String {
    let pid = 1 << 48 | pid << 24;
    format!(
        "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES ({start}, {end}, {device}, 7, {correlation}, {pid}, {name});"
    )
}

fn launch(pid: i64, start: i64, correlation: i64) -> String {
    let thread = 1 << 48 | pid << 24 | pid;
    format!("INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES ({start}, {start} + 1, {thread}, {correlation}, 3);")
}

fn range(pid: i64, text: &str, start: i64, end: i64) -> String {
    format!("INSERT INTO NVTX_EVENTS VALUES ({start}, {end}, 59, '{text}', NULL, {});", pid << 24 | pid)
}

fn variable(text: &str) -> String {
    format!("INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:ENVIRONMENT_VARIABLE', '{text}');")
}

fn read_rows(rows: &[String]) -> Output {
    read(Folder::new().write("a b?%#.sqlite", export("a", 0, rows)))
}

#[test]
fn device_work_belongs_to_the_step_and_the_process_that_launched_it() {
    let output = read_rows(&[
        kernel(20, 1, 1, 150, 160, 1),
        kernel(21, 0, 2, 150, 170, 1),
        launch(20, 50, 1),
        launch(21, 120, 1),
        range(20, "step 4", 0, 100),
        range(20, "aten::mm, seq = 1, op_id = 2", 40, 60),
        range(21, "step 5", 100, 200),
        range(21, "nccl:all_to_all, op_id = 3", 110, 130),
        range(22, "load", 0, 9),
    ]);
    assert_eq!(
        output.lines("rank device kind name step duration_ns clock"),
        [
            "1 1 kernel gemm 4 10 device",
            "0 0 collective ncclDevKernel_SendRecv 5 20 device",
            "1 - host cudaLaunchKernel 4 1 host",
            "0 - host cudaLaunchKernel 5 1 host",
            "1 - step step 4 4 100 host",
            "1 - host aten::mm 4 20 host",
            "0 - step step 5 5 100 host",
            "0 - host nccl:all_to_all 5 20 host",
            "- - phase load - 9 host",
        ]
    );
    assert_eq!(output.lines("host start_ns launch_ns")[0], format!("a {} {}", BASE + 150, BASE + 50));
    assert_eq!(output.notices, []);
}

#[test]
fn steps_are_found_under_their_usual_names_or_the_marker() {
    let steps = |names: [&str; 2], marker: Option<&str>| {
        let rows = [range(1, names[0], 0, 10), range(1, "batch 0", 1, 2), range(1, names[1], 10, 20)];
        let folder = Folder::new();
        let mut files = Files::new([folder.write("export", export("a", 0, &rows))]);
        files.step_marker = marker.map(String::from);
        let lines = read_with(files, |_| {}).lines("kind step");
        lines.iter().filter_map(|line| line.strip_prefix("step ")?.parse().ok()).collect::<Vec<i64>>()
    };
    assert_eq!(steps(["ProfilerStep#7, op_id = 1", "ProfilerStep#8"], None), [7, 8]);
    assert_eq!(steps(["iteration12", "Iteration 13"], None), [12, 13]);
    assert_eq!(steps(["train_step", "train_step"], None), [0, 1]);
    assert_eq!(steps(["step_9", "step_0"], None), [9, 10]);
    assert_eq!(steps(["tick", "tick"], Some("tick")), [0, 1]);
    assert_eq!(steps(["tick 3", "tick#4"], Some("tick")), [3, 4]);
}

#[test]
fn the_exports_of_one_run_are_one_job_with_distinct_ranks() {
    let node = |host, second| export(host, second, &[kernel(5, 0, 1, 0, 99, 1), kernel(6, 1, 1, 0, 99, 1)]);
    let folder = Folder::new();
    folder.write("1", node("node10", 0));
    folder.write("2", gzip(node("node9", 1)));
    folder.write("3", node("node11", 3600));
    let output = read(folder.path());
    let first =
        ["0 node9 0", "1 node9 1", "2 node10 0", "3 node10 1"].map(|line| format!("run-2023-11-14-2213 {line}"));
    let second = ["0 node11 0", "1 node11 1"].map(|line| format!("run-2023-11-14-2313 {line}"));
    assert_eq!(output.lines("job rank host device"), [&first[..], &second].concat());
}

#[test]
fn only_the_rank_comes_from_the_environment_and_only_if_it_can_be_right() {
    let ranks = |ranks: [i64; 2]| {
        let folder = Folder::new();
        for (device, rank) in (0..).zip(ranks) {
            let variables = [&format!("SLURM_PROCID=\"{rank}\""), "SLURM_NTASKS=8", "TOKEN=hush"].map(variable);
            let rows = [variables.concat(), kernel(9 - device, device, 1, 0, 9, 1)];
            folder.write(&device.to_string(), export("a", 0, &rows));
        }
        let output = read(folder.path());
        assert!(!format!("{:?}{:?}", output.rows(), output.notices).contains("hush"));
        assert_eq!(output.distinct("job").len(), 1);
        output.lines("rank world_size")
    };
    assert_eq!(ranks([6, 3]), ["3 8", "6 8"]);
    assert_eq!(ranks([4, 4]), ["0 -", "1 -"]);
}

#[test]
fn a_process_with_two_gpus_is_two_ranks_that_share_its_steps() {
    let output = read_rows(&[kernel(5, 0, 1, 1, 2, 1), kernel(5, 1, 1, 1, 2, 2), range(5, "step 1", 0, 9)]);
    assert_eq!(output.lines("rank kind step"), ["0 kernel 1", "1 kernel 1", "0 step 1", "1 step 1"]);
}

#[test]
fn a_report_gets_the_export_command_unless_its_export_is_read() {
    let folder = Folder::new();
    let report = folder.write("run", b"NVIDIA Tegra Profiler Report 2025@1\0\x01");
    assert!(error(report).contains("nsys export --type sqlite -o "));
    folder.write("run.sqlite", export("a", 0, &[kernel(1, 0, 1, 0, 9, 1)]));
    assert_eq!(read(folder.path()).reasons(NoticeKind::Dropped), [""; 0]);
}

#[test]
fn nothing_that_the_database_defines_is_run() {
    let endless = "CREATE VIEW CUPTI_ACTIVITY_KIND_MEMSET AS
        WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT start + 1 FROM n) SELECT start, start AS end FROM n;
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end AS (start + 1));
        INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (1);";
    assert_eq!(read_rows(&[endless.into(), kernel(1, 0, 1, 0, 9, 1)]).lines("name"), ["gemm"]);
}

#[test]
fn a_name_over_the_limit_is_refused() {
    let long = "UPDATE StringIds SET value = hex(zeroblob(600000)) WHERE id = 1;";
    let bytes = export("a", 0, &[long.into(), kernel(1, 0, 1, 0, 9, 1)]);
    assert!(error(Folder::new().write("long", bytes)).contains("limit of 1 MiB for one name"));
}

#[test]
fn a_cut_or_damaged_database_gives_the_rows_on_its_other_pages() {
    let whole = export("a", 0, &(0..2000).map(|n| kernel(1, 0, 1, n, n + 1, 0)).collect::<Vec<_>>());
    let middle = whole.len() / 2048 * 1024;
    let mut damaged = whole.clone();
    damaged[middle..middle + 1024].fill(0);
    for (bytes, expected) in
        [(&whole[..middle], 700..1100), (&whole[..middle + 700], 700..1100), (&damaged[..], 1940..2000)]
    {
        let output = read(Folder::new().write("export", bytes));
        assert!(expected.contains(&output.rows().len()), "{} rows", output.rows().len());
        assert_eq!(output.distinct("name duration_ns"), ["gemm 1"]);
        assert!(output.reasons(NoticeKind::Dropped)[0].contains("cut or damaged"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn kernels_are_read_back_and_damage_never_panics(
        kernels in prop::collection::vec((0..4_i64, any::<i32>(), 0..1000_i64), 1..99),
        damage in prop::collection::vec((any::<Index>(), any::<u8>()), 0..40),
        cut in prop::option::of(any::<Index>()),
    ) {
        let row = |&(device, start, duration): &(i64, i32, i64)| {
            kernel(device, device, 1, start.into(), i64::from(start) + duration, 1) + &range(device, "step 1", 0, 9)
        };
        let (folder, mut bytes) = (Folder::new(), export("a", 0, &kernels.iter().map(row).collect::<Vec<_>>()));
        let line = |(device, start, duration): &(i64, i32, i64)| format!("{device} {} {duration}", BASE + i64::from(*start));
        let lines = read(folder.write("export", &bytes)).lines("device start_ns duration_ns");
        prop_assert_eq!(&lines[..kernels.len()], kernels.iter().map(line).collect::<Vec<_>>());

        damage.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        if let Err(error) = try_read(Files::new([folder.write("export", &bytes)]), Settings::default(), |_| {}) {
            prop_assert!(!error.to_string().contains("panic"), "{error}");
        }
    }
}

needs_shared! {
    #[test]
    fn the_real_exports_give_their_kernels() {
        for (name, count, sum) in [("before", 4010, 535_200_650), ("after", 3587, 488_835_406)] {
            let output = read(shared(&format!("data/nsight/{name}.sqlite")));
            let rows = output.rows();
            let kernels = rows.iter().filter(|row| row["clock"] == "device" && row["kind"] != "memory");
            let durations: Vec<i64> = kernels.map(|row| row["duration_ns"].parse().unwrap()).collect();
            assert_eq!((durations.len(), durations.iter().sum::<i64>()), (count, sum));
            assert_eq!(output.distinct("rank device"), ["0 -", "0 0", "1 -", "1 1"]);
            assert!(rows.iter().all(|row| !row["name"].contains("op_id")));
        }
        assert_eq!(read(shared("data/nsight")).distinct("job").len(), 2);
    }
}
