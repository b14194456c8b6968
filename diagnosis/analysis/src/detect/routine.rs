//! Steps that are slow on purpose: warm-up, evaluation and checkpoints.

use crate::activity::row::{Depth, StepSource};
use crate::job::{Grid, Job, Op, OrderedMap, RankStep, group_by};
use crate::stats;
use crate::vocabulary::Routine;

const MOST_WARM_UP_STEPS: usize = 5;
/// A first step this much slower than the ones after it is warming up.
const WARM_UP_RATIO: f64 = 1.15;
/// The share of collectives that may lack a member, as those at the ends of a capture do.
const MOST_LOST: f64 = 0.1;

/// Why a step is not compared with the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Exclusion {
    /// It is among the first, slow steps of the job.
    WarmUp,
    /// It includes an evaluation.
    Evaluation,
    /// It includes a checkpoint.
    Checkpoint,
    /// Every rank made far more calls than usual, under no name that says why.
    ExtraWork,
    /// Records are missing: the start of an unmarked first step, or those that a recorder has lost.
    CutShort,
}

pub(super) fn exclusions(job: &Job, times: &[f64]) -> Vec<Option<Exclusion>> {
    let mut exclusions = vec![None; times.len()];
    let (usual_times, lag) = (usual_times(job, times), job.framework().log_lag);
    for (routine, exclusion) in [
        (Routine::WarmUp, Exclusion::WarmUp),
        (Routine::Evaluation, Exclusion::Evaluation),
        (Routine::Checkpoint, Exclusion::Checkpoint),
    ] {
        let in_cell = |cell: &RankStep| {
            let shares = cell.auxiliary.iter().filter(|share| job.names.meaning(share.name).routine == Some(routine));
            stats::max(shares.map(|share| share.time).chain([0.0]))
        };
        let spent: Vec<f64> = (0..times.len()).map(|step| stats::max(job.ranks_in_step(step).map(in_cell))).collect();
        let mentions =
            |cell: &RankStep| cell.auxiliary.iter().any(|share| job.names.meaning(share.name).routine == Some(routine));
        let is_mentioned: Vec<bool> = (0..times.len()).map(|step| job.ranks_in_step(step).any(mentions)).collect();
        let is_rare = 4 * is_mentioned.iter().filter(|is_mentioned| **is_mentioned).count() < 3 * times.len();
        // What comes in every step, such as activation checkpointing, excludes nothing.
        let usual = stats::quantile(spent.iter().copied(), 0.25);
        for (step, spent) in spent.iter().map(|spent| spent - usual).enumerate() {
            let (usual_time, is_mentioned) =
                (usual_times[step], is_mentioned[step.saturating_sub(lag)..=step].contains(&true));
            // A log may say that there was one, and not how long it took.
            let spent = if spent == 0.0 && is_mentioned && is_rare { times[step] - usual_time } else { spent };
            if spent < (0.01 * usual_time).max(usual) || times[step] - spent >= 3.0 * usual_time.max(spent) {
                continue;
            }
            exclusions[step] = Some(exclusion);
            // The others may wait for it at the start of their next step.
            if times.get(step + 1).is_some_and(|next| (0.5 * spent..1.5 * spent).contains(&(next - usual_time)))
                && !job.is_timed
            {
                exclusions[step + 1] = Some(exclusion);
            }
        }
    }
    let is_cut_short = job.is_timed && times.len() > 4 && job.ranks_in_step(0).all(|cell| cell.recorded.is_none());
    // A first step that lacks its start may have been slow without looking so.
    let after_the_first = if is_cut_short { warm_up_steps(&times[1..]) } else { 0 };
    let warm_up = if after_the_first > 0 { after_the_first + 1 } else { warm_up_steps(times) };
    let warm_up = if job.is_cut_into_windows() || is_one_ranks_fault(job, times, warm_up) { 0 } else { warm_up };
    exclusions[..warm_up].iter_mut().for_each(|exclusion| *exclusion = exclusion.or(Some(Exclusion::WarmUp)));
    if is_cut_short {
        exclusions[0] = exclusions[0].or(Some(Exclusion::CutShort));
    }
    let lossy = (0..times.len()).filter(|&step| job.ranks_in_step(step).any(|cell| cell.has_lost_events));
    damaged_steps(job)
        .into_iter()
        .chain(lossy)
        .for_each(|step| exclusions[step] = exclusions[step].or(Some(Exclusion::CutShort)));
    exclusions
}

/// For each step, the median time of the steps with its batch size.
pub(crate) fn usual_times(job: &Job, times: &[f64]) -> Vec<f64> {
    let sizes = job.batch_sizes();
    let by_size = group_by(sizes.iter().zip(times.iter().copied()));
    let medians: OrderedMap<_, f64> = by_size.into_iter().map(|(size, times)| (size, stats::median(times))).collect();
    sizes.iter().map(|size| medians.get(&size).copied().unwrap_or(f64::NAN)).collect()
}

/// Steps that were inferred from collectives, of which a recorder has lost too many or run several steps' into one.
fn damaged_steps(job: &Job) -> Vec<usize> {
    let numbered = job.ops.iter().filter(|op| op.seq.is_some() && !op.is_p2p);
    let members = |op: &Op| op.matched.map_or(1, |index| job.matches[index].ops.len());
    let by_group = group_by(numbered.map(|op| (op.comm, members(op))));
    let lacking = |sizes: &Vec<usize>| {
        let whole = sizes.iter().max();
        sizes.iter().filter(|size| Some(*size) < whole).count()
    };
    let has_losses = by_group.values().map(lacking).sum::<usize>() as f64 > MOST_LOST * job.ops.len() as f64;
    if job.depth != Depth::Collectives || job.step_source == StepSource::Recorded || !has_losses {
        return Vec::new();
    }
    let mut counts = Grid::from_fn(job.ranks.len(), job.steps.len(), |_, _| 0.0);
    job.ops.iter().for_each(|op| counts[op.rank][op.step] += 1.0);
    let of_rank = |rank: usize| {
        let (counts, usual) = (&counts[rank], stats::median(counts[rank].iter().copied()));
        (0..counts.len()).filter(move |&step| !(0.8 * usual..=1.25 * usual).contains(&counts[step]))
    };
    (0..job.ranks.len()).flat_map(of_rank).collect()
}

/// Whether the first steps of a capture are slow on a few ranks only, though the job was past its start.
/// One slow step may still be the profiler starting up.
fn is_one_ranks_fault(job: &Job, times: &[f64], steps: usize) -> bool {
    if steps < 2 || job.steps[0] < 1 || !job.depth.sees_work() {
        return false;
    }
    let own = job.grid(|cell| cell.busy + cell.idle);
    let growth = |series: &[f64], step: usize| series[step] - stats::median(series.iter().skip(steps).take(5).copied());
    let is_slow = |rank: &usize| (0..steps).any(|step| growth(&own[*rank], step) >= 0.4 * growth(times, step));
    (1..=job.ranks.len() / 4).contains(&(0..job.ranks.len()).filter(is_slow).count())
}

fn warm_up_steps(times: &[f64]) -> usize {
    let most = MOST_WARM_UP_STEPS.max(times.len() / 50).min(times.len().saturating_sub(1) / 2);
    let settled = stats::median(times.iter().skip(most).take(5).copied());
    // In three steps, a slow first one is told from two fast ones only if it is much slower.
    let ratio = if times.len() > 3 { WARM_UP_RATIO } else { 2.0 };
    times[..most].iter().take_while(|time| **time > ratio * settled).count()
}
