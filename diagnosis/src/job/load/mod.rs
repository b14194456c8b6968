//! Gathers the rows of the `activity` table into jobs.

mod logs;

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use lagline_core::{Error, Result};

use super::{Cell, Gap, Job, Op, Piece, Rank, Run, Share};
use crate::activity::row::{Depth, Marking, Part};
use crate::activity::tallies;
use crate::hosts::Hosts;
use crate::names::{IntegerColumn, Name, NameColumn, Names};
use crate::stats;

/// What a job is called when its events do not say.
const UNNAMED_JOB: &str = "job";

/// A job is held as a full grid of ranks by steps, so a large one must not be nearly empty.
const MOST_EMPTY_CELLS: usize = 1_000_000;
const MOST_EMPTY_PER_RECORDED: usize = 20;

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
    /// Each with its step's number.
    ops: Vec<(i64, Op)>,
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
        let [seq, peer, bytes] = [integer("seq")?, integer("peer")?, integer("bytes")?];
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
                    rank.labels.extend(name.map(|name| (name, host.get(row, names))));
                    continue;
                }
                if let (Part::Moment, Some(step)) = (part, step.get(row)) {
                    rank.cells.entry(step).or_default().moment = start.get(row);
                    continue;
                }
                let Some(step) = step.get(row) else {
                    (rank.world_size, rank.host) = (world_size.get(row), host.get(row, names));
                    (rank.device, rank.stage) = (device.get(row), stage.get(row));
                    rank.depth = name.and_then(|name| Depth::parse(names.text(name)));
                    rank.marking = detail.and_then(|detail| Marking::parse(names.text(detail)));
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
                    Part::Rank | Part::Label | Part::Moment => {}
                    Part::Tally => match name.map(|name| &**names.text(name)) {
                        Some(tallies::STEPS) => cell.mean_of = count.get(row),
                        Some(tallies::BATCH_SIZE) => cell.batch_size = count.get(row),
                        _ => {}
                    },
                    Part::Step => {
                        (cell.start, cell.length, cell.busy, cell.idle) = (start, duration, busy, idle);
                        cell.recorded = recorded.get(row).map(|ns| ns as f64);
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
                            stream: number(&stream) as i32,
                            comm: comm.get(row, names),
                            seq: seq.get(row),
                            peer: peer.get(row),
                            bytes: bytes.get(row),
                            matched: None,
                        };
                        (step, op)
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
        let Some(mut rows) = self.jobs.remove(name) else { return Ok(None) };
        if self.jobs.is_empty() {
            self.rows = 0;
        }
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
        Ok(Some(Job { hosts: all_hosts, labels, earlier, ..assemble(name, rows, world_size, &self.names)? }))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.rows * size_of::<Piece>()
    }
}

