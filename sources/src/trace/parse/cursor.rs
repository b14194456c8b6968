//! A forgiving JSON scanner. It finds where values end, and leaves their meaning to its callers.

use wide::u8x16;

/// How deep arrays and objects may nest in one value.
pub(super) const MAX_DEPTH: u32 = 64;

/// Why a value could not be scanned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ScanError {
    /// The bytes end before it does.
    Short,
    /// It is not JSON.
    Broken,
    TooDeep,
}

pub(super) type Scanned<T> = Result<T, ScanError>;

/// A place in some bytes.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) at: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at }
    }

    #[inline(always)]
    pub(super) fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    /// Moves over white space, and returns the byte after it.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> Scanned<u8> {
        loop {
            let byte = *self.bytes.get(self.at).ok_or(ScanError::Short)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\t' | b'\r') {
                return Ok(byte);
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    pub(super) fn expect(&mut self, byte: u8) -> Scanned<()> {
        if self.peek()? != byte {
            return Err(ScanError::Broken);
        }
        self.at += 1;
        Ok(())
    }

    /// Moves over `text` if it comes next.
    #[inline(always)]
    pub(super) fn take<const N: usize>(&mut self, text: &[u8; N]) -> bool {
        let is_next = self.bytes.get(self.at..self.at + N) == Some(text);
        if is_next {
            self.at += N;
        }
        is_next
    }

    /// Enters an object or array, and tells whether it has members.
    #[inline(always)]
    pub(super) fn enter(&mut self, open: u8, close: u8) -> Scanned<bool> {
        self.expect(open)?;
        let is_empty = self.peek()? == close;
        self.at += usize::from(is_empty);
        Ok(!is_empty)
    }

    /// After a member, tells whether another follows. A comma before `close` is let pass.
    #[inline(always)]
    pub(super) fn has_more(&mut self, close: u8) -> Scanned<bool> {
        if self.take(b", \"") {
            self.at -= 1;
            return Ok(true);
        }
        if self.peek()? == close {
            self.at += 1;
            return Ok(false);
        }
        self.enter(b',', close)
    }

    /// A member's key, and the colon after it.
    #[inline(always)]
    pub(super) fn key(&mut self) -> Scanned<&'a [u8]> {
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    /// What lies between two quotes, with its escapes as they are.
    #[inline(always)]
    pub(super) fn string(&mut self) -> Scanned<&'a [u8]> {
        self.expect(b'"')?;
        let start = self.at;
        loop {
            let block = self.block()?;
            let stops = (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\'))).to_bitmask();
            if stops == 0 {
                self.at += 16;
                continue;
            }
            self.at += stops.trailing_zeros() as usize + 1;
            if self.bytes[self.at - 1] == b'"' {
                return Ok(&self.bytes[start..self.at - 1]);
            }
            self.at += 1;
        }
    }

    /// A number or a word, such as `null` or `inf`.
    #[inline(always)]
    pub(super) fn word(&mut self) -> Scanned<&'a [u8]> {
        let rest = self.rest();
        let is_inside = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+');
        let length = rest.iter().position(|byte| !is_inside(byte)).ok_or(ScanError::Short)?;
        self.at += length;
        if length == 0 { Err(ScanError::Broken) } else { Ok(&rest[..length]) }
    }

    /// A string's content, or else the text of any other value.
    #[inline(always)]
    pub(super) fn value(&mut self) -> Scanned<&'a [u8]> {
        match self.peek()? {
            b'"' => self.string(),
            b'{' | b'[' => {
                let start = self.at;
                self.at = self.end_of_nested(0)?;
                Ok(&self.bytes[start..self.at])
            }
            _ => self.word(),
        }
    }

    fn end_of_nested(mut self, depth: u32) -> Scanned<usize> {
        let (open, close) = if self.peek()? == b'{' { (b'{', b'}') } else { (b'[', b']') };
        let mut has_more = self.enter(open, close)?;
        while has_more {
            if open == b'{' {
                self.key()?;
            }
            match self.peek()? {
                b'{' | b'[' if depth == MAX_DEPTH => return Err(ScanError::TooDeep),
                b'{' | b'[' => self.at = self.end_of_nested(depth + 1)?,
                b'"' => _ = self.string()?,
                _ => _ = self.word()?,
            }
            has_more = self.has_more(close)?;
        }
        Ok(self.at)
    }

    /// Moves past the next brace and returns it, if it is plainly outside any string. Nothing on the way is checked,
    /// except that it opens too few arrays to nest too deep.
    ///
    /// As it stops at every brace, damage cannot make it run over the start of another event.
    #[inline(always)]
    pub(super) fn next_brace(&mut self) -> Option<u8> {
        let (mut quotes, mut arrays) = (0, 0);
        loop {
            let block: &[u8; 32] = self.rest().first_chunk()?;
            let [low, high]: [u8x16; 2] = bytemuck::cast(*block);
            let mask = |test: fn(u8x16) -> u8x16| test(low).to_bitmask() | test(high).to_bitmask() << 16;
            let stops = mask(|bytes| is(bytes, b'{') | is(bytes, b'}') | is(bytes, b'\\'));
            let block_quotes = mask(|bytes| is(bytes, b'"'));
            let opens = mask(|bytes| is(bytes, b'[')) & (stops ^ stops.wrapping_sub(1));
            if opens != 0 {
                arrays += opens.count_ones();
                if arrays > MAX_DEPTH {
                    return None;
                }
            }
            if stops == 0 {
                quotes ^= block_quotes;
                self.at += 32;
                continue;
            }
            quotes ^= block_quotes & (stops ^ (stops - 1));
            let offset = stops.trailing_zeros() as usize;
            self.at += offset + 1;
            return Some(block[offset]).filter(|stop| *stop != b'\\' && quotes.count_ones().is_multiple_of(2));
        }
    }

    /// The next 16 bytes, padded with zeros.
    #[inline(always)]
    fn block(&self) -> Scanned<u8x16> {
        match self.rest().first_chunk() {
            Some(block) => Ok(u8x16::from_array(*block)),
            None => padded(self.rest()),
        }
    }
}

#[inline(always)]
fn is(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

#[cold]
fn padded(rest: &[u8]) -> Scanned<u8x16> {
    let mut block = [0; 16];
    block[..rest.len()].copy_from_slice(rest);
    if rest.is_empty() { Err(ScanError::Short) } else { Ok(u8x16::from_array(block)) }
}
