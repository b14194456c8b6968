//! The few arguments of an event that are kept. All others may hold anything, secrets too, and are never copied.

use lagline_jobs::assign::numbering::MAX_RANKS;

use super::cursor::{Cursor, Scanned};
use crate::trace::label::Category;
use crate::trace::record::{Field, Record};

/// The arguments that describe what an event is, and repeat from step to step.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Traits<'a> {
    pub(super) comm: Option<&'a [u8]>,
    /// The collective's name, or XLA's category.
    pub(super) operation: Option<&'a [u8]>,
    pub(super) group_size: Option<i64>,
    pub(super) device: Option<i64>,
    pub(super) rank: Option<i64>,
    pub(super) marks_step: bool,
}

#[derive(Default)]
pub(super) struct Args<'a> {
    pub(super) stream: Option<i64>,
    pub(super) traits: Traits<'a>,
    /// Whether a value was `inf` or `nan`, which JSON does not have.
    pub(super) has_bare_word: bool,
    elements: Option<i64>,
    element_size: Option<i64>,
}

impl<'a> Args<'a> {
    /// Reads the object at `cursor`. What differs from event to event goes into `record`.
    pub(super) fn read(&mut self, mut cursor: Cursor<'a>, category: Category, record: &mut Record) -> Scanned<()> {
        let cursor = &mut cursor;
        let mut has_more = cursor.enter(b'{', b'}')?;
        while has_more {
            match cursor.key()? {
                b"correlation" | b"correlation_id" => {
                    record.set(Field::Correlation, cursor.integer()?.filter(|id| *id != 0))
                }
                b"External id" | b"external id" => record.set(Field::Call, cursor.integer()?.filter(|id| *id != 0)),
                b"device" => self.traits.device = cursor.integer()?,
                b"stream" => self.stream = cursor.integer()?,
                b"bytes" => record.set(Field::Bytes, cursor.integer()?),
                b"memcpy_details" | b"memset_details" => record.set(Field::Bytes, size_in_details(cursor.value()?)),
                b"Process Group Name" => self.traits.comm = name(cursor)?.filter(|name| !name.is_empty()),
                b"Collective name" | b"hlo_category" => self.traits.operation = name(cursor)?,
                b"Group size" => self.traits.group_size = count(cursor)?,
                b"Seq" => record.set(Field::Seq, count(cursor)?),
                b"Src Rank" | b"Dst Rank" => record.set(Field::Peer, count(cursor)?),
                b"In msg nelems" | b"Out msg nelems" => self.elements = self.elements.max(count(cursor)?),
                b"dtype" => self.element_size = element_size(cursor.value()?),
                b"rank" | b"global_rank" | b"g_rk" => self.traits.rank = rank(cursor)?.or(self.traits.rank),
                b"microbatch" | b"micro_batch" | b"microbatch_id" => record.set(Field::Microbatch, count(cursor)?),
                b"pp_rank" | b"pp_rk" | b"stage" => record.set(Field::Stage, count(cursor)?),
                b"peer" | b"peer_rank" if category == Category::Other => record.set(Field::Peer, count(cursor)?),
                b"seq" if category == Category::Other => record.set(Field::Seq, count(cursor)?),
                b"group" | b"comm" if category == Category::Other => {
                    self.traits.comm = name(cursor)?.filter(|name| !matches!(*name, b"" | b"null"))
                }
                key @ (b"iteration" | b"step" | b"step_num") if category == Category::Other => {
                    let step = count(cursor)?;
                    record.set(Field::Step, step);
                    self.traits.marks_step |= key == b"step_num" && step.is_some();
                }
                _ => self.skip(cursor)?,
            }
            has_more = cursor.has_more(b'}')?;
        }
        record
            .set(Field::Bytes, self.elements.zip(self.element_size).and_then(|(count, size)| count.checked_mul(size)));
        Ok(())
    }

    #[inline(always)]
    fn skip(&mut self, cursor: &mut Cursor<'a>) -> Scanned<()> {
        let is_quoted = cursor.peek()? == b'"';
        let is_not_finite =
            matches!(cursor.value()?, [b'i' | b'I' | b'N', ..] | [b'n', b'a', ..] | [b'-', b'A'..=b'z', ..]);
        self.has_bare_word |= is_not_finite && !is_quoted;
        Ok(())
    }
}

/// A text, a number or a list of ranks. Any other list or object may hold anything.
fn name<'a>(cursor: &mut Cursor<'a>) -> Scanned<Option<&'a [u8]>> {
    let is_nested = matches!(cursor.peek()?, b'{' | b'[');
    Ok(Some(cursor.value()?).filter(|value| !(is_nested && (value.contains(&b'"') || value.contains(&b'{')))))
}

/// Writers put -1 for what they do not know.
fn count(cursor: &mut Cursor<'_>) -> Scanned<Option<i64>> {
    Ok(cursor.integer()?.filter(|count| *count >= 0))
}

pub(super) fn rank(cursor: &mut Cursor<'_>) -> Scanned<Option<i64>> {
    Ok(count(cursor)?.filter(|rank| *rank < MAX_RANKS))
}

/// From XLA's account of a copy or a fill, such as `kind_src:pinned kind_dst:device size:64 dest:0`.
pub(in crate::trace) fn size_in_details(details: &[u8]) -> Option<i64> {
    let mut words = str::from_utf8(details).ok()?.split(' ');
    words.find_map(|word| word.strip_prefix("size:").or(word.strip_prefix("num_bytes:")))?.parse().ok()
}

/// The value of one key in the object at `cursor`.
#[inline(always)]
pub(super) fn find<'a>(mut cursor: Cursor<'a>, wanted: &[u8]) -> Option<Cursor<'a>> {
    cursor.enter(b'{', b'}').ok()?;
    while cursor.key().ok()? != wanted {
        cursor.value().ok()?;
        cursor.expect(b',').ok()?;
    }
    Some(cursor)
}

/// The size of an operator's first input, if shapes were recorded.
pub(super) fn input_bytes(args: Cursor<'_>) -> Option<i64> {
    let first = |key: &[u8]| {
        let mut list = find(args, key)?;
        list.expect(b'[').and_then(|()| list.value()).ok()
    };
    let shape: Vec<i64> = serde_json::from_slice(first(b"Input Dims")?).ok()?;
    shape.into_iter().try_fold(element_size(first(b"Input type")?)?, i64::checked_mul)
}

/// The other end of `c10d::send` or `c10d::recv_`, within its group, if shapes were recorded.
pub(super) fn peer_in_group(args: Cursor<'_>) -> Option<i64> {
    let inputs: Vec<&str> = serde_json::from_slice(find(args, b"Concrete Inputs")?.value().ok()?).ok()?;
    inputs.get(2)?.parse::<u32>().ok().map(i64::from)
}

/// By PyTorch's name for the type, or by C++'s.
fn element_size(name: &[u8]) -> Option<i64> {
    Some(match name.strip_prefix(b"c10::").unwrap_or(name) {
        b"Byte" | b"Char" | b"Bool" | b"QInt8" | b"QUInt8" | b"unsigned char" | b"signed char" | b"bool" => 1,
        name if name.starts_with(b"Float8") || name.starts_with(b"Float4") => 1,
        b"Half" | b"BFloat16" | b"Short" | b"UInt16" | b"short int" => 2,
        b"Float" | b"Int" | b"UInt32" | b"QInt32" | b"ComplexHalf" | b"float" | b"int" => 4,
        b"Double" | b"Long" | b"UInt64" | b"ComplexFloat" | b"double" | b"long int" | b"long" => 8,
        b"ComplexDouble" => 16,
        _ => return None,
    })
}