fn assemble<'a>(name: &str, mut rows: JobRows, world_size: Option<i64>, names: &'a Names) -> Result<Job<'a>> {
    let depth = stats::mode(rows.values().filter_map(|rank| rank.depth)).unwrap_or(Depth::Steps);
    let marking = stats::mode(rows.values().filter_map(|rank| rank.marking)).unwrap_or(Marking::Recorded);
    let is_timed = rows.values().all(|rank| rank.origin.is_some() || rank.cells.is_empty());
    let origin = rows.values().filter_map(|rank| rank.origin).min().unwrap_or(0);
    for rank in rows.values_mut() {
        shift(rank, rank.origin.map_or(0.0, |own| own.wrapping_sub(origin) as f64), is_timed);
    }
    // Steps that one rank counts in another way cannot be laid beside the others'.
    rows.values_mut().filter(|rank| rank.marking.is_some_and(|own| own != marking)).for_each(|rank| rank.cells.clear());
    if marking == Marking::Repeats {
        renumber_by_time(&mut rows);
    }
    let mut steps: Vec<i64> = rows.values().flat_map(|rank| rank.cells.keys().copied()).collect();
    steps.sort_unstable();
    steps.dedup();
    let recorded: usize = rows.values().map(|rank| rank.cells.len()).sum();
    if rows.len().saturating_mul(steps.len()) > MOST_EMPTY_CELLS.max(MOST_EMPTY_PER_RECORDED * recorded) {
        let size = format!("{} ranks and {} steps, but only {recorded} pairs of them", rows.len(), steps.len());
        return Err(Error::other(format!(
            "job `{name}` has {size}; ranks have to number their steps alike to be compared"
        )));
    }

    let (mut ranks, mut ops) = (Vec::new(), Vec::new());
    for (index, (number, mut rank)) in rows.into_iter().enumerate() {
        let first_op = ops.len();
        rank.ops.retain(|(step, _)| rank.cells.contains_key(step));
        ops.extend(
            rank.ops
                .iter()
                .filter_map(|(step, op)| Some(Op { rank: index, step: steps.binary_search(step).ok()?, ..*op })),
        );
        ops[first_op..].sort_by(|a, b| a.start.total_cmp(&b.start).then(a.step.cmp(&b.step)));
        ranks.push(Rank {
            number,
            host: rank.host,
            device: rank.device,
            stage: rank.stage,
            depth: rank.depth.unwrap_or(depth),
            clock_offset: 0.0,
            cells: steps.iter().map(|step| rank.cells.remove(step)).collect(),
            ops: first_op..ops.len(),
        });
    }
    if marking == Marking::Windows {
        steps = (0..).take(steps.len()).collect();
    }
    let (matches, peers, hosts, labels, earlier) = Default::default();
    let mut job = Job {
        name: name.into(),
        names,
        world_size,
        depth,
        marking,
        is_timed,
        ranks,
        steps,
        ops,
        matches,
        peers,
        hosts,
        labels,
        earlier,
    };
    job.connect();
    Ok(job)
}

/// A capture can begin or end in the middle of a step, which would then look fast.
fn drop_partial_steps(rank: &mut RankRows) {
    if rank.origin.is_none() || rank.depth.is_some_and(|depth| !depth.sees_work()) {
        return;
    }
    let usual_calls = stats::quantile(rank.cells.values().map(|cell| cell.calls()), 0.6);
    let is_partial = |cell: &Cell| cell.calls() < 0.7 * usual_calls;
    if let Some(last) = rank.cells.last_entry().filter(|last| is_partial(last.get())) {
        last.remove();
    }
    if let Some(first) = rank.cells.first_entry().filter(|first| is_partial(first.get())) {
        first.remove();
    }
}

fn shift(rank: &mut RankRows, by: f64, is_timed: bool) {
    let moved = |start: f64| if is_timed { start + by } else { 0.0 };
    rank.ops.iter_mut().for_each(|(_, op)| op.start = moved(op.start));
    for cell in rank.cells.values_mut() {
        cell.start = moved(cell.start);
        cell.pieces.iter_mut().for_each(|piece| piece.start = moved(piece.start));
        cell.pieces.sort_by(|a, b| a.start.total_cmp(&b.start));
    }
}

/// Ranks that count their own repeats may have begun recording in different steps.
fn renumber_by_time(rows: &mut JobRows) {
    let Some(first) = rows.values().next() else { return };
    let middle_of = |cell: &Cell| cell.start + cell.length / 2.0;
    let reference: Vec<(f64, i64)> = first.cells.iter().map(|(step, cell)| (cell.end(), *step)).collect();
    for rank in rows.values_mut().skip(1) {
        let lag = |step: i64, cell: &Cell| {
            let (_, theirs) = reference.get(reference.partition_point(|(end, _)| *end <= middle_of(cell)))?;
            Some(theirs - step)
        };
        let lag = stats::mode(rank.cells.iter().filter_map(|(step, cell)| lag(*step, cell))).unwrap_or(0);
        rank.cells = std::mem::take(&mut rank.cells).into_iter().map(|(step, cell)| (step + lag, cell)).collect();
        rank.ops.iter_mut().for_each(|(step, _)| *step += lag);
    }
}
