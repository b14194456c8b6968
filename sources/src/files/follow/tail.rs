//! Reads what is appended to one file, and reads it to its end when it is rotated.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use lagline_core::{Error, Notice, NoticeKind, Result};

use super::fingerprint::Fingerprint;
use super::listing::{Listing, Stat};
use super::output::Output;
use super::stream::Stream;
use crate::format::{Input, bytes_at};

pub(super) const CHUNK_BYTES: usize = 1 << 20;
/// A file that has not been written for this long is not worth a descriptor.
const STALE: Duration = Duration::from_secs(3600);

pub(super) struct Tail {
    pub(super) stream: Stream,
    pub(super) fingerprint: Fingerprint,
    /// Kept open, so that its last lines can be read even if it is deleted or moved away.
    file: Option<File>,
    /// How it was when it was last read, if that got to its end.
    seen: Option<Stat>,
    has_read_moved: bool,
    grown: Instant,
}

impl Tail {
    /// Reads the first `stat.size` bytes of `file`.
    pub(super) fn start(path: &Path, file: File, stat: Stat, stream: Stream, out: &mut Output<'_>) -> Result<Self> {
        let fingerprint = Fingerprint::new(path, stat.id);
        let mut tail =
            Self { stream, fingerprint, file: None, seen: None, has_read_moved: false, grown: Instant::now() };
        tail.read(file, stat, out)?;
        tail.stream.pause(out)?;
        Ok(tail)
    }

    /// Closes the file unless it is worth one of the `spare` descriptors.
    pub(super) fn close_if_idle(&mut self, spare: &mut usize) {
        self.file.take_if(|_| *spare == 0 || self.seen.is_some_and(|seen| seen.age() > STALE));
        *spare -= usize::from(self.file.is_some());
    }

    /// Reads what is new. Returns whether the file has ended, so that any file at its path is another.
    pub(super) fn poll(&mut self, listing: &Listing, out: &mut Output<'_>) -> Result<bool> {
        let listed = listing.files.get(&self.fingerprint.path).copied();
        let has_ended = (listed.is_none() || listed != self.seen) && self.catch_up(listed, listing, out)?;
        match has_ended {
            true => self.stream.end_file(out)?,
            false => self.stream.pause(out)?,
        }
        Ok(has_ended)
    }

    fn catch_up(&mut self, listed: Option<Stat>, listing: &Listing, out: &mut Output<'_>) -> Result<bool> {
        let has_left = listed.is_none_or(|listed| listed.id != self.fingerprint.id);
        let is_alive = has_left && self.read_moved(listing, out)?;
        if has_left && listed.is_none_or(|listed| listed.size == 0) {
            // Its writer goes on with it until it opens the new one.
            if is_alive || self.grown.elapsed() < out.intervals.settled {
                return Ok(false);
            }
        } else {
            let (file, stat) = match open(&self.fingerprint.path) {
                Ok(opened) if listed.is_some_and(|listed| listed.id == opened.1.id) => opened,
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                    return out.fail(&self.fingerprint.path, Error::io(&self.fingerprint.path, error)).map(|()| false);
                }
                // It is being rotated just now.
                _ => return Ok(false),
            };
            // A file that is replaced by a longer copy of itself, as by rsync, goes on.
            if self.fingerprint.is_in(&file) {
                (self.fingerprint.id, self.has_read_moved) = (stat.id, false);
                return self.read(file, stat, out).map(|()| false);
            }
        }
        if !is_alive && !self.read_copy(out)? {
            self.report_loss(out);
        }
        Ok(true)
    }

    /// The file is gone, and has left no copy. If it was deleted while it was open, it has been read to its end.
    fn report_loss(&self, out: &Output<'_>) {
        let notice = match self.seen {
            None => Notice::new(NoticeKind::Dropped, "the rest of the file, which was truncated while it was read"),
            Some(seen) if self.stream.has_rows() && !self.has_read_moved && seen.age() < STALE => Notice::new(
                NoticeKind::Repaired,
                "it was truncated or deleted with no copy; its last lines may be lost",
            ),
            Some(_) => return,
        };
        out.task.context.report(notice.in_file(&self.fingerprint.path));
    }

    /// Reads on in the file, which has left its path. Returns whether it still has another.
    fn read_moved(&mut self, listing: &Listing, out: &mut Output<'_>) -> Result<bool> {
        let reopen = || File::open(listing.by_id.get(&self.fingerprint.id?)?).ok();
        let file = self.file.take().or_else(reopen).filter(|file| self.fingerprint.is_in(file));
        let Some((stat, file)) = file.and_then(|file| Some((Stat::of(&file.metadata().ok()?), file))) else {
            return Ok(false);
        };
        self.read(file, stat, out)?;
        self.has_read_moved = true;
        Ok(!stat.is_deleted)
    }

    /// Reads the lines that came just before a rotation from the copy that it left beside the file.
    /// Returns whether there is one.
    fn read_copy(&mut self, out: &mut Output<'_>) -> Result<bool> {
        // Before its first event, a log can be just like another.
        if !self.stream.has_rows() {
            return Ok(false);
        }
        let folder =
            self.fingerprint.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let beside = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let related = beside.filter(|path| self.fingerprint.is_related(path) && path.is_file());
        let mut copies: Vec<Input> = related.filter_map(|path| Input::open(&path).ok()).collect();
        // A compressed copy may not be complete yet.
        copies.sort_by_key(Input::is_compressed);
        copies.retain(|copy| copy.path().file_name() != self.fingerprint.path.file_name());
        for copy in copies {
            if copy.is_compressed() {
                let Ok(mut content) = copy.content() else { continue };
                if self.fingerprint.is_start_of(&mut content) {
                    let mut buffer = vec![0; CHUNK_BYTES];
                    while let Ok(count @ 1..) = content.read(&mut buffer) {
                        self.push(&buffer[..count], out)?;
                    }
                    return Ok(true);
                }
            } else if let Some((file, stat)) = open(copy.path()).ok().filter(|(file, _)| self.fingerprint.is_in(file)) {
                return self.read(file, stat, out).map(|()| true);
            }
        }
        Ok(false)
    }

    fn read(&mut self, file: File, stat: Stat, out: &mut Output<'_>) -> Result<()> {
        self.seen = None;
        while self.fingerprint.offset < stat.size && !self.stream.is_whole() {
            let length = (stat.size - self.fingerprint.offset).min(CHUNK_BYTES as u64) as usize;
            match bytes_at(&file, self.fingerprint.offset, length) {
                // If it was truncated and written again meanwhile, these bytes are its successor's.
                Ok(bytes) if bytes.is_empty() || !self.fingerprint.is_in(&file) => return Ok(()),
                Ok(bytes) => self.push(&bytes, out)?,
                Err(error) => return out.fail(&self.fingerprint.path, Error::io(&self.fingerprint.path, error)),
            }
        }
        (self.file, self.seen) = (Some(file), Some(stat));
        Ok(())
    }

    fn push(&mut self, bytes: &[u8], out: &mut Output<'_>) -> Result<()> {
        out.task.check_running()?;
        self.fingerprint.add(bytes);
        self.grown = Instant::now();
        self.stream.push(bytes, out)
    }
}

pub(super) fn open(path: &Path) -> std::io::Result<(File, Stat)> {
    let file = File::open(path)?;
    let stat = Stat::of(&file.metadata()?);
    Ok((file, stat))
}
