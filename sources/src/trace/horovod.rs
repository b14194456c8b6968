//! Horovod's timeline, which one rank writes for all.
//!
//! Each tensor is a process. While it is negotiated, a mark named by a rank's number says that this rank has it ready.
//! The operation follows once all have. So a rank's collective lasts from its mark to the operation's end.

use foldhash::{HashMap, HashSet};
use lagline_core::events::{Clock, Event, Kind};
use lagline_core::{Notice, NoticeKind, Result};

use super::Trace;
use super::label::{Category, Label};
use super::record::Record;
use super::xla::Lanes;
use crate::format::{Emitter, Input, Task};

const NEGOTIATION: &str = "NEGOTIATE_";
const OPERATIONS: [&str; 8] =
    ["ALLREDUCE", "ALLGATHER", "BROADCAST", "ALLTOALL", "REDUCESCATTER", "ADASUM", "BARRIER", "JOIN"];
/// The timeline does not say which process set a tensor is in.
const COMM: &str = "horovod";

pub(super) fn is_timeline(trace: &Trace) -> bool {
    trace.labels.iter().any(|label| is_own(label) && label.name.starts_with(NEGOTIATION))
}

fn is_own(label: &Label) -> bool {
    label.category == Category::Other && label.lane.tid.is_none()
}

/// The rank whose arrival a label marks.
pub(super) fn rank_of(label: &Label) -> Option<i64> {
    label.name.parse::<u32>().ok().filter(|_| is_own(label)).map(i64::from)
}

pub(super) fn ranks(trace: &Trace) -> Option<(i64, i64)> {
    let ranks = || trace.labels.iter().filter_map(rank_of);
    ranks().min().zip(ranks().max())
}

#[derive(Default)]
struct Tensor {
    /// Each rank, and when it came.
    arrivals: Vec<(i64, i64)>,
    /// Whether their negotiation has ended.
    is_agreed: bool,
}

/// Whether most negotiations have no marks.
fn is_mostly_cached(trace: &Trace, task: &Task) -> Result<bool> {
    let (mut marked, mut lead) = (HashSet::default(), 0_i64);
    trace.for_each(task, |record| {
        let label = &trace.labels[record.label as usize];
        if rank_of(label).is_some() {
            marked.insert(label.lane.pid);
        } else if label.name.starts_with(NEGOTIATION) {
            let is_marked = marked.remove(&label.lane.pid);
            // The broadcasts of the first weights can outnumber the operations of a short run.
            lead += if is_marked { -i64::from(!label.name.ends_with("BROADCAST")) } else { 1 };
        }
        Ok(())
    })?;
    Ok(lead > 0)
}

pub(super) fn emit_collectives(trace: &Trace, input: &Input, task: &Task, out: &mut Emitter<'_>) -> Result<()> {
    let mut tensors = HashMap::<Option<i64>, Tensor>::default();
    // Only a tensor's first operation misses the cache. A rank that is late at the job's start is not a straggler.
    let kind = if is_mostly_cached(trace, task)? { Kind::Host } else { Kind::Collective };
    let (mut seq, mut cached) = (0, 0);
    let mut finish = |tensor: Tensor, record: &Record| {
        let label = &trace.labels[record.label as usize];
        let operation = label.name.to_lowercase();
        let attrs = [("collective", operation.as_str())];
        let name = Some(Lanes::of(label, trace).process).filter(|name| !name.is_empty());
        let mut event = Event::new(kind, name.unwrap_or(&operation));
        event.world_size = trace.header.world_size;
        (event.comm, event.seq, event.clock, event.attrs) = (Some(COMM), Some(seq), Some(Clock::Host), &attrs);
        seq += 1;
        cached += u64::from(tensor.arrivals.is_empty());
        for (rank, start) in tensor.arrivals {
            event.start_ns = Some(start.saturating_add(trace.header.base_ns.unwrap_or(0)));
            (event.rank, event.duration_ns) = (Some(rank), Some(record.end().saturating_sub(start).max(0)));
            out.push(&event)?;
        }
        Result::<()>::Ok(())
    };
    // A span's record stands where it ends.
    let mut unfinished = 0;
    trace.for_each(task, |record| {
        let label = &trace.labels[record.label as usize];
        let tensor = tensors.entry(label.lane.pid).or_default();
        let (rank, is_negotiation) = (rank_of(label), label.name.starts_with(NEGOTIATION));
        if tensor.is_agreed && (rank.is_some() || is_negotiation) {
            unfinished += u64::from(!std::mem::take(tensor).arrivals.is_empty());
        }
        match rank {
            Some(rank) => tensor.arrivals.push((rank, record.start)),
            None if is_negotiation => tensor.is_agreed = true,
            None if OPERATIONS.contains(&label.name.as_str()) => finish(std::mem::take(tensor), record)?,
            None => {}
        }
        Ok(())
    })?;
    unfinished += tensors.values().filter(|tensor| !tensor.arrivals.is_empty()).count() as u64;
    let no_ranks = "the ranks of an operation from Horovod's cache; record with HOROVOD_CACHE_CAPACITY=0 to see them";
    for (reason, count) in [(no_ranks, cached), ("the ranks of an operation whose end is not recorded", unfinished)] {
        task.context.report(Notice::new(NoticeKind::Dropped, reason).in_file(input.path()).times(count));
    }
    Ok(())
}
