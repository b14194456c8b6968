//! A temporary file for what does not fit in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use lagline_core::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The file is made when it is first needed. It has no name, so not even a kill leaves it behind.
#[derive(Default)]
pub struct Spill(Option<File>);

impl Spill {
    /// Returns where the bytes are.
    pub fn put(&mut self, bytes: &[u8]) -> Result<Range<u64>> {
        self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(bytes).map(|()| start..start + bytes.len() as u64)
        })
    }

    /// The bytes that were put at `place`.
    pub fn get(&mut self, place: &Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        self.with_file(|file| file.seek(SeekFrom::Start(place.start)).and_then(|_| file.read_exact(&mut bytes)))?;
        Ok(bytes)
    }

    fn with_file<T>(&mut self, work: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let outcome = match &mut self.0 {
            Some(file) => work(file),
            none => tempfile::tempfile().and_then(|file| work(none.insert(file))),
        };
        let explain =
            |cause| format!("a large job needs room for a temporary file; TMPDIR names another place: {cause}");
        outcome.map_err(|cause| Error::input(std::env::temp_dir(), explain(cause)))
    }
}

/// Appends `item` to `bytes`.
pub fn encode(item: &impl Serialize, bytes: &mut Vec<u8>) -> Result<()> {
    *bytes = postcard::to_extend(item, std::mem::take(bytes)).map_err(damaged)?;
    Ok(())
}

/// Visits the items that were encoded one after another.
pub fn decode<T: DeserializeOwned>(mut bytes: &[u8], mut visit: impl FnMut(T)) -> Result<()> {
    while !bytes.is_empty() {
        let item;
        (item, bytes) = postcard::take_from_bytes(bytes).map_err(damaged)?;
        visit(item);
    }
    Ok(())
}

fn damaged(cause: postcard::Error) -> Error {
    Error::other(format!("a temporary file is damaged: {cause}"))
}
