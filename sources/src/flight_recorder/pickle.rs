//! Pickle protocols 2 to 5, as data only.
//!
//! serde-pickle will not do here: it copies a shared value for each reference, recurses without a bound, accepts
//! opcodes that import, and gives nothing of a file that is cut.

use super::tree::{Decoded, Flaw, Id, MAX_DEPTH, MAX_VALUES, Node, Tree};

/// The opcodes that import or call something.
const CODE: [(u8, &str); 13] = [
    (b'c', "GLOBAL"),
    (0x93, "STACK_GLOBAL"),
    (b'R', "REDUCE"),
    (b'b', "BUILD"),
    (b'i', "INST"),
    (b'o', "OBJ"),
    (0x81, "NEWOBJ"),
    (0x92, "NEWOBJ_EX"),
    (0x82, "EXT1"),
    (0x83, "EXT2"),
    (0x84, "EXT4"),
    (b'P', "PERSID"),
    (b'Q', "BINPERSID"),
];

pub(super) fn decode(bytes: &[u8], tree: &mut Tree) -> Decoded {
    let mut machine = Machine { rest: bytes, tree, stack: Vec::new(), marks: Vec::new(), memo: Default::default() };
    loop {
        let place = bytes.len() - machine.rest.len();
        match machine.step() {
            Ok(None) => {}
            Ok(Some(root)) => return (Some(root), None),
            Err(flaw) => return (machine.salvage(), Some((format!("byte {place}"), flaw))),
        }
    }
}

struct Machine<'a> {
    rest: &'a [u8],
    tree: &'a mut Tree,
    stack: Vec<Id>,
    /// The stack's height at each open MARK.
    marks: Vec<usize>,
    memo: foldhash::HashMap<u32, Id>,
}

fn damaged() -> Flaw {
    Flaw::Broken("the pickle is damaged".into())
}

impl<'a> Machine<'a> {
    /// Follows one opcode, and gives the result at STOP.
    fn step(&mut self) -> Result<Option<Id>, Flaw> {
        match self.unsigned(1)? as u8 {
            b'.' if self.marks.is_empty() && self.stack.len() == 1 => return Ok(self.stack.pop()),
            // PROTO and FRAME
            0x80 => self.take(1).map(drop)?,
            0x95 => self.take(8).map(drop)?,
            b'(' if self.marks.len() == MAX_DEPTH => return Err(Flaw::too_deep()),
            b'(' => self.marks.push(self.stack.len()),

            b'N' => self.push(Node::Null)?,
            0x88 => self.push(Node::Integer(1))?,
            0x89 => self.push(Node::Integer(0))?,
            b'K' => self.unsigned(1).and_then(|value| self.push(Node::Integer(value as i64)))?,
            b'M' => self.unsigned(2).and_then(|value| self.push(Node::Integer(value as i64)))?,
            b'J' => self.signed(4)?,
            0x8a => self.unsigned(1).and_then(|length| self.signed(length))?,
            0x8b => self.unsigned(4).and_then(|length| self.signed(length))?,
            b'G' => self.unsigned(8).and_then(|bits| self.push(Node::Float(f64::from_bits(bits.swap_bytes()))))?,
            // Strings and bytes, by the width of their length.
            0x8c | b'C' | b'U' => self.text(1)?,
            b'X' | b'B' | b'T' => self.text(4)?,
            0x8d | 0x8e | 0x96 => self.text(8)?,

            // Lists, tuples and sets are all lists here.
            b'}' => self.push(Node::Map(Vec::new()))?,
            b']' | b')' | 0x8f => self.push(Node::List(Vec::new()))?,
            opcode @ 0x85..=0x87 => self.below(usize::from(opcode - 0x84)).and_then(|from| self.gather(from))?,
            b't' | b'l' | 0x91 => self.marks.pop().ok_or_else(damaged).and_then(|from| self.gather(from))?,
            b'a' => self.below(1).and_then(|from| self.fill(from))?,
            b's' => self.below(2).and_then(|from| self.fill(from))?,
            b'e' | b'u' | 0x90 => self.marks.pop().ok_or_else(damaged).and_then(|from| self.fill(from))?,

            b'q' => self.unsigned(1).and_then(|key| self.remember(key))?,
            b'r' => self.unsigned(4).and_then(|key| self.remember(key))?,
            0x94 => self.remember(self.memo.len() as u64)?,
            b'h' => self.recall(1)?,
            b'j' => self.recall(4)?,
            opcode => {
                let Some((_, name)) = CODE.iter().find(|(code, _)| *code == opcode) else { return Err(damaged()) };
                let cause = format!("the pickle would import or call code (opcode {name}), which a dump never does");
                return Err(Flaw::Refused(cause));
            }
        }
        Ok(None)
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8], Flaw> {
        let split = usize::try_from(length).ok().and_then(|length| self.rest.split_at_checked(length));
        let (taken, rest) = split.ok_or_else(Flaw::cut)?;
        self.rest = rest;
        Ok(taken)
    }

