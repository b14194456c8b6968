//! One pass over the tables of activity.

use lagline_core::{Error, Notice, NoticeKind, Result};
use lagline_jobs::widen;

use super::Export;
use super::database::Column::{self, Integer, Text};
use super::database::{Database, Row};
use super::names::Namer;
use super::origin::Origin;
use super::ranks::Tally;
use super::record::{Activity, Record};
use crate::format::Task;

const BLOCK_WORDS: usize = 1 << 16;
const MAX_PROCESSES: usize = 4096;
/// The `eventType` of push/pop and of start/end ranges, and of the same when imported from text.
const RANGE_TYPES: [i64; 4] = [59, 60, 70, 71];

// The places of the columns that `columns` selects.
const START: usize = 0;
const END: usize = 1;
const OWNER: usize = 2;
const CORRELATION: usize = 3;
const DEVICE: usize = 4;
const STREAM: usize = 5;
const BYTES: usize = 6;
/// Two columns that say what it is, by the table.
const WHAT: usize = 7;
const TEXT: usize = 9;

fn table(activity: Activity) -> &'static str {
    match activity {
        Activity::Kernel => "CUPTI_ACTIVITY_KIND_KERNEL",
        Activity::Graph => "CUPTI_ACTIVITY_KIND_GRAPH_TRACE",
        Activity::Copy => "CUPTI_ACTIVITY_KIND_MEMCPY",
        Activity::Fill => "CUPTI_ACTIVITY_KIND_MEMSET",
        Activity::Call => "CUPTI_ACTIVITY_KIND_RUNTIME",
        Activity::Range => "NVTX_EVENTS",
    }
}

fn columns(activity: Activity) -> Vec<Column> {
    let what = match activity {
        Activity::Kernel => ["demangledName", "shortName"],
        Activity::Graph => ["graphId", ""],
        Activity::Copy | Activity::Fill => ["copyKind", ""],
        Activity::Call => ["nameId", ""],
        Activity::Range => ["textId", "eventType"],
    };
    let owner = if activity.is_on_device() { "globalPid" } else { "globalTid" };
    let integers = ["start", "end", owner, "correlationId", "deviceId", "streamId", "bytes"].into_iter().chain(what);
    integers.map(Integer).chain([Text("text")]).collect()
}

/// The export, and its first and last moment if it has any event.
pub(super) fn load(database: &Database<'_>, task: &Task) -> Result<(Export, Option<(i64, i64)>)> {
    let report = |kind, reason: &str, table, count| {
        task.context.report(Notice::new(kind, reason).in_file(database.path).at(table).times(count));
    };
    // An export that was trimmed of the kernels' processes is taken as one process.
    let has_pids = database.columns(table(Activity::Kernel)).is_none_or(|columns| columns.contains("globalpid"));
    let (mut namer, mut tally, mut time) = (Namer::new(database), Tally::default(), None::<(i64, i64)>);
    let (mut blocks, mut words) = (Vec::new(), Vec::new());
    for activity in Activity::ALL {
        let (mut kept, mut open, mut untimed) = (0, 0, 0);
        database.scan(table(activity), &columns(activity), |row| {
            let event_type = row.integer(WHAT + 1).filter(|_| activity == Activity::Range);
            match (row.integer(START), row.integer(END)) {
                _ if event_type.is_some_and(|event_type| !RANGE_TYPES.contains(&event_type)) => {}
                (Some(_), None) if activity == Activity::Range => open += 1,
                (Some(start), Some(end)) if end.checked_sub(start).is_some_and(|duration| duration >= 0) => {
                    let mut record = record(row, activity, name(row, activity, &mut namer)?, (start, end));
                    record.pid *= i64::from(has_pids);
                    tally.add(&record);
                    record.write(&mut words);
                    widen(&mut time, Some((start, end)));
                    kept += 1;
                }
                _ => untimed += 1,
            }
            if tally.len() > MAX_PROCESSES {
                let cause = format!("is over the limit of {MAX_PROCESSES} pairs of process and device");
                return Err(Error::input(database.path, cause));
            }
            if words.len() >= BLOCK_WORDS {
                task.check_running()?;
                blocks.push(task.spill.put(&words)?);
                words.clear();
            }
            Ok(())
        })?;
        report(NoticeKind::Dropped, "a range that was still open when the capture ended", table(activity), open);
        report(NoticeKind::Dropped, "an event with no usable time, or a negative duration", table(activity), untimed);
        if activity == Activity::Graph {
            let reason = "a CUDA graph counts as one kernel; record with `--cuda-graph-trace=node` to see inside it";
            report(NoticeKind::Repaired, reason, table(activity), kept);
        }
    }
    blocks.push(task.spill.put(&words)?);
    Ok((Export { origin: Origin::read(database)?, names: namer.finish(task)?, ranks: tally.finish(), blocks }, time))
}

fn record(row: &Row<'_>, activity: Activity, name: u32, (start, end): (i64, i64)) -> Record {
    // A global id holds the process in bits 24 to 47, and the thread below them.
    let part = |shift: u32| row.integer(OWNER).map(|id| id >> shift & 0xff_ffff);
    Record {
        activity,
        name,
        pid: part(24).unwrap_or(0),
        start,
        end,
        device: row.integer(DEVICE).filter(|device| *device >= 0),
        stream: if activity.is_on_device() { row.integer(STREAM) } else { part(0) },
        correlation: row.integer(CORRELATION).filter(|id| *id != 0),
        bytes: row.integer(BYTES).filter(|bytes| *bytes >= 0),
    }
}

fn name(row: &Row<'_>, activity: Activity, namer: &mut Namer<'_>) -> Result<u32> {
    let what = row.integer(WHAT);
    match activity {
        Activity::Kernel => namer.id(what.or(row.integer(WHAT + 1)), activity),
        Activity::Graph => namer.text(&what.map_or("CUDA graph".into(), |id| format!("CUDA graph {id}"))),
        Activity::Copy => namer.text(match what {
            Some(1 | 3 | 11) => "Memcpy HtoD",
            Some(2 | 4 | 12) => "Memcpy DtoH",
            Some(5..=8 | 13) => "Memcpy DtoD",
            Some(9) => "Memcpy HtoH",
            Some(10) => "Memcpy PtoP",
            _ => "Memcpy",
        }),
        Activity::Fill => namer.text("Memset"),
        Activity::Range if what.is_none() => Ok(namer.column(row, TEXT, activity)?.unwrap_or(0)),
        Activity::Call | Activity::Range => namer.id(what, activity),
    }
}
