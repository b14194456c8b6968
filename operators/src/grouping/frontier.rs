//! Which groups a watermark concerns, found without looking at the others.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::Cell;
use super::layout::Key;

/// How many scopes without open groups are remembered, to tell that their rows are late.
const REMEMBERED_SCOPES: usize = 100_000;

/// What a watermark bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Axis {
    /// Nothing: its scope is complete.
    Whole,
    /// This part of the key.
    Key(usize),
    /// The `order_by` column, which closes no group.
    Order,
}

#[derive(Default)]
struct Scope {
    /// By their position on the axis.
    open: BTreeSet<(i64, Key)>,
    before: Option<i64>,
    is_remembered: bool,
}

/// How far the watermarks of one shape have come, and the groups that they have not closed yet.
pub(super) struct Frontier {
    /// The parts of the key that make a scope.
    pub(super) columns: Vec<usize>,
    pub(super) axis: Axis,
    scopes: HashMap<Vec<Cell>, Scope>,
    remembered: VecDeque<Vec<Cell>>,
    open_count: usize,
}

impl Frontier {
    pub(super) fn new(columns: Vec<usize>, axis: Axis) -> Self {
        Self { columns, axis, scopes: HashMap::default(), remembered: VecDeque::new(), open_count: 0 }
    }

    pub(super) fn insert(&mut self, key: &Key) {
        let entry = (self.position(key), key.clone());
        self.scopes.entry(self.scope_of(key)).or_default().open.insert(entry);
        self.open_count += 1;
    }

    pub(super) fn remove(&mut self, key: &Key) {
        let (cells, entry) = (self.scope_of(key), (self.position(key), key.clone()));
        let Some(scope) = self.scopes.get_mut(&cells) else { return };
        self.open_count -= usize::from(scope.open.remove(&entry));
        if scope.open.is_empty() && !scope.is_remembered {
            self.scopes.remove(&cells);
        }
    }

    /// The bound that the group's scope has reached.
    pub(super) fn bound(&self, key: &[Cell]) -> Option<i64> {
        self.scopes.get(&self.scope_of(key))?.before
    }

    pub(super) fn has_closed(&self, key: &[Cell]) -> bool {
        self.axis != Axis::Order && self.bound(key).is_some_and(|before| self.position(key) < before)
    }

    /// Moves a scope's bound, and returns the groups that this concerns; `None` if it was there already.
    pub(super) fn advance(&mut self, cells: Vec<Cell>, before: i64) -> Option<Vec<Key>> {
        let scope = self.scopes.entry(cells.clone()).or_default();
        if scope.before >= Some(before) {
            return None;
        }
        scope.before = Some(before);
        let passed = scope.open.iter().take_while(|(position, _)| *position < before);
        let keys = passed.map(|(_, key)| key.clone()).collect();
        if !std::mem::replace(&mut scope.is_remembered, true) {
            self.remembered.push_back(cells);
            self.forget_oldest();
        }
        Some(keys)
    }

    pub(super) fn bytes(&self) -> usize {
        let cells = size_of::<Vec<Cell>>() + self.columns.len() * size_of::<Cell>();
        self.open_count * 2 * size_of::<(i64, Key)>() + self.scopes.len() * (2 * cells + size_of::<Scope>())
    }

    fn forget_oldest(&mut self) {
        if self.remembered.len() > REMEMBERED_SCOPES
            && let Some(oldest) = self.remembered.pop_front()
            && let Some(scope) = self.scopes.get_mut(&oldest)
        {
            scope.is_remembered = false;
            if scope.open.is_empty() {
                self.scopes.remove(&oldest);
            }
        }
    }

    fn scope_of(&self, key: &[Cell]) -> Vec<Cell> {
        self.columns.iter().map(|&column| key[column].clone()).collect()
    }

    fn position(&self, key: &[Cell]) -> i64 {
        match self.axis {
            // No bound passes a null.
            Axis::Key(part) => key[part].as_i64().unwrap_or(i64::MAX),
            Axis::Whole | Axis::Order => i64::MIN,
        }
    }
}
