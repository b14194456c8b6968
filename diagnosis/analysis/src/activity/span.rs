//! A rank's events, held compactly until the rank is whole.

use lagline_core::events::{Clock, Kind};
use serde::{Deserialize, Serialize};

use super::progress::Progress;
use super::row::Tally;
use crate::names::Name;
use crate::thresholds::model::Reduction;

/// Stands for a missing number, since an `Option` would double the size of a [`Span`].
pub(super) const NONE: i64 = i64::MIN;

pub(super) fn present(value: i64) -> Option<i64> {
    (value != NONE).then_some(value)
}

/// Spills [`NONE`] in one byte, not ten.
mod optional {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(value: &i64, to: S) -> Result<S::Ok, S::Error> {
        super::present(*value).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
        Ok(Option::deserialize(from)?.unwrap_or(super::NONE))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Span {
    #[serde(with = "optional")]
    pub(super) start: i64,
    pub(super) duration: i64,
    #[serde(with = "optional")]
    pub(super) launch: i64,
    pub(super) step: i64,
    pub(super) stream: i32,
    /// Negative where there is none.
    pub(super) microbatch: i32,
    pub(super) name: Name,
    pub(super) kind: Kind,
    pub(super) clock: Option<Clock>,
}

impl Span {
    pub(super) fn end(&self) -> i64 {
        self.start + self.duration
    }

    pub(super) fn is_on_host(&self) -> bool {
        self.clock == Some(Clock::Host) || self.kind == Kind::Host
    }

    /// A shorter pause before it is the wait for its turn.
    pub(super) fn handover_ns(&self, limits: &Reduction) -> i64 {
        if self.is_on_host() { limits.host_handover_ns } else { limits.device_handover_ns }
    }

    /// When the host asked for it.
    pub(super) fn issued(&self) -> i64 {
        present(self.launch).unwrap_or(self.start)
    }
}

/// A collective, a send or a receive.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Exchange {
    pub(super) span: Span,
    pub(super) comm: Option<Name>,
    pub(super) seq: Option<i64>,
    pub(super) peer: Option<i64>,
    pub(super) bytes: Option<i64>,
    pub(super) overlap: Overlap,
}

/// What an exchange does to the phase that it runs in.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Overlap {
    Blocks,
    /// The phase works on beside it.
    Hidden,
    /// The phase works on until it needs the result, which only the other ranks and steps can show.
    Unknown,
}

#[derive(Default)]
pub(super) struct RankEvents {
    pub(super) world_size: Option<i64>,
    pub(super) host: Option<Name>,
    pub(super) device: Option<i64>,
    pub(super) stage: Option<i64>,
    /// The `member` rows with no communicator, by name and host.
    pub(super) labels: foldhash::HashSet<(Name, Option<Name>)>,
    /// How many kernels each device ran.
    pub(super) kernels_by_device: Vec<(i64, usize)>,
    pub(super) steps: Vec<Span>,
    /// The counts in the steps' `attrs`, by step and key.
    pub(super) tallies: Vec<(i64, Tally, i64)>,
    /// Kernels, copies, phases and host functions.
    pub(super) spans: Vec<Span>,
    pub(super) exchanges: Vec<Exchange>,
    pub(super) progress: Progress,
    /// The steps that have lost events; [`NONE`] for a loss outside steps.
    pub(super) lossy_steps: foldhash::HashSet<i64>,
}

impl RankEvents {
    pub(super) fn len(&self) -> usize {
        self.steps.len() + self.spans.len() + self.exchanges.len()
    }

    pub(super) fn count_kernel(&mut self, device: i64) {
        const MAX_DEVICES: usize = 16;
        match self.kernels_by_device.iter().position(|(known, _)| *known == device) {
            Some(place) => self.kernels_by_device[place].1 += 1,
            None if self.kernels_by_device.len() < MAX_DEVICES => self.kernels_by_device.push((device, 1)),
            None => {}
        }
    }

    /// Whether they are the events of several ranks: of several busy devices, or with steps that run side by side.
    pub(super) fn are_of_several_ranks(&self, limits: &Reduction) -> bool {
        let counts = || self.kernels_by_device.iter().map(|(_, count)| *count);
        let most = counts().max().unwrap_or(0);
        let are_twins = |pair: &&[Span]| {
            let [a, b] = [pair[0], pair[1]];
            (a.step, a.clock, a.name) == (b.step, b.clock, b.name)
                && a.start != NONE
                && b.start < a.start + a.duration / 2
        };
        counts().filter(|count| *count as f64 >= limits.min_device_share * most as f64).count() > 1
            || self.steps.windows(2).filter(are_twins).count() as f64 > limits.max_twin_share * self.steps.len() as f64
    }

    /// Takes out the spans that are over, and what else is known of the steps that are.
    pub(super) fn split_off(&mut self, is_over: impl Fn(&Span) -> bool, is_step_over: impl Fn(i64) -> bool) -> Self {
        Self {
            labels: std::mem::take(&mut self.labels),
            kernels_by_device: std::mem::take(&mut self.kernels_by_device),
            steps: self.steps.extract_if(.., |span| is_over(span)).collect(),
            tallies: self.tallies.extract_if(.., |(step, ..)| is_step_over(*step)).collect(),
            spans: self.spans.extract_if(.., |span| is_over(span)).collect(),
            exchanges: self.exchanges.extract_if(.., |exchange| is_over(&exchange.span)).collect(),
            progress: Progress::default(),
            lossy_steps: self.lossy_steps.extract_if(|step| is_step_over(*step)).collect(),
            ..*self
        }
    }

    /// Whether it is the device's time of a range that the host has timed too. The spans have to be sorted.
    pub(super) fn has_host_twin(&self, span: &Span) -> bool {
        !span.is_on_host()
            && span.launch != NONE
            && self.starting_at(span.launch).any(|other| other.name == span.name && other.is_on_host())
    }

    /// The spans have to be sorted.
    pub(super) fn starting_at(&self, moment: i64) -> impl Iterator<Item = &Span> {
        let later = &self.spans[self.spans.partition_point(|span| span.start < moment)..];
        later.iter().take_while(move |span| span.start == moment)
    }

    /// All but the steps.
    pub(super) fn contents(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().chain(self.exchanges.iter().map(|exchange| &exchange.span))
    }

    pub(super) fn contents_mut(&mut self) -> impl Iterator<Item = &mut Span> {
        self.spans.iter_mut().chain(self.exchanges.iter_mut().map(|exchange| &mut exchange.span))
    }
}
