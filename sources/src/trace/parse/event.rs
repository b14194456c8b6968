//! One event's own fields, still as slices of the input.

use super::cursor::{Cursor, ScanError, Scanned};
use crate::number::scaled_bytes;
use crate::trace::label::Category;
use crate::trace::wanted::Wanted;

/// The keys that can follow a name, and so show where one with bare quotes ends.
const KEYS_AFTER_NAME: [&[u8]; 7] = [b"pid", b"tid", b"ts", b"dur", b"cat", b"ph", b"args"];

#[derive(Clone, Copy, Default)]
pub(super) struct RawEvent<'a> {
    /// The `ph` letter, or 0.
    pub(super) phase: u8,
    pub(super) category: Category,
    pub(super) name: &'a [u8],
    pub(super) pid: Option<i64>,
    pub(super) tid: Option<i64>,
    /// How they are written, if they are no numbers.
    pub(super) pid_text: &'a [u8],
    pub(super) tid_text: &'a [u8],
    pub(super) start: Option<i64>,
    pub(super) duration: Option<i64>,
    /// Where its arguments begin, or 0.
    pub(super) args: usize,
    /// Whether it is not wanted, and so was not read to its end.
    pub(super) is_skipped: bool,
    /// A bit for each [`Key`] that has been read.
    keys: u16,
}

#[derive(Clone, Copy)]
enum Key {
    Phase,
    Category,
    Name,
    Pid,
    Tid,
    Start,
    Duration,
    Args,
    Other,
}

impl Key {
    fn parse(key: &[u8]) -> Self {
        match key {
            b"ph" => Self::Phase,
            b"cat" => Self::Category,
            b"name" => Self::Name,
            b"pid" => Self::Pid,
            b"tid" => Self::Tid,
            b"ts" => Self::Start,
            b"dur" => Self::Duration,
            b"args" => Self::Args,
            _ => Self::Other,
        }
    }
}

impl<'a> RawEvent<'a> {
    /// Reads the object at the cursor. With `MEND`, its name may hold bare quotes.
    #[inline(always)]
    pub(super) fn read<const MEND: bool>(&mut self, cursor: &mut Cursor<'a>, wanted: &Wanted) -> Scanned<()> {
        let mut has_more = cursor.enter(b'{', b'}')?;
        // Trying the keys in the profiler's own order spares the processor a jump that it predicts badly.
        macro_rules! expect_keys {
            ($($text:literal => $key:ident),*) => {$(
                if has_more && cursor.take($text) {
                    has_more = self.read_value::<MEND>(Key::$key, cursor, wanted)?;
                }
            )*};
        }
        expect_keys!(b"\"ph\":" => Phase, b"\"cat\":" => Category, b"\"name\":" => Name, b"\"pid\":" => Pid);
        expect_keys!(b"\"tid\":" => Tid, b"\"ts\":" => Start, b"\"dur\":" => Duration, b"\"args\":" => Args);
        while has_more {
            has_more = self.read_value::<MEND>(Key::parse(cursor.key()?), cursor, wanted)?;
        }
        Ok(())
    }

    /// Reads the value of `key`, and tells whether another member follows.
    #[inline(always)]
    fn read_value<const MEND: bool>(&mut self, key: Key, cursor: &mut Cursor<'a>, wanted: &Wanted) -> Scanned<bool> {
        // A key comes twice in what is left of two events, when the bytes between them are lost.
        if self.has(key) && !matches!(key, Key::Args | Key::Other) {
            self.start = None;
            return Err(ScanError::Broken);
        }
        self.keys |= 1 << key as u16;
        match key {
            Key::Phase => {
                self.phase =
                    if cursor.take(b" \"X\"") { b'X' } else { cursor.string()?.first().map_or(b'?', |ph| *ph) };
                if !matches!(self.phase, b'X' | b'B' | b'E' | b'M') && self.skip(cursor) {
                    return Ok(false);
                }
            }
            Key::Category => self.category = Category::parse(cursor.value()?),
            Key::Name if MEND => self.name = name_with_quotes(cursor).inspect_err(|_| self.start = None)?,
            Key::Name => self.name = cursor.value()?,
            Key::Pid => (self.pid, self.pid_text) = identifier(cursor)?,
            Key::Tid => (self.tid, self.tid_text) = identifier(cursor)?,
            Key::Start => self.start = cursor.nanoseconds()?,
            Key::Duration => self.duration = cursor.nanoseconds()?,
            Key::Args => self.args = skip_args(cursor)?,
            Key::Other => _ = cursor.value()?,
        }
        let is_known = matches!(key, Key::Name | Key::Pid) && self.has(Key::Name) && self.has(Key::Pid);
        if is_known && self.phase == b'X' && wanted.skips(self.category, self.name) && self.skip(cursor) {
            return Ok(false);
        }
        cursor.has_more(b'}')
    }

