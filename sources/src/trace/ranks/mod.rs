//! Takes apart a trace into which several ranks were merged.
//!
//! What the file records comes first: the names of processes and threads, and the argument `rank`. Else each process
//! that trains is taken for a rank. The header of such a file is that of one of its ranks.

mod guess;
mod processes;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use lagline_core::{Notice, NoticeKind, Result};

use self::processes::{Processes, Role};
use super::Trace;
use super::label::Category;
use super::wanted::Wanted;
use super::xla::Lanes;
use crate::format::{Block, Input, Task};

/// The records of one rank, or of the processes that belong to none.
pub(super) struct Share {
    pub(super) rank: Option<i64>,
    pub(super) blocks: Vec<Block>,
}

/// Whose each record is.
struct Owners {
    by_label: Vec<Option<i64>>,
    /// The trainers, if the file holds one after the other. A record with no rank then has that of the last before it.
    sections: HashSet<Option<i64>>,
}

/// Gives `trace` its shares if it holds several ranks, or else the one rank that only its events name.
pub(super) fn tell_apart(mut trace: Trace, input: &Input, task: &Task) -> Result<Trace> {
    if trace.labels.iter().any(|label| label.category == Category::Other && Lanes::of(label, &trace).is_xla()) {
        return Ok(trace);
    }
    let wanted = Wanted::everything(task);
    let recorded = Processes::new(&trace, &wanted).recorded_ranks();
    if recorded.len() > 1 || trace.summary.has_several_processes() {
        // The ranks must not depend on what the query has left out of PyTorch's events.
        if trace.summary.host_pids.or(trace.summary.device_pids).is_some() {
            let notices = std::mem::take(&mut trace.notices);
            drop(trace);
            trace = Trace { notices, ..super::load::load(input, task, &wanted)? };
        }
        let mut doubts = Vec::new();
        if let Some(owners) = owners(&trace, task, &wanted, &mut doubts)? {
            trace.shares = split(&trace, task, &owners)?;
            trace.blocks.clear();
            trace.notices.extend(doubts.into_iter().map(|doubt| doubt.in_file(input.path())));
            let highest = trace.shares.last().and_then(|share| share.rank);
            trace.header.keep_what_all_share(highest);
            return Ok(trace);
        }
    }
    trace.header.rank = trace.header.rank.or(recorded.first().copied().filter(|_| recorded.len() == 1));
    Ok(trace)
}

/// `None` if the trace is of one rank.
fn owners(trace: &Trace, task: &Task, wanted: &Wanted, doubts: &mut Vec<Notice>) -> Result<Option<Owners>> {
    let mut processes = Processes::new(trace, wanted);
    processes.read_records(trace, task)?;
    let (trainers, role) = processes.trainers();
    let has_sections = role > Role::Host && find_sections(trace, task, &mut processes, &trainers)?;
    let is_guessed = !are_recorded(&processes, &trainers, role) && guess::are_peers(&processes, &trainers, role);
    let mut ranks: HashMap<Option<i64>, i64> = if is_guessed {
        let (numbers, how) = guess::number(&processes, &trainers, trace.header.world_size);
        let reason = format!("the ranks of its {} processes are a guess: each was numbered {how}", trainers.len());
        doubts.push(Notice::new(NoticeKind::Doubtful, reason));
        trainers.iter().copied().zip(numbers).collect()
    } else if processes.recorded_ranks().len() > 1 {
        processes.by_pid.iter().filter_map(|(pid, process)| Some((*pid, process.rank()?))).collect()
    } else {
        return Ok(None);
    };

    let has_span_ranks = |pid: &Option<i64>| !is_guessed && !processes.by_pid[pid].span_ranks.is_empty();
    let mut devices = processes.with_role(Role::Device);
    devices.retain(|pid| !ranks.contains_key(pid) && !has_span_ranks(pid));
    if !has_sections && devices.len() == trainers.len() {
        // A launcher starts its processes in the order of their devices, and a merger keeps that order.
        let pairs = devices.iter().zip(&trainers).filter_map(|(device, host)| Some((*device, *ranks.get(host)?)));
        ranks.extend(pairs.collect::<Vec<_>>());
    } else if !has_sections && !devices.is_empty() {
        let reason = "the rank of a device's work, as nothing says which process it belongs to; give each rank a file";
        doubts.push(Notice::new(NoticeKind::Dropped, reason).times(devices.len() as u64));
    }
    let by_label =
        trace.labels.iter().zip(&processes.span_ranks).map(|(label, own)| {
            ranks.get(&label.lane.pid).copied().or(own.filter(|_| has_span_ranks(&label.lane.pid)))
        });
    Ok(Some(Owners { by_label: by_label.collect(), sections: trainers.into_iter().filter(|_| has_sections).collect() }))
}

/// Whether every trainer has a rank. Two of PyTorch's that run together under one have only a local one.
fn are_recorded(processes: &Processes<'_>, trainers: &[Option<i64>], role: Role) -> bool {
    let trainers = || trainers.iter().map(|pid| &processes.by_pid[pid]);
    let mut claims: Vec<_> = trainers().filter_map(|process| process.rank().zip(process.time)).collect();
    claims.sort_unstable();
    let collide = claims.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[1].1.0 < pair[0].1.1);
    !(collide && role == Role::Trainer) && trainers().all(|p| p.rank().is_some() || !p.span_ranks.is_empty())
}

/// Whether the file holds one trainer after the other, each followed by its device's work. Notes those devices.
fn find_sections(trace: &Trace, task: &Task, processes: &mut Processes<'_>, trainers: &[Option<i64>]) -> Result<bool> {
    let is_trainer: HashSet<_> = trainers.iter().collect();
    let (mut sections, mut holds) = (Vec::<(Option<i64>, Option<i64>)>::new(), true);
    trace.for_each(task, |record| {
        let label = &trace.labels[record.label as usize];
        match sections.last_mut() {
            _ if !holds => {}
            Some((_, device)) if label.category.is_on_device() => *device = device.or(label.device).or(label.lane.pid),
            None if label.category.is_on_device() => holds = false,
            Some((pid, _)) if *pid == label.lane.pid => {}
            _ if is_trainer.contains(&label.lane.pid) => {
                sections.push((label.lane.pid, None));
                holds = sections.len() <= trainers.len();
            }
            _ => {}
        }
        Ok(())
    })?;
    holds &= sections.windows(2).all(|pair| pair[0].1.is_some() == pair[1].1.is_some());
    for (pid, device) in sections.into_iter().filter(|_| holds) {
        processes.by_pid.entry(pid).or_default().device = device;
    }
    Ok(holds)
}

/// By rank.
fn split(trace: &Trace, task: &Task, owners: &Owners) -> Result<Vec<Share>> {
    let (mut shares, mut section) = (BTreeMap::<Option<i64>, Vec<Block>>::new(), None);
    for block in &trace.blocks {
        let mut words = BTreeMap::<Option<i64>, Vec<i64>>::new();
        trace.for_each_in(std::slice::from_ref(block), task, |record| {
            let rank = owners.by_label[record.label as usize];
            if owners.sections.contains(&trace.labels[record.label as usize].lane.pid) {
                section = rank.or(section);
            }
            record.write(words.entry(rank.or(section)).or_default());
            Ok(())
        })?;
        for (rank, words) in words {
            shares.entry(rank).or_default().push(task.spill.put(&words)?);
        }
    }
    Ok(shares.into_iter().map(|(rank, blocks)| Share { rank, blocks }).collect())
}
