//! Refuses an impossible job, and names the option at fault.

use std::fmt::Display;
use std::ops::RangeInclusive;

use lagline_core::{Error, Result};

use super::{Depth, Fault, FaultKind, Label, Parallelism, Part, Simulate};

pub(super) const MAX_RANKS: usize = 1 << 20;
/// A step's program is held in memory, and grows with this product.
const MAX_LAYER_PASSES: usize = 1 << 18;
/// Times are counted in floats, which hold whole nanoseconds for about 100 days.
const MAX_JOB_NS: f64 = 4e15;

impl Simulate {
    /// The job to run: the drawn one if it is `random`.
    pub(super) fn checked(&self) -> Result<Self> {
        if self.random {
            let is_bare = *self == Self { random: true, ..Self::new(self.seed) };
            require(is_bare, "random", "it draws the whole job, so only `seed` can go with it")?;
            return Self::random(self.seed).checked();
        }
        self.check_ranges()?;
        self.check_layout()?;
        for fault in &self.faults {
            self.check_fault(fault).map_err(|cause| Error::config(format!("fault `{fault}`: {cause}")))?;
        }
        Ok(self.clone())
    }

    fn check_ranges(&self) -> Result<()> {
        within("steps", self.steps, 1..=1_000_000_000)?;
        within("tensor", self.tensor, 1..=1024)?;
        within("data", self.data, 1..=MAX_RANKS)?;
        within("pipeline", self.pipeline, 1..=1024)?;
        within("expert", self.expert, 1..=self.data)?;
        within("microbatches", self.microbatch_count(), 1..=4096)?;
        within("layers", self.layers, 1..=1024)?;
        within("ranks_per_host", self.ranks_per_host, 1..=MAX_RANKS)?;
        within("layer_ms", self.layer_ms, 0.01..=60_000.0)?;
        within("traffic", self.traffic, 0.0..=1000.0)?;
        within("noise", self.call_noise(), 0.0..=0.5)?;
        within("skew_ms", self.skew_ms, 0.0..=3_600_000.0)?;
        within("end_jitter_us", self.end_jitter_ns() / 1e3, 0.0..=1_000_000.0)
    }

    fn check_layout(&self) -> Result<()> {
        let ranks = self.layout().ranks();
        require(ranks <= MAX_RANKS, "data", format!("tensor × data × pipeline can be at most {MAX_RANKS} ranks"))?;
        require(self.data.is_multiple_of(self.expert), "expert", "it has to divide `data`")?;
        let fits = self.pipeline * self.microbatch_count() * self.layers <= MAX_LAYER_PASSES;
        require(fits, "microbatches", format!("pipeline × microbatches × layers can be at most {MAX_LAYER_PASSES}"))?;
        require(self.steps as f64 * self.nominal_step_ns() <= MAX_JOB_NS, "steps", "the job would take over 46 days")?;
        if self.chunks() > 1 {
            let is_multiple = self.microbatch_count().is_multiple_of(self.pipeline);
            require(is_multiple, "microbatches", "an interleaved schedule needs a multiple of `pipeline`")?;
            require(self.layers.is_multiple_of(2), "layers", "an interleaved schedule needs an even number")?;
        }
        let has_rows = self.depth != Depth::Steps || self.records(Label::Steps);
        require(has_rows, "omit", "without `steps`, the depth `steps` records nothing")?;
        self.missing.iter().try_for_each(|&rank| within("missing", rank, 0..=ranks - 1))
    }

    fn check_fault(&self, fault: &Fault) -> Result<(), String> {
        fault.check_keys()?;
        let ensure = |holds: bool, cause: &str| if holds { Ok(()) } else { Err(cause.to_owned()) };
        let (ranks, steps) = (self.layout().ranks(), self.steps);
        ensure(fault.ranks.iter().all(|&rank| rank < ranks), &format!("`ranks` go from 0 to {}", ranks - 1))?;
        ensure(fault.from.is_none_or(|from| from < steps), &format!("`from` has to be below the {steps} steps"))?;
        ensure(fault.steps.iter().all(|&step| step < steps), &format!("`steps` go from 0 to {}", steps - 1))?;
        ensure(fault.factor.is_none_or(|factor| (1.0..=1000.0).contains(&factor)), "`factor` goes from 1 to 1000")?;
        ensure(fault.ms.is_none_or(|ms| (0.0..=3_600_000.0).contains(&ms)), "`ms` goes from 0 to 3600000")?;
        ensure(fault.ramp != Some(0) && fault.reset != Some(0), "`ramp` and `reset` have to be above 0")?;
        ensure(fault.ramp.is_some() || fault.reset.is_none(), "`reset` needs a `ramp`")?;
        match (fault.kind, fault.of) {
            (FaultKind::Stage, _) => {
                let last = self.pipeline - 1;
                ensure(last > 0, "it needs a `pipeline` of 2 stages or more")?;
                ensure(fault.stage <= Some(last), &format!("`stage` goes from 0 to {last}"))?;
                ensure(fault.part != Some(Part::Loss) || fault.stage == Some(last), "only the last stage has the loss")
            }
            (FaultKind::Experts, _) | (_, Some(Parallelism::Expert)) => {
                ensure(self.expert > 1, "it needs `expert` to be 2 or more")
            }
            (_, Some(Parallelism::Tensor)) => ensure(self.tensor > 1, "it needs `tensor` to be 2 or more"),
            (_, Some(Parallelism::Data)) => ensure(self.data > 1, "it needs `data` to be 2 or more"),
            (FaultKind::Link, _) => ensure(ranks > 1, "it needs 2 ranks or more"),
            _ => Ok(()),
        }
    }
}

fn require(holds: bool, option: &str, cause: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::config(format!("option `{option}`: {cause}"))) }
}

fn within<T: PartialOrd + Display>(option: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    require(range.contains(&value), option, format!("{value} is not from {} to {}", range.start(), range.end()))
}
