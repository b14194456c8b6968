//! The steps of each process, from the NVTX ranges that are named like them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use lagline_core::Result;

use super::Export;
use super::record::{Activity, Record};
use crate::format::Task;

/// Names of a step, in lower case and without separators. These need no number.
const STEP_NAMES: [&str; 7] =
    ["profilerstep", "iteration", "trainstep", "trainingstep", "trainiter", "trainiteration", "trainingiteration"];
/// Without a number, these are as likely the optimizer's step or the loader's.
const NUMBERED_STEP_NAMES: [&str; 5] = ["step", "iter", "globalstep", "batch", "trainbatch"];
const SEPARATORS: [char; 7] = [' ', '_', '-', '#', ':', '=', '/'];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    start: i64,
    end: Reverse<i64>,
    /// The one in its name, until all are [numbered](Steps::number).
    number: Option<i64>,
    name: u32,
    thread: Option<i64>,
}

/// By process, in order of time.
pub(super) struct Steps(BTreeMap<i64, Vec<Step>>);

impl Steps {
    /// Where several forms of name occur, the profiler's own is taken, or else the one that covers the most time.
    pub(super) fn new(export: &Export, task: &Task) -> Result<Self> {
        let marker = task.options.step_marker.as_deref();
        let parsed: Vec<_> = export.names.texts.iter().map(|name| parse(name, marker)).collect();
        let mut forms = BTreeMap::<usize, (i64, BTreeMap<i64, Vec<Step>>)>::new();
        export.for_each(task, |&Record { activity, name, pid, start, end, stream, .. }| {
            let Some((form, number)) = parsed[export.names.place(name)] else { return Ok(()) };
            if activity == Activity::Range || (activity == Activity::Call && marker.is_some()) {
                let (time, steps) = forms.entry(form).or_default();
                *time = time.saturating_add(end - start);
                steps.entry(pid).or_default().push(Step { start, end: Reverse(end), number, name, thread: stream });
            }
            Ok(())
        })?;
        let best = forms.into_iter().max_by_key(|(form, (time, _))| (*form == 0, *time));
        let mut processes = best.map(|(_, (_, steps))| steps).unwrap_or_default();
        for steps in processes.values_mut() {
            steps.sort_unstable();
            // A marker inside another is the same step, seen again.
            steps.dedup_by(|inner, outer| inner.start < outer.end.0 && inner.number == outer.number);
        }
        Ok(Self(processes))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The lowest and the highest recorded number.
    pub(super) fn range(&self) -> Option<(i64, i64)> {
        let numbers = || self.0.values().flatten().filter_map(|step| step.number);
        numbers().min().zip(numbers().max())
    }

    /// Counts on from `next_step` where names have no number, and from the step before where the numbers fall, as
    /// with each epoch. Returns whether they did.
    pub(super) fn number(&mut self, next_step: &mut i64) -> bool {
        let (first, mut has_fallen) = (*next_step, false);
        for steps in self.0.values_mut() {
            let mut next = None;
            for step in steps {
                has_fallen |= step.number.is_some() && step.number < next;
                let number = step.number.max(next).unwrap_or(first);
                next = Some(number.saturating_add(1));
                if step.number.replace(number).is_none() {
                    *next_step = number.saturating_add(1).max(*next_step);
                }
            }
        }
        has_fallen
    }

    /// The step that `record` is the marker of.
    pub(super) fn marked_by(&self, record: &Record) -> Option<i64> {
        let step = self.last_begun(record.pid, record.start)?;
        let is_same = (step.start, step.end.0, step.name) == (record.start, record.end, record.name);
        step.number.filter(|_| is_same && step.thread == record.stream)
    }

    /// The step of what began at `time`. Each lasts until the next begins.
    pub(super) fn at(&self, pid: i64, time: i64) -> Option<i64> {
        self.0.get(&pid)?.last().filter(|last| time <= last.end.0)?;
        self.last_begun(pid, time)?.number
    }

    fn last_begun(&self, pid: i64, time: i64) -> Option<&Step> {
        let steps = self.0.get(&pid)?;
        steps.get(steps.partition_point(|step| step.start <= time).checked_sub(1)?)
    }
}

/// Which form of a step's name this is, if any, and the number in it.
fn parse(name: &str, marker: Option<&str>) -> Option<(usize, Option<i64>)> {
    if let Some(marker) = marker {
        let rest = name.strip_prefix(marker)?;
        let number = if rest.is_empty() { None } else { Some(rest.trim_start_matches(SEPARATORS).parse().ok()?) };
        return Some((0, number));
    }
    let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
    let number = name[stem.len()..].parse().ok();
    let letters = || stem.chars().filter(|character| !SEPARATORS.contains(character)).map(|c| c.to_ascii_lowercase());
    let numbered = NUMBERED_STEP_NAMES.iter().filter(|_| number.is_some());
    Some((STEP_NAMES.iter().chain(numbered).position(|known| letters().eq(known.chars()))?, number))
}
