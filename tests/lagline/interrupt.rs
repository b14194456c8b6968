//! Ctrl-C. Each command is held up by its own output, which the test has not yet read.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command};

use crate::command::{Folder, trace};

const KERNELS: usize = 50_000;

fn interrupt(child: &Child) {
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
}

fn first_line(stream: &mut Option<impl Read>) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, stream.as_mut().unwrap()).read_line(&mut line).unwrap();
    line
}

/// A pipeline that has begun to print, and has taken note of one Ctrl-C. One batch is more than a pipe holds.
fn stopping_pipeline(folder: &Folder) -> Child {
    folder.write("a.json", trace(0, &vec![("gemm", 1); KERNELS]));
    folder.write(
        "p.toml",
        "sources.a = {type = 'files', paths = 'a.json'}\nsinks.b = {type = 'json', inputs = 'a', path = '-'}",
    );
    let mut child =
        folder.command(&["run", "p.toml", "--batch-rows", "1000", "--memory-limit", "1MB"]).spawn().unwrap();
    first_line(&mut child.stdout);
    interrupt(&child);
    assert!(first_line(&mut child.stderr).starts_with("stopping"));
    child
}

#[test]
fn a_pipeline_drains() {
    let folder = Folder::new();
    let output = stopping_pipeline(&folder).wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    assert!(String::from_utf8(output.stderr).unwrap().starts_with("warning: interrupted"));
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    assert!((999..KERNELS / 2).contains(&rows.map(Result::unwrap).count()));
}

#[test]
fn a_second_one_aborts() {
    let folder = Folder::new();
    let mut child = stopping_pipeline(&folder);
    interrupt(&child);
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn the_shell_cancels_the_query_and_goes_on() {
    let folder = Folder::new();
    let mut child = folder.command(&["shell", "--format", "csv"]).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"SELECT * FROM range(1000000000000);\nSELECT 'next' AS a;\n").unwrap();
    first_line(&mut child.stdout);
    interrupt(&child);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.stderr, b"cancelled\n");
    assert!(output.stdout.ends_with(b"\na\nnext\n"));
}
