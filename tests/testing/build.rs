//! Finds out whether the real inputs, a server and root's rights are there, so that tests can be reported as skipped.

use std::path::Path;
use std::process::Command;

fn main() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    let marker = shared.join("data/README.md");
    println!("cargo::rustc-check-cfg=cfg(has_shared)");
    // While the file is missing, cargo runs this on every build, so its arrival is noticed.
    println!("cargo::rerun-if-changed={}", marker.display());
    if marker.exists() {
        println!("cargo::rustc-cfg=has_shared");
    }

    println!("cargo::rustc-check-cfg=cfg(is_root)");
    if is_installed("curl") && Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n") {
        println!("cargo::rustc-cfg=is_root");
    }

    println!("cargo::rustc-check-cfg=cfg(has_s3)");
    if is_installed("curl") && (is_installed("micromamba") || is_installed("weed")) {
        println!("cargo::rustc-cfg=has_s3");
    } else {
        println!("cargo::rerun-if-env-changed=PATH");
    }
}

fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}
