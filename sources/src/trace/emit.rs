//! From the records of a loaded trace to rows.

use lagline_core::events::{Clock, Event, EventBuilder, Kind};
use lagline_core::{Notice, NoticeKind, Result};
use lagline_jobs::assign::EARLIEST_DATE_NS;

use super::Trace;
use super::batch::{Row, Rows};
use super::label::Category;
use super::links::Links;
use super::meaning::{Meaning, Meanings};
use super::operations::Operation;
use super::record::{Field, Record};
use super::wanted::{Wanted, admits};
use crate::format::{Emitter, Input, Task};

/// The profiler's time base is a multiple of this: a quarter of a year.
const BASE_PERIOD_NS: i64 = 7_889_238_000_000_000;
/// How near to the rest of its job a lost base has to bring a trace.
const BASE_TOLERANCE_NS: u64 = 86_400_000_000_000;
/// Batches are built within these sizes, and then sliced to the size asked for.
const BUILT_ROWS: (usize, usize) = (1 << 10, 1 << 16);
/// How many characters of a kernel's name a warning shows.
const MAX_SHOWN_NAME: usize = 60;

pub(super) fn emit(trace: &Trace, input: &Input, task: &Task, out: &mut Emitter<'_>) -> Result<()> {
    let notice = |kind, reason: &str| Notice::new(kind, reason).in_file(input.path());
    let meanings = Meanings::new(trace, &Wanted::new(task));
    let lost_base = lost_base(trace, out.job_start_ns);
    if lost_base.is_some() {
        let reason = "the time base is missing; it was taken from the job's other traces";
        task.context.report(notice(NoticeKind::Repaired, reason));
    }
    if trace.is_horovod {
        super::horovod::emit_collectives(trace, input, task, out)?;
    }

    let mut rows = Rows::new(&trace.header, &meanings, &task.scan, trace.header.base_ns.or(lost_base).unwrap_or(0));
    rows.first_rank = trace.has_device_ranks().then(|| out.numbers_of(0).0);
    let whole = trace.shares.is_empty().then_some((trace.header.rank, &trace.blocks));
    let shares = trace.shares.iter().map(|share| (share.rank, &share.blocks));
    let (first_step, mut has_steps, wanted) = (out.next_step, false, wanted_labels(&meanings.list, task));
    for (rank, blocks) in whole.into_iter().chain(shares) {
        let mut next_step = first_step;
        let links = Links::new(trace, blocks, &meanings, task, &mut next_step)?;
        (out.next_step, has_steps) = (next_step.max(out.next_step), has_steps || links.has_steps());
        if let Some(label) = links.overruns.first {
            let reason = "a kernel runs past the next on its stream, so its duration may be wrong";
            let name: String = trace.labels[label as usize].name.chars().take(MAX_SHOWN_NAME).collect();
            task.context.report(
                notice(NoticeKind::Doubtful, reason).at(format!("kernel {name:?}")).times(links.overruns.count),
            );
        }
        emit_members(trace, rank, task, out)?;
        rows.rank = rank;
        let batch_rows = task.context.settings().batch_rows.clamp(BUILT_ROWS.0, BUILT_ROWS.1);
        let mut operations = links.operations.iter();
        trace.for_each_in(blocks, task, |record| {
            let meaning = &meanings.list[record.label as usize];
            let operation = if meaning.is_comm() { operations.next() } else { None };
            if wanted[record.label as usize] {
                add_row(&mut rows, record, meaning, operation, &links, task);
            }
            if rows.len() == batch_rows { out.send(&rows.finish()?) } else { Ok(()) }
        })?;
        out.send(&rows.finish()?)?;
    }
    if let Some(marker) = task.options.step_marker.as_ref().filter(|_| !has_steps) {
        task.context.report(notice(NoticeKind::Dropped, &format!("the steps, as no host span is named `{marker}`")));
    }
    Ok(())
}

/// By label, whether its rows may be wanted.
fn wanted_labels(meanings: &[Meaning], task: &Task) -> Vec<bool> {
    let is_wanted = |kind, clock| admits(&task.scan, kind, Some(clock));
    let may_be_wanted = |meaning: &Meaning| match meaning.kind {
        _ if meaning.is_comm() => [Kind::Collective, Kind::P2p].iter().any(|kind| is_wanted(*kind, meaning.clock)),
        kind => kind.is_some_and(|kind| is_wanted(kind, meaning.clock)),
    };
    meanings.iter().map(may_be_wanted).collect()
}

#[inline(always)]
fn add_row(
    rows: &mut Rows<'_>,
    record: &Record,
    meaning: &Meaning,
    operation: Option<&Operation>,
    links: &Links,
    task: &Task,
) {
    let mut kind = meaning.kind.unwrap_or_default();
    let launch = match (meaning.clock, meaning.category) {
        (Clock::Host, _) => None,
        (_, Category::DeviceAnnotation) => links.launches.call_of(record).map(|call| call.start),
        _ => links.launches.launch_of(record).map(|launch| launch.start),
    };
    if let Some(Operation { record, group }) = operation {
        let mut record = *record;
        kind = group.kind.unwrap_or(kind);
        record.set(Field::Peer, group.peer.filter(|_| kind == Kind::P2p));
        rows.describe_next(&record, Some(*group));
    } else if record.has_details() && (kind != Kind::Host || !meaning.is_call) {
        rows.describe_next(record, None);
    }
    let by_time = || links.step_at(launch.unwrap_or(record.start), operation.is_some() && meaning.clock == Clock::Host);
    let recorded = record.get(Field::Step);
    let step = meaning.step.or(recorded.filter(|_| task.options.step_marker.is_none())).or_else(by_time).or(recorded);
    rows.push(Row { label: record.label, kind, start: record.start, duration: record.duration, launch, step });
}

fn emit_members(trace: &Trace, rank: Option<i64>, task: &Task, out: &mut Emitter<'_>) -> Result<()> {
    let header = &trace.header;
    let mut members = EventBuilder::new();
    let is_wanted = admits(&task.scan, Kind::Member, None) && (rank.is_some() || trace.shares.is_empty());
    for group in header.groups.iter().filter(|_| is_wanted) {
        let size = group.size.map(|size| size.to_string());
        let attrs = size.as_deref().map(|size| ("group_size", size));
        let mut event = Event::new(Kind::Member, group.description.as_deref().unwrap_or(&group.name));
        (event.rank, event.world_size, event.host) = (rank, header.world_size, header.host.as_deref());
        (event.comm, event.attrs) = (Some(group.name.as_str()), attrs.as_slice());
        members.push(&event)?;
    }
    out.send(&members.finish()?)
}

/// A trace that is cut loses a base that follows its events. Only one base brings it near the rest of its job.
fn lost_base(trace: &Trace, job_start_ns: Option<i64>) -> Option<i64> {
    let (start, _) = trace.summary.time.filter(|_| trace.header.base_ns.is_none())?;
    let gap = job_start_ns.filter(|start| *start >= EARLIEST_DATE_NS)?.checked_sub(start)?;
    let base = gap.checked_add(BASE_PERIOD_NS / 2)? / BASE_PERIOD_NS * BASE_PERIOD_NS;
    (base > 0 && base.abs_diff(gap) < BASE_TOLERANCE_NS).then_some(base)
}
