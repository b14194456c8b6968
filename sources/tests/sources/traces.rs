//! What the events of a trace become.

use lagline_core::NoticeKind;
use lagline_sources::Files;

use crate::run::{Folder, read, read_with};
use crate::sample::{read_events, read_text, span, step, trace};

fn launched(name: &str, launch: i64, start: i64) -> [String; 2] {
    let args = format!(r#""correlation": {launch}"#);
    [span("kernel", name, start, 1, &args), span("cuda_runtime", "launch", launch, 1, &args)]
}

#[test]
fn times_are_exact_in_every_spelling() {
    for (written, nanoseconds) in [
        ("1700000000000100.701", "1700000000000100701"),
        ("12.5", "12500"),
        ("4.4153659999999997", "4415"),
        ("0.0005", "1"),
        ("1e-06", "0"),
        ("1.7000000000001007E+15", "1700000000000100700"),
        ("\"25\"", "25000"),
        ("-3.25", "-3250"),
    ] {
        let output =
            read_text(format!(r#"[{{"ph": "X", "ts": {written}, "dur": 1, "name": "long enough for a block"}}]"#));
        assert_eq!(output.lines("start_ns"), [nanoseconds], "{written}");
    }
}

#[test]
fn the_base_and_the_rank_may_follow_the_events() {
    let tail = r#""baseTimeNanoseconds": 1711964646000000001, "distributedInfo": {"rank": 5, "world_size": 8}"#;
    let output = read_text(format!(r#"{{"traceEvents": [{}], {tail}}}"#, launched("k", 2, 7).join(",")));
    assert_eq!(output.lines("rank world_size start_ns launch_ns")[0], "5 8 1711964646000007001 1711964646000002001");
}

#[test]
fn categories_give_kind_and_clock() {
    for (category, name, expected) in [
        ("kernel", "gemm", "kernel device"),
        ("Kernel", "gemm", "kernel device"),
        ("gpu_memcpy", "Memcpy", "memory device"),
        ("Memset", "Memset", "memory device"),
        ("cuda_driver", "cuLaunchKernel", "host host"),
        ("python_function", "train.py(3): main", "host host"),
        ("user_annotation", "forward", "phase host"),
        ("user_annotation", "nccl:all_reduce", "host host"),
        ("user_annotation", "gloo:all_reduce", "collective host"),
        ("user_annotation", "gloo:recv", "p2p host"),
        ("Operator", "ProfilerStep#3", "step host"),
        ("gpu_user_annotation", "ProfilerStep#3", "phase device"),
        ("gpu_user_annotation", "nccl:all_reduce", "phase device"),
        ("kernel", "ncclDevKernel_Generic(ncclDevComm*)", "collective device"),
        ("kernel", "ncclDevKernel_SendRecv", "p2p device"),
        ("kernel", "rccl_main_kernel", "collective device"),
        ("kernel", "mscclKernel_Sum_half_LL", "collective device"),
        ("kernel", "void deep_ep::intranode::dispatch<8>()", "collective device"),
        ("kernel", "void scale(ncclDataType_t)", "kernel device"),
    ] {
        let events =
            [span(category, name, 1, 1, ""), span("cuda_sync", "sync", 1, 1, ""), span("Trace", "all", 1, 9, "")];
        assert_eq!(read_events(&events).lines("kind clock"), [expected], "{category} {name}");
    }
}

#[test]
fn users_can_mark_more_kernels_as_communication() {
    let folder = Folder::new();
    let path = folder
        .write("a", trace("", &[span("kernel", "my::Ring<2>", 1, 1, ""), span("kernel", "ncclKernel", 2, 1, "")]));
    assert_eq!(read_with(Files::new([path]).comm_kernels(["ring<"]), |_| {}).lines("kind"), ["collective"; 2]);
}

#[test]
fn device_work_belongs_to_the_step_that_launched_it() {
    let mut events = vec![step(8, 300, 100), step(7, 100, 100), span("kernel", "unlaunched", 310, 1, "")];
    for (name, launch, start) in [("before", 50, 110), ("late", 190, 350), ("between", 250, 360), ("last", 390, 900)] {
        events.extend(launched(name, launch, start));
    }
    events.extend(launched("after", 450, 910));
    events.push(span("gpu_user_annotation", "copy", 350, 5, r#""External id": 4"#));
    events.push(span("user_annotation", "forward", 180, 15, r#""External id": 4"#));
    let mut lines = read_events(&events).lines("name step");
    lines.retain(|line| !line.starts_with("launch") && !line.starts_with("Profiler"));
    assert_eq!(lines, ["unlaunched 8", "before -", "late 7", "between 7", "last 8", "after -", "copy 7", "forward 7"]);
}

#[test]
fn gloo_operations_queued_in_the_last_step_keep_it() {
    let gloo = |start| {
        span("user_annotation", "gloo:all_reduce", start, 100, r#""Input type": ["float"], "Input Dims": [[5, 2]]"#)
    };
    let output = read_events(&[step(1, 100, 100), gloo(150), gloo(260), gloo(50_000)]);
    assert_eq!(output.lines("step bytes")[1..], ["1 40", "1 40", "- 40"]);
}

#[test]
fn marked_steps_are_numbered_on_through_a_ranks_files() {
    let folder = Folder::new();
    for (name, at) in [("b", 1_700_000_000_000_000), ("a", 1_700_009_000_000_000)] {
        let marker = |start, duration| span("python_function", "train", at + start, duration, "");
        folder.write(name, trace("", &[marker(30, 10), marker(10, 10), step(9, at + 12, 1)]));
    }
    let output = read_with(Files::new([folder.path()]).step_marker("train"), |_| {});
    assert_eq!(output.lines("kind step"), ["step 1", "step 0", "phase 0", "step 3", "step 2", "phase 2"]);

    let misspelt = read_with(Files::new([folder.path().join("a")]).step_marker("trian"), |_| {});
    assert_eq!(misspelt.reasons(NoticeKind::Dropped), ["the steps, as no host span is named `trian`"]);
}

#[test]
fn a_collective_is_described_by_its_kernel_or_its_operator() {
    let group = r#""Process Group Name": "tp", "Group size": 4, "dtype": "BFloat16", "In msg nelems": 10, "Seq": 6"#;
    let output = read_events(&[
        span("kernel", "ncclDevKernel_SendRecv", 1, 1, &format!(r#"{group}, "Collective name": "all_to_allv""#)),
        span("kernel", "ncclDevKernel_Generic", 2, 1, r#""External id": 3"#),
        span(
            "cpu_op",
            "record_param_comms",
            1,
            1,
            &format!(r#""External id": 3, {group}, "Collective name": "send", "Dst Rank": 12"#),
        ),
    ]);
    let expected = [
        "collective tp 6 - 20 {collective: all_to_allv, group_size: 4}",
        "p2p tp 6 12 20 {collective: send, group_size: 4}",
        "host - - - - -",
    ];
    assert_eq!(output.lines("kind comm seq peer bytes attrs"), expected);
}

#[test]
fn a_rank_is_a_member_of_its_own_groups() {
    let header = r#""distributedInfo": {"rank": 2, "pg_config": [
        {"pg_name": "0", "pg_desc": "default_pg", "pg_size": 4, "ranks": [0, 1, 2, 3]},
        {"pg_name": "1", "pg_desc": "others", "pg_size": 2, "ranks": [0, 1]},
        {"pg_name": "x", "pg_size": 2, "ranks": "[2, 3]"}]},"#;
    let output = read_text(trace(header, &[step(1, 1, 1)]));
    let expected =
        ["member default_pg 0 2 {group_size: 4}", "member x x 2 {group_size: 2}", "step ProfilerStep#1 - 2 -"];
    assert_eq!(output.lines("kind name comm rank attrs"), expected);
}

#[test]
fn devices_and_streams_come_from_arguments_or_else_from_the_lane() {
    let output = read_text(
        r#"[{"ph": "X", "cat": "kernel", "name": "a", "pid": 9, "tid": 9, "ts": 1, "dur": 1, "args": {"device": 2, "stream": 0}},
            {"args": {"bytes": "64"}, "dur": 1, "ts": 1, "tid": "stream 7", "pid": 1, "name": "b", "cat": "Memcpy", "ph": "X"},
            {"ph": "X", "cat": "cuda_runtime", "name": "c", "pid": 9, "tid": "55", "ts": 1, "dur": 1, "args": {"stream": "0x0"}}]"#,
    );
    assert_eq!(output.lines("device stream bytes"), ["2 0 -", "1 7 64", "- 55 -"]);
}

#[test]
fn edges_pair_on_their_own_thread_and_merge_their_arguments() {
    let output = read_text(
        r#"[{"ph": "B", "name": "outer", "pid": 1, "tid": 1, "ts": 1, "args": {"iteration": 4}},
            {"ph": "B", "name": "other", "pid": 1, "tid": 2, "ts": 2},
            {"ph": "B", "name": "inner", "pid": 1, "tid": 1, "ts": 3},
            {"ph": "E", "pid": 1, "tid": 1, "ts": 5},
            {"ph": "E", "pid": 1, "tid": 1, "ts": 9, "args": {"microbatch": 2, "pp_rank": 3}}]"#,
    );
    assert_eq!(output.lines("name duration_ns step microbatch stage"), ["inner 2000 - - -", "outer 8000 4 2 3"]);
    assert_eq!(output.reasons(NoticeKind::Dropped), ["a span with only its beginning or only its end"]);
}

#[test]
fn the_host_is_taken_only_from_the_profilers_own_naming() {
    for (name, host) in [
        ("gpu_node-1.lan_9.1698954910154219890.pt.trace.json", "gpu_node-1.lan"),
        ("worker0_step_12.1694128201545.pt.trace.json", "-"),
        ("rank_9.json", "-"),
    ] {
        assert_eq!(read(Folder::new().write(name, trace("", &[step(1, 1, 1)]))).lines("host"), [host]);
    }
}

#[test]
fn free_metadata_reaches_no_row() {
    let arguments = r#""token": "hunter2", "comm": ["--token", "hunter2"], "Collective name": {"key": "hunter2"}"#;
    let events = [span("kernel", "gemm", 1, 1, arguments), span("", "phase", 1, 1, arguments)];
    let output = read_text(trace(r#""environment": {"KEY": "hunter2"}, "command": "--key hunter2","#, &events));
    assert_eq!(output.lines("name"), ["gemm", "phase"]);
    assert!(!format!("{:?}", output.rows()).contains("hunter2"));
}

/// One step of JAX on two GPUs. The kernels run after the host has ended it.
fn xla_on_gpus() -> String {
    let name = |what, pid, tid, name: &str| {
        format!(r#"{{"ph":"M","pid":{pid},"tid":{tid},"name":"{what}_name","args":{{"name":"{name}"}}}}"#)
    };
    let span = |pid, tid, name, start, args: &str| {
        format!(r#"{{"ph":"X","pid":{pid},"tid":{tid},"ts":{start},"dur":5,"name":"{name}","args":{{{args}}}}}"#)
    };
    let events = [
        name("process", 701, 0, "/host:CPU"),
        name("process", 1, 0, "/device:GPU:0"),
        name("process", 2, 0, "/device:GPU:1"),
        name("thread", 1, 13, "Stream #13(Compute,MemcpyD2D)"),
        name("thread", 1, 99, "XLA Ops"),
        name("thread", 2, 13, "Stream #13(Compute)"),
        span(701, 1, "train", 10, r#""step_num":"7""#),
        span(701, 1, "cuGraphLaunch", 11, r#""correlation_id":"4""#),
        span(1, 13, "loop_fusion", 30, r#""correlation_id":"4","hlo_op":"fusion.1""#),
        span(1, 99, "fusion.1", 30, ""),
        span(1, 13, "MemcpyD2D", 40, r#""memcpy_details":"kind_src:device kind_dst:device size:64 dest:0""#),
        span(2, 13, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", 30, r#""correlation_id":"4""#),
    ];
    trace("", &events)
}

#[test]
fn each_gpu_of_an_xla_trace_is_a_rank_whose_work_counts_once() {
    assert_eq!(
        read_text(xla_on_gpus()).lines("rank device kind step launch_ns bytes"),
        [
            "- - step 7 - -",
            "- - host 7 - -",
            "0 0 kernel 7 11000 -",
            "0 0 phase - - -",
            "0 0 memory - - 64",
            "1 1 collective 7 11000 -"
        ]
    );
}

#[test]
fn the_hosts_of_an_xla_session_are_one_job() {
    let folder = Folder::new();
    folder.write("plugins/profile/1/a.trace.json", xla_on_gpus());
    folder.write("plugins/profile/1/b.trace.json", format!(" {}", xla_on_gpus()));
    let mut ranks = read(folder.path()).distinct("job rank host");
    ranks.retain(|line| !line.contains(" - "));
    assert_eq!(ranks, ["run-1 0 a", "run-1 1 a", "run-1 2 b", "run-1 3 b"]);
}

#[test]
fn utf16_and_byte_order_marks_change_nothing() {
    let text = trace("", &[step(1, 1, 9), span("kernel", "é😀", 2, 1, "")]);
    for saved in [format!("\u{feff}{}", text.replace('\n', "\r\n")), format!("\u{feff}{text}")] {
        let wide = |order: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(order).collect::<Vec<u8>>();
        for bytes in [saved.clone().into_bytes(), wide(u16::to_le_bytes), crate::run::gzip(wide(u16::to_be_bytes))] {
            let output = read_text(bytes);
            assert_eq!((output.rows(), output.notices), (read_text(&text).rows(), vec![]));
        }
    }
}
