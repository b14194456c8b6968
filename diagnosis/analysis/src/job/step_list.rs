//! Step numbers in rising order. Where they are evenly spaced, any number of them takes the same room.

#[derive(Clone, Default)]
pub(crate) struct StepList {
    runs: Vec<Run>,
    len: usize,
}

/// Evenly spaced steps.
#[derive(Clone, Copy)]
struct Run {
    /// The place of its first step in the list.
    place: usize,
    first: i64,
    stride: i64,
}

impl Run {
    fn at(&self, place: usize) -> i64 {
        self.first.wrapping_add(self.stride.wrapping_mul((place - self.place) as i64))
    }
}

impl StepList {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn get(&self, place: usize) -> Option<i64> {
        (place < self.len).then(|| self.runs[self.runs.partition_point(|run| run.place <= place) - 1].at(place))
    }

    pub(crate) fn last(&self) -> Option<i64> {
        self.get(self.len.checked_sub(1)?)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = i64> {
        let ends = self.runs.iter().skip(1).map(|run| run.place).chain([self.len]);
        std::iter::zip(&self.runs, ends).flat_map(|(run, end)| (run.place..end).map(|place| run.at(place)))
    }

    /// Adds steps that are in order, wherever they belong. Those that it has are passed over.
    pub(crate) fn add(&mut self, steps: impl IntoIterator<Item = i64>) {
        let mut steps = steps.into_iter().peekable();
        if steps.peek().is_some_and(|first| Some(*first) < self.last()) {
            for known in std::mem::take(self).iter() {
                while let Some(step) = steps.next_if(|step| *step < known) {
                    self.push(step);
                }
                self.push(known);
            }
        }
        steps.for_each(|step| self.push(step));
    }

    fn push(&mut self, step: i64) {
        match self.runs.last_mut() {
            Some(run) if run.at(self.len - 1) >= step => return,
            Some(run) if run.place + 1 == self.len => run.stride = step.wrapping_sub(run.first),
            Some(run) if run.at(self.len) == step => {}
            _ => self.runs.push(Run { place: self.len, first: step, stride: 0 }),
        }
        self.len += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_that_come_in_any_order_end_up_in_few_runs() {
        let mut list = StepList::default();
        list.add((500..1000).step_by(10));
        list.add([i64::MIN, 3]);
        list.add((10..700).step_by(10).chain([i64::MAX]));
        let expected = Vec::from_iter([i64::MIN, 3].into_iter().chain((10..1000).step_by(10)).chain([i64::MAX]));
        assert_eq!(Vec::from_iter(list.iter()), expected);
        assert_eq!(Vec::from_iter((0..200).map_while(|place| list.get(place))), expected);
        assert_eq!(list.runs.len(), 3);
    }
}
