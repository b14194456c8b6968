//! What the tests of the lagline crates share: the real inputs in `../shared`, NVIDIA's libraries and an S3 server.

pub mod s3;
#[cfg(unix)]
pub mod stranger;

use std::path::{Path, PathBuf};
use std::process::Command;

include!(concat!(env!("OUT_DIR"), "/needs.rs"));

/// A path inside the repository.
pub fn repository(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(relative)
}

/// A path inside `../shared`, such as `data/traces/dlrm-one-step`. Use it only inside `needs_shared!`.
pub fn shared(relative: &str) -> PathBuf {
    repository("../shared").join(relative)
}

/// A path inside NVIDIA's wheels, such as `cuda_runtime/include`. The first call fetches them. Use it only inside `needs_python!`.
pub fn nvidia(relative: &str) -> PathBuf {
    PathBuf::from(output_of(&mut Command::new(repository("scripts/nvidia-libraries"))).trim()).join(relative)
}

/// The folder with stubs for `libcuda.so.1` and `libcupti.so.12`. The first call compiles them against [`nvidia`]'s headers.
pub fn stubs() -> PathBuf {
    output_of(&mut Command::new(repository("scripts/stubs"))).trim().into()
}

/// Runs the calling test in a process of its own, which finds libraries in `folder`. A driver loads once in a process.
pub fn with_libraries(folder: impl FnOnce() -> PathBuf, test: impl FnOnce()) {
    const IS_CHILD: &str = "LAGLINE_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        return test();
    }
    run_alone(|child| {
        child.env(IS_CHILD, "1").env("LD_LIBRARY_PATH", folder());
    });
}

/// Runs the calling test again, in a process of its own.
fn run_alone(prepare: impl FnOnce(&mut Command)) {
    let (program, thread) = (std::env::current_exe().expect("a test has a path"), std::thread::current());
    let mut child = Command::new(program);
    child.args(["--exact", "--include-ignored", thread.name().expect("a test's thread has its name")]);
    prepare(&mut child);
    let printed = output_of(&mut child);
    assert!(printed.contains(" 1 passed"), "{printed}");
}

/// What a command prints. It has to succeed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    let [printed, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?} ended with {}:\n{printed}{errors}", output.status);
    printed
}
