use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Int16Array, RecordBatch, StringArray};
use lagline_core::Scan;
use lagline_sources::Files;
use serde_json::json;

use super::{Output, file_with, only, write_parquet};

#[tokio::test]
async fn operations_become_events_on_one_time_axis() {
    let numbers = |values: [i16; 4]| Arc::new(Int16Array::from(values.to_vec())) as ArrayRef;
    let optypes = vec!["forward-compute", "forward-send", "forward-recv", "grads-reduce-scatter"];
    let table = RecordBatch::try_from_iter([
        ("step", numbers([9, 4, 4, 9])),
        ("rank", numbers([0, 0, 6, 0])),
        ("dp_rank", numbers([0; 4])),
        ("stage", numbers([0, 0, 1, 0])),
        ("seq_id", numbers([2, 1, 1, 0])),
        ("mb_id", numbers([2, -1, -1, -1])),
        ("optype", Arc::new(StringArray::from(optypes))),
        ("start_ts", Arc::new(Float32Array::from(vec![0.0, 1e-6, 0.0, 1e-6]))),
        ("duration", Arc::new(Float32Array::from(vec![1e-6, 1e-6, 3e-6, 1e-6]))),
    ]);
    let file = file_with("");
    write_parquet(file.path(), &table.unwrap(), 2);
    let scan = only(&["rank", "kind", "step", "microbatch", "start_ns", "duration_ns", "comm", "seq", "peer"]);
    let expected = json!([
        {"kind": "step", "rank": 0, "step": 4, "start_ns": 0, "duration_ns": 3000},
        {"kind": "step", "rank": 6, "step": 4, "start_ns": 0, "duration_ns": 3000},
        {"kind": "step", "rank": 0, "step": 9, "start_ns": 3000, "duration_ns": 2000},
        {"kind": "phase", "rank": 0, "step": 9, "start_ns": 3000, "duration_ns": 1000, "microbatch": 2},
        {"kind": "p2p", "rank": 0, "step": 4, "start_ns": 1000, "duration_ns": 1000, "seq": 1, "peer": 6},
        {"kind": "p2p", "rank": 6, "step": 4, "start_ns": 0, "duration_ns": 3000, "seq": 1, "peer": 0},
        {"kind": "collective", "rank": 0, "step": 9, "start_ns": 4000, "duration_ns": 1000, "seq": 0,
            "comm": "grads-reduce-scatter/stage-0"},
    ]);
    assert_eq!(Output::of(Files::new([file.path()]), &scan).await.unwrap().rows(), expected);
}

lagline_testing::needs_shared! {
    #[tokio::test]
    async fn a_production_table_has_its_measured_step_time() {
        let path = lagline_testing::shared("data/production/long-last-stage.parquet");
        let rows = Output::of(Files::new([path]), &Scan::default()).await.unwrap().rows();
        let (steps, operations): (Vec<_>, Vec<_>) = rows.as_array().unwrap().iter().partition(|row| row["kind"] == "step");
        assert_eq!((steps.len(), operations.len()), (32 * 8, 6784));
        let mean_s = steps.iter().map(|step| step["duration_ns"].as_f64().unwrap()).sum::<f64>() / 256e9;
        assert!((mean_s - 2.21445).abs() < 1e-5, "{mean_s}");
        assert!(operations.iter().all(|row| (row["kind"] == "p2p") == row["peer"].is_i64()));
    }
}
