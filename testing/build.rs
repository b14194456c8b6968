//! Finds out whether the real inputs are there, so that tests which need them can be reported as skipped.

use std::path::Path;

fn main() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    let marker = shared.join("data/README.md");
    println!("cargo::rustc-check-cfg=cfg(has_shared)");
    // While the file is missing, cargo runs this on every build, so its arrival is noticed.
    println!("cargo::rerun-if-changed={}", marker.display());
    if marker.exists() {
        println!("cargo::rustc-cfg=has_shared");
    }
}
