use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

use crate::{Attachment, Context, InputRecord, Result};

/// Where rows go.
///
/// The engine calls [`open`](Self::open), then [`write`](Self::write) and [`commit`](Self::commit) as
/// rows come, and [`close`](Self::close) last. If the graph fails, the sink is dropped without a commit.
#[async_trait]
pub trait Sink: Send + 'static {
    /// Creates files or connections. Called once the whole graph has been checked.
    async fn open(&mut self) -> Result<()> {
        Ok(())
    }

    /// Takes rows. Waiting here slows the sources down.
    async fn write(&mut self, batch: RecordBatch) -> Result<()>;

    /// Makes the rows written since the last commit lasting and visible.
    ///
    /// For a sink that keeps [`stored`](Self::stored) inputs, those rows are exactly the rows of
    /// `inputs`, unless that is empty: then they come from an operator or a source without checkpoints.
    async fn commit(&mut self, _inputs: &[InputRecord]) -> Result<()> {
        Ok(())
    }

    /// How often it commits after a live source, if not as the [settings](crate::Settings::commit_interval) say.
    fn commit_interval(&self) -> Option<Duration> {
        None
    }

    /// Ends the output. Rows not yet committed belong to an input that was cut short.
    async fn close(&mut self) -> Result<()> {
        Ok(())
    }

    /// The inputs it holds from earlier runs, if it keeps track of them. Called after [`open`](Self::open).
    fn stored(&self) -> Option<Vec<InputRecord>> {
        None
    }

    /// What it tells a source that feeds it alone, so that the two can copy rows without batches.
    ///
    /// Only a sink that keeps [`stored`](Self::stored) inputs is asked. The source gets it in [`crate::Source::set_target`].
    fn target(&self) -> Option<Attachment> {
        None
    }
}

/// The options of a kind of sink. With `Deserialize`, it can be [registered](crate::Registry::add_sink).
pub trait SinkFactory {
    /// The `type` in a pipeline file.
    const NAME: &'static str;
    /// One sentence on what it writes.
    const ABOUT: &'static str;

    /// Checks the options and the input's columns, and makes the sink. It must change nothing outside yet.
    fn build(self, input: &SchemaRef, context: &Context) -> Result<Box<dyn Sink>>;
}
