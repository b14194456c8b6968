//! What holds for any log.

use lagline_core::Settings;
use lagline_sources::Files;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::{of_kind, read_log};
use crate::run::{Folder, try_read};

/// `#` stands for the step, and `@` for its time in the given nanoseconds.
const STEP_LINES: &[(&str, i64)] = &[
    (" iteration #/ 900 | elapsed time per iteration (ms): @ | lm loss: 2.1 |", 1_000_000),
    ("steps: # loss: 7.7 iter time (s): @ samples/sec: 0.9", 1_000_000_000),
    ("Training epoch 0, iteration 3/99 | global_step: # | train_step_timing in s: @", 1_000_000_000),
    ("completed step: #, seconds: @, TFLOP/s/device: 17.0", 1_000_000_000),
    ("iter #: loss 3.1, time @ms, mfu 1.0%", 1_000_000),
];
const OTHER_LINES: &[&str] = &[
    "2024-01-01 00:00:0# - step: # loss: 1 tps: 2",
    "2024-01-01 00:00:0# validate step: #",
    "times across ranks (ms):\n  forward:\n     rank  #: @\n  optimizer ...: (@, @)",
    "[2024-01-01 00:00:0#] step=#, skipped=0\n[Rank 0] time (ms) | fwd: @ | bwd: @ | step: @",
    r#"DLLL {"timestamp": "@", "step": #, "data": {"train_step_timing in s": @}}"#,
    "step:#/9 train_time:@ms",
    " 5%|é | #/# [00:0#<00:09, @it/s]",
    "Epoch #: 0%| | 0/# [00:0#<?, ?it/s]\rEpoch #: 5%|é | #/# [#:0#<#, @s/it, v_num=1]\rValidating: #/# [00:#, @it/s]",
    "Epoch #/#\n#/# [=>.] - ETA: #s\n#/# ━ #s #ms/step",
    "rank # epoch # step # time @ s",
    "=== 2025-01-01 00:00:0# ===\n\"rank_#_x_step_#(MB)\": @,",
    "using world size: #\nNode list: n[#-#]\nn#:1:1 [0] NCCL INFO comm rank # nranks # Init START",
    "WORLD INFO DICT: {'a': [#], 'é': []}\nBuilding 2-D device mesh with ['a', 'b'], [#, #]",
    "saving checkpoint at iteration #",
];
const NUMBERS: &[&str] = &["0", "1", "2", "7", "1,5", "1,234", "3999999999", "9223372036854775807", "1e400"];
const PREFIXES: &[&str] = &["", "[rank3]:", "12: ", "\x1b[32m[1,0]<stdout>:\x1b[0m", "2024-05-06T07:08:09.1Z "];

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn each_step_is_read_back_once_and_a_cut_changes_none(
        (line, unit) in select(STEP_LINES),
        prefix in select(PREFIXES),
        steps in prop::collection::vec((1..20_i64, 0..999_999_i64, 1..3_usize), 2..20),
        cut in any::<Index>(),
    ) {
        let (mut log, mut expected, mut step) = (Vec::new(), Vec::new(), 0);
        for (gap, hundredths, copies) in steps {
            step += gap;
            let time = format!("{}.{:02}", hundredths / 100, hundredths % 100);
            let line = line.replace('#', &step.to_string()).replace('@', &time);
            log.push(format!("{prefix}{line}\nsome noise, é\n").repeat(copies));
            expected.push(format!("{step} {}", hundredths * unit / 100));
        }
        let (first, log) = (log[0].len(), log.concat());
        prop_assert_eq!(&of_kind(&read_log(&log), "step", "step duration_ns"), &expected);
        let kept = of_kind(&read_log(&log.as_bytes()[..first + cut.index(log.len() - first)]), "step", "step duration_ns");
        prop_assert_eq!(&kept[..], &expected[..kept.len()]);
    }
}

proptest! {
    #![proptest_config(config(256))]

    #[test]
    fn no_mixture_of_lines_and_damage_panics_or_gives_a_negative_time(
        lines in prop::collection::vec((any::<Index>(), select(PREFIXES), select(NUMBERS), select(NUMBERS)), 1..12),
        kinds in prop::collection::vec(0..STEP_LINES.len() + OTHER_LINES.len(), 1..4),
        damage in prop::collection::vec(any::<(Index, u8)>(), 0..3),
    ) {
        let line = |(kind, prefix, step, time): (Index, &str, &str, &str)| {
            let line = STEP_LINES.iter().map(|(line, _)| line).chain(OTHER_LINES).nth(*kind.get(&kinds)).unwrap();
            format!("{prefix}{}\n", line.replace('#', step).replace('@', time))
        };
        let mut log = String::from_iter(lines.into_iter().map(line)).into_bytes();
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut log) = *byte);
        let folder = Folder::new();
        match try_read(Files::new([folder.write("mixed", log)]), Settings::default(), |_| {}) {
            Ok(output) => prop_assert!(output.lines("duration_ns").iter().all(|time| time == "-" || !time.starts_with('-'))),
            Err(error) => prop_assert!(error.to_string().contains("holds no timings"), "{error}"),
        }
    }
}
