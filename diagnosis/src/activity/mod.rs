//! The first step of the diagnosis: each rank's events, in any order, become a short account of each of its steps.

mod digest;
mod intervals;
mod nesting;
mod prepare;
mod repeats;
pub(crate) mod row;
mod span;
mod steps;
pub(crate) mod tallies;
mod timeline;
mod work;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::events::{Clock, Kind};
use lagline_core::{Operator, OperatorFactory, OperatorPlan, Output, Result, Scalar, Watermark, columns};
use serde::Deserialize;

use self::row::ActivityRow;
use self::span::{Exchange, NONE, RankEvents, Span};
use self::tallies::Tallies;
use crate::hang::Operation;
use crate::names::{IntegerColumn, Name, NameColumn, Names};
use crate::table::Row;

const TEXTS: [&str; 7] = ["job", "host", "kind", "name", "clock", "comm", "state"];
const INTEGERS: [&str; 13] = [
    "rank",
    "world_size",
    "device",
    "stage",
    "stream",
    "step",
    "microbatch",
    "start_ns",
    "duration_ns",
    "launch_ns",
    "seq",
    "peer",
    "bytes",
];

/// Longer than any job, and short enough that sums of times cannot overflow.
const MAX_DURATION_NS: i64 = 1 << 53;
const MAX_TIME_NS: i64 = (1 << 62) - MAX_DURATION_NS;

/// The operator that turns events into the `activity` table: all that the diagnosis needs of them.
#[derive(Clone, Debug, Default, Deserialize)]
#[non_exhaustive]
pub struct Activity {}

impl OperatorFactory for Activity {
    const NAME: &str = "activity";
    const ABOUT: &str = "What each rank did in each step: its work, its stalls and its collectives.";

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        columns::integer_field(input, "duration_ns")?;
        columns::field(input, "kind")?;
        let present = |name: &&str| input.column_with_name(name).is_some();
        for name in INTEGERS.into_iter().filter(present) {
            columns::integer_field(input, name)?;
        }
        let plan = OperatorPlan::new(ActivityRow::schema(), Collector::default);
        Ok(plan
            .keyed_by(["job", "rank"].into_iter().filter(present))
            .reads(TEXTS.into_iter().chain(INTEGERS).chain([tallies::COLUMN]).filter(present)))
    }
}

type RankKey = (Option<Name>, Option<i64>);

/// Holds each rank's events until a watermark says that the rank is whole.
#[derive(Default)]
struct Collector {
    names: Names,
    ranks: foldhash::HashMap<RankKey, RankEvents>,
    held: usize,
}

impl Collector {
    fn emit(&mut self, mut keys: Vec<RankKey>, out: &mut Output) -> Result<()> {
        const BATCH_ROWS: usize = 16_384;
        keys.sort_by_cached_key(|(job, rank)| (self.names.shared(*job), *rank));
        let mut rows = Vec::new();
        for key in keys {
            let Some(mut events) = self.ranks.remove(&key) else { continue };
            self.held -= events.steps.len() + events.spans.len() + events.exchanges.len();
            let identity = ActivityRow { job: self.names.shared(key.0), rank: key.1, ..ActivityRow::default() };
            let progress = std::mem::take(&mut events.progress);
            digest::digest(events, &identity, &self.names, &mut rows);
            progress.write(&identity, &self.names, &mut rows);
            if rows.len() >= BATCH_ROWS {
                out.batch(ActivityRow::batch(&rows)?);
                rows.clear();
            }
        }
        out.batch(ActivityRow::batch(&rows)?);
        Ok(())
    }

    fn job_named(&mut self, job: &Scalar) -> Option<Name> {
        if let Scalar::Text(job) = job { Some(self.names.intern(job)) } else { None }
    }
}

