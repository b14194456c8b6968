//! Follows the operations in flight, on the probe's thread, and records each when it is over.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use lagline_cuda::now_ns;
use lagline_wire::{NONE, Record, State};

use super::Nccl;
use super::communicator::Communicator;
use super::flight::{Flight, MOVES, Moment};
use super::operation::{Function, Operation};
use super::timer::{MAX_LEAD_NS, Timer};
use crate::lock::lock;
use crate::losses::Loss;
use crate::pending::Pending;
use crate::process::{Poller, Probe};

/// A hang shows in the oldest operations.
const MAX_STANDING: usize = 4096;
/// How many communicators are remembered after their end, in a job that does not move.
const MAX_CLOSED: usize = 1024;

static UNTIMED: Loss = Loss::new("NCCL gave no valid time for an operation");
static UNFINISHED: Loss = Loss::new("an NCCL operation was not seen to finish");

pub(super) struct Tracker {
    /// The oldest first.
    flights: Vec<Flight>,
    /// By the communicator's address.
    groups: HashMap<usize, Group>,
    names: HashMap<Function, u32>,
    step: i64,
    moves: u64,
    /// Lower bounds on the step and the time of operations that are not queued yet.
    floor: (i64, i64),
}

/// What is known of a communicator. Each has its own timer, since one process may drive several GPUs.
#[derive(Default)]
struct Group {
    timer: Timer,
    /// The moves that the job had made at its end.
    closed_at: Option<u64>,
}

impl Tracker {
    pub(super) fn new(step: i64) -> Self {
        let (flights, groups, names) = Default::default();
        Self { flights, groups, names, step, moves: 0, floor: (step, now_ns()) }
    }

    fn advance(&mut self, probe: &'static Probe, is_ending: bool) {
        let (nccl, step, time_ns) = (Nccl::of(probe), probe.step(), now_ns());
        if nccl.enqueuing.load(SeqCst) == 0 {
            self.floor = (step, time_ns);
        }
        self.moves += u64::from(std::mem::replace(&mut self.step, step) != step);
        let (now, place) = (Moment { time: Instant::now(), moves: self.moves }, probe.place());
        let mut flights = std::mem::take(&mut self.flights);
        flights.extend(std::iter::from_fn(|| nccl.enqueued.pop()).map(|operation| Flight::new(operation, now.time)));

        let mut has_any_ended = false;
        flights.retain_mut(|flight| {
            let (ticket, is_closed) = (flight.operation.ticket, flight.operation.communicator.is_closed());
            flight.observe(nccl.slots.channels(ticket), has_any_ended, now);
            let is_over = flight.is_over(now.time, is_closed || is_ending);
            let is_left_behind = flight.is_left_behind(now);
            if !flight.is_written_off && is_over {
                self.record(probe, &flight.operation, place);
                has_any_ended |= !flight.operation.is_with_itself();
            } else if !flight.is_written_off && (is_left_behind || is_closed || is_ending) {
                probe.lose(&UNFINISHED, flight.operation.step, 1);
                flight.is_written_off = true;
            }
            // What has begun, or was aborted, may be what other ranks wait for.
            let is_kept = match is_closed {
                true => !is_over && !self.is_long_closed(&flight.operation.communicator),
                false => !is_over && (flight.channels.started > 0 || !is_left_behind),
            };
            if !is_kept {
                nccl.slots.release(ticket);
            }
            is_kept
        });
        self.flights = flights;
        self.moves += u64::from(has_any_ended && step == NONE);
    }

    fn record(&mut self, probe: &'static Probe, operation: &Operation, place: (i64, i64)) {
        let record = describe(&mut self.names, probe, operation, place);
        if operation.is_with_itself() {
            return probe.record(Record { start_ns: record.launch_ns, ..record });
        }
        let Some(timing) = Nccl::of(probe).slots.timing(operation.ticket) else {
            return probe.lose(&UNTIMED, operation.step, 1);
        };
        let start_ns = self.group(&operation.communicator).timer.start_on_host(timing, record.launch_ns);
        // NCCL tells of a launch just after it.
        let launch_ns = record.launch_ns.min(start_ns);
        probe.record(Record { start_ns, launch_ns, duration_ns: timing.duration_ns, ..record });
    }

    fn group(&mut self, communicator: &Arc<Communicator>) -> &mut Group {
        self.groups.entry(Arc::as_ptr(communicator).addr()).or_default()
    }

    /// Whether the job has gone on without it. Until then its end may be part of a hang.
    fn is_long_closed(&mut self, communicator: &Arc<Communicator>) -> bool {
        let moves = self.moves;
        communicator.is_closed() && moves >= *self.group(communicator).closed_at.get_or_insert(moves) + MOVES
    }

    /// The communicators to report. It drops the others.
    fn communicators(&mut self, nccl: &Nccl) -> Vec<Arc<Communicator>> {
        let mut all = lock(&nccl.communicators);
        let mut closed = all.iter().filter(|communicator| communicator.is_closed()).count();
        all.retain(|communicator| {
            let is_stale = self.is_long_closed(communicator) || (communicator.is_closed() && closed > MAX_CLOSED);
            let is_forgotten = is_stale && Arc::strong_count(communicator) == 1;
            if is_forgotten {
                closed = closed.saturating_sub(1);
                self.groups.remove(&Arc::as_ptr(communicator).addr());
            }
            !is_forgotten
        });
        all.clone()
    }
}

fn describe(names: &mut HashMap<Function, u32>, probe: &Probe, operation: &Operation, place: (i64, i64)) -> Record {
    operation.record(*names.entry(operation.function).or_insert_with(|| probe.name(&operation.function.name())), place)
}

impl Poller for Tracker {
    fn poll(&mut self, probe: &'static Probe) -> Pending {
        self.advance(probe, false);
        let awaited = self.flights.iter().filter(|flight| !flight.is_written_off);
        let moments = awaited.map(|flight| (flight.operation.step, flight.operation.launch_ns)).chain([self.floor]);
        moments.fold(Pending::NOTHING, |pending, (step, time_ns)| pending.and(step, time_ns - MAX_LEAD_NS))
    }

    fn standing(&mut self, probe: &'static Probe, records: &mut Vec<Record>) {
        let place = probe.place();
        let communicators = self.communicators(Nccl::of(probe));
        records.extend(communicators.iter().map(|communicator| communicator.member(probe, place.1)));
        records.extend(self.flights.iter().take(MAX_STANDING).map(|flight| {
            let state = if flight.channels.started > 0 { State::Started } else { State::Scheduled };
            Record { state, ..describe(&mut self.names, probe, &flight.operation, place) }
        }));
    }

    fn finish(&mut self, probe: &'static Probe) {
        self.advance(probe, true);
    }
}
