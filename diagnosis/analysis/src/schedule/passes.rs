//! The passes of one step, and which of them waits for which.

use super::{Direction, Order, Pass};
use crate::replay::dependencies::{Dependencies, Task};

/// A pipeline whose work has yet to be split into microbatches.
pub(super) struct Shape {
    pub(super) order: Order,
    /// Each stage's work in a step.
    pub(super) forward: Vec<f64>,
    /// Likewise; empty if the pipeline runs forward only.
    pub(super) backward: Vec<f64>,
    pub(super) overhead: f64,
}

impl Shape {
    pub(super) fn stages(&self) -> usize {
        self.forward.len()
    }

    /// The work of all stages in a step.
    pub(super) fn work(&self) -> f64 {
        self.forward.iter().chain(&self.backward).sum()
    }

    /// All passes, stage by stage, each stage's in the order in which it runs them.
    pub(super) fn play(&self, microbatches: usize) -> Vec<Pass> {
        // A microbatch goes up the stages and down again. Each of its passes is a task, and waits for the one before.
        let route: Vec<f64> = self.forward.iter().chain(self.backward.iter().rev()).copied().collect();
        let task = |stage: usize, (direction, microbatch): (Direction, usize)| {
            let stop = if direction == Direction::Forward { stage } else { route.len() - 1 - stage };
            (microbatch * route.len() + stop) as Task
        };
        let (mut dependencies, mut durations) = (Dependencies::default(), Vec::new());
        for (stop, work) in (0..microbatches).flat_map(|_| route.iter().enumerate()) {
            let task = dependencies.add_task();
            durations.push(work / microbatches as f64 + self.overhead);
            if stop > 0 {
                dependencies.wait(task, task - 1);
            }
        }
        let turns: Vec<_> = (0..self.stages()).map(|stage| self.turns(stage, microbatches)).collect();
        for (stage, turns) in turns.iter().enumerate() {
            turns.windows(2).for_each(|pair| dependencies.wait(task(stage, pair[1]), task(stage, pair[0])));
        }

        let graph = dependencies.into_graph(f64::from);
        let finishes = graph.play(&durations);
        let mut passes = Vec::with_capacity(finishes.len());
        for (stage, turns) in turns.into_iter().enumerate() {
            let mut free_since = 0.0;
            for (direction, microbatch) in turns {
                let task = task(stage, (direction, microbatch));
                let (start, finish) = (graph.start(task, &finishes), finishes[task as usize]);
                passes.push(Pass { stage, microbatch, direction, start, finish, bubble_before: start - free_since });
                free_since = finish;
            }
        }
        passes
    }

    fn turns(&self, stage: usize, microbatches: usize) -> Vec<(Direction, usize)> {
        let forward = |microbatch| (Direction::Forward, microbatch);
        let backward = |microbatch| (Direction::Backward, microbatch);
        if self.backward.is_empty() {
            return (0..microbatches).map(forward).collect();
        }
        let lead = match self.order {
            Order::GPipe => microbatches,
            Order::OneForwardOneBackward => microbatches.min(self.stages() - 1 - stage),
        };
        let steady = (lead..microbatches).flat_map(|microbatch| [forward(microbatch), backward(microbatch - lead)]);
        (0..lead).map(forward).chain(steady).chain((microbatches - lead..microbatches).map(backward)).collect()
    }
}
