//! Plays the program, one instruction at a time, on the clocks of each rank's host and streams.

use std::collections::VecDeque;

use lagline_core::events::Kind;

use super::effects::Effects;
use super::layout::Layout;
use super::program::{self, Action, Instruction, Work};
use super::rng::{Purpose, Random};
use super::span::{Arrival, Span, Stream, What};
use super::{Parallelism, Simulate, model};

/// What the host spends on one operator, and between two.
const OPERATOR_NS: f64 = 12_000.0;
const INTERPRETER_NS: f64 = 3_000.0;
/// From a launch to the earliest start, and from one kernel to the next.
const LAUNCH_LATENCY_NS: f64 = 5_000.0;
const KERNEL_GAP_NS: f64 = 1_000.0;
/// Healthy devices differ by up to this share, throughout the job.
const SPEED_SPREAD: f64 = 0.01;
/// These are shares of a nominal step. Each warm-up step loses a quarter of what the one before did.
const LOADER_SHARE: f64 = 0.002;
const WARMUP_SHARE: f64 = 2.5;
const CHECKPOINT_SHARE: f64 = 2.0;

#[derive(Clone, Default)]
pub(super) struct Rank {
    /// When each stream is next free.
    free_at: [f64; Stream::COUNT],
    pub(super) prefetched_at: f64,
    /// The operations so far on each stream.
    pub(super) issued: [u64; Stream::COUNT],
    standing_pace: f64,
    /// The rank's own speed, with this step's drift.
    pace: f64,
    step_start: f64,
    /// On the host and on the device.
    phase_start: (f64, f64),
}

impl Rank {
    pub(super) fn free_at(&mut self, stream: Stream) -> &mut f64 {
        &mut self.free_at[stream.index()]
    }
}

pub(super) struct Engine {
    pub(super) job: Simulate,
    pub(super) layout: Layout,
    pub(super) effects: Effects,
    /// Drawn from in the same order whatever the faults are.
    pub(super) noise: Random,
    pub(super) ranks: Vec<Rank>,
    /// For each channel, the sends that no receive has met yet, each with all its senders.
    pub(super) posted: Vec<VecDeque<Vec<Arrival>>>,
    pub(super) step: usize,
    /// What the last instruction gave.
    pub(super) spans: Vec<Span>,
    program: Vec<Instruction>,
    played: usize,
}

impl Engine {
    pub(super) fn new(job: &Simulate, effects: Effects) -> Self {
        let mut hardware = Random::new(job.seed, Purpose::Hardware, &[]);
        let rank = |_| Rank { standing_pace: 1.0 + hardware.between(0.0, SPEED_SPREAD), ..Rank::default() };
        Self {
            job: job.clone(),
            layout: job.layout(),
            effects,
            noise: Random::new(job.seed, Purpose::Noise, &[]),
            ranks: (0..job.layout().ranks()).map(rank).collect(),
            posted: vec![VecDeque::new(); 2 * job.pipeline],
            step: 0,
            spans: Vec::new(),
            program: Vec::new(),
            played: 0,
        }
    }

    /// Plays one instruction of `step`, and says whether that ended the step.
    pub(super) fn advance(&mut self) -> bool {
        if self.played == 0 {
            self.effects.begin_step(self.step);
            let is_due = |every: usize| (self.step + 1).is_multiple_of(every);
            self.program = program::of_step(&self.job, is_due(self.job.eval_every), is_due(self.job.checkpoint_every));
        }
        self.spans.clear();
        self.play(self.program[self.played]);
        self.played = (self.played + 1) % self.program.len();
        self.step += usize::from(self.played == 0);
        self.played == 0
    }

    /// The time on the host that is furthest on.
    pub(super) fn now(&self) -> f64 {
        self.ranks.iter().map(|rank| rank.free_at[Stream::Main.index()]).fold(0.0, f64::max)
    }

    fn play(&mut self, instruction: Instruction) {
        let Instruction { stage, microbatch, action } = instruction;
        let ranks = self.layout.stage(stage);
        match action {
            Action::Load => ranks.for_each(|rank| self.load(rank)),
            Action::MayStall(pass) => ranks.for_each(|rank| self.stall(rank, pass)),
            Action::BeginPhase => ranks.for_each(|rank| self.begin_phase(rank)),
            Action::EndPhase(name) => ranks.for_each(|rank| self.end_phase(rank, name, microbatch)),
            Action::Compute(work) => ranks.for_each(|rank| self.compute(rank, work, microbatch)),
            Action::Collective(of, transfer, needed) => self.collectives(instruction, of, transfer, needed),
            Action::Barrier => self.barrier(),
            Action::AwaitPrefetch => ranks.for_each(|rank| self.hold(rank, self.ranks[rank].prefetched_at)),
            Action::AwaitGradients => ranks.for_each(|rank| {
                let reduced_at = *self.ranks[rank].free_at(Stream::Group(Parallelism::Data));
                self.hold(rank, reduced_at);
            }),
            Action::Send(channel) => self.send(channel, microbatch),
            Action::Receive(channel) => self.receive(channel, microbatch),
            Action::Synchronize => ranks.for_each(|rank| self.synchronize(rank)),
            Action::Checkpoint => {
                let time = CHECKPOINT_SHARE * self.job.nominal_step_ns() * self.noise.wobble(0.1);
                self.on_host(0, What::Phase("save_checkpoint"), time);
            }
            Action::EndStep => ranks.for_each(|rank| {
                let (start, end) = (self.ranks[rank].step_start, *self.ranks[rank].free_at(Stream::Main));
                self.spans.push(Span::new(rank, Stream::Main, start, end, What::Step));
            }),
        }
    }

