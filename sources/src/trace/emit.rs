//! From the records of a loaded trace to rows.

use lagline_core::events::{Clock, Event, EventBuilder, Kind};
use lagline_core::{Notice, NoticeKind, Result};

use super::Trace;
use super::batch::{Row, Rows};
use super::label::Category;
use super::links::Links;
use super::meaning::{Meaning, Meanings};
use super::record::{Field, Record};
use super::wanted::{Wanted, admits};
use crate::files::format::{EARLIEST_DATE_NS, Emitter, Input, Task};

/// The profiler's time base is a multiple of this: a quarter of a year.
const BASE_PERIOD_NS: i64 = 7_889_238_000_000_000;
/// How near to the rest of its job a lost base has to bring a trace.
const BASE_TOLERANCE_NS: u64 = 86_400_000_000_000;
/// Batches are built within these sizes, and then sliced to the size asked for.
const BUILT_ROWS: (usize, usize) = (1 << 10, 1 << 16);

pub(super) fn emit(trace: &Trace, input: &Input, task: &Task, out: &mut Emitter<'_>) -> Result<()> {
    let report = |kind, reason: &str| task.context.report(Notice::new(kind, reason).in_file(input.path()));
    let meanings = Meanings::new(trace, &Wanted::new(task));
    let links = Links::new(trace, &meanings.list, task, out.next_step)?;
    if let Some(marker) = task.options.step_marker.as_ref().filter(|_| !links.has_steps()) {
        report(NoticeKind::Dropped, &format!("the steps, as no host span is named `{marker}`"));
    }
    let lost_base = lost_base(trace, out.job_start_ns);
    if lost_base.is_some() {
        report(NoticeKind::Repaired, "the time base is missing; it was taken from the job's other traces");
    }
    emit_members(trace, task, out)?;
    if trace.is_horovod {
        super::horovod::emit_collectives(trace, input, task, out)?;
    }

    let is_wanted = |kind, clock| admits(&task.scan, kind, Some(clock));
    let may_be_wanted = |meaning: &Meaning| match meaning.kind {
        Some(Kind::Collective | Kind::P2p) => {
            [Kind::Collective, Kind::P2p].iter().any(|k| is_wanted(*k, meaning.clock))
        }
        kind => kind.is_some_and(|kind| is_wanted(kind, meaning.clock)),
    };
    let wanted: Vec<bool> = meanings.list.iter().map(may_be_wanted).collect();
    let batch_rows = task.context.settings().batch_rows.clamp(BUILT_ROWS.0, BUILT_ROWS.1);
    let mut rows = Rows::new(&trace.header, &meanings, &task.scan, trace.header.base_ns.or(lost_base).unwrap_or(0));
    rows.first_rank = trace.has_device_ranks().then(|| out.numbers_of(0).0);
    trace.for_each(task, |record| {
        if wanted[record.label as usize] {
            add_row(&mut rows, record, &meanings.list, &links);
        }
        if rows.len() == batch_rows { out.send(&rows.finish()?) } else { Ok(()) }
    })?;
    out.send(&rows.finish()?)
}

#[inline(always)]
fn add_row(rows: &mut Rows<'_>, record: &Record, meanings: &[Meaning], links: &Links) {
    let meaning = &meanings[record.label as usize];
    let mut kind = meaning.kind.unwrap_or_default();
    let is_comm = matches!(kind, Kind::Collective | Kind::P2p);
    let launch = match (meaning.clock, meaning.category) {
        (Clock::Host, _) => None,
        (_, Category::DeviceAnnotation) => links.call_of(record).map(|call| call.start),
        _ => links.launch_of(record),
    };
    if is_comm {
        // Some builds describe a collective only on the operator that issued it.
        let mut described = *record;
        let mut group = meaning.group;
        if let Some(call) = links.call_of(record).filter(|_| group.is_none()) {
            described.fill_from(call);
            group = meanings[call.label as usize].group;
        }
        kind = group.and_then(|group| group.kind).unwrap_or(kind);
        rows.describe_next(&described, group);
    } else if record.has_details() && (kind != Kind::Host || !meaning.is_call) {
        rows.describe_next(record, None);
    }
    let by_time = || links.step_at(launch.unwrap_or(record.start), is_comm && meaning.clock == Clock::Host);
    let step = meaning.step.or_else(by_time).or(record.get(Field::Step));
    rows.push(Row { label: record.label, kind, start: record.start, duration: record.duration, launch, step });
}

fn emit_members(trace: &Trace, task: &Task, out: &mut Emitter<'_>) -> Result<()> {
    let header = &trace.header;
    let mut members = EventBuilder::new();
    for group in header.groups.iter().filter(|_| admits(&task.scan, Kind::Member, None)) {
        let size = group.size.map(|size| size.to_string());
        let attrs = size.as_deref().map(|size| ("group_size", size));
        let mut event = Event::new(Kind::Member, group.description.as_deref().unwrap_or(&group.name));
        (event.rank, event.world_size, event.host) = (header.rank, header.world_size, header.host.as_deref());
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
