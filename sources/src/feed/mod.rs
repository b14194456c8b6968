//! Batches handed in from code while the graph runs.

mod progress;

use std::collections::VecDeque;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use lagline_core::{Context, Error, Message, Result, Source, SourceFactory, Watermark};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use self::progress::Progress;

/// The graph's own queues hold the rest, and they are bounded in bytes.
const QUEUED_MESSAGES: usize = 2;

/// A live source of the batches that its [`FeedSender`]s are given. It ends when they have all been dropped.
///
/// ```
/// use lagline_core::Pipeline;
/// use lagline_core::events::{self, Event, EventBuilder, Kind};
/// use lagline_sources::Feed;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
/// let (feed, sender) = Feed::new(events::schema());
/// let mut pipeline = Pipeline::new();
/// let live = pipeline.source("live", feed.progress("step", "rank").members(1))?;
///
/// let produce = async move {
///     let mut rows = EventBuilder::new();
///     for step in 0..3 {
///         let mut event = Event::new(Kind::Step, "step");
///         (event.rank, event.step) = (Some(0), Some(step));
///         rows.push(&event)?;
///         sender.send(rows.finish()?).await?;
///     }
///     Ok(())
/// };
/// let (batches, ()) = tokio::try_join!(pipeline.collect(live), produce)?;
/// assert_eq!(batches.len(), 3);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Feed {
    schema: SchemaRef,
    receiver: mpsc::Receiver<Message>,
    /// The progress column and the member column.
    columns: Option<(String, String)>,
    members: Option<usize>,
    silent_after: Duration,
}

impl Feed {
    /// A feed of batches with these columns, and its first sender.
    pub fn new(schema: SchemaRef) -> (Self, FeedSender) {
        let (sender, receiver) = mpsc::channel(QUEUED_MESSAGES);
        let feed = Self {
            schema: schema.clone(),
            receiver,
            columns: None,
            members: None,
            silent_after: Duration::from_secs(30),
        };
        (feed, FeedSender { schema, sender })
    }

    /// Makes watermarks on `column`, such as `step`: the least that any `member`, such as a `rank`, has reached.
    ///
    /// `column` holds integers or timestamps, and must not fall from one of a member's batches to the next.
    #[must_use]
    pub fn progress(mut self, column: impl Into<String>, member: impl Into<String>) -> Self {
        self.columns = Some((column.into(), member.into()));
        self
    }

    /// How many members there are. The first watermark waits for them all, at most for
    /// [`silent_after`](Self::silent_after). Without this number it always waits that long.
    #[must_use]
    pub fn members(mut self, count: usize) -> Self {
        self.members = Some(count);
        self
    }

    /// How long a member may send nothing before it is reported and no longer waited for. By default 30 seconds.
    #[must_use]
    pub fn silent_after(mut self, time: Duration) -> Self {
        self.silent_after = time;
        self
    }
}

impl SourceFactory for Feed {
    const NAME: &'static str = "feed";
    const ABOUT: &'static str = "Batches handed in from code.";

    fn build(self, context: &Context) -> Result<Box<dyn Source>> {
        let progress =
            self.columns.map(|columns| Progress::new(&self.schema, columns, self.members, self.silent_after, context));
        let (schema, receiver) = (self.schema, self.receiver);
        let batch_rows = context.settings().batch_rows;
        Ok(Box::new(FeedSource {
            schema,
            receiver,
            progress: progress.transpose()?,
            ready: VecDeque::new(),
            batch_rows,
        }))
    }
}

/// Hands batches to a [`Feed`]. Its calls wait while the graph is behind, and fail once the graph has ended.
#[derive(Clone, Debug)]
pub struct FeedSender {
    schema: SchemaRef,
    sender: mpsc::Sender<Message>,
}

impl FeedSender {
    /// Sends rows. A batch with other columns than the feed's is refused, and the graph goes on.
    pub async fn send(&self, batch: RecordBatch) -> Result<()> {
        let names = |schema: &SchemaRef| schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
        let refusal = |cause| Error::config(format!("the batch does not fit the feed: {cause}"));
        if batch.schema_ref() == &self.schema {
            return self.put(Message::Batch(batch)).await;
        }
        let (given, wanted) = (names(batch.schema_ref()), names(&self.schema));
        if given != wanted {
            return Err(refusal(format!("it has the columns ({}), not ({})", given.join(", "), wanted.join(", "))));
        }
        let batch = RecordBatch::try_new(self.schema.clone(), batch.columns().into());
        self.put(Message::Batch(batch.map_err(|cause| refusal(cause.to_string()))?)).await
    }

    /// Promises, for all senders, that certain rows will not come any more.
    pub async fn watermark(&self, watermark: Watermark) -> Result<()> {
        self.put(Message::Watermark(watermark)).await
    }

    /// Says that nothing is coming for now, so that the feed holds no other source's windows open.
    pub async fn idle(&self) -> Result<()> {
        self.put(Message::Idle).await
    }

    async fn put(&self, message: Message) -> Result<()> {
        self.sender.send(message).await.map_err(|_| Error::other("the feed's graph has ended"))
    }
}

struct FeedSource {
    schema: SchemaRef,
    receiver: mpsc::Receiver<Message>,
    progress: Option<Progress>,
    ready: VecDeque<Message>,
    batch_rows: usize,
}

impl FeedSource {
    fn accept(&mut self, message: Message) -> Result<()> {
        let Message::Batch(batch) = message else {
            self.ready.push_back(message);
            return Ok(());
        };
        let (rows, most) = (batch.num_rows(), self.batch_rows);
        self.ready
            .extend((0..rows).step_by(most).map(|start| Message::Batch(batch.slice(start, most.min(rows - start)))));
        self.progress.as_mut().map_or(Ok(()), |progress| progress.observe(&batch))
    }
}

#[async_trait]
impl Source for FeedSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        while self.ready.is_empty() {
            // Only this waiting counts as silence: while the graph is behind, members cannot send.
            let began = Instant::now();
            let received = match self.progress.as_ref().and_then(|progress| began.checked_add(progress.patience()?)) {
                Some(deadline) => timeout_at(deadline, self.receiver.recv()).await.ok(),
                None => Some(self.receiver.recv().await),
            };
            self.progress.iter_mut().for_each(|progress| progress.pass(began.elapsed()));
            match received {
                Some(Some(message)) => self.accept(message)?,
                Some(None) => return Ok(None),
                None => {}
            }
            self.ready.extend(self.progress.as_mut().and_then(Progress::advance));
        }
        Ok(self.ready.pop_front())
    }

    fn is_live(&self) -> bool {
        true
    }
}
