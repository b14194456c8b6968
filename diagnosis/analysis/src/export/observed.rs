//! What the diagnosis knows and the events do not: the clocks' offsets, the steps' bounds, and the matches.

use std::collections::BTreeMap;
use std::ops::Range;

use lagline_core::{Error, Result};
use lagline_jobs::JobId;
use serde::{Deserialize, Serialize};

use super::Extent;
use super::buffer::Buffer;
use super::selection::Selection;
use crate::activity::row::StepSource;
use crate::job::{Job, Op};
use crate::names::{Name, Names};
use crate::spill::Spill;
use crate::table::Text;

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
    /// The diagnosis goes on, whatever happens to its observer.
    pub(super) failure: Option<Error>,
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
    pub(super) fn add(&mut self, job: &Job, own: Range<usize>, selection: &Selection) {
        if self.failure.is_none() && selection.has_job(&job.id) {
            self.failure = self.try_add(job, own, selection).err();
        }
    }

    fn try_add(&mut self, job: &Job, own: Range<usize>, selection: &Selection) -> Result<()> {
        let observed = self.jobs.entry(job.id.clone()).or_default();
        let is_chosen = |step: usize| own.contains(&step) && selection.steps.has(job.steps[step]);
        let steps = Vec::from_iter((0..job.steps.len()).filter(|step| job.is_timed && is_chosen(*step)));
        let is_best = steps.len() > observed.best_chunk;
        observed.best_chunk = observed.best_chunk.max(steps.len());
        observed.infers_steps |= job.step_source != StepSource::Recorded;
        let own_clock =
            |rank: usize, time: f64| job.origin.saturating_add((time + job.ranks[rank].clock_offset).round() as i64);

        for (place, rank) in job.ranks.iter().enumerate().filter(|(_, rank)| selection.has_rank(rank.number)) {
            let entry = observed.ranks.entry(rank.number).or_default();
            entry.host = entry.host.take().or_else(|| job.names.shared(rank.host));
            entry.device = entry.device.or(rank.device);
            if is_best || entry.offset.is_none() {
                entry.offset = Some(rank.clock_offset.round() as i64);
            }
            entry.steps.extend(steps.iter().filter_map(|&step| {
                let cell = job.rank_step(place, step)?;
                Some((
                    job.steps[step],
                    Extent { start: own_clock(place, cell.start), end: own_clock(place, cell.end()) },
                ))
            }));
        }

        let is_shown =
            |op: &&Op| selection.has_rank(job.ranks[op.rank].number) && selection.steps.has(job.steps[op.step]);
        let mut shown = Vec::new();
        for matched in job.matches.iter().filter(|_| job.is_timed) {
            let ops = matched.ops.iter().map(|&op| &job.ops[op]);
            if ops.clone().next().is_none_or(|op| !own.contains(&op.step)) || !ops.clone().any(|op| is_shown(&op)) {
                continue;
            }
            shown.extend(ops.filter(is_shown).map(|op| (op, observed.last_arrivals.len())));
            observed.last_arrivals.push(job.ranks[job.latecomer(matched)].number);
        }
        shown.sort_by_key(|(op, _)| op.rank);
        for of_rank in shown.chunk_by(|a, b| a.0.rank == b.0.rank) {
            let rank = observed.ranks.entry(job.ranks[of_rank[0].0.rank].number).or_default();
            for &(op, matched) in of_rank {
                let (start, name) = (own_clock(op.rank, op.start), self.names.intern(job.names.text(op.name)));
                rank.matches.push((
                    Identity { start, duration: op.duration as i64, name, seq: op.seq, peer: op.peer },
                    matched,
                ));
            }
            self.matches += of_rank.len();
            if self.matches > HELD_MATCHES {
                rank.matches.move_to_disk(&mut self.spill)?;
            }
        }
        Ok(())
    }
}
