//! Decides which captures belong to one job. `docs/formats.md` gives the rules.

mod logs;
pub mod numbering;
mod relation;
mod runs;

use std::collections::{HashMap, HashSet};

use chrono::DateTime;

pub use self::relation::EARLIEST_DATE_NS;
use self::relation::{Distance, clash, distance};
pub use self::runs::{Known, Run};
use crate::capture::Capture;
use crate::id::{FIRST_RUN, JobId};

/// Names the job of each capture that has none. They may join the jobs of the others, and the `known` ones.
///
/// Those with a name get their run, and those that await [ranks](numbering) get them too.
pub fn assign(mut captures: Vec<&mut Capture>, known: Known<'_>, is_one_run: bool) {
    let stored = &[known.stored, known.companions].concat();
    let leaders = HashMap::<usize, usize>::from_iter(logs::join(&mut captures, stored));
    let leading = captures.iter_mut().enumerate().filter(|(place, _)| !leaders.contains_key(place));
    name(leading.map(|(_, capture)| &mut **capture).collect(), known, stored, is_one_run);
    for (follower, leader) in leaders {
        let job = captures.get(leader).map_or_else(|| stored[leader - captures.len()].id(), |leader| leader.id());
        if captures[follower].job.is_empty() || captures[follower].job == job.name {
            captures[follower].set_id(job);
        }
    }
}

/// `stored` has all of the `known` captures.
fn name(mut captures: Vec<&mut Capture>, known: Known<'_>, stored: &[Capture], is_one_run: bool) {
    runs::number(&mut captures, &known, is_one_run);
    let all: Vec<&Capture> = captures.iter().map(|capture| &**capture).chain(stored).collect();
    let mut taken: HashSet<String> = all.iter().map(|capture| capture.job.clone()).collect();
    taken.extend(known.recorded.iter().map(|job| job.name.clone()));
    let mut groups = processes(&all);
    // A group that grows can come to link two others.
    loop {
        let before = groups.len();
        groups = merge(groups);
        if groups.len() == before {
            break;
        }
    }
    let mut ids = vec![JobId::new("", FIRST_RUN); all.len()];
    for group in groups {
        let new = || JobId::new(new_name(group.start(), &mut taken), FIRST_RUN);
        let id = group.name.map_or_else(new, |(name, run)| JobId::new(name, run));
        group.members.iter().for_each(|(index, _)| ids[*index].clone_from(&id));
    }
    captures.iter_mut().zip(ids).for_each(|(capture, id)| capture.set_id(id));
    numbering::settle(captures, stored);
}

/// Captures known to be of one job, with their places in the list of all.
struct Group<'a> {
    /// With its run.
    name: Option<(&'a str, i64)>,
    members: Vec<(usize, &'a Capture)>,
}

impl Group<'_> {
    fn start(&self) -> Option<i64> {
        self.members.iter().filter_map(|(_, capture)| Some(capture.time_ns?.0)).min()
    }

    /// How well the two fit together, least first; `None` if they are not one job.
    fn distance(&self, other: &Self) -> Option<Distance> {
        if self.name.is_some() && other.name.is_some() {
            return None;
        }
        let is_timed = self.start().is_some() && other.start().is_some();
        let mut best = None;
        for (_, a) in &self.members {
            for (_, b) in &other.members {
                if clash(a, b) {
                    return None;
                }
                best = best.into_iter().chain(distance(a, b, is_timed)).min();
            }
        }
        best
    }
}

/// A group for each named job, and for each process or folder of dumps among the other captures, in order of time.
fn processes<'a>(captures: &[&'a Capture]) -> Vec<Group<'a>> {
    let mut sorted: Vec<(usize, &Capture)> = captures.iter().copied().enumerate().collect();
    sorted.sort_by_key(|(_, c)| (c.job.is_empty(), c.time_ns.is_none(), c.time_ns));
    let (mut groups, mut latest) = (Vec::<Group<'_>>::new(), HashMap::new());
    for (index, capture) in sorted {
        let name = Some((capture.job.as_str(), capture.id().run)).filter(|(name, _)| !name.is_empty());
        let folder = capture.dump_folder.map(|folder| (folder, &capture.host, None));
        let process = folder.or(capture.pid.map(|pid| (pid, &capture.host, capture.ranks))).filter(|_| name.is_none());
        let known = latest.get(&(name, process)).copied().filter(|group: &usize| {
            name.is_some() || (process.is_some() && !groups[*group].members.iter().any(|(_, c)| clash(c, capture)))
        });
        let group = known.unwrap_or_else(|| {
            groups.push(Group { name, members: Vec::new() });
            groups.len() - 1
        });
        groups[group].members.push((index, capture));
        // A second dump of one rank starts a group of its own; later dumps of the folder still join the first.
        if folder.is_none() || !latest.contains_key(&(name, process)) {
            latest.insert((name, process), group);
        }
    }
    groups
}

/// Joins each group to the nearest of those before it.
fn merge(groups: Vec<Group<'_>>) -> Vec<Group<'_>> {
    let mut merged: Vec<Group<'_>> = Vec::new();
    for group in groups {
        let nearest =
            merged.iter().enumerate().filter_map(|(index, other)| Some((other.distance(&group)?, index))).min();
        match nearest {
            Some((_, index)) => {
                merged[index].name = merged[index].name.or(group.name);
                merged[index].members.extend(group.members);
            }
            None => merged.push(group),
        }
    }
    merged
}

/// `run-` and the minute at which it began, or else a number.
fn new_name(start_ns: Option<i64>, taken: &mut HashSet<String>) -> String {
    let date = start_ns.filter(|start| *start >= EARLIEST_DATE_NS).map(DateTime::from_timestamp_nanos);
    let stem = date.map(|date| date.format("run-%Y-%m-%d-%H%M").to_string());
    let mut names = (1..).map(|number: u64| match &stem {
        Some(stem) if number == 1 => stem.clone(),
        Some(stem) => format!("{stem}-{number}"),
        None => format!("run-{number}"),
    });
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}
