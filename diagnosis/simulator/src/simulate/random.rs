//! Draws a whole job from a seed. Each fault that it draws can be known, in principle, from what is recorded.

use super::fault::sorted;
use super::rng::{Purpose, Random};
use super::truth::cause_of;
use super::{Backend, Depth, Fault, FaultKind, Label, Order, Parallelism, Part, Sharding, Simulate};

const HEALTHY_SHARE: f64 = 1.0 / 3.0;
const MAX_RANKS: usize = 64;
/// Ranks × layers × microbatches. It keeps a job to some hundred thousand events.
const MAX_STEP_SIZE: usize = 256;
/// The steps that a fault with an onset leaves on either side of it.
const ONSET_MARGIN: usize = 8;

impl Simulate {
    /// A job whose layout, recording and faults are all drawn from `seed`. A third are healthy.
    ///
    /// A later release may draw another job from the same seed.
    pub fn random(seed: u64) -> Self {
        let mut draw = Draw { job: Self::new(seed), rng: Random::new(seed, Purpose::Job, &[]) };
        draw.depth();
        draw.layout();
        draw.nuisance();
        draw.labels();
        if !draw.rng.chance(HEALTHY_SHARE) {
            draw.faults();
        }
        draw.missing_ranks();
        draw.job
    }
}

struct Draw {
    job: Simulate,
    rng: Random,
}

impl Draw {
    fn depth(&mut self) {
        let shallow = self.rng.pick(&[Depth::Phases, Depth::Collectives, Depth::Steps]);
        self.job.depth = if self.rng.chance(0.7) { Depth::Kernels } else { shallow };
        self.job.backend = if self.rng.chance(0.8) { Backend::Gpu } else { Backend::Gloo };
    }

    fn layout(&mut self) {
        let Self { job, rng } = self;
        // A collective inside a phase makes the phase as long on every member, which hides the culprit.
        let may_meet_in_phases = job.depth != Depth::Phases;
        loop {
            job.tensor = if may_meet_in_phases { rng.pick(&[1, 1, 1, 2, 2, 4, 8]) } else { 1 };
            job.data = rng.pick(&[1, 2, 2, 4, 4, 8, 8, 16, 32]);
            job.pipeline = rng.pick(&[1, 1, 1, 2, 2, 4, 4, 8]);
            job.layers = rng.pick(&[2, 2, 4]);
            job.microbatches = Some(job.pipeline * rng.pick(&[1, 1, 2]));
            let ranks = job.layout().ranks();
            if (2..=MAX_RANKS).contains(&ranks) && ranks * job.layers * job.microbatch_count() <= MAX_STEP_SIZE {
                break;
            }
        }
        if may_meet_in_phases && rng.chance(0.3) {
            job.expert = rng.pick(&[2, 4, 8]).min(job.data);
        }
        if may_meet_in_phases && job.data > 1 && rng.chance(0.35) {
            job.sharding = Sharding::Fsdp;
        }
        job.schedule =
            rng.pick(&[Order::GPipe, Order::OneForwardOneBackward, Order::OneForwardOneBackward, Order::Interleaved]);
        job.overlap = rng.chance(0.7);
        job.ranks_per_host = rng.pick(&[2, 4, 8, 8]).max(job.tensor);
        job.steps = 24 + rng.below(17);
        job.layer_ms = rng.scale(4.0, 40.0);
        job.traffic = rng.scale(0.5, 2.0);
    }

    fn nuisance(&mut self) {
        let Self { job, rng } = self;
        let (noise, jitter) = if job.is_on_gpu() { (0.015, 4.0) } else { (0.06, 100.0) };
        job.noise = Some(rng.scale(noise / 2.0, noise * 1.5));
        job.end_jitter_us = Some(rng.scale(jitter / 4.0, jitter * 4.0));
        job.skew_ms = if rng.chance(0.5) { rng.scale(0.1, 20.0) } else { 0.0 };
        job.warmup = rng.pick(&[0, 0, 1, 2]);
        // Where phases have no names, these look like stalls.
        if matches!(job.depth, Depth::Kernels | Depth::Phases) {
            job.eval_every = if rng.chance(0.2) { 8 + rng.below(8) } else { 0 };
            job.checkpoint_every = if rng.chance(0.2) { 10 + rng.below(10) } else { 0 };
        }
    }

