//! GPU jobs without kernels: phases from CUDA events, and NCCL's collectives on a stream beside them.

use std::ops::Range;

use lagline_core::events::{Clock, Event, EventBuilder, Kind};
use lagline_core::{Message, Watermark};
use lagline_diagnosis::{Cause, Change, Report};
use rand::{RngExt, SeedableRng};

use super::{batches, diagnose, watch};

const RANKS: usize = 4;
const LAYERS: usize = 12;
const STEPS: i64 = 28;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Ddp,
    Fsdp,
    Tensor,
    TensorAndDdp,
}
use Layout::{Ddp, Fsdp, Tensor, TensorAndDdp};

#[derive(Clone, Copy)]
enum Fault {
    None,
    /// Rank 2 takes so many times as long.
    Slow(f64),
    /// The loader of rank 2 takes 40 ms.
    Loader,
    /// All transfers take so many times as long.
    Network(f64),
}

/// Times are in milliseconds.
struct Gpus {
    rows: EventBuilder,
    step: i64,
    fault: Fault,
    /// How far each rank's work has come, and when its host began the step.
    now: [f64; RANKS],
    launched: [f64; RANKS],
    /// For each communicator, its last `seq` and when that ended.
    comms: [(i64, f64); 2],
    dice: rand::rngs::Xoshiro256PlusPlus,
}

impl Gpus {
    fn row(&mut self, rank: usize, kind: Kind, name: &str, clock: Clock, time: Range<f64>, comm: Option<usize>) {
        let ns = |ms: f64| 1_800_000_000_000_000_000 + (ms * 1e6) as i64;
        let mut event = Event::new(kind, name);
        (event.job, event.rank, event.world_size) = (Some("job"), Some(rank as i64), Some(RANKS as i64));
        (event.step, event.clock) = (Some(self.step), Some(clock));
        (event.start_ns, event.duration_ns) = (Some(ns(time.start)), Some(ns(time.end) - ns(time.start)));
        event.launch_ns = (clock == Clock::Device).then(|| ns(self.launched[rank]));
        if let Some(comm) = comm {
            (event.comm, event.seq, event.bytes) = (Some(["0", "1"][comm]), Some(self.comms[comm].0), Some(1 << 26));
        }
        self.rows.push(&event).unwrap();
    }

    /// Returns when it ends.
    fn collective(&mut self, name: &str, comm: usize, ms: f64) -> f64 {
        let factor = if let Fault::Network(factor) = self.fault { factor } else { 1.0 };
        let starts = self.now.map(|now| now.max(self.comms[comm].1));
        let end = starts.into_iter().fold(0.0, f64::max) + factor * ms * self.dice.random_range(0.98..1.02);
        self.comms[comm] = (self.comms[comm].0 + 1, end);
        (0..RANKS)
            .for_each(|rank| self.row(rank, Kind::Collective, name, Clock::Device, starts[rank]..end, Some(comm)));
        end
    }

    fn compute(&mut self, ms: f64) {
        for (rank, now) in self.now.iter_mut().enumerate() {
            let factor = if let (Fault::Slow(factor), 2) = (self.fault, rank) { factor } else { 1.0 };
            *now += factor * ms * self.dice.random_range(0.99..1.01);
        }
    }

    fn wait_until(&mut self, moment: f64) {
        self.now = self.now.map(|now| now.max(moment));
    }

    fn phase(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        let starts = self.now;
        body(self);
        (0..RANKS)
            .for_each(|rank| self.row(rank, Kind::Phase, name, Clock::Device, starts[rank]..self.now[rank], None));
    }

    fn pass(&mut self, layout: Layout, is_backward: bool) {
        let mut gathered = if layout == Fsdp { self.collective("nccl:all_gather", 0, 2.0) } else { 0.0 };
        for layer in 1..=LAYERS {
            self.wait_until(gathered);
            if layout == Fsdp && layer < LAYERS {
                gathered = self.collective("nccl:all_gather", 0, 2.0);
            }
            self.compute(if is_backward { 10.0 } else { 5.0 });
            if matches!(layout, Tensor | TensorAndDdp) {
                let reduced = self.collective("nccl:all_reduce", 1, 0.5);
                self.wait_until(reduced);
            }
            match layout {
                Fsdp if is_backward => _ = self.collective("nccl:reduce_scatter", 0, 2.0),
                Ddp | TensorAndDdp if is_backward => _ = self.collective("nccl:all_reduce", 0, 6.0),
                _ => {}
            }
        }
        if layout == Fsdp && is_backward {
            self.wait_until(self.comms[0].1);
        }
    }

