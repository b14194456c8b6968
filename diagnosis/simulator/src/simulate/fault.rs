//! A fault to inject, and its spelling: `compute:ranks=4-7,factor=1.5,from=15`.

use std::fmt;
use std::str::FromStr;

use lagline_core::options::unknown;
use lagline_core::{Error, Result};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::check::MAX_RANKS;

/// What goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum FaultKind {
    /// The kernels of `ranks` take `factor` times as long.
    Compute,
    /// Every transfer that one of `ranks` is in takes `factor` times as long.
    Link,
    /// Transfers take `factor` times as long in those groups `of` one parallelism that hold one of `ranks`.
    Group,
    /// The data loader takes `ms` more in each step, on `ranks` or on all.
    Loader,
    /// Garbage collection stops the host for `ms`, somewhere in each of `steps`, on `ranks` or on all.
    Gc,
    /// Compilation stops the host for `ms`, at the start of each of `steps`, on `ranks` or on all.
    Compile,
    /// A pipeline `stage` has `factor` times the work of the others.
    Stage,
    /// Each microbatch has its own length, up to `factor` times the shortest.
    Sequences,
    /// The experts on `ranks` get `factor` times as many tokens as the others in their group.
    Experts,
}

/// A kind of process group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Parallelism {
    /// Ranks that share each layer.
    Tensor,
    /// Ranks that hold the same weights.
    Data,
    /// Ranks that share a layer's experts.
    Expert,
}

/// A part of the model's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Part {
    /// The forward pass.
    Forward,
    /// The backward pass.
    Backward,
    /// The attention kernels.
    Attention,
    /// The matrix products.
    Gemm,
    /// The output layer and the loss, on the last stage.
    Loss,
}

/// A fault to inject. [`FaultKind`] says which settings each kind takes.
///
/// ```
/// use lagline_simulator::simulate::{Fault, FaultKind};
///
/// let fault = Fault::new(FaultKind::Compute).ranks(4..8).factor(1.5).from_step(15);
/// assert_eq!(fault, "compute:ranks=4-7,factor=1.5,from=15".parse()?);
/// # Ok::<(), lagline_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Fault {
    pub(super) kind: FaultKind,
    /// Sorted.
    pub(super) ranks: Vec<usize>,
    pub(super) of: Option<Parallelism>,
    pub(super) stage: Option<usize>,
    pub(super) part: Option<Part>,
    pub(super) factor: Option<f64>,
    pub(super) ms: Option<f64>,
    pub(super) from: Option<usize>,
    pub(super) ramp: Option<usize>,
    pub(super) reset: Option<usize>,
    /// Sorted.
    pub(super) steps: Vec<usize>,
}

impl Fault {
    /// A fault with no settings yet.
    pub fn new(kind: FaultKind) -> Self {
        let (ranks, steps) = (Vec::new(), Vec::new());
        Self {
            kind,
            ranks,
            of: None,
            stage: None,
            part: None,
            factor: None,
            ms: None,
            from: None,
            ramp: None,
            reset: None,
            steps,
        }
    }

    setters! {
        /// Which kind of group is slow.
        of: Parallelism,
        /// Which stage has more work.
        stage: usize,
        /// Limits slow kernels, a long stage or uneven sequences to one part of the work.
        part: Part,
        /// How many times as long the work takes.
        factor: f64,
        /// How long the host is held up.
        ms: f64,
        /// Makes it creep in: it grows evenly to its full size over this many steps.
        ramp: usize,
        /// Makes a ramp start again from nothing after every so many steps.
        reset: usize,
    }

    /// Where it is.
    #[must_use]
    pub fn ranks(self, ranks: impl IntoIterator<Item = usize>) -> Self {
        Self { ranks: sorted(ranks), ..self }
    }

    /// The step at which a lasting fault begins; 0 by default.
    #[must_use]
    pub fn from_step(self, step: usize) -> Self {
        Self { from: Some(step), ..self }
    }

    /// The steps in which a rare fault strikes.
    #[must_use]
    pub fn steps(self, steps: impl IntoIterator<Item = usize>) -> Self {
        Self { steps: sorted(steps), ..self }
    }

    pub(super) fn first_step(&self) -> usize {
        self.steps.first().copied().or(self.from).unwrap_or(0)
    }

    pub(super) fn is_active(&self, step: usize) -> bool {
        if self.steps.is_empty() { step >= self.first_step() } else { self.steps.binary_search(&step).is_ok() }
    }

    /// The share of its full size that it has in a step in which it is active.
    pub(super) fn strength(&self, step: usize) -> f64 {
        let age = step.saturating_sub(self.first_step()) % self.reset.unwrap_or(usize::MAX);
        self.ramp.map_or(1.0, |ramp| ((age + 1) as f64 / ramp as f64).min(1.0))
    }

