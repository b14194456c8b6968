use std::any::Any;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

use crate::{Attachment, Context, Filter, InputRecord, Result, Scan, Watermark};

/// What a source yields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Message {
    /// Rows, in the source's schema.
    Batch(RecordBatch),
    /// Rows that will not come any more.
    Watermark(Watermark),
    /// A live source has nothing for now. Until its next batch, it holds no other source's windows open.
    Idle,
    /// The rows since the last checkpoint are exactly those of this input.
    Checkpoint(InputRecord),
}

/// Where rows come from.
///
/// ```
/// use std::sync::Arc;
/// use lagline_core::arrow::array::{Int64Array, RecordBatch};
/// use lagline_core::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
/// use lagline_core::{Message, Pipeline, Result, Source, async_trait};
///
/// struct Countdown(i64);
///
/// #[async_trait]
/// impl Source for Countdown {
///     fn schema(&self) -> SchemaRef {
///         Arc::new(Schema::new(vec![Field::new("n", DataType::Int64, false)]))
///     }
///
///     async fn next(&mut self) -> Result<Option<Message>> {
///         self.0 -= 1;
///         let batch = RecordBatch::try_new(self.schema(), vec![Arc::new(Int64Array::from(vec![self.0]))])?;
///         Ok((self.0 >= 0).then_some(Message::Batch(batch)))
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let mut pipeline = Pipeline::new();
/// let numbers = pipeline.source_instance("numbers", Countdown(3))?;
/// assert_eq!(pipeline.collect(numbers).await?.len(), 3);
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Source: Send + 'static {
    /// The columns of its batches.
    fn schema(&self) -> SchemaRef;

    /// The next message, or `None` at the end. The future is dropped if the graph stops meanwhile.
    async fn next(&mut self) -> Result<Option<Message>>;

    /// Whether it waits for rows that do not exist yet. The sinks after a live source commit as time passes.
    fn is_live(&self) -> bool {
        false
    }

    /// Tells it that the graph is being stopped. Returns whether it still has rows to give that exist by now.
    ///
    /// If so, [`next`](Self::next) is called until it gives `None`, which has to come soon.
    fn drain(&mut self) -> bool {
        false
    }

    /// Offers to skip what `scan` does not need. Called at most once, before [`next`](Self::next).
    ///
    /// A source that leaves columns out has to leave them out of its [`schema`](Self::schema) too.
    fn narrow(&mut self, _scan: &Scan) {}

    /// Says which inputs a store after this source already holds, and so asks for checkpoints.
    /// Called at most once, before [`next`](Self::next). Stored inputs may be left out if `skip` is set.
    fn resume(&mut self, _stored: &[InputRecord], _skip: bool) {}

    /// Gives it, after [`resume`](Self::resume), the [target](crate::Sink::target) of the sink that holds those inputs.
    fn set_target(&mut self, _target: Attachment) {}

    /// The rows of a [derived table](crate::DerivedTable) that it holds ready for some events, with these columns.
    fn stored_table(&self, _table: &str, _schema: &SchemaRef) -> Result<Option<StoredTable>> {
        Ok(None)
    }
}

/// Rows of a derived table that were computed earlier, perhaps from more events than the source still has.
pub struct StoredTable {
    /// The events that they were computed from. The table is computed anew only from the others.
    pub coverage: Arc<dyn Coverage>,
    /// The rows.
    pub rows: Box<dyn Source>,
}

/// Which events a [`StoredTable`] covers.
pub trait Coverage: Any + Send + Sync {
    /// The columns of events that it looks at.
    fn columns(&self) -> Vec<String>;

    /// If some of `events` are covered, what an error message should call the first of them.
    fn find(&self, events: &RecordBatch) -> Result<Option<String>>;

    /// `events` without the covered ones.
    fn remove(&self, events: &RecordBatch) -> Result<RecordBatch>;

    /// A condition that all other events meet, so that the source can skip covered ones.
    fn filter(&self) -> Option<Filter>;
}

/// The options of a kind of source. With `Deserialize`, it can be [registered](crate::Registry::add_source).
pub trait SourceFactory {
    /// The `type` in a pipeline file.
    const NAME: &'static str;
    /// One sentence on what it yields.
    const ABOUT: &'static str;
    /// Each option's name, and one sentence on it with its default, for `lagline functions`.
    const OPTION_DOCS: &'static [(&'static str, &'static str)] = &[];
    /// Whether SQL may call it as a table function. Only for sources that compute their rows and read nothing.
    const IN_SQL: bool = false;

    /// Takes the plugins that it can use, before it is built. By default it uses none.
    #[must_use]
    fn with_extensions(self, _extensions: &crate::Extensions) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// Checks the options and makes the source.
    fn build(self, context: &Context) -> Result<Box<dyn Source>>;
}
