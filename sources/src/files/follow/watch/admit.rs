//! Whether a file that has appeared is to be followed: it may be a copy, or stored already.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use lagline_core::{Error, Notice, NoticeKind, Result};
use lagline_store::ALREADY_STORED;

use super::{Other, Watcher};
use crate::files::follow::fingerprint::{self, Fingerprint, Similarity};
use crate::files::follow::framing::is_binary;
use crate::files::follow::listing::Stat;
use crate::files::follow::output::Output;
use crate::files::follow::stream::Stream;
use crate::files::follow::tail::{self, Tail};
use crate::files::follow::whole;
use crate::format::Input;

impl Watcher {
    /// Begins to read a file. Returns `None` if it is skipped or has to wait.
    pub(super) fn admit(&self, path: &Path, other: &mut Other, out: &mut Output<'_>) -> Result<Option<Tail>> {
        other.is_done = true;
        if out.task.context.claim_input(path).is_err() {
            out.task.context.report(Notice::new(NoticeKind::Skipped, "the pipeline's own output").in_file(path));
            return Ok(None);
        }
        let (file, stat, head) =
            match tail::open(path).and_then(|(file, stat)| Ok((fingerprint::head(&file)?, file, stat))) {
                Ok((head, file, stat)) => (file, stat, head),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(error) => return out.fail(path, Error::io(path, error)).map(|()| None),
            };
        if is_binary(&head) && head.first() != Some(&0) {
            (other.is_done, other.is_whole) = (false, true);
            return Ok(None);
        }
        match self.similarity(path, &file, stat, &head) {
            (Similarity::Other, _) => {}
            (Similarity::Longer, true) => {
                let reason = "lines that were added to a rotated file after its successor had begun";
                out.task.context.report(Notice::new(NoticeKind::Dropped, reason).in_file(path));
                return Ok(None);
            }
            (Similarity::Same, _) => {
                out.task.context.report(Notice::new(NoticeKind::Skipped, whole::COPY).in_file(path));
                other.suspected = None;
                return Ok(None);
            }
            (similarity, _) => {
                let since = *other.suspected.get_or_insert_with(Instant::now);
                // A copy in progress keeps growing. An independent file pauses, or comes to differ.
                let since = if similarity == Similarity::Short { other.changed } else { since };
                if since.elapsed() < out.intervals.settled {
                    other.is_done = false;
                    return Ok(None);
                }
            }
        }
        let file = Arc::new(file);
        let input = Input::new(path, Some(file.clone())).map_err(|error| Error::io(path, error));
        let stored = match input.and_then(|input| Ok((out.history.stored_start(&input, out.task)?, input))) {
            // The store has a line that is still not whole, and a record of fewer bytes cannot replace it.
            Ok((Some(stored), input)) if !whole::has_line_end_from(&input, stored.offset) => {
                out.task.context.report(Notice::new(NoticeKind::Skipped, ALREADY_STORED).in_file(path));
                return Ok(None);
            }
            Ok((stored, input)) => stored.map(|stored| (stored, input.size())),
            Err(error) => return out.fail(path, error).map(|()| None),
        };
        let Some(file) = Arc::into_inner(file) else { return Ok(None) };
        let mut stream = other.stream.take().map_or_else(|| Stream::new(path, out), |stream| Ok(*stream))?;
        let mut stat = stat;
        if let Some((stored, size)) = stored {
            let is_unchanged = stored.offset == size;
            stream.resume(stored, is_unchanged, out);
            stat.size = size;
        }
        Tail::start(path, file, stat, stream, out).map(Some)
    }

    /// How much a file is like one that was read, and whether it is that very file, after its end.
    fn similarity(&self, path: &Path, file: &File, stat: Stat, head: &[u8]) -> (Similarity, bool) {
        let is_same_file = |fingerprint: &Fingerprint| fingerprint.id.is_some() && fingerprint.id == stat.id;
        if self.tails.values().any(|tail| is_same_file(&tail.fingerprint) && tail.fingerprint.is_in(file)) {
            return (Similarity::Same, false);
        }
        let live = self.tails.values().filter(|tail| tail.stream.has_rows()).map(|tail| (&tail.fingerprint, false));
        let ended = self
            .ended
            .iter()
            .filter(|fingerprint| fingerprint.path != path)
            .map(|fingerprint| (fingerprint, is_same_file(fingerprint)));
        let similar = live
            .chain(ended)
            .filter(|(fingerprint, is_it)| *is_it || fingerprint.offset == stat.size || fingerprint.is_related(path));
        similar
            .map(|(fingerprint, is_it)| (fingerprint.similarity(file, head, stat.size), is_it))
            .max()
            .unwrap_or((Similarity::Other, false))
    }
}
