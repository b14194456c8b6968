//! Numbers from their decimal digits, with no trip through a float.

use super::cursor::{Cursor, Scanned};
use crate::number::scaled_bytes;

impl Cursor<'_> {
    /// A value in microseconds, as nanoseconds. `None` if it is no number, or too large.
    #[inline(always)]
    pub(super) fn nanoseconds(&mut self) -> Scanned<Option<i64>> {
        self.peek()?;
        if let Some(text) = self.rest().first_chunk::<32>()
            && let Some((nanoseconds, length)) = plain_nanoseconds(text)
        {
            self.at += length;
            return Ok(Some(nanoseconds));
        }
        Ok(scaled_bytes(self.value()?, 3))
    }

    /// A whole number of up to 16 digits. At any other value, the cursor stays.
    #[inline(always)]
    pub(super) fn plain_integer(&mut self) -> Option<i64> {
        let text = self.rest().first_chunk::<32>()?;
        let (value, length) = leading_digits(text);
        (length > 0 && ends_number(text[length])).then(|| {
            self.at += length;
            value as i64
        })
    }

    /// A whole number, quoted or not. `None` for any other value.
    #[inline(always)]
    pub(super) fn integer(&mut self) -> Scanned<Option<i64>> {
        self.peek()?;
        match self.plain_integer() {
            Some(value) => Ok(Some(value)),
            None => Ok(scaled_bytes(self.value()?, 0)),
        }
    }
}

#[inline(always)]
fn ends_number(byte: u8) -> bool {
    matches!(byte, b',' | b'}' | b'\n' | b' ')
}

/// The usual case: digits, and perhaps three decimals. Also returns the length.
#[inline(always)]
fn plain_nanoseconds(text: &[u8; 32]) -> Option<(i64, usize)> {
    let (whole, length) = leading_digits(text);
    let (fraction, end) = match text[length..] {
        _ if length == 0 => return None,
        [b'.', a @ b'0'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', ..] => {
            (u64::from(a - b'0') * 100 + u64::from(b - b'0') * 10 + u64::from(c - b'0'), length + 4)
        }
        _ => (0, length),
    };
    ends_number(text[end]).then_some((i64::try_from(whole * 1000 + fraction).ok()?, end))
}

/// The value and the count of the first digits, 16 at most.
#[inline(always)]
fn leading_digits(text: &[u8; 32]) -> (u64, usize) {
    const POWERS: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let [first, second, ..]: [[u8; 8]; 4] = bytemuck::cast(*text);
    match eight_digits(first) {
        (high, 8) => {
            let (low, count) = eight_digits(second);
            (high * POWERS[count] + low, 8 + count)
        }
        short => short,
    }
}

/// Converts up to eight digits at once, as lanes of one integer: pairs, then fours, then all.
#[inline(always)]
fn eight_digits(text: [u8; 8]) -> (u64, usize) {
    const LANES: u64 = u64::from_le_bytes([1; 8]);
    let digits = u64::from_le_bytes(text) ^ (LANES * 0x30);
    let over_nine = (digits | digits.wrapping_add(LANES * 0x76)) & (LANES * 0x80);
    let count = over_nine.trailing_zeros() / 8;
    let digits = digits.unbounded_shl(64 - 8 * count);
    let pairs = (digits.wrapping_mul(10) + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000).wrapping_add(fours >> 32) & 0xffff_ffff, count as usize)
}