    /// Keeps the host busy for `time`, and returns when that ends.
    fn on_host(&mut self, rank: usize, what: What, time: f64) -> f64 {
        let host = self.ranks[rank].free_at(Stream::Main);
        let (start, end) = (*host, *host + time);
        *host = end + INTERPRETER_NS;
        self.spans.push(Span::new(rank, Stream::Main, start, end, what));
        end
    }

    /// Has the host call an operator. Returns the launch, and the earliest start after the kernels launched so far.
    pub(super) fn launch(&mut self, rank: usize, operator: &'static str) -> (f64, f64) {
        let time = OPERATOR_NS * self.noise.wobble(0.2);
        let launch = self.on_host(rank, What::Detail(Kind::Host, operator), time) - 0.3 * time;
        (launch, (launch + LAUNCH_LATENCY_NS).max(*self.ranks[rank].free_at(Stream::Compute) + KERNEL_GAP_NS))
    }

    /// Lets no further computation start before `time`.
    pub(super) fn hold(&mut self, rank: usize, time: f64) {
        let free_at = self.ranks[rank].free_at(if self.job.is_on_gpu() { Stream::Compute } else { Stream::Main });
        *free_at = free_at.max(time);
    }

    fn load(&mut self, rank: usize) {
        let state = &mut self.ranks[rank];
        state.step_start = *state.free_at(Stream::Main);
        state.pace = state.standing_pace * self.noise.wobble(self.job.call_noise() / 4.0);
        let nominal = self.job.nominal_step_ns();
        let delay = self.effects.loader_delay_ns(rank) * self.noise.wobble(0.05);
        let time = LOADER_SHARE * nominal * self.noise.wobble(0.2) + delay;
        self.on_host(rank, What::Phase(model::LOADER), time);
        if self.step < self.job.warmup {
            let time = WARMUP_SHARE * nominal * 0.25f64.powf(self.step as f64) * self.noise.wobble(0.1);
            let allocator = if self.job.is_on_gpu() { "cudaMalloc" } else { "aten::empty" };
            self.on_host(rank, What::Detail(Kind::Host, allocator), time);
        }
    }

    fn stall(&mut self, rank: usize, pass: usize) {
        for (name, time) in self.effects.stalls(rank, pass).collect::<Vec<_>>() {
            self.on_host(rank, What::Detail(Kind::Host, name), time);
        }
    }

    fn begin_phase(&mut self, rank: usize) {
        let state = &mut self.ranks[rank];
        let host = *state.free_at(Stream::Main);
        state.phase_start = (host, state.free_at(Stream::Compute).max(host));
    }

    fn end_phase(&mut self, rank: usize, name: &'static str, microbatch: Option<usize>) {
        let state = &mut self.ranks[rank];
        let (on_host, on_device) = state.phase_start;
        let mut span = Span::new(rank, Stream::Main, on_host, *state.free_at(Stream::Main), What::Phase(name));
        span.microbatch = microbatch;
        if self.job.is_on_gpu() {
            let end = state.free_at(Stream::Compute).max(on_device);
            self.spans.push(Span { stream: Stream::Compute, start: on_device, end, ..span });
            span.what = What::Detail(Kind::Phase, name);
        }
        self.spans.push(span);
    }

    fn compute(&mut self, rank: usize, work: Work, microbatch: Option<usize>) {
        let (kernel, operator) = work.kernel.names[usize::from(work.is_backward)];
        let pace = self.ranks[rank].pace * self.noise.wobble(self.job.call_noise());
        let time = work.share * self.job.layer_ns() * pace * self.effects.kernel_factor(rank, work, microbatch);
        if !self.job.is_on_gpu() {
            self.on_host(rank, What::Detail(Kind::Host, operator), time);
            return;
        }
        let (launch, start) = self.launch(rank, operator);
        *self.ranks[rank].free_at(Stream::Compute) = start + time;
        let span = Span::new(rank, Stream::Compute, start, start + time, What::Detail(Kind::Kernel, kernel));
        self.spans.push(Span { launch: Some(launch), microbatch, ..span });
    }

    fn synchronize(&mut self, rank: usize) {
        let state = &mut self.ranks[rank];
        let wait = state.free_at.into_iter().fold(0.0, f64::max) - *state.free_at(Stream::Main);
        if self.job.is_on_gpu() {
            self.on_host(rank, What::Detail(Kind::Host, "cudaDeviceSynchronize"), wait + LAUNCH_LATENCY_NS);
        } else {
            *state.free_at(Stream::Main) += wait;
        }
    }
}
