//! Cleans up the text of a log.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::matcher::compile;
use crate::format::Head;

/// Whether a file could be text. A log may hold a few stray bytes, and runs of zeros.
pub(super) fn is_text(head: &Head<'_>) -> bool {
    let controls = head.text.bytes().filter(|byte| (1..7).contains(byte)).count();
    !head.bytes.is_empty() && controls * 100 <= head.bytes.len().max(400)
}

/// `text` without the codes that colour it or move the cursor.
pub(super) fn without_colours(text: &str) -> Cow<'_, str> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| compile(r"\x1b\[[0-9;?]*[A-Za-z]"));
    if memchr::memchr(0x1b, text.as_bytes()).is_some() { CODE.replace_all(text, "") } else { text.into() }
}

/// `text` with plain spaces for the no-break ones that a mail or a web page leaves in a pasted log.
pub(super) fn with_plain_spaces(text: &str) -> Cow<'_, str> {
    const NO_BREAK: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];
    // Their last bytes, which are quicker to find.
    if memchr::memchr3(0xa0, 0x87, 0xaf, text.as_bytes()).is_some() && text.contains(NO_BREAK) {
        text.replace(NO_BREAK, " ").into()
    } else {
        text.into()
    }
}

/// Whether `part` could be the start of a line like `whole`, with other numbers.
pub(super) fn begins_like(part: &str, whole: &str) -> bool {
    let words = |text: &str| text.replace(|c: char| c.is_ascii_digit() || " .,".contains(c), "");
    let part = words(part);
    !part.is_empty() && words(whole).starts_with(&part)
}
