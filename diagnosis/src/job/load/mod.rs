//! Gathers the rows of the `activity` table into jobs.

mod assemble;
mod logs;
mod streamed;

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use lagline_core::Result;

use self::assemble::{assemble, drop_partial_steps, shift};
use self::streamed::Arrival;
pub(crate) use self::streamed::Front;
use super::{Cell, Gap, Job, Op, Piece, Run, Share};
use crate::activity::row::{Depth, Marking, Part};
use crate::activity::tallies;
use crate::hosts::Hosts;
use crate::names::{IntegerColumn, Name, NameColumn, Names};

/// What a job is called when its events do not say.
pub(crate) const UNNAMED_JOB: &str = "job";

#[derive(Default)]
struct RankRows {
    world_size: Option<i64>,
    host: Option<Name>,
    device: Option<i64>,
    stage: Option<i64>,
    depth: Option<Depth>,
    marking: Option<Marking>,
    /// The first moment it recorded. Its times count from there, since an `f64` cannot hold an epoch time.
    origin: Option<i64>,
    cells: BTreeMap<i64, Box<Cell>>,
    /// For the steps of a stream.
    arrivals: BTreeMap<i64, Arrival>,
    has_ended: bool,
    /// Each with its step's number, and its place there in a stream.
    ops: Vec<(i64, i32, Op)>,
    /// Each with the machine that it names, if any.
    labels: Vec<(Name, Option<Name>)>,
}

type JobRows = BTreeMap<Option<i64>, RankRows>;

#[derive(Default)]
pub(crate) struct Loader {
    names: Names,
    jobs: BTreeMap<String, JobRows>,
    rows: usize,
    /// The jobs without a timeline, once one of them has been taken.
    runs: Option<Vec<Run>>,
}

impl Loader {
    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let text = |column| NameColumn::new(batch, column);
        let [mut job, mut part, mut name, mut detail, mut comm, mut host] =
            [text("job")?, text("part")?, text("name")?, text("detail")?, text("comm")?, text("host")?];
        let integer = |column| IntegerColumn::new(batch, column);
        let [rank, step, count, start] = [integer("rank")?, integer("step")?, integer("count")?, integer("start_ns")?];
        let [duration, busy, idle] = [integer("duration_ns")?, integer("busy_ns")?, integer("idle_ns")?];
        let [recorded, microbatch, stream] = [integer("recorded_ns")?, integer("microbatch")?, integer("stream")?];
        let [seq, peer, bytes, place] = [integer("seq")?, integer("peer")?, integer("bytes")?, integer("place")?];
        let [world_size, device, stage] = [integer("world_size")?, integer("device")?, integer("stage")?];
        let names = &mut self.names;
        self.rows += batch.num_rows();

