//! JSON as UTF-8, also where an editor or a shell has saved it as UTF-16.

use std::borrow::Cow;
use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use lagline_core::Result;

use super::parse::BYTE_ORDER_MARK;
use crate::files::format::{Content, Input};

/// By its byte-order mark, or else by the zero beside each ASCII character.
fn utf16(head: &[u8]) -> Option<&'static Encoding> {
    match head {
        [0xff, 0xfe, ..] | [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] | [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// The head of a file in UTF-8, without a byte-order mark.
pub(crate) fn decode_head(head: &[u8]) -> Cow<'_, [u8]> {
    match utf16(head) {
        Some(encoding) => encoding.decode(head).0.into_owned().into_bytes().into(),
        None => head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).into(),
    }
}

/// An input's content. What is not UTF-16 passes as it is.
pub(crate) enum Utf8 {
    Plain(Content),
    Decoded(Box<DecodeReaderBytes<Content, Vec<u8>>>),
}

impl Utf8 {
    pub(crate) fn open(input: &Input) -> Result<Self> {
        let mut head = Vec::new();
        // Whoever reads on meets the same error.
        let _ = input.content()?.take(4).read_to_end(&mut head);
        let content = input.content()?;
        Ok(match utf16(&head) {
            None => Self::Plain(content),
            encoding => Self::Decoded(DecodeReaderBytesBuilder::new().encoding(encoding).build(content).into()),
        })
    }

    /// How many stored bytes have been read, as far as is known.
    pub(crate) fn position(&self) -> u64 {
        if let Self::Plain(content) = self { content.position() } else { 0 }
    }
}

impl Read for Utf8 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(content) => content.read(buffer),
            Self::Decoded(decoder) => decoder.read(buffer),
        }
    }
}
