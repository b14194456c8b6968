//! Turns what happens into events, as far as the recording sees it.

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{Message, Result, Source, Watermark};

use super::effects::Effects;
use super::engine::Engine;
use super::layout::Layout;
use super::model::SEND_RECV_KERNEL;
use super::rng::{Purpose, Random};
use super::span::{Comm, Exchange, Span, Stream, What};
use super::{Depth, Label, Simulate};

/// Every job begins at the start of 2025, in UTC.
const EPOCH_NS: i64 = 1_735_689_600_000_000_000;
/// The id of each `Stream`.
const DEVICE_STREAMS: [i64; Stream::COUNT] = [0, 7, 20, 24, 28, 32, 36, 40, 44, 48];
const MAIN_THREAD: i64 = 1000;

/// The source: step after step, with a watermark behind each.
pub(super) struct Recorder {
    engine: Engine,
    rows: Rows,
    batch_rows: usize,
    /// The `member` rows still to write, which come first.
    members: std::vec::IntoIter<(usize, Comm)>,
    /// The step of the engine's spans, and how many of them are written.
    step: usize,
    written: usize,
    watermark: Option<Watermark>,
}

impl Recorder {
    pub(super) fn new(job: Simulate, batch_rows: usize) -> Self {
        let engine = Engine::new(&job, Effects::new(&job, |_| false));
        let members = memberships(&job).into_iter();
        Self { engine, rows: Rows::new(job), batch_rows, members, step: 0, written: 0, watermark: None }
    }

