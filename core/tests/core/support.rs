//! Small parts that show what the engine does to them. Their rows have one column, `n`.

use std::sync::Arc;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::{StreamExt, stream};
use lagline_core::arrow::array::{Int64Array, RecordBatch};
use lagline_core::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use lagline_core::{
    BatchSource, Error, InputRecord, Message, Operator, OperatorPlan, Output, Pipeline, Result, Settings, Sink, Source,
    Watermark, async_trait, columns,
};

pub(crate) fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("n", DataType::Int64, false)]))
}

pub(crate) fn batch(values: impl IntoIterator<Item = i64>) -> RecordBatch {
    RecordBatch::try_new(schema(), vec![Arc::new(Int64Array::from_iter_values(values))]).unwrap()
}

pub(crate) fn rows(values: impl IntoIterator<Item = i64>) -> Message {
    Message::Batch(batch(values))
}

pub(crate) fn before(value: i64) -> Message {
    Message::Watermark(Watermark::before("n", value))
}

pub(crate) fn values(batches: &[RecordBatch]) -> Vec<i64> {
    batches.iter().flat_map(|batch| columns::integers(batch, "n").unwrap().values().to_vec()).collect()
}

pub(crate) fn sorted(batches: &[RecordBatch]) -> Vec<i64> {
    let mut values = values(batches);
    values.sort_unstable();
    values
}

pub(crate) fn pipeline(change: impl FnOnce(&mut Settings)) -> Pipeline {
    let mut settings = Settings::default();
    change(&mut settings);
    Pipeline::with_settings(settings)
}

/// A finite source of these messages.
pub(crate) fn script(messages: impl IntoIterator<Item = Message, IntoIter: Send + 'static>) -> BatchSource {
    BatchSource::from_stream(schema(), stream::iter(messages).map(Ok))
}

/// A source that yields what the test sends, and ends when the sender is dropped.
pub(crate) struct Fed {
    messages: UnboundedReceiver<Message>,
    is_live: bool,
}

pub(crate) struct Feed(UnboundedSender<Message>);

impl Feed {
    pub(crate) fn send(&self, messages: impl IntoIterator<Item = Message>) {
        messages.into_iter().for_each(|message| self.0.unbounded_send(message).unwrap());
    }
}

pub(crate) fn fed(is_live: bool) -> (Feed, Fed) {
    let (sender, messages) = unbounded();
    (Feed(sender), Fed { messages, is_live })
}

#[async_trait]
impl Source for Fed {
    fn schema(&self) -> SchemaRef {
        schema()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        Ok(self.messages.next().await)
    }

    fn is_live(&self) -> bool {
        self.is_live
    }
}

/// A call that the engine made.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Call {
    Rows(Vec<i64>),
    Advance(Watermark),
    Finish,
    Commit(Vec<String>),
    Close,
}

pub(crate) fn commit<const N: usize>(names: [&str; N]) -> Call {
    Call::Commit(names.map(String::from).into())
}

/// The calls that a [`Spy`] gets. It ends when the engine has dropped the spy.
pub(crate) struct Calls(UnboundedReceiver<Call>);

impl Calls {
    pub(crate) async fn next(&mut self) -> Call {
        self.0.next().await.unwrap()
    }

    pub(crate) async fn rest(self) -> Vec<Call> {
        self.0.collect().await
    }
}

/// A sink, or an operator that passes all on, that tells the test of each call.
#[derive(Clone)]
pub(crate) struct Spy {
    calls: UnboundedSender<Call>,
    pub(crate) stored: Option<Vec<InputRecord>>,
}

pub(crate) fn spy() -> (Spy, Calls) {
    let (calls, receiver) = unbounded();
    (Spy { calls, stored: None }, Calls(receiver))
}

impl Spy {
    pub(crate) fn plan(self) -> OperatorPlan {
        OperatorPlan::new(schema(), move || self.clone())
    }

    fn tell(&self, call: Call) -> Result<()> {
        // A test that does not care has dropped its end.
        let _ = self.calls.unbounded_send(call);
        Ok(())
    }
}

pub(crate) fn pass_on() -> OperatorPlan {
    spy().0.plan()
}

impl Operator for Spy {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        out.batch(batch.clone());
        self.tell(Call::Rows(values(&[batch])))
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        out.watermark(watermark.clone());
        self.tell(Call::Advance(watermark.clone()))
    }

    fn finish(&mut self, _: &mut Output) -> Result<()> {
        self.tell(Call::Finish)
    }
}

#[async_trait]
impl Sink for Spy {
    async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.tell(Call::Rows(values(&[batch])))
    }

    async fn commit(&mut self, inputs: &[InputRecord]) -> Result<()> {
        self.tell(Call::Commit(inputs.iter().map(|input| input.name.clone()).collect()))
    }

    async fn close(&mut self) -> Result<()> {
        self.tell(Call::Close)
    }

    fn stored(&self) -> Option<Vec<InputRecord>> {
        self.stored.clone()
    }
}

/// Keeps the distinct values, and emits them at the end.
#[derive(Default)]
pub(crate) struct Distinct(std::collections::HashSet<i64>);

impl Operator for Distinct {
    fn push(&mut self, batch: RecordBatch, _: &mut Output) -> Result<()> {
        self.0.extend(values(&[batch]));
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        out.batch(batch(self.0.drain()));
        Ok(())
    }

    fn state_bytes(&self) -> usize {
        self.0.len() * size_of::<i64>()
    }
}

pub(crate) fn distinct() -> OperatorPlan {
    OperatorPlan::new(schema(), Distinct::default).keyed_by(["n"]).output_sorted_by(["n"])
}

pub(crate) fn refusal<T>(result: Result<T, Error>) -> String {
    result.err().unwrap().to_string()
}
