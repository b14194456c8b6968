//! A walk through a structure in Thrift's compact encoding, which allocates nothing for what the structure claims.
//!
//! The Parquet library keeps its own decoder private, and reserves memory for a count before it has checked it.

use std::io::{self, Read};

const MAX_DEPTH: usize = 32;
const MAX_STRUCTS: u64 = 4_000_000;

/// Gets each integer, with the ids of the fields that lead to it.
pub(super) type Visit<'a> = &'a mut dyn FnMut(&[i64], i64);

/// Reads one structure to its end. Gives an error if it is not all there.
pub(super) fn walk(reader: impl Read, visit: Visit<'_>) -> io::Result<()> {
    Walk { reader, visit, path: Vec::new(), structs: 0 }.fields(0)
}

struct Walk<'a, R> {
    reader: R,
    visit: Visit<'a>,
    path: Vec<i64>,
    structs: u64,
}

impl<R: Read> Walk<'_, R> {
    fn fields(&mut self, depth: usize) -> io::Result<()> {
        self.structs += 1;
        if self.structs > MAX_STRUCTS {
            return Err(io::Error::other(format!("its footer has more than {MAX_STRUCTS} entries")));
        }
        let mut id = 0_i64;
        loop {
            let header = self.byte()?;
            if header & 0xf == 0 {
                return Ok(());
            }
            id = if header >> 4 == 0 { self.signed()? } else { id.wrapping_add(i64::from(header >> 4)) };
            self.path.push(id);
            // A field's boolean is in its header.
            if header & 0xf > 2 {
                self.value(header & 0xf, depth + 1)?;
            }
            self.path.pop();
        }
    }

    fn value(&mut self, kind: u8, depth: usize) -> io::Result<()> {
        match kind {
            _ if depth > MAX_DEPTH => Err(io::Error::other("its structures are nested too deeply")),
            1..=3 => self.skip(1),
            4..=6 => self.signed().map(|value| (self.visit)(&self.path, value)),
            7 => self.skip(8),
            8 => self.unsigned().and_then(|length| self.skip(length)),
            9 | 10 => {
                let header = self.byte()?;
                let count = if header >> 4 == 0xf { self.unsigned()? } else { u64::from(header >> 4) };
                (0..count).try_for_each(|_| self.value(header & 0xf, depth + 1))
            }
            12 => self.fields(depth),
            _ => Err(io::Error::other("a value has an unknown type")),
        }
    }

    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.reader.read_exact(&mut byte).map(|()| byte[0])
    }

    fn unsigned(&mut self) -> io::Result<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(io::Error::other("a number has no end"))
    }

    fn signed(&mut self) -> io::Result<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn skip(&mut self, length: u64) -> io::Result<()> {
        let skipped = io::copy(&mut self.reader.by_ref().take(length), &mut io::sink())?;
        if skipped == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}
