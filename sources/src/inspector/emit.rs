//! From the records of a file to rows.

use lagline_core::events::{Clock, Event, Kind};
use lagline_core::{Notice, NoticeKind, Result};

use super::load::Log;
use crate::format::{Emitter, Input, Task};

pub(super) fn emit(log: &Log, input: &Input, task: &Task, out: &mut Emitter<'_>) -> Result<()> {
    if (0..log.processes.len()).any(|process| out.numbers_of(process).1.is_none()) {
        let reason =
            "NCCL Inspector recorded no communicator of the whole job; ranks were numbered by host and process";
        task.context.report(Notice::new(NoticeKind::Repaired, reason));
    }
    let mut unplaced = 0;
    for block in &log.blocks {
        task.check_running()?;
        for &[label, duration, launch, start, seq, bytes, peer] in task.spill.get(block)?.as_chunks::<7>().0 {
            let [launch, start, seq, bytes, peer] = [launch, start, seq, bytes, peer].map(|n| (n >= 0).then_some(n));
            let label = &log.labels[label as usize];
            let (process, numbers) = (&log.processes[label.process], out.numbers_of(label.process));
            let mut event = Event::new(if label.is_p2p { Kind::P2p } else { Kind::Collective }, &label.name);
            event.rank = process.place(&label.comm, label.rank).and_then(|place| numbers.0.checked_add(place));
            unplaced += u64::from(event.rank.is_none());
            (event.job, event.world_size, event.host) = (out.job_of(label.process), numbers.1, process.host.as_deref());
            (event.start_ns, event.duration_ns, event.launch_ns) = (start, Some(duration), launch);
            (event.comm, event.seq, event.bytes) = (Some(label.comm.as_str()), seq, bytes);
            event.peer = peer.filter(|_| process.is_global(&label.comm, label.size, numbers));
            event.clock = Some(if label.timing_source.ends_with("_cpu") { Clock::Host } else { Clock::Device });

            let [size, rank, peer] = [Some(label.size), Some(label.rank), peer].map(|n| n.map(|n| n.to_string()));
            let attrs = [
                ("group_size", size.as_deref()),
                ("group_rank", rank.as_deref()),
                ("group_peer", peer.as_deref()),
                ("comm_name", label.comm_name.as_deref()),
                ("timing_source", Some(label.timing_source.as_str()).filter(|source| !source.is_empty())),
            ];
            let attrs: Vec<(&str, &str)> = attrs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
            event.attrs = &attrs;
            out.push(&event)?;
        }
    }
    let reason = "the rank of an operation, as its process has several GPUs and its communicator only some of them";
    task.context.report(Notice::new(NoticeKind::Dropped, reason).in_file(input.path()).times(unplaced));
    Ok(())
}
