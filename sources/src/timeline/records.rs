//! Cuts an export into its header and its events, however it is indented.

use std::io::{BufRead, BufReader, ErrorKind};

use lagline_core::{Error, Result};

use crate::format::{Content, Input};

/// The header is the longest record, with about 70 bytes a rank.
const MAX_RECORD_BYTES: usize = 16 << 20;

pub(super) enum Next<'a> {
    /// An object, or as much of one as came before a line broke off.
    Record(&'a [u8]),
    /// The list of events is closed.
    End,
    Cut,
}

pub(super) struct Records<'a> {
    input: &'a Input,
    reader: BufReader<Content>,
    text: Vec<u8>,
    line: u64,
    /// Whether the brace that opens the whole document has been passed.
    is_inside: bool,
}

impl<'a> Records<'a> {
    pub(super) fn open(input: &'a Input) -> Result<Self> {
        let reader = BufReader::with_capacity(64 << 10, input.text()?);
        Ok(Self { input, reader, text: Vec::new(), line: 1, is_inside: false })
    }

    /// The line on which the last record ended.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    pub(super) fn position(&self) -> u64 {
        self.reader.get_ref().position()
    }

    pub(super) fn next(&mut self) -> Result<Next<'_>> {
        let (mut depth, mut is_in_string, mut is_escaped, mut previous) = (0_usize, false, false, 0);
        self.text.clear();
        loop {
            let buffer = match self.reader.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return self.input.damage(error).map(|_| Next::Cut),
                Ok([]) => return Ok(Next::Cut),
                Ok(buffer) => buffer,
            };
            let (mut used, mut is_over) = (0, false);
            for &byte in buffer {
                // A line that broke off must not take the following ones with it. No string holds a line break, and
                // only a record has its brace at the start of a line.
                is_over = depth > 0 && ((is_in_string && byte == b'\n') || (previous, byte) == (b'\n', b'{'));
                if is_over {
                    break;
                }
                (used, previous) = (used + 1, byte);
                self.line += u64::from(byte == b'\n');
                match byte {
                    b'{' if !self.is_inside => self.is_inside = true,
                    b']' if depth == 0 => return Ok(Next::End),
                    _ if is_in_string => {
                        (is_in_string, is_escaped) = (is_escaped || byte != b'"', !is_escaped && byte == b'\\');
                    }
                    b'{' => depth += 1,
                    b'}' if depth > 0 => (is_over, depth) = (depth == 1, depth - 1),
                    b'"' if depth > 0 => is_in_string = true,
                    _ => {}
                }
                if depth > 0 || is_over {
                    self.text.push(byte);
                }
                if is_over {
                    break;
                }
            }
            self.reader.consume(used);
            if self.text.len() > MAX_RECORD_BYTES {
                let cause = format!("is over the limit of {} MiB for one record", MAX_RECORD_BYTES >> 20);
                return Err(Error::input_at(self.input.path(), format!("line {}", self.line), cause));
            }
            if is_over {
                return Ok(Next::Record(&self.text));
            }
        }
    }
}
