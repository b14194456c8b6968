//! Turns the events of one piece of a trace into compact records.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Mutex;

use foldhash::{HashMap, HashMapExt};
use lagline_core::lock;

use super::args::{self, Args, Traits};
use super::cursor::Cursor;
use super::event::RawEvent;
use super::{Part, text};
use crate::trace::comm::{Call, kind_of_span};
use crate::trace::flaws::Flaw;
use crate::trace::header;
use crate::trace::label::{Category, Label, Labels, Lane, MAX_LANE_NAME_BYTES};
use crate::trace::record::{self, Field, Record};
use crate::trace::summary::DAY_NS;
use crate::trace::wanted::Wanted;

const USUAL_LABELS: usize = 100;
/// How much of a `pid` or a `tid` is kept, where it is a text.
const MAX_ID_BYTES: usize = 128;

/// A [`Label`] as it is spelled in the input.
#[derive(Clone, Copy, PartialEq, Eq)]
struct RawLabel<'a> {
    category: Category,
    name: &'a [u8],
    lane: Lane,
    traits: Traits<'a>,
}

impl Hash for RawLabel<'_> {
    /// Leaves out only what has few values: else many labels could share a hash, and take quadratic time.
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.name);
        state.write_i64(self.lane.tid.unwrap_or(0));
        state.write_i64(self.lane.pid.unwrap_or(0));
        if let Some(comm) = self.traits.comm {
            state.write(comm);
        }
        if let Some(operation) = self.traits.operation {
            state.write(operation);
        }
        if let Some(size) = self.traits.group_size {
            state.write_i64(size);
        }
        if let Some(device) = self.traits.device {
            state.write_i64(device);
        }
        if let Some(rank) = self.traits.rank {
            state.write_i64(rank);
        }
    }
}

#[derive(Clone, Copy)]
struct Known {
    id: u32,
    is_mended: bool,
    /// Whether its arguments cannot change its kind.
    is_plain: bool,
}

pub(super) struct Collector<'a> {
    pub(super) wanted: &'a Wanted,
    pub(super) part: Part,
    labels: &'a Mutex<Labels>,
    /// Spares most events the lock on `labels`, and the decoding of their name.
    known: HashMap<RawLabel<'a>, Known>,
    /// Where in the file the piece begins.
    offset: u64,
}

impl<'a> Collector<'a> {
    pub(super) fn new(wanted: &'a Wanted, labels: &'a Mutex<Labels>, offset: u64) -> Self {
        Self { wanted, part: Part::default(), labels, known: HashMap::with_capacity(USUAL_LABELS), offset }
    }

    pub(super) fn flaw(&mut self, flaw: Flaw, at: usize) {
        self.part.flaws.add(flaw, Some(self.offset + at as u64), 1);
    }

    /// Takes a member of the outermost object.
    pub(super) fn member(&mut self, key: &[u8], value: &[u8], at: usize) {
        if key == header::DISTRIBUTED && value.len() > header::MAX_DISTRIBUTED_BYTES {
            self.flaw(Flaw::LongJobInfo, at);
        } else if self.part.header.read(key, &String::from_utf8_lossy(value)).is_none() {
            self.flaw(Flaw::BrokenHeader, at);
        }
    }

    /// Takes the event that was read from `bytes`, starting `at`.
    #[inline(always)]
    pub(super) fn event(&mut self, event: &RawEvent<'a>, bytes: &'a [u8], at: usize) {
        let args = (event.args != 0).then(|| Cursor::new(bytes, event.args));
        match event.phase {
            b'X' if event.is_skipped => self.part.summary.add_process(event.category, event.pid),
            b'X' | b'B' | b'E' => match times(event) {
                Ok((start, duration)) => self.span(event, Record::new(start, duration), args, at),
                Err(flaw) => self.flaw(flaw, at),
            },
            b'M' => self.name_lane(event, args),
            b'b' => self.flaw(Flaw::AsyncSpan, at),
            0 if event.start.is_some() => self.flaw(Flaw::Damage, at),
            _ => {}
        }
    }

    #[inline(always)]
    fn span(&mut self, event: &RawEvent<'a>, mut record: Record, args: Option<Cursor<'a>>, at: usize) {
        let (category, name) = (event.category, event.name);
        self.part.summary.add_span(&record, category, event.pid);
        if event.phase == b'X' && !self.wanted.keeps(category, name) {
            if self.wanted.checks_all && category != Category::NoWork {
                self.check(event, record, args, at);
            }
            return;
        }
        let lane = Lane { pid: event.pid, tid: event.tid };
        let mut label = RawLabel { category, name, lane, traits: Traits::default() };
        let mut known = None;
        if let Some(args) = args.filter(|_| self.wanted.all_ranks) {
            label.traits.rank = args::find(args, b"rank").and_then(|mut value| args::rank(&mut value).ok()?);
        }
        match (category, args) {
            (Category::Launch, Some(args)) if self.wanted.launches => {
                let id = args::find(args, b"correlation").and_then(|mut value| value.integer().ok()?);
                record.set(Field::Correlation, id);
            }
            (Category::Launch, _) | (_, None) => {}
            (Category::Operator, _) if Call::of(name).is_none() && !name.starts_with(b"gloo:") => {}
            (Category::Kernel | Category::Copy, _)
                if !self.wanted.device_args && known.insert(self.look_up(&label)).is_plain => {}
            (_, Some(args)) => self.read_args(args, &mut label, &mut record, at),
        }
        let known = known.filter(|known| known.is_plain).unwrap_or_else(|| self.look_up(&label));
        if known.is_mended {
            self.flaw(Flaw::BadText, at);
        }
        for (id, text) in [(event.pid, event.pid_text), (event.tid, event.tid_text)] {
            if let Some(id) = id.filter(|_| !text.is_empty()) {
                self.part.id_texts.entry(id).or_insert_with(|| text::decode(&text[..text.len().min(MAX_ID_BYTES)]).0);
            }
        }
        self.part.has_edges |= event.phase != b'X';
        record.label = known.id;
        record.write(&mut self.part.words);
    }

