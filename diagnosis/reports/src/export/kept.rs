//! The sink that holds the chosen events until the diagnosis has seen them all.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, MapArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use lagline_core::columns::{field, integer_field};
use lagline_core::events::{Clock, Kind};
use lagline_core::{Context, Error, Result, Sink, SinkFactory, async_trait, lock};
use lagline_diagnosis::names::{IntegerColumn, JobColumn, JobKey, Name, NameColumn, Names};
use lagline_diagnosis::spill::Spill;
use serde::{Deserialize, Serialize};

use super::Shared;
use super::buffer::Buffer;
use super::json::Quoted;
use super::links::Member;
use super::selection::Selection;

const DEFAULT_LIMIT_BYTES: usize = 1 << 30;
/// Events beyond this much, or an eighth of the limit, go to disk.
const HELD_BYTES: usize = 32 << 20;
/// What an event takes while its rank is written.
const WRITTEN_EVENT_BYTES: usize = 2 * size_of::<Event>();
/// What a set takes for each entry beside the entry itself.
const ENTRY_BYTES: usize = 32;
/// As in the diagnosis: with these bounds, no sum of a time and a duration overflows.
const MAX_DURATION_NS: i64 = 1 << 53;
const MAX_TIME_NS: i64 = (1 << 62) - MAX_DURATION_NS;

type Set<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;

/// An `Option<i64>` of half the size.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Maybe(i64);

impl Maybe {
    fn new(value: Option<i64>) -> Self {
        Self(value.unwrap_or(i64::MIN))
    }

    pub(super) fn get(self) -> Option<i64> {
        (self.0 != i64::MIN).then_some(self.0)
    }
}

/// What differs from one event to the next. Times are on its rank's own clock.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Event {
    pub(super) start: Maybe,
    pub(super) duration: Maybe,
    pub(super) launch: Maybe,
    pub(super) step: Maybe,
    pub(super) seq: Maybe,
    pub(super) bytes: Maybe,
    label: u32,
    attrs: Option<u32>,
}

impl Event {
    /// Where it is drawn. What was enqueued and never seen to start stands at its launch.
    pub(super) fn moment(&self) -> Option<i64> {
        self.start.get().or(self.launch.get())
    }
}

/// What many events have in common.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Label {
    pub(super) kind: Kind,
    pub(super) clock: Option<Clock>,
    pub(super) name: Name,
    /// Only for an event with no rank; a rank has one host.
    pub(super) host: Option<Name>,
    pub(super) comm: Option<Name>,
    pub(super) state: Option<Name>,
    pub(super) device: Option<i64>,
    pub(super) stream: Option<i64>,
    pub(super) stage: Option<i64>,
    pub(super) microbatch: Option<i64>,
    pub(super) peer: Option<i64>,
}

impl Label {
    pub(super) fn is_exchange(&self) -> bool {
        matches!(self.kind, Kind::Collective | Kind::P2p)
    }
}

/// All that events refer to by number.
#[derive(Default)]
pub(super) struct Dictionary {
    pub(super) names: Names,
    labels: Set<Label>,
    /// Each a JSON object.
    attrs: Set<Box<str>>,
}

impl Dictionary {
    pub(super) fn label(&self, event: &Event) -> &Label {
        &self.labels[event.label as usize]
    }

    pub(super) fn attrs(&self, event: &Event) -> Option<&str> {
        event.attrs.map(|place| &*self.attrs[place as usize])
    }
}

#[derive(Default)]
pub(super) struct KeptRank {
    pub(super) host: Option<Name>,
    pub(super) events: Buffer<Event>,
    /// Memberships, which are not drawn, but which the diagnosis of the export needs.
    pub(super) members: Vec<Event>,
}

#[derive(Default)]
pub(super) struct KeptJob {
    is_chosen: bool,
    pub(super) world_size: Option<i64>,
    pub(super) ranks: BTreeMap<Option<i64>, KeptRank>,
    /// How many of the chosen events have no time.
    pub(super) untimed: u64,
    /// The lowest and the highest rank, chosen or not.
    pub(super) all_ranks: Option<(i64, i64)>,
}

pub(super) struct Kept {
    pub(super) context: Context,
    pub(super) dictionary: Dictionary,
    pub(super) jobs: foldhash::HashMap<JobKey, KeptJob>,
    pub(super) spill: Spill,
    /// What never goes to disk, and what the events take that have not gone there yet.
    bytes: usize,
    held_bytes: usize,
    /// The events of the rank that has most.
    most_events: usize,
}

