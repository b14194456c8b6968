//! A process for each query.
//!
//! No engine can bound itself from within: `repeat('x', 2000000000)` allocates past any memory pool, a planner can take
//! hours without a pause, and a deep recursion ends the process. A process can be measured and killed whatever it does.

mod frames;
mod worker;

use std::fmt;
use std::num::NonZero;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::FlightData;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::sql::Any;
use futures::{StreamExt, TryStreamExt, stream};
use lagline_core::{Error, Result, async_trait};
use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::process::Child;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

use super::{Answer, Queries, client};
use frames::{Question, Reply};

const MAX_QUERY_BYTES: usize = 256 << 10;

/// What served queries may use.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// From the start of a query until its last row has been taken. By default a minute.
    pub time: Duration,
    /// The bytes that one query may hold. By default 1 GiB.
    pub memory: usize,
    /// How many run at once; by default 4. Another waits for its turn, for at most `time`.
    pub concurrent: NonZero<u16>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(60), memory: 1 << 30, concurrent: const { NonZero::new(4).unwrap() } }
    }
}

/// [`Queries`] that each run in a process of their own, within [`Limits`]. However one fails, the server goes on.
///
/// ```no_run
/// use lagline_collector::flight_sql::{FlightSql, Isolated, Limits};
///
/// // That program's `main` calls `Isolated::work`.
/// let service = FlightSql::new(Isolated::new(Limits::default(), || std::process::Command::new("my-worker")));
/// ```
pub struct Isolated {
    limits: Limits,
    command: Box<dyn Fn() -> Command + Send + Sync>,
    turns: Arc<Semaphore>,
}

impl Isolated {
    /// For each query it runs `command`, a program that calls [`work`](Self::work).
    pub fn new(limits: Limits, command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self { limits, command: Box::new(command), turns: Arc::new(Semaphore::new(limits.concurrent.get().into())) }
    }

    /// The whole work of such a program: it answers the question on standard input, on standard output.
    ///
    /// `open` is told the memory limit. This **ends the process** once that is passed (on Linux), or the server has gone.
    pub async fn work<Q: Queries>(open: impl FnOnce(usize) -> Result<Q>) -> Result<()> {
        worker::run(open).await
    }

    async fn ask(&self, command: Any) -> Result<Answer> {
        let limits = self.limits;
        let busy = |_| Error::other(format!("the server is busy with {} queries; try again", limits.concurrent));
        let turn = timeout(limits.time, self.turns.clone().acquire_owned()).await.map_err(busy)?;
        let mut process = tokio::process::Command::from((self.command)());
        let spawned = process.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let mut child = spawned.map_err(|error| Error::other(format!("cannot start the query's process: {error}")))?;
        let question = Question { command: command.encode_to_vec(), memory_limit: limits.memory as u64 };

        // In a task of its own, so that the time runs out for a client that has stopped reading too.
        let (sender, mut receiver) = mpsc::channel(1);
        let ending = tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = timeout(limits.time, relay(&mut child, &question, &sender)) => outcome,
                () = sender.closed() => Ok(Ok(())),
            };
            // This fails only for a process that has ended already.
            let _ = child.kill().await;
            drop(turn);
            let late = |_| Error::other(format!("the query took longer than the server's limit of {:?}", limits.time));
            outcome.map_err(late)?
        });
        let ending = async { ending.await.map_err(Error::other)? };

        let Some(first) = receiver.recv().await else {
            return ending.await.and(Err(Error::other("the query's process gave no answer")));
        };
        let schema = Arc::new(Schema::try_from(&first)?);
        let messages = stream::iter([first]).chain(stream::poll_fn(move |context| receiver.poll_recv(context)));
        let batches = FlightRecordBatchStream::new_from_flight_data(messages.map(Ok)).map_err(Error::other);
        let failure = stream::once(ending).filter_map(|ended| std::future::ready(ended.err().map(Err)));
        Ok(Answer::new(schema, batches.chain(failure)))
    }
}

/// Asks the process, and passes its messages on.
async fn relay(child: &mut Child, question: &Question, sender: &mpsc::Sender<FlightData>) -> Result<()> {
    // Its input stays open: the worker exits when that closes.
    let (mut input, mut output) = child.stdin.take().zip(child.stdout.take()).expect("both were asked for");
    if input.write_all(&frames::encode(question)).await.is_ok() {
        while let Some(reply) = frames::read_reply(&mut output).await {
            match reply {
                Reply::Data(data) => sender.send(data).await.map_err(Error::other)?,
                Reply::Refusal(cause) => return Err(Error::config(cause)),
                Reply::Failure(cause) => return Err(Error::other(cause)),
                Reply::End(()) => return Ok(()),
            }
        }
    }
    let status = child.wait().await.map_err(Error::other)?;
    let limit = format!("the server's limit of {} MB", question.memory_limit / 1_000_000);
    Err(Error::other(match status.code() {
        Some(worker::OUT_OF_MEMORY) => format!("the query needs more memory than {limit}"),
        Some(_) => format!("the query's process failed ({status}); the server's log may say why"),
        None => format!("the query's process died ({status}); it may have asked for far more memory than {limit}"),
    }))
}

#[async_trait]
impl Queries for Isolated {
    async fn query(&self, sql: &str) -> Result<Answer> {
        if sql.len() > MAX_QUERY_BYTES {
            return Err(Error::config(format!("the query is longer than the limit of {} KiB", MAX_QUERY_BYTES >> 10)));
        }
        self.ask(client::statement(sql)).await
    }

    async fn tables(&self) -> Result<Vec<(String, SchemaRef)>> {
        client::tables_in(self.ask(client::table_list()).await?).await
    }
}

impl fmt::Debug for Isolated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Isolated").field("limits", &self.limits).finish_non_exhaustive()
    }
}
