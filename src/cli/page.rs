//! `--html FILE`

use std::path::{Path, PathBuf};

use super::destination::Destination;
use crate::{Error, Result};

#[derive(Debug, clap::Args)]
pub(super) struct PageFile {
    /// Also write the report with charts, as one file that needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl PageFile {
    pub(super) fn destination(&self) -> Result<Option<Destination>> {
        match self.html.as_deref() {
            Some(path) if path == Path::new("-") => Err(Error::config("--html takes the name of a file")),
            path => path.map(|path| Destination::new(path, "--html", "<html")).transpose(),
        }
    }
}
