//! The side that the program's threads call.
#![expect(unsafe_code, reason = "the driver takes raw streams")]

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use lagline_core::events::Kind;
use lagline_core::lock;
use lagline_cuda::cudarc::driver::{CudaContext, CudaStream, result, sys::CUstream};
use lagline_cuda::{Begun, Timer, now_ns};
use lagline_jobs::widen;

/// The most ranges that wait for a graph that is behind.
const MAX_UNREAD: usize = 1 << 16;

/// What a range's two events have in common.
#[derive(Clone, Debug)]
pub(super) struct Label {
    pub(super) kind: Kind,
    pub(super) name: Cow<'static, str>,
    pub(super) step: Option<i64>,
    pub(super) launch_ns: i64,
}

/// A range on the host's clock.
#[derive(Debug)]
pub(super) struct Ended {
    pub(super) label: Label,
    pub(super) device: i64,
    pub(super) thread: i64,
    pub(super) duration_ns: i64,
}

pub(super) type Queue = Mutex<Entries>;

#[derive(Debug, Default)]
pub(super) struct Entries {
    pub(super) ended: Vec<Ended>,
    /// The step and the start of each range that has not ended, by its number.
    pub(super) open: BTreeMap<u64, (Option<i64>, i64)>,
    /// `None` until there has been a step.
    pub(super) next_step: Option<i64>,
    /// How many events were lost, by the reason.
    pub(super) losses: BTreeMap<String, u64>,
    /// The first and the last step that lost any.
    pub(super) spoiled: Option<(i64, i64)>,
    pub(super) is_closed: bool,
    open_step: Option<i64>,
    begun: u64,
    /// Kept alive for the events in them.
    contexts: Vec<Arc<CudaContext>>,
}

impl Entries {
    pub(super) fn lose(&mut self, step: Option<i64>, reason: impl ToString) {
        *self.losses.entry(reason.to_string()).or_default() += 1;
        widen(&mut self.spoiled, step.zip(step));
    }
}

/// Marks steps and ranges for a [`CudaEvents`](super::CudaEvents) source. Any thread may use it, and it never waits
/// for the device or the graph: what does not fit is dropped, and reported as a notice.
#[derive(Clone, Debug)]
pub struct CudaTimer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    timer: Timer<Label>,
    queue: Arc<Queue>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        lock(&self.queue).is_closed = true;
    }
}

impl CudaTimer {
    pub(super) fn new(timer: Timer<Label>, queue: Arc<Queue>) -> Self {
        Self(Arc::new(Shared { timer, queue }))
    }

    /// Begins the next step. They count from 0.
    pub fn step<'a>(&'a self, stream: &'a CudaStream) -> CudaRange<'a> {
        self.begin(Kind::Step, "step".into(), stream)
    }

    /// Begins a named range, which belongs to the step that is open, if any.
    pub fn phase<'a>(&'a self, name: impl Into<Cow<'static, str>>, stream: &'a CudaStream) -> CudaRange<'a> {
        self.begin(Kind::Phase, name.into(), stream)
    }

    fn begin<'a>(&'a self, kind: Kind, name: Cow<'static, str>, stream: &'a CudaStream) -> CudaRange<'a> {
        let Shared { timer, queue } = &*self.0;
        let mut entries = lock(queue);
        if kind == Kind::Step {
            let step = entries.next_step.unwrap_or(0);
            (entries.open_step, entries.next_step) = (Some(step), Some(step + 1));
        }
        if !entries.contexts.iter().any(|known| known.cu_ctx() == stream.context().cu_ctx()) {
            entries.contexts.push(stream.context().clone());
        }
        let (label, began) = (Label { kind, name, step: entries.open_step, launch_ns: now_ns() }, Instant::now());
        let number = entries.begun;
        entries.begun += 1;
        entries.open.insert(number, (label.step, label.launch_ns));
        drop(entries);

        // SAFETY: the stream is borrowed, and the queue keeps its context.
        let begun = unsafe { timer.begin(bind(stream)) };
        let begun = begun.inspect_err(|cause| lock(queue).lose(label.step, cause)).ok().flatten();
        CudaRange { shared: &self.0, stream, number, label, began, begun }
    }
}

/// A step or a range, which ends when it is dropped. While its stream is captured into a graph, only the host times it.
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
pub struct CudaRange<'a> {
    shared: &'a Shared,
    stream: &'a CudaStream,
    number: u64,
    label: Label,
    began: Instant,
    begun: Option<Begun>,
}

impl Drop for CudaRange<'_> {
    fn drop(&mut self) {
        let (Shared { timer, queue }, label, context) = (self.shared, self.label.clone(), self.stream.context());
        let duration_ns = self.began.elapsed().as_nanos() as i64;
        let outcome = self.begun.map(|begun| {
            // SAFETY: as in `begin`, which made `begun` with this timer.
            unsafe { timer.end(begun, bind(self.stream), label.clone()) }
        });

        let mut entries = lock(queue);
        entries.open.remove(&self.number);
        entries.open_step.take_if(|step| label.kind == Kind::Step && Some(*step) == label.step);
        if let Some(Err(cause)) = outcome {
            entries.lose(label.step, cause);
        }
        if entries.ended.len() < MAX_UNREAD {
            entries.ended.push(Ended { label, device: context.ordinal() as i64, thread: thread_number(), duration_ns });
        } else {
            entries.lose(label.step, "the graph was behind");
        }
    }
}

/// Makes the stream's context current, as cudarc's calls do: that is what gives the default stream its meaning.
/// cudarc's own `bind_to_thread` would also take an error that it is keeping for the program.
fn bind(stream: &CudaStream) -> CUstream {
    // SAFETY: the stream keeps its context alive. If this fails, so does the call that follows.
    let _ = unsafe { result::ctx::set_current(stream.context().cu_ctx()) };
    stream.cu_stream()
}

fn thread_number() -> i64 {
    static COUNT: AtomicI64 = AtomicI64::new(0);
    thread_local!(static NUMBER: i64 = COUNT.fetch_add(1, Relaxed));
    NUMBER.with(|number| *number)
}
