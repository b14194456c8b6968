//! Runs the example.

#[test]
fn the_slowed_rank_of_the_recording_waits_least() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_example-store-sql")).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let ranks: Vec<&str> = text.lines().filter_map(|line| line.split(',').next()).collect();
    assert_eq!(ranks.len(), 5, "{output:?}");
    assert_eq!(ranks[..2], ["rank", "2"]);
}
