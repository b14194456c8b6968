//! The events of a healthy job that is nearly all kernels.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lagline_core::events::{self, Event, EventBuilder};
use lagline_wire::{Clock, Kind, NO_NAME, NONE, Record};

pub(crate) const EVENTS_IN_STEP: usize = 3000;
const PHASES: [&str; 3] = ["forward", "backward", "optimizer"];
const KERNEL_NAMES: usize = 60;
/// One in this many operations on the device is a collective.
const COLLECTIVE_EVERY: usize = 125;
const OPERATIONS: usize = EVENTS_IN_STEP - PHASES.len() - 1;
const BEGAN_NS: i64 = 1_750_000_000_000_000_000;

// The numbers of the names.
const STEP: u32 = 1;
const ALL_REDUCE: u32 = 2;
const COMM: u32 = 3;
const FIRST_PHASE: u32 = 4;
const FIRST_KERNEL: u32 = FIRST_PHASE + PHASES.len() as u32;

pub(crate) struct Job {
    pub(crate) ranks: i64,
    step_ns: i64,
    /// In the order of their numbers, which begin at 1.
    pub(crate) names: Vec<String>,
}

impl Job {
    pub(crate) fn new(ranks: i64, step_ns: i64) -> Self {
        let others = ["step".into(), "AllReduce".into(), format!("default_pg [0-{}]", ranks - 1)];
        let kernels = (0..KERNEL_NAMES).map(|number| {
            format!("sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x{}x64_warpgroupsize2x1x1", 8 * (number + 1))
        });
        Self { ranks, step_ns, names: others.into_iter().chain(PHASES.map(String::from)).chain(kernels).collect() }
    }

    pub(crate) fn start_ns(&self, step: i64) -> i64 {
        BEGAN_NS + step * self.step_ns
    }

    /// Each operation has a slot of the step, and fills most of it, by an amount that varies.
    pub(crate) fn records(&self, rank: i64, step: i64) -> Vec<Record> {
        let (began, slot_ns) = (self.start_ns(step), self.step_ns / OPERATIONS as i64);
        let span =
            |kind, name, start_ns, duration_ns| Record { step, start_ns, duration_ns, ..Record::new(kind, name) };
        let mut noise = (rank << 32 | step) as u64;
        let operations = (0..OPERATIONS).map(|index| {
            noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let (start_ns, kernel) = (began + index as i64 * slot_ns, index % KERNEL_NAMES);
            let duration_ns = slot_ns * (780 + 3 * kernel as i64 + (noise >> 59) as i64) / 1000;
            let operation = match (index + 1) % COLLECTIVE_EVERY {
                0 => Record {
                    comm: COMM,
                    seq: step * (OPERATIONS / COLLECTIVE_EVERY) as i64 + (index / COLLECTIVE_EVERY) as i64,
                    bytes: 25 << 20,
                    stream: 20,
                    ..span(Kind::Collective, ALL_REDUCE, start_ns, duration_ns)
                },
                _ => Record { stream: 7, ..span(Kind::Kernel, FIRST_KERNEL + kernel as u32, start_ns, duration_ns) },
            };
            Record {
                clock: Clock::Device,
                device: (rank % 8) as i32,
                launch_ns: began.max(start_ns - slot_ns),
                ..operation
            }
        });
        let phase_ns = self.step_ns / PHASES.len() as i64;
        let phases = (0..PHASES.len() as u32)
            .map(|phase| span(Kind::Phase, FIRST_PHASE + phase, began + i64::from(phase) * phase_ns, phase_ns));
        operations.chain(phases).chain([span(Kind::Step, STEP, began, self.step_ns)]).collect()
    }

    /// A step of this rank as a batch, for [`at_step`](Self::at_step) to fill in.
    pub(crate) fn template(&self, rank: i64) -> lagline_core::Result<RecordBatch> {
        let (mut rows, host) = (EventBuilder::new(), format!("node{}", rank / 8));
        let name = |number: u32| &*self.names[number as usize - 1];
        for record in self.records(rank, 0) {
            let mut event = Event::new(events::Kind::ALL[record.kind as usize], name(record.name));
            (event.job, event.host) = (Some("load"), Some(host.as_str()));
            (event.rank, event.world_size, event.bytes) = (Some(rank), Some(self.ranks), given(record.bytes));
            [event.device, event.stream] = [record.device, record.stream].map(|it| (it >= 0).then_some(it.into()));
            event.comm = (record.comm != NO_NAME).then(|| name(record.comm));
            event.clock = Some([events::Clock::Host, events::Clock::Device][record.clock as usize]);
            rows.push(&event)?;
        }
        rows.finish()
    }

    pub(crate) fn at_step(&self, template: &RecordBatch, rank: i64, step: i64) -> arrow::error::Result<RecordBatch> {
        let (records, schema) = (self.records(rank, step), template.schema());
        let numbers = |get: fn(&Record) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter(records.iter().map(|record| given(get(record)))))
        };
        let columns = schema.fields().iter().zip(template.columns()).map(|(field, same)| match &**field.name() {
            "step" => numbers(|record| record.step),
            "start_ns" => numbers(|record| record.start_ns),
            "duration_ns" => numbers(|record| record.duration_ns),
            "launch_ns" => numbers(|record| record.launch_ns),
            "seq" => numbers(|record| record.seq),
            _ => same.clone(),
        });
        RecordBatch::try_new(schema.clone(), columns.collect())
    }
}

fn given(number: i64) -> Option<i64> {
    (number != NONE).then_some(number)
}
