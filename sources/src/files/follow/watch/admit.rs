//! Whether a file that has appeared is to be followed: it may be a copy, or stored already.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use lagline_core::{Error, Notice, NoticeKind, Result};
use lagline_store::ALREADY_STORED;

use super::{Other, Watch};
use crate::files::follow::framing::is_binary;
use crate::files::follow::listing::Stat;
use crate::files::follow::mark::{self, Likeness, Mark};
use crate::files::follow::output::Output;
use crate::files::follow::stream::Stream;
use crate::files::follow::tail::{self, Tail};
use crate::files::follow::whole;
use crate::files::format::Input;

impl Watch {
    /// Begins to read a file, unless that is not to be done, or not yet.
    pub(super) fn admit(&self, path: &Path, other: &mut Other, out: &mut Output<'_>) -> Result<Option<Tail>> {
        other.is_done = true;
        if out.task.context.claim_input(path).is_err() {
            out.task.context.report(Notice::new(NoticeKind::Skipped, "the pipeline's own output").in_file(path));
            return Ok(None);
        }
        let (file, stat, head) = match tail::open(path).and_then(|(file, stat)| Ok((mark::head(&file)?, file, stat))) {
            Ok((head, file, stat)) => (file, stat, head),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return out.fail(path, Error::io(path, error)).map(|()| None),
        };
        if is_binary(&head) && head.first() != Some(&0) {
            (other.is_done, other.is_whole) = (false, true);
            return Ok(None);
        }
        match self.likeness(path, &file, stat, &head) {
            (Likeness::Other, _) => {}
            (Likeness::Longer, true) => {
                let reason = "lines that were added to a rotated file after its successor had begun";
                out.task.context.report(Notice::new(NoticeKind::Dropped, reason).in_file(path));
                return Ok(None);
            }
            (Likeness::Same, _) => {
                out.task.context.report(Notice::new(NoticeKind::Skipped, whole::COPY).in_file(path));
                other.suspected = None;
                return Ok(None);
            }
            (likeness, _) => {
                let since = *other.suspected.get_or_insert_with(Instant::now);
                // A large copy takes long to make, but it never rests. A file of its own does, or shows a difference.
                let since = if likeness == Likeness::Short { other.changed } else { since };
                if since.elapsed() < out.pace.settled {
                    other.is_done = false;
                    return Ok(None);
                }
            }
        }
        let file = Arc::new(file);
        let input = Input::new(path, Some(file.clone())).map_err(|error| Error::io(path, error));
        let stored = match input.and_then(|input| Ok((out.ledger.stored_start(&input, out.task)?, input))) {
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
    fn likeness(&self, path: &Path, file: &File, stat: Stat, head: &[u8]) -> (Likeness, bool) {
        let is_same_file = |mark: &Mark| mark.id.is_some() && mark.id == stat.id;
        if self.tails.values().any(|tail| is_same_file(&tail.mark) && tail.mark.is_in(file)) {
            return (Likeness::Same, false);
        }
        let live = self.tails.values().filter(|tail| tail.stream.has_rows()).map(|tail| (&tail.mark, false));
        let ended = self.ended.iter().filter(|mark| mark.path != path).map(|mark| (mark, is_same_file(mark)));
        let suspects =
            live.chain(ended).filter(|(mark, is_it)| *is_it || mark.offset == stat.size || mark.is_related(path));
        suspects
            .map(|(mark, is_it)| (mark.likeness(file, head, stat.size), is_it))
            .max()
            .unwrap_or((Likeness::Other, false))
    }
}
