use arrow::array::RecordBatch;
use lagline_core::{Error, Output, Result};

use super::Cell;
use super::layout::{Key, Layout};

/// Collects what a [`Statistic`](super::Statistic) emits. The group's keys and window are added to each row.
#[derive(Debug, Default)]
pub struct Rows {
    /// The output columns that are the same in all rows of the current group.
    prefix: Vec<Cell>,
    cells: Vec<Cell>,
    count: usize,
}

impl Rows {
    /// Emits a row: one cell for each field given to [`Grouping::plan`](super::Grouping::plan).
    pub fn push(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.cells.extend(self.prefix.iter().cloned().chain(cells));
        self.count += 1;
    }

    pub(super) fn begin_group(&mut self, key: &Key, layout: &Layout) {
        self.prefix.clear();
        self.prefix.extend_from_slice(key);
        if let Some(windows) = &layout.windows {
            self.prefix.push(key.last().and_then(Cell::as_i64).map(|start| windows.end(start)).into());
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.count >= 8192
    }

    pub(super) fn flush(&mut self, layout: &Layout, out: &mut Output) -> Result<()> {
        let width = layout.codecs.len();
        if self.cells.len() != self.count * width {
            return Err(Error::other("it emitted a row with more or fewer cells than it declared fields"));
        }
        if self.count > 0 {
            let columns = layout.codecs.iter().enumerate();
            let columns = columns.map(|(index, codec)| codec.write(self.cells[index..].iter().step_by(width)));
            out.batch(RecordBatch::try_new(layout.schema.clone(), columns.collect::<Result<_>>()?)?);
        }
        self.cells.clear();
        self.count = 0;
        Ok(())
    }
}
