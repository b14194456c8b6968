//! Tells apart the runs that share a name. `docs/formats.md` gives the rules.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::numbering::known_ranks;
use super::relation::{EARLIEST_DATE_NS, SKEW_NS, clash, differ, gap, is_dump};
use crate::capture::Capture;
use crate::id::{FIRST_RUN, JobId};

type Range = Option<(i64, i64)>;
/// Whether two captures that share a rank are of different runs.
type Test = fn(&Capture, &Capture) -> bool;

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

/// Captures of one run, by their lowest and highest rank: those are the ranks that they surely have.
#[derive(Default)]
pub struct Run<'a> {
    by_rank: HashMap<Option<i64>, Vec<(&'a Capture, Test)>>,
    /// That of the captures which came apart from the new ones.
    world_size: Option<i64>,
    extent: Extent,
    /// Whether it was recorded live. Its diagnosis then reads no events, so no input can join it.
    is_closed: bool,
}

/// When some captures with ranks were made, and in which steps.
#[derive(Clone, Copy, Default)]
struct Extent {
    dates: Range,
    steps: Range,
}

impl Extent {
    fn add(self, capture: &Capture) -> Self {
        let join = |a: Range, b: Range| a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        match known_ranks(capture) {
            Some(_) => Self { dates: join(self.dates, dates(capture)), steps: join(self.steps, capture.steps) },
            None => self,
        }
    }

    fn shares_steps(self, other: Self) -> bool {
        gap(self.steps, other.steps).is_some_and(|gap| gap < 0)
    }
}

impl<'a> Run<'a> {
    /// Adds a capture that was given to another command than those which will ask to join.
    pub fn add(&mut self, capture: &'a Capture) {
        self.world_size = self.world_size.max(capture.world_size.filter(|_| !is_dump(capture)));
        self.add_with(capture, if is_made_up(&capture.job) { is_unrelated } else { repeats });
    }

    /// Inputs that come together may be parts of one table, unless their times differ or each has every step.
    fn add_companion(&mut self, capture: &'a Capture) {
        self.add_with(capture, |a, b| {
            let are_apart = gap(dates(a), dates(b)) > Some(0) && a.steps.is_some();
            (are_apart || (a.has_every_step && b.has_every_step)) && repeats(a, b)
        });
    }

    fn add_with(&mut self, capture: &'a Capture, test: Test) {
        self.extent = self.extent.add(capture);
        ends(capture).for_each(|rank| self.by_rank.entry(rank).or_default().push((capture, test)));
    }

    /// Of the `runs` that admit all `captures`, the one that they fit best.
    ///
    /// That is the nearest in time. With no dates, other ranks of the same steps go to the oldest, and later steps to the newest.
    pub fn best<'b>(
        runs: impl Iterator<Item = (i64, &'b Self)>,
        captures: impl Iterator<Item = &'b Capture> + Clone,
    ) -> Option<i64>
    where
        'a: 'b,
    {
        let new = captures.clone().fold(Extent::default(), Extent::add);
        let open = runs.filter(|(_, run)| captures.clone().all(|capture| run.admits(capture)));
        let distance = |(number, Self { extent, .. }): &(i64, &Self)| {
            let between_starts = extent.dates.zip(new.dates).map(|(a, b)| a.0.abs_diff(b.0));
            let order = if extent.shares_steps(new) { Ok((between_starts, *number)) } else { Err(Reverse(*number)) };
            (gap(extent.dates, new.dates).unwrap_or(0).max(0), order)
        };
        open.min_by_key(distance).map(|(number, _)| number)
    }

    fn admits(&self, capture: &Capture) -> bool {
        let own = Extent::default().add(capture);
        // The ranks of a job take each step together.
        if self.is_closed || (self.extent.shares_steps(own) && gap(self.extent.dates, own.dates) > Some(SKEW_NS)) {
            return false;
        }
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
/// A capture that has a run keeps it.
pub(super) fn number(captures: &mut [&mut Capture], known: &Known<'_>, is_one_run: bool) {
    let Known { stored, companions, recorded } = *known;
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
    for job in recorded.iter().filter(|job| by_name.contains_key(job.name.as_str())) {
        known.entry(&job.name).or_default().entry(job.run).or_default().is_closed = true;
    }
    let mut numbers = Vec::new();
    for (name, members) in by_name {
        let mut free = known.remove(name).unwrap_or_default();
        let mut last = free.keys().next_back().copied().unwrap_or(FIRST_RUN - 1);
        for group in if is_one_run { split_at_restarts(members) } else { split(members) } {
            let best = || Run::best(free.iter().map(|(number, run)| (*number, run)), group.iter().map(|(_, it)| *it));
            let joined = group.iter().find_map(|(_, capture)| capture.job_run).or_else(best);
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

/// Like [`split`], where only this begins a run: another process does the steps of the same ranks again.
fn split_at_restarts(mut captures: Vec<(usize, &Capture)>) -> Vec<Vec<(usize, &Capture)>> {
    captures.sort_by_key(|(_, capture)| dates(capture));
    let (mut groups, mut latest) = (Vec::<Vec<_>>::new(), HashMap::<Range, (usize, &Capture)>::new());
    for (index, capture) in captures {
        let ranks = known_ranks(capture);
        let run = latest.get(&ranks).filter(|_| ranks.is_some()).map_or(0, |&(run, earlier)| {
            let goes_back = steps_between(earlier, capture).is_some_and(|steps| steps < 0);
            let are_simultaneous = gap(dates(earlier), dates(capture)).is_some_and(|gap| gap < 0);
            run + usize::from(goes_back && !are_simultaneous && differ(&earlier.pid, &capture.pid))
        });
        latest.insert(ranks, (run, capture));
        groups.resize_with(groups.len().max(run + 1), Vec::new);
        groups[run].push((index, capture));
    }
    groups
}

/// Times that count from the start of a run say nothing of which run it is.
fn dates(capture: &Capture) -> Range {
    capture.time_ns.filter(|(start, _)| *start >= EARLIEST_DATE_NS)
}

/// Whether one repeats the other's steps. Two recordings of the same period, such as a trace and a log, do not.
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

/// Whether lagline generated the name, so that equal names are weak evidence of one job.
fn is_made_up(name: &str) -> bool {
    name.strip_prefix("run-").is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'))
}

/// With no name and no date to link them, the steps of one have to go on where the other's end.
fn is_unrelated(a: &Capture, b: &Capture) -> bool {
    let length = |capture: &Capture| capture.steps.map_or(0, |(first, last)| last.saturating_sub(first));
    let are_far_apart = steps_between(a, b).is_some_and(|steps| steps > 1 + length(a).max(length(b)) / 10);
    clash(a, b) || (are_far_apart && dates(a).is_none() && dates(b).is_none())
}
