use std::ops::{Index, IndexMut};

/// One figure for each rank and step; NaN where there is none. `grid[rank]` is that rank's series.
#[derive(Clone)]
pub(crate) struct Grid {
    steps: usize,
    values: Vec<f64>,
}

impl Grid {
    pub(crate) fn from_fn(ranks: usize, steps: usize, mut value: impl FnMut(usize, usize) -> f64) -> Self {
        Self { steps, values: (0..ranks * steps).map(|index| value(index / steps, index % steps)).collect() }
    }

    /// The figures of these ranks in one step.
    pub(crate) fn across<'a>(&'a self, ranks: &'a [usize], step: usize) -> impl Iterator<Item = f64> + Clone + 'a {
        ranks.iter().map(move |&rank| self[rank][step])
    }

    /// The figures of one rank in these steps.
    pub(crate) fn along<'a>(&'a self, rank: usize, steps: &'a [usize]) -> impl Iterator<Item = f64> + Clone + 'a {
        steps.iter().map(move |&step| self[rank][step])
    }
}

impl Index<usize> for Grid {
    type Output = [f64];

    fn index(&self, rank: usize) -> &[f64] {
        &self.values[rank * self.steps..][..self.steps]
    }
}

impl IndexMut<usize> for Grid {
    fn index_mut(&mut self, rank: usize) -> &mut [f64] {
        &mut self.values[rank * self.steps..][..self.steps]
    }
}
