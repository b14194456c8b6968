//! Files one fact under its rank and step.

use super::{Fact, RankRows};
use crate::activity::row::{Depth, Part, StepSource};
use crate::activity::tallies;
use crate::job::{Gap, NamedTime, Op, Piece};
use crate::names::Names;

impl RankRows {
    pub(super) fn add(&mut self, fact: &Fact, names: &Names) {
        if fact.part == Part::Label {
            let label = fact.name.map(|name| (name, fact.host));
            // A stream repeats the name of its steps.
            self.labels.extend(label.filter(|label| self.labels.last() != Some(label)));
            return;
        }
        self.has_ended = fact.part == Part::End;
        match fact.step {
            None => self.describe(fact, names),
            Some(step) if !self.is_new(step, fact, names) => {}
            Some(step) if fact.part == Part::Moment => self.steps.entry(step).or_default().moment = fact.start,
            Some(step) => self.add_to_step(step, fact, names),
        }
    }

    /// A stream has many of these rows, which may come in any order.
    fn describe(&mut self, fact: &Fact, names: &Names) {
        self.world_size = self.world_size.max(fact.world_size);
        (self.host, self.device, self.stage) =
            (self.host.or(fact.host), self.device.or(fact.device), self.stage.or(fact.stage));
        self.depth = self.depth.max(fact.name.and_then(|name| Depth::parse(names.text(name))));
        let step_source = fact.detail.and_then(|detail| StepSource::parse(names.text(detail)));
        self.step_source = self.step_source.into_iter().chain(step_source).min();
    }

    /// Notes the arrival of a stream's row.
    fn is_new(&mut self, step: i64, fact: &Fact, names: &Names) -> bool {
        let Some(place) = fact.place else { return true };
        let arrival = self.arrivals.entry(step).or_default();
        let is_new = arrival.add(place);
        if is_new && fact.part == Part::Step {
            (arrival.expected, arrival.is_timed) = (fact.count, fact.start.is_some());
            arrival.is_window = fact.name.is_some_and(|name| &**names.text(name) == StepSource::Windows.as_str());
        }
        is_new
    }

    fn add_to_step(&mut self, step: i64, fact: &Fact, names: &Names) {
        let Fact { part, name, detail, count, comm, seq, peer, bytes, .. } = *fact;
        let start = fact.start.map_or(0.0, |start| start.wrapping_sub(*self.origin.get_or_insert(start)) as f64);
        let [duration, busy, idle] = [fact.duration, fact.busy, fact.idle].map(|ns| ns as f64);
        let cell = self.steps.entry(step).or_default();
        let share = name.map(|name| NamedTime {
            name,
            count: count.unwrap_or(0) as f64,
            time: duration,
            is_caller: detail.is_some(),
        });
        match part {
            Part::Rank | Part::Label | Part::Moment | Part::End => {}
            Part::Tally => match name.map(|name| &**names.text(name)) {
                Some(tallies::STEPS) => cell.mean_of = count,
                Some(tallies::BATCH_SIZE) => cell.batch_size = count,
                _ => {}
            },
            Part::Step => {
                (cell.start, cell.length, cell.busy, cell.idle) = (start, duration, busy, idle);
                (cell.recorded, cell.has_lost_events) = (fact.recorded.map(|ns| ns as f64), detail.is_some());
            }
            Part::Queued => cell.queued = duration,
            Part::Launching => cell.launching = duration,
            Part::Work => cell.work.extend(share),
            Part::Stall => cell.stalls.extend(share),
            Part::Aside => cell.auxiliary.extend(share),
            Part::Gap => cell.longest_gap = Some(Gap { length: duration, after: name, before: detail }),
            Part::Piece => {
                let microbatch = fact.microbatch.map(|microbatch| microbatch as i32);
                cell.pieces.push(Piece { start, busy, idle, hidden_wait: 0.0, name, microbatch });
            }
            Part::Collective | Part::P2p => self.ops.extend(name.map(|name| {
                let op = Op {
                    rank: 0,
                    step: 0,
                    name,
                    is_p2p: part == Part::P2p,
                    start,
                    duration,
                    exposed: idle,
                    may_block: detail.is_some(),
                    stream: fact.stream as i32,
                    comm,
                    seq,
                    peer,
                    bytes,
                    matched: None,
                };
                (step, fact.place.unwrap_or(0) as i32, op)
            })),
        }
    }
}
