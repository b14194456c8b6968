//! What a probe sends of a DDP job under the Python timers, on a machine that is busy with other things.

use std::ops::Range;

use lagline_core::events::{Clock, Event, EventBuilder, Kind};
use lagline_core::{Message, Watermark};
use rand::{RngExt, SeedableRng};

pub(super) const MS: i64 = 1_000_000;
pub(super) const RANKS: i64 = 4;
const PHASES: [(&str, f64); 3] = [("data loading", 5.0), ("forward", 60.0), ("backward", 120.0)];

pub(super) struct Timers {
    pub(super) job: String,
    /// Whether phases are also timed on a device.
    pub(super) has_device: bool,
    /// The chance that the scheduler holds a phase up, and the longest that it does so.
    pub(super) hiccups: (f64, f64),
    pub(super) step: i64,
    pub(super) now: i64,
    pub(super) messages: Vec<Message>,
    dice: rand::rngs::Xoshiro256PlusPlus,
}

impl Timers {
    pub(super) fn new(seed: u64) -> Self {
        let (job, dice) = (format!("job-{seed}"), SeedableRng::seed_from_u64(seed));
        let now = 1_800_000_000_000 * MS;
        Self { job, has_device: false, hiccups: (0.02, 300.0), step: 0, now, messages: Vec::new(), dice }
    }

    pub(super) fn healthy(&mut self, steps: i64) -> &mut Self {
        self.run(steps, |_, _| 0.0)
    }

    /// Both passes of rank 2 take `factor` times as long.
    pub(super) fn slow(&mut self, steps: i64, factor: f64) -> &mut Self {
        let usual = |phase: &str| PHASES[1..].iter().find(|(name, _)| *name == phase).map_or(0.0, |(_, ms)| *ms);
        self.run(steps, |rank, phase| if rank == 2 { (factor - 1.0) * usual(phase) } else { 0.0 })
    }

    /// `extra` gives the milliseconds that a rank loses in a phase.
    pub(super) fn run(&mut self, steps: i64, extra: impl Fn(i64, &str) -> f64) -> &mut Self {
        (0..steps).for_each(|_| self.run_step(&extra));
        self
    }

    fn run_step(&mut self, extra: &impl Fn(i64, &str) -> f64) {
        let mut spans: Vec<(i64, Kind, &str, Range<i64>)> = Vec::new();
        let mut arrivals = Vec::new();
        for rank in 0..RANKS {
            let mut now = self.now;
            let routines = ["evaluation", "checkpoint"].map(|name| (name, 0.0)).into_iter();
            for (name, ms) in routines.filter(|(name, _)| extra(rank, name) > 0.0).chain(PHASES) {
                let warm_up = if self.step == 0 { self.dice.random_range(50.0..400.0) } else { 0.0 };
                let delay = if self.dice.random_bool(self.hiccups.0) { self.dice.random::<f64>().powi(4) } else { 0.0 };
                let noise = -2.0 * self.dice.random::<f64>().ln() + delay * self.hiccups.1;
                let end = now + ((ms + warm_up + noise + extra(rank, name)) * 1e6) as i64;
                spans.push((rank, Kind::Phase, name, now..end));
                if name == "forward" && self.dice.random_bool(0.05) {
                    spans.push((rank, Kind::Host, "garbage collection", now + MS..now + 2 * MS));
                }
                now = end + MS / 20;
            }
            arrivals.push(now);
        }
        let reduced = arrivals.iter().max().unwrap() + (self.dice.random_range(1.0..4.0) * 1e6) as i64;
        let end = reduced + MS;
        for (rank, arrival) in (0..).zip(arrivals) {
            spans.push((rank, Kind::Collective, "all_reduce", arrival..reduced));
            spans.push((rank, Kind::Phase, "optimizer", reduced..end - MS / 10));
            spans.push((rank, Kind::Step, "step", self.now..end));
        }
        let mut rows = EventBuilder::new();
        for (rank, kind, name, time) in spans {
            let mut event = self.event(rank, kind, name);
            (event.step, event.start_ns, event.duration_ns) =
                (Some(self.step), Some(time.start), Some(time.end - time.start));
            if kind == Kind::Collective {
                (event.comm, event.seq) = (Some("0"), Some(self.step + 1));
            }
            rows.push(&event).unwrap();
            if self.has_device && kind != Kind::Host {
                (event.clock, event.launch_ns, event.start_ns) =
                    (Some(Clock::Device), event.start_ns, Some(time.start + 9000));
                rows.push(&event).unwrap();
            }
        }
        self.messages.push(Message::Batch(rows.finish().unwrap()));
        (self.step, self.now) = (self.step + 1, end);
        self.promise(&Watermark::before("step", self.step));
    }

    fn event<'a>(&'a self, rank: i64, kind: Kind, name: &'a str) -> Event<'a> {
        let mut event = Event::new(kind, name);
        (event.job, event.rank, event.world_size) = (Some(&*self.job), Some(rank), Some(RANKS));
        event.clock = (kind != Kind::Member).then_some(Clock::Host);
        event
    }

    fn promise(&mut self, watermark: &Watermark) {
        let of_rank = |rank: i64| watermark.clone().within("job", &*self.job).within("rank", rank);
        self.messages.extend((0..RANKS).map(of_rank).map(Message::Watermark));
    }

    fn send(&mut self, write: impl Fn(&Self, &mut EventBuilder)) -> &mut Self {
        let mut rows = EventBuilder::new();
        write(self, &mut rows);
        self.messages.push(Message::Batch(rows.finish().unwrap()));
        self
    }

    /// Marks the next step.
    pub(super) fn lose_events(&mut self, rank: i64) -> &mut Self {
        self.send(|job, rows| {
            let mut mark = job.event(rank, Kind::Member, "lost events");
            mark.step = Some(job.step);
            rows.push(&mark).unwrap();
        })
    }

    /// These ranks say where they stand, `seconds` into the next step. Rank 2 is in its loader, and the rest wait.
    pub(super) fn stand(&mut self, ranks: Range<i64>, seconds: i64) -> &mut Self {
        self.send(|job, rows| {
            for rank in ranks.clone() {
                let mut member = job.event(rank, Kind::Member, "default_pg [0-3]");
                (member.comm, member.seq) = (Some("0"), Some(job.step + i64::from(rank != 2)));
                member.start_ns = Some(job.now + seconds * 1000 * MS);
                let mut open = job.event(rank, Kind::Phase, "data loading");
                if rank != 2 {
                    (open.kind, open.name, open.comm, open.seq) =
                        (Kind::Collective, "all_reduce", member.comm, member.seq);
                }
                (open.start_ns, open.state) = (Some(job.now + i64::from(rank != 2) * 185 * MS), Some("started"));
                [member, open].iter().for_each(|event| rows.push(event).unwrap());
            }
        })
    }

    pub(super) fn end(&mut self) -> &mut Self {
        self.promise(&Watermark::complete());
        self
    }

    /// The messages since the last call.
    pub(super) fn take(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.messages)
    }
}
