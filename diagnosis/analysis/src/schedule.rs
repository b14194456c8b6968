//! Plays one step of a pipeline schedule: its passes, and which of them waits for which.

use std::fmt;
use std::str::FromStr;

use lagline_core::{Error, Result, options};
use serde::{Deserialize, Serialize};

use crate::replay::dependencies::{Dependencies, Task};

/// The order in which each stage runs its passes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum Order {
    /// All forward passes, then all backward passes.
    #[default]
    #[serde(rename = "gpipe")]
    GPipe,
    /// One forward pass for each later stage, then one forward and one backward pass in turn.
    #[serde(rename = "1f1b")]
    OneForwardOneBackward,
}

/// One microbatch on one stage, in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pass {
    /// The stage, from 0.
    pub stage: usize,
    /// The microbatch, from 0.
    pub microbatch: usize,
    /// Forward or backward.
    pub direction: Direction,
    /// When it starts, counted from the start of the step.
    pub start: f64,
    /// When it ends.
    pub finish: f64,
    /// How long the stage waited for it.
    pub bubble_before: f64,
}

/// The way a pass goes through the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From the first stage to the last.
    Forward,
    /// From the last stage to the first.
    Backward,
}

/// A pipeline whose work has yet to be split into microbatches.
pub struct Workload {
    /// The order of the passes.
    pub order: Order,
    /// Each stage's work in a step.
    pub forward: Vec<f64>,
    /// Likewise; empty if the pipeline runs forward only.
    pub backward: Vec<f64>,
    /// What each pass takes on top of its work.
    pub overhead: f64,
}

impl Workload {
    /// The number of stages.
    pub fn stages(&self) -> usize {
        self.forward.len()
    }

    /// The work of all stages in a step.
    pub fn work(&self) -> f64 {
        self.forward.iter().chain(&self.backward).sum()
    }

    /// All passes, stage by stage, each stage's in the order in which it runs them.
    pub fn play(&self, microbatches: usize) -> Vec<Pass> {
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

impl FromStr for Order {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "gpipe" => Ok(Self::GPipe),
            "1f1b" => Ok(Self::OneForwardOneBackward),
            _ => Err(options::unknown("order", name, ["gpipe", "1f1b"])),
        }
    }
}

impl TryFrom<String> for Order {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GPipe => "GPipe",
            Self::OneForwardOneBackward => "1F1B",
        })
    }
}