    #[inline(always)]
    fn has(&self, key: Key) -> bool {
        self.keys & 1 << key as u16 != 0
    }

    /// Jumps to the event's end, if that is easy to see.
    #[inline(always)]
    fn skip(&mut self, cursor: &mut Cursor<'a>) -> bool {
        let mut ahead = *cursor;
        self.is_skipped = match ahead.next_brace() {
            Some(b'{') => {
                is_value(ahead.bytes, ahead.at - 1)
                    && ahead.next_brace() == Some(b'}')
                    && ahead.next_brace() == Some(b'}')
            }
            brace => brace.is_some(),
        };
        if self.is_skipped {
            *cursor = ahead;
        }
        self.is_skipped
    }
}

/// Whether what begins `at` follows a key, as arguments do and the next event does not.
#[inline(always)]
fn is_value(bytes: &[u8], at: usize) -> bool {
    matches!(bytes[..at], [.., b's', b'"', b':'] | [.., b's', b'"', b':', b' '])
}

/// Returns where they begin, or 0 if they are no object.
#[inline(always)]
fn skip_args(cursor: &mut Cursor<'_>) -> Scanned<usize> {
    if cursor.peek()? != b'{' {
        return cursor.value().map(|_| 0);
    }
    let start = cursor.at;
    cursor.at += 1;
    if cursor.next_brace() != Some(b'}') {
        cursor.at = start;
        cursor.value()?;
    }
    Ok(start)
}

/// A `pid` or a `tid`, and its text if it is no number.
#[inline(always)]
fn identifier<'a>(cursor: &mut Cursor<'a>) -> Scanned<(Option<i64>, &'a [u8])> {
    cursor.peek()?;
    match cursor.plain_integer() {
        Some(number) => Ok((Some(number), &[])),
        None => Ok(named_identifier(cursor.value()?)),
    }
}

/// `"7"` and `"stream 7"` are 7. Any other name gets a negative number of its own.
fn named_identifier(text: &[u8]) -> (Option<i64>, &[u8]) {
    match scaled_bytes(text.strip_prefix(b"stream ").unwrap_or(text), 0) {
        None if !matches!(text, b"" | b"null") => (Some(-1 - i64::from(xxhash_rust::xxh3::xxh3_64(text) as u32)), text),
        number => (number, &[]),
    }
}

/// Whether a name with bare quotes is rather the start of one event and the rest of another.
///
/// A name's own quotes come in pairs, and the first opens a text. In a splice it ends one, or a `name` key follows.
fn is_spliced(name: &[u8]) -> bool {
    let mut quotes = memchr::memchr_iter(b'"', name).filter(|at| !name[..*at].ends_with(b"\\"));
    let Some(first) = quotes.next() else { return false };
    let has_key = |key: &[u8]| memchr::memmem::find(name, key).is_some() && !name[..first].contains(&b'{');
    let ends_a_text = matches!(name[first + 1..], [b',' | b':', ..] | [b'"', b'A'..=b'Z' | b'a'..=b'z', ..]);
    quotes.count().is_multiple_of(2) || ends_a_text || has_key(b"\"name\":")
}

/// A name that ends at the first quote before another of the event's keys.
fn name_with_quotes<'a>(cursor: &mut Cursor<'a>) -> Scanned<&'a [u8]> {
    let strict = *cursor;
    cursor.expect(b'"')?;
    let rest = cursor.rest();
    let is_end = |quote: &usize| {
        let mut after = Cursor::new(rest, quote + 1);
        after.expect(b',').and_then(|()| after.key()).is_ok_and(|key| KEYS_AFTER_NAME.contains(&key))
    };
    match memchr::memchr_iter(b'"', rest).find(is_end) {
        Some(quote) if is_spliced(&rest[..quote]) => Err(ScanError::Broken),
        Some(quote) => {
            cursor.at += quote + 1;
            Ok(&rest[..quote])
        }
        None => {
            *cursor = strict;
            cursor.string()
        }
    }
}
