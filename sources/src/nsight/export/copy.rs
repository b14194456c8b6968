//! Copies an input to a file, if SQLite cannot open it in place.

use std::fs::File;
use std::io::{self, Read};

use lagline_core::{Error, Result};
use tempfile::NamedTempFile;

use crate::format::Input;
use crate::nsight::SQLITE_MAGIC;

/// Compressed or piped content has no path. And SQLite would fill a page that is cut with zeros, and read them as
/// values.
pub(super) fn if_needed(input: &Input) -> Result<Option<NamedTempFile>> {
    let page_bytes = match input.head()?.get(SQLITE_MAGIC.len()..) {
        Some([0, 1, ..]) => 1 << 16,
        Some([high @ 1..=255, 0, ..]) => u64::from(*high) << 8,
        _ => 1,
    };
    if is_plain_file(input) && input.size().is_multiple_of(page_bytes) {
        return Ok(None);
    }
    let in_folder = |error| Error::io(std::env::temp_dir(), error);
    let mut copy = NamedTempFile::new().map_err(in_folder)?;
    // Compression that breaks off only leaves a cut database.
    if let Err(error) = io::copy(&mut input.content()?, copy.as_file_mut()) {
        input.damage(error)?;
    }
    let file = copy.as_file();
    file.metadata().and_then(|metadata| file.set_len(metadata.len() / page_bytes * page_bytes)).map_err(in_folder)?;
    Ok(Some(copy))
}

fn is_plain_file(input: &Input) -> bool {
    let mut magic = [0; SQLITE_MAGIC.len()];
    input.path().metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == input.size())
        && File::open(input.path()).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == SQLITE_MAGIC
}
