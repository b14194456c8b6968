//! The walk through a trace's JSON.
//!
//! The walk can stop at any byte and go on when more have come. It never decides on a part of what it needs to
//! see, so its result does not depend on where the input was split.

use super::collect::Collector;
use super::cursor::{Cursor, ScanError, Scanned};
use super::event::RawEvent;
use crate::trace::flaws::Flaw;

/// The most that one event, or one value of the header, may take.
pub(super) const MAX_RECORD_BYTES: usize = 64 << 20;
pub(super) const EVENTS_KEY: &[u8] = b"traceEvents";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Where in a trace the walk is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::trace) enum Place {
    #[default]
    Start,
    /// Between the members of the outermost object.
    Members,
    /// Between events.
    Events,
    /// In damaged bytes.
    Lost,
    End,
}

pub(super) struct Walk<'a, 'b> {
    pub(super) bytes: &'a [u8],
    /// Whether the file ends where `bytes` do.
    pub(super) is_last: bool,
    pub(super) at: usize,
    pub(super) place: Place,
    /// Recovery need not search before this position again.
    pub(super) barren_end: usize,
    pub(super) collector: &'b mut Collector<'a>,
}

/// The walk cannot go on without more bytes, or has met a limit.
pub(super) struct Starved;

impl<'a> Walk<'a, '_> {
    /// Goes as far as the bytes allow.
    pub(super) fn run(&mut self) {
        while self.step().is_ok() {}
    }

    fn step(&mut self) -> Result<(), Starved> {
        match self.place {
            Place::Events => self.events(),
            Place::Start => self.start(),
            Place::Members => self.member(),
            Place::Lost => {
                let found = self.find_foothold(self.bytes, self.at, self.is_last);
                (self.at, self.place) = found.unwrap_or_else(|undecided| (undecided, Place::Lost));
                found.map(drop).map_err(|_| Starved)
            }
            Place::End => {
                self.next_token()?;
                self.lose(Flaw::TextAfterEnd);
                Ok(())
            }
        }
    }

    /// The next byte that is neither white space nor a comma.
    #[inline(always)]
    fn next_token(&mut self) -> Result<u8, Starved> {
        let mut cursor = Cursor::new(self.bytes, self.at);
        while cursor.peek() == Ok(b',') {
            cursor.at += 1;
        }
        self.at = cursor.at;
        cursor.peek().map_err(|_| Starved)
    }

    fn start(&mut self) -> Result<(), Starved> {
        match self.next_token()? {
            b'[' => self.place = Place::Events,
            b'{' => (self.place, self.collector.part.opens_object) = (Place::Members, true),
            byte if BYTE_ORDER_MARK.contains(&byte) => {}
            _ => self.lose(Flaw::Damage),
        }
        self.at += usize::from(self.place != Place::Lost);
        Ok(())
    }

    fn member(&mut self) -> Result<(), Starved> {
        if self.next_token()? == b'}' {
            (self.at, self.place) = (self.at + 1, Place::End);
            return Ok(());
        }
        let mut cursor = record_at(self.bytes, self.at);
        match read_member(&mut cursor) {
            Ok(Some((key, value))) => self.collector.member(key, value, self.at),
            Ok(None) => self.place = Place::Events,
            Err(error) if self.is_over_limit(error) => self.refuse_unless_damaged(error)?,
            Err(ScanError::Short) if !self.is_last => return Err(Starved),
            Err(_) => self.lose(Flaw::BrokenHeader),
        }
        if self.place != Place::Lost {
            self.at = cursor.at;
        }
        Ok(())
    }

    fn events(&mut self) -> Result<(), Starved> {
        while self.next_token()? != b']' {
            let (mut event, mut cursor) = (RawEvent::default(), record_at(self.bytes, self.at));
            if let Err(error) = event.read::<false>(&mut cursor, self.collector.wanted) {
                return self.recover(error);
            }
            self.collector.event(&event, cursor.bytes, self.at);
            self.at = cursor.at;
        }
        (self.at, self.place) = (self.at + 1, Place::Members);
        Ok(())
    }
}

#[inline(always)]
pub(super) fn record_at(bytes: &[u8], at: usize) -> Cursor<'_> {
    Cursor::new(&bytes[..bytes.len().min(at + MAX_RECORD_BYTES)], at)
}

/// A key and its value; or `None`, with the cursor inside the array of events.
fn read_member<'a>(cursor: &mut Cursor<'a>) -> Scanned<Option<(&'a [u8], &'a [u8])>> {
    match cursor.key()? {
        EVENTS_KEY => cursor.expect(b'[').map(|()| None),
        key => Ok(Some((key, cursor.value()?))),
    }
}
