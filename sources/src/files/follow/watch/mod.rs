//! What is being done with each file under the paths.

mod admit;
mod beginnings;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lagline_core::{Notice, NoticeKind, Result};

use super::fingerprint::Fingerprint;
use super::listing::{Listing, Stat};
use super::output::Output;
use super::stream::Stream;
use super::tail::Tail;
use super::whole;
use crate::files::dedup::EARLIER_VERSION;

const MAX_OPEN_FILES: usize = 64;
/// How many rotated files are remembered, so that their copies are not read.
const MAX_ENDED: usize = 10_000;
/// How long a log whose file is gone waits for the next.
const ROTATION_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Watcher {
    paths: Vec<PathBuf>,
    listing: Option<Listing>,
    tails: BTreeMap<PathBuf, Tail>,
    others: BTreeMap<PathBuf, Other>,
    ended: VecDeque<Fingerprint>,
}

/// A path that is not being read line by line.
struct Other {
    stat: Option<Stat>,
    changed: Instant,
    /// Whether there is nothing to do until it changes.
    is_done: bool,
    is_whole: bool,
    /// Since when it has looked like a copy that is not complete.
    suspected: Option<Instant>,
    /// The log that was at this path, and goes on with the next file there.
    stream: Option<Box<Stream>>,
}

impl Other {
    fn new(stream: Option<Box<Stream>>, is_whole: bool) -> Self {
        Self { stat: None, changed: Instant::now(), is_done: false, is_whole, suspected: None, stream }
    }
}

impl Watcher {
    pub(super) fn new(paths: Vec<PathBuf>) -> Self {
        Self { paths, listing: None, tails: BTreeMap::new(), others: BTreeMap::new(), ended: VecDeque::new() }
    }

    /// Reads all that is new, and returns how long it took to list the files.
    pub(super) fn poll(&mut self, out: &mut Output<'_>) -> Result<Duration> {
        let began = Instant::now();
        let listing = Listing::new(&self.paths, self.listing.as_ref(), &out.task.context);
        let (listing_time, mut spare) = (began.elapsed(), MAX_OPEN_FILES);
        for (path, mut tail) in std::mem::take(&mut self.tails) {
            let had_rows = tail.stream.has_rows();
            if !tail.poll(&listing, out)? {
                self.keep(path, tail, &mut spare);
                continue;
            }
            self.others.insert(path, Other::new(Some(Box::new(tail.stream)), false));
            self.ended.extend(had_rows.then_some(tail.fingerprint));
            self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED));
        }

        let (mut settled, beginnings) = (Vec::new(), beginnings::find(&self.new_files(&listing), &listing));
        for (path, stat) in &listing.files {
            if self.tails.contains_key(path) {
                continue;
            }
            let mut other = self.others.remove(path).unwrap_or_else(|| Other::new(None, false));
            if let Some(earlier) = other.stat.replace(*stat).filter(|earlier| earlier != stat) {
                other.is_whole &= earlier.id == stat.id && earlier.size <= stat.size;
                (other.changed, other.is_done) = (Instant::now(), false);
            }
            if beginnings.contains(path.as_path()) {
                // It is read whole if it comes to differ.
                out.task.context.report(Notice::new(NoticeKind::Skipped, EARLIER_VERSION).in_file(path));
                other.is_done = true;
            }
            if !other.is_done
                && !other.is_whole
                && stat.size > 0
                && let Some(tail) = self.admit(path, &mut other, out)?
            {
                self.keep(path.clone(), tail, &mut spare);
                continue;
            }
            if !other.is_done
                && other.is_whole
                && whole::has_settled(path, stat, other.changed.elapsed(), out.intervals)
            {
                other.is_done = true;
                settled.push(path.as_path());
            }
            self.others.insert(path.clone(), other);
        }
        whole::read_files(&settled, out)?;
        let may_return = |other: &Other| other.stream.is_some() && other.changed.elapsed() < ROTATION_TIMEOUT;
        self.others.retain(|path, other| listing.files.contains_key(path) || may_return(other));
        self.listing = Some(listing);
        Ok(listing_time)
    }

    /// The files that are about to be admitted, and continue no log.
    fn new_files<'a>(&self, listing: &'a Listing) -> HashSet<&'a Path> {
        let is_new = |path: &PathBuf, stat: &Stat| {
            let is_due = |it: &Other| it.stream.is_none() && !it.is_whole && !(it.is_done && it.stat == Some(*stat));
            stat.size > 0 && !self.tails.contains_key(path) && self.others.get(path).is_none_or(is_due)
        };
        listing.files.iter().filter(|(path, stat)| is_new(path, stat)).map(|(path, _)| path.as_path()).collect()
    }

    /// The files that have content, and are not read yet because they may not be complete.
    pub(super) fn waiting(&self) -> impl Iterator<Item = &PathBuf> {
        let files = self.listing.iter().flat_map(|listing| &listing.files).filter(|(_, stat)| stat.size > 0);
        files.map(|(path, _)| path).filter(|path| self.others.get(*path).is_some_and(|other| !other.is_done))
    }

    /// Following ends. Emits what was held back, and names what is left unread.
    pub(super) fn stop(&mut self, out: &mut Output<'_>) -> Result<()> {
        for path in self.waiting() {
            out.task.context.report(Notice::new(NoticeKind::Dropped, whole::INCOMPLETE).in_file(path));
        }
        self.tails.values_mut().try_for_each(|tail| tail.stream.stop(out))
    }

    fn keep(&mut self, path: PathBuf, mut tail: Tail, spare: &mut usize) {
        if tail.stream.is_whole() {
            self.others.insert(path, Other::new(None, true));
        } else {
            tail.close_if_idle(spare);
            self.tails.insert(path, tail);
        }
    }
}
