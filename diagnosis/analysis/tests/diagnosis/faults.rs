//! The diagnosis of simulated jobs: each cause, in each layout and at each depth, with nothing extra.

use lagline_core::Settings;
use lagline_diagnosis::{Cause, Pattern, Verdict};
use serde_json::{Value, json};

use crate::support::{assert_finds_the_truth, diagnose_with, faults, job};

fn layouts() -> [Value; 8] {
    [
        json!({}),
        json!({"overlap": false, "data": 2}),
        json!({"sharding": "fsdp"}),
        json!({"tensor": 2, "data": 2, "ranks_per_host": 2, "skew_ms": 8}),
        json!({"pipeline": 2, "data": 2}),
        json!({"pipeline": 2, "data": 2, "schedule": "interleaved"}),
        json!({"expert": 2}),
        json!({"backend": "gloo"}),
    ]
}

/// With and without what names the groups and the stages.
fn recordings() -> [Value; 2] {
    [json!({}), json!({"omit": ["groups", "sequence", "stages", "hosts"]})]
}

#[tokio::test]
async fn healthy_jobs_have_notes_and_no_finding() {
    let routines = json!({"warmup": 2, "eval_every": 6, "checkpoint_every": 9});
    for (layout, recording) in layouts().into_iter().flat_map(|layout| recordings().map(|kept| (layout.clone(), kept)))
    {
        let report = assert_finds_the_truth(&[layout, recording, routines.clone()]).await;
        assert_eq!(report.verdict, Verdict::Healthy);
        for kind in ["warm_up", "evaluation", "checkpoint"] {
            assert!(report.notes.iter().any(|note| note.kind == kind), "{kind} in {report}");
        }
    }
}

#[tokio::test]
async fn a_slow_rank_is_blamed_in_every_layout_and_not_those_who_wait() {
    for (layout, recording) in layouts().into_iter().flat_map(|layout| recordings().map(|kept| (layout.clone(), kept)))
    {
        assert_finds_the_truth(&[layout.clone(), recording.clone(), faults(&["compute:ranks=1,factor=1.6,from=7"])])
            .await;
        assert_finds_the_truth(&[layout, recording, faults(&["loader:ranks=1,ms=80"])]).await;
    }
}

#[tokio::test]
async fn slow_compute_is_found_when_slight_partial_or_on_half_the_job() {
    for fault in
        ["compute:ranks=2,factor=1.1", "compute:ranks=2,factor=1.5,part=attention", "compute:ranks=2-3,factor=1.3"]
    {
        assert_finds_the_truth(&[faults(&[fault])]).await;
    }
}

#[tokio::test]
async fn slow_transfers_name_the_smallest_group_that_holds_the_fault() {
    let layout = json!({"tensor": 2, "overlap": false});
    for fault in ["group:ranks=5,of=tensor,factor=8", "link:ranks=5,factor=8", "link:ranks=5,factor=8,from=8"] {
        assert_finds_the_truth(&[layout.clone(), faults(&[fault])]).await;
    }
}

#[tokio::test]
async fn a_bad_link_is_told_from_links_that_are_slower_by_design() {
    let across_nodes =
        json!({"tensor": 2, "data": 2, "pipeline": 4, "schedule": "interleaved", "omit": ["hosts"], "steps": 8});
    assert_finds_the_truth(&[across_nodes, faults(&["link:ranks=10,factor=8"])]).await;
}

#[tokio::test]
async fn an_evaluation_is_not_taken_for_the_step() {
    let unmarked = json!({"omit": ["steps"], "steps": 26, "eval_every": 8, "sharding": "fsdp"});
    assert_finds_the_truth(&[unmarked, faults(&["compute:ranks=2,factor=2,from=11"])]).await;
}

#[tokio::test]
async fn rare_stalls_come_with_their_function_and_exact_steps() {
    let report = assert_finds_the_truth(&[faults(&["gc:ranks=3,ms=300,steps=5+11"])]).await;
    let finding = &report.findings[0];
    assert_eq!((finding.pattern, &finding.steps[..]), (Pattern::Intermittent, &[5, 11][..]));
    assert!(finding.names[0].contains("collect") && finding.advice.contains("garbage"), "{report}");
}

#[tokio::test]
async fn a_stall_counts_in_a_step_that_also_has_an_evaluation() {
    let report = assert_finds_the_truth(&[json!({"eval_every": 6}), faults(&["gc:ranks=3,ms=70,steps=5+9"])]).await;
    assert_eq!(report.findings[0].steps, [5, 9]);
    assert!(report.notes.iter().any(|note| note.kind == "evaluation" && note.steps.contains(&5)), "{report}");
}

#[tokio::test]
async fn a_stall_in_two_of_three_steps_is_found() {
    let report = assert_finds_the_truth(&[json!({"steps": 3}), faults(&["gc:ranks=3,ms=300,steps=1+2"])]).await;
    assert_eq!(report.findings[0].last_step, Some(2));
}

