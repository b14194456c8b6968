//! Joins what CUPTI delivers with the launches, on the probe's thread.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use lagline_cuda::now_ns;
use lagline_wire::{NONE, Record};

use super::activity::Activity;
use super::launches::Launches;
use super::library::Library;
use super::{SOURCE, State};
use crate::lock::lock;
use crate::losses::Loss;
use crate::pending::Pending;
use crate::process::{Poller, Probe};

const FLUSH_EVERY: Duration = Duration::from_millis(100);
const LAST_WAIT: Duration = Duration::from_millis(250);
const SILENT: &str = "it has stopped reporting kernels: another profiler, such as PyTorch's, may have taken it over";

static DROPPED: Loss = Loss::new("CUPTI dropped records");
static UNTIMED: Loss = Loss::new("CUPTI had no times for a kernel");
static LATE: Loss = Loss::new("CUPTI reported work that no open step had launched");
static UNREPORTED: Loss = Loss::new("CUPTI never reported a kernel");

pub(super) struct Kernels {
    library: &'static Library,
    launches: Launches,
    flusher: Option<Flusher>,
    was_silent: bool,
}

/// A flush may block, so it has a thread to itself. That flushes for the last time when the sender is dropped.
struct Flusher(Sender<()>, JoinHandle<()>);

impl Flusher {
    fn spawn(library: &'static Library, state: &'static State) -> Option<Self> {
        let (sender, end) = channel();
        let run = move || {
            while end.recv_timeout(FLUSH_EVERY) == Err(RecvTimeoutError::Timeout) {
                // What a flush does in the driver might break a capture.
                if !state.calls.is_capturing() {
                    library.flush(false);
                }
            }
            library.flush(true);
            state.buffers.count_dropped(library);
        };
        Some(Self(sender, std::thread::Builder::new().name("lagline-cupti".into()).spawn(run).ok()?))
    }
}

impl Kernels {
    pub(super) fn new(library: &'static Library) -> Self {
        Self { library, launches: Launches::default(), flusher: None, was_silent: false }
    }

    fn read(&mut self, probe: &'static Probe) {
        let state = State::of(probe);
        // In this order, a record is never missed between its buffer and the list, nor taken before its launch.
        let (now, buffer_ns) = (now_ns(), state.buffers.oldest_after(self.launches.abandoned_ns));
        let (activities, dropped) = state.buffers.take();
        let queue = &state.calls.launches;
        std::iter::from_fn(|| queue.pop()).take(queue.len()).for_each(|launch| self.launches.add(launch));

        let has_plugin = lock(&probe.sources).get("NCCL").is_some_and(String::is_empty);
        for Activity { correlation, record, is_known_to_nccl } in activities {
            match self.launches.answer(correlation, now) {
                _ if is_known_to_nccl && has_plugin => {}
                None => probe.lose(&LATE, NONE, 1),
                Some(launch) if record.start_ns == NONE => probe.lose(&UNTIMED, launch.step, 1),
                Some(launch) => probe.record(Record { step: launch.step, launch_ns: launch.time_ns, ..record }),
            }
        }
        if dropped > 0 {
            probe.lose(&DROPPED, NONE, dropped);
            self.launches.open_steps().for_each(|step| probe.losses.spoil(step));
        }
        self.launches.retire(now, buffer_ns, |step| probe.lose(&UNREPORTED, step, 1));
    }
}

impl Poller for Kernels {
    fn poll(&mut self, probe: &'static Probe) -> Pending {
        // Not before the first launch, when the driver has started. From here, the thread also inherits blocked signals.
        if self.flusher.is_none() && !State::of(probe).calls.launches.is_empty() {
            self.flusher = Flusher::spawn(self.library, State::of(probe));
            probe.end_before_loaded_libraries();
        }
        self.read(probe);
        let is_silent = self.launches.is_silent;
        if std::mem::replace(&mut self.was_silent, is_silent) != is_silent {
            probe.tell_source(SOURCE, if is_silent { Err(SILENT.into()) } else { Ok(()) });
        }
        self.launches.pending(now_ns())
    }

    fn finish(&mut self, probe: &'static Probe) {
        self.poll(probe);
        if let Some(Flusher(sender, thread)) = self.flusher.take() {
            drop(sender);
            let began = Instant::now();
            while !thread.is_finished() && began.elapsed() < LAST_WAIT {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.read(probe);
        if !self.launches.is_silent {
            self.launches.unanswered_tail().for_each(|step| probe.lose(&UNREPORTED, step, 1));
        }
    }
}
