//! Tells apart the runs that share a name. `docs/events.md` gives the rules.

use std::collections::{BTreeMap, HashMap};

use lagline_core::Capture;
use lagline_core::jobs::{FIRST_RUN, JobId};

use super::numbering::known_ranks;
use super::{EARLIEST_DATE_NS, clash, differ, gap, is_dump};

type Range = Option<(i64, i64)>;
/// Whether two captures that share a rank are of different runs.
type Test = fn(&Capture, &Capture) -> bool;

/// Captures of one run, by their lowest and highest rank: those are the ranks that they surely have.
#[derive(Default)]
pub(crate) struct Run<'a> {
    by_rank: HashMap<Option<i64>, Vec<(&'a Capture, Test)>>,
    /// That of the captures which came apart from the new ones.
    world_size: Option<i64>,
}

impl<'a> Run<'a> {
    /// Adds a capture that was given to another command than those which will ask to join.
    pub(crate) fn add(&mut self, capture: &'a Capture) {
        self.world_size = self.world_size.max(capture.world_size.filter(|_| !is_dump(capture)));
        self.add_with(capture, if is_made_up(&capture.job) { is_unrelated } else { repeats });
    }

    /// Inputs that come together may be parts of one table, so only their times can tell them apart.
    fn add_companion(&mut self, capture: &'a Capture) {
        self.add_with(capture, |a, b| gap(dates(a), dates(b)) > Some(0) && a.steps.is_some() && repeats(a, b));
    }

    fn add_with(&mut self, capture: &'a Capture, test: Test) {
        ends(capture).for_each(|rank| self.by_rank.entry(rank).or_default().push((capture, test)));
    }

    pub(crate) fn admits(&self, capture: &Capture) -> bool {
        let mut sharing = ends(capture).filter_map(|rank| self.by_rank.get(&rank)).flatten();
        (is_dump(capture) || !differ(&self.world_size, &capture.world_size))
            && !sharing.any(|(other, is_other_run)| is_other_run(other, capture))
    }
}

fn ends(capture: &Capture) -> impl Iterator<Item = Option<i64>> + use<> {
    let ranks = known_ranks(capture);
    std::iter::once(ranks.map(|(low, _)| low)).chain(ranks.filter(|(low, high)| low < high).map(|(_, high)| Some(high)))
}

/// Gives a run to each capture that has a name. `is_one_run` says that the user has put them in one job.
///
/// A capture that has a run keeps it. `companions` are stored captures of inputs that are given again with these.
pub(super) fn number(captures: &mut [&mut Capture], stored: &[Capture], companions: &[Capture], is_one_run: bool) {
    let mut by_name = BTreeMap::<&str, Vec<(usize, &Capture)>>::new();
    for (index, capture) in captures.iter().enumerate().filter(|(_, capture)| !capture.job.is_empty()) {
        by_name.entry(&capture.job).or_default().push((index, capture));
    }
    let mut known = HashMap::<&str, BTreeMap<i64, Run<'_>>>::new();
    for (capture, is_companion) in stored.iter().map(|it| (it, false)).chain(companions.iter().map(|it| (it, true))) {
        if by_name.contains_key(capture.job.as_str()) {
            let run = known.entry(&capture.job).or_default().entry(capture.id().run).or_default();
            if is_companion { run.add_companion(capture) } else { run.add(capture) }
        }
    }
    let mut numbers = Vec::new();
    for (name, members) in by_name {
        let mut free = known.remove(name).unwrap_or_default();
        let mut last = free.keys().next_back().copied().unwrap_or(FIRST_RUN - 1);
        for group in if is_one_run { vec![members] } else { split(members) } {
            let admits = |run: &Run<'_>| group.iter().all(|(_, capture)| run.admits(capture));
            let newest = || free.iter().rev().find(|(_, run)| admits(run)).map(|(number, _)| *number);
            let joined = group.iter().find_map(|(_, capture)| capture.job_run).or_else(newest);
            let own = group[0].1.recorded_run.filter(|_| !is_one_run).unwrap_or(FIRST_RUN);
            let number = joined.unwrap_or(own.max(last.saturating_add(1)));
            free.remove(&number);
            last = last.max(number);
            numbers.extend(group.iter().map(|(index, _)| (*index, JobId::new(name, number))));
        }
    }
    numbers.into_iter().for_each(|(index, id)| captures[index].set_id(id));
}

/// The runs among captures of one name that come together, the earliest first.
fn split(mut captures: Vec<(usize, &Capture)>) -> Vec<Vec<(usize, &Capture)>> {
    let recorded = |capture: &Capture| capture.recorded_run.unwrap_or(FIRST_RUN);
    captures.sort_by_key(|(_, capture)| (recorded(capture), dates(capture)));
    let (mut groups, mut run) = (Vec::<Vec<(usize, &Capture)>>::new(), Run::default());
    for (index, capture) in captures {
        match groups.last_mut().filter(|group| recorded(group[0].1) == recorded(capture) && run.admits(capture)) {
            Some(group) => group.push((index, capture)),
            None => {
                groups.push(vec![(index, capture)]);
                run = Run::default();
            }
        }
        run.add_companion(capture);
    }
    groups
}

/// Times that count from the start of a run say nothing of which run it is.
fn dates(capture: &Capture) -> Range {
    capture.time_ns.filter(|(start, _)| *start >= EARLIEST_DATE_NS)
}

/// Whether one does again what the other did. Two accounts of the same moments, such as a trace and a log, do not.
fn repeats(a: &Capture, b: &Capture) -> bool {
    if is_dump(a) || is_dump(b) {
        return clash(a, b);
    }
    let are_simultaneous = gap(dates(a), dates(b)).is_some_and(|gap| gap < 0);
    if are_simultaneous && !differ(&a.pid, &b.pid) && !differ(&a.host, &b.host) {
        return false;
    }
    steps_between(a, b).map_or_else(|| clash(a, b), |steps| steps < 0)
}

/// From the last step of the earlier one to the first of the later; negative if that goes back.
fn steps_between(a: &Capture, b: &Capture) -> Option<i64> {
    let (times, steps) = (dates(a).zip(dates(b)), (a.steps?, b.steps?));
    let (earlier, later) = if times.map_or(steps.0 <= steps.1, |(a, b)| a <= b) { steps } else { (steps.1, steps.0) };
    // A capture can end in a stub of the step with which the next begins.
    Some(if later.0 > earlier.0 { later.0.saturating_sub(earlier.1) } else { -1 })
}

/// Whether lagline gave the name, so that its being the same means little.
fn is_made_up(name: &str) -> bool {
    name.strip_prefix("run-").is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'))
}

/// With no name and no date to link them, the steps of one have to go on where the other's end.
fn is_unrelated(a: &Capture, b: &Capture) -> bool {
    let length = |capture: &Capture| capture.steps.map_or(0, |(first, last)| last.saturating_sub(first));
    let are_far_apart = steps_between(a, b).is_some_and(|steps| steps > 1 + length(a).max(length(b)) / 10);
    clash(a, b) || (are_far_apart && dates(a).is_none() && dates(b).is_none())
}
