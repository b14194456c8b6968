//! Remembers what searches found in lines of the same shape.
//!
//! Most lines of a long log differ from an earlier one only in their digits. A search that treats all digits alike
//! finds the same places in both, so it runs once for each shape.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::xxh3_64;

/// How many results each thread keeps. A new one replaces the one in its slot.
const SLOTS: usize = 1 << 14;
/// A longer line has too many numbers for its shape to come again.
const MAX_TEXT_BYTES: usize = 2048;
/// So many bytes are shaped at once, by vector instructions.
const LANES: usize = 16;
/// A larger result is not kept, which bounds the memory.
const MAX_PLACES: usize = 512;
/// Odd, so that multiplying by it mixes a number's bits and loses none.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Places in a line, or in a list.
pub(super) type Places = Rc<[u32]>;

thread_local! {
    static RESULTS: RefCell<Vec<Option<(u64, Places)>>> = RefCell::new(vec![None; SLOTS]);
    static SHAPE: RefCell<[u8; MAX_TEXT_BYTES]> = const { RefCell::new([0; MAX_TEXT_BYTES]) };
}

/// A byte of a line, in that line's shape.
pub(super) fn shape(byte: u8) -> u8 {
    if byte.is_ascii_digit() { b'0' } else { byte }
}

/// The same with the letters `a` to `f` as digits, so that addresses have one shape too.
pub(super) fn hex_shape(byte: u8) -> u8 {
    if byte.wrapping_sub(b'a') < 6 { b'0' } else { shape(byte) }
}

/// The results of one search.
#[derive(Debug)]
pub(super) struct Memo(u64);

/// One search in the lines of one shape.
#[derive(Clone, Copy)]
pub(super) struct Key(Option<u64>);

impl Memo {
    pub(super) fn new() -> Self {
        static SEARCHES: AtomicU64 = AtomicU64::new(0);
        Self(SEARCHES.fetch_add(1 << 16, Relaxed))
    }

    pub(super) fn key(&self, text: &str, shape: impl Fn(u8) -> u8) -> Key {
        let hash = |bytes: &mut [u8; MAX_TEXT_BYTES]| {
            bytes[..text.len()].copy_from_slice(text.as_bytes());
            for lanes in &mut bytes.as_chunks_mut::<LANES>().0[..text.len().div_ceil(LANES)] {
                lanes.iter_mut().for_each(|byte| *byte = shape(*byte));
            }
            xxh3_64(&bytes[..text.len()]).wrapping_add(self.0)
        };
        Key((text.len() <= MAX_TEXT_BYTES).then(|| SHAPE.with_borrow_mut(hash)))
    }
}

impl Key {
    /// For a search whose results are not kept.
    pub(super) const NONE: Self = Self(None);

    /// What `search` finds from the byte `start` on.
    pub(super) fn recall(self, start: usize, search: impl FnOnce() -> Places) -> Places {
        let Some(key) = self.0.map(|key| key.wrapping_add(start as u64)) else { return search() };
        let slot = (key.wrapping_mul(MIXER) >> (u64::BITS - SLOTS.ilog2())) as usize;
        RESULTS.with_borrow_mut(|results| match &mut results[slot] {
            Some((known, places)) if *known == key => places.clone(),
            other => {
                let places = search();
                *other = (places.len() <= MAX_PLACES).then(|| (key, places.clone()));
                places
            }
        })
    }
}
