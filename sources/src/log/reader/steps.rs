//! From the lines that report steps to one event for each step.

use lagline_core::events::{Event, Kind};
use lagline_core::{NoticeKind, Result};

use super::{ENOUGH_EVIDENCE, LogReader, Put, Stop};
use crate::log::grammar::{Grade, StepTime};
use crate::log::matcher::Match;
use crate::log::rounded::BarCount;
use crate::log::runs::{Observation, Place};
use crate::log::totals::Rises;
use crate::log::values::{self, Reason, UNGROUPED};
use crate::number::DecimalMark;

const MAX_RUNS: usize = 2000;
const MAX_WRITERS: usize = 1_000_000;

#[derive(Default)]
pub(super) struct Steps {
    /// The number that DeepSpeed has given for the next step's lines.
    pub(super) counter: Option<i64>,
    /// A step whose next line may be a better measure of it.
    held: Option<Timed>,
    /// The run and the step of the last event.
    given: Option<(usize, i64)>,
    /// How the time has changed from one loose line to the next.
    pub(super) rises: Rises,
    bar_count: BarCount,
}

#[derive(Clone, Copy)]
struct Timed {
    step: i64,
    rank: Option<i64>,
    duration_ns: i64,
    end_ns: Option<i64>,
    /// How many steps it is the mean of.
    steps: i64,
    /// The printed time, where the timestamps gave another.
    printed_ns: Option<i64>,
    batch_size: Option<i64>,
}

impl LogReader {
    /// What a line says of its step. `mark` is the decimal mark to assume.
    pub(super) fn observation(&mut self, found: &Match<'_>, mark: Option<DecimalMark>) -> Result<Observation, Reason> {
        let time = match found.text("time") {
            Some(time) => Some(values::time_of_day(time).ok_or("a `time` that is no date, nor seconds since 1970")?),
            None => values::timestamp(found.lead),
        };
        let (step, epoch) = (self.integer(found, "step")?, self.integer(found, "epoch")?);
        let value = self.duration(found, mark)?;
        Ok(Observation { writer: found.writer(), step, epoch, time, value, ..Observation::default() })
    }

    pub(super) fn step_line(
        &mut self,
        found: &Match<'_>,
        mut measure: StepTime,
        grade: Grade,
        put: &mut Put<'_>,
    ) -> Result<(), Stop> {
        let mut seen = self.observation(found, UNGROUPED.filter(|_| grade != Grade::Loose))?;
        (seen.step, seen.batch_size) = (self.steps.bar_count.step(found, seen.step)?, found.batch_size());
        let mut event = Event::new(Kind::Step, found.step_name);
        if grade == Grade::Loose {
            event.rank = found.stated_rank();
            (seen.writer, seen.is_separate) = event.rank.map_or((seen.writer, false), |rank| (rank as u64, true));
            measure = if self.learned.has_totals { StepTime::Total } else { measure };
        }
        if grade <= Grade::Loose && event.rank.is_none() && self.prefers_bar() {
            return Ok(());
        }
        self.step(seen, measure, grade, event, put)
    }

    pub(super) fn counter(&mut self, found: &Match<'_>, put: &mut Put<'_>) -> Result<(), Stop> {
        let is_timed = values::timestamp(found.lead).is_some();
        let outcome = if is_timed { self.step_line(found, StepTime::Timestamps, Grade::Counted, put) } else { Ok(()) };
        self.steps.counter = self.integer(found, "step")?;
        outcome
    }

