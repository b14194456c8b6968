//! NCCL's profiler plugin: see `docs/probe.md`.
//!
//! The thread that enqueues an operation takes a slot for it, and queues its description. NCCL's proxy thread writes
//! the device's times into the slot. The [`Tracker`], on the probe's thread, joins the two and frees the slot.

mod abi;
mod communicator;
mod entry;
mod flight;
mod operation;
mod slots;
mod timer;
mod tracker;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use crossbeam_queue::ArrayQueue;
use lagline_cuda::now_ns;
use lagline_wire::NONE;

use self::communicator::Communicator;
use self::operation::{Call, Function, Operation};
use self::slots::{SLOTS, Slots, Ticket};
use self::tracker::Tracker;
use crate::lock::lock;
use crate::losses::Loss;
use crate::process::{Part, Probe};

static CROWDED: Loss = Loss::new("too many NCCL operations were in flight");

/// What NCCL's threads share with the tracker.
struct Nccl {
    slots: Slots,
    /// Each has a slot, so it is never full.
    enqueued: ArrayQueue<Operation>,
    /// How many threads have read the step for an operation, and not yet queued it.
    enqueuing: AtomicUsize,
    /// NCCL's contexts point to these. One stays until well after its end.
    communicators: Mutex<Vec<Arc<Communicator>>>,
    /// The rank and world size that a communicator gave the process.
    guessed_place: Mutex<Option<(i64, i64)>>,
}

impl Nccl {
    #[inline]
    fn of(probe: &'static Probe) -> &'static Self {
        probe.part(Part::Nccl, || {
            probe.add_poller(Tracker::new(probe.step()));
            probe.tell_source("NCCL", Ok(()));
            let (enqueuing, communicators, guessed_place) = Default::default();
            Self { slots: Slots::new(), enqueued: ArrayQueue::new(SLOTS), enqueuing, communicators, guessed_place }
        })
    }

    /// Returns the context.
    fn join(&self, probe: &Probe, communicator: Communicator) -> *const Communicator {
        self.guess_place(probe, communicator.rank.into(), communicator.size.into());
        let communicator = Arc::new(communicator);
        let context = Arc::as_ptr(&communicator);
        lock(&self.communicators).push(communicator);
        context
    }

    /// The largest communicator stands for the job, unless a launcher set the rank. A launcher's only task may have
    /// started the ranks itself, and they all inherit its place.
    fn guess_place(&self, probe: &Probe, rank: i64, size: i64) {
        let mut guessed = lock(&self.guessed_place);
        let place = probe.place();
        if (place.0 == NONE || place.1 == 1 || *guessed == Some(place)) && size > place.1.max(1) {
            probe.set_place(rank, size);
            *guessed = Some((rank, size));
        }
    }

    /// # Safety
    /// `context` is one that [`Self::join`] gave.
    unsafe fn enqueue(&self, probe: &Probe, context: *const Communicator, call: &Call<'_>) -> Option<Ticket> {
        // SAFETY: it points into an `Arc` that `communicators` holds.
        let communicator = unsafe {
            Arc::increment_strong_count(context);
            Arc::from_raw(context)
        };
        // A dropped operation counts too, or the ranks' sequence numbers would differ from then on.
        let seq = match call.peer {
            Some(peer) => communicator.count_transfer(peer, call.function == b"Send"),
            None => communicator.count_collective(),
        };
        let (function, bytes) = (Function::new(call.function), call.bytes(communicator.size));
        let Call { peer, channels, .. } = *call;
        self.enqueuing.fetch_add(1, SeqCst);
        let (ticket, step, launch_ns) = (self.slots.take(), probe.step(), now_ns());
        if let Some(ticket) = ticket {
            let operation = Operation { ticket, communicator, function, peer, channels, seq, bytes, step, launch_ns };
            let _ = self.enqueued.push(operation);
        } else {
            probe.lose(&CROWDED, step, 1);
        }
        self.enqueuing.fetch_sub(1, SeqCst);
        ticket
    }
}
