//! One log or table, from its bytes to its rows. It outlasts the rotation of its file.

mod account;

use std::path::{Path, PathBuf};
use std::time::Instant;

use lagline_core::{Error, Notice, NoticeKind, Result};
use lagline_store::InputInfo;

use self::account::Account;
use super::digest::Digest;
use super::framing::Units;
use super::log::Log;
use super::mode::Mode;
use super::output::Output;
use super::rows::{Metrics, Rows};
use crate::format::HEAD_BYTES;

const MAX_LINE_BYTES: usize = 16 << 20;

pub(super) struct Stream {
    path: PathBuf,
    /// It gets all text that is not known to be a table, as a log's first event can come very late.
    log: Log,
    rows: Option<Rows>,
    account: Account,
    file: Progress,
}

/// How far the current file has been read.
#[derive(Default)]
struct Progress {
    /// All its bytes, while its format is open, and the digest of what came before them.
    head: Vec<u8>,
    before_head: Digest,
    is_decided: bool,
    is_whole: bool,
    has_failed: bool,
    units: Units,
    digest: Digest,
    /// The line that is not whole yet, and whether its start has been dropped.
    pending: Vec<u8>,
    is_overlong: bool,
    /// When the last line came, until the events held back have been emitted.
    unflushed: Option<Instant>,
}

impl Stream {
    pub(super) fn new(path: &Path, out: &Output<'_>) -> Result<Self> {
        let log = Log::new(path, out.task)?;
        Ok(Self { path: path.into(), log, rows: None, account: Account::default(), file: Progress::default() })
    }

    /// Says that the file starts with a `stored` input, and whether it is no more than that.
    pub(super) fn resume(&mut self, stored: InputInfo, is_unchanged: bool, out: &mut Output<'_>) {
        self.account.resume(stored, is_unchanged, out);
    }

    /// Whether the file has turned out to have a format that cannot be read line by line.
    pub(super) fn is_whole(&self) -> bool {
        self.file.is_whole
    }

    pub(super) fn is_decided(&self) -> bool {
        self.file.is_decided
    }

    pub(super) fn has_rows(&self) -> bool {
        self.account.has_rows()
    }

    /// Takes the file's next bytes.
    pub(super) fn push(&mut self, mut bytes: &[u8], out: &mut Output<'_>) -> Result<()> {
        let file = &mut self.file;
        if !file.is_decided && file.head.is_empty() {
            // A writer that does not append leaves a hole when its file is truncated.
            let zeros = bytes.iter().take_while(|byte| **byte == 0).count();
            if zeros > 1 || file.digest.length > 0 {
                file.digest.add(&bytes[..zeros]);
                (file.before_head, bytes) = (file.digest.clone(), &bytes[zeros..]);
            }
        }
        file.pending.extend_from_slice(bytes);
        if !file.is_decided {
            file.head.extend_from_slice(bytes);
            if file.head.len() < Units::HEAD_BYTES {
                return Ok(());
            }
            self.decide(out);
        }
        if self.file.is_whole {
            return Ok(());
        }
        let is_csv = self.rows.as_ref().is_some_and(|rows| rows.is_csv) && !self.file.is_overlong;
        // A long line is not searched again with each new piece.
        let new = &self.file.pending[self.file.pending.len().saturating_sub(bytes.len() + Units::HEAD_BYTES)..];
        if memchr::memchr2(b'\n', b'\r', new).is_some() {
            self.take(self.file.units.whole_lines(&self.file.pending, is_csv), out)?;
        }
        if self.file.pending.len() > MAX_LINE_BYTES {
            let kind = if self.has_rows() { NoticeKind::Dropped } else { NoticeKind::Skipped };
            let notice = Notice::new(kind, format!("a line that is longer than {} MiB", MAX_LINE_BYTES >> 20));
            if !self.file.is_overlong {
                out.task
                    .context
                    .report(notice.in_file(&self.path).at(format_args!("byte {}", self.file.digest.length)));
            }
            self.file.digest.add(&self.file.pending[..MAX_LINE_BYTES]);
            (self.file.pending, self.file.is_overlong) = (self.file.pending.split_off(MAX_LINE_BYTES), true);
        }
        Ok(())
    }

    /// All there is for now has been pushed.
    pub(super) fn pause(&mut self, out: &mut Output<'_>) -> Result<()> {
        let Some(since) = self.file.unflushed else { return Ok(()) };
        // Steps that wait for a coarse clock come only with later lines or at the end, so no record is whole before.
        let metrics = self.rows.as_ref().and_then(|rows| rows.metrics.as_ref());
        if metrics.is_some_and(Metrics::pools_steps) || self.log.pools_steps() {
            return match self.account.is_muted() {
                true => self.release(out),
                false => self.account.close(&self.path, &self.file.digest, true, out),
            };
        }
        let holds_events = self.rows.as_ref().is_none_or(|rows| rows.metrics.is_some())
            && since.elapsed() < out.intervals.quiet
            && self.account.can_stop_short(self.file.digest.length);
        if !holds_events {
            self.flush(out)?;
        }
        self.account.close(&self.path, &self.file.digest, holds_events, out)
    }

