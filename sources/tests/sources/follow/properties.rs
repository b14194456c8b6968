//! However the writes are cut, following gives what reading the finished file gives.

use lagline_core::Settings;
use lagline_sources::Files;
use lagline_testing::{needs_shared, shared};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Live, append, log};
use crate::run::{Folder, Output, read};

fn text(format: usize, count: usize) -> String {
    let rows = |row: &dyn Fn(usize) -> String| (1..count).map(row).collect::<String>();
    match format {
        0 => {
            "rank,step,name,duration_ms\n".to_owned()
                + &rows(&|n| format!("{},{},\"é,\"\"{n}\n\",1.{n}\n", n % 2, n / 2))
        }
        1 => "Timings\n\njob;step;duration_s\n".to_owned() + &rows(&|n| format!("j{};{n};1,{n}\n", n % 3)),
        2 => rows(&|n| format!("{{\"step\": {n}, \"name\": \"日本\", \"duration_us\": {n}, \"k{}\": 1}}\n", n % 3)),
        3 => "starting\n".to_owned() + &log(1..count) + &log(1..count).replace(".5", ".7"),
        4 => "step,forward_ms,backward_ms\n".to_owned() + &rows(&|n| format!("{n},{}.5,7\n", n % 4)),
        5 => "rank,step_time_ms,load_ms\n".to_owned() + &rows(&|n| format!("{},{}.5,7\n", n % 2, n % 4)),
        6 => rows(&|n| format!("{{\"variant\": \"v{}\", \"round\": {}, \"wall_ms\": 3.{n}}}\n", n % 2, n / 2)),
        _ => rows(&|n| format!("iter {n}: loss 4.2, time 1{n}.25ms, mfu 9.9%\n")),
    }
}

fn saved(text: &str, way: usize) -> Vec<u8> {
    let crlf = text.replace('\n', "\r\n");
    match way {
        0 => text.into(),
        1 => format!("\u{feff}{crlf}").into(),
        2 => format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

fn follows_like_a_whole_read(content: &[u8], mut cuts: Vec<usize>, settings: Settings, ignored: &str) {
    let folder = Folder::new();
    let path = folder.write("input", "");
    let mut live = Live::with(Files::new([&path]), settings);
    cuts.extend([0, content.len()]);
    cuts.sort_unstable();
    for cut in cuts.windows(2) {
        append(&path, &content[cut[0]..cut[1]]);
        live.listen();
    }
    // A pause makes it report the errors so far, and later that the job went on. The command's tests compare endings.
    let timings = |output: &Output| Vec::from_iter(output.rows().into_iter().filter(|row| row["kind"] != "status"));
    let mut whole = timings(&read(&path));
    live.until_rows(whole.len());
    let mut followed = timings(live.until(|output| timings(output).len() >= whole.len()));
    whole.iter_mut().chain(&mut followed).for_each(|row| row.retain(|column, _| column != ignored));
    whole.sort();
    followed.sort();
    let difference = followed.iter().zip(&whole).find(|(followed, whole)| followed != whole);
    assert_eq!((difference, followed.len()), (None, whole.len()));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(4), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn any_cuts(format in 0..8_usize, count in 6..30_usize, way in 0..4_usize, cuts in prop::collection::vec(0.0..1.0_f64, 0..12)) {
        let content = saved(&text(format, count), way);
        let cuts = cuts.iter().map(|share| (share * share * content.len() as f64) as usize).collect();
        follows_like_a_whole_read(&content, cuts, super::quick(), "");
    }
}

needs_shared! {
    #[test]
    fn real_logs() {
        let logs = shared("data/logs");
        let names = [
            "deepspeed.log",
            "megatron-deepspeed-evals.log",
            "megatron-lines-twice.log",
            "megatron-loader-stall.log",
            "nanogpt-two-shifts.log",
            "nccl-inspector-shape.jsonl",
            "nemo-dllogger.json",
            "../../reference/launch-benchmark.jsonl",
            "../../reference/ring-attention.log",
            "torchtitan-one-spike.log",
            "torchtitan-restart.log",
        ];
        std::thread::scope(|scope| {
            for name in names {
                let mut content = std::fs::read(logs.join(name)).unwrap();
                content.push(b'\n');
                let cuts = (1..60).map(|part| content.len() * part / 60).collect();
                let thread = std::thread::Builder::new().name(name.into());
                // Only a second pass over this log gives its steps the size that its preamble states.
                let ignored = if name == "deepspeed.log" { "world_size" } else { "" };
                let check = move || follows_like_a_whole_read(&content, cuts, Settings::default(), ignored);
                thread.spawn_scoped(scope, check).unwrap();
            }
        });
    }
}
