//! Standard input and other pipes, as their bytes come.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use lagline_core::{Error, Notice, NoticeKind, Result};

use super::output::Output;
use super::stream::Stream;
use super::tail::CHUNK_BYTES;
use super::{fingerprint, whole};
use crate::format::{Input, STDIN};
use crate::formats;

const READ_BYTES: usize = 64 << 10;
const QUEUED_READS: usize = 512;
/// The system's buffer of a pipe has up to 1 MiB, and one more read waits for room in the queue.
const UNQUEUED_READS: usize = (1 << 20) / READ_BYTES + 1;
/// A writer that pauses for this long has nothing more for now.
const LULL: Duration = Duration::from_millis(20);

pub(super) fn is_pipe(path: &Path) -> bool {
    path == Path::new("-") || path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

pub(super) struct Pipe {
    path: PathBuf,
    reads: Receiver<io::Result<Vec<u8>>>,
    stream: Stream,
    /// All that has come, for as long as it may have to be read whole.
    spool: Option<Arc<File>>,
    has_begun: bool,
    has_ended: bool,
}

impl Pipe {
    pub(super) fn open(path: &Path, out: &Output<'_>) -> Result<Self> {
        let (sender, reads) = mpsc::sync_channel(QUEUED_READS);
        let (named, is_stdin) = (path.to_owned(), path == Path::new("-"));
        // Opening and reading block, and cannot be interrupted. The thread ends with the pipe, or at its next read.
        let forward = move || {
            let outcome = match is_stdin {
                true => forward(io::stdin(), &sender),
                false => File::open(named).and_then(|file| forward(file, &sender)),
            };
            let _ = outcome.map_err(|error| sender.send(Err(error)));
        };
        std::thread::Builder::new().name("lagline-pipe".into()).spawn(forward).map_err(Error::other)?;
        let path = if is_stdin { Path::new(STDIN) } else { path };
        let spool = Some(Arc::new(tempfile::tempfile().map_err(spool_error)?));
        Ok(Self {
            path: path.into(),
            reads,
            stream: Stream::new(path, out)?,
            spool,
            has_begun: false,
            has_ended: false,
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// If it `is_draining`, it takes all that has been written, however long that takes.
    pub(super) fn poll(&mut self, is_draining: bool, out: &mut Output<'_>) -> Result<()> {
        if self.has_ended {
            return Ok(());
        }
        let began = Instant::now();
        // What comes at once may be a file that the store holds, and that shows only at its end.
        let may_be_stored = !self.has_begun && !out.history.stored.stored.is_empty();
        let (lull, limit) =
            if may_be_stored { (LULL * 10, Duration::from_secs(60)) } else { (LULL, out.intervals.poll) };
        loop {
            out.task.check_running()?;
            let bytes = if is_draining { self.receive_written()? } else { self.receive(lull, out.intervals.poll)? };
            self.has_begun |= !bytes.is_empty();
            self.spool.as_deref().map_or(Ok(()), |mut spool| spool.write_all(&bytes)).map_err(spool_error)?;
            if !may_be_stored {
                self.push(&bytes, out)?;
            }
            if is_draining || bytes.is_empty() || began.elapsed() >= limit {
                break;
            }
        }
        if may_be_stored && self.has_begun {
            self.push_spool(out)?;
        }
        if !self.has_ended {
            return self.stream.pause(out);
        }
        if self.stream.is_whole() {
            return whole::read(vec![self.spooled()?], out);
        }
        self.stream.end_file(out)?;
        // A header with no rows, or a text with no timings: the message is the same as without following.
        match self.spool.is_some() && !out.has_usable && out.first_failure.is_none() {
            true => whole::read(vec![self.spooled()?], out),
            false => {
                out.first_failure.get_or_insert_with(|| Error::input(&self.path, formats::unknown(&out.task.options)));
                Ok(())
            }
        }
    }

    /// Following ends before the pipe does.
    pub(super) fn stop(&mut self, out: &mut Output<'_>) -> Result<()> {
        if self.has_ended {
            return Ok(());
        }
        if self.stream.is_whole() {
            out.task.context.report(Notice::new(NoticeKind::Dropped, whole::INCOMPLETE).in_file(&self.path));
        }
        self.stream.stop(out)
    }

    /// All that has been written by now, and little more even if the writer never pauses.
    fn receive_written(&mut self) -> Result<Vec<u8>> {
        let mut reads = Vec::from_iter(self.reads.try_iter().take(QUEUED_READS));
        for _ in 0..UNQUEUED_READS {
            match self.reads.recv_timeout(LULL * 10) {
                Ok(read) => reads.push(read),
                Err(error) => {
                    self.has_ended = error == RecvTimeoutError::Disconnected;
                    break;
                }
            }
        }
        let reads: io::Result<Vec<_>> = reads.into_iter().collect();
        Ok(reads.map_err(|error| Error::io(&self.path, error))?.concat())
    }

    /// What comes until the writer pauses for `lull`, within `limit`.
    fn receive(&mut self, lull: Duration, limit: Duration) -> Result<Vec<u8>> {
        let (mut bytes, began) = (Vec::new(), Instant::now());
        while bytes.is_empty() || (bytes.len() < CHUNK_BYTES && began.elapsed() < limit) {
            match self.reads.recv_timeout(lull) {
                Ok(read) => bytes.extend(read.map_err(|error| Error::io(&self.path, error))?),
                Err(error) => {
                    self.has_ended = error == RecvTimeoutError::Disconnected;
                    break;
                }
            }
        }
        Ok(bytes)
    }

    fn push(&mut self, bytes: &[u8], out: &mut Output<'_>) -> Result<()> {
        if !bytes.is_empty() && !self.stream.is_whole() {
            self.stream.push(bytes, out)?;
            self.spool.take_if(|_| self.stream.is_decided() && !self.stream.is_whole());
        }
        Ok(())
    }

    fn push_spool(&mut self, out: &mut Output<'_>) -> Result<()> {
        let input = self.spooled()?;
        if let Some(spool) = self.spool.as_ref().filter(|_| input.is_compressed()) {
            return self.push(&fingerprint::head(spool).map_err(spool_error)?, out);
        }
        let stored = out.history.stored_start(&input, out.task)?;
        if let Some(stored) = stored.filter(|stored| self.has_ended || whole::has_line_end_from(&input, stored.offset))
        {
            let is_unchanged = stored.offset == input.size();
            self.stream.resume(stored, is_unchanged, out);
        }
        let (mut content, mut buffer) = (input.content()?, vec![0; CHUNK_BYTES]);
        while let count @ 1.. = content.read(&mut buffer).map_err(spool_error)? {
            self.push(&buffer[..count], out)?;
        }
        Ok(())
    }

    fn spooled(&self) -> Result<Input> {
        Input::new(&self.path, self.spool.clone()).map_err(spool_error)
    }
}

fn forward(mut pipe: impl Read, sender: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    loop {
        match pipe.read(&mut buffer) {
            Ok(count) if count == 0 || sender.send(Ok(buffer[..count].into())).is_err() => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}

fn spool_error(error: io::Error) -> Error {
    Error::io(std::env::temp_dir(), error)
}
