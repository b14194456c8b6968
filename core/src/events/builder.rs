use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, Int64Builder, MapBuilder, MapFieldNames, RecordBatch, StringBuilder,
    StringDictionaryBuilder,
};
use arrow::datatypes::Int32Type;

use super::{Clock, FIRST_RUN, Kind, schema};
use crate::Result;

/// One event, as a row. Each field is the column of the same name.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Event<'a> {
    /// The job's name.
    pub job: Option<&'a str>,
    /// Which run of that name it is; by default the first.
    pub job_run: Option<i64>,
    /// How many ranks the run has.
    pub world_size: Option<i64>,
    /// The global rank.
    pub rank: Option<i64>,
    /// The machine.
    pub host: Option<&'a str>,
    /// The accelerator's number on its machine.
    pub device: Option<i64>,
    /// The device stream, or the thread of a host event.
    pub stream: Option<i64>,
    /// The pipeline stage.
    pub stage: Option<i64>,
    /// What the event is.
    pub kind: Kind,
    /// The kernel, phase or function, as recorded.
    pub name: &'a str,
    /// The job's own step number. A kernel belongs to the step that launched it.
    pub step: Option<i64>,
    /// The job's own microbatch number.
    pub microbatch: Option<i64>,
    /// When it began.
    pub start_ns: Option<i64>,
    /// How long it took.
    pub duration_ns: Option<i64>,
    /// When the host launched this device work.
    pub launch_ns: Option<i64>,
    /// The communicator.
    pub comm: Option<&'a str>,
    /// The communicator's operation counter.
    pub seq: Option<i64>,
    /// The global rank at the other end of a send or receive.
    pub peer: Option<i64>,
    /// The payload.
    pub bytes: Option<i64>,
    /// How far an unfinished operation got.
    pub state: Option<&'a str>,
    /// Which clock measured it.
    pub clock: Option<Clock>,
    /// The rest worth keeping.
    pub attrs: &'a [(&'a str, &'a str)],
}

impl<'a> Event<'a> {
    /// An event with all else null.
    pub fn new(kind: Kind, name: &'a str) -> Self {
        Self { kind, name, ..Self::default() }
    }
}

/// Builds batches of events row by row.
///
/// ```
/// use lagline_core::events::{Event, EventBuilder, Kind};
///
/// let mut event = Event::new(Kind::Phase, "forward");
/// (event.rank, event.step, event.duration_ns) = (Some(0), Some(7), Some(41_000_000));
///
/// let mut builder = EventBuilder::new();
/// builder.push(&event)?;
/// assert_eq!(builder.finish()?.num_rows(), 1);
/// # Ok::<(), lagline_core::Error>(())
/// ```
pub struct EventBuilder {
    texts: [StringDictionaryBuilder<Int32Type>; 7],
    integers: [Int64Builder; 14],
    attrs: MapBuilder<StringBuilder, StringBuilder>,
}

impl Default for EventBuilder {
    fn default() -> Self {
        Self { texts: Default::default(), integers: Default::default(), attrs: attrs_builder() }
    }
}

impl EventBuilder {
    /// A builder with no rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a row.
    pub fn push(&mut self, event: &Event<'_>) -> Result<()> {
        let e = event;
        // Both lists are in the schema's order.
        let texts = [e.job, e.host, Some(e.kind.as_str()), Some(e.name), e.comm, e.state, e.clock.map(Clock::as_str)];
        let integers = [
            e.world_size,
            e.rank,
            e.device,
            e.stream,
            e.stage,
            e.step,
            e.microbatch,
            e.start_ns,
            e.duration_ns,
            e.launch_ns,
            e.seq,
            e.peer,
            e.bytes,
            e.job_run.or(Some(FIRST_RUN)),
        ];
        for (column, text) in self.texts.iter_mut().zip(texts) {
            column.append_option(text);
        }
        for (column, integer) in self.integers.iter_mut().zip(integers) {
            column.append_option(integer);
        }
        for (key, value) in e.attrs {
            self.attrs.keys().append_value(key);
            self.attrs.values().append_value(value);
        }
        Ok(self.attrs.append(!e.attrs.is_empty())?)
    }

    /// The rows added since the last batch.
    pub fn len(&self) -> usize {
        self.attrs.len()
    }

    /// Whether no row has been added since the last batch.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes the rows out as a batch.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let schema = schema();
        let mut texts = self.texts.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef);
        let mut integers = self.integers.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef);
        let columns = schema.fields().iter().filter_map(|field| match field.data_type() {
            data_type if data_type.is_integer() => integers.next(),
            data_type if data_type.is_nested() => Some(Arc::new(self.attrs.finish()) as ArrayRef),
            _ => texts.next(),
        });
        Ok(RecordBatch::try_new(schema.clone(), columns.collect())?)
    }
}

/// A builder of the column `attrs`, for code that makes events column by column.
pub fn attrs_builder() -> MapBuilder<StringBuilder, StringBuilder> {
    let names = MapFieldNames { entry: "entries".into(), key: "key".into(), value: "value".into() };
    MapBuilder::new(Some(names), StringBuilder::new(), StringBuilder::new())
}
