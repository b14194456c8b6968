//! Slow links, collectives alone, and missing ranks.

use serde_json::json;

use crate::support::{assert_finds_the_truth, faults};

#[tokio::test]
async fn groups_in_lockstep_are_told_apart_without_labels() {
    let layout = json!({"tensor": 4, "data": 2, "pipeline": 2, "expert": 2, "ranks_per_host": 4, "overlap": false});
    let recording = json!({"omit": ["groups", "stages"], "end_jitter_us": 12, "layer_ms": 5});
    assert_finds_the_truth(&[layout, recording, faults(&["link:ranks=15,factor=6"])]).await;
}

#[tokio::test]
async fn ranks_that_lack_their_partners_are_not_taken_for_a_group() {
    let partial = json!({"tensor": 2, "data": 16, "depth": "collectives", "omit": ["groups"], "missing": [10, 15]});
    assert_finds_the_truth(&[partial, faults(&["group:ranks=31,of=tensor,factor=10"])]).await;
}

#[tokio::test]
async fn a_group_that_lacks_a_member_still_shows_how_fast_the_others_should_be() {
    for omit in [json!([]), json!(["groups"])] {
        let partial = json!({"tensor": 2, "overlap": false, "missing": [7], "omit": omit});
        assert_finds_the_truth(&[partial, faults(&["group:ranks=2,of=data,factor=5"])]).await;
    }
}

#[tokio::test]
async fn one_slow_send_tells_which_member_of_a_slow_group_has_the_bad_link() {
    let layout = json!({"pipeline": 4, "expert": 4, "sharding": "fsdp", "overlap": false, "steps": 8});
    assert_finds_the_truth(&[layout, json!({"omit": ["hosts"]}), faults(&["link:ranks=2,factor=7"])]).await;
}

#[tokio::test]
async fn work_hidden_by_a_slow_link_makes_no_other_rank_late() {
    for layout in [json!({"tensor": 2, "omit": ["starts"]}), json!({"expert": 2})] {
        let fault = faults(&["link:ranks=2,factor=6,from=8"]);
        assert_finds_the_truth(&[json!({"depth": "collectives"}), layout, fault]).await;
    }
}

#[tokio::test]
async fn work_hidden_by_a_waiting_send_makes_no_other_rank_late() {
    let pipeline = json!({"depth": "collectives", "data": 2, "pipeline": 4, "schedule": "gpipe", "omit": ["starts"]});
    assert_finds_the_truth(&[pipeline, faults(&["compute:ranks=2,factor=1.5"])]).await;
}

#[tokio::test]
async fn stages_in_lockstep_keep_their_clocks() {
    let layout = json!({"tensor": 2, "pipeline": 4, "expert": 4, "microbatches": 4, "layer_ms": 5, "overlap": false});
    let recording = json!({"omit": ["groups", "stages"], "steps": 8});
    assert_finds_the_truth(&[layout, recording, faults(&["stage:stage=3,part=loss,factor=1.7"])]).await;
}
