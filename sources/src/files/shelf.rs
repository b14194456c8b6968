//! Keeps what surveys have parsed until it is read: in memory up to a budget, and then in a temporary file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lagline_core::{Error, Result, Settings};

use super::cores::lock;

const BUDGET_BYTES: usize = 128 << 20;

/// Some words on the shelf.
pub(crate) enum Block {
    Held(Box<[i64]>),
    Spilled { offset: u64, length: usize },
}

pub(crate) struct Shelf {
    free_bytes: AtomicUsize,
    spill: Mutex<Option<File>>,
}

impl Shelf {
    pub(super) fn new(settings: &Settings) -> Self {
        let budget = settings.memory_limit.map_or(BUDGET_BYTES, |limit| BUDGET_BYTES.min(limit / 4));
        Self { free_bytes: budget.into(), spill: Mutex::default() }
    }

    pub(crate) fn put(&self, words: &[i64]) -> Result<Block> {
        if self.free_bytes.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(size_of_val(words))).is_ok() {
            return Ok(Block::Held(words.into()));
        }
        self.with_spill(|file| {
            let offset = file.seek(SeekFrom::End(0))?;
            file.write_all(bytemuck::cast_slice(words))?;
            Ok(Block::Spilled { offset, length: words.len() })
        })
    }

    pub(crate) fn get<'a>(&self, block: &'a Block) -> Result<Cow<'a, [i64]>> {
        match block {
            Block::Held(words) => Ok(Cow::Borrowed(words)),
            Block::Spilled { offset, length } => self.with_spill(|file| {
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
