//! Keeps the events that the survey of a log has read, so that its text is parsed only once.

use lagline_core::events::{Clock, Event, Kind};
use lagline_core::{Error, Result};

use super::reader::Put;
use crate::format::{Block, SpillBuffer};

/// Full blocks go to disk, so a log of any length holds one in memory.
const BLOCK_BYTES: usize = 256 << 10;

/// An event's run, and its fields but for the attributes.
type Row<'a> = (usize, Kind, &'a str, Option<Clock>, [Option<i64>; 14], [Option<&'a str>; 4]);

#[derive(Default)]
pub(super) struct Replay {
    /// Each with its length in bytes.
    blocks: Vec<(Block, usize)>,
    latest: Vec<u8>,
}

impl Replay {
    pub(super) fn add(&mut self, run: usize, event: &Event<'_>, spill: &SpillBuffer) -> Result<()> {
        let mut copy = *event;
        let (integers, texts) = fields(&mut copy);
        let row: Row<'_> = (run, event.kind, event.name, event.clock, integers.map(|it| *it), texts.map(|it| *it));
        self.latest = postcard::to_extend(&(row, event.attrs), std::mem::take(&mut self.latest)).map_err(damaged)?;
        if self.latest.len() >= BLOCK_BYTES {
            self.blocks.push((spill.put_on_disk(&words(&self.latest))?, self.latest.len()));
            self.latest.clear();
        }
        Ok(())
    }

    /// Gives up its own memory, as thousands of logs may wait for their turn.
    pub(super) fn close(&mut self, spill: &SpillBuffer) -> Result<()> {
        let latest = std::mem::take(&mut self.latest);
        self.blocks.push((spill.put(&words(&latest))?, latest.len()));
        Ok(())
    }

    pub(super) fn play(&self, spill: &SpillBuffer, put: &mut Put<'_>) -> Result<()> {
        for (block, length) in &self.blocks {
            let words = spill.get(block)?;
            let mut bytes: &[u8] = &bytemuck::cast_slice(&words)[..*length];
            while !bytes.is_empty() {
                let ((row, attrs), rest): ((Row<'_>, Vec<(&str, &str)>), _) =
                    postcard::take_from_bytes(bytes).map_err(damaged)?;
                let (run, kind, name, clock, integers, texts) = row;
                let mut event = Event::new(kind, name);
                let (integer_fields, text_fields) = fields(&mut event);
                integer_fields.into_iter().zip(integers).for_each(|(field, value)| *field = value);
                text_fields.into_iter().zip(texts).for_each(|(field, value)| *field = value);
                (event.clock, event.attrs, bytes) = (clock, &attrs, rest);
                put(run, &event)?;
            }
        }
        Ok(())
    }
}

#[rustfmt::skip]
fn fields<'a, 'b>(event: &'b mut Event<'a>) -> ([&'b mut Option<i64>; 14], [&'b mut Option<&'a str>; 4]) {
    let Event {
        job, job_run, world_size, rank, host, device, stream, stage, step, microbatch, start_ns, duration_ns, launch_ns,
        comm, seq, peer, bytes, state, ..
    } = event;
    let integers = [
        job_run, world_size, rank, device, stream, stage, step, microbatch, start_ns, duration_ns, launch_ns, seq, peer,
        bytes,
    ];
    (integers, [job, host, comm, state])
}

fn words(bytes: &[u8]) -> Vec<i64> {
    let mut words = vec![0; bytes.len().div_ceil(size_of::<i64>())];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}

fn damaged(cause: postcard::Error) -> Error {
    Error::other(format!("a temporary file is damaged: {cause}"))
}