impl Operator for Collector {
    fn push(&mut self, batch: RecordBatch, _: &mut Output) -> Result<()> {
        let [job, host, kind, name, clock, comm, state] = TEXTS.map(|column| NameColumn::new(&batch, column));
        let [mut job, mut host, mut kind, mut name, mut clock, mut comm] = [job?, host?, kind?, name?, clock?, comm?];
        let mut state = state?;
        let integers = INTEGERS.iter().map(|column| IntegerColumn::new(&batch, column)).collect::<Result<Vec<_>>>()?;
        let [rank, world_size, device, stage, stream, step, microbatch, start, duration, launch, seq, peer, bytes] =
            std::array::from_fn(|index| &integers[index]);
        let (names, tallies) = (&mut self.names, Tallies::new(&batch));
        let kinds: Vec<(Name, Kind)> = Kind::ALL.iter().map(|kind| (names.intern(kind.as_str()), *kind)).collect();
        let clocks = [Clock::Host, Clock::Device].map(|clock| (names.intern(clock.as_str()), clock));
        let time = |value: Option<i64>| value.filter(|time| (-MAX_TIME_NS..MAX_TIME_NS).contains(time)).unwrap_or(NONE);

        let keys: Vec<RankKey> = (0..batch.num_rows()).map(|row| (job.get(row, names), rank.get(row))).collect();
        let mut rows = 0..batch.num_rows();
        for run in keys.chunk_by(|a, b| a == b) {
            let events = self.ranks.entry(run[0]).or_default();
            for row in rows.by_ref().take(run.len()) {
                events.world_size = events.world_size.max(world_size.get(row));
                events.device = least(events.device, device.get(row));
                events.stage = least(events.stage, stage.get(row));
                events.host = match (events.host, host.get(row, names)) {
                    (Some(a), Some(b)) if a != b => Some(std::cmp::min_by_key(a, b, |host| names.text(*host))),
                    (a, b) => a.or(b),
                };
                let Some(kind_name) = kind.get(row, names) else { continue };
                let Some(&(_, kind)) = kinds.iter().find(|(name, _)| *name == kind_name) else { continue };
                let name = name.get(row, names).unwrap_or(kind_name);
                if matches!(kind, Kind::Member | Kind::Collective | Kind::P2p) {
                    events.progress.add(Operation {
                        kind,
                        name,
                        comm: comm.get(row, names),
                        seq: seq.get(row),
                        peer: peer.get(row),
                        bytes: bytes.get(row),
                        state: state.get(row, names),
                        launch: launch.get(row),
                        start: start.get(row),
                    });
                }
                if kind == Kind::Member && comm.get(row, names).is_none() {
                    events.labels.insert((name, host.get(row, names)));
                }
                let is_mention = kind == Kind::Phase && names.meaning(name).routine.is_some();
                let duration = duration.get(row).or(is_mention.then_some(0));
                let Some(duration) = duration.filter(|ns| (0..MAX_DURATION_NS).contains(ns)) else { continue };
                let clock = clock.get(row, names);
                let span = Span {
                    start: time(start.get(row)),
                    duration,
                    launch: time(launch.get(row)),
                    step: step.get(row).unwrap_or(NONE),
                    stream: stream.get(row).map_or(-1, |stream| (stream ^ (stream >> 32)) as i32),
                    microbatch: microbatch.get(row).map_or(-1, |microbatch| microbatch as i32),
                    name,
                    kind,
                    clock: clocks.iter().find(|(name, _)| Some(*name) == clock).map(|(_, clock)| *clock),
                };
                match kind {
                    Kind::Member => continue,
                    Kind::Step => {
                        events.tallies.extend(tallies.of(row).map(|(key, count)| (span.step, key, count)));
                        events.steps.push(span);
                    }
                    Kind::Collective | Kind::P2p => {
                        let (comm, seq, peer, bytes) =
                            (comm.get(row, names), seq.get(row), peer.get(row), bytes.get(row));
                        events.exchanges.push(Exchange { span, comm, seq, peer, bytes });
                    }
                    _ => events.spans.push(span),
                }
                self.held += 1;
            }
        }
        Ok(())
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        let keys = match (watermark.bound(), watermark.scope()) {
            (None, [(job_column, job), (rank_column, rank)]) if (&**job_column, &**rank_column) == ("job", "rank") => {
                vec![(self.job_named(job), if let Scalar::Int(rank) = rank { Some(*rank) } else { None })]
            }
            (None, [(column, job)]) if &**column == "job" => {
                let job = self.job_named(job);
                self.ranks.keys().filter(|key| key.0 == job).copied().collect()
            }
            _ => return Ok(()),
        };
        self.emit(keys, out)?;
        out.watermark(watermark.clone());
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.emit(self.ranks.keys().copied().collect(), out)
    }

    fn state_bytes(&self) -> usize {
        self.held * size_of::<Span>()
    }
}

fn least(a: Option<i64>, b: Option<i64>) -> Option<i64> {
    a.into_iter().chain(b).min()
}
