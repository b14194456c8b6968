//! The figures that show one finding, or a job as it usually runs: distributions, their distances, and a timeline.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use lagline_core::{Message, OperatorFactory, Output, Result, columns, printable};
use lagline_diagnosis::model::JobModel;
use lagline_diagnosis::{Cause, Finding, OrderedMap};
use lagline_jobs::short_name;
use lagline_operators::W1Matrix;
use lagline_operators::stats;
use serde::Serialize;

use super::timeline::Timeline;
use super::{rounded, spread};

const MAX_CULPRITS: usize = 8;
const MAX_RANKS: usize = 24;
const MAX_STEPS: usize = 64;
const MAX_NAMES: usize = 4;
const MAX_DOTS: usize = 150;

#[derive(Serialize)]
pub(super) struct Focus {
    /// What the two groups of each distribution are: `ranks`, `steps`, `loads`, or `none` if there is one group.
    contrast: &'static str,
    distributions: Vec<Distribution>,
    w1: Option<Matrix>,
    timeline: Option<Timeline>,
}

#[derive(Serialize)]
struct Distribution {
    name: String,
    short: String,
    /// The time in a step, in order, where the fault is and where it is not.
    faulty: Vec<i64>,
    normal: Vec<i64>,
}

#[derive(Serialize)]
struct Matrix {
    ranks: Vec<Option<i64>>,
    /// Row after row.
    ns: Vec<i64>,
}

/// One rank's time in one step, by name. `None` stands for the whole step.
type Times<'a> = OrderedMap<Option<&'a str>, f64>;

impl Focus {
    pub(super) fn new(job: JobModel<'_>, steps: Range<usize>, finding: Option<&Finding>) -> Result<Self> {
        let (mut faulty_steps, other_steps): (Vec<usize>, Vec<usize>) =
            steps.partition(|&step| finding.is_none_or(|finding| holds_in(finding, job.steps()[step])));
        if faulty_steps.is_empty() {
            faulty_steps.clone_from(&other_steps);
        }
        let numbers = Vec::from_iter(job.ranks().map(|rank| rank.number));
        let culprits = finding.iter().flat_map(|finding| &finding.ranks);
        let culprits = Vec::from_iter(culprits.filter_map(|&number| numbers.binary_search(&Some(number)).ok()));
        let peers = peers_of(job, &culprits);
        let (culprits, steps) = (spread(&culprits, MAX_CULPRITS), spread(&faulty_steps, MAX_STEPS));
        let peers = spread(&peers, MAX_RANKS - culprits.len());

        let sample =
            |ranks: &[usize], steps: &[usize]| Vec::from_iter(ranks.iter().map(|&rank| times(job, rank, steps)));
        let (of_culprits, of_peers) = (sample(&culprits, &steps), sample(&peers, &steps));
        let (of_other_steps, by_load);
        let (contrast, faulty, normal) = if !culprits.is_empty() && !peers.is_empty() {
            ("ranks", &of_culprits[..], &of_peers[..])
        } else if finding.is_some_and(|finding| finding.cause == Cause::DataImbalance) && peers.len() > 1 {
            by_load = busiest_and_median(job, &steps);
            ("loads", &by_load[0][..], &by_load[1][..])
        } else {
            let (ranks, own) = if peers.is_empty() { (&culprits, &of_culprits) } else { (&peers, &of_peers) };
            of_other_steps = sample(ranks, &spread(&other_steps, MAX_STEPS));
            if other_steps.is_empty() { ("none", &[][..], &own[..]) } else { ("steps", &own[..], &of_other_steps[..]) }
        };
        let names = names(if faulty.is_empty() { normal } else { faulty }, finding);
        let distribution = |&name: &Option<&str>| {
            let text = printable(name.unwrap_or("step"));
            let dots = |ranks: &[Vec<Times>]| {
                let sorted = stats::sorted(ranks.iter().flatten().map(|times| time_of(times, name)));
                spread(&sorted, MAX_DOTS).into_iter().map(rounded).collect()
            };
            Distribution {
                short: short_name(&text).into(),
                name: text.into(),
                faulty: dots(faulty),
                normal: dots(normal),
            }
        };

        let mut members = Vec::from_iter(culprits.iter().chain(&peers).zip(of_culprits.iter().chain(&of_peers)));
        members.retain(|(_, steps)| !steps.is_empty());
        members.sort_by_key(|(rank, _)| **rank);
        Ok(Self {
            contrast,
            distributions: names.iter().map(distribution).collect(),
            w1: (members.len() > 1).then(|| matrix(&numbers, &members, &names)).transpose()?,
            timeline: Timeline::new(job, &faulty_steps, &culprits, &peers),
        })
    }
}

fn holds_in(finding: &Finding, step: i64) -> bool {
    if finding.steps.is_empty() {
        finding.first_step.is_none_or(|first| first <= step) && finding.last_step.is_none_or(|last| step <= last)
    } else {
        finding.steps.binary_search(&step).is_ok()
    }
}

