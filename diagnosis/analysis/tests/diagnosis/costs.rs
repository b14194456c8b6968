//! Work that is shared out unevenly, and what it costs.

use serde_json::json;

use crate::support::{assert_finds_the_truth, faults};

#[tokio::test]
async fn the_loss_comes_off_the_chunk_that_has_it() {
    let interleaved = json!({"pipeline": 2, "data": 2, "microbatches": 2, "schedule": "interleaved", "steps": 8});
    for layout in [json!({}), json!({"tensor": 2}), json!({"sharding": "fsdp"}), json!({"backend": "gloo"})] {
        assert_finds_the_truth(&[interleaved.clone(), layout, faults(&["stage:stage=1,part=loss,factor=1.6"])]).await;
    }
}

#[tokio::test]
async fn a_stage_that_is_long_throughout_is_cut_down_evenly() {
    let unlabelled = json!({"pipeline": 2, "data": 1, "microbatches": 4, "schedule": "gpipe", "omit": ["stages"]});
    assert_finds_the_truth(&[unlabelled, faults(&["stage:stage=1,factor=1.7"])]).await;
}

#[tokio::test]
async fn imbalance_on_cpus_costs_what_it_does_on_gpus() {
    let gloo = json!({"backend": "gloo", "tensor": 2, "expert": 4, "microbatches": 2, "steps": 24});
    for fault in ["experts:ranks=2-3,factor=3.5", "sequences:part=attention,factor=6"] {
        assert_finds_the_truth(&[gloo.clone(), faults(&[fault])]).await;
    }
}

#[tokio::test]
async fn warming_up_on_cpus_is_not_replayed_as_part_of_a_fault() {
    let gloo = json!({"backend": "gloo", "tensor": 4, "sharding": "fsdp", "warmup": 2, "steps": 24});
    assert_finds_the_truth(&[gloo, faults(&["compute:ranks=5,factor=1.3"])]).await;
}

#[tokio::test]
async fn uneven_microbatches_show_without_their_numbers() {
    let unlabelled = json!({
        "pipeline": 4, "data": 2, "microbatches": 8, "schedule": "interleaved", "omit": ["stages"], "steps": 24
    });
    assert_finds_the_truth(&[unlabelled, faults(&["sequences:part=attention,factor=2.8"])]).await;
}

#[tokio::test]
async fn a_loader_that_slows_down_does_not_hide_the_stages() {
    let phases = json!({"depth": "phases", "pipeline": 4, "data": 8, "omit": ["stages"], "steps": 30});
    assert_finds_the_truth(&[phases, faults(&["loader:ms=1200,from=10"])]).await;
}

#[tokio::test]
async fn sends_that_queue_for_a_late_stage_leave_earlier_once_it_is_on_time() {
    let gpipe = json!({"pipeline": 8, "data": 1, "microbatches": 8, "schedule": "gpipe", "steps": 8});
    assert_finds_the_truth(&[gpipe, faults(&["loader:ranks=3,ms=200"])]).await;
}

#[tokio::test]
async fn a_late_stage_has_until_the_pipeline_has_filled() {
    let untimed = json!({"depth": "phases", "pipeline": 2, "data": 2, "microbatches": 2, "omit": ["starts"]});
    for fault in ["loader:ranks=3,ms=40", "loader:ms=150"] {
        assert_finds_the_truth(&[untimed.clone(), faults(&[fault])]).await;
    }
}

#[tokio::test]
async fn a_missing_rank_changes_no_cost() {
    let pipeline = json!({"pipeline": 2, "data": 8, "microbatches": 2, "missing": [13]});
    assert_finds_the_truth(&[pipeline, faults(&["compute:ranks=3,factor=2.1"])]).await;
    let partner = json!({"tensor": 2, "missing": [4], "omit": ["groups"], "overlap": false});
    assert_finds_the_truth(&[partner, faults(&["compile:ranks=5,ms=140,steps=6+13"])]).await;
}

#[tokio::test]
async fn a_slow_device_shows_among_uneven_batches() {
    for both in [
        ["sequences:factor=2.5", "compute:ranks=2,factor=1.2"],
        ["sequences:factor=2.5", "compute:ranks=2-3,part=gemm,factor=2,from=12"],
        ["sequences:part=attention,factor=5", "compute:ranks=0-1,factor=1.6,from=12"],
    ] {
        assert_finds_the_truth(&[json!({"steps": 30}), faults(&both)]).await;
    }
}
