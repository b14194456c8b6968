//! Turns planes into the records of a trace. A plane is a process, and its lines are threads.

use foldhash::HashMap;
use lagline_core::Result;
use lagline_jobs::assign::EARLIEST_DATE_NS;

use super::schema::{entry, event, line, metadata, plane};
use super::stats::{StatNames, Stats};
use super::wire::{self, Fields, Value};
use crate::format::{Input, Task};
use crate::trace::Trace;
use crate::trace::flaws::{Flaw, Flaws};
use crate::trace::label::{Category, Label, Labels, Lane, MAX_LABEL_BYTES, MAX_LABELS, MAX_LANE_NAME_BYTES};
use crate::trace::record::{Field, Record};
use crate::trace::xla;

/// Its spans last from the start of a transfer to its end, over the work in between.
const ASYNC_LINE: &[u8] = b"Async XLA Ops";
const BLOCK_WORDS: usize = 1 << 16;

/// What all events with one metadata id have in common.
struct Common<'a> {
    name: &'a [u8],
    stats: Stats<'a>,
}

/// What the events of a plane refer to.
struct Tables<'a> {
    stat_names: StatNames<'a>,
    commons: HashMap<i64, Common<'a>>,
}

pub(super) struct Planes<'a> {
    input: &'a Input,
    task: &'a Task,
    trace: Trace,
    labels: Labels,
    pub(super) flaws: Flaws,
    words: Vec<i64>,
    /// How many planes were taken. Their own ids repeat.
    count: i64,
    lane_name_bytes: usize,
}

impl<'a> Planes<'a> {
    pub(super) fn new(input: &'a Input, task: &'a Task) -> Self {
        let (trace, labels, flaws, words) = Default::default();
        Self { input, task, trace, labels, flaws, words, count: 0, lane_name_bytes: 0 }
    }

    /// Takes the plane that begins at byte `offset`.
    pub(super) fn add(&mut self, plane: &[u8], offset: u64) -> Result<()> {
        self.check_whole(plane, offset);
        let entries = |number| {
            wire::repeated(plane, number)
                .map(|entry| (wire::integer(entry, entry::KEY), wire::bytes(entry, entry::VALUE)))
        };
        self.check_limit(
            [plane::STAT_METADATA, plane::EVENT_METADATA].into_iter().any(|n| entries(n).count() > MAX_LABELS),
        )?;
        let stat_names: StatNames<'_> =
            entries(plane::STAT_METADATA).map(|(id, stat)| (id, wire::bytes(stat, metadata::NAME))).collect();
        let own = Stats::default().with(plane, plane::STATS, &stat_names);
        self.trace.header.base_ns = self.trace.header.base_ns.or(own.profile_start_ns);
        self.trace.summary.pid = self.trace.summary.pid.or(own.pid);

        let name = lane_name(wire::bytes(plane, plane::NAME));
        let is_device = xla::device_in(&name).is_some();
        if !is_device && !name.starts_with(xla::HOST) {
            return Ok(());
        }
        self.count += 1;
        self.name_lane(Lane { pid: Some(self.count), tid: None }, name)?;
        let commons = entries(plane::EVENT_METADATA).map(|(id, common)| {
            let names = [metadata::DISPLAY_NAME, metadata::NAME].map(|number| wire::bytes(common, number));
            let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or_default();
            (id, Common { name, stats: Stats::default().with(common, metadata::STATS, &stat_names) })
        });
        let tables = Tables { commons: commons.collect(), stat_names };
        wire::repeated(plane, plane::LINES).try_for_each(|line| self.add_line(line, &tables, is_device, offset))
    }

