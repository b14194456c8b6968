//! `lagline compare`

use lagline_testing::{needs_shared, repository, shared};
use serde_json::{Value, json};

use crate::command::{Folder, trace};

fn compare(folder: &Folder, arguments: &[&str]) -> Value {
    serde_json::from_str(&folder.run(&[&["compare", "--format", "json"], arguments].concat()).success()).unwrap()
}

/// A table of 12 steps of about `ms`.
fn steps(job: &str, ms: usize) -> String {
    (0..12).map(|step| format!("{job},{step},{ms}.{}\n", step % 3)).collect()
}

#[test]
fn a_store_equals_its_traces_on_any_number_of_threads() {
    let (folder, traces) = (Folder::new(), repository("examples/gloo-job/traces"));
    let traces = traces.to_str().unwrap();
    folder.run(&["ingest", traces, "--store", "store"]).success();
    let same = compare(&folder, &[traces, traces]);
    assert_eq!((&same["format_version"], &same["step"]["verdict"]), (&json!(1), &json!("within_noise")));
    assert!(same["changes"].as_array().unwrap().iter().all(|row| row["change_ns"] == 0.0));
    assert_eq!(compare(&folder, &[traces, "store", "--threads", "1", "--batch-rows", "100"]), same);
}

#[test]
fn the_longest_job_is_compared_unless_one_is_named() {
    let folder = Folder::new();
    folder.write("runs.csv", format!("job,step,duration_ms\n{}{}b,12,120\n", steps("a", 100), steps("b", 120)));
    let default = compare(&folder, &["runs.csv", "runs.csv"]);
    assert_eq!((&default["before"]["job"], &default["before"]["other_jobs"]), (&json!("b"), &json!(["a"])));

    let text = folder.run(&["compare", "runs.csv", "--before-job", "a", "runs.csv"]).success();
    assert!(text.starts_with("SLOWER: a step takes 20.0 ms more"), "{text}");
    folder.run(&["compare", "runs.csv", "runs.csv", "--after-job", "c"]).assert_refused(&[
        "AFTER",
        "`c`",
        "`a` and `b`",
    ]);
}

#[test]
fn a_table_of_names_and_durations_is_compared_by_name() {
    let folder = Folder::new();
    let table = |rounds: usize, load: usize| {
        let rows = (0..rounds).map(|round| format!("parse,5.{0}\nsort,{load}.{0}\n", round % 2));
        format!("name,duration_ms\n{}", rows.collect::<String>())
    };
    folder.write("before.csv", table(10, 20));
    let output = folder.run_with_input(&["compare", "before.csv", "-", "--format", "json"], &table(30, 10)).success();
    let rows = &serde_json::from_str::<Value>(&output).unwrap()["changes"];
    assert_eq!([&rows[0]["name"], &rows[0]["verdict"], &rows[1]["verdict"]], ["sort", "faster", "within_noise"]);
}

#[test]
fn names_are_shortened_and_escaped_in_text_only() {
    let folder = Folder::new();
    let long =
        format!("void at::native::elementwise_kernel<128, at::native::MulFunctor<float>>({})", "int, ".repeat(40));
    folder.write("a.json", trace(0, &[(&long, 10), ("red\u{1b}[31m", 5)]));
    let text = folder.run(&["compare", "a.json", "a.json"]).success();
    assert!(text.contains(" elementwise_kernel<MulFunctor float>\n") && !text.contains('\u{1b}'), "{text}");
    let rows = &compare(&folder, &["a.json", "a.json"])["changes"];
    assert_eq!([&rows[0]["name"], &rows[1]["name"]], ["red\u{1b}[31m", &long]);
}

#[test]
fn input_flags_apply_to_both_sides() {
    let folder = Folder::with_traces();
    let comparison = compare(&folder, &["traces/a.json", "traces/b.json", "--comm-kernel", "relu"]);
    assert_eq!([&comparison["changes"][1]["name"], &comparison["changes"][1]["group"]], ["relu", "communication"]);
}

#[test]
fn ranks_and_steps_that_were_not_recorded_are_not_counted() {
    let folder = Folder::with_traces();
    folder.write("steps.csv", format!("job,step,duration_ms\n{}", steps("a", 100)));
    let text = folder.run(&["compare", "traces/a.json", "steps.csv"]).success();
    assert!(text.contains("Before 1 rank, steps not marked"), "{text}");
    assert!(text.contains("After  ranks not recorded, 12 steps"), "{text}");
    assert!(!folder.run(&["compare", "traces", "steps.csv"]).success().contains("differ in ranks"));
}

#[test]
fn what_cannot_be_compared_is_explained() {
    let folder = Folder::with_traces();
    folder.write("steps.csv", format!("job,step,duration_ms\n{}", steps("a", 100)));
    assert!(folder.run(&["compare", "traces", "steps.csv"]).success().starts_with("NOTHING IN COMMON"));
    folder.run(&["compare", "traces"]).assert_refused(&["two paths", "not 1"]);
    folder.run(&["compare", "traces", "traces", "traces"]).assert_refused(&["not 3", "glob"]);
    folder.run(&["compare", "traces", "traces", "--follow"]).assert_refused(&["cannot --follow"]);
    folder.run(&["compare", "-", "-"]).assert_refused(&["standard input"]);
    folder.run(&["compare", "traces", "absent.json"]).assert_refused(&["absent.json"]);
}

needs_shared! {
    /// Both captures last 300 ms. The second has less kernel time only because fewer repeats fit in it.
    #[test]
    fn the_nsight_pair_has_the_same_kernels_and_slower_launches() {
        let [before, after] = ["before", "after"].map(|side| shared(&format!("data/nsight/{side}.sqlite")));
        let comparison = compare(&Folder::new(), &[before.to_str().unwrap(), after.to_str().unwrap()]);
        assert!(comparison["unit"] == "repeat" && comparison["step"]["ratio"].as_f64().unwrap() > 1.1);
        let launch = comparison["changes"].as_array().unwrap().iter().find(|row| row["name"] == "cudaLaunchKernel");
        assert_eq!([&launch.unwrap()["verdict"], &launch.unwrap()["driver"]], ["slower", "duration"]);
        assert_eq!([&comparison["totals"][0]["group"], &comparison["totals"][0]["verdict"]], ["work", "within_noise"]);
        let kernels = |side: &str, measure: &str| -> f64 {
            let rows = ["changes", "appeared", "vanished"].iter().flat_map(|list| comparison[list].as_array().unwrap());
            let kernels = rows.filter(|row| row["clock"] == "device" && row["kind"] != "memory" && row["kind"] != "phase");
            kernels.map(|row| row[side][measure].as_f64().unwrap()).sum()
        };
        assert_eq!([kernels("before", "calls"), kernels("before", "total_ns")], [4010.0, 535_200_650.0]);
        assert_eq!([kernels("after", "calls"), kernels("after", "total_ns")], [3587.0, 488_835_406.0]);
    }
}
