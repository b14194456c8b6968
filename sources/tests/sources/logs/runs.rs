//! Launchers, repeats, restarts and hosts.

use super::{megatron, of_kind, read_log, steps};
use crate::run::{Folder, read};

fn run(numbers: std::ops::RangeInclusive<i64>, ms: &str) -> String {
    numbers.map(|step| megatron(step, ms)).collect()
}

#[test]
fn all_ranks_lines_give_one_event_and_no_prefix_is_a_rank() {
    for prefix in
        ["[rank#]:", "[default#]:[rank#]:", " #: ", "[1,#]<stdout>:", "[rank-#/8][INFO]", "[pod/worker-#/main] ", ""]
    {
        let order = [(0, 1), (1, 1), (0, 2), (0, 3), (1, 2), (1, 3), (1, 4), (0, 4)];
        let line = |(rank, step)| prefix.replace('#', &format!("{rank}")) + &megatron(step, format!("{step}.{rank}"));
        let output = read_log(order.map(line).concat());
        assert_eq!(steps(&output), "1:1 2:2 3:3 4:4.1", "{prefix}");
        assert_eq!(output.distinct("job rank"), ["run-1 -"], "{prefix}");
    }
}

#[test]
fn lines_that_run_together_are_kept_apart() {
    let log =
        [megatron(1, "1.0").trim_end(), &megatron(2, "2.0"), &megatron(3, "3.0")[..40], &megatron(4, "4.0")].concat();
    assert_eq!(steps(&read_log(megatron(0, "9.0")[30..].to_string() + &log)), "1:1 2:2 4:4");
}

#[test]
fn a_step_starts_its_duration_before_its_timestamp() {
    for stamp in [
        "[2024-01-01 00:00:10.5]",
        "2024-01-01T02:00:10.500000000+02:00 stdout F",
        "2023-12-31T19:00:10,500-0500 [2024-01-01 05:00:10]",
        "[20240101 00:00:11][2024-01-01 00:00:10.500]",
    ] {
        assert_eq!(
            read_log(stamp.to_string() + &megatron(1, "500.0")).lines("start_ns"),
            ["1704067210000000000"],
            "{stamp}"
        );
    }
}

#[test]
fn a_fall_or_a_start_begins_a_job() {
    for (between, first_step) in [
        ("", 1),
        ("", 3),
        ("using world size: 8, data-parallel size: 8\n", 6),
        ("node1:77:77 [0] NCCL INFO Bootstrap : Using eth0\n", 6),
    ] {
        let output = read_log(run(1..=5, "1.0") + between + &run(first_step..=9, "2.0"));
        let mut jobs = of_kind(&output, "step", "job duration_ns");
        assert_eq!(jobs.len() as i64, 5 + 10 - first_step);
        jobs.dedup();
        assert_eq!(jobs, ["run-1 1000000", "run-2 2000000"], "{between}");
    }
    let again = format!("[2024-01-01 00:00:10]{}[2024-01-01 03:00:10]{}", megatron(5, "1.0"), megatron(5, "2.0"));
    assert_eq!(read_log(again).lines("job"), ["run-2024-01-01-0000", "run-2024-01-01-0300"]);
}

#[test]
fn a_rotated_log_is_one_job_and_a_resumed_one_is_two() {
    for (second_head, jobs) in [("", 1), ("using world size: 8\n", 2)] {
        let folder = Folder::new();
        folder.write("a.log", "using world size: 8\n".to_string() + &run(1..=5, "1.0"));
        folder.write("b.log", second_head.to_string() + &run(6..=9, "2.0"));
        assert_eq!(read(folder.path()).distinct("job").len(), jobs);
    }
}

#[test]
fn each_run_lists_its_own_hosts_once() {
    let joins = |host, rank, ranks| {
        format!("{host}:9:12 [0] NCCL INFO comm 0x5 rank {rank} nranks {ranks} cudaDev 0 - Init COMPLETE\n")
    };
    let log = [
        "using world size: 4\n",
        &joins("a", 1, 4),
        &joins("a", 0, 4),
        &joins("b", 0, 2),
        &run(1..=4, "1.0"),
        "b:9:12 [0] NCCL INFO comm 0x5 rank 2 nranks 4 cudaDev 0 - Abort COMPLETE\n",
        "SLURM_JOB_NODELIST=a,gpu[08-10]\n",
        &run(5..=8, "1.0"),
        "WORLD INFO DICT: {'x': [0, 1], 'y': [0, 1]}\n",
        &run(9..=12, "1.0"),
    ];
    let expected = [
        "run-1 host a 0 4",
        "run-1 host b - 4",
        "run-2 host a - -",
        "run-2 host gpu08 - -",
        "run-2 host gpu09 - -",
        "run-2 host gpu10 - -",
        "run-3 host x 0 4",
        "run-3 host y 2 4",
    ];
    assert_eq!(of_kind(&read_log(log.concat()), "member", "job name host rank world_size"), expected);
}
