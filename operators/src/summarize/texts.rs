//! Texts that are held once, so that long kernel names can be told apart by their address.

use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashSet;
use lagline_core::{Result, columns};

/// A text from a [`TextPool`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shared(Arc<str>);

impl Shared {
    /// The same for equal texts and only for them, as long as one of them is held. It is never 0.
    pub(super) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn text(&self) -> Arc<str> {
        self.0.clone()
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Default)]
pub(super) struct TextPool {
    texts: HashSet<Arc<str>>,
    /// How many were in use when it last looked.
    used: usize,
}

impl TextPool {
    fn share(&mut self, text: &str) -> Shared {
        Shared(self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.texts.insert(text.clone());
            text
        }))
    }

    pub(super) fn forget_unused(&mut self) {
        if self.texts.len() > 2 * self.used {
            self.texts.retain(|text| Arc::strong_count(text) > 1);
            self.used = self.texts.len();
        }
    }
}

/// A column of one batch. One that the batch lacks is null.
pub(super) struct TextColumn {
    /// For each row, a place in `texts`.
    codes: Vec<u32>,
    /// The first is for null.
    texts: Vec<Option<Shared>>,
}

impl TextColumn {
    pub(super) fn new(batch: &RecordBatch, name: &str, pool: &mut TextPool) -> Result<Self> {
        let (mut codes, mut texts) = (vec![0; batch.num_rows()], vec![None]);
        if batch.column_by_name(name).is_some() {
            let column = columns::texts(batch, name)?;
            let mut places = vec![0; arrow::array::Array::len(column.dictionary())];
            for (row, code) in codes.iter_mut().enumerate() {
                let Some(key) = column.code(row) else { continue };
                if places[key] == 0 {
                    places[key] = texts.len() as u32;
                    texts.push(Some(pool.share(column.dictionary().value(key))));
                }
                *code = places[key];
            }
        }
        Ok(Self { codes, texts })
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Option<&Shared> {
        self.texts[self.codes[row] as usize].as_ref()
    }

    /// 0 for null.
    #[inline]
    pub(super) fn address(&self, row: usize) -> usize {
        self.get(row).map_or(0, Shared::address)
    }
}
