//! Public recordings give the published counts and sums, from their files and again from a store.

use lagline_testing::{needs_shared, shared};
use serde_json::{Value, json};

use crate::command::Folder;

const KERNELS: &str = "SELECT count(*) AS rows, sum(duration_ns) AS ns FROM events
    WHERE clock = 'device' AND kind IN ('kernel', 'collective', 'p2p')";

#[track_caller]
fn assert_from_files_and_store(input: &str, query: &str, expected: &Value) {
    let (folder, path) = (Folder::new(), shared("data").join(input));
    let path = path.to_str().unwrap();
    assert_eq!(folder.rows(query, &[path]), *expected, "{input}");
    folder.run(&["ingest", path, "--store", "store"]).success();
    assert_eq!(folder.rows(query, &["store"]), *expected, "{input}, from a store");
}

fn assert_kernels(cases: &[(&str, u64, u64)]) {
    for &(input, rows, ns) in cases {
        let expected = json!([{"rows": rows, "ns": (rows > 0).then_some(ns)}]);
        assert_from_files_and_store(&format!("traces/{input}"), KERNELS, &expected);
    }
}

needs_shared! {
    #[test]
    fn jobs() {
        assert_kernels(&[
            ("torchrec-late-rank", 819, 9_735_954_000),
            ("torchrec-two-runs", 5133, 5_244_296_000),
            ("dlrm-one-step", 2104, 57_407_000),
            ("two-of-128-ranks", 2258, 1_257_545_000),
        ]);
    }

    #[test]
    fn single_traces() {
        assert_kernels(&[
            ("single/process-groups.json.gz", 2700, 162_532_340),
            ("single/pytorch-2021.json.gz", 9564, 640_354_000),
            ("single/fractional-epoch.json.gz", 4350, 468_153_602),
            ("single/graph-replay.json.gz", 425, 10_674_517),
            ("single/header-after-events.json.gz", 60, 307_197),
            ("single/rocm.json.gz", 14, 110_881),
            ("single/no-rank.json.gz", 0, 0),
            ("single/cpu-only.json.gz", 0, 0),
        ]);
    }

    #[test]
    fn traces_without_cuda_kernels() {
        let spans = "SELECT count(*) AS rows, sum(duration_ns) AS ns FROM events";
        let expected = json!([{"rows": 512, "ns": 3_451_802_000_u64}]);
        assert_from_files_and_store("traces/single/begin-end-pairs.json.gz", spans, &expected);

        let operations = "SELECT count(*) AS rows FROM events
            WHERE clock = 'device' AND kind IN ('kernel', 'memory', 'collective', 'p2p') GROUP BY device";
        assert_from_files_and_store("traces/single/jax-tpu.json.gz", operations, &json!([{"rows": 3454}, {"rows": 3454}]));

        let ranks = "SELECT DISTINCT rank FROM events";
        assert_from_files_and_store("traces/single/cpu-only.json.gz", ranks, &json!([{"rank": 34}]));
    }

    #[test]
    fn odd_files() {
        let files = Vec::from_iter(shared("data/odd").read_dir().unwrap());
        assert_eq!(files.len(), 13);
        for file in files {
            let input = format!("odd/{}", file.unwrap().file_name().display());
            assert_from_files_and_store(&input, KERNELS, &json!([{"rows": 3, "ns": 60_000}]));
        }
    }
}