    fn labels(&mut self) {
        let Self { job, rng } = self;
        for (label, probability) in
            [(Label::Groups, 0.3), (Label::Sequence, 0.2), (Label::Stages, 0.5), (Label::Hosts, 0.3)]
        {
            if rng.chance(probability) {
                job.omit.push(label);
            }
        }
        // With no times, only labels can say which collectives are one, and which ranks are a stage.
        let (label, probability) = match job.depth {
            Depth::Kernels => (Label::Steps, 0.1),
            Depth::Collectives if !job.records(Label::Groups) || !job.records(Label::Sequence) => return,
            Depth::Phases if !job.records(Label::Stages) && job.pipeline > 1 => return,
            _ => (Label::Starts, 0.5),
        };
        if rng.chance(probability) {
            job.omit.push(label);
        }
    }

    fn faults(&mut self) {
        let count = if self.job.depth == Depth::Kernels { self.rng.pick(&[1, 1, 1, 1, 1, 1, 2, 2, 2, 3]) } else { 1 };
        for _ in 0..count {
            // Two faults of one cause cannot be told from a single one.
            let is_new = |kind: &FaultKind| self.job.faults.iter().all(|fault| cause_of(fault.kind) != cause_of(*kind));
            let kinds: Vec<FaultKind> = self.knowable_kinds().filter(is_new).collect();
            let kind = self.rng.pick(&kinds);
            let fault = self.fault(kind);
            self.job.faults.push(fault);
        }
    }

    /// Each as often as its weight.
    fn knowable_kinds(&self) -> impl Iterator<Item = FaultKind> {
        let job = &self.job;
        let sees_transfers = job.depth != Depth::Phases;
        let sees_work = matches!(job.depth, Depth::Kernels | Depth::Phases);
        let has_groups = job.layout().stage_size() > 1;
        // Between a pipeline's phases, a stall looks like the wait for another stage.
        let sees_stalls = job.depth != Depth::Phases || job.pipeline == 1;
        let kinds = [
            (FaultKind::Compute, 5, true),
            (FaultKind::Link, 2, sees_transfers && has_groups),
            (FaultKind::Group, 2, sees_transfers && has_groups),
            (FaultKind::Loader, 2, true),
            (FaultKind::Gc, 1, sees_stalls),
            (FaultKind::Compile, 1, sees_stalls),
            (FaultKind::Stage, 6, sees_work && job.pipeline > 1),
            (FaultKind::Sequences, 2, sees_work && job.data > 1),
            (FaultKind::Experts, 5, job.depth == Depth::Kernels && job.expert > 1),
        ];
        kinds.into_iter().filter(|kind| kind.2).flat_map(|(kind, weight, _)| std::iter::repeat_n(kind, weight))
    }

    fn fault(&mut self, kind: FaultKind) -> Fault {
        let layout = self.job.layout();
        let rank = self.rng.below(layout.ranks());
        let fault = Fault::new(kind);
        match kind {
            FaultKind::Compute => self.slow_kernels(fault, rank),
            FaultKind::Link | FaultKind::Group => self.slow_transfers(fault, rank),
            FaultKind::Loader => {
                let fault = self.on_one_or_all(fault, rank).ms(self.steps_in_ms(0.1, 1.5));
                // Collectives alone show no loader, only time that is the same for all or that a stage's work explains.
                let is_hidden =
                    self.job.depth == Depth::Collectives && (fault.ranks.is_empty() || layout.stage_size() == 1);
                self.with_onset(fault, is_hidden)
            }
            FaultKind::Gc | FaultKind::Compile => {
                let first = self.job.warmup + 3;
                let steps: Vec<usize> =
                    (0..=self.rng.below(3)).map(|_| first + self.rng.below(self.job.steps - first)).collect();
                self.on_one_or_all(fault, rank).ms(self.steps_in_ms(1.0, 8.0)).steps(steps)
            }
            FaultKind::Stage => {
                let fault = fault.stage(layout.stage_of(rank)).factor(self.rng.scale(1.15, 2.2));
                match self.rng.below(4) {
                    0 => fault.part(Part::Backward),
                    1 => fault.part(Part::Loss).stage(layout.stages - 1),
                    _ => fault,
                }
            }
            FaultKind::Sequences if self.rng.chance(0.5) => {
                fault.part(Part::Attention).factor(self.rng.scale(2.0, 8.0))
            }
            FaultKind::Sequences => fault.factor(self.rng.scale(1.3, 3.0)),
            FaultKind::Experts => {
                // Every copy of the expert is hot, and so is every shard of a copy.
                let place = |rank| layout.replica_of(rank) % self.job.expert;
                let copies = layout.stage(layout.stage_of(rank)).filter(|&other| place(other) == place(rank));
                let fault = fault.ranks(copies).factor(self.rng.scale(1.4, 4.0));
                self.with_onset(fault, false)
            }
        }
    }

