//! The published results of the ARGUS method.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::{filter_record_batch, kernels::cmp::eq};
use arrow::csv::{ReaderBuilder, reader::Format};
use lagline_operators::{ChangePoint, Jitter, Kde, W1, W1Matrix, Zscore};
use lagline_testing::{needs_shared, shared};
use serde_json::Value;

use crate::support::{assert_near, by_rank, flagged, numbers, run, series, whole};

fn published(file: &str, pointer: &str) -> Value {
    let all: Value = serde_json::from_reader(File::open(shared("reference").join(file)).unwrap()).unwrap();
    all.pointer(pointer).unwrap().clone()
}

fn figures(pointer: &str) -> Vec<f64> {
    serde_json::from_value(published("four-cases.json", pointer)).unwrap()
}

fn pluck(objects: &Value, key: &str) -> Vec<f64> {
    objects.as_array().unwrap().iter().map(|object| object[key].as_f64().unwrap()).collect()
}

fn one_a_rank(pointer: &str) -> RecordBatch {
    by_rank(&figures(pointer).into_iter().map(|mean| [mean]).collect::<Vec<_>>())
}

/// The events of one name in a case's table.
fn events(case: u8, name: &str) -> RecordBatch {
    let open = || File::open(shared(&format!("reference/cases/case{case}.csv"))).unwrap();
    let (schema, _) = Format::default().with_header(true).infer_schema(open(), None).unwrap();
    let reader = ReaderBuilder::new(Arc::new(schema)).with_header(true).with_batch_size(1 << 16);
    let all = reader.build(open()).unwrap().next().unwrap().unwrap();
    let named = filter_record_batch(&all, &eq(&all["name"], &StringArray::new_scalar(name)).unwrap()).unwrap();
    assert!(named.num_rows() > 0);
    named
}

needs_shared! {
    #[test]
    fn kde_gives_the_published_clusters() {
        let durations: Vec<f64> = serde_json::from_value(published("kde-w1.json", "/kde_demo/durations_ms")).unwrap();
        let expected = published("kde-w1.json", "/kde_demo/clusters");
        let clusters = run(Kde::default(), &series(&durations));
        assert_eq!(whole(&clusters, "count"), [114, 6]);
        for (column, key) in [("p50", "p50_ms"), ("p99", "p99_ms"), ("log_lo", "log_lo"), ("log_hi", "log_hi")] {
            assert_near(&numbers(&clusters, column), &pluck(&expected, key), 1e-12);
        }
    }

    #[test]
    fn only_case_1_has_a_change_point() {
        let from_table = |case| run(ChangePoint::default().value("duration_ms"), &events(case, "step"));
        let from_figures = |pointer| run(ChangePoint::default(), &series(&figures(pointer)));
        for (shifts, tolerance) in [(from_figures("/case1/iter_ms"), 1e-14), (from_table(1), 1e-7)] {
            assert_eq!(whole(&shifts, "onset"), [15]);
            assert_near(&numbers(&shifts, "ratio"), &[15.935058563370104], tolerance);
            for (column, key) in [("mean_before", "mu_left"), ("mean_after", "mu_right")] {
                let expected = published("four-cases.json", "/case1/l1_change_point")[key].as_f64().unwrap();
                assert_near(&numbers(&shifts, column), &[expected], tolerance);
            }
        }
        let others = ["/case2/iter_ms", "/case4/wall_ms"].map(from_figures).into_iter().chain([2, 3, 4].map(from_table));
        assert_eq!(others.map(|shifts| shifts.num_rows()).collect::<Vec<_>>(), [0; 5]);
    }

    #[test]
    fn jitter_finds_the_stalls_of_case_4_and_none_in_case_2() {
        let expected = published("four-cases.json", "/case4/l1_jitter_hits");
        let from_figures = run(Jitter::default(), &series(&figures("/case4/wall_ms")));
        let from_table = run(Jitter::default().value("duration_ms"), &events(4, "step"));
        for (runs, tolerance) in [(from_figures, 1e-14), (from_table, 1e-6)] {
            assert_eq!(whole(&runs, "window_start"), Vec::from_iter((7..=12).chain(22..=27)));
            assert_eq!(numbers(&runs, "window_end"), pluck(&expected, "end"));
            assert_near(&numbers(&runs, "ratio"), &pluck(&expected, "ratio"), tolerance);
        }
        assert_eq!(run(Jitter::default(), &series(&figures("/case2/iter_ms"))).num_rows(), 0);
    }

    #[test]
    fn zscore_gives_the_published_z_and_cv() {
        for (means, z, cv) in [
            ("/case1/l2/self_attention_means_ms", "/case1/l2/self_attention_z", "/case1/l2/self_attention_cv"),
            ("/case1/l2/mlp_means_ms", "/case1/l2/mlp_z", "/case1/l2/mlp_cv"),
            ("/case3/backward_compute_means_ms", "/case3/semantics_bwd/z", "/case3/semantics_bwd/cv"),
            ("/case3/fwd_bwd_total_means_ms", "/case3/l1_l2_on_totals/z", "/case3/l1_l2_on_totals/cv"),
        ] {
            let scores = run(Zscore::default(), &one_a_rank(means));
            assert_near(&numbers(&scores, "z"), &figures(z), 1e-9);
            assert_near(&numbers(&scores, "cv")[..1], &[published("four-cases.json", cv).as_f64().unwrap()], 1e-9);
        }
    }

    #[test]
    fn the_figures_flag_the_faulty_ranks() {
        for (pointer, expected) in [
            ("/case1/l2/self_attention_means_ms", &[5][..]),
            ("/case1/l2/mlp_means_ms", &[5]),
            ("/case2/l3_p50_ms/AllReduce", &[4, 5, 6, 7]),
            ("/case2/l3_p50_ms/AllGather", &[4, 5, 6, 7]),
            ("/case2/l3_p50_ms/ReduceScatter", &[4, 5, 6, 7]),
            ("/case3/backward_compute_means_ms", &[3]),
            ("/case3/fwd_bwd_total_means_ms", &[]),
        ] {
            assert_eq!(flagged(&run(Zscore::default(), &one_a_rank(pointer))), expected, "{pointer}");
            assert_eq!(flagged(&run(W1::default(), &one_a_rank(pointer))), expected, "{pointer}");
        }
    }

    #[test]
    fn the_tables_flag_the_faulty_ranks() {
        for (case, names, expected) in [
            (1, &["self_attention", "mlp"][..], &[5][..]),
            (2, &["AllReduce", "AllGather", "ReduceScatter"], &[4, 5, 6, 7]),
            (3, &["backward"], &[3]),
            (1, &["step"], &[]),
            (2, &["step"], &[]),
            (3, &["step", "forward"], &[]),
        ] {
            for name in names {
                let events = events(case, name);
                let clusters = run(Kde::default().value("duration_ms").group_by(["rank"]), &events);
                assert_eq!(flagged(&run(Zscore::default().value("duration_ms"), &events)), expected, "{name}");
                assert_eq!(flagged(&run(W1::default().value("duration_ms"), &events)), expected, "{name}");
                assert_eq!(flagged(&run(W1::default(), &clusters)), expected, "{name}");
            }
        }
    }

    #[test]
    fn the_two_groups_of_case_2_are_as_far_apart_as_published() {
        let distances = numbers(&run(W1Matrix::default().value("duration_ms"), &events(2, "AllReduce")), "distance");
        for fast in 0..4 {
            let expected = figures(&format!("/case2/w1_allreduce_matrix/{fast}"));
            assert_near(&distances[fast * 8..][4..8], &expected[4..], 0.01);
        }
    }
}
