//! Recognizes a file by its content, after it was renamed, copied or compressed. Inode numbers are reused too soon.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::listing::FileId;
use crate::format::bytes_at;

const WINDOW_BYTES: usize = 1024;

/// The first and the last bytes that were read of a file.
pub(super) struct Fingerprint {
    pub(super) path: PathBuf,
    pub(super) id: FileId,
    /// How many bytes were read.
    pub(super) offset: u64,
    first: Vec<u8>,
    last: Vec<u8>,
}

/// How a file compares with one that was read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Similarity {
    Other,
    /// It starts alike but is too short to tell, like a copy that is being made.
    Short,
    Longer,
    /// It holds nothing that was not read.
    Same,
}

impl Fingerprint {
    pub(super) fn new(path: &Path, id: FileId) -> Self {
        Self { path: path.into(), id, offset: 0, first: Vec::new(), last: Vec::new() }
    }

    pub(super) fn add(&mut self, bytes: &[u8]) {
        self.first.extend(bytes.iter().take(WINDOW_BYTES - self.first.len()));
        self.last.extend_from_slice(&bytes[bytes.len().saturating_sub(WINDOW_BYTES)..]);
        self.last.drain(..self.last.len().saturating_sub(WINDOW_BYTES));
        self.offset += bytes.len() as u64;
    }

    /// Whether rotation could have given its file this name, as in `train.log.1` or `train-2024-05-01.log`.
    pub(super) fn is_related(&self, path: &Path) -> bool {
        let names = self.path.file_stem().zip(path.file_name());
        names.is_some_and(|(stem, name)| name.as_encoded_bytes().starts_with(stem.as_encoded_bytes()))
    }

    /// Whether `file` has what was read.
    pub(super) fn is_in(&self, file: &File) -> bool {
        holds(file, 0, &self.first) && holds(file, self.last_start(), &self.last)
    }

    /// Whether `content` starts with what was read. If so, it is left just after that.
    pub(super) fn is_start_of(&self, content: &mut impl Read) -> bool {
        let mut read = Self::new(&self.path, self.id);
        let (mut start, mut buffer) = (content.take(self.offset), vec![0; 64 << 10]);
        while let Ok(count @ 1..) = start.read(&mut buffer)
            && self.first.starts_with(&read.first)
        {
            read.add(&buffer[..count]);
        }
        (read.offset, &read.first, &read.last) == (self.offset, &self.first, &self.last)
    }

    /// `head` is the start of `file`, as [`head`] gives it.
    pub(super) fn similarity(&self, file: &File, head: &[u8], size: u64) -> Similarity {
        let overlap = size.saturating_sub(self.last_start()).min(self.last.len() as u64) as usize;
        match size {
            _ if !self.first.starts_with(head) && !head.starts_with(&self.first) => Similarity::Other,
            _ if !holds(file, self.last_start(), &self.last[..overlap]) => Similarity::Other,
            _ if size > self.offset => Similarity::Longer,
            // A file that ends among the first bytes may be another rank's, which starts alike.
            _ if size == self.offset || (overlap > 0 && size > WINDOW_BYTES as u64) => Similarity::Same,
            _ => Similarity::Short,
        }
    }

    fn last_start(&self) -> u64 {
        self.offset - self.last.len() as u64
    }
}

pub(super) fn head(file: &File) -> io::Result<Vec<u8>> {
    bytes_at(file, 0, WINDOW_BYTES)
}

fn holds(file: &File, position: u64, bytes: &[u8]) -> bool {
    bytes_at(file, position, bytes.len()).is_ok_and(|found| found == bytes)
}
