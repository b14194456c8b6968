//! Resumes parsing a trace after damage, and distinguishes damage from input that is over a limit.

use super::cursor::{Cursor, MAX_DEPTH, ScanError, Scanned};
use super::document::{EVENTS_KEY, MAX_RECORD_BYTES, Place, Starved, Walk, record_at};
use super::event::RawEvent;
use crate::trace::flaws::Flaw;
use crate::trace::header;

/// The most that a broken event may take and still be mended.
const MAX_MENDED_BYTES: usize = 64 << 10;

impl<'a> Walk<'a, '_> {
    #[cold]
    pub(super) fn recover(&mut self, error: ScanError) -> Result<(), Starved> {
        match error {
            _ if self.is_over_limit(error) => self.refuse_unless_damaged(error)?,
            ScanError::Short if self.is_last => self.lose(Flaw::CutEvent),
            ScanError::Short => return Err(Starved),
            ScanError::Broken | ScanError::TooDeep => {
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

    pub(super) fn is_over_limit(&self, error: ScanError) -> bool {
        error == ScanError::TooDeep || (error == ScanError::Short && self.bytes.len() - self.at >= MAX_RECORD_BYTES)
    }

    /// A list that has lost its end takes in the events after it, and so only seems to be long or deep.
    pub(super) fn refuse_unless_damaged(&mut self, error: ScanError) -> Result<(), Starved> {
        let rest = &self.bytes[self.at..];
        let (flaw, length) = match error {
            ScanError::TooDeep => (Flaw::TooDeep, length_within_depth(rest)),
            _ => (Flaw::TooLong, MAX_MENDED_BYTES),
        };
        let window = &rest[..length.min(rest.len())];
        let is_event = |at| self.is_event(Cursor::new(window, at)) == Ok(true);
        if memchr::memchr_iter(b'{', window).any(is_event) {
            self.lose(Flaw::Damage);
            return Ok(());
        }
        self.collector.flaw(flaw, self.at);
        Err(Starved)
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
    ///
    /// What nests too deep counts too, so that it is judged once, and not scanned again from each of its braces.
    pub(super) fn find_foothold(
        &mut self,
        bytes: &'a [u8],
        from: usize,
        is_final: bool,
    ) -> Result<(usize, Place), usize> {
        let (from, mut is_certain) = (from.max(self.barren_end).min(bytes.len()), true);
        for at in memchr::memchr2_iter(b'{', b'"', &bytes[from..]).map(|offset| from + offset) {
            let (place, found) = match bytes[at] {
                b'{' => (Place::Events, self.is_event(record_at(bytes, at))),
                _ => (Place::Members, is_known_key(&bytes[at + 1..])),
            };
            if is_certain {
                self.barren_end = at;
            }
            match found {
                Ok(true) | Err(ScanError::TooDeep) => return Ok((at, place)),
                Err(ScanError::Short) if !is_final && bytes.len() - at < MAX_RECORD_BYTES => return Err(at),
                Err(ScanError::Short) => is_certain = false,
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

    pub(super) fn lose(&mut self, flaw: Flaw) {
        self.collector.flaw(flaw, self.at);
        // Parsing resumes at a whole event, even if that is outside the array.
        let may_be_event = self.place != Place::Events && self.bytes[self.at] == b'{';
        (self.at, self.place) = (self.at + usize::from(!may_be_event), Place::Lost);
    }
}

/// How many bytes of some JSON come before it nests too deep.
fn length_within_depth(bytes: &[u8]) -> usize {
    let (mut cursor, mut depth) = (Cursor::new(bytes, 0), 0_u32);
    while let Ok(byte) = cursor.peek() {
        match byte {
            b'"' if cursor.string().is_ok() => continue,
            b'{' | b'[' if depth == MAX_DEPTH => break,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        cursor.at += 1;
    }
    cursor.at
}

/// Whether what follows a quote is a header key that matters.
fn is_known_key(text: &[u8]) -> Scanned<bool> {
    for key in header::KEYS.into_iter().chain([EVENTS_KEY]) {
        if key.starts_with(text) {
            return Err(ScanError::Short);
        }
        if text.strip_prefix(key).is_some_and(|rest| rest.starts_with(b"\"")) {
            return Ok(true);
        }
    }
    Ok(false)
}
