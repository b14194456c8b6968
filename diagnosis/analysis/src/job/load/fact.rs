//! A row of the `activity` table, with numbers in place of its texts.

use arrow::array::RecordBatch;
use lagline_core::Result;
use lagline_jobs::JobId;
use serde::{Deserialize, Serialize};

use crate::activity::row::Part;
use crate::names::{IntegerColumn, JobColumn, Name, NameColumn, Names};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fact {
    pub(crate) rank: Option<i64>,
    pub(crate) step: Option<i64>,
    pub(crate) part: Part,
    pub(crate) name: Option<Name>,
    pub(crate) detail: Option<Name>,
    pub(crate) start: Option<i64>,
    pub(super) count: Option<i64>,
    pub(super) duration: i64,
    pub(super) busy: i64,
    pub(super) idle: i64,
    pub(super) recorded: Option<i64>,
    pub(super) microbatch: Option<i64>,
    pub(super) stream: i64,
    pub(super) comm: Option<Name>,
    pub(super) seq: Option<i64>,
    pub(super) peer: Option<i64>,
    pub(super) bytes: Option<i64>,
    pub(super) place: Option<i64>,
    pub(super) world_size: Option<i64>,
    pub(super) host: Option<Name>,
    pub(super) device: Option<i64>,
    pub(super) stage: Option<i64>,
}

/// Visits each run of rows that have one job and rank: its job, its rank, and its facts. Rows on hangs give none.
pub(crate) fn read(
    batch: &RecordBatch,
    names: &mut Names,
    mut visit: impl FnMut(JobId, Option<i64>, &[Fact], &Names) -> Result<()>,
) -> Result<()> {
    let text = |column| NameColumn::new(batch, column);
    let mut job = JobColumn::new(batch)?;
    let [mut part, mut name, mut detail, mut comm, mut host] =
        [text("part")?, text("name")?, text("detail")?, text("comm")?, text("host")?];
    let integer = |column| IntegerColumn::new(batch, column);
    let [rank, step, count, start] = [integer("rank")?, integer("step")?, integer("count")?, integer("start_ns")?];
    let [duration, busy, idle] = [integer("duration_ns")?, integer("busy_ns")?, integer("idle_ns")?];
    let [recorded, microbatch, stream] = [integer("recorded_ns")?, integer("microbatch")?, integer("stream")?];
    let [seq, peer, bytes, place] = [integer("seq")?, integer("peer")?, integer("bytes")?, integer("place")?];
    let [world_size, device, stage] = [integer("world_size")?, integer("device")?, integer("stage")?];

    let keys: Vec<_> = (0..batch.num_rows()).map(|row| (job.get(row, names), rank.get(row))).collect();
    let (mut rows, mut facts) = (0..batch.num_rows(), Vec::new());
    for run in keys.chunk_by(|a, b| a == b) {
        let (job, rank) = run[0];
        facts.clear();
        facts.extend(rows.by_ref().take(run.len()).filter_map(|row| {
            Some(Fact {
                rank,
                step: step.get(row),
                part: part.get(row, names).and_then(|part| Part::parse(names.text(part)))?,
                name: name.get(row, names),
                detail: detail.get(row, names),
                start: start.get(row),
                count: count.get(row),
                duration: duration.get(row).unwrap_or(0),
                busy: busy.get(row).unwrap_or(0),
                idle: idle.get(row).unwrap_or(0),
                recorded: recorded.get(row),
                microbatch: microbatch.get(row),
                stream: stream.get(row).unwrap_or(0),
                comm: comm.get(row, names),
                seq: seq.get(row),
                peer: peer.get(row),
                bytes: bytes.get(row),
                place: place.get(row),
                world_size: world_size.get(row),
                host: host.get(row, names),
                device: device.get(row),
                stage: stage.get(row),
            })
        }));
        visit(names.job(job), rank, &facts, names)?;
    }
    Ok(())
}