    /// Notes the flaws that an unwanted span would show if it were kept.
    #[inline(never)]
    fn check(&mut self, event: &RawEvent<'a>, mut record: Record, args: Option<Cursor<'a>>, at: usize) {
        let (category, name) = (event.category, event.name);
        if let Some(args) = args.filter(|_| !matches!(category, Category::Operator | Category::Launch)) {
            let mut label = RawLabel { category, name, lane: Lane { pid: None, tid: None }, traits: Traits::default() };
            self.read_args(args, &mut label, &mut record, at);
        }
        let is_plain = name.iter().all(|byte| matches!(byte, b' '..=b'~') && *byte != b'\\');
        if !is_plain && text::decode(name).1 {
            self.flaw(Flaw::BadText, at);
        }
    }

    #[inline(always)]
    fn look_up(&mut self, label: &RawLabel<'a>) -> Known {
        self.known.get(label).copied().unwrap_or_else(|| self.learn(*label))
    }

    fn read_args(&mut self, cursor: Cursor<'a>, label: &mut RawLabel<'a>, record: &mut Record, at: usize) {
        let mut args = Args::default();
        if args.read(cursor, label.category, record).is_err() {
            self.flaw(Flaw::BrokenArgs, at);
        } else if args.has_bare_word {
            self.flaw(Flaw::BareWord, at);
        }
        if label.name.starts_with(b"gloo:") {
            record.set(Field::Bytes, args::input_bytes(cursor));
        } else if matches!(label.name, b"c10d::send" | b"c10d::recv_") {
            record.set(Field::Peer, args::peer_in_group(cursor));
        }
        if label.category.is_on_device() {
            label.lane.tid = args.stream.or(label.lane.tid);
        }
        label.traits = args.traits;
    }

    #[inline(never)]
    fn learn(&mut self, raw: RawLabel<'a>) -> Known {
        let (name, is_mended) = text::decode(raw.name);
        let decode = |raw: &[u8]| text::decode(raw).0;
        let comm = match raw.category {
            Category::Other => raw.traits.comm.filter(|_| kind_of_span(&name).is_some()).map(decode),
            _ => raw.traits.comm.map(decode),
        };
        let label = Label {
            category: raw.category,
            name,
            lane: raw.lane,
            device: raw.traits.device,
            rank: raw.traits.rank,
            comm: comm.map(|comm| group_name(comm, raw.traits.rank)),
            operation: raw.traits.operation.map(decode),
            group_size: raw.traits.group_size,
            marks_step: raw.traits.marks_step,
        };
        if !raw.category.is_on_device() {
            self.part.summary.add_step(self.wanted.step_number(&label.name));
        }
        let is_plain = raw.category != Category::Kernel || self.wanted.device_args || !self.wanted.is_comm(&label.name);
        let known = Known { id: lock(self.labels).intern(label), is_mended, is_plain };
        self.known.insert(raw, known);
        known
    }

    /// Keeps the names of processes and threads, by which XLA tells what runs on them, and Horovod's time base.
    fn name_lane(&mut self, event: &RawEvent<'a>, args: Option<Cursor<'a>>) {
        let lane = match event.name {
            b"process_name" => Lane { pid: event.pid, tid: None },
            b"thread_name" => Lane { pid: event.pid, tid: event.tid.or(Some(0)) },
            _ => return,
        };
        if let Some(name) = args.and_then(|args| args::find(args, b"name")?.string().ok()) {
            self.part.lane_names.push((lane, text::decode(&name[..name.len().min(MAX_LANE_NAME_BYTES)]).0));
        } else if let Some(mut base) = args.and_then(|args| args::find(args, b"start_time_since_epoch_in_micros")) {
            self.part.header.base_ns = self.part.header.base_ns.or(base.nanoseconds().ok().flatten());
        }
    }
}

/// A group that is given as a list of ranks, with or without the writer's own, gets one name on all: `[0, 2]`.
fn group_name(written: String, rank: Option<i64>) -> String {
    match serde_json::from_str::<BTreeSet<i64>>(&written) {
        Ok(mut members) => {
            members.extend(rank);
            format!("{:?}", Vec::from_iter(members))
        }
        Err(_) => written,
    }
}

/// The start and the duration of a span, or of one of its edges.
#[inline(always)]
fn times(event: &RawEvent<'_>) -> Result<(i64, i64), Flaw> {
    match (event.phase, event.start.ok_or(Flaw::NoTime)?, event.duration) {
        (b'B', start, _) => Ok((start, record::BEGIN)),
        (b'E', end, _) => Ok((end, record::END)),
        (_, _, None) => Err(Flaw::NoTime),
        (_, _, Some(..0)) => Err(Flaw::NegativeDuration),
        // The profiler leaves 0 where the device gave it no timestamp.
        (_, 0, Some(0 | DAY_NS..)) if event.category.is_on_device() => Err(Flaw::NoTime),
        (_, start, Some(duration)) => start.checked_add(duration).map(|_| (start, duration)).ok_or(Flaw::NoTime),
    }
}
