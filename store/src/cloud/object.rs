//! Reading one object: from start to end, or by ranges.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{BLOCK_BYTES, BLOCKS_AT_ONCE, Bucket, Pending, Place, Stat, failure};

/// Many readers want no more than this.
const FIRST_BLOCK_BYTES: u64 = 64 << 10;
/// Ranges with less between them are fetched as one.
const GAP_BYTES: u64 = 4 << 10;

/// An object as it was when it was found. Reading it is an error once it has changed.
#[derive(Clone, Debug)]
pub struct Object {
    bucket: Arc<dyn Bucket>,
    /// Where to look for it, in turn.
    keys: Arc<[String]>,
    size: u64,
    tag: Option<String>,
}

impl Object {
    /// The object that was found at `place`.
    pub fn new(place: &Place, stat: &Stat) -> Self {
        Self { bucket: place.bucket.clone(), keys: [place.key.clone()].into(), size: stat.size, tag: stat.tag.clone() }
    }

    /// An object that never changes, but may move along `keys` while it is read.
    pub(crate) fn moving(bucket: Arc<dyn Bucket>, keys: Vec<String>, size: u64) -> Self {
        Self { bucket, keys: keys.into(), size, tag: None }
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fetches a range, as far as it lies in the object.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.start(range)()
    }

    /// Its content from the start.
    pub fn reader(&self) -> ObjectReader {
        ObjectReader { object: self.clone(), block: Bytes::new(), ahead: VecDeque::new(), requested: 0 }
    }

    /// A temporary file that has these ranges in their places, and holes between them.
    pub fn sparse_copy(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> io::Result<File> {
        let mut blocks = self.blocks(ranges.into_iter().collect()).into_iter();
        let (mut file, mut pending) = (tempfile::tempfile()?, VecDeque::new());
        loop {
            let next = blocks.by_ref().take(BLOCKS_AT_ONCE - pending.len());
            pending.extend(next.map(|block| (block.start, self.start(block))));
            let Some((offset, bytes)) = pending.pop_front() else { return Ok(file) };
            file.seek(SeekFrom::Start(offset))?;
            file.write_all(&bytes()?)?;
        }
    }

    /// The requests that cover `ranges`.
    fn blocks(&self, mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, joined| {
            let is_near = next.start <= joined.end.saturating_add(GAP_BYTES);
            if is_near {
                joined.end = joined.end.max(next.end);
            }
            is_near
        });
        let split = |range: Range<u64>| {
            let end = range.end.min(self.size);
            (range.start..end).step_by(BLOCK_BYTES as usize).map(move |start| start..end.min(start + BLOCK_BYTES))
        };
        ranges.into_iter().flat_map(split).collect()
    }

    fn start(&self, range: Range<u64>) -> Pending<Bytes> {
        let (object, range) = (self.clone(), range.start..range.end.min(self.size));
        if range.is_empty() {
            return Box::new(|| Ok(Bytes::new()));
        }
        let first = self.bucket.get(&self.keys[0], Some(range.clone()), self.tag.as_deref());
        Box::new(move || {
            let mut outcome = first();
            for key in &object.keys[1..] {
                if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                    outcome = object.bucket.get(key, Some(range.clone()), None)();
                }
            }
            let whole = Some(outcome?).filter(|bytes| bytes.len() as u64 == range.end - range.start);
            whole.ok_or_else(|| failure(ErrorKind::Other, "it changed while it was being read"))
        })
    }
}

/// Reads an object in blocks that grow, and fetches ahead once it is past the first.
pub struct ObjectReader {
    object: Object,
    block: Bytes,
    ahead: VecDeque<(u64, Pending<Bytes>)>,
    /// Where the last request ends.
    requested: u64,
}

impl ObjectReader {
    fn next_block(&mut self) -> io::Result<Bytes> {
        let wanted = if self.requested == 0 { 1 } else { BLOCKS_AT_ONCE / 2 };
        while self.ahead.len() < wanted && self.requested < self.object.size {
            let start = self.requested;
            self.requested += start.saturating_mul(3).clamp(FIRST_BLOCK_BYTES, BLOCK_BYTES);
            self.ahead.push_back((start, self.object.start(start..self.requested)));
        }
        let Some((start, block)) = self.ahead.pop_front() else { return Ok(Bytes::new()) };
        // Whoever reads on after an error must not skip the block.
        block().inspect_err(|_| (self.requested, self.ahead) = (start, VecDeque::new()))
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.is_empty() && !buffer.is_empty() {
            self.block = self.next_block()?;
        }
        let part = self.block.split_to(buffer.len().min(self.block.len()));
        buffer[..part.len()].copy_from_slice(&part);
        Ok(part.len())
    }
}
