//! The probe's one thread.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::Thread;
use std::time::{Duration, Instant};

use lagline_wire::{Frame, Hello, Kind, LOST_EVENTS, NONE, Progress, Record};

use crate::boundary::lock;
use crate::clock::now_ns;
use crate::link::Link;
use crate::losses::Loss;
use crate::outbox::Outbox;
use crate::process::{BACKLOG, Probe};

const TICK: Duration = Duration::from_millis(20);
/// How often it tells where the process stands, or tries to reach a collector.
const SLOW_TICK: Duration = Duration::from_millis(250);
/// Of a longer run of incomplete steps, the earliest are not marked one by one.
const MOST_LOST_STEPS: i64 = 100_000;

static BROKEN_POLLER: Loss = Loss::new("a source in the probe panicked, and was switched off");

/// A part whose events finish later than the job's call. It runs on the probe's thread.
pub(crate) trait Poller: Send + 'static {
    /// Records what has finished, and returns the oldest step and start that it may still record, if any.
    fn poll(&mut self, probe: &'static Probe) -> Pending;

    /// Adds a `member` record for each of the process's groups, and its unfinished operations, the oldest first.
    fn standing(&mut self, _probe: &'static Probe, _records: &mut Vec<Record>) {}

    /// The process is ending, and this is the last call. Libraries may have begun to shut down.
    fn finish(&mut self, probe: &'static Probe) {
        self.poll(probe);
    }
}

/// The oldest of what a poller waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pending {
    step: i64,
    time_ns: i64,
}

impl Pending {
    pub(crate) const NOTHING: Self = Self { step: i64::MAX, time_ns: i64::MAX };

    /// Also an event of this step, which is to begin no earlier than `time_ns`. Either may be [`NONE`].
    pub(crate) fn and(self, step: i64, time_ns: i64) -> Self {
        let least = |own: i64, other: i64| if other == NONE { own } else { own.min(other) };
        Self { step: least(self.step, step), time_ns: least(self.time_ns, time_ns) }
    }
}

pub(crate) fn spawn(probe: &'static Probe, path: PathBuf) -> Option<Thread> {
    let sender = Sender { probe, path, pollers: Vec::new(), connection: None, last_slow_tick: None };
    let run = move || {
        let _ = catch_unwind(AssertUnwindSafe(|| sender.run()));
        probe.has_ended.store(true, SeqCst);
    };
    // SAFETY: the sets are initialized before they are read. The new thread inherits the mask, and so never takes
    // a signal that is meant for the job.
    unsafe {
        let [mut all, mut before] = [std::mem::zeroed::<libc::sigset_t>(); 2];
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, &raw mut before);
        let thread = std::thread::Builder::new().name("lagline-probe".into()).spawn(run);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        Some(thread.ok()?.thread().clone())
    }
}

struct Sender {
    probe: &'static Probe,
    path: PathBuf,
    pollers: Vec<Box<dyn Poller>>,
    connection: Option<Connection>,
    last_slow_tick: Option<Instant>,
}

/// What the collector has been told.
struct Connection {
    outbox: Outbox,
    hello: Option<Hello<'static>>,
    sources: BTreeMap<&'static str, String>,
    step: i64,
}

impl Sender {
    fn run(mut self) {
        while !self.probe.is_ending.load(SeqCst) {
            self.tick(false);
            match &self.connection {
                Some(Connection { outbox, .. }) if !outbox.is_empty() => outbox.link().wait_for_room(20),
                _ => std::thread::park_timeout(TICK),
            }
        }
        self.each_poller(|poller, probe| poller.finish(probe));
        self.pollers.clear();
        let mut has_said_goodbye = false;
        loop {
            self.tick(true);
            let Some(Connection { outbox, .. }) = &mut self.connection else { return };
            if self.probe.queue.is_empty() && !std::mem::replace(&mut has_said_goodbye, true) {
                outbox.add(Frame::Goodbye);
            }
            if outbox.send().is_none() || (has_said_goodbye && outbox.is_empty()) {
                return;
            }
            outbox.link().wait_for_room(20);
        }
    }

    fn tick(&mut self, is_ending: bool) {
        let probe = self.probe;
        // Read before the pollers and the queue: whatever belongs to earlier steps is in one of them by now.
        let (step, mut pending) = (probe.step(), Pending::NOTHING.and(NONE, now_ns()));
        self.each_poller(|poller, probe| {
            let own = poller.poll(probe);
            pending = pending.and(own.step, own.time_ns);
        });
        let progress = Progress { step: step.min(pending.step), time_ns: pending.time_ns };

        let is_slow_tick = self.last_slow_tick.is_none_or(|last| last.elapsed() >= SLOW_TICK);
        let mut standing = None;
        if is_slow_tick && !is_ending {
            self.last_slow_tick = Some(Instant::now());
            let records = standing.insert(Vec::new());
            self.each_poller(|poller, probe| poller.standing(probe, records));
        }
        if self.connection.is_none() && (is_slow_tick || is_ending) {
            self.connection = Link::connect(&self.path, &probe.socket).map(Connection::new);
        }
        let Some(connection) = &mut self.connection else { return };
        if connection.outbox.has_room() {
            connection.fill(probe, progress, standing.as_deref());
        }
        if connection.outbox.send().is_none() {
            probe.lose(&BACKLOG, step, connection.outbox.unsent_events());
            probe.losses.spoil(connection.step);
            self.connection = None;
        }
    }

    fn each_poller(&mut self, mut call: impl FnMut(&mut dyn Poller, &'static Probe)) {
        let probe = self.probe;
        self.pollers.append(&mut lock(&probe.new_pollers));
        self.pollers.retain_mut(|poller| {
            let outcome = catch_unwind(AssertUnwindSafe(|| call(&mut **poller, probe)));
            outcome.inspect_err(|_| probe.lose(&BROKEN_POLLER, probe.step(), 1)).is_ok()
        });
    }
}

impl Connection {
    fn new(link: Link) -> Self {
        Self { outbox: Outbox::new(link), hello: None, sources: BTreeMap::new(), step: NONE }
    }

    fn fill(&mut self, probe: &Probe, progress: Progress, standing: Option<&[Record]>) {
        self.introduce(probe);
        let outbox = &mut self.outbox;
        let mut queued = std::iter::from_fn(|| probe.queue.pop()).take(probe.queue.len());
        let mut has_more = true;
        while has_more && outbox.has_room() {
            has_more = outbox.add_events(&mut queued);
        }
        probe.losses.take_counts().for_each(|(reason, count)| outbox.add(Frame::Dropped { count, reason }));
        if let Some(steps) = probe.losses.take_steps() {
            let mark = Record::new(Kind::Member, probe.name(LOST_EVENTS));
            let steps = (*steps.start()).max(steps.end().saturating_sub(MOST_LOST_STEPS))..=*steps.end();
            let mut marks = steps.map(|step| Record { step, ..mark });
            while outbox.add_events(&mut marks) {}
        }
        if !has_more && (progress.step != self.step || standing.is_some()) {
            standing.inspect(|records| outbox.add_standing(records));
            outbox.add(Frame::Progress(progress));
            self.step = progress.step;
        }
    }

    fn introduce(&mut self, probe: &Probe) {
        let hello = *lock(&probe.identity);
        if self.hello.replace(hello) != Some(hello) {
            self.outbox.add(Frame::Hello(hello));
        }
        for (name, obstacle) in &*lock(&probe.sources) {
            if self.sources.get(name) != Some(obstacle) {
                self.sources.insert(name, obstacle.clone());
                self.outbox.add(Frame::Source { name, obstacle });
            }
        }
    }
}
