//! Compares two inputs by their events, when their bytes are no longer available.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, Int64Array, RecordBatch};
use arrow::datatypes::Schema;
use lagline_core::blocking::Request;
use lagline_core::{Context, Message, Result, Scan, Settings, columns, events};
use lagline_jobs::Capture;

use super::plan::FileRead;
use super::reader::Reader;
use crate::log::{DataFile, Snapshot};

/// Jobs and ranks are left out, as they can depend on the inputs that were read beside it.
const COLUMNS: [&str; 3] = ["name", "step", "duration_ns"];

/// Hashes of an input's events.
#[derive(Default)]
pub struct RowKeys {
    /// How often each event occurs, by its hash.
    counts: HashMap<u64, u32>,
    /// The hashes of the events in the step that came last, or of the last event if that has no step.
    ending: Vec<u64>,
    last_step: Option<i64>,
    /// What the input says of them.
    pub captures: Vec<Capture>,
}

impl RowKeys {
    pub(super) fn of(
        snapshot: &Snapshot,
        pieces: &[DataFile],
        captures: &[Capture],
        context: &Context,
    ) -> Result<Self> {
        let mut keys = Self { captures: captures.into(), ..Self::default() };
        read(snapshot, pieces, context, |batch| keys.add(batch)).map(|()| keys)
    }

    /// Adds the next events of the input.
    pub fn add(&mut self, events: &RecordBatch) -> Result<()> {
        visit(events, |key, step| {
            if step.is_none() || step != self.last_step {
                self.ending.clear();
            }
            let count = self.counts.entry(key).or_default();
            *count = count.saturating_add(1);
            self.ending.push(key);
            self.last_step = step;
        })
    }

    /// Whether all are among the events of `pieces`. The last ones of an input that `is_cut` may have been misread.
    pub(super) fn are_among(
        mut self,
        snapshot: &Snapshot,
        pieces: &[DataFile],
        is_cut: bool,
        context: &Context,
    ) -> Result<bool> {
        let mut strike = |key| self.counts.get_mut(&key).into_iter().for_each(|count| *count = count.saturating_sub(1));
        self.ending.iter().filter(|_| is_cut).copied().for_each(&mut strike);
        read(snapshot, pieces, context, |batch| visit(batch, |key, _| strike(key)))?;
        Ok(self.counts.values().all(|count| *count == 0))
    }
}

fn read(
    snapshot: &Snapshot,
    pieces: &[DataFile],
    context: &Context,
    mut take: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<()> {
    let fields = events::schema()
        .fields()
        .iter()
        .filter(|field| COLUMNS.contains(&field.name().as_str()))
        .cloned()
        .collect::<Vec<_>>();
    // A separate context keeps this out of the reported progress.
    let mut settings = Settings::default();
    settings.threads = context.settings().threads;
    let request =
        Request { scan: Scan::default(), schema: Arc::new(Schema::new(fields)), context: Context::new(settings) };
    let reads = pieces.iter().map(|piece| FileRead::new(snapshot, piece)).collect();
    Reader { table: events::TABLE, request: &request, job: None }.read(reads, &mut |message| match message {
        Message::Batch(batch) => take(&batch),
        _ => Ok(()),
    })
}

/// Calls `see` with the hash and the step of each event.
fn visit(events: &RecordBatch, mut see: impl FnMut(u64, Option<i64>)) -> Result<()> {
    let names = columns::texts(events, "name")?;
    let (steps, durations) = (columns::integers(events, "step")?, columns::integers(events, "duration_ns")?);
    for row in 0..events.num_rows() {
        let value = |values: &Int64Array| values.is_valid(row).then(|| values.value(row));
        let mut hasher = DefaultHasher::new();
        (names.get(row), value(&steps), value(&durations)).hash(&mut hasher);
        see(hasher.finish(), value(&steps));
    }
    Ok(())
}
