//! JSON into a [`Tree`], keeping what is whole of a text that is cut.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::tree::{Decoded, Flaw, Id, MAX_DEPTH, Node, Tree};

/// The dump and its sections are kept even if they do not end. An entry or a group is not.
const OPEN_DEPTHS: usize = 2;

pub(super) fn decode(bytes: &[u8], tree: &mut Tree) -> Decoded {
    let mut builder = Builder { tree, stack: Vec::new(), depth: 0, refusal: None };
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let stop = (&mut builder).deserialize(&mut reader).and_then(|()| reader.end()).err().map(|error| {
        let broken = if error.is_eof() { Flaw::cut() } else { Flaw::Broken("the JSON is damaged".into()) };
        (format!("line {}, column {}", error.line(), error.column()), builder.refusal.take().unwrap_or(broken))
    });
    (builder.stack.first().copied(), stop)
}

/// Leaves each value that it reads on the stack.
struct Builder<'a> {
    tree: &'a mut Tree,
    stack: Vec<Id>,
    depth: usize,
    refusal: Option<Flaw>,
}

impl Builder<'_> {
    fn push<E: de::Error>(&mut self, added: Result<Id, Flaw>) -> Result<(), E> {
        added.map(|id| self.stack.push(id)).map_err(|flaw| {
            self.refusal = Some(flaw);
            E::custom("refused")
        })
    }

    fn add<E: de::Error>(&mut self, node: Node) -> Result<(), E> {
        let added = self.tree.add(node);
        self.push(added)
    }

    /// `next` reads one more item, or says that there is none.
    fn container<E: de::Error>(
        &mut self,
        empty: Node,
        mut next: impl FnMut(&mut Self) -> Result<bool, E>,
    ) -> Result<(), E> {
        if self.depth == MAX_DEPTH {
            return self.push(Err(Flaw::too_deep()));
        }
        let place = self.stack.len();
        self.add(empty)?;
        self.depth += 1;
        let mut outcome = Ok(true);
        while let Ok(true) = outcome {
            outcome = next(self);
        }
        self.depth -= 1;
        self.tree.extend(self.stack[place], &self.stack[place + 1..]);
        self.stack.truncate(place + usize::from(outcome.is_ok() || self.depth < OPEN_DEPTHS));
        outcome.map(drop)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Builder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.add(Node::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.add(Node::Integer(value.into()))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.add(Node::Integer(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.add(value.try_into().map_or(Node::Null, Node::Integer))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.add(Node::Float(value))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        let added = self.tree.add_text(value);
        self.push(added)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.container(Node::List(Vec::new()), |builder| Ok(items.next_element_seed(builder)?.is_some()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<(), A::Error> {
        self.container(Node::Map(Vec::new()), |builder| match pairs.next_key_seed(&mut *builder)? {
            Some(()) => pairs.next_value_seed(builder).map(|()| true),
            None => Ok(false),
        })
    }
}
