//! With the feature `wheel`, puts into `OUT_DIR` what the wheel carries beside the engine and the Python modules.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const PROBE: &str = "liblagline_probe.so";
/// They go to the wheel's top, so that a process that never imports torch does not load the package.
const AT_THE_TOP: [(&str, &str); 3] =
    [(".", "lagline.pth"), ("lagline/_boot", "_lagline_imports.py"), ("lagline/_boot", "_lagline_start.py")];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_WHEEL").is_none() {
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for (folder, name) in AT_THE_TOP {
        println!("cargo::rerun-if-changed={folder}/{name}");
        fs::copy(Path::new(folder).join(name), out.join(name))?;
    }
    // Elsewhere the package comes without the probe, and its timers do nothing.
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        fs::copy(build_probe(&out.join("target"))?, out.join(PROBE))?;
    }
    Ok(())
}

/// Cargo cannot depend on a cdylib, so a second one builds it. The first holds the lock on the usual target folder.
fn build_probe(folder: &Path) -> Result<PathBuf, Box<dyn Error>> {
    for input in ["probe", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--package", "lagline-probe", "--target", &target, "--target-dir"])
        .arg(folder)
        .args((profile == "release").then_some("--release"))
        .env("CARGO_BUILD_BUILD_DIR", folder)
        .status()?;
    if !status.success() {
        return Err(format!("building the probe failed: {status}").into());
    }
    Ok(folder.join(target).join(profile).join(PROBE))
}
