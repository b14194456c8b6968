//! Where whole lines end in bytes that are not decoded yet. Decoding is left to the formats.

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

/// The code units of a text.
#[derive(Clone, Copy)]
pub(super) struct Units {
    pub(super) encoding: &'static Encoding,
}

impl Default for Units {
    fn default() -> Self {
        Self { encoding: UTF_8 }
    }
}

impl Units {
    /// It takes this many bytes to tell.
    pub(super) const HEAD_BYTES: usize = 4;

    /// Those of the text that starts with `head`, and the length of its byte-order mark.
    pub(super) fn of(head: &[u8]) -> (Self, usize) {
        Encoding::for_bom(head).map(|(encoding, length)| (Self { encoding }, length)).unwrap_or_default()
    }

    pub(super) fn width(self) -> usize {
        if self.encoding == UTF_8 { 1 } else { 2 }
    }

    /// Each whole unit as ASCII; those beyond it come out above 127.
    pub(super) fn ascii(self, bytes: &[u8]) -> impl Iterator<Item = u8> {
        bytes.chunks_exact(self.width()).map(move |unit| match (self.encoding == UTF_16BE, unit) {
            (_, [byte]) | (false, [byte, 0]) | (true, [0, byte]) => *byte,
            _ => u8::MAX,
        })
    }

    /// The place after each line break. A carriage return at the very end may be half of one.
    ///
    /// With `is_csv`, a break inside a quoted field does not count.
    pub(super) fn line_ends(self, bytes: &[u8], is_csv: bool) -> impl Iterator<Item = usize> {
        let mut units = self.ascii(bytes).enumerate().peekable();
        let (mut is_quoted, mut may_open) = (false, true);
        std::iter::from_fn(move || {
            while let Some((index, unit)) = units.next() {
                if unit == b'"' && is_csv && (is_quoted || may_open) {
                    // A quote that follows the closing one opens the field again.
                    (is_quoted, may_open) = (!is_quoted, true);
                    continue;
                }
                may_open = matches!(unit, b',' | b';' | b'\t' | b'|' | b'\n' | b'\r');
                let is_break = unit == b'\n' || (unit == b'\r' && units.peek().is_some_and(|next| next.1 != b'\n'));
                if is_break && !is_quoted {
                    return Some((index + 1) * self.width());
                }
            }
            None
        })
    }

    /// How many of the bytes make whole lines.
    pub(super) fn whole_lines(self, bytes: &[u8], is_csv: bool) -> usize {
        match bytes.last() {
            Some(b'\n') if self.encoding == UTF_8 && !is_csv => bytes.len(),
            _ => self.line_ends(bytes, is_csv).last().unwrap_or(0),
        }
    }
}

/// Whether a file that starts with `head` is compressed, or no text.
pub(super) fn is_binary(head: &[u8]) -> bool {
    let controls = Units::of(head).0.ascii(head).take(512).filter(|unit| *unit < 7).count();
    controls >= 4 || matches!(head, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x80, 2..=5, ..])
}