    fn unsigned(&mut self, width: u64) -> Result<u64, Flaw> {
        Ok(self.take(width)?.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    /// A number too large for 64 bits becomes null.
    fn signed(&mut self, width: u64) -> Result<(), Flaw> {
        let bytes = self.take(width)?;
        let sign = bytes.last().map_or(0, |last| -i64::from(last >> 7));
        let value = bytes.iter().rev().try_fold(sign, |value, byte| Some(value.checked_mul(256)? | i64::from(*byte)));
        self.push(value.map_or(Node::Null, Node::Integer))
    }

    fn text(&mut self, width: u64) -> Result<(), Flaw> {
        let length = self.unsigned(width)?;
        let Ok(text) = str::from_utf8(self.take(length)?) else { return self.push(Node::Null) };
        self.stack.push(self.tree.add_text(text)?);
        Ok(())
    }

    fn push(&mut self, node: Node) -> Result<(), Flaw> {
        self.stack.push(self.tree.add(node)?);
        Ok(())
    }

    /// Where the top `count` values begin, which must be above the last mark.
    fn below(&self, count: usize) -> Result<usize, Flaw> {
        let floor = self.marks.last().copied().unwrap_or(0);
        self.stack.len().checked_sub(count).filter(|from| *from >= floor).ok_or_else(damaged)
    }

    fn gather(&mut self, from: usize) -> Result<(), Flaw> {
        let items = self.stack.split_off(from.min(self.stack.len()));
        self.push(Node::List(items))
    }

    /// Moves the values from `from` on into the container below them.
    fn fill(&mut self, from: usize) -> Result<(), Flaw> {
        let Some(([.., container], items)) = self.stack.split_at_checked(from) else { return Err(damaged()) };
        let is_filled = self.tree.extend(*container, items);
        self.stack.truncate(from);
        if is_filled { Ok(()) } else { Err(damaged()) }
    }

    fn remember(&mut self, key: u64) -> Result<(), Flaw> {
        if self.memo.len() == MAX_VALUES {
            return Err(Flaw::too_many());
        }
        self.memo.insert(key as u32, *self.stack.last().ok_or_else(damaged)?);
        Ok(())
    }

    fn recall(&mut self, width: u64) -> Result<(), Flaw> {
        let key = self.unsigned(width)? as u32;
        self.tree.count()?;
        self.stack.push(*self.memo.get(&key).ok_or_else(damaged)?);
        Ok(())
    }

    /// Closes the two outer containers with what they have, and drops the entry or group that was being built.
    fn salvage(&mut self) -> Option<Id> {
        if let Some(third) = self.marks.get(2) {
            self.stack.truncate(third.saturating_sub(1));
            self.marks.truncate(2);
        }
        while let Some(from) = self.marks.pop() {
            // What has no container to go to is lost with the rest of the file.
            let _ = self.fill(from);
        }
        self.stack.first().copied()
    }
}
