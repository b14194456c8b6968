//! The walk through a trace's JSON, and the way back into it after damage.
//!
//! The walk can stop at any byte and go on when more have come. It never decides on a part of what it needs to
//! see, so its result does not depend on where the input was split.

use super::collect::Collector;
use super::cursor::{Cursor, Fault, Scanned};
use super::event::RawEvent;
use crate::trace::flaws::Flaw;
use crate::trace::header;

/// The most that one event, or one value of the header, may take.
const MAX_RECORD_BYTES: usize = 64 << 20;
/// The most that a broken event may take and still be mended.
const MAX_MENDED_BYTES: usize = 64 << 10;
const EVENTS_KEY: &[u8] = b"traceEvents";
pub(in crate::trace) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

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
    pub(super) collector: &'b mut Collector<'a>,
}

/// The walk cannot go on without more bytes.
struct Starved;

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
            Err(Fault::Short) if self.is_too_long() => self.lose(Flaw::TooLong),
            Err(Fault::Short) if !self.is_last => return Err(Starved),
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
            if let Err(fault) = event.read::<false>(&mut cursor, self.collector.wanted) {
                return self.recover(fault);
            }
            self.collector.event(&event, cursor.bytes, self.at);
            self.at = cursor.at;
        }
        (self.at, self.place) = (self.at + 1, Place::Members);
        Ok(())
    }

    #[cold]
    fn recover(&mut self, fault: Fault) -> Result<(), Starved> {
        match fault {
            Fault::Short if self.is_too_long() => self.lose(Flaw::TooLong),
            Fault::Short if self.is_last => self.lose(Flaw::CutEvent),
            Fault::Short => return Err(Starved),
            Fault::Broken => {
                let window = &self.bytes[..self.bytes.len().min(self.at + MAX_MENDED_BYTES)];
                let is_final = self.is_last || window.len() - self.at == MAX_MENDED_BYTES;
                let end = match self.find_foothold(window, self.at + 1, is_final) {
                    Ok((end, _)) => end,
                    Err(_) if is_final => window.len(),
                    Err(_) => return Err(Starved),
                };
                self.mend(&window[..end]);
            }
        }
        Ok(())
    }

    /// Tries to save the broken event here. `bytes` end before the next whole one, so that it is not swallowed.
    fn mend(&mut self, bytes: &'a [u8]) {
        let (mut event, mut cursor) = (RawEvent::default(), Cursor::new(bytes, self.at));
        let outcome = event.read::<true>(&mut cursor, self.collector.wanted);
        let is_closed = bytes.iter().rfind(|byte| !b" \n\t\r,]".contains(byte)) == Some(&b'}');
        let is_timed = event.phase == b'X' && !event.name.is_empty() && event.start.and(event.duration).is_some();
        if outcome.is_ok() && event.phase != 0 {
            self.collector.flaw(Flaw::BareQuotes, self.at);
            self.collector.event(&event, bytes, self.at);
            self.at = cursor.at;
        } else if is_timed && is_closed {
            self.collector.event(&event, bytes, self.at);
            self.lose(Flaw::BrokenArgs);
        } else {
            self.lose(Flaw::Damage);
        }
    }

    /// The first whole event or known header key from `from` on; or else how far it is certain that there is none.
    fn find_foothold(&self, bytes: &'a [u8], from: usize, is_final: bool) -> Result<(usize, Place), usize> {
        for at in memchr::memchr2_iter(b'{', b'"', &bytes[from..]).map(|offset| from + offset) {
            let (place, found) = match bytes[at] {
                b'{' => (Place::Events, self.is_event(record_at(bytes, at))),
                _ => (Place::Members, is_known_key(&bytes[at + 1..])),
            };
            match found {
                Ok(true) => return Ok((at, place)),
                Err(Fault::Short) if !is_final && bytes.len() - at < MAX_RECORD_BYTES => return Err(at),
                _ => {}
            }
        }
        Err(bytes.len())
    }

    fn is_event(&self, mut cursor: Cursor<'a>) -> Scanned<bool> {
        let mut event = RawEvent::default();
        event.read::<false>(&mut cursor, self.collector.wanted)?;
        Ok(event.phase != 0)
    }

    fn is_too_long(&self) -> bool {
        self.bytes.len() - self.at >= MAX_RECORD_BYTES
    }

    fn lose(&mut self, flaw: Flaw) {
        self.collector.flaw(flaw, self.at);
        // A whole event that turns up outside the array is itself the way back.
        let may_be_event = self.place != Place::Events && self.bytes[self.at] == b'{';
        (self.at, self.place) = (self.at + usize::from(!may_be_event), Place::Lost);
    }
}

#[inline(always)]
fn record_at(bytes: &[u8], at: usize) -> Cursor<'_> {
    Cursor::new(&bytes[..bytes.len().min(at + MAX_RECORD_BYTES)], at)
}

/// A key and its value; or `None`, with the cursor inside the array of events.
fn read_member<'a>(cursor: &mut Cursor<'a>) -> Scanned<Option<(&'a [u8], &'a [u8])>> {
    match cursor.key()? {
        EVENTS_KEY => cursor.expect(b'[').map(|()| None),
        key => Ok(Some((key, cursor.value()?))),
    }
}

/// Whether what follows a quote is a header key that matters.
fn is_known_key(text: &[u8]) -> Scanned<bool> {
    for key in header::KEYS.into_iter().chain([EVENTS_KEY]) {
        if key.starts_with(text) {
            return Err(Fault::Short);
        }
        if text.strip_prefix(key).is_some_and(|rest| rest.starts_with(b"\"")) {
            return Ok(true);
        }
    }
    Ok(false)
}
