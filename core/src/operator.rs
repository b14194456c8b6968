use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::{Message, Notice, Result, Watermark};

/// Turns rows into other rows. It runs on a blocking thread, one instance for each partition.
///
/// For the answer to be the same at any batch size and thread count, it must not depend on the order
/// of the rows, unless its plan asks for [one](OperatorPlan::ordered_by).
pub trait Operator: Send + 'static {
    /// Takes rows. Find columns by name: the batch may hold only those that the plan [reads](OperatorPlan::reads).
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()>;

    /// Learns of rows that will not come any more, so that it can emit and forget what they completed.
    ///
    /// Watermarks go no further unless the operator emits one itself.
    fn advance(&mut self, _watermark: &Watermark, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Learns that the [period](OperatorPlan::ticks_every) of its plan has passed, whether or not rows came.
    fn tick(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Emits what is left, at the end of the input.
    fn finish(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// About how many bytes it holds, to be counted against the [memory limit](crate::Settings::memory_limit).
    fn state_bytes(&self) -> usize {
        0
    }
}

/// The options of a kind of operator. With `Deserialize`, it can be
/// [registered](crate::Registry::add_operator), and is then a SQL function too.
///
/// ```
/// use lagline_core::arrow::{array::RecordBatch, datatypes::SchemaRef};
/// use lagline_core::{Operator, OperatorFactory, OperatorPlan, Output, Registry, Result};
///
/// #[derive(Clone, serde::Deserialize)]
/// struct Head {
///     rows: usize,
/// }
///
/// impl OperatorFactory for Head {
///     const NAME: &str = "head";
///     const ABOUT: &str = "The rows of the first steps.";
///
///     fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
///         Ok(OperatorPlan::new(input.clone(), move || self.clone()).ordered_by("step"))
///     }
/// }
///
/// impl Operator for Head {
///     fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
///         let taken = self.rows.min(batch.num_rows());
///         self.rows -= taken;
///         out.batch(batch.slice(0, taken));
///         Ok(())
///     }
/// }
///
/// let mut registry = Registry::new();
/// registry.add_operator::<Head>()?;
/// # Ok::<(), lagline_core::Error>(())
/// ```
pub trait OperatorFactory {
    /// The `type` in a pipeline file, and the function's name in SQL.
    const NAME: &'static str;
    /// One sentence on what it computes.
    const ABOUT: &'static str;
    /// Each option's name, and one sentence on it with its default, for `lagline functions`.
    const OPTION_DOCS: &'static [(&'static str, &'static str)] = &[];
    /// The options that name a file, a folder or an address. A query that a server answers may set none of them.
    const FILE_OPTIONS: &'static [&'static str] = &[];

    /// Takes the plugins that it can use, before it is planned. By default it uses none.
    #[must_use]
    fn with_extensions(self, _extensions: &crate::Extensions) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// Checks the options against the input's columns, before any data is read.
    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan>;
}

/// An operator that has been checked: what it emits, how it wants its input, and how to make an instance.
#[derive(Clone)]
pub struct OperatorPlan {
    schema: SchemaRef,
    pub(crate) create: Arc<dyn Fn() -> Box<dyn Operator> + Send + Sync>,
    pub(crate) keys: Vec<String>,
    pub(crate) order: Option<String>,
    pub(crate) output_order: Vec<String>,
    pub(crate) reads: Option<Vec<String>>,
    pub(crate) tick_period: Option<Duration>,
    /// A condition that all the rows it uses meet.
    pub(crate) filter: Option<crate::Filter>,
    pub(crate) stages: Option<Arc<Stages>>,
}

/// How a plan that reads events comes to its output by way of a derived table, which a store may hold ready.
pub(crate) struct Stages {
    pub(crate) table: &'static str,
    /// Computes that table.
    pub(crate) head: OperatorPlan,
    /// Does the rest, if there is any.
    pub(crate) tail: Option<OperatorPlan>,
}

fn strings(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

impl OperatorPlan {
    /// A plan that emits `schema`. Unless it is [keyed](Self::keyed_by), one instance sees all rows.
    pub fn new<O: Operator>(schema: SchemaRef, create: impl Fn() -> O + Send + Sync + 'static) -> Self {
        let create = Arc::new(move || Box::new(create()) as Box<dyn Operator>);
        let (keys, order, output_order, reads, tick_period, filter, stages) = Default::default();
        Self { schema, create, keys, order, output_order, reads, tick_period, filter, stages }
    }

    /// Runs an instance on each thread. Rows that agree in these columns go to the same one.
    #[must_use]
    pub fn keyed_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.keys = strings(columns);
        self
    }

    /// Has rows arrive sorted by `column`. The engine holds them until a watermark on it, or the end.
    #[must_use]
    pub fn ordered_by(mut self, column: impl Into<String>) -> Self {
        self.order = Some(column.into());
        self
    }

    /// Names the input columns it needs beside its keys and order, so that the others need not be read.
    #[must_use]
    pub fn reads(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.reads = Some(strings(columns));
        self
    }

    /// Sorts what the instances emit at one watermark, or at the end, by these output columns.
    /// The rows then come in one order for any thread count.
    #[must_use]
    pub fn output_sorted_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.output_order = strings(columns);
        self
    }

    /// Says that it computes the derived `table` from events, so that [stored](crate::Source::stored_table) rows can be used.
    #[must_use]
    pub fn computes(self, table: &'static str) -> Self {
        Self { stages: Some(Arc::new(Stages { table, head: self.clone(), tail: None })), ..self }
    }

    /// Says that it does the same as `head`, which [computes](Self::computes) `table`, followed by `tail`.
    #[must_use]
    pub fn in_stages(self, table: &'static str, head: Self, tail: Self) -> Self {
        Self { stages: Some(Arc::new(Stages { table, head, tail: Some(tail) })), ..self }
    }

    /// The derived table that it computes first, and whether it does more than that.
    pub fn first_stage(&self) -> Option<(&'static str, bool)> {
        self.stages.as_ref().map(|stages| (stages.table, stages.tail.is_some()))
    }

    /// Has [`Operator::tick`] called about this often. Only after a live source, so that files give one answer.
    #[must_use]
    pub fn ticks_every(mut self, period: Duration) -> Self {
        self.tick_period = Some(period);
        self
    }

    /// The period of [`ticks_every`](Self::ticks_every), for an operator that drives this one.
    pub fn tick_period(&self) -> Option<Duration> {
        self.tick_period
    }

    /// The columns that it is [keyed by](Self::keyed_by), and so by which a cluster may divide its input.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// The columns it emits.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The input columns it needs, each once; `None` for all.
    pub fn input_columns(&self) -> Option<Vec<String>> {
        let mut columns = strings(self.reads.as_ref()?.iter().chain(&self.keys).chain(&self.order));
        columns.sort();
        columns.dedup();
        Some(columns)
    }

    /// A new instance, to be driven by hand in a test or inside another operator.
    pub fn instance(&self) -> Box<dyn Operator> {
        (self.create)()
    }
}

