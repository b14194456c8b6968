//! Merges the watermarks of several inputs: a promise holds once every input has made it, or a wider one.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Scalar, Watermark};

type Scope = Vec<(Arc<str>, Scalar)>;
/// A watermark without its value: the scope, and the column unless the scope is complete.
type Subject = (Scope, Option<Arc<str>>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Active,
    Idle,
    Ended,
}

struct Promises {
    by_input: Vec<Option<i64>>,
    passed_on: Option<i64>,
}

pub(super) struct FanIn {
    inputs: Vec<State>,
    subjects: BTreeMap<Subject, Promises>,
}

impl FanIn {
    pub(super) fn new(inputs: usize) -> Self {
        Self { inputs: vec![State::Active; inputs], subjects: BTreeMap::new() }
    }

    /// Returns the watermarks that this one makes hold for all inputs.
    pub(super) fn promise(&mut self, input: usize, watermark: Watermark) -> Vec<Watermark> {
        if self.inputs.len() == 1 {
            return vec![watermark];
        }
        let (column, value) = watermark.bound.map_or((None, i64::MAX), |(column, value)| (Some(column), value));
        let fresh = || Promises { by_input: vec![None; self.inputs.len()], passed_on: None };
        let promises = self.subjects.entry((watermark.scope.clone(), column)).or_insert_with(fresh);
        promises.by_input[input] = promises.by_input[input].max(Some(value));
        self.advance_within(&watermark.scope)
    }

    pub(super) fn wake(&mut self, input: usize) {
        self.inputs[input] = State::Active;
    }

    pub(super) fn all_ended(&self) -> bool {
        self.inputs.iter().all(|state| *state == State::Ended)
    }

    pub(super) fn none_active(&self) -> bool {
        !self.inputs.contains(&State::Active)
    }

    /// Marks an input as idle or ended. Returns the watermarks that it was holding back.
    pub(super) fn leave(&mut self, input: usize, state: State) -> Vec<Watermark> {
        let was_active = std::mem::replace(&mut self.inputs[input], state) == State::Active;
        if was_active { self.advance_within(&Scope::new()) } else { Vec::new() }
    }

    /// The subjects with this scope; all of them for the empty scope.
    fn subjects_within(&self, scope: &Scope) -> Vec<Subject> {
        let from_scope = self.subjects.range((scope.clone(), None)..).map(|(subject, _)| subject);
        from_scope.take_while(|subject| scope.is_empty() || subject.0 == *scope).cloned().collect()
    }

    fn advance_within(&mut self, scope: &Scope) -> Vec<Watermark> {
        self.subjects_within(scope).into_iter().filter_map(|subject| self.advance(subject)).collect()
    }

    fn advance(&mut self, subject: Subject) -> Option<Watermark> {
        let min = self.min_promise(&subject)?;
        let promises = self.subjects.get_mut(&subject).filter(|promises| promises.passed_on < Some(min))?;
        promises.passed_on = Some(min);
        let (scope, column) = subject;
        if column.is_none() {
            for done in self.subjects_within(&scope) {
                self.subjects.remove(&done);
            }
        }
        Some(Watermark { scope, bound: column.map(|column| (column, min)) })
    }

    fn min_promise(&self, subject: &Subject) -> Option<i64> {
        let (scope, column) = subject;
        let wider = [(scope.clone(), None), (Scope::new(), column.clone()), (Scope::new(), None)];
        let own = self.subjects.get(subject)?;
        let covering = wider.each_ref().map(|wider| self.subjects.get(wider));
        let of_input = |input: usize| covering.iter().flatten().chain([&own]).filter_map(|of| of.by_input[input]).max();
        let active = (0..self.inputs.len()).filter(|&input| self.inputs[input] == State::Active);
        // With no input active, the furthest watermark holds.
        active.map(of_input).min().unwrap_or_else(|| own.by_input.iter().copied().max().flatten())
    }
}
