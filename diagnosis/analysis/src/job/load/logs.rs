//! Jobs as a log gives them: the whole job's steps, beside what it says of single ranks and hosts.

use lagline_jobs::JobId;

use super::JobRows;
use crate::job::{NamedTime, RankStep, Run, group_by};
use crate::names::{Name, Names};
use crate::stats;

pub(super) fn hosts_of(rows: &JobRows) -> Vec<Name> {
    let named = rows.values().flat_map(|rank| rank.labels.iter().map(|(_, host)| *host).chain([rank.host]));
    group_by(named.flatten().map(|host| (host, ()))).into_keys().collect()
}

pub(super) fn run_of(id: &JobId, rows: &JobRows) -> Option<Run> {
    let timer = rows.values().find(|rank| rank.steps.values().any(|cell| cell.recorded.is_some()))?;
    let mut moments = timer.steps.values().filter_map(|cell| cell.moment);
    let batch_size = timer.steps.values().rev().find_map(|cell| cell.batch_size);
    let has_last_batch = |cell: &RankStep| cell.batch_size.is_none() || cell.batch_size == batch_size;
    timer.origin.is_none().then(|| Run {
        job: id.clone(),
        world_size: rows.values().filter_map(|rank| rank.world_size).max(),
        hosts: hosts_of(rows),
        steps: timer.steps.iter().filter_map(|(step, cell)| Some((*step, cell.recorded?))).collect(),
        batch_size,
        steps_at_batch_size: timer.steps.values().rev().take_while(|cell| has_last_batch(cell)).count(),
        moments: moments.next().map(|first| (first, moments.next_back().unwrap_or(first))),
    })
}

/// A log prints the step's time once, for no rank, beside timers for each rank. Of other ranks it only says where they ran.
pub(super) fn share_unranked_steps(rows: &mut JobRows, names: &Names) {
    if rows.get(&None).is_some_and(|unranked| !unranked.steps.is_empty() && unranked.origin.is_none()) {
        rows.retain(|_, rank| !rank.steps.is_empty());
        // One rank's timers cannot be compared with anything, but they do divide the job's steps.
        if let Some(&only) = rows.keys().nth(1).filter(|_| rows.len() == 2) {
            merge_steps(rows, names);
            let rank = rows.remove(&only).unwrap_or_default();
            rows.insert(None, rank);
        }
    }
    merge_steps(rows, names);
}

fn merge_steps(rows: &mut JobRows, names: &Names) {
    if rows.len() == 1 {
        return;
    }
    let Some(unranked) = rows.remove(&None) else { return };
    for rank in rows.values_mut().filter(|rank| rank.origin.is_none()) {
        for (step, whole) in &unranked.steps {
            let cell = rank.steps.entry(*step).or_default();
            cell.auxiliary.extend(&whole.auxiliary);
            if cell.recorded.is_none() {
                take_chore_out_of_pass(cell, whole.length, names);
                cell.idle += (whole.length - cell.length).max(0.0);
                (cell.length, cell.recorded, cell.moment) = (whole.length, whole.recorded, whole.moment);
                (cell.mean_of, cell.batch_size) = (whole.mean_of, whole.batch_size);
            }
        }
    }
}

/// Timers that add up to more than their step count a chore twice: on its own, and inside the forward pass.
fn take_chore_out_of_pass(cell: &mut RankStep, step: f64, names: &Names) {
    let chores = cell.stalls.iter().filter(|share| names.meaning(share.name).overhead.is_some());
    let chore = stats::max(chores.map(|share| share.time));
    let holds_it = |share: &&mut NamedTime| names.meaning(share.name).is_forward && share.time >= chore;
    if let Some(forward) = cell.work.iter_mut().find(holds_it).filter(|_| cell.length - step >= chore / 2.0) {
        forward.time -= chore;
        (cell.busy, cell.length) = (cell.busy - chore, cell.length - chore);
    }
}
