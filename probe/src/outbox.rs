//! The frames that one connection has yet to take.

use std::collections::VecDeque;

use lagline_wire::{Frame, MAX_FRAME_BYTES, MAX_NAMES, Record, Records};

use crate::link::Link;
use crate::names;

/// Past this, records stay in the queue.
const MOST_BYTES: usize = 4 << 20;
const RECORDS_PER_FRAME: usize = 1024;

pub(crate) struct Outbox {
    link: Link,
    /// Pieces of the stream, each with the number of events in it.
    chunks: VecDeque<(Vec<u8>, u64)>,
    /// How much of the first chunk has been sent.
    offset: usize,
    bytes: usize,
    is_name_sent: Vec<bool>,
}

impl Outbox {
    pub(crate) fn new(link: Link) -> Self {
        Self { link, chunks: VecDeque::new(), offset: 0, bytes: 0, is_name_sent: vec![false; MAX_NAMES + 1] }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.bytes < MOST_BYTES
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub(crate) fn unsent_events(&self) -> u64 {
        self.chunks.iter().map(|(_, events)| events).sum()
    }

    pub(crate) fn add(&mut self, frame: Frame<'_>) {
        let events = if let Frame::Events(records) = frame { records.iter().len() as u64 } else { 0 };
        let mut bytes = Vec::new();
        frame.write(&mut bytes);
        self.bytes += bytes.len();
        self.chunks.push_back((bytes, events));
    }

    /// Adds one frame of events. Returns whether `records` may have more.
    pub(crate) fn add_events(&mut self, records: &mut impl Iterator<Item = Record>) -> bool {
        let bytes = self.encode(records.take(RECORDS_PER_FRAME));
        if !bytes.is_empty() {
            self.add(Frame::Events(Records(&bytes)));
        }
        bytes.len() == RECORDS_PER_FRAME * Record::BYTES
    }

    pub(crate) fn add_standing(&mut self, records: &[Record]) {
        let bytes = self.encode(records.iter().copied().take(MAX_FRAME_BYTES / Record::BYTES));
        self.add(Frame::Standing(Records(&bytes)));
    }

    /// Their bytes. The names that are new to this connection go first.
    fn encode(&mut self, records: impl Iterator<Item = Record>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for record in records {
            for id in [record.name, record.comm] {
                if let Some(text) = names::text(id).filter(|_| !self.is_name_sent[id as usize]) {
                    self.is_name_sent[id as usize] = true;
                    self.add(Frame::Name { id, text });
                }
            }
            record.write(&mut bytes);
        }
        bytes
    }

    /// Sends as much as the socket takes. `None` if the collector is gone.
    pub(crate) fn send(&mut self) -> Option<()> {
        while let Some((chunk, _)) = self.chunks.front() {
            self.offset += self.link.send(&chunk[self.offset..])?;
            if self.offset < chunk.len() {
                break;
            }
            (self.offset, self.bytes) = (0, self.bytes - chunk.len());
            self.chunks.pop_front();
        }
        Some(())
    }

    pub(crate) fn link(&self) -> &Link {
        &self.link
    }
}
