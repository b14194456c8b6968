//! The operator gives one answer in Rust, from a pipeline file and from SQL.

use std::process::Command;

#[test]
fn all_three_ways_find_the_stalls_of_rank_1() {
    let query = "SELECT * FROM stalls(events, budget_ms => 120, group_by => ['rank'])";
    let ways: [(&str, &[&str]); 3] = [
        (env!("CARGO_BIN_EXE_stalls-pipeline"), &[]),
        (env!("CARGO_BIN_EXE_example-plugin"), &["run", "pipeline.toml"]),
        (env!("CARGO_BIN_EXE_example-plugin"), &["sql", query, "steps.csv", "--format", "csv"]),
    ];
    for (program, arguments) in ways {
        let output = Command::new(program).args(arguments).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "rank,stalls,lost_ms\n0,0,0.0\n1,2,350.0\n", "{output:?}");
    }
}