impl Kept {
    fn add(&mut self, batch: &RecordBatch, selection: &Selection) -> Result<()> {
        let (texts, integers) = (|name| NameColumn::new(batch, name), |name| IntegerColumn::new(batch, name));
        let (mut job, mut kind, mut name, mut host) =
            (JobColumn::new(batch)?, texts("kind")?, texts("name")?, texts("host")?);
        let (mut clock, mut comm, mut state) = (texts("clock")?, texts("comm")?, texts("state")?);
        let (world_size, rank, device) = (integers("world_size")?, integers("rank")?, integers("device")?);
        let (stream, stage, step) = (integers("stream")?, integers("stage")?, integers("step")?);
        let (start, duration, launch) = (integers("start_ns")?, integers("duration_ns")?, integers("launch_ns")?);
        let (seq, peer, bytes) = (integers("seq")?, integers("peer")?, integers("bytes")?);
        let microbatch = integers("microbatch")?;
        let attrs = batch.column_by_name("attrs").and_then(|column| column.as_map_opt());
        let time = |ns: Option<i64>| Maybe::new(ns.filter(|ns| (-MAX_TIME_NS..MAX_TIME_NS).contains(ns)));

        let Dictionary { names, labels, attrs: known_attrs } = &mut self.dictionary;
        for row in 0..batch.num_rows() {
            let Some(kind_name) = kind.get(row, names) else { continue };
            let Some(kind) = Kind::parse(names.text(kind_name)) else { continue };
            let (key, rank, step) = (job.get(row, names), rank.get(row), step.get(row));
            if kind == Kind::Status {
                continue;
            }
            let job = self
                .jobs
                .entry(key)
                .or_insert_with(|| KeptJob { is_chosen: selection.has_job(&names.job(key)), ..KeptJob::default() });
            job.world_size = job.world_size.max(world_size.get(row));
            if let Some(rank) = rank {
                job.all_ranks = Some(job.all_ranks.map_or((rank, rank), |(low, high)| (low.min(rank), high.max(rank))));
            }
            // An event with no step stays until the diagnosis has said when the steps were.
            let is_chosen = selection.has_rank(rank) && step.is_none_or(|step| selection.steps.has(step));
            if !is_chosen || !job.is_chosen {
                continue;
            }
            let (start, launch) = (time(start.get(row)), time(launch.get(row)));
            if kind != Kind::Member && start.get().or(launch.get()).is_none() {
                job.untimed += 1;
                continue;
            }
            let host = host.get(row, names);
            let (label, is_new) = labels.insert_full(Label {
                kind,
                clock: clock.get(row, names).and_then(|clock| Clock::parse(names.text(clock))),
                name: name.get(row, names).unwrap_or(kind_name),
                host: host.filter(|_| rank.is_none()),
                comm: comm.get(row, names),
                state: state.get(row, names),
                device: device.get(row),
                stream: stream.get(row),
                stage: stage.get(row),
                microbatch: microbatch.get(row),
                peer: peer.get(row),
            });
            self.bytes += usize::from(is_new) * (size_of::<Label>() + ENTRY_BYTES);
            let attrs = attrs.and_then(|attrs| attrs_as_json(attrs, row)).map(|json| {
                let length = json.len();
                let (place, is_new) = known_attrs.insert_full(json.into());
                self.bytes += usize::from(is_new) * (length + ENTRY_BYTES);
                place as u32
            });
            let duration = Maybe::new(duration.get(row).filter(|ns| (0..MAX_DURATION_NS).contains(ns)));
            let [step, seq, bytes] = [step, seq.get(row), bytes.get(row)].map(Maybe::new);
            let rank = job.ranks.entry(rank).or_default();
            rank.host = rank.host.or(host);
            let event = Event { start, duration, launch, step, seq, bytes, label: label as u32, attrs };
            if kind == Kind::Member {
                rank.members.push(event);
                self.bytes += size_of::<Event>();
            } else {
                rank.events.push(event);
                self.held_bytes += size_of::<Event>();
                self.most_events = self.most_events.max(rank.events.len());
                // The arrows are written last.
                self.bytes += usize::from(labels[label].is_exchange()) * size_of::<Member>();
            }
        }
        Ok(())
    }

    fn keep_within_limit(&mut self) -> Result<()> {
        let limit = self.context.settings().memory_limit.unwrap_or(DEFAULT_LIMIT_BYTES);
        if self.held_bytes > HELD_BYTES.min(limit / 8) {
            let mut ranks = self.jobs.values_mut().flat_map(|job| job.ranks.values_mut());
            ranks.try_for_each(|rank| rank.events.move_to_disk(&mut self.spill))?;
            self.held_bytes = 0;
        }
        if self.bytes + self.most_events * WRITTEN_EVENT_BYTES > limit {
            return Err(Error::other(format!(
                "the events to export take more than {:.1} MB of memory; choose fewer with --steps, --ranks or \
                 --only-job, or raise --memory-limit",
                limit as f64 / 1e6
            )));
        }
        Ok(())
    }
}

fn attrs_as_json(map: &MapArray, row: usize) -> Option<String> {
    let entries = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
    if map.is_null(row) || entries.is_empty() {
        return None;
    }
    let (keys, values) = (map.keys().as_string_opt::<i32>()?, map.values().as_string_opt::<i32>()?);
    let pair = |entry| format!("{}:{}", Quoted(keys.value(entry)), Quoted(values.value(entry)));
    // An older store can hold secrets.
    let is_shown = |&entry: &usize| {
        values.is_valid(entry) && !lagline_core::events::secrets::is_secret(keys.value(entry), values.value(entry))
    };
    Some(format!("{{{}}}", Vec::from_iter(entries.filter(is_shown).map(pair)).join(",")))
}

pub(super) struct Keep {
    pub(super) selection: Arc<Selection>,
    pub(super) kept: Shared<Option<Kept>>,
}

impl SinkFactory for Keep {
    const NAME: &str = "timeline";
    const ABOUT: &str = "The events of a timeline, in memory.";

    fn build(self, input: &SchemaRef, context: &Context) -> Result<Box<dyn Sink>> {
        field(input, "kind")?;
        integer_field(input, "start_ns")?;
        let (dictionary, jobs, spill, bytes, held_bytes, most_events) = Default::default();
        *lock(&self.kept) =
            Some(Kept { context: context.clone(), dictionary, jobs, spill, bytes, held_bytes, most_events });
        Ok(Box::new(self))
    }
}

#[async_trait]
impl Sink for Keep {
    async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        lock(&self.kept)
            .as_mut()
            .map_or(Ok(()), |kept| kept.add(&batch, &self.selection).and_then(|()| kept.keep_within_limit()))
    }
}