        let keys: Vec<_> = (0..batch.num_rows()).map(|row| (job.get(row, names), rank.get(row))).collect();
        let mut rows = 0..batch.num_rows();
        for run in keys.chunk_by(|a, b| a == b) {
            let job = run[0].0.map_or(UNNAMED_JOB, |job| names.text(job));
            let rank = self.jobs.entry(job.into()).or_default().entry(run[0].1).or_default();
            for row in rows.by_ref().take(run.len()) {
                let Some(part) = part.get(row, names).and_then(|part| Part::parse(names.text(part))) else { continue };
                let (name, detail) = (name.get(row, names), detail.get(row, names));
                if part == Part::Label {
                    let label = name.map(|name| (name, host.get(row, names)));
                    // A stream repeats the name of its steps.
                    rank.labels.extend(label.filter(|label| rank.labels.last() != Some(label)));
                    continue;
                }
                rank.has_ended = part == Part::End;
                if let (Some(step), Some(place)) = (step.get(row), place.get(row)) {
                    let arrival = rank.arrivals.entry(step).or_default();
                    if !arrival.add(place) {
                        continue;
                    }
                    if part == Part::Step {
                        (arrival.expected, arrival.is_timed) = (count.get(row), start.get(row).is_some());
                        arrival.is_window = name.is_some_and(|name| &**names.text(name) == Marking::Windows.as_str());
                    }
                }
                if let (Part::Moment, Some(step)) = (part, step.get(row)) {
                    rank.cells.entry(step).or_default().moment = start.get(row);
                    continue;
                }
                let Some(step) = step.get(row) else {
                    // A stream has many of these rows, which may come in any order.
                    rank.world_size = rank.world_size.max(world_size.get(row));
                    rank.host = rank.host.or(host.get(row, names));
                    (rank.device, rank.stage) = (rank.device.or(device.get(row)), rank.stage.or(stage.get(row)));
                    rank.depth = rank.depth.max(name.and_then(|name| Depth::parse(names.text(name))));
                    let marking = detail.and_then(|detail| Marking::parse(names.text(detail)));
                    rank.marking = rank.marking.into_iter().chain(marking).min();
                    continue;
                };
                let number = |column: &IntegerColumn| column.get(row).unwrap_or(0) as f64;
                let start =
                    start.get(row).map_or(0.0, |start| start.wrapping_sub(*rank.origin.get_or_insert(start)) as f64);
                let (duration, busy, idle) = (number(&duration), number(&busy), number(&idle));
                let cell = rank.cells.entry(step).or_default();
                let share =
                    name.map(|name| Share { name, count: number(&count), time: duration, is_marked: detail.is_some() });
                match part {
                    Part::Rank | Part::Label | Part::Moment | Part::End => {}
                    Part::Tally => match name.map(|name| &**names.text(name)) {
                        Some(tallies::STEPS) => cell.mean_of = count.get(row),
                        Some(tallies::BATCH_SIZE) => cell.batch_size = count.get(row),
                        _ => {}
                    },
                    Part::Step => {
                        (cell.start, cell.length, cell.busy, cell.idle) = (start, duration, busy, idle);
                        cell.recorded = recorded.get(row).map(|ns| ns as f64);
                        cell.has_lost_events = detail.is_some();
                    }
                    Part::Work => cell.work.extend(share),
                    Part::Stall => cell.stalls.extend(share),
                    Part::Aside => cell.asides.extend(share),
                    Part::Gap => cell.longest_gap = Some(Gap { length: duration, after: name, before: detail }),
                    Part::Piece => {
                        let microbatch = microbatch.get(row).map(|microbatch| microbatch as i32);
                        cell.pieces.push(Piece { start, busy, idle, hidden_wait: 0.0, name, microbatch });
                    }
                    Part::Collective | Part::P2p => rank.ops.extend(name.map(|name| {
                        let op = Op {
                            rank: 0,
                            step: 0,
                            name,
                            is_p2p: part == Part::P2p,
                            start,
                            duration,
                            exposed: idle,
                            may_block: detail.is_some(),
                            stream: number(&stream) as i32,
                            comm: comm.get(row, names),
                            seq: seq.get(row),
                            peer: peer.get(row),
                            bytes: bytes.get(row),
                            matched: None,
                        };
                        (step, place.get(row).unwrap_or(0) as i32, op)
                    })),
                }
            }
        }
        Ok(())
    }

    pub(crate) fn job_names(&self) -> Vec<String> {
        self.jobs.keys().cloned().collect()
    }

    /// Whether the job has no timeline. It may then resume another such job, so all of those have to be loaded first.
    pub(crate) fn may_resume_another(&self, name: &str) -> bool {
        self.jobs.get(name).is_some_and(|rows| logs::run_of(name, rows).is_some())
    }

    fn run_before(&mut self, name: &str) -> Option<Run> {
        let own = logs::run_of(name, self.jobs.get(name)?)?;
        let runs = self
            .runs
            .get_or_insert_with(|| self.jobs.iter().filter_map(|(name, rows)| logs::run_of(name, rows)).collect());
        own.resumes(runs.iter()).cloned()
    }

    /// Takes a job out, with `hosts` in place of the recorded ones where it names them.
    pub(crate) fn take(&mut self, name: &str, hosts: &Hosts) -> Result<Option<Job<'_>>> {
        let earlier = self.run_before(name);
        let Some(rows) = self.jobs.remove(name) else { return Ok(None) };
        if self.jobs.is_empty() {
            self.rows = 0;
        }
        let mut job = self.join(name, rows, hosts)?;
        if job.marking == Marking::Windows {
            job.steps = (0..).take(job.steps.len()).collect();
        }
        Ok(Some(Job { earlier, ..job }))
    }

    /// Some steps of the only job, which stays. They are in order.
    pub(crate) fn view(&mut self, name: &str, steps: &[i64]) -> Result<Job<'_>> {
        self.join(name, self.copy_of(steps), &Hosts::default())
    }

    fn join(&mut self, name: &str, mut rows: JobRows, hosts: &Hosts) -> Result<Job<'_>> {
        rows.values_mut().for_each(|rank| rank.settle(&self.names));
        let labels = rows.values().flat_map(|rank| &rank.labels).map(|(name, _)| *name).collect();
        let (all_hosts, stated_size) = (logs::hosts_of(&rows), rows.values().filter_map(|rank| rank.world_size).max());
        logs::share_unranked_steps(&mut rows, &self.names);
        let least_size = rows.keys().next_back().copied().flatten().map(|last| last.saturating_add(1));
        // A size that the ranks themselves disprove is as good as none.
        let world_size = stated_size.filter(|size| *size >= least_size.unwrap_or(1).max(1));
        let size = world_size.or(least_size);
        for (number, rank) in &mut rows {
            drop_partial_steps(rank);
            if let Some((host, device)) = number.and_then(|number| hosts.place_of(number, size.unwrap_or(1))) {
                (rank.host, rank.device) = (Some(self.names.intern(host)), rank.device.or(device));
            }
        }
        Ok(Job { hosts: all_hosts, labels, ..assemble(name, rows, world_size, &self.names)? })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.rows * size_of::<Piece>()
    }
}