#[tokio::test]
async fn a_stall_on_all_stages_is_not_blamed_on_the_one_that_idles() {
    let pipeline = json!({"pipeline": 2, "data": 1, "schedule": "gpipe", "microbatches": 4});
    let report = assert_finds_the_truth(&[pipeline, faults(&["gc:ms=900,steps=9-11"])]).await;
    assert_eq!(report.findings[0].steps, [9, 10, 11]);
    let deep = json!({"pipeline": 4, "data": 2, "backend": "gloo", "schedule": "interleaved", "microbatches": 4});
    assert_finds_the_truth(&[deep, faults(&["compile:ms=900,steps=9"])]).await;
}

#[tokio::test]
async fn a_slow_rank_does_not_hide_uneven_batches() {
    assert_finds_the_truth(&[faults(&["compute:ranks=0-1,factor=2.5,from=6", "sequences:factor=2"])]).await;
}

#[tokio::test]
async fn what_holds_all_ranks_up_names_none() {
    assert_finds_the_truth(&[faults(&["loader:ms=40"])]).await;
    assert_finds_the_truth(&[json!({"pipeline": 2, "data": 2}), faults(&["compile:ms=900,steps=9"])]).await;
}

#[tokio::test]
async fn imbalance_is_not_blamed_on_a_machine() {
    let pipeline = json!({"pipeline": 4, "data": 2});
    for recording in recordings().into_iter().chain([json!({"depth": "phases", "omit": ["stages"]})]) {
        assert_finds_the_truth(&[pipeline.clone(), recording, faults(&["stage:stage=2,factor=1.6"])]).await;
    }
    assert_finds_the_truth(&[faults(&["sequences:factor=2.5"])]).await;
    assert_finds_the_truth(&[json!({"expert": 4}), faults(&["experts:ranks=2,factor=3"])]).await;
}

#[tokio::test]
async fn each_of_several_faults_is_one_finding() {
    let three =
        ["compute:ranks=0,factor=1.4,from=8", "gc:ranks=6,ms=400,steps=4+12", "group:ranks=3,of=tensor,factor=9"];
    assert_finds_the_truth(&[json!({"tensor": 2, "overlap": false}), faults(&three)]).await;
}

#[tokio::test]
async fn shallow_input_says_what_it_can() {
    let onset = faults(&["compute:ranks=2,factor=1.5,from=8"]);
    for (depth, cause, ranks) in
        [("phases", Cause::Compute, 1), ("collectives", Cause::Slowdown, 1), ("steps", Cause::Slowdown, 0)]
    {
        let report = assert_finds_the_truth(&[json!({"depth": depth, "overlap": false}), onset.clone()]).await;
        assert_eq!((report.findings[0].cause, report.findings[0].ranks.len()), (cause, ranks));
    }
    let report = assert_finds_the_truth(&[json!({"omit": ["steps"]}), onset]).await;
    assert!(report.jobs[0].trust[0].contains("inferred"), "{report}");
}

#[tokio::test]
async fn missing_ranks_and_skewed_clocks_lower_the_trust_and_invent_nothing() {
    let partial = json!({"data": 8, "ranks_per_host": 2, "skew_ms": 20, "missing": [5]});
    let report = diagnose_with(&job(&[partial, faults(&["compute:ranks=5,factor=1.5"])]), Settings::default()).await;
    assert_eq!((report.verdict, report.findings.len()), (Verdict::Inconclusive, 0), "{report}");
    let trust = report.jobs[0].trust.join("; ");
    assert!(trust.contains("only 7 of 8 ranks") && trust.contains("skewed"), "{trust}");
}

#[tokio::test]
async fn the_report_is_the_same_for_any_batch_size_and_thread_count() {
    let job = job(&[json!({"pipeline": 2, "data": 2}), faults(&["compute:ranks=1,factor=1.5", "sequences:factor=2"])]);
    let expected = diagnose_with(&job, Settings::default()).await;
    assert_eq!(expected.verdict, Verdict::Problem);
    for (threads, batch_rows) in [(3, 61), (8, 1000)] {
        let mut settings = Settings::default();
        (settings.threads, settings.batch_rows) = (threads, batch_rows);
        assert_eq!(diagnose_with(&job, settings).await, expected);
    }
}

#[tokio::test]
async fn look_alikes_are_not_taken_for_stages_steps_or_uneven_data() {
    // Ranks that begin late as if they were a stage; a checkpoint's barrier for a step; microbatches that always differ.
    for seed in [1761, 2943, 2591] {
        let drawn = serde_json::to_value(lagline_simulator::simulate::Simulate::random(seed)).unwrap();
        assert_finds_the_truth(&[drawn]).await;
    }
}

#[tokio::test]
async fn a_fault_that_began_late_in_a_long_job_is_weighed_over_its_own_steps() {
    let late = json!({"depth": "phases", "steps": 3000, "faults": ["compute:ranks=3,factor=1.6,from=2940"]});
    let report = assert_finds_the_truth(&[late]).await;
    let finding = &report.findings[0];
    assert!(finding.cost < 0.02 && (0.33..0.4).contains(&finding.active_cost), "{report}");
}

#[tokio::test]
async fn a_stall_and_a_slow_loader_on_one_rank_stay_apart() {
    let both = faults(&["gc:ranks=2,ms=900,steps=12+27", "loader:ranks=2,ms=80,from=20"]);
    let report = assert_finds_the_truth(&[json!({"data": 8, "steps": 40, "layers": 4}), both]).await;
    assert!(report.findings.iter().any(|finding| finding.steps == [12, 27]), "{report}");
}
