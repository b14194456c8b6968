//! The libFuzzer binary. `FUZZ_TARGET` names the target.
#![no_main]

use std::sync::LazyLock;

use lagline_fuzz::{Bench, TARGETS, Target};

static CHOSEN: LazyLock<(&Target, Bench)> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let target =
        TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a folder in tests/fuzz/seeds");
    (target, Bench::new().expect("a temporary folder"))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (target, bench) = &*CHOSEN;
    // An error is a right answer. Only a panic, a hang or too much memory is not.
    let _ = bench.run(target, bytes);
});
