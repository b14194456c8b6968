//! `--html FILE`

use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result};

#[derive(Debug, clap::Args)]
pub(super) struct PageFile {
    /// Also write the report with charts, as one file that needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// A page's file, which appears whole or not at all.
pub(super) struct Unwritten(PathBuf);

impl PageFile {
    /// Refuses a place that cannot be written now, and not after the inputs have been read.
    pub(super) fn open(&self, inputs: &[PathBuf]) -> Result<Option<Unwritten>> {
        let Some(path) = &self.html else { return Ok(None) };
        if path == Path::new("-") || path.is_dir() {
            return Err(Error::input(path, "--html takes the name of a file"));
        }
        // `--html traces/*.json` would take the first trace for the page.
        let is_input = |own| inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == own));
        let is_page = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end == "htm");
        let has_content = path.metadata().is_ok_and(|file| file.len() > 0);
        if path.canonicalize().is_ok_and(is_input) || (has_content && !is_page) {
            return Err(Error::input(path, "--html would overwrite it; name a new file, or one that ends in .html"));
        }
        draft_of(path).map(|_| Some(Unwritten(path.clone())))
    }
}

impl Unwritten {
    pub(super) fn finish(self, html: &str) -> Result<()> {
        // A pipe or a device is written to, and not replaced.
        if self.0.metadata().is_ok_and(|file| !file.is_file()) {
            return std::fs::write(&self.0, html).map_err(|cause| Error::io(&self.0, cause));
        }
        let mut draft = draft_of(&self.0)?;
        let written = draft.write_all(html.as_bytes()).and_then(|()| Ok(draft.persist(&self.0).map(drop)?));
        written.map_err(|cause| Error::io(&self.0, cause))
    }
}

fn draft_of(path: &Path) -> Result<NamedTempFile> {
    let mut draft = tempfile::Builder::new();
    // As for any new file: the page is for others to read.
    #[cfg(unix)]
    draft.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The library's own error would name the draft.
    draft.tempfile_in(folder).map_err(|cause| Error::io(path, cause.kind().into()))
}
