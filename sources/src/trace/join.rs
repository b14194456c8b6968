//! Joins the pieces of a trace in order: checks where each was taken to begin, and pairs `B` with `E`.

use std::mem::take;
use std::sync::Mutex;

use foldhash::HashMap;
use lagline_core::{Error, Result, lock};

use super::Trace;
use super::flaws::{Flaw, Flaws};
use super::header;
use super::label::{Labels, Lane, MAX_LABEL_BYTES, MAX_LABELS, over_limit};
use super::parse::{Part, Piece, Place, parse};
use super::record::{self, Record};
use super::wanted::Wanted;
use crate::format::{Input, Task};

/// The most spans that may be open on one thread.
const MAX_OPEN_SPANS: usize = 100_000;
/// The same on all threads together.
const MAX_OPEN_SPANS_IN_ALL: usize = 1_000_000;

pub(super) struct Joiner<'a> {
    input: &'a Input,
    task: &'a Task,
    wanted: &'a Wanted,
    labels: &'a Mutex<Labels>,
    trace: Trace,
    flaws: Flaws,
    place: Place,
    is_object: bool,
    /// The bytes that have not been dealt with, and how many there were at the last try.
    carry: Vec<u8>,
    tried_bytes: usize,
    /// The spans that have begun on each thread.
    open: HashMap<Lane, Vec<Record>>,
    open_spans: usize,
    lane_name_bytes: usize,
    /// Whether the profiler wrote the file itself, so that the header's rank is its only one.
    is_original: bool,
}

impl<'a> Joiner<'a> {
    pub(super) fn new(input: &'a Input, task: &'a Task, wanted: &'a Wanted, labels: &'a Mutex<Labels>) -> Self {
        let (trace, flaws, place, is_object, carry, tried_bytes, open) = Default::default();
        Self {
            input,
            task,
            wanted,
            labels,
            trace,
            flaws,
            place,
            is_object,
            carry,
            tried_bytes,
            open,
            open_spans: 0,
            lane_name_bytes: 0,
            is_original: false,
        }
    }

    /// Takes the next piece. `guess` is what it holds if it begins between events.
    pub(super) fn join(&mut self, piece: &Piece<'_>, guess: Option<Part>) -> Result<()> {
        self.is_original |= piece.offset == 0 && header::is_in_profilers_layout(piece.bytes);
        let part = if self.carry.is_empty() {
            let guess = guess.filter(|_| self.place == Place::Events);
            let part = guess.unwrap_or_else(|| parse(piece, self.place, self.wanted, self.labels));
            self.carry.extend_from_slice(&piece.bytes[part.used..]);
            part
        } else {
            let offset = piece.offset - self.carry.len() as u64;
            self.carry.extend_from_slice(piece.bytes);
            // Trying a long record again after every piece would take quadratic time.
            if self.carry.len() < 2 * self.tried_bytes && !piece.is_last {
                return Ok(());
            }
            let piece = Piece { bytes: &self.carry, offset, is_last: piece.is_last };
            let part = parse(&piece, self.place, self.wanted, self.labels);
            self.carry.drain(..part.used);
            part
        };
        (self.place, self.tried_bytes) = (part.place, self.carry.len());
        self.is_object |= part.opens_object;
        self.add(part)?;
        if piece.is_last && (self.place == Place::Events || (self.place == Place::Members && self.is_object)) {
            self.flaws.add(Flaw::LeftOpen, Some(piece.offset + piece.bytes.len() as u64), 1);
        }
        Ok(())
    }

    fn add(&mut self, part: Part) -> Result<()> {
        part.flaws.check_limits(self.input.path())?;
        for (lane, name) in part.lane_names {
            self.lane_name_bytes += name.len();
            self.lane_name_bytes -= self.trace.lane_names.insert(lane, name).map_or(0, |old| old.len());
        }
        self.trace.id_texts.extend(part.id_texts);
        let has_too_many_lanes = self.trace.lane_names.len() > MAX_LABELS || self.lane_name_bytes > MAX_LABEL_BYTES;
        if has_too_many_lanes || lock(self.labels).is_over_limit() {
            return Err(over_limit(self.input.path()));
        }
        self.trace.summary.append(&part.summary);
        self.trace.header.append(part.header);
        self.flaws.append(part.flaws);
        let words = if part.has_edges { self.pair_edges(&part.words)? } else { part.words };
        if !words.is_empty() && !self.is_of_unwanted_rank() {
            self.trace.blocks.push(self.task.spill.put(&words)?);
        }
        Ok(())
    }

    /// The same records, with a whole span in place of each end.
    fn pair_edges(&mut self, words: &[i64]) -> Result<Vec<i64>> {
        let (labels, mut paired) = (lock(self.labels), Vec::with_capacity(words.len()));
        for mut record in record::read(words) {
            if record.duration >= 0 {
                record.write(&mut paired);
                continue;
            }
            let open = self.open.entry(labels.lane(record.label)).or_insert_with(|| Vec::with_capacity(1));
            if record.duration == record::BEGIN {
                open.push(record);
                self.open_spans += 1;
            } else if let Some(begin) = open.pop() {
                self.open_spans -= 1;
                // Otherwise each thread's stack would keep its largest allocation.
                if open.capacity() > 4 * (open.len() + 1) {
                    open.shrink_to(2 * open.len());
                }
                record.fill_from(&begin);
                record.duration = record.start.checked_sub(begin.start).unwrap_or(-1);
                (record.start, record.label) = (begin.start, begin.label);
                match record.duration {
                    ..0 => self.flaws.add(Flaw::NegativeDuration, None, 1),
                    _ => record.write(&mut paired),
                }
            } else {
                self.flaws.add(Flaw::UnpairedEdge, None, 1);
            }
            if open.len() > MAX_OPEN_SPANS || self.open_spans > MAX_OPEN_SPANS_IN_ALL {
                let cause = format!(
                    "is over the limit of {MAX_OPEN_SPANS} open spans on one thread, or {MAX_OPEN_SPANS_IN_ALL} on all"
                );
                return Err(Error::input(self.input.path(), cause));
            }
        }
        Ok(paired)
    }

    fn is_of_unwanted_rank(&self) -> bool {
        self.is_original && self.trace.header.rank.is_some_and(|rank| !self.task.scan.admits("rank", rank))
    }

    /// Whether the rest of the file cannot change the result.
    pub(super) fn has_seen_enough(&self) -> bool {
        self.is_of_unwanted_rank() && !self.wanted.whole_summary && self.trace.summary.spans > 0
    }

    /// Notes what was wrong. `broken_at` is where the file's compressed stream broke off.
    pub(super) fn finish(&mut self, broken_at: Option<u64>) -> Result<Trace> {
        let path = self.input.path();
        if self.trace.header.is_contradictory {
            return Err(Error::input(path, "holds several traces, one after the other; put each in a file of its own"));
        }
        self.flaws.add(Flaw::BrokenCompression, broken_at, broken_at.is_some().into());
        if !self.has_seen_enough() {
            self.flaws.add(Flaw::UnpairedEdge, None, self.open_spans as u64);
        }
        self.trace.notices = self.flaws.conclude(&self.trace.summary, path)?;
        self.trace.has_device_args = self.wanted.device_args;
        Ok(Trace { labels: take(&mut *lock(self.labels)).into_list(), ..take(&mut self.trace) })
    }
}