impl fmt::Debug for OperatorPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OperatorPlan").field("keys", &self.keys).field("order", &self.order).finish_non_exhaustive()
    }
}

pub(crate) const BYTES_BEFORE_PAUSE: usize = 4 << 20;

/// Collects what an operator emits.
#[derive(Debug, Default)]
pub struct Output {
    pub(crate) messages: Vec<Message>,
    pub(crate) notices: Vec<Notice>,
    /// How many more bytes it takes before a pause; `None` where the call cannot be repeated.
    pub(crate) room: Option<usize>,
    pub(crate) has_paused: bool,
    pub(crate) memory_share: Option<usize>,
}

impl Output {
    /// An output that [pauses](Self::pauses) after a few megabytes, for a caller that repeats the call if it
    /// [has](Self::has_paused).
    pub fn pausing() -> Self {
        Self { room: Some(BYTES_BEFORE_PAUSE), ..Self::default() }
    }

    /// Sets the [`memory_share`](Self::memory_share).
    #[must_use]
    pub fn with_memory_share(self, memory_share: Option<usize>) -> Self {
        Self { memory_share, ..self }
    }

    /// Under a memory limit, how many bytes this instance should hold if it can move the rest to disk.
    pub fn memory_share(&self) -> Option<usize> {
        self.memory_share
    }

    /// Whether the operator has [paused](Self::pauses), so that the call has to be made again.
    pub fn has_paused(&self) -> bool {
        self.has_paused
    }

    /// Emits rows in the plan's schema.
    pub fn batch(&mut self, batch: RecordBatch) {
        if batch.num_rows() > 0 {
            self.room = self.room.map(|room| room.saturating_sub(batch.get_array_memory_size()));
            self.messages.push(Message::Batch(batch));
        }
    }

    /// Promises that certain output rows will not come any more. It passes on once every instance has emitted it.
    pub fn watermark(&mut self, watermark: Watermark) {
        self.messages.push(Message::Watermark(watermark));
    }

    /// Lets an operator emit more in `advance` or `finish` than would fit in memory. If this returns true, the
    /// operator should return: its rows are sent on, and the same call is then made again.
    ///
    /// The graph never pauses a `push`, or a plan that orders its input or output.
    pub fn pauses(&mut self) -> bool {
        self.has_paused = self.room == Some(0);
        self.has_paused
    }

    /// Counts rows that were left out or repaired, for the `stats` table.
    pub fn report(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// Takes out the batches and watermarks emitted so far.
    pub fn take_messages(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.messages)
    }

    /// What has been reported so far.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }
}
