//! A table's text, with a limit on the length of a row.

use std::io::{self, Read};

use lagline_core::{Error, Result};

use crate::format::{Content, Input};

/// Without a limit, one quote that is never closed would pull the whole file into memory.
const MAX_ROW_BYTES: usize = 16 << 20;
pub(super) const BUFFER_BYTES: usize = 64 << 10;

pub(super) fn is_text(head: &str) -> bool {
    let controls = |text: &str| text.chars().take(512).filter(|c| *c < '\t').count();
    // A value may hold a stray one, but a header does not.
    controls(head.lines().next().unwrap_or_default()) == 0 && controls(head) < 4
}

/// Decompresses ahead while the content is compressed far tighter than real tables are. Rows take much longer to read
/// than to decompress, so the limit on decompression would otherwise be met late.
fn check_compression(input: &Input) -> Result<()> {
    const BLOCK_BYTES: u64 = 256 << 10;
    const SUSPECT_RATIO: u64 = 100;
    let (mut content, mut decompressed) = (input.content()?, 0);
    while content.position() <= BLOCK_BYTES / 2 + decompressed / SUSPECT_RATIO {
        match io::copy(&mut content.by_ref().take(BLOCK_BYTES), &mut io::sink()) {
            Ok(BLOCK_BYTES) => decompressed += BLOCK_BYTES,
            Err(cause) if cause.kind() == io::ErrorKind::FileTooLarge => return Err(Error::input(input.path(), cause)),
            _ => break,
        }
    }
    Ok(())
}

pub(super) struct Text {
    content: Content,
    row_bytes: usize,
    pub(super) has_ended: bool,
}

impl Text {
    pub(super) fn open(input: &Input) -> Result<Self> {
        check_compression(input)?;
        Ok(Self { content: input.text()?, row_bytes: 0, has_ended: false })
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
        let count = self.content.read(buffer)?;
        self.row_bytes += count;
        self.has_ended = count == 0;
        Ok(count)
    }
}
