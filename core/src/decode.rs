//! Turns a file's bytes into UTF-8 text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, Result};

/// What to tell a user whose text cannot be decoded.
pub const NOT_TEXT: &str = "it is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8";

/// `bytes` without a byte-order mark, and as UTF-8 if the mark is that of UTF-16. All else passes unchanged.
pub fn utf8(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// The same for bytes in memory, with U+FFFD for those that are not valid.
pub fn lossy(bytes: &[u8]) -> String {
    let mut text = Vec::with_capacity(bytes.len());
    utf8(bytes).read_to_end(&mut text).expect("memory can be read");
    String::from_utf8(text).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

/// A whole text file of at most `max_bytes`. `kind` is what an error calls it, such as "a host file".
pub fn read_file(path: &Path, kind: &str, max_bytes: usize) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::io(path, error))? > max_bytes {
        return Err(Error::input(path, format!("{kind} may have {} MiB at most", max_bytes >> 20)));
    }
    Some(lossy(&bytes)).filter(|text| !text.contains(['\0', '\u{fffd}'])).ok_or_else(|| Error::input(path, NOT_TEXT))
}
