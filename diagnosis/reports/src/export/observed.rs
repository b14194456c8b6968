//! What the diagnosis knows and the events do not: the clocks' offsets, the steps' bounds, and the matches.

use std::collections::BTreeMap;
use std::ops::Range;

use lagline_core::Result;
use lagline_diagnosis::model::JobModel;
use lagline_diagnosis::names::{Name, Names};
use lagline_diagnosis::spill::Spill;
use lagline_diagnosis::table::Text;
use lagline_jobs::JobId;
use serde::{Deserialize, Serialize};

use super::Extent;
use super::buffer::Buffer;
use super::selection::Selection;

/// Matches beyond this many go to disk.
const HELD_MATCHES: usize = 1 << 13;

#[derive(Default)]
pub(super) struct Observations {
    pub(super) jobs: BTreeMap<JobId, ObservedJob>,
    /// Those in an [`Identity`].
    pub(super) names: Names,
    pub(super) spill: Spill,
    /// How many matches have been noted.
    matches: usize,
}

#[derive(Default)]
pub(super) struct ObservedJob {
    pub(super) ranks: BTreeMap<Option<i64>, ObservedRank>,
    /// For each match, the rank that came last.
    pub(super) last_arrivals: Vec<Option<i64>>,
    /// Whether the diagnosis cut the steps itself. It then goes by when work ran, and not by when it was launched.
    pub(super) infers_steps: bool,
    /// How many chosen steps the chunk had that gave the offsets.
    best_chunk: usize,
}

#[derive(Default)]
pub(super) struct ObservedRank {
    pub(super) host: Option<Text>,
    pub(super) device: Option<i64>,
    /// How far its clock was ahead.
    pub(super) offset: Option<i64>,
    /// The chosen steps, on its own clock.
    pub(super) steps: Vec<(i64, Extent)>,
    pub(super) matches: Buffer<(Identity, usize)>,
}

/// Tells an operation from the others of its rank.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) start: i64,
    pub(super) duration: i64,
    pub(super) name: Name,
    pub(super) seq: Option<i64>,
    pub(super) peer: Option<i64>,
}

impl Observations {
    /// Takes a job, or a chunk of it whose `own` steps no other chunk has.
    pub(super) fn add(&mut self, job: JobModel<'_>, own: Range<usize>, selection: &Selection) -> Result<()> {
        let observed = self.jobs.entry(job.id().clone()).or_default();
        let is_chosen = |step: usize| selection.steps.has(job.steps()[step]);
        let steps = Vec::from_iter(own.clone().filter(|step| job.is_timed() && is_chosen(*step)));
        let is_best = steps.len() > observed.best_chunk;
        observed.best_chunk = observed.best_chunk.max(steps.len());
        observed.infers_steps |= !job.has_recorded_steps();

        let numbers = Vec::from_iter(job.ranks().map(|rank| rank.number));
        let ranks = || job.ranks().enumerate().filter(|(_, rank)| selection.has_rank(rank.number));
        let shown = |rank: usize| job.operations(rank).filter(|op| job.is_timed() && is_chosen(op.step));
        let mut is_shown = vec![false; job.collectives().len()];
        ranks().flat_map(|(rank, _)| shown(rank)).filter_map(|op| op.collective).for_each(|it| is_shown[it] = true);
        let places = Vec::from_iter(job.collectives().zip(is_shown).map(|(collective, is_shown)| {
            (is_shown && own.contains(&collective.step)).then(|| {
                observed.last_arrivals.push(numbers[collective.last_arrival]);
                observed.last_arrivals.len() - 1
            })
        }));

        for (place, rank) in ranks() {
            let entry = observed.ranks.entry(rank.number).or_default();
            entry.host = entry.host.take().or_else(|| rank.host.map(Text::from));
            entry.device = entry.device.or(rank.device);
            if is_best || entry.offset.is_none() {
                entry.offset = Some(job.clock_offset_ns(place).round() as i64);
            }
            entry.steps.extend(steps.iter().filter_map(|&step| {
                let it = job.rank_step(place, step)?;
                let [start, end] = [it.start_ns, it.start_ns + it.length_ns].map(|ns| job.recorded_time(place, ns));
                Some((job.steps()[step], Extent { start, end }))
            }));
            for (op, matched) in shown(place).filter_map(|op| Some((op, places[op.collective?]?))) {
                let (start, name) = (job.recorded_time(place, op.start_ns), self.names.intern(op.name));
                let identity = Identity { start, duration: op.duration_ns as i64, name, seq: op.seq, peer: op.peer };
                entry.matches.push((identity, matched));
                self.matches += 1;
            }
            if self.matches > HELD_MATCHES {
                entry.matches.move_to_disk(&mut self.spill)?;
            }
        }
        Ok(())
    }
}
