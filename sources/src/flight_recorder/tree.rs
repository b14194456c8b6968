//! Decoded values. Containers hold indices, so a shared or circular reference costs four bytes, and nothing recurses.

use std::cell::Cell;

/// An entry has about 40 values. With references to them, there may be four times as many.
pub(super) const MAX_VALUES: usize = 1 << 22;
/// How many items and bytes of text a reader may visit, counting what is shared each time.
const MAX_VISITS: usize = 1 << 28;
/// A dump nests five deep.
pub(super) const MAX_DEPTH: usize = 64;

pub(super) type Id = u32;

pub(super) enum Node {
    Null,
    Integer(i64),
    Float(f64),
    Text(u32, u32),
    List(Vec<Id>),
    /// Keys and values in turn.
    Map(Vec<Id>),
}

/// Why decoding stopped.
pub(super) enum Flaw {
    /// What came before it can be used.
    Broken(String),
    /// Nothing of the file is to be used.
    Refused(String),
}

/// The outermost value, if any; and where and why decoding stopped early.
pub(super) type Decoded = (Option<Id>, Option<(String, Flaw)>);

impl Flaw {
    pub(super) fn cut() -> Self {
        Self::Broken("the dump is cut short".into())
    }

    pub(super) fn too_many() -> Self {
        Self::Refused(format!("a dump may hold at most {MAX_VALUES} values, and four times as many references"))
    }

    pub(super) fn too_deep() -> Self {
        Self::Refused(format!("values nest more than {MAX_DEPTH} deep"))
    }
}

#[derive(Default)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    texts: String,
    values: usize,
    visits: Cell<usize>,
}

impl Tree {
    /// Counts one value or reference against the limit.
    pub(super) fn count(&mut self) -> Result<(), Flaw> {
        self.values += 1;
        if self.values > 4 * MAX_VALUES || self.nodes.len() == MAX_VALUES { Err(Flaw::too_many()) } else { Ok(()) }
    }

    pub(super) fn add(&mut self, node: Node) -> Result<Id, Flaw> {
        self.count()?;
        self.nodes.push(node);
        Ok(self.nodes.len() as Id - 1)
    }

    pub(super) fn add_text(&mut self, text: &str) -> Result<Id, Flaw> {
        let start = self.texts.len() as u32;
        self.texts.push_str(text);
        self.add(Node::Text(start, self.texts.len() as u32))
    }

    /// Adds to a list or a map, and says whether `container` is one. A key without its value is left out.
    pub(super) fn extend(&mut self, container: Id, more: &[Id]) -> bool {
        match self.nodes.get_mut(container as usize) {
            Some(Node::List(items)) => items.extend(more),
            Some(Node::Map(items)) => items.extend(&more[..more.len() & !1]),
            _ => return false,
        }
        true
    }

    pub(super) fn value(&self, id: Option<Id>) -> Value<'_> {
        Value { tree: self, node: id.and_then(|id| self.nodes.get(id as usize)).unwrap_or(&Node::Null) }
    }

    /// Whether too much was visited. From then on, all containers and texts look empty.
    pub(super) fn is_exhausted(&self) -> bool {
        self.visits.get() > MAX_VISITS
    }

    fn may_visit(&self, count: usize) -> bool {
        self.visits.set(self.visits.get().saturating_add(count));
        !self.is_exhausted()
    }
}

/// A value of any type. Asked for another type, it gives nothing.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    tree: &'a Tree,
    node: &'a Node,
}

impl<'a> Value<'a> {
    pub(super) fn is_null(self) -> bool {
        matches!(self.node, Node::Null)
    }

    pub(super) fn text(self) -> Option<&'a str> {
        let Node::Text(start, end) = *self.node else { return None };
        self.tree.texts.get(start as usize..end as usize).filter(|text| self.tree.may_visit(text.len() / 4))
    }

    /// JSON dumps write some numbers as strings.
    pub(super) fn integer(self) -> Option<i64> {
        if let Node::Integer(integer) = self.node { Some(*integer) } else { self.text()?.parse().ok() }
    }

    pub(super) fn float(self) -> Option<f64> {
        if let Node::Float(float) = self.node { Some(*float) } else { Some(self.integer()? as f64) }
    }

    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        let items = match self.node {
            Node::List(items) if self.tree.may_visit(items.len()) => &items[..],
            _ => &[],
        };
        items.iter().map(move |id| self.tree.value(Some(*id)))
    }

    pub(super) fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let items = match self.node {
            Node::Map(items) if self.tree.may_visit(items.len() / 2) => &items[..],
            _ => &[],
        };
        items.chunks_exact(2).map(move |pair| (self.tree.value(Some(pair[0])), self.tree.value(Some(pair[1]))))
    }

    /// The values of these keys, null where there is none.
    pub(super) fn fields<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut fields = [self.tree.value(None); N];
        for (key, value) in self.pairs() {
            if let Some(index) = key.text().and_then(|key| keys.iter().position(|wanted| *wanted == key)) {
                fields[index] = value;
            }
        }
        fields
    }
}
