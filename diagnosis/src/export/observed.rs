//! What the diagnosis knows and the events do not: the clocks' offsets, the steps' bounds, and the matches.

use std::collections::BTreeMap;
use std::ops::Range;

use lagline_core::jobs::JobId;

use super::Extent;
use super::selection::Selection;
use crate::activity::row::Marking;
use crate::job::{Job, Op};
use crate::table::Text;

#[derive(Default)]
pub(super) struct Observations(pub(super) BTreeMap<JobId, ObservedJob>);

#[derive(Default)]
pub(super) struct ObservedJob {
    pub(super) ranks: BTreeMap<Option<i64>, ObservedRank>,
    /// For each match, the rank that came last.
    pub(super) latecomers: Vec<Option<i64>>,
    /// Whether the diagnosis cut the steps itself. It then goes by when work ran, and not by when it was launched.
    pub(super) infers_steps: bool,
    /// How many chosen steps the stretch had that gave the offsets.
    best_stretch: usize,
}

#[derive(Default)]
pub(super) struct ObservedRank {
    pub(super) host: Option<Text>,
    pub(super) device: Option<i64>,
    /// How far its clock was ahead.
    pub(super) offset: Option<i64>,
    /// The chosen steps, on its own clock.
    pub(super) steps: Vec<(i64, Extent)>,
    pub(super) matches: foldhash::HashMap<Identity, usize>,
}

/// Tells an operation from the others of its rank.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub(super) start: i64,
    pub(super) duration: i64,
    pub(super) name: Text,
    pub(super) seq: Option<i64>,
    pub(super) peer: Option<i64>,
}

impl Observations {
    /// Takes a job, or a stretch of it whose `own` steps no other stretch has.
    pub(super) fn add(&mut self, job: &Job, own: Range<usize>, selection: &Selection) {
        if !selection.has_job(&job.id) {
            return;
        }
        let observed = self.0.entry(job.id.clone()).or_default();
        let is_chosen = |step: usize| own.contains(&step) && selection.steps.has(job.steps[step]);
        let steps = Vec::from_iter((0..job.steps.len()).filter(|step| job.is_timed && is_chosen(*step)));
        let is_best = steps.len() > observed.best_stretch;
        observed.best_stretch = observed.best_stretch.max(steps.len());
        observed.infers_steps |= job.marking != Marking::Recorded;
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
                let cell = job.cell(place, step)?;
                Some((
                    job.steps[step],
                    Extent { start: own_clock(place, cell.start), end: own_clock(place, cell.end()) },
                ))
            }));
        }

        let is_shown =
            |op: &&Op| selection.has_rank(job.ranks[op.rank].number) && selection.steps.has(job.steps[op.step]);
        for matched in job.matches.iter().filter(|_| job.is_timed) {
            let ops = matched.ops.iter().map(|&op| &job.ops[op]);
            if ops.clone().next().is_none_or(|op| !own.contains(&op.step)) || !ops.clone().any(|op| is_shown(&op)) {
                continue;
            }
            for op in ops.filter(is_shown) {
                let (start, name) = (own_clock(op.rank, op.start), job.names.text(op.name).clone());
                let identity = Identity { start, duration: op.duration as i64, name, seq: op.seq, peer: op.peer };
                let rank = observed.ranks.entry(job.ranks[op.rank].number).or_default();
                rank.matches.insert(identity, observed.latecomers.len());
            }
            observed.latecomers.push(job.ranks[job.latecomer(matched)].number);
        }
    }
}
