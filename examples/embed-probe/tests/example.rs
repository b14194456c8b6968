//! Runs the example on the program that plays NCCL in the probe's tests.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use lagline_testing::{output_of, repository};

#[test]
fn a_collective_is_printed_with_its_time_on_the_device() {
    let (folder, plugin) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let (nccl, plugin) = (folder.path().join("nccl"), plugin.with_file_name("liblagline_probe.so"));
    output_of(
        Command::new("cc")
            .arg("-o")
            .arg(&nccl)
            .arg(repository("probe/tests/nccl/scripted.c"))
            .args(["-pthread", "-ldl"]),
    );

    let mut example = Command::new(env!("CARGO_BIN_EXE_example-embed-probe"));
    example.args([&plugin, &nccl, &plugin]).arg("5").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut example = example.spawn().unwrap();
    let (mut commands, mut lines) =
        (example.stdin.take().unwrap(), BufReader::new(example.stdout.take().unwrap()).lines());
    let mut ask = |command: String| writeln!(commands, "{command}").and_then(|()| lines.next().unwrap()).unwrap();
    let world = ask("init 171 4 3 world".into());
    let operation = ask(format!("collective {world} AllReduce ncclFloat32 256 1"));
    let channel = ask(format!("channel {operation} 1000000"));
    let answer = ask(format!("end {channel} 1250000"));
    drop(commands);

    let printed = Vec::from_iter(lines.map(Result::unwrap).chain([answer]));
    assert!(printed.contains(&"rank 3: nccl:all_reduce #1, 1024 bytes in 250 µs".into()), "{printed:?}");
    assert!(example.wait().unwrap().success());
}
