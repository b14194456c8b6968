//! Writes the `needs_...!` macros, which have tests reported as ignored where what they need is missing.
//!
//! With `LAGLINE_SKIP_NO_TESTS` set, as in CI, only the tests of `../shared` can be ignored. The others run, and fail.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SKIP_NO_TESTS: &str = "LAGLINE_SKIP_NO_TESTS";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (marker, has_python) = (root.join("../shared/data/README.md"), root.join("scripts/has-python"));
    let folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let has = |program: &str| folders.iter().any(|folder| folder.join(program).is_file());
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    let python = Command::new(&has_python).status().is_ok_and(|status| status.success());
    let mut needs = vec![
        ("python", "Python 3.11 with venv", python),
        ("gdb", "gdb, and Python 3.11 with venv", python && has("gdb")),
        ("root", "curl and root, to start programs as another user", is_root && has("curl")),
        ("s3", "curl, and micromamba or SeaweedFS's weed", has("curl") && (has("micromamba") || has("weed"))),
    ];
    if env::var_os(SKIP_NO_TESTS).is_some() {
        needs.iter_mut().for_each(|(.., is_met)| *is_met = true);
    }

    println!("cargo::rerun-if-env-changed={SKIP_NO_TESTS}");
    // While a file is missing, cargo runs this on every build, so its arrival is noticed.
    let mut watched = vec![&marker, &has_python];
    if needs.iter().any(|(.., is_met)| !is_met) {
        println!("cargo::rerun-if-env-changed=PATH");
        watched.extend(folders.iter().filter(|folder| folder.is_absolute() && folder.is_dir()));
    }
    watched.iter().for_each(|path| println!("cargo::rerun-if-changed={}", path.display()));

    needs.push(("shared", "the real inputs in ../shared", marker.exists()));
    let mut macros = String::new();
    for (name, what, is_met) in needs {
        let ignore = if is_met { String::new() } else { format!("#[ignore = \"needs {what}\"]") };
        writeln!(macros, "/// Wraps test functions that need {what}. Without that, they are reported as ignored.")?;
        writeln!(macros, "#[macro_export]")?;
        writeln!(macros, "macro_rules! needs_{name} {{ ($($test:item)*) => {{ $({ignore} $test)* }}; }}")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("needs.rs"), macros)?)
}