    /// No ranks means all.
    pub(super) fn strikes(&self, rank: usize) -> bool {
        self.ranks.is_empty() || self.ranks.binary_search(&rank).is_ok()
    }

    pub(super) fn check_keys(&self) -> Result<(), String> {
        let (needed, optional): (&[&str], &[&str]) = match self.kind {
            FaultKind::Compute => (&["ranks", "factor"], &["part", "from", "ramp", "reset"]),
            FaultKind::Link => (&["ranks", "factor"], &["from", "ramp", "reset"]),
            FaultKind::Experts => (&["ranks", "factor"], &["from"]),
            FaultKind::Group => (&["of", "ranks", "factor"], &["from", "ramp", "reset"]),
            FaultKind::Loader => (&["ms"], &["ranks", "from", "ramp", "reset"]),
            FaultKind::Gc | FaultKind::Compile => (&["ms", "steps"], &["ranks"]),
            FaultKind::Stage => (&["stage", "factor"], &["part"]),
            FaultKind::Sequences => (&["factor"], &["part", "from"]),
        };
        for (key, value) in self.settings() {
            match (value, needed.contains(&key)) {
                (None, true) => return Err(format!("it needs `{key}`")),
                (Some(_), false) if !optional.contains(&key) => {
                    return Err(format!("it takes no `{key}`, only {}", [needed, optional].concat().join(", ")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn settings(&self) -> [(&'static str, Option<String>); 10] {
        [
            ("ranks", spell_list(&self.ranks)),
            ("of", self.of.map(|of| of.to_string())),
            ("stage", self.stage.map(|stage| stage.to_string())),
            ("part", self.part.map(|part| part.to_string())),
            ("factor", self.factor.map(|factor| factor.to_string())),
            ("ms", self.ms.map(|ms| ms.to_string())),
            ("from", self.from.map(|from| from.to_string())),
            ("ramp", self.ramp.map(|ramp| ramp.to_string())),
            ("reset", self.reset.map(|reset| reset.to_string())),
            ("steps", spell_list(&self.steps)),
        ]
    }

    fn with_setting(self, setting: &str) -> Result<Self> {
        let (key, value) = setting.split_once('=').ok_or_else(|| {
            Error::config(format!("`{setting}` is not KEY=VALUE; write a list as 1+5, and a range as 4-7"))
        })?;
        let (key, value) = (key.trim(), value.trim());
        if self.settings().iter().any(|(known, value)| *known == key && value.is_some()) {
            return Err(Error::config(format!("`{key}` is given twice")));
        }
        Ok(match key {
            "ranks" => self.ranks(parse_list(key, value)?),
            "of" => self.of(parse_word("group", value)?),
            "stage" => self.stage(parse_number(key, value)?),
            "part" => self.part(parse_word("part", value)?),
            "factor" => self.factor(parse_number(key, value)?),
            "ms" => self.ms(parse_number(key, value)?),
            "from" => self.from_step(parse_number(key, value)?),
            "ramp" => self.ramp(parse_number(key, value)?),
            "reset" => self.reset(parse_number(key, value)?),
            "steps" => self.steps(parse_list(key, value)?),
            _ => return Err(unknown("key", key, self.settings().map(|(key, _)| key))),
        })
    }
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, settings) = text.split_once(':').unwrap_or((text, ""));
        let mut settings = settings.split(',').filter(|setting| !setting.trim().is_empty());
        parse_word("kind", kind.trim())
            .and_then(|kind| settings.try_fold(Self::new(kind), Self::with_setting))
            .map_err(|cause| Error::config(format!("fault `{text}`: {cause}")))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.settings().into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?)));
        write!(out, "{}:{}", self.kind, settings.collect::<Vec<_>>().join(","))
    }
}

impl TryFrom<String> for Fault {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.to_string()
    }
}

pub(super) fn sorted(numbers: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut numbers: Vec<usize> = numbers.into_iter().collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

fn parse_word<T: FromStr + VariantNames>(what: &str, text: &str) -> Result<T> {
    text.parse().map_err(|_| unknown(what, text, T::VARIANTS.iter().copied()))
}

fn parse_number<T: FromStr>(key: &str, text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| Error::config(format!("`{key}` cannot be `{text}`")))
}

fn parse_list(key: &str, text: &str) -> Result<Vec<usize>> {
    let mut numbers = Vec::new();
    for range in text.split('+') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (usize, usize) = (parse_number(key, first)?, parse_number(key, last)?);
        if last < first || last - first >= MAX_RANKS - numbers.len() {
            return Err(Error::config(format!("`{key}` cannot be `{text}`: it is backwards, or too long")));
        }
        numbers.extend(first..=last);
    }
    Ok(numbers)
}

fn spell_list(sorted: &[usize]) -> Option<String> {
    let ranges = sorted.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    (!sorted.is_empty()).then(|| ranges.collect::<Vec<_>>().join("+"))
}