    /// Takes a step's line. `event` has all that the line says besides its number and times.
    pub(super) fn step(
        &mut self,
        mut seen: Observation,
        measure: StepTime,
        grade: Grade,
        mut event: Event<'_>,
        put: &mut Put<'_>,
    ) -> Result<(), Stop> {
        if grade < self.learned.grade {
            return Ok(());
        }
        seen.step = seen.step.or(self.steps.counter.take());
        let last = self.runs.last().filter(|_| grade > self.learned.grade);
        self.is_stale |= last.is_some();
        let replaced = last.filter(|_| !self.runs.is_restarting);
        if let Some(last) = replaced {
            (self.steps.held, seen.step) = (None, seen.step.or(Some(last.step)));
            self.runs.forget();
            self.pools = Default::default();
        }
        self.learned.grade = grade;
        self.runs.is_restarting |= grade == Grade::Full && self.runs.runs_last_step_again(&seen);
        let place = self.place(&seen, put)?;
        let Place { end, before, .. } = place;
        if place.is_repeat && seen.is_custom && before.is_some_and(|it| it.step == end.step && it.value != end.value) {
            return Err("a second time for one step; a group `rank` or `name` would keep the two apart".into());
        }
        if place.is_repeat || (replaced.is_some() && self.steps.given == Some((self.runs.index, end.step))) {
            self.notes.report(NoticeKind::Skipped, "a step that is printed again, or by another rank");
            return Ok(());
        }
        self.evidence = self.evidence.saturating_add(if grade == Grade::Loose { 1 } else { ENOUGH_EVIDENCE });
        if let Some(before) = before.filter(|_| grade == Grade::Loose) {
            self.steps.rises.add(before, end);
        }
        if self.pool_step(&seen, measure, &place, if grade == Grade::Full { event.name } else { "step" }, put)? {
            return Ok(());
        }
        if let Some((duration_ns, steps)) = self.measure(measure, &place)? {
            let printed_ns = end.value.filter(|printed| measure == StepTime::Timestamps && *printed != duration_ns);
            let (rank, batch_size) = (event.rank, seen.batch_size);
            let timed = Timed { step: end.step, rank, duration_ns, end_ns: end.time, steps, printed_ns, batch_size };
            event.step = Some(end.step);
            match grade {
                Grade::Full => self.put_step(timed, event, put)?,
                _ => self.steps.held = Some(timed),
            }
            if self.timers.step <= event.step || !seen.is_separate {
                self.open_step(end.step, before.map(|before| before.step), put)?;
            }
        }
        Ok(())
    }

    /// Finds a line's run and step, and makes that run the current one.
    pub(super) fn place(&mut self, seen: &Observation, put: &mut Put<'_>) -> Result<Place> {
        self.flush(put)?;
        let run = self.runs.index;
        let place = self.runs.place(seen);
        if self.runs.index != run {
            self.finish_pools(run, put)?;
            self.notes.limit(self.runs.index + 1, MAX_RUNS, "runs: its step numbers keep falling")?;
            (self.world_size, self.layout.stages, self.timers.step) = (None, None, None);
            self.timers.overheads.clear();
            self.hosts.known = Default::default();
        }
        self.notes.limit(self.runs.writers(), MAX_WRITERS, "series of steps")?;
        self.world_size = self.world_size.or(self.stated_world_size.take());
        self.layout.stages = self.layout.stages.or(self.layout.stated_stages.take());
        self.put_hosts(put)?;
        Ok(place)
    }

    /// One step's time, and how many steps that is the mean of. A difference needs a line before.
    fn measure(&mut self, measure: StepTime, place: &Place) -> Result<Option<(i64, i64)>, Reason> {
        let (end, before) = (place.end, place.before);
        let steps = before.map_or(1, |before| end.step.saturating_sub(before.step));
        let since = |now: Option<i64>, then: Option<i64>| Some(now? - then?);
        Ok(match measure {
            StepTime::Single => end.value.map(|value| (value, 1)),
            StepTime::Mean => end.value.map(|value| (value, steps)),
            StepTime::Total => match since(end.value, before.and_then(|before| before.value)) {
                Some(..0) => {
                    self.notes.report(NoticeKind::Skipped, "a step at which the running total was reset");
                    None
                }
                time => time.map(|time| (time / steps, steps)),
            },
            StepTime::Timestamps => match (since(end.time, before.and_then(|before| before.time)), end.value) {
                (None | Some(..=0), Some(printed)) => Some((printed, 1)),
                (Some(..0), None) => return Err("a step whose timestamp is before that of the step before"),
                (None, None) if end.time.is_none() => return Err("a step with neither a time nor a timestamp"),
                (time, _) => time.map(|time| (time / steps, steps)),
            },
        })
    }

    /// Emits what it holds back in case later lines add to it, as at the end of the file or when that has gone quiet.
    pub(crate) fn flush(&mut self, put: &mut Put<'_>) -> Result<()> {
        self.steps.held.take().map_or(Ok(()), |held| self.put_step(held, Event::new(Kind::Step, "step"), put))
    }

    fn put_step(&mut self, timed: Timed, event: Event<'_>, put: &mut Put<'_>) -> Result<()> {
        let numbers = [
            ("steps", Some(timed.steps).filter(|steps| *steps > 1)),
            ("printed_ns", timed.printed_ns),
            ("batch_size", timed.batch_size),
        ];
        let texts: Vec<_> = numbers.into_iter().filter_map(|(key, number)| Some((key, number?.to_string()))).collect();
        let attrs: Vec<_> = texts.iter().map(|(key, text)| (*key, text.as_str())).collect();
        let mut event = event;
        (event.step, event.rank, event.duration_ns) = (Some(timed.step), timed.rank, Some(timed.duration_ns));
        (event.start_ns, event.attrs) = (timed.end_ns.map(|end| end - timed.duration_ns), &attrs);
        self.steps.given = Some((self.runs.index, timed.step));
        self.put(event, put)
    }
}
