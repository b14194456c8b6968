//! From files through operators to SQL, the output is the same byte for byte, whatever the threads and batches.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::command::{Folder, trace};

/// None has an ORDER BY that settles all ties: the order of the rows has to be the same too.
const QUERIES: &str = "
    SELECT * FROM events;
    SELECT rank, name FROM events WHERE duration_ns > 100000 ORDER BY name LIMIT 7;
    SELECT sum(sqrt(duration_ns)), avg(1.0 / duration_ns), stddev(duration_ns), median(duration_ns) FROM events;
    SELECT rank, name, sum(ln(duration_ns)), quantile_cont(duration_ns, [0.5, 0.99]) FROM events GROUP BY rank, name;
    SELECT * FROM summaries;
    SELECT * FROM w1(kde(events, group_by => ['rank', 'name']), group_by => ['name']);
    SELECT * FROM w1_matrix(events, group_by => ['name']);
    SELECT * FROM zscore(events, group_by => ['name'], window => '20ms');
    SELECT * FROM change_point(events, group_by => ['rank'], order_by => 'start_ns');
    SELECT * FROM jitter(events, group_by => ['rank'], order_by => 'start_ns');
";

fn ranks() -> impl Strategy<Value = Vec<Vec<(&'static str, u32)>>> {
    let kernel = (prop::sample::select(&["gemm", "relu", "softmax"][..]), 1..900u32);
    vec(vec(kernel, 1..80), 1..5)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        max_shrink_iters: 10,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn threads_and_batch_size_change_nothing(ranks in ranks(), threads in 2..6, batch_rows in 1..20) {
        let folder = Folder::new();
        for (rank, kernels) in ranks.iter().enumerate() {
            folder.write(&format!("traces/{rank}.json"), trace(rank, kernels));
        }
        let output = |threads: i32, rows: i32| {
            let resources = ["--threads", &threads.to_string(), "--batch-rows", &rows.to_string()];
            folder.run(&[&["sql", QUERIES, "traces", "--format", "csv"], &resources[..]].concat()).success()
        };
        let plain = output(1, 8192);
        prop_assert!(plain.lines().count() > ranks.concat().len());
        prop_assert_eq!(output(threads, batch_rows), plain);
    }
}
