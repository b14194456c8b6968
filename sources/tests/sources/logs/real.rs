//! The figures of other people's logs.

use lagline_core::NoticeKind;
use lagline_testing::{needs_shared, shared};

use super::of_kind;
use crate::run::{Output, error, read};

fn log(name: &str) -> Output {
    let output = read(shared("data/logs").join(name));
    assert_eq!(output.reasons(NoticeKind::Dropped), [""; 0], "{name}");
    output
}

fn numbers(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<i64> {
    texts.into_iter().map(|text| text.as_ref().parse().expect("a number")).collect()
}

fn median_ms(mut durations: Vec<i64>) -> f64 {
    durations.sort_unstable();
    (durations[durations.len() / 2] + durations[(durations.len() - 1) / 2]) as f64 / 2e6
}

/// These columns of the phases of one name.
fn phases(output: &Output, name: &str, columns: &str) -> Vec<String> {
    let lines = of_kind(output, "phase", &format!("name {columns}"));
    lines.iter().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).map(String::from).collect()
}

needs_shared! {
    #[test]
    fn each_log_gives_its_steps_and_their_median() {
        for (name, count, median, tolerance, world_size) in [
            ("megatron-loader-stall.log", 1069, 1588.9, 0.0, "32"),
            ("megatron-deepspeed-evals.log", 500, 17639.8, 0.0, "16"),
            ("megatron-lines-twice.log", 20, 32064.0, 0.0, "8"),
            ("torchtitan-one-spike.log", 99, 290.0, 2.0, "-"),
            ("deepspeed.log", 10, 6819.1, 0.0, "1"),
            ("nemo-dllogger.json", 50, 25400.0, 20.0, "-"),
            ("nanogpt-two-shifts.log", 1919, 62.0, 0.0, "-"),
        ] {
            let output = log(name);
            let durations = numbers(of_kind(&output, "step", "duration_ns"));
            assert_eq!(durations.len(), count, "{name}");
            let found = median_ms(durations);
            assert!((found - median).abs() <= tolerance, "{name}: {found}");
            assert_eq!(output.distinct("job").len(), 1, "{name}");
            let mut timed = [of_kind(&output, "step", "rank clock world_size"), of_kind(&output, "phase", "rank clock world_size")].concat();
            timed.dedup();
            assert_eq!(timed, [format!("- host {world_size}")], "{name}");
        }
    }

    #[test]
    fn the_loader_stall_shows_in_its_step_and_its_timer() {
        let output = log("megatron-loader-stall.log");
        assert!(of_kind(&output, "step", "step duration_ns").contains(&"735 12779800000".into()));
        let loader = phases(&output, "batch-generator", "step duration_ns attrs");
        assert_eq!((loader.len(), loader[734].as_str()), (1069, "735 11313850000 {min_ns: 4050000}"));
    }

    #[test]
    fn evaluations_fall_on_the_steps_that_include_them() {
        assert_eq!(phases(&log("megatron-deepspeed-evals.log"), "evaluation", "step"), ["101", "201", "301", "401"]);
    }

    #[test]
    fn a_restart_gives_two_jobs_and_four_ranks_give_one_event_a_step() {
        let output = log("torchtitan-restart.log");
        let mut jobs = of_kind(&output, "step", "job world_size rank");
        jobs.dedup();
        assert_eq!(jobs, ["run-2025-10-29-0703 4 -", "run-2025-10-29-1455 4 -"]);
        assert_eq!(of_kind(&output, "step", "step attrs")[..2], ["50 {steps: 49}", "100 {steps: 50}"]);
        let durations = numbers(of_kind(&output, "step", "duration_ns"));
        assert_eq!(durations.len(), 4 + 32);
        assert!((median_ms(durations[4..].to_vec()) - 1853.0).abs() < 2.0);
        assert!((median_ms(durations) - 1853.0).abs() < 10.0);
        assert_eq!(phases(&output, "evaluation", "step"), ["250", "450", "650", "850", "1050", "1250", "1450"]);
    }

    #[test]
    fn deepspeed_without_wall_times_gives_the_sum_of_its_passes() {
        let text = std::fs::read_to_string(shared("data/logs/deepspeed.log")).unwrap();
        let lines: Vec<&str> = text.lines().filter(|line| !line.contains("elapsed time per iteration")).collect();
        let folder = crate::run::Folder::new();
        let durations = numbers(of_kind(&read(folder.write("log", lines.join("\n"))), "step", "duration_ns"));
        assert_eq!((durations.len(), median_ms(durations)), (10, 5976.355));
        assert_eq!(numbers(phases(&log("deepspeed.log"), "bwd_inner", "step")), Vec::from_iter(1..=10));
    }

    #[test]
    fn timestamps_show_what_a_sliding_mean_hides() {
        let seconds = |name| numbers(of_kind(&log(name), "step", "duration_ns")).into_iter().map(|ns| ns / 1_000_000_000);
        assert_eq!(Vec::from_iter(seconds("nemo-dllogger.json").skip(45)), [24, 59, 261, 26, 25]);
        assert!(of_kind(&log("torchtitan-one-spike.log"), "step", "step duration_ns").contains(&"51 2555000000".into()));
    }

    #[test]
    fn a_log_with_no_times_says_so() {
        assert!(error(shared("data/logs/no-timings.log.gz")).contains("no-timings.log.gz: holds no timings"));
    }

    #[test]
    fn the_ring_attention_dump_gives_each_key_once() {
        let output = read(shared("reference/ring-attention.log"));
        assert_eq!((output.rows().len(), output.distinct("job").len()), (97, 1));
        for (name, rank, count, seconds, tolerance) in [
            ("fwd_total_time", "0", 29, 34.7135, 5e-5),
            ("fwd_wait_time", "0", 31, 0.0093, 5e-5),
            ("bwd_comp_time", "1", 32, 16.66064, 1e-9),
        ] {
            assert_eq!(phases(&output, name, "rank"), vec![rank; count]);
            let sum = numbers(phases(&output, name, "duration_ns")).iter().sum::<i64>() as f64 / 1e9;
            assert!((sum - seconds).abs() <= tolerance, "{name}: {sum}");
        }
        assert_eq!(phases(&output, "bwd_send_amount_dkv", "rank bytes duration_ns"), ["1 5368709120 -"; 5]);
    }
}
