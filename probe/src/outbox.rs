//! The frames that one connection has yet to take.

use std::collections::VecDeque;

use lagline_wire::{Frame, Kind, MAX_FRAME_BYTES, MAX_NAMES, NONE, Record, Records};

use crate::link::Link;
use crate::losses::{Loss, Losses};
use crate::names;
use crate::process::BACKLOG;

/// Past this, records stay in the queue.
const MAX_BYTES: usize = 4 << 20;
const RECORDS_PER_FRAME: usize = 1024;

pub(crate) struct Outbox {
    link: Link,
    /// The bytes of each frame, and the loss that it reports.
    chunks: VecDeque<(Vec<u8>, Option<&'static Loss>)>,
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
        self.bytes < MAX_BYTES
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// The collector is gone. The unsent events count as lost, and unsent losses are reported to the next one.
    pub(crate) fn abandon(self, losses: &Losses) {
        for (bytes, loss) in &self.chunks {
            match (Frame::read(bytes), loss) {
                (Ok(Some((Frame::Dropped { count, .. }, _))), Some(loss)) => losses.add(loss, NONE, count),
                (Ok(Some((Frame::Events(records), _))), _) => {
                    let lose = |record: Record| losses.add(&BACKLOG, record.step, (record.kind != Kind::Member).into());
                    records.iter().flatten().for_each(lose);
                }
                _ => {}
            }
        }
    }

    pub(crate) fn add(&mut self, frame: Frame<'_>) {
        self.push(frame, None);
    }

    pub(crate) fn add_loss(&mut self, loss: &'static Loss, count: u64) {
        self.push(Frame::Dropped { count, reason: loss.reason() }, Some(loss));
    }

    fn push(&mut self, frame: Frame<'_>, loss: Option<&'static Loss>) {
        let mut bytes = Vec::new();
        frame.write(&mut bytes);
        self.bytes += bytes.len();
        self.chunks.push_back((bytes, loss));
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
