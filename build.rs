//! Lists the Python package's files, which `lagline record` carries with it.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("python");
    let mut files = python_files(&root.join("lagline"))?;
    files.sort();
    let mut list = String::new();
    for path in files {
        writeln!(list, "({:?}, include_str!({path:?})),", path.strip_prefix(&root)?)?;
    }
    println!("cargo::rerun-if-changed=python/lagline");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("python_package.rs"), format!("&[{list}]"))?)
}

fn python_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => files.extend(python_files(&path)?),
            path if path.extension().is_some_and(|extension| extension == "py") => files.push(path),
            _ => {}
        }
    }
    Ok(files)
}
