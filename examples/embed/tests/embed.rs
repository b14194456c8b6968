//! Runs the example.

#[test]
fn the_slow_server_is_paged_and_queried_in_the_minute_it_slows() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_example-embed")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let lines: Vec<&str> = text.lines().filter(|line| line.contains("minute") || line.contains("web-")).collect();
    let expected = [
        "minute 0: slow servers []",
        "| web-1  | 60       | 22.0     |",
        "minute 1: slow servers [\"web-3\"]",
        "| web-3  | 120      | 52.0     |",
    ];
    assert_eq!(lines, expected);
}
