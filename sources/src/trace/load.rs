//! Parses the chunks of one trace on all idle threads, and joins them in order.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};

use lagline_core::{Error, Result, lock};
use rayon::iter::{ParallelBridge, ParallelIterator};

use super::Trace;
use super::chunks::{Chunk, Chunker};
use super::join::Joiner;
use super::label::Labels;
use super::parse::{Part, Place, parse};
use super::wanted::Wanted;
use crate::format::{Input, Task};

/// Small enough to stay in a core's cache between being read and being parsed.
const CHUNK_BYTES: usize = 512 << 10;
/// How many chunks a thread may have waiting for an earlier one.
const PENDING_PER_THREAD: usize = 4;

/// A chunk, and what it holds if it does begin with an event.
type Parsed = (Chunk, Option<Part>);

pub(super) fn load(input: &Input, task: &Task, wanted: &Wanted) -> Result<Trace> {
    let labels = Mutex::default();
    let settings = task.context.settings();
    let max_pending = PENDING_PER_THREAD * settings.threads;
    let chunk_bytes =
        settings.memory_limit.map_or(CHUNK_BYTES, |limit| (limit / 8 / max_pending).clamp(1, CHUNK_BYTES));
    let loader = Loader {
        wanted,
        labels: &labels,
        has_seen_enough: false.into(),
        queue: Mutex::new(Queue { pending: VecDeque::new(), joiner: Joiner::new(input, task, wanted, &labels) }),
        buffers: Mutex::default(),
        max_pending,
    };
    let mut chunker = Chunker::new(input, task, chunk_bytes)?;
    let chunks = std::iter::from_fn(|| loader.next(&mut chunker).transpose());
    task.in_pool(|| chunks.par_bridge().try_for_each(|chunk| loader.parse(chunk?)))?;
    loader.join_ready(0)?;
    lock(&loader.queue).joiner.finish(chunker.broken_at)
}

struct Loader<'a> {
    wanted: &'a Wanted,
    labels: &'a Mutex<Labels>,
    has_seen_enough: AtomicBool,
    queue: Mutex<Queue<'a>>,
    buffers: Mutex<Vec<Vec<u8>>>,
    max_pending: usize,
}

/// The chunks that have been handed out, in the file's order.
struct Queue<'a> {
    pending: VecDeque<Receiver<Parsed>>,
    joiner: Joiner<'a>,
}

impl Loader<'_> {
    /// Reads a chunk, and gives it its place in the queue.
    fn next(&self, chunker: &mut Chunker<'_>) -> Result<Option<(Chunk, SyncSender<Parsed>)>> {
        if self.has_seen_enough.load(Relaxed) {
            return Ok(None);
        }
        let (buffer, (sender, receiver)) = (lock(&self.buffers).pop().unwrap_or_default(), mpsc::sync_channel(1));
        let Some(chunk) = chunker.next(buffer)? else { return Ok(None) };
        lock(&self.queue).pending.push_back(receiver);
        Ok(Some((chunk, sender)))
    }

    fn parse(&self, (chunk, sender): (Chunk, SyncSender<Parsed>)) -> Result<()> {
        let guess = chunk.is_aligned.then(|| parse(&chunk.piece(), Place::Events, self.wanted, self.labels));
        sender.send((chunk, guess)).map_err(|_| Error::other("a chunk of a trace was lost"))?;
        self.join_ready(self.max_pending)
    }

    /// Joins the chunks that are next and parsed, and waits while more than `max_pending` are out.
    fn join_ready(&self, max_pending: usize) -> Result<()> {
        let queue = &mut *lock(&self.queue);
        while let Some(next) = queue.pending.front() {
            let parsed = if queue.pending.len() > max_pending { next.recv().ok() } else { next.try_recv().ok() };
            let Some((chunk, guess)) = parsed else { break };
            queue.pending.pop_front();
            queue.joiner.join(&chunk.piece(), guess)?;
            lock(&self.buffers).push(chunk.buffer);
        }
        self.has_seen_enough.store(queue.joiner.has_seen_enough(), Relaxed);
        Ok(())
    }
}
