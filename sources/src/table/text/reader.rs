//! A file's content as UTF-8, whatever it was saved as.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use lagline_core::{Error, Result};

use crate::files::format::{Content, Input};

/// Without a limit, one quote that is never closed would pull the whole file into memory.
const MAX_ROW_BYTES: usize = 16 << 20;
pub(super) const BUFFER_BYTES: usize = 64 << 10;

/// `None` if it is no text.
pub(super) fn decode_head(head: &[u8]) -> Option<String> {
    let (text, ..) = unmarked_utf16(head).unwrap_or(UTF_8).decode(head);
    let controls = |text: &str| text.chars().take(512).filter(|c| *c < '\t').count();
    // A value may hold a stray one, but a header does not.
    (controls(text.lines().next().unwrap_or_default()) == 0 && controls(&text) < 4).then(|| text.into_owned())
}

/// UTF-16 without a byte-order mark shows by the zero beside each ASCII letter.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    match head {
        [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// Unpacks ahead while the content is packed far tighter than real tables are. Rows take much longer to read than to
/// unpack, so the limit on unpacking would otherwise be met late.
fn check_packing(input: &Input) -> Result<()> {
    const BLOCK_BYTES: u64 = 256 << 10;
    const SUSPECT_RATIO: u64 = 100;
    let (mut content, mut unpacked) = (input.content()?, 0);
    while content.position() <= BLOCK_BYTES / 2 + unpacked / SUSPECT_RATIO {
        match io::copy(&mut content.by_ref().take(BLOCK_BYTES), &mut io::sink()) {
            Ok(BLOCK_BYTES) => unpacked += BLOCK_BYTES,
            Err(cause) if cause.kind() == io::ErrorKind::FileTooLarge => return Err(Error::input(input.path(), cause)),
            _ => break,
        }
    }
    Ok(())
}

/// Bytes that are not UTF-8 in a file that is not UTF-16 pass as they are.
pub(super) struct Text {
    decoder: DecodeReaderBytes<Content, Vec<u8>>,
    row_bytes: usize,
    pub(super) has_ended: bool,
}

impl Text {
    pub(super) fn open(input: &Input) -> Result<Self> {
        check_packing(input)?;
        let encoding = unmarked_utf16(&input.head()?);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).utf8_passthru(true).strip_bom(true);
        Ok(Self { decoder: decoder.build(input.content()?), row_bytes: 0, has_ended: false })
    }

    pub(super) fn start_row(&mut self) {
        self.row_bytes = 0;
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes > MAX_ROW_BYTES {
            return Err(io::Error::other(format!("a row is longer than {} MiB", MAX_ROW_BYTES >> 20)));
        }
        let count = self.decoder.read(buffer)?;
        self.row_bytes += count;
        self.has_ended = count == 0;
        Ok(count)
    }
}
