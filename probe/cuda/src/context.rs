//! The job's contexts that a timer has met, each with its pool of events.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crossbeam_queue::ArrayQueue;

use crate::Error;
use crate::driver::{Driver, Event, RawContext, Stream};

/// Two for each range that is open or unread.
const MAX_EVENTS: usize = 8192;
const MAX_CONTEXTS: usize = 64;

#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) handle: RawContext,
    pub(crate) id: u64,
    pub(crate) device: i32,
    free: ArrayQueue<Event>,
    made: Mutex<Made>,
}

/// All that has to be destroyed in the end.
#[derive(Debug, Default)]
struct Made {
    events: Vec<Event>,
    stream: Option<Stream>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Context {
    /// The context has to be current.
    pub(crate) fn take_event(&self, driver: &Driver) -> Result<Event, Error> {
        match self.free.pop() {
            Some(event) => Ok(event),
            None if lock(&self.made).events.len() >= MAX_EVENTS => Err(Error::NoFreeEvent),
            None => self.new_event(driver),
        }
    }

    /// Creates an event even if the pool is at its limit. The context has to be current.
    pub(crate) fn new_event(&self, driver: &Driver) -> Result<Event, Error> {
        driver.new_event().inspect(|event| lock(&self.made).events.push(*event))
    }

    pub(crate) fn give_back(&self, event: Event) {
        // An event that does not fit in the pool is still destroyed with the others.
        let _ = self.free.push(event);
    }

    /// A stream that the job puts no work on. The context has to be current.
    pub(crate) fn idle_stream(&self, driver: &Driver) -> Result<Stream, Error> {
        let known = lock(&self.made).stream;
        known.map_or_else(|| driver.new_stream().inspect(|stream| lock(&self.made).stream = Some(*stream)), Ok)
    }

    /// Calls `body` with the context current, unless the job has destroyed it, and its events with it.
    pub(crate) fn enter<T>(&self, driver: &Driver, body: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        if driver.context_id(self.handle)? != self.id {
            return Err(Error::NoContext);
        }
        driver.within(self.handle, body)
    }
}

#[derive(Debug)]
pub(crate) struct Contexts {
    pub(crate) driver: Driver,
    /// Filled from the front.
    slots: Box<[OnceLock<Context>]>,
}

impl Contexts {
    pub(crate) fn new(driver: Driver) -> Self {
        Self { driver, slots: std::iter::repeat_with(OnceLock::new).take(MAX_CONTEXTS).collect() }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Context> {
        self.slots.iter().map_while(OnceLock::get)
    }

    pub(crate) fn with_id(&self, id: u64) -> Option<&Context> {
        self.iter().find(|context| context.id == id)
    }

    /// Calls `body` in the stream's context. The result is `None` while the stream is being captured.
    pub(crate) fn on_stream<T>(
        &self,
        stream: Stream,
        body: impl FnOnce(&Context) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let driver = &self.driver;
        let current = match driver.current_context()? {
            Some(context) => context,
            None => driver.context_of(stream).or_else(|cause| self.likeliest().ok_or(cause))?,
        };
        driver.within(current, || {
            if driver.is_capturing(stream)? {
                return Ok(None);
            }
            let handle = driver.context_of(stream)?;
            driver.within(handle, || body(self.meet(handle)?)).map(Some)
        })
    }

    /// What the default stream means on a thread that has made no CUDA call yet: the lowest device in use.
    fn likeliest(&self) -> Option<RawContext> {
        let live = self.iter().filter(|context| self.driver.context_id(context.handle) == Ok(context.id));
        live.min_by_key(|context| context.device).map(|context| context.handle)
    }

    /// The context has to be current.
    fn meet(&self, handle: RawContext) -> Result<&Context, Error> {
        let id = self.driver.context_id(handle)?;
        if let Some(context) = self.with_id(id) {
            return Ok(context);
        }
        let device = self.driver.current_device()?;
        let new = || Context { handle, id, device, free: ArrayQueue::new(MAX_EVENTS), made: Mutex::default() };
        let mut contexts = self.slots.iter().map(|slot| slot.get_or_init(new));
        contexts.find(|context| context.id == id).ok_or(Error::TooManyContexts)
    }
}

impl Drop for Contexts {
    fn drop(&mut self) {
        let driver = &self.driver;
        for context in self.iter() {
            let Made { events, stream } = std::mem::take(&mut *lock(&context.made));
            let destroy = || {
                events.into_iter().try_for_each(|event| driver.destroy_event(event))?;
                stream.map_or(Ok(()), |stream| driver.destroy_stream(stream))
            };
            // If it fails, they have gone with their context.
            let _ = driver.relaxed(|| context.enter(driver, destroy));
        }
    }
}