    fn run_step(&mut self, layout: Layout) {
        let starts = self.now;
        for (rank, start) in starts.into_iter().enumerate() {
            self.now[rank] += if matches!((self.fault, rank), (Fault::Loader, 2)) { 40.0 } else { 0.2 };
            self.row(rank, Kind::Phase, "data loading", Clock::Host, start..self.now[rank], None);
        }
        self.launched = self.now;
        self.phase("forward", |job| job.pass(layout, false));
        self.phase("backward", |job| job.pass(layout, true));
        if matches!(layout, Ddp | TensorAndDdp) {
            self.phase("gradient sync", |job| job.wait_until(job.comms[0].1));
        }
        self.phase("optimizer", |job| job.compute(4.0));
        // The host is done long before its device.
        for (rank, start) in starts.into_iter().enumerate() {
            self.row(rank, Kind::Step, "step", Clock::Host, start..self.launched[rank] + 30.0, None);
        }
    }
}

fn job(layout: Layout, fault: Fault, onset: i64) -> Vec<Message> {
    let (now, launched, comms) = Default::default();
    let (rows, dice) = (EventBuilder::new(), SeedableRng::seed_from_u64(1));
    let mut job = Gpus { rows, step: 0, fault, now, launched, comms, dice };
    let mut messages = Vec::new();
    for step in 0..STEPS {
        (job.step, job.fault) = (step, if step >= onset { fault } else { Fault::None });
        job.run_step(layout);
        messages.push(Message::Batch(job.rows.finish().unwrap()));
        let promise = |rank| Watermark::before("step", step + 1).within("job", "job").within("rank", rank);
        messages.extend((0..RANKS as i64).map(promise).map(Message::Watermark));
    }
    messages
}

/// Asserts that the diagnosis and the watch both find just this, and returns the report.
async fn finds(layout: Layout, fault: Fault, onset: i64, expected: &[(Cause, &[i64])]) -> Report {
    let messages = job(layout, fault, onset);
    let report = diagnose(&batches(&messages)).await;
    let found = Vec::from_iter(report.findings.iter().map(|finding| (finding.cause, &finding.ranks[..])));
    assert_eq!(found, expected, "{layout:?} from step {onset}: {report}");
    let alerts = watch(&messages);
    let opened = alerts.iter().filter(|alert| alert.change == Change::Opened);
    let told = Vec::from_iter(opened.map(|alert| (alert.finding.cause, &alert.finding.ranks[..])));
    assert_eq!(told, expected, "{layout:?} from step {onset}: {alerts:#?}");
    if let Fault::Slow(factor) = fault {
        for finding in report.findings.iter().chain(alerts.iter().map(|alert| &alert.finding)) {
            let ratio = finding.summary.split(' ').find_map(|word| word.strip_suffix('x')?.parse::<f64>().ok());
            assert!((ratio.unwrap() - factor).abs() < 0.04, "{layout:?} from step {onset}: {}", finding.summary);
        }
    }
    report
}

const LAYOUTS: [Layout; 4] = [Ddp, Fsdp, Tensor, TensorAndDdp];

#[tokio::test]
async fn hidden_communication_is_neither_a_finding_nor_a_note() {
    for layout in LAYOUTS {
        let report = finds(layout, Fault::None, 0, &[]).await;
        assert!(report.notes.is_empty(), "{layout:?}: {report}");
    }
}

#[tokio::test]
async fn a_slow_loader_is_not_a_slow_device() {
    for (layout, onset) in LAYOUTS.into_iter().flat_map(|layout| [(layout, 16), (layout, 0)]) {
        finds(layout, Fault::Loader, onset, &[(Cause::Host, &[2])]).await;
    }
}

#[tokio::test]
async fn a_slow_device_has_its_true_ratio() {
    for (layout, onset) in LAYOUTS.into_iter().flat_map(|layout| [(layout, 16), (layout, 0)]) {
        finds(layout, Fault::Slow(1.3), onset, &[(Cause::Compute, &[2])]).await;
    }
}

#[tokio::test]
async fn a_device_within_the_usual_spread_is_healthy() {
    for layout in LAYOUTS {
        finds(layout, Fault::Slow(1.03), 16, &[]).await;
    }
}

#[tokio::test]
async fn a_slow_network_is_not_slow_work() {
    for layout in [Ddp, Fsdp] {
        finds(layout, Fault::Network(4.0), 16, &[(Cause::Communication, &[])]).await;
    }
}

#[tokio::test]
async fn a_very_slow_device_is_still_one_finding() {
    for layout in [Ddp, Fsdp] {
        finds(layout, Fault::Slow(2.0), 16, &[(Cause::Compute, &[2])]).await;
    }
}
