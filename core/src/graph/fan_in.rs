//! Merges the watermarks of several inputs: a promise holds once every input has made it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Scalar, Watermark};

/// A watermark without its value: the scope, and the column unless the scope is complete.
type Subject = (Vec<(Arc<str>, Scalar)>, Option<Arc<str>>);

#[derive(Clone, Copy, PartialEq)]
enum State {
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

    /// Returns the watermark that now holds for all inputs, if this one moved it.
    pub(super) fn promise(&mut self, input: usize, watermark: Watermark) -> Option<Watermark> {
        if self.inputs.len() == 1 {
            return Some(watermark);
        }
        let (column, value) = watermark.bound.map_or((None, i64::MAX), |(column, value)| (Some(column), value));
        let subject = (watermark.scope, column);
        let fresh = || Promises { by_input: vec![None; self.inputs.len()], passed_on: None };
        let promises = self.subjects.entry(subject.clone()).or_insert_with(fresh);
        promises.by_input[input] = promises.by_input[input].max(Some(value));
        let moved = advance(&self.inputs, &subject, promises);
        if moved.is_some() && subject.1.is_none() {
            self.subjects.remove(&subject);
        }
        moved
    }

    pub(super) fn wake(&mut self, input: usize) {
        self.inputs[input] = State::Active;
    }

    /// Returns the watermarks that this input was holding back.
    pub(super) fn idle(&mut self, input: usize) -> Vec<Watermark> {
        self.leave(input, State::Idle)
    }

    /// Returns the watermarks that this input was holding back.
    pub(super) fn end(&mut self, input: usize) -> Vec<Watermark> {
        self.leave(input, State::Ended)
    }

    pub(super) fn all_ended(&self) -> bool {
        self.inputs.iter().all(|state| *state == State::Ended)
    }

    pub(super) fn none_active(&self) -> bool {
        !self.inputs.contains(&State::Active)
    }

    fn leave(&mut self, input: usize, state: State) -> Vec<Watermark> {
        self.inputs[input] = state;
        self.subjects.iter_mut().filter_map(|(subject, promises)| advance(&self.inputs, subject, promises)).collect()
    }
}

fn advance(inputs: &[State], subject: &Subject, promises: &mut Promises) -> Option<Watermark> {
    let active = inputs.iter().zip(&promises.by_input).filter(|(state, _)| **state == State::Active);
    // With no input active, nobody holds the furthest promise back.
    let least =
        active.map(|(_, value)| *value).min().unwrap_or_else(|| promises.by_input.iter().copied().max().flatten())?;
    if promises.passed_on >= Some(least) {
        return None;
    }
    promises.passed_on = Some(least);
    Some(Watermark { scope: subject.0.clone(), bound: subject.1.clone().map(|column| (column, least)) })
}
