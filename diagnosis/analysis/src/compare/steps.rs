//! A job's steps: how long each took, which ranks recorded it, and which are left out of a comparison.

use std::collections::BTreeMap;

use foldhash::HashMap;
use lagline_core::events::Clock;

use super::blocks::{Rank, Tally};
use crate::stats;

#[derive(Default)]
pub(super) struct Step {
    ranks: f64,
    /// Its events of the kind `step`, on the host's clock and on the device's.
    marks: [Tally; 2],
    /// All its other events.
    contents: Tally,
    start: Option<i64>,
}

impl Step {
    fn marks(&self, clock: Clock) -> Tally {
        self.marks[usize::from(clock == Clock::Device)]
    }

    /// How often each rank recorded it: more than once where runs were pooled.
    pub(super) fn copies(&self, clock: Option<Clock>) -> f64 {
        clock.map_or(1.0, |clock| (self.marks(clock).calls / self.ranks).round().max(1.0))
    }
}

#[derive(Default)]
pub(super) struct Steps {
    pub(super) steps: BTreeMap<i64, Step>,
    /// For each rank and each 64 steps, a bit for each step that it recorded.
    present: HashMap<(Rank, i64), u64>,
}

/// The steps that are left out.
#[derive(Default)]
pub(super) struct Excluded {
    pub(super) warm_up: Vec<i64>,
    pub(super) partial: Vec<i64>,
}

impl Excluded {
    pub(super) fn holds(&self, step: i64) -> bool {
        self.warm_up.binary_search(&step).is_ok() || self.partial.contains(&step)
    }
}

impl Steps {
    /// `mark` is the clock of an event of the kind `step`.
    pub(super) fn add(&mut self, number: i64, rank: Rank, mark: Option<Clock>, start: Option<i64>, ns: f64) {
        let step = self.steps.entry(number).or_default();
        let (bits, bit) = (self.present.entry((rank, number >> 6)).or_default(), 1 << (number & 63));
        step.ranks += f64::from(*bits & bit == 0);
        *bits |= bit;
        step.start = step.start.into_iter().chain(start).min();
        let tally = mark.map_or(&mut step.contents, |clock| &mut step.marks[usize::from(clock == Clock::Device)]);
        tally.add(Tally { calls: 1.0, time: ns });
    }

    pub(super) fn bytes(&self) -> usize {
        self.steps.len() * size_of::<(i64, Step)>() + self.present.capacity() * size_of::<((Rank, i64), u64)>()
    }

    /// Each rank with each step that it recorded, in no order.
    pub(super) fn presence(&self) -> impl Iterator<Item = (Rank, i64)> {
        self.present.iter().flat_map(|(&(rank, high), &bits)| {
            (0..64).filter(move |low| (bits >> low) & 1 == 1).map(move |low| (rank, (high << 6) | low))
        })
    }

    /// The clock that timed the steps; the host's, if both did.
    pub(super) fn clock(&self) -> Option<Clock> {
        let has_marks = |clock: &Clock| self.steps.values().any(|step| step.marks(*clock).calls > 0.0);
        [Clock::Host, Clock::Device].into_iter().find(has_marks)
    }

    /// Each step's time, as the mean over its ranks. If nothing timed them, it is the time to the next step's start.
    pub(super) fn times(&self) -> BTreeMap<i64, f64> {
        if let Some(clock) = self.clock() {
            let marks = self.steps.iter().map(|(&number, step)| (number, step.marks(clock)));
            let timed = marks.filter(|(_, marks)| marks.calls > 0.0);
            return timed.map(|(number, marks)| (number, marks.time / marks.calls)).collect();
        }
        let to_next = |(&number, step): (&i64, &Step)| {
            let time = self.steps.get(&number.checked_add(1)?)?.start?.checked_sub(step.start?)?;
            (time > 0).then_some((number, time as f64))
        };
        let times: BTreeMap<i64, f64> = self.steps.iter().filter_map(to_next).collect();
        if 2 * times.len() >= self.steps.len() { times } else { BTreeMap::new() }
    }

    pub(super) fn excluded(&self) -> Excluded {
        let (times, clock) = (self.times(), self.clock());
        let size = |(&number, step): (&i64, &Step)| {
            let shares = step.ranks * step.copies(clock);
            let work = if times.is_empty() { step.contents.time / shares } else { f64::NAN };
            Size { number, time: times.get(&number).copied().unwrap_or(work), events: step.contents.calls / shares }
        };
        let sizes: Vec<Size> = self.steps.iter().map(size).collect();
        let (mut whole, mut partial) = (sizes.as_slice(), Vec::new());
        if let Some((last, others)) = whole.split_last().filter(|(last, others)| last.is_part_of(others)) {
            partial.push(last.number);
            whole = others;
        }
        if let Some((first, others)) = whole.split_first().filter(|(first, others)| first.is_part_of(others)) {
            partial.insert(0, first.number);
            whole = others;
        }
        Excluded { warm_up: warm_up(whole), partial }
    }
}

/// A step's time, and its events on one rank.
struct Size {
    number: i64,
    time: f64,
    events: f64,
}

impl Size {
    /// Whether the capture began or ended inside it. Other steps may be long from warm-up, so it has to be shorter than most.
    fn is_part_of(&self, others: &[Self]) -> bool {
        let usual = |measure: fn(&Self) -> f64| stats::quantile(others.iter().map(measure), 0.25);
        match others {
            [] => false,
            [other] => self.events < 0.5 * other.events,
            _ => self.events < 0.9 * usual(|size| size.events) || self.time < 0.5 * usual(|size| size.time),
        }
    }
}

/// The first steps, for as long as they are clearly slower than the later half.
fn warm_up(steps: &[Size]) -> Vec<i64> {
    let later = || steps[steps.len() / 2..].iter().map(|step| step.time);
    let usual = stats::median(later());
    let margin = (4.0 * stats::robust_sigma(later())).max(usual * if steps.len() < 6 { 0.2 } else { 0.05 });
    let most = (steps.len() / 2).min((steps.len() / 10).max(5));
    steps[..most].iter().take_while(|step| step.time > usual + margin).map(|step| step.number).collect()
}
