//! Which operation each piece of communication served, by the host calls that issued it.
//!
//! A kernel's name is only a hint: an all-to-all runs as `SendRecv`, and RCCL has one kernel for everything.

use foldhash::HashMap;
use lagline_core::events::{Clock, Kind};

use super::Trace;
use super::comm::{COALESCED, Call, may_send};
use super::label::{Category, Lane};
use super::launches::Launches;
use super::meaning::{Group, Meanings, agreed};
use super::record::{Field, Record};

/// How many of the calls that began before a moment are checked for still running at it.
const MAX_NESTED_CALLS: usize = 8;

/// A kernel or a gloo span, with all that is known of it.
#[derive(Clone, Copy)]
pub(super) struct Operation {
    pub(super) record: Record,
    pub(super) group: Group,
}

impl Operation {
    fn fill_from(&mut self, other: &Self) {
        self.record.fill_from(&other.record);
        self.group = self.group.or(other.group);
    }
}

/// The communication calls of a host thread, or their annotations on a device's stream.
#[derive(Default)]
struct Thread {
    /// By start.
    calls: Vec<(Call, Operation)>,
    /// How many of them began before the last launch of communication.
    launched: usize,
}

impl Thread {
    fn begun_by(&self, time: i64) -> usize {
        self.calls.partition_point(|(_, call)| call.record.start <= time)
    }

    /// The calls that run at `time`: the most informative first, and then the innermost.
    fn running_at(&self, time: i64) -> Vec<(Call, Operation)> {
        let recent = self.calls[..self.begun_by(time)].iter().rev().take(MAX_NESTED_CALLS);
        let mut running: Vec<_> = recent.filter(|(_, call)| time <= call.record.end()).copied().collect();
        running.sort_by_key(|(call, _)| *call);
        running
    }

    /// The calls since the last launch. Coalesced calls launch nothing themselves, and share the next kernel.
    fn take_batch(&mut self, launch: i64) -> Vec<Operation> {
        let end = self.begun_by(launch).max(self.launched);
        let calls = &self.calls[std::mem::replace(&mut self.launched, end)..end];
        let named = || calls.iter().rev().filter(|(_, call)| call.group.kind.is_some());
        let Some((best, last)) = named().min_by_key(|(call, _)| *call) else { return Vec::new() };
        let batch = named().filter(|(call, _)| call == best).map(|(_, call)| *call);
        batch.take_while(|call| call.group.kind == last.group.kind).collect()
    }
}

/// Describes the communication among `records`, in their order. The others are the calls.
pub(super) fn describe(
    records: &[Record],
    trace: &Trace,
    meanings: &Meanings<'_>,
    launches: &Launches,
) -> Vec<Operation> {
    let key = |label: u32| (meanings.list[label as usize].clock == Clock::Device, trace.labels[label as usize].lane);
    let (mut threads, mut operations) = (HashMap::<(bool, Lane), Thread>::default(), Vec::new());
    let has_only_world_groups = trace.header.has_only_world_groups();
    for record in records {
        let meaning = &meanings.list[record.label as usize];
        let mut operation = Operation { record: *record, group: meaning.group };
        match meaning.call {
            None => operations.push(operation),
            Some(call) => {
                // An operator's argument counts within its group.
                if call == Call::Operator && !has_only_world_groups {
                    operation.record.clear(Field::Peer);
                }
                threads.entry(key(record.label)).or_default().calls.push((call, operation));
            }
        }
    }
    threads.values_mut().for_each(|thread| thread.calls.sort_by_key(|(_, call)| call.record.start));

    // The label of the thread on which each was issued, and when.
    let origin = |record: &Record| {
        if meanings.list[record.label as usize].clock == Clock::Host {
            return Some((record.label, record.start));
        }
        let launch = launches.launch_of(record).map(|launch| (launch.label, launch.start));
        // Some versions write the correlation in place of the call's id, and others a launch's thread by another id.
        let call = launches.call_of(record).filter(|_| record.get(Field::Call) != record.get(Field::Correlation));
        match call.filter(|call| meanings.list[call.label as usize].call.is_some()) {
            Some(call) => Some((call.label, launch.map_or(call.start, |at| at.1.clamp(call.start, call.end())))),
            None => launch,
        }
    };
    let origins: Vec<_> = operations.iter().map(|operation| origin(&operation.record)).collect();
    let mut order: Vec<usize> = (0..operations.len()).collect();
    order.sort_by_key(|index| origins[*index].map(|(_, time)| time));
    for index in order {
        let operation = &mut operations[index];
        let Record { label, start, duration, .. } = operation.record;
        if let Some((issuer, time)) = origins[index]
            && let Some(thread) = threads.get_mut(&key(issuer))
        {
            thread.running_at(time).iter().for_each(|(_, call)| operation.fill_from(call));
            let batch = thread.take_batch(time);
            let is_coalesced = operation.group.collective.is_some_and(|id| meanings.texts[id as usize] == COALESCED);
            if operation.group.kind.is_none()
                && let Some(batch) = joined(&batch, meanings)
                && (is_coalesced || batch.group.kind == Some(Kind::P2p) && may_send(&trace.labels[label as usize].name))
            {
                operation.fill_from(&batch);
            }
        }
        if let Some(stream) = threads.get(&key(label)).filter(|_| operation.group.kind.is_none()) {
            stream.running_at(start + duration / 2).iter().for_each(|(_, call)| operation.fill_from(call));
        }
    }
    describe_unlaunched(&mut operations, &origins, trace);
    operations
}

/// One operation for a batch of calls, with what they agree on.
fn joined(batch: &[Operation], meanings: &Meanings<'_>) -> Option<Operation> {
    let group = batch.iter().map(|call| call.group).reduce(Group::shared_with)?;
    let mut record = Record::default();
    for field in [Field::Seq, Field::Peer] {
        record.set(field, batch.iter().map(|call| call.record.get(field)).reduce(agreed)?);
    }
    let bytes = batch.iter().try_fold(0_i64, |sum, call| sum.checked_add(call.record.get(Field::Bytes)?));
    record.set(Field::Bytes, bytes);
    let mixed = (group.kind == Some(Kind::P2p)).then_some(meanings.sends_and_receives);
    Some(Operation { record, group: Group { collective: group.collective.or(mixed), ..group } })
}

/// A kernel launched before the capture began gets what the other kernels of its name and stream agree on.
fn describe_unlaunched(operations: &mut [Operation], origins: &[Option<(u32, i64)>], trace: &Trace) {
    let key = |operation: &Operation| {
        let label = &trace.labels[operation.record.label as usize];
        (label.category == Category::Kernel).then_some((label.lane, label.name.as_str()))
    };
    let mut usual = HashMap::default();
    for (operation, _) in operations.iter().zip(origins).filter(|(_, origin)| origin.is_some()) {
        let group = usual.entry(key(operation)).or_insert(operation.group);
        *group = group.shared_with(operation.group);
    }
    usual.remove(&None);
    for (operation, _) in operations.iter_mut().zip(origins).filter(|(_, origin)| origin.is_none()) {
        if let Some(group) = usual.get(&key(operation)).filter(|_| operation.group.kind.is_none()) {
            operation.group = operation.group.or(*group);
        }
    }
}