    /// Writes rows until the batch is full, or a watermark is due, or the job is over.
    fn fill(&mut self) -> Result<()> {
        while self.rows.builder.len() < self.batch_rows {
            if let Some((rank, comm)) = self.members.next() {
                self.rows.push_member(rank, comm)?;
            } else if let Some(span) = self.engine.spans.get(self.written) {
                self.rows.push_span(span, self.step)?;
                self.written += 1;
            } else if self.step < self.engine.step {
                self.step = self.engine.step;
                self.watermark = self.watermark_before(self.step);
            } else if self.watermark.is_none() && self.step < self.engine.job.steps {
                self.engine.advance();
                self.written = 0;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn watermark_before(&self, step: usize) -> Option<Watermark> {
        let job = &self.engine.job;
        if step == job.steps {
            return Some(Watermark::complete().within("job", self.rows.name.as_str()));
        }
        job.records(Label::Steps).then(|| Watermark::before("step", step as i64))
    }
}

#[async_trait]
impl Source for Recorder {
    fn schema(&self) -> SchemaRef {
        events::schema()
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        self.fill()?;
        if self.rows.builder.is_empty() {
            return Ok(self.watermark.take().map(Message::Watermark));
        }
        Ok(Some(Message::Batch(self.rows.builder.finish()?)))
    }
}

fn memberships(job: &Simulate) -> Vec<(usize, Comm)> {
    if !job.records(Label::Groups) || !matches!(job.depth, Depth::Kernels | Depth::Collectives) {
        return Vec::new();
    }
    let comms: Vec<Comm> = job.layout().parallelisms().map(Comm::Group).chain([Comm::World]).collect();
    (0..job.layout().ranks()).flat_map(|rank| comms.iter().map(move |&comm| (rank, comm))).collect()
}

struct Rows {
    job: Simulate,
    layout: Layout,
    name: String,
    /// Each machine's name, and the time on its clock when the job begins.
    hosts: Vec<(String, i64)>,
    is_missing: Vec<bool>,
    builder: EventBuilder,
}

impl Rows {
    fn new(job: Simulate) -> Self {
        let layout = job.layout();
        let mut clocks = Random::new(job.seed, Purpose::Clock, &[]);
        let host = |host| (format!("node{host}"), EPOCH_NS + (1e6 * job.skew_ms * clocks.between(-1.0, 1.0)) as i64);
        let hosts = (0..=layout.host_of(layout.ranks() - 1)).map(host).collect();
        let mut is_missing = vec![false; layout.ranks()];
        job.missing.iter().for_each(|&rank| is_missing[rank] = true);
        Self { name: format!("simulated-{}", job.seed), job, layout, hosts, is_missing, builder: EventBuilder::new() }
    }

    fn push_member(&mut self, rank: usize, comm: Comm) -> Result<()> {
        let name = self.comm_name(rank, comm);
        let mut event = Event::new(Kind::Member, &name);
        event.comm = Some(&name);
        self.push(rank, event)
    }

    fn push_span(&mut self, span: &Span, step: usize) -> Result<()> {
        let (kind, name) = match (span.what, self.job.depth) {
            (What::Step, _) if self.job.records(Label::Steps) => (Kind::Step, "step"),
            (What::Phase(name), Depth::Kernels | Depth::Phases) => (Kind::Phase, name),
            (What::Detail(kind, name), Depth::Kernels) => (kind, name),
            (What::Exchange(exchange), Depth::Kernels | Depth::Collectives) => {
                return self.push_exchange(span, step, exchange);
            }
            _ => return Ok(()),
        };
        self.push(span.rank, self.timed(Event::new(kind, name), span, step))
    }

    fn push_exchange(&mut self, span: &Span, step: usize, exchange: Exchange) -> Result<()> {
        let Exchange { transfer, comm, seq, peer, bytes } = exchange;
        let name = if self.job.is_on_gpu() { transfer.kernel } else { transfer.gloo };
        let has_groups = self.job.records(Label::Groups);
        // NCCL runs an all-to-all as sends, and only the group's labels say otherwise.
        let kind =
            if peer.is_some() || (name == SEND_RECV_KERNEL && !has_groups) { Kind::P2p } else { Kind::Collective };
        let mut event = self.timed(Event::new(kind, name), span, step);
        if !has_groups {
            return self.push(span.rank, event);
        }
        let (comm, attrs) = (self.comm_name(span.rank, comm), [("collective", transfer.operation)]);
        (event.comm, event.attrs) = (Some(comm.as_str()), attrs.as_slice());
        (event.peer, event.bytes) = (peer.map(|peer| peer as i64), Some(bytes as i64));
        event.seq = self.job.records(Label::Sequence).then_some(seq as i64);
        self.push(span.rank, event)
    }

    /// A number, as in PyTorch: it does not give the group's purpose away.
    fn comm_name(&self, rank: usize, comm: Comm) -> String {
        let (family, first) = match comm {
            Comm::World => return "0".into(),
            Comm::Group(of) => (of as usize, self.layout.group(of, rank).first),
            Comm::Channel(channel) => {
                (3 + usize::from(channel.is_backward), self.layout.counterpart(rank, channel.from))
            }
        };
        (1 + family * self.layout.ranks() + first).to_string()
    }

    fn timed<'a>(&self, mut event: Event<'a>, span: &Span, step: usize) -> Event<'a> {
        let on_clock = |time: f64| self.hosts[self.layout.host_of(span.rank)].1 + time as i64;
        let clock = span.clock(self.job.is_on_gpu());
        let is_on_device = clock == events::Clock::Device;
        let index = span.stream.index();
        event.clock = Some(clock);
        event.stream = Some(if is_on_device { DEVICE_STREAMS[index] } else { MAIN_THREAD + index as i64 });
        event.duration_ns = Some(span.end as i64 - span.start as i64);
        event.step = self.job.records(Label::Steps).then_some(step as i64);
        event.microbatch = span.microbatch.filter(|_| self.job.records(Label::Stages)).map(|number| number as i64);
        if self.job.records(Label::Starts) {
            event.start_ns = Some(on_clock(span.start));
            event.launch_ns = span.launch.filter(|_| is_on_device).map(on_clock);
        }
        event
    }

    fn push(&mut self, rank: usize, event: Event<'_>) -> Result<()> {
        if self.is_missing[rank] {
            return Ok(());
        }
        let (mut event, layout) = (event, self.layout);
        (event.job, event.rank, event.world_size) =
            (Some(self.name.as_str()), Some(rank as i64), Some(layout.ranks() as i64));
        if layout.stages > 1 && self.job.records(Label::Stages) {
            event.stage = Some(layout.stage_of(rank) as i64);
        }
        if self.job.records(Label::Hosts) {
            event.host = Some(&self.hosts[layout.host_of(rank)].0);
            event.device = self.job.is_on_gpu().then_some((rank % layout.ranks_per_host) as i64);
        }
        self.builder.push(&event)
    }
}
