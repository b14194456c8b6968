//! The side that the job's threads call.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use cudarc::driver::sys::CUstream;

use crate::context::{Context, Contexts};
use crate::driver::{Driver, Event, Handle, Stream};
use crate::{Error, Reader, now_ns};

/// Marks the ends of ranges, each with a tag `T` that its [`Reader`] gives back. It never makes a context.
#[derive(Debug)]
pub struct Timer<T> {
    contexts: Arc<Contexts>,
    /// The pools of events bound its length.
    ended: Sender<Range<T>>,
}

/// A range that has begun. Give it to [`Timer::end`] or [`Timer::cancel`], once.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Begun {
    pub(crate) context_id: u64,
    pub(crate) event: Event,
    pub(crate) launch_ns: i64,
}

#[derive(Debug)]
pub(crate) struct Range<T> {
    pub(crate) begun: Begun,
    pub(crate) end: Event,
    pub(crate) stream_id: u64,
    pub(crate) tag: T,
}

impl<T> Timer<T> {
    /// Loads and starts the driver. The error says what is missing on a machine with no GPU.
    pub fn new() -> Result<(Self, Reader<T>), Error> {
        Driver::start().map(Self::on)
    }

    /// For a guest in another's process: it uses the driver only if that is loaded, and does not start it. A process
    /// that has started the driver can no longer fork children that use CUDA.
    pub fn attach() -> Result<(Self, Reader<T>), Error> {
        Driver::loaded().map(Self::on)
    }

    fn on(driver: Driver) -> (Self, Reader<T>) {
        let (contexts, (ended, receiver)) = (Arc::new(Contexts::new(driver)), channel());
        (Self { contexts: contexts.clone(), ended }, Reader::new(contexts, receiver))
    }

    /// Begins a range after the work that is on `stream` now. `None` while the stream is being captured into a graph.
    ///
    /// # Safety
    /// `stream` is a live stream, or null for the default one. No context is destroyed during a call to this timer
    /// or its reader.
    pub unsafe fn begin(&self, stream: CUstream) -> Result<Option<Begun>, Error> {
        self.contexts.on_stream(Handle(stream), |context| {
            let launch_ns = now_ns();
            Ok(Begun { context_id: context.id, event: self.mark(context, Handle(stream))?, launch_ns })
        })
    }

    /// Ends a range after the work that is on `stream` now. It returns whether the reader will report the range,
    /// which it will not if a capture has begun meanwhile.
    ///
    /// # Safety
    /// As for [`begin`](Self::begin), and `begun` is from this timer.
    pub unsafe fn end(&self, begun: Begun, stream: CUstream, tag: T) -> Result<bool, Error> {
        let range = self.contexts.on_stream(Handle(stream), |context| {
            if context.id != begun.context_id {
                return Err(Error::OtherContext);
            }
            let stream_id = self.contexts.driver.stream_id(Handle(stream))?;
            Ok(Range { begun, end: self.mark(context, Handle(stream))?, stream_id, tag })
        });
        let Ok(Some(range)) = range else {
            // SAFETY: the caller's promise.
            unsafe { self.cancel(begun) };
            return range.map(|_| false);
        };
        Ok(self.ended.send(range).is_ok())
    }

    /// Gives up a range.
    ///
    /// # Safety
    /// `begun` is from this timer.
    pub unsafe fn cancel(&self, begun: Begun) {
        self.contexts.with_id(begun.context_id).inspect(|context| context.give_back(begun.event));
    }

    fn mark(&self, context: &Context, stream: Stream) -> Result<Event, Error> {
        let event = context.take_event(&self.contexts.driver)?;
        self.contexts.driver.record(event, stream).map(|()| event).inspect_err(|_| context.give_back(event))
    }
}