/// The others of the first culprit's stage, or all others if the whole stage is at fault. `culprits` are in order.
fn peers_of(job: JobModel<'_>, culprits: &[usize]) -> Vec<usize> {
    let is_other = |rank: &usize| culprits.binary_search(rank).is_err();
    let stage = job.peers().iter().find(|peers| culprits.first().is_none_or(|first| peers.contains(first)));
    let peers = Vec::from_iter(stage.into_iter().flatten().copied().filter(is_other));
    if peers.len() + culprits.len() > 1 && !peers.is_empty() {
        peers
    } else {
        (0..job.ranks().len()).filter(is_other).collect()
    }
}

/// For each of the `steps` that the rank has. Of an exchange only the transfer counts, as the wait is not its own.
fn times<'a>(job: JobModel<'a>, rank: usize, steps: &[usize]) -> Vec<Times<'a>> {
    let mut by_step: OrderedMap<usize, Times> = OrderedMap::default();
    for (&step, cell) in steps.iter().filter_map(|step| Some((step, job.rank_step(rank, *step)?))) {
        let times = by_step.entry(step).or_default();
        times.insert(None, cell.length_ns);
        cell.work.iter().chain(&cell.stalls).for_each(|share| *times.entry(Some(share.name)).or_default() += share.ns);
    }
    for op in job.operations(rank) {
        if let Some(times) = by_step.get_mut(&op.step) {
            *times.entry(Some(op.name)).or_default() += op.transfer_ns;
        }
    }
    by_step.into_values().collect()
}

/// Where the load moves from rank to rank: in each step, the times of the busiest, and of the median one of its stage.
fn busiest_and_median<'a>(job: JobModel<'a>, steps: &[usize]) -> [Vec<Vec<Times<'a>>>; 2] {
    let (stage, mut sides) = (peers_of(job, &[]), [Vec::new(), Vec::new()]);
    for &step in steps {
        let mut loads =
            Vec::from_iter(stage.iter().filter_map(|&rank| Some((job.rank_step(rank, step)?.busy_ns, rank))));
        loads.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (side, place) in std::iter::zip(&mut sides, [0, loads.len() / 2]) {
            side.extend(loads.get(place).map(|&(_, rank)| times(job, rank, &[step])));
        }
    }
    sides
}

fn time_of<'a>(times: &Times<'a>, name: Option<&'a str>) -> f64 {
    times.get(&name).copied().unwrap_or(0.0)
}

/// Those that the finding names, and then those that take the longest.
fn names<'a>(ranks: &[Vec<Times<'a>>], finding: Option<&Finding>) -> Vec<Option<&'a str>> {
    let mut totals: OrderedMap<&str, f64> = OrderedMap::default();
    for (name, ns) in ranks.iter().flatten().flatten().filter_map(|(name, ns)| Some(((*name)?, ns))) {
        *totals.entry(name).or_default() += ns;
    }
    let place = |name: &&str| {
        let named = finding.and_then(|it| it.names.iter().position(|named| named == name));
        named.unwrap_or(usize::MAX)
    };
    totals.sort_by(|a, a_ns, b, b_ns| place(a).cmp(&place(b)).then(b_ns.total_cmp(a_ns)));
    let names = Vec::from_iter(totals.into_keys().take(MAX_NAMES).map(Some));
    if names.is_empty() { vec![None] } else { names }
}

/// The sum, over the names, of the distance between two ranks' times.
fn matrix<'a>(
    numbers: &[Option<i64>],
    members: &[(&usize, &Vec<Times<'a>>)],
    names: &[Option<&'a str>],
) -> Result<Matrix> {
    let mut rows = Vec::new();
    for (member, (_, steps)) in (0_i64..).zip(members) {
        for times in *steps {
            rows.extend((0_i64..).zip(names).map(|(place, &name)| (member, place, time_of(times, name))));
        }
    }
    let batch = RecordBatch::try_from_iter([
        ("rank", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0))) as ArrayRef),
        ("name", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1)))),
        ("duration_ns", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.2)))),
    ])?;
    let (mut operator, mut out) =
        (W1Matrix::default().group_by(["name"]).plan(&batch.schema())?.instance(), Output::default());
    operator.push(batch, &mut out)?;
    operator.finish(&mut out)?;
    let mut ns = vec![0; members.len() * members.len()];
    for message in out.take_messages() {
        let Message::Batch(pairs) = message else { continue };
        let (a, b) = (columns::integers(&pairs, "a")?, columns::integers(&pairs, "b")?);
        for (row, distance) in columns::numbers(&pairs, "distance")?.values().iter().enumerate() {
            ns[a.value(row) as usize * members.len() + b.value(row) as usize] += rounded(*distance);
        }
    }
    Ok(Matrix { ranks: members.iter().map(|(rank, _)| numbers[**rank]).collect(), ns })
}