    fn add_line(&mut self, line: &[u8], tables: &Tables<'_>, is_device: bool, offset: u64) -> Result<()> {
        self.check_whole(line, offset);
        let (name, base) = (wire::bytes(line, line::NAME), wire::integer(line, line::TIMESTAMP_NS));
        if name == ASYNC_LINE {
            self.flaws.add(Flaw::AsyncSpan, None, wire::repeated(line, line::EVENTS).count() as u64);
            return Ok(());
        }
        // XLA's JSON keeps these bits of the id too.
        let lane = Lane { pid: Some(self.count), tid: Some(i64::from(wire::integer(line, line::ID) as u32)) };
        self.name_lane(lane, lane_name(name))?;
        let mut known = HashMap::default();
        for event in wire::repeated(line, line::EVENTS) {
            let id = wire::integer(event, event::METADATA_ID);
            let (mut record, common) = match times(event, base, is_device).map(|times| (times, tables.commons.get(&id)))
            {
                Ok((Some(record), Some(common))) => (record, common),
                Ok((None, _)) => continue,
                failed => {
                    self.flaws.add(failed.err().unwrap_or(Flaw::Unnamed), Some(offset), 1);
                    continue;
                }
            };
            let stats = common.stats.with(event, event::STATS, &tables.stat_names);
            record.set(Field::Correlation, stats.correlation);
            record.set(Field::Bytes, stats.bytes);
            record.set(Field::Step, stats.step);
            record.label = *known.entry((id, stats.category, stats.step.is_some())).or_insert_with(|| {
                let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
                let name = text(&common.name[..common.name.len().min(super::MAX_NAME_BYTES)]);
                let (operation, marks_step) = (stats.category.map(text), stats.step.is_some());
                self.labels.intern(Label { name, lane, operation, marks_step, ..Label::default() })
            });
            self.check_limit(self.labels.is_over_limit())?;
            self.trace.summary.add_span(&record, Category::Other, lane.pid);
            record.write(&mut self.words);
            if self.words.len() >= BLOCK_WORDS {
                self.shelve()?;
            }
        }
        Ok(())
    }

    fn check_whole(&mut self, message: &[u8], offset: u64) {
        let mut fields = Fields::of(message);
        fields.by_ref().for_each(drop);
        self.flaws.add(Flaw::Damage, Some(offset), (!fields.is_whole()).into());
    }

    fn name_lane(&mut self, lane: Lane, name: String) -> Result<()> {
        self.lane_name_bytes += name.len();
        self.trace.lane_names.insert(lane, name);
        self.check_limit(self.trace.lane_names.len() > MAX_LABELS || self.lane_name_bytes > MAX_LABEL_BYTES)
    }

    fn check_limit(&self, is_over: bool) -> Result<()> {
        if is_over { Err(crate::trace::label::over_limit(self.input.path())) } else { Ok(()) }
    }

    fn shelve(&mut self) -> Result<()> {
        self.trace.blocks.push(self.task.spill.put(&self.words)?);
        self.words.clear();
        self.task.check_running()
    }

    pub(super) fn finish(mut self) -> Result<Trace> {
        self.shelve()?;
        let Self { mut trace, labels, mut flaws, input, .. } = self;
        trace.notices = flaws.conclude(&trace.summary, input.path())?;
        // Lines count from the profile's start, unless they were left at the time of day.
        trace.header.base_ns.take_if(|_| trace.summary.time.is_some_and(|(start, _)| start >= EARLIEST_DATE_NS));
        Ok(Trace { labels: labels.into_list(), ..trace })
    }
}

fn lane_name(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[..name.len().min(MAX_LANE_NAME_BYTES)]).into_owned()
}

/// `None` for what is no span: a sum over many events, or an instant on the host.
fn times(event: &[u8], base_ns: i64, is_device: bool) -> Result<Option<Record>, Flaw> {
    let (mut fields, mut offset_ps, mut duration_ps, mut is_sum) = (Fields::of(event), 0, 0, false);
    for field in fields.by_ref() {
        match field {
            (event::OFFSET_PS, Value::Integer(value)) => offset_ps = value,
            (event::DURATION_PS, Value::Integer(value)) => duration_ps = value,
            (event::NUM_OCCURRENCES, _) => is_sum = true,
            _ => {}
        }
    }
    let nanoseconds = |picoseconds: i64| picoseconds.saturating_add(500).div_euclid(1000);
    let (start, duration) = (base_ns.checked_add(nanoseconds(offset_ps)), nanoseconds(duration_ps));
    match start.filter(|start| start.checked_add(duration).is_some()) {
        _ if !fields.is_whole() => Err(Flaw::Damage),
        _ if duration_ps < 0 => Err(Flaw::NegativeDuration),
        _ if is_sum || (duration_ps == 0 && !is_device) => Ok(None),
        Some(start) => Ok(Some(Record::new(start, duration))),
        None => Err(Flaw::NoTime),
    }
}
