//! Files that cannot be read line by line. They are read as without following, once they have stopped changing.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use lagline_core::{Error, Message, Notice, NoticeKind, Result, decode};
use lagline_store as store;
use lagline_store::InputInfo;

use super::framing::Units;
use super::listing::Stat;
use super::output::Output;
use super::{Intervals, fingerprint, tail};
use crate::files::discover::{Found, InputFile, notice_of};
use crate::files::driver;
use crate::files::identity::Resume;
use crate::files::outlet::Outlet;
use crate::format::{Input, bytes_at};

pub(super) const COPY: &str = "a copy of a file that is followed";
pub(super) const INCOMPLETE: &str = "it was not complete when following stopped";
/// A file that is plainly cut gets this many times as long to go on.
const CUT_WAIT_FACTOR: u32 = 30;

/// Whether a file that has been `unchanged` for this long is to be read.
pub(super) fn has_settled(path: &Path, stat: &Stat, unchanged: Duration, intervals: Intervals) -> bool {
    let wait = intervals.settled * CUT_WAIT_FACTOR;
    // Another machine's clock is trusted only beyond a margin.
    let is_old = stat.age() >= wait.max(Duration::from_secs(60));
    is_old || unchanged >= wait || (unchanged >= intervals.settled && !is_cut(path))
}

/// Whether a file is JSON that lacks its end, or is compressed and lacks the end of its compression.
fn is_cut(path: &Path) -> bool {
    let check = || -> Option<bool> {
        let (input, (file, stat)) = (Input::open(path).ok()?, tail::open(path).ok()?);
        if input.is_compressed() {
            return Some(std::io::copy(&mut input.content().ok()?, &mut std::io::sink()).is_err());
        }
        let end = bytes_at(&file, stat.size.saturating_sub(64), 64).ok()?;
        let last = end.iter().rfind(|byte| **byte > b' ')?;
        let is_json = decode::lossy(&fingerprint::head(&file).ok()?).trim_start().starts_with(['{', '[']);
        Some(is_json && !matches!(last, b'}' | b']'))
    };
    check().unwrap_or(false)
}

/// Whether a line of a text ends at `offset` or after it.
pub(super) fn has_line_end_from(input: &Input, offset: u64) -> bool {
    let check = || -> Option<bool> {
        let (units, mut file) = (Units::of(&input.head().ok()?).0, input.file().ok()?);
        let start = offset.saturating_sub(1) / units.width() as u64 * units.width() as u64;
        std::io::Seek::seek(&mut file, std::io::SeekFrom::Start(start)).ok()?;
        let mut rest = Vec::new();
        file.take(input.size().saturating_sub(start).min(32 << 20)).read_to_end(&mut rest).ok()?;
        Some(units.line_ends(&rest, false).next().is_some())
    };
    check().unwrap_or(false)
}

pub(super) fn read_files(paths: &[&Path], out: &mut Output<'_>) -> Result<()> {
    let mut inputs = Vec::new();
    for path in paths {
        match Input::open(path) {
            Ok(input) => inputs.push(input),
            Err(error) => out.fail(path, error)?,
        }
    }
    read(inputs, out)
}

/// Reads files together, so that they find their jobs as they would without following.
pub(super) fn read(inputs: Vec<Input>, out: &mut Output<'_>) -> Result<()> {
    let mut found = Found::default();
    for input in inputs {
        let path = input.path().to_owned();
        if is_copy(&input, out) {
            continue;
        }
        match InputFile::sniff(input, &out.task.options, false) {
            Ok(Ok(file)) => found.files.push(file),
            Ok(Err(error)) => {
                out.task.context.report(notice_of(NoticeKind::Skipped, &path, &error));
                out.first_failure.get_or_insert(error);
            }
            Err(error) => out.fail(&path, error)?,
        }
    }
    if found.files.is_empty() {
        return Ok(());
    }

    let (records, received) = mpsc::channel();
    let is_open = Arc::new(AtomicBool::new(false));
    let (outlet, has_store, has_rows) = (out.outlet.clone(), out.has_store, is_open.clone());
    let put = Arc::new(move |message| match message {
        Message::Batch(_) => {
            if !has_rows.swap(true, Relaxed) && has_store {
                outlet.send(Message::Checkpoint(store::opening(None).into_checkpoint()))?;
            }
            outlet.send(message)
        }
        Message::Checkpoint(record) => {
            has_rows.store(false, Relaxed);
            records.send(InputInfo::from(&record)).map_err(Error::other)?;
            if has_store { outlet.send(Message::Checkpoint(record)) } else { Ok(()) }
        }
        // No rank and no job is complete while more files can come.
        _ => Ok(()),
    });
    let outcome = driver::run(found, Some(&out.history.known()), out.task, &Outlet { put, ..out.outlet.clone() });
    for record in received.try_iter() {
        let notice = Notice::new(NoticeKind::Repaired, "it grew after it had been read, and was read again as a whole");
        let notice = notice.in_file(&record.name);
        out.wake();
        if out.history.add_whole(record) {
            out.task.context.report(notice);
        }
    }
    out.task.check_running()?;
    match outcome {
        Err(error) if is_open.load(Relaxed) => return Err(error),
        // It has been reported.
        Err(error) => drop(out.first_failure.get_or_insert(error)),
        Ok(()) => out.has_usable = true,
    }
    Ok(())
}

/// Whether `input` is what rotation has compressed of a followed file. If so, that is reported.
fn is_copy(input: &Input, out: &Output<'_>) -> bool {
    if !input.is_compressed() || out.history.followed.is_empty() {
        return false;
    }
    let followed = Resume::new(&out.history.followed, true);
    let notice = match followed.identify(input, out.task) {
        Ok(record) if followed.find(&record.hash).is_some() => Notice::new(NoticeKind::Skipped, COPY),
        Ok(record) if record.replaces.is_some() => {
            Notice::new(NoticeKind::Dropped, "the end of a followed file, which was compressed before it could be read")
        }
        _ => return false,
    };
    out.task.context.report(notice.in_file(input.path()));
    true
}