    /// Following ends. A line without its end stays unread, since its last number may be cut.
    pub(super) fn stop(&mut self, out: &mut Output<'_>) -> Result<()> {
        if self.file.is_whole {
            return Ok(());
        }
        self.release(out)?;
        if self.has_rows() && self.file.units.ascii(&self.file.pending).any(|unit| unit > b' ') {
            let notice = Notice::new(NoticeKind::Dropped, "the last line, which had no end when following stopped");
            out.task.context.report(notice.in_file(&self.path).at(format_args!("byte {}", self.file.digest.length)));
        }
        Ok(())
    }

    /// Passes on all that was held back in case later lines change it.
    fn release(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.log.is_ending = true;
        self.file.unflushed = Some(Instant::now());
        self.flush(out)?;
        self.log.is_ending = false;
        self.account.close(&self.path, &self.file.digest, false, out)
    }

    /// The file has ended, so its last line is whole as it is. The next bytes are those of its successor.
    pub(super) fn end_file(&mut self, out: &mut Output<'_>) -> Result<()> {
        if !self.file.is_whole {
            self.take(self.file.pending.len(), out)?;
            self.release(out)?;
        }
        self.account.rotate(self.rows.is_some());
        self.rows.iter_mut().for_each(Rows::rotate);
        (self.file, self.log.lines) = (Progress::default(), 0);
        Ok(())
    }

    fn decide(&mut self, out: &Output<'_>) {
        let file = &mut self.file;
        let head = &file.head[..file.head.len().min(HEAD_BYTES as usize)];
        file.units = Units::of(head).0;
        file.is_decided = head.len() == HEAD_BYTES as usize;
        match Mode::of(&self.path, head, &out.task.options) {
            Mode::Unknown => {}
            Mode::Whole => (file.is_decided, file.is_whole) = (true, true),
            Mode::Rows(rows) => {
                // The lines that were taken for a log's are read again.
                (file.pending, file.digest) = (std::mem::take(&mut file.head), file.before_head.clone());
                (self.rows, file.is_decided) = (Some(*rows), true);
            }
        }
    }

    /// Reads the first `length` pending bytes.
    fn take(&mut self, length: usize, out: &mut Output<'_>) -> Result<()> {
        let file = &mut self.file;
        if length == 0 {
            return Ok(());
        }
        let rest = file.pending.split_off(length);
        let taken = std::mem::replace(&mut file.pending, rest);
        file.digest.add(&taken);
        file.unflushed = Some(Instant::now());
        let first_end = || file.units.line_ends(&taken, false).next().unwrap_or(length);
        let lines = &taken[if file.is_overlong { first_end() } else { 0 }..];
        file.is_overlong = false;

        let mut parts = Vec::new();
        match &mut self.rows {
            Some(rows) => {
                let task = out.task;
                let mut settle = |capture, run| {
                    let place = self.account.place(capture, run, out);
                    out.history.captures[place].clone()
                };
                let failure = rows.read(&self.path, lines, task, &mut settle, &mut parts);
                out.first_failure = out.first_failure.take().or(failure);
            }
            None if file.has_failed => {}
            None => {
                let outcome = self.log.read(lines, file.units, &file.head, out.task, &mut parts);
                self.check(outcome, out)?;
            }
        }
        self.account.send(parts, out)?;
        self.file.is_decided |= self.account.has_rows();
        if self.file.is_decided {
            self.file.head = Vec::new();
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Output<'_>) -> Result<()> {
        if self.file.unflushed.take().is_none() || self.file.has_failed {
            return Ok(());
        }
        let mut parts = Vec::new();
        let outcome = match self.rows.as_mut().map(|rows| &mut rows.metrics) {
            Some(Some(metrics)) => metrics.flush(self.log.is_ending, out.task, &mut parts),
            Some(None) => return Ok(()),
            None => self.log.flush(&self.file.head, out.task, &mut parts),
        };
        self.check(outcome, out)?;
        self.file.is_decided |= !parts.is_empty();
        self.account.send(parts, out)
    }

    /// A log that is past one of its reader's limits is read no further.
    fn check(&mut self, outcome: Result<(), Error>, out: &mut Output<'_>) -> Result<()> {
        self.file.has_failed = outcome.is_err();
        outcome.or_else(|error| out.fail(&self.path, error))
    }
}