    fn slow_kernels(&mut self, fault: Fault, rank: usize) -> Fault {
        let layout = self.job.layout();
        let half = layout.ranks() / 2;
        let size = self.rng.pick(&[1, 1, 1, layout.ranks_per_host.min(half), half]);
        let first = rank - rank % size;
        let fault = fault.ranks(first..first + size);
        let fault = match self.rng.pick(&[None, None, None, Some(Part::Gemm), Some(Part::Attention)]) {
            Some(part) => fault.part(part).factor(self.rng.scale(1.3, 4.0)),
            None => fault.factor(self.rng.scale(1.1, 2.5)),
        };
        // Whole stages that were always slow look like stages with more work.
        self.with_onset(fault, size >= layout.stage_size())
    }

    fn slow_transfers(&mut self, fault: Fault, rank: usize) -> Fault {
        let layout = self.job.layout();
        let mut parallelisms: Vec<Parallelism> = layout.parallelisms().collect();
        let mut fault = fault.ranks([rank]).factor(self.rng.scale(2.0, 12.0));
        if fault.kind == FaultKind::Group {
            parallelisms = vec![self.rng.pick(&parallelisms)];
            fault = fault.of(parallelisms[0]);
        }
        // A group that was always slow shows only beside another of its kind.
        let is_alone = parallelisms.iter().any(|&of| layout.group(of, rank).size == layout.ranks());
        self.with_onset(fault, is_alone)
    }

    fn on_one_or_all(&mut self, fault: Fault, rank: usize) -> Fault {
        if self.rng.chance(0.7) { fault.ranks([rank]) } else { fault }
    }

    fn steps_in_ms(&mut self, low: f64, high: f64) -> f64 {
        (self.rng.scale(low, high) * self.job.nominal_step_ns() / 1e6).ceil()
    }

    /// Gives it an onset by chance, or because nothing else would show it.
    fn with_onset(&mut self, fault: Fault, is_needed: bool) -> Fault {
        if is_needed || self.job.depth == Depth::Steps || self.rng.chance(0.5) {
            return fault.from_step(ONSET_MARGIN + self.rng.below(self.job.steps - 2 * ONSET_MARGIN));
        }
        fault
    }

    fn missing_ranks(&mut self) {
        let Self { job, rng } = self;
        let layout = job.layout();
        if layout.stage_size() >= 8 && rng.chance(0.2) {
            let lost = (0..=rng.below(layout.stage_size() / 8)).map(|_| rng.below(layout.ranks()));
            job.missing = sorted(lost.filter(|&rank| !job.faults.iter().any(|fault| is_witness(job, fault, rank))));
        }
    }
}

/// Whether the fault cannot be told without this rank. A slow transfer looks like the wait for a member not recorded.
fn is_witness(job: &Simulate, fault: &Fault, rank: usize) -> bool {
    let layout = job.layout();
    let shares = |of| layout.group(of, rank).members().any(|member| fault.strikes(member));
    let is_in_line = || (0..layout.stages).any(|stage| fault.strikes(layout.counterpart(rank, stage)));
    match fault.kind {
        FaultKind::Link => layout.parallelisms().any(shares) || is_in_line(),
        FaultKind::Group => fault.of.is_some_and(shares),
        _ => job.culprits(fault).contains(&rank),
    }
}
