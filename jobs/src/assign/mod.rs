//! Decides which captures belong to one job. `docs/formats.md` gives the rules.

pub mod numbering;
mod runs;

use std::collections::{HashMap, HashSet};

use chrono::DateTime;

use self::numbering::{is_pending, known_ranks};
pub use self::runs::Run;
use crate::capture::Capture;
use crate::id::{FIRST_RUN, JobId};

const SECOND: i64 = 1_000_000_000;
/// Ranks this far apart still count as overlapping: profilers start unevenly, and clocks differ.
const SLACK_NS: i64 = 30 * SECOND;
/// The same for different machines that recorded the very same steps, and for folders of dumps.
const SKEW_NS: i64 = 15 * 60 * SECOND;
/// The year 2000. An earlier time does not count from the epoch.
pub const EARLIEST_DATE_NS: i64 = 946_684_800 * SECOND;

/// What stores have already.
#[derive(Clone, Copy, Default)]
pub struct Known<'a> {
    /// The captures of their inputs.
    pub stored: &'a [Capture],
    /// Those of inputs that are given again with the new ones.
    pub companions: &'a [Capture],
    /// The jobs that were recorded live.
    pub recorded: &'a [JobId],
}

/// Names the job of each capture that has none. They may join the jobs of the others, and the `known` ones.
///
/// Those with a name get their run, and those that await [ranks](numbering) get them too.
pub fn assign(mut captures: Vec<&mut Capture>, known: Known<'_>, is_one_run: bool) {
    runs::number(&mut captures, &known, is_one_run);
    let stored = &[known.stored, known.companions].concat();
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
        // A second dump of one rank is a stray, and does not take the rest of its folder along.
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

/// Whether two captures cannot be of one job.
fn clash(a: &Capture, b: &Capture) -> bool {
    if is_dump(a) || is_dump(b) {
        return is_dump(a) && is_dump(b) && a.ranks == b.ranks;
    }
    let are_other_processes = differ(&a.pid, &b.pid) || differ(&a.host, &b.host);
    let overlap_in_time = gap(a.time_ns, b.time_ns).map(|gap| gap < 0);
    // Where processes that ran together claim one rank, it is the claims that are wrong. With no times and no claims,
    // those of different hosts may well have.
    if is_pending(a) && is_pending(b) && are_other_processes {
        let may_be_peers = known_ranks(a).is_none() && differ(&a.host, &b.host);
        if overlap_in_time.unwrap_or(may_be_peers) {
            return false;
        }
    }
    if differ(&a.world_size, &b.world_size) {
        return true;
    }
    match (known_ranks(a), known_ranks(b)) {
        (a @ Some(_), b @ Some(_)) if gap(a, b) > Some(0) => false,
        (Some(_), Some(_)) if are_other_processes => true,
        // Processes that record no rank are peers if they ran together.
        (None, None) if are_other_processes => overlap_in_time.is_none(),
        (Some(_), None) | (None, Some(_)) => false,
        _ => match gap(a.steps, b.steps) {
            // A capture can end in a stub of the step with which the next begins.
            Some(0) if overlap_in_time == Some(false) => a.steps.map(|steps| steps.0) == b.steps.map(|steps| steps.0),
            Some(gap) => gap <= 0,
            None => overlap_in_time.unwrap_or(true),
        },
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    SameProcess,
    Timed { gap_ns: i64, on_other_host: bool, between_starts_ns: u64 },
    Untimed { in_other_steps: bool },
}

/// What links two captures that do not clash, if anything does.
fn distance(a: &Capture, b: &Capture, is_timed: bool) -> Option<Distance> {
    if is_dump(a) || is_dump(b) {
        return distance_of_dumps(a, b);
    }
    if a.pid.is_some() && (a.pid, &a.host, known_ranks(a)) == (b.pid, &b.host, known_ranks(b)) {
        return Some(Distance::SameProcess);
    }
    if !is_timed {
        let are_alike = a.ranks.is_some() == b.ranks.is_some();
        return are_alike.then_some(Distance::Untimed { in_other_steps: a.steps != b.steps });
    }
    let on_other_host = differ(&a.host, &b.host);
    let slack = match (known_ranks(a), known_ranks(b)) {
        (None, None) if on_other_host && is_pending(a) && is_pending(b) => SLACK_NS,
        (None, _) | (_, None) if a.pid.is_some() || b.pid.is_some() => 0,
        _ if on_other_host && a.steps.is_some() && a.steps == b.steps => SKEW_NS,
        _ => SLACK_NS,
    };
    let gap_ns = gap(a.time_ns, b.time_ns)?.max(0);
    let between_starts_ns = a.time_ns?.0.abs_diff(b.time_ns?.0);
    (gap_ns <= slack).then_some(Distance::Timed { gap_ns, on_other_host, between_starts_ns })
}

fn is_dump(capture: &Capture) -> bool {
    capture.dump_folder.is_some()
}

/// Nothing links a dump to another kind of input. Within a folder times do not count, as a rank that stopped has old
/// entries, or none.
fn distance_of_dumps(a: &Capture, b: &Capture) -> Option<Distance> {
    if a.dump_folder? == b.dump_folder? {
        return Some(Distance::SameProcess);
    }
    let gap_ns = gap(a.entries_ns, b.entries_ns)?.max(0);
    let between_starts_ns = a.entries_ns?.0.abs_diff(b.entries_ns?.0);
    (gap_ns <= SKEW_NS).then_some(Distance::Timed { gap_ns, on_other_host: false, between_starts_ns })
}

fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_some() && b.is_some() && a != b
}

/// From the end of the earlier range to the start of the later; negative where they overlap.
fn gap(a: Option<(i64, i64)>, b: Option<(i64, i64)>) -> Option<i64> {
    let (a, b) = a.zip(b)?;
    Some(a.0.max(b.0).saturating_sub(a.1.min(b.1)))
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
