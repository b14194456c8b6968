//! Keeps what surveys have parsed until it is read.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lagline_core::{Error, Result, Settings, lock};

const BUDGET_BYTES: usize = 128 << 20;

/// Some integers in a [`SpillBuffer`].
pub struct Block(Place);

enum Place {
    Held(Box<[i64]>),
    Spilled { offset: u64, length: usize },
}

/// Holds blocks of integers in memory up to a budget, and the rest in a temporary file.
pub struct SpillBuffer {
    free_bytes: AtomicUsize,
    spill: Mutex<Option<File>>,
}

impl SpillBuffer {
    pub(crate) fn new(settings: &Settings) -> Self {
        let budget = settings.memory_limit.map_or(BUDGET_BYTES, |limit| BUDGET_BYTES.min(limit / 4));
        Self { free_bytes: budget.into(), spill: Mutex::default() }
    }

    /// Stores a copy of `words`.
    pub fn put(&self, words: &[i64]) -> Result<Block> {
        if self.free_bytes.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(size_of_val(words))).is_ok() {
            return Ok(Block(Place::Held(words.into())));
        }
        self.put_on_disk(words)
    }

    pub(crate) fn put_on_disk(&self, words: &[i64]) -> Result<Block> {
        self.with_spill(|file| {
            let offset = file.seek(SeekFrom::End(0))?;
            file.write_all(bytemuck::cast_slice(words))?;
            Ok(Block(Place::Spilled { offset, length: words.len() }))
        })
    }

    /// The words of a block that this buffer made.
    pub fn get<'a>(&self, block: &'a Block) -> Result<Cow<'a, [i64]>> {
        match &block.0 {
            Place::Held(words) => Ok(Cow::Borrowed(words)),
            Place::Spilled { offset, length } => self.with_spill(|file| {
                let mut words = vec![0_i64; *length];
                file.seek(SeekFrom::Start(*offset))?;
                file.read_exact(bytemuck::cast_slice_mut(&mut words))?;
                Ok(Cow::Owned(words))
            }),
        }
    }

    fn with_spill<T>(&self, work: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let outcome = match &mut *lock(&self.spill) {
            Some(file) => work(file),
            none => tempfile::tempfile().and_then(|file| work(none.insert(file))),
        };
        outcome.map_err(|error| Error::io(std::env::temp_dir(), error))
    }
}
