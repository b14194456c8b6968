//! Splits a trace into chunks that threads can parse on their own.
//!
//! A chunk is cut where an event seems to begin. That is only a guess, and whoever joins the chunks checks it.

use std::io::{self, ErrorKind, Read};

use lagline_core::Result;

use super::parse::Piece;
use crate::format::{Content, Input, Task};

/// The size of the reads that close in on a damaged place in a compressed stream.
const CAREFUL_READ_BYTES: usize = 16;

pub(super) struct Chunk {
    pub(super) buffer: Vec<u8>,
    length: usize,
    offset: u64,
    is_last: bool,
    /// Whether an event seems to begin at its first byte.
    pub(super) is_aligned: bool,
}

impl Chunk {
    pub(super) fn piece(&self) -> Piece<'_> {
        Piece { bytes: &self.buffer[..self.length], offset: self.offset, is_last: self.is_last }
    }
}

pub(super) struct Chunker<'a> {
    input: &'a Input,
    task: &'a Task,
    /// `None` once it has ended.
    content: Option<Content>,
    chunk_bytes: usize,
    /// The bytes after the last cut, and where in the content they begin.
    tail: Vec<u8>,
    offset: u64,
    /// Where a compressed stream broke off.
    pub(super) broken_at: Option<u64>,
}

impl<'a> Chunker<'a> {
    pub(super) fn new(input: &'a Input, task: &'a Task, chunk_bytes: usize) -> Result<Self> {
        let content = Some(input.text()?);
        Ok(Self { input, task, content, chunk_bytes, tail: Vec::new(), offset: 0, broken_at: None })
    }

    /// The next chunk, in `buffer`.
    pub(super) fn next(&mut self, mut buffer: Vec<u8>) -> Result<Option<Chunk>> {
        let Some(mut content) = self.content.take() else { return Ok(None) };
        self.task.check_running()?;
        let (mut filled, size) = (self.tail.len(), self.tail.len() + self.chunk_bytes);
        if buffer.capacity() < size {
            // Fresh zeroed pages cost nothing until they are used, and a small file uses few.
            buffer = vec![0; size + size / 8];
        }
        buffer.resize(size, 0);
        buffer[..filled].copy_from_slice(&self.tail);
        if let Err(error) = fill(&mut content, &mut buffer, &mut filled, usize::MAX) {
            self.salvage(error, &mut buffer, &mut filled)?;
        }
        self.task.advance(self.input, content.position());

        let is_last = filled < buffer.len() || self.broken_at.is_some();
        let length = if is_last { filled } else { last_event_start(&buffer).unwrap_or(filled) };
        let (offset, is_aligned) = (self.offset, !self.tail.is_empty());
        self.tail.clear();
        self.tail.extend_from_slice(&buffer[length..filled]);
        self.offset += length as u64;
        self.content = (!is_last).then_some(content);
        Ok(Some(Chunk { buffer, length, offset, is_last, is_aligned }))
    }

    /// A read that meets damage in a compressed stream loses what it had decompressed, so that is read again.
    fn salvage(&mut self, error: io::Error, buffer: &mut [u8], filled: &mut usize) -> Result<()> {
        if self.input.damage(error)?.kind() != ErrorKind::UnexpectedEof {
            let mut content = self.input.text()?;
            let known = io::copy(&mut content.by_ref().take(self.offset + *filled as u64), &mut io::sink());
            // This is expected to end in the same error.
            let _ = known.and_then(|_| fill(&mut content, buffer, filled, CAREFUL_READ_BYTES));
        }
        self.broken_at = Some(self.offset + *filled as u64);
        Ok(())
    }
}

fn fill(content: &mut Content, buffer: &mut [u8], filled: &mut usize, read_bytes: usize) -> io::Result<()> {
    while *filled < buffer.len() {
        let end = buffer.len().min(filled.saturating_add(read_bytes));
        match content.read(&mut buffer[*filled..end]) {
            Ok(0) => break,
            Ok(count) => *filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The last `{` after a `}` and a comma.
fn last_event_start(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr_iter(b'{', bytes).find(|at| {
        bytes[..*at].trim_ascii_end().strip_suffix(b",").is_some_and(|before| before.trim_ascii_end().ends_with(b"}"))
    })
}
