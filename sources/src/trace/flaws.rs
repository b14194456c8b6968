//! What can be wrong with a trace, and how it is reported.

use std::collections::BTreeMap;
use std::path::Path;

use lagline_core::{Error, Notice, NoticeKind, Result};

use super::summary::Summary;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flaw {
    // The limits come first.
    TooLong,
    TooDeep,
    LongJobInfo,
    Damage,
    CutEvent,
    CutPlane,
    BrokenCompression,
    BrokenHeader,
    TextAfterEnd,
    Unnamed,
    NoTime,
    NegativeDuration,
    UnpairedEdge,
    AsyncSpan,
    LeftOpen,
    BareQuotes,
    BareWord,
    BadText,
    BrokenArgs,
}

impl Flaw {
    fn describe(self) -> (NoticeKind, &'static str) {
        use NoticeKind::{Dropped, Repaired, Skipped};
        match self {
            Self::TooLong => (Dropped, "64 MiB for one event or header value"),
            Self::TooDeep => (Dropped, "64 levels of nesting"),
            Self::LongJobInfo => (Dropped, "16 MiB for `distributedInfo`"),
            Self::Damage => (Dropped, "bytes that are no event"),
            Self::CutEvent => (Dropped, "an event that is cut off"),
            Self::CutPlane => (Dropped, "the rest of the file, from a plane that is cut or damaged"),
            Self::Unnamed => (Dropped, "an event whose name is lost"),
            Self::BrokenCompression => (Dropped, "the rest of the file, as its compressed stream is cut or damaged"),
            Self::BrokenHeader => (Dropped, "a part of the header that is cut or damaged"),
            Self::TextAfterEnd => (Dropped, "text after the end of the trace"),
            Self::NoTime => (Dropped, "an event with no usable time"),
            Self::NegativeDuration => (Dropped, "an event with a negative duration"),
            Self::UnpairedEdge => (Dropped, "a span with only its beginning or only its end"),
            Self::AsyncSpan => (Skipped, "an asynchronous span"),
            Self::LeftOpen => (Repaired, "the trace is not closed; its whole events were kept"),
            Self::BareQuotes => (Repaired, "a name with bare quotes"),
            Self::BareWord => (Repaired, "`inf` or `nan` among an event's arguments"),
            Self::BadText => (Repaired, "a name with a wrong escape, a control character or invalid UTF-8"),
            Self::BrokenArgs => (Repaired, "an event whose arguments are damaged; its name and times were kept"),
        }
    }
}

/// For each flaw, the byte at which it was first seen, and its count.
#[derive(Default)]
pub(super) struct Flaws(BTreeMap<Flaw, (Option<u64>, u64)>);

impl Flaws {
    #[cold]
    pub(super) fn add(&mut self, flaw: Flaw, offset: Option<u64>, count: u64) {
        if count > 0 {
            self.0.entry(flaw).or_insert((offset, 0)).1 += count;
        }
    }

    pub(super) fn append(&mut self, later: Self) {
        later.0.into_iter().for_each(|(flaw, (offset, count))| self.add(flaw, offset, count));
    }

    /// Refuses the file if one of them is a limit.
    pub(super) fn check_limits(&self, path: &Path) -> Result<()> {
        let first = self.0.range(..=Flaw::LongJobInfo).min_by_key(|(_, (offset, _))| *offset);
        first.map_or(Ok(()), |(flaw, (offset, _))| {
            let cause = format!("is over the limit of {}", flaw.describe().1);
            Err(Error::input_at(path, format!("byte {}", offset.unwrap_or(0)), cause))
        })
    }

    /// What was wrong with a file that has been read. It is an error if no event is left.
    pub(super) fn conclude(&mut self, summary: &Summary, path: &Path) -> Result<Vec<Notice>> {
        if !summary.is_zero_a_time() {
            self.add(Flaw::NoTime, None, summary.starts_at_zero);
        }
        if summary.spans > 0 {
            return Ok(self.notices(path).collect());
        }
        Err(match self.notices(path).next() {
            Some(flaw) => {
                let place = flaw.place.unwrap_or_else(|| "in its events".into());
                Error::input_at(path, place, format!("the trace holds no whole event: {}", flaw.reason))
            }
            None => Error::input(path, "the trace holds no timed events"),
        })
    }

    /// The most severe first.
    fn notices(&self, path: &Path) -> impl Iterator<Item = Notice> {
        self.0.iter().map(move |(flaw, (offset, count))| {
            let (kind, reason) = flaw.describe();
            let mut notice = Notice::new(kind, reason).in_file(path).times(*count);
            notice.place = offset.map(|offset| format!("byte {offset}"));
            notice
        })
    }
}
