//! Names, by number. A number stays good in a forked child, which may have kept it.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use lagline_wire::{MAX_NAME_BYTES, MAX_NAMES, NO_NAME};

static TEXTS: [OnceLock<&'static str>; MAX_NAMES] = [const { OnceLock::new() }; MAX_NAMES];
static COUNT: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);

/// The numbers given out in this process.
#[derive(Default)]
pub(crate) struct Names(HashMap<&'static str, u32>);

impl Names {
    /// [`NO_NAME`] once the table is full.
    pub(crate) fn number(&mut self, text: &str) -> u32 {
        if let Some(number) = self.0.get(text) {
            return *number;
        }
        if COUNT.load(SeqCst) >= MAX_NAMES || BYTES.load(SeqCst) + text.len() > MAX_NAME_BYTES {
            return NO_NAME;
        }
        BYTES.fetch_add(text.len(), SeqCst);
        let (text, index): (&str, _) = (String::from(text).leak(), COUNT.fetch_add(1, SeqCst));
        TEXTS[index].get_or_init(|| text);
        *self.0.entry(text).or_insert(index as u32 + 1)
    }
}

pub(crate) fn text(number: u32) -> Option<&'static str> {
    TEXTS.get((number as usize).checked_sub(1)?)?.get().copied()
}
