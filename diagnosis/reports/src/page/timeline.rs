//! One step of a few ranks, on one clock: the stages of a pipeline, or a culprit among its peers.

use indexmap::IndexSet;
use lagline_core::printable;
use lagline_diagnosis::model::{JobModel, RankStep};
use lagline_jobs::short_name;
use lagline_operators::stats;
use serde::Serialize;

use super::{rounded, spread};

const MAX_STAGES: usize = 32;
const MAX_CULPRITS: usize = 3;
const MAX_RANKS: usize = 8;
/// Finer than a screen, so that nothing is lost that could be seen.
const SLOTS: usize = 1500;

#[derive(Serialize)]
pub(super) struct Timeline {
    step: i64,
    ns: i64,
    slots: usize,
    names: Vec<String>,
    lanes: Vec<Lane>,
}

#[derive(Serialize)]
struct Lane {
    rank: Option<i64>,
    /// Its place in the pipeline, if there is one.
    stage: Option<usize>,
    /// The share of its step in which it waited for others.
    wait: f64,
    spans: Vec<Span>,
}

/// Its first slot, its slots, its part, its name's place and its microbatch.
type Span = (usize, usize, Part, Option<usize>, Option<i32>);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    Busy,
    Idle,
    Wait,
    Transfer,
    Unknown,
}

type Slot<'a> = Option<(Part, Option<&'a str>, Option<i32>)>;

impl Timeline {
    /// Of the one among `steps` that takes their median time. `None` if the job does not say when things happened.
    pub(super) fn new(job: JobModel<'_>, steps: &[usize], culprits: &[usize], peers: &[usize]) -> Option<Self> {
        if !job.is_timed() || !job.has_parts() {
            return None;
        }
        let (times, mut steps) = (job.step_times(), steps.to_vec());
        steps.sort_by(|&a, &b| times[a].total_cmp(&times[b]));
        let step = *steps.get(steps.len() / 2)?;
        let ranks = ranks(job, culprits, peers).into_iter();
        let cells = Vec::from_iter(ranks.filter_map(|(rank, stage)| Some((rank, stage, job.rank_step(rank, step)?))));
        let start = stats::min(cells.iter().map(|(.., cell)| cell.start_ns));
        let length = Some(stats::max(cells.iter().map(|(.., cell)| cell.start_ns + cell.length_ns)) - start)
            .filter(|ns| *ns > 0.0)?;

        let mut names = IndexSet::<&str, foldhash::fast::RandomState>::default();
        let lanes = Vec::from_iter(cells.into_iter().map(|(rank, stage, cell)| {
            let (mut spans, mut first) = (Vec::new(), 0);
            for run in paint(job, (rank, step, &cell), start, length).chunk_by(|a, b| a == b) {
                if let Some((part, name, microbatch)) = run[0] {
                    spans.push((first, run.len(), part, name.map(|name| names.insert_full(name).0), microbatch));
                }
                first += run.len();
            }
            let rank = job.ranks().nth(rank).and_then(|rank| rank.number);
            Lane { rank, stage, wait: cell.wait_ns / cell.length_ns.max(1.0), spans }
        }));
        let names = names.iter().map(|&name| printable(&short_name(name)).into()).collect();
        Some(Self { step: job.steps()[step], ns: rounded(length), slots: SLOTS, names, lanes })
    }
}

/// In a pipeline, the rank of each stage that has the first culprit's place in its own.
fn ranks(job: JobModel<'_>, culprits: &[usize], peers: &[usize]) -> Vec<(usize, Option<usize>)> {
    if job.peers().len() > 1 {
        let place_in = |stage: &Vec<usize>| stage.iter().position(|rank| Some(rank) == culprits.first());
        let place = job.peers().iter().find_map(place_in).unwrap_or(0);
        let of_stage = |(stage, ranks): (usize, &Vec<usize>)| Some((*ranks.get(place).or(ranks.first())?, Some(stage)));
        let all = Vec::from_iter(job.peers().iter().enumerate().filter_map(of_stage));
        let shown = spread(&all, MAX_STAGES);
        return all.into_iter().filter(|lane| shown.contains(lane) || Some(&lane.0) == culprits.first()).collect();
    }
    let mut ranks = spread(culprits, MAX_CULPRITS);
    ranks.extend(spread(peers, MAX_RANKS - ranks.len()));
    ranks.sort_unstable();
    ranks.into_iter().map(|rank| (rank, None)).collect()
}

/// What the rank did in each slot. Work is painted last, as it hides what runs beside it.
fn paint<'a>(
    job: JobModel<'a>,
    (rank, step, cell): (usize, usize, &RankStep<'_>),
    start: f64,
    length: f64,
) -> Vec<Slot<'a>> {
    let end = cell.start_ns + cell.length_ns;
    let mut slots = vec![None; SLOTS];
    let mut fill = |from: f64, to: f64, part, name, microbatch| {
        let slot = |moment: f64| (moment.min(end).max(cell.start_ns) - start) / length * SLOTS as f64;
        let range = slot(from).round() as usize..(slot(to).round() as usize).min(SLOTS);
        slots.get_mut(range).unwrap_or_default().fill(Some((part, name, microbatch)));
    };
    fill(cell.start_ns, end, if job.has_operations() { Part::Wait } else { Part::Unknown }, None, None);
    let ops = || job.operations(rank).filter(|op| op.step == step).map(|op| (op, op.start_ns + op.duration_ns));
    ops().for_each(|(op, end)| fill(op.start_ns, end, Part::Wait, Some(op.name), None));
    for (op, end) in ops() {
        let part = if op.is_complete { Part::Transfer } else { Part::Unknown };
        fill(end - op.transfer_ns.min(op.exposed_ns), end, part, Some(op.name), None);
    }
    for burst in job.bursts(rank, step) {
        let done = burst.start_ns + burst.busy_ns;
        fill(burst.start_ns, done, Part::Busy, burst.name, burst.microbatch);
        fill(done, done + burst.idle_ns, Part::Idle, None, None);
    }
    slots
}
