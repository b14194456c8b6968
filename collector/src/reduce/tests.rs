//! Which raw events are kept. These tests are here as only the crate can publish alerts.

use std::ops::Range;

use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{Message, Operator, OperatorFactory, Output, Result, Watermark, columns};
use serde_json::json;

use super::kept::{Kept, SILENCE};
use crate::{Alerts, WallClock};

const STEP_NS: i64 = 1_000_000_000;

struct Driven {
    operator: Box<dyn Operator>,
    alerts: Alerts,
    clock: WallClock,
    out: Output,
}

impl Driven {
    fn new() -> Result<Self> {
        let (alerts, clock) = (Alerts::default(), WallClock::paused());
        let operator = Kept(alerts.clone(), clock.clone()).plan(&events::schema())?.instance();
        Ok(Self { operator, alerts, clock, out: Output::default() })
    }

    fn push<'a>(&mut self, job: &'a str, events: impl IntoIterator<Item = Event<'a>>) -> Result<()> {
        let mut rows = EventBuilder::new();
        for mut event in events {
            event.job = Some(job);
            rows.push(&event)?;
        }
        self.operator.push(rows.finish()?, &mut self.out)
    }

    /// A batch for each step, with its span, a phase, and so many kernels.
    fn run(&mut self, job: &str, steps: Range<i64>, kernels: usize) -> Result<()> {
        steps.into_iter().try_for_each(|step| {
            let kinds = [Kind::Step, Kind::Phase].into_iter().chain(std::iter::repeat_n(Kind::Kernel, kernels));
            self.push(job, kinds.map(|kind| event(kind, Some(step), step)))
        })
    }

    fn alert(&mut self, job: &str, change: &str, first_step: i64, at_step: i64) -> Result<()> {
        let alert = json!({
            "change": change, "id": "1", "time_ns": at_step * STEP_NS, "at_step": at_step, "job": job, "cause": "compute",
            "ranks": [1], "hosts": [], "devices": [], "first_step": first_step, "last_step": at_step, "steps": [],
            "pattern": "onset", "names": [], "ratio": 2.0, "cost": 0.5, "summary": "", "evidence": [], "ruled_out": [],
            "sql": "", "advice": "",
        });
        self.alerts.publish(serde_json::from_value(alert).map_err(lagline_core::Error::other)?);
        self.operator.advance(&Watermark::before("step", at_step), &mut self.out)
    }

    /// The seconds at which the events of `kind` began that have been kept since the last call, sorted.
    fn kept(&mut self, job: &str, kind: Kind) -> Result<Vec<i64>> {
        let mut seconds = Vec::new();
        for message in self.out.take_messages() {
            let Message::Batch(batch) = message else { continue };
            let (jobs, kinds) = (columns::texts(&batch, "job")?, columns::texts(&batch, "kind")?);
            let starts = columns::integers(&batch, "start_ns")?;
            let is_wanted = |row: &usize| (jobs.get(*row), kinds.get(*row)) == (Some(job), Some(kind.as_str()));
            seconds.extend((0..batch.num_rows()).filter(is_wanted).map(|row| starts.value(row) / STEP_NS));
        }
        seconds.sort_unstable();
        Ok(seconds)
    }
}

fn event(kind: Kind, step: Option<i64>, second: i64) -> Event<'static> {
    let mut event = Event::new(kind, "work");
    (event.step, event.start_ns) = (step, Some(second * STEP_NS));
    event
}

fn all(ranges: &[Range<i64>]) -> Vec<i64> {
    ranges.iter().cloned().flatten().collect()
}

#[test]
fn a_healthy_job_keeps_its_phases_and_its_first_kernels() -> Result<()> {
    for (kind, expected) in [(Kind::Step, 500..800), (Kind::Phase, 500..800), (Kind::Kernel, 500..510)] {
        let mut driven = Driven::new()?;
        driven.run("resumed", 500..800, 1)?;
        driven.operator.finish(&mut driven.out)?;
        let left_out: u64 = driven.out.notices().iter().map(|notice| notice.count).sum();
        assert_eq!((driven.kept("resumed", kind)?, left_out), (Vec::from_iter(expected), 290));
    }
    Ok(())
}

#[test]
fn kernels_are_kept_once_round_where_a_finding_began_and_opened() -> Result<()> {
    let mut driven = Driven::new()?;
    driven.run("a", 0..91, 1)?;
    driven.alert("a", "opened", 50, 90)?;
    driven.alert("a", "updated", 45, 90)?;
    driven.run("a", 91..150, 1)?;
    driven.alert("a", "closed", 45, 149)?;
    assert_eq!(driven.kept("a", Kind::Kernel)?, all(&[0..10, 35..61, 80..101]));
    Ok(())
}

#[test]
fn a_finding_keeps_nothing_of_another_job() -> Result<()> {
    let mut driven = Driven::new()?;
    driven.run("a", 0..60, 1)?;
    driven.run("b", 0..60, 1)?;
    driven.alert("a", "opened", 50, 52)?;
    assert_eq!(driven.kept("b", Kind::Kernel)?, Vec::from_iter(0..10));
    Ok(())
}

#[test]
fn a_job_that_stands_still_keeps_its_last_steps_with_no_alert() -> Result<()> {
    let mut driven = Driven::new()?;
    driven.run("a", 0..60, 1)?;
    let mut member = event(Kind::Member, None, 200);
    member.comm = Some("0");
    driven.push("a", [member])?;
    assert_eq!(driven.kept("a", Kind::Kernel)?, all(&[0..10, 49..60]));
    Ok(())
}

#[test]
fn a_job_without_steps_goes_by_time() -> Result<()> {
    let mut driven = Driven::new()?;
    (0..60).try_for_each(|second| driven.push("a", [event(Kind::Kernel, None, second)]))?;
    driven.alert("a", "opened", 0, 50)?;
    assert_eq!(driven.kept("a", Kind::Kernel)?, all(&[0..5, 45..56]));
    Ok(())
}

#[test]
fn the_events_of_a_silent_job_are_no_longer_held() -> Result<()> {
    for (silence, expected) in [(SILENCE / 2, all(&[0..10, 40..60])), (SILENCE, Vec::from_iter(0..10))] {
        let mut driven = Driven::new()?;
        driven.run("a", 0..60, 1)?;
        driven.clock.advance(silence);
        driven.run("b", 0..1, 1)?;
        driven.alert("a", "opened", 50, 52)?;
        assert_eq!(driven.kept("a", Kind::Kernel)?, expected);
    }
    Ok(())
}

#[test]
fn what_is_held_is_bounded_in_steps_and_in_bytes() -> Result<()> {
    let mut driven = Driven::new()?;
    driven.run("a", 0..200, 1)?;
    let held = driven.operator.state_bytes();
    driven.run("a", 200..1000, 1)?;
    assert_eq!(driven.operator.state_bytes(), held);

    let mut rows = EventBuilder::new();
    let mut kernel = event(Kind::Kernel, Some(1000), 1000);
    kernel.job = Some("a");
    (0..8192).try_for_each(|_| rows.push(&kernel))?;
    let batch = rows.finish()?;
    (0..200).try_for_each(|_| driven.operator.push(batch.clone(), &mut driven.out))?;
    assert!(200 * batch.get_array_memory_size() > 128 << 20);
    assert!((100 << 20..=128 << 20).contains(&driven.operator.state_bytes()));
    Ok(())
}
