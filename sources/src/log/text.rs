//! A file as lines of plain text, whatever it was saved as.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader};
use std::ops::ControlFlow;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use lagline_core::{Error, Result};
use regex::Regex;

use super::matcher::compile;
use crate::files::format::{Input, is_read_failure};

pub(super) const MAX_LINE_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// A line, or one state of a progress bar.
pub(super) struct Line<'a> {
    pub(super) number: u64,
    /// Of a line that is too long, a little more than the limit.
    pub(super) text: &'a str,
    /// Whether the file ends in it, with no line break.
    pub(super) is_open: bool,
}

/// Whether a file that starts with `head` could be text. A log may hold a few stray bytes, and runs of zeros.
pub(super) fn is_text(head: &[u8]) -> bool {
    let controls = head.iter().filter(|byte| (1..7).contains(*byte)).count();
    !head.is_empty() && (utf16(head).is_some() || controls * 100 <= head.len().max(400))
}

fn utf16(head: &[u8]) -> Option<&'static Encoding> {
    match head {
        [0xff, 0xfe, ..] | [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] | [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// Gives `take` each line, and `tick` the count of bytes read after each buffer. Either may end the reading.
///
/// Where a packed file is damaged, it returns the line that it got to, and the cause.
pub(super) fn for_each_line(
    input: &Input,
    mut tick: impl FnMut(u64) -> Result<ControlFlow<()>>,
    mut take: impl FnMut(Line<'_>) -> Result<ControlFlow<()>>,
) -> Result<Option<(u64, io::Error)>> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(utf16(&input.head()?)).utf8_passthru(true).strip_bom(true);
    let mut source = BufReader::with_capacity(BUFFER_BYTES, decoder.build(input.content()?));
    let (mut line, mut number, mut bytes) = (Vec::new(), 1, 0);
    let keep = |line: &mut Vec<u8>, part: &[u8]| {
        // Zeros stand where a file was truncated under its writer.
        let part = if line.is_empty() { &part[part.iter().take_while(|byte| **byte == 0).count()..] } else { part };
        line.extend_from_slice(&part[..part.len().min(MAX_LINE_BYTES + 1 - line.len())]);
    };
    let damage = loop {
        let buffer = match source.fill_buf() {
            Ok([]) => break None,
            Ok(buffer) => buffer,
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Err(Error::input(input.path(), error)),
            Err(error) if is_read_failure(&error) => return Err(Error::io(input.path(), error)),
            Err(error) => break Some((number, error)),
        };
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', buffer) {
            keep(&mut line, &buffer[start..end]);
            if !line.is_empty() && take(Line { number, text: &decode(&line), is_open: false })?.is_break() {
                return Ok(None);
            }
            line.clear();
            number += u64::from(buffer[end] == b'\n');
            start = end + 1;
        }
        keep(&mut line, &buffer[start..]);
        let count = buffer.len();
        source.consume(count);
        bytes += count as u64;
        if tick(bytes)?.is_break() {
            return Ok(None);
        }
    };
    if !line.is_empty() {
        let _ = take(Line { number, text: &decode(&line), is_open: true })?;
    }
    Ok(damage)
}

fn decode(line: &[u8]) -> Cow<'_, str> {
    str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed)
}

/// `text` without the codes that colour it or move the cursor.
pub(super) fn without_colours(text: &str) -> Cow<'_, str> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| compile(r"\x1b\[[0-9;?]*[A-Za-z]"));
    if memchr::memchr(0x1b, text.as_bytes()).is_some() { CODE.replace_all(text, "") } else { text.into() }
}

/// `text` with plain spaces for the no-break ones that a mail or a web page leaves in a pasted log.
pub(super) fn with_plain_spaces(text: &str) -> Cow<'_, str> {
    const NO_BREAK: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];
    if !text.is_ascii() && text.contains(NO_BREAK) { text.replace(NO_BREAK, " ").into() } else { text.into() }
}

/// Whether `part` could be the start of a line like `whole`, with other numbers.
pub(super) fn begins_like(part: &str, whole: &str) -> bool {
    let words = |text: &str| text.replace(|c: char| c.is_ascii_digit() || " .,".contains(c), "");
    let part = words(part);
    !part.is_empty() && words(whole).starts_with(&part)
}
