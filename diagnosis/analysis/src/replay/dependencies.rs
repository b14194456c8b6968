//! Tasks that wait for each other, and when each of them finishes.

/// A task's place in [`Dependencies`].
pub(crate) type Task = u32;

/// Each task starts when the last one it waits for has finished, or at 0.
#[derive(Default)]
pub(crate) struct Dependencies {
    tasks: u32,
    /// Pairs of a task and one that it waits for.
    edges: Vec<(Task, Task)>,
}

/// [`Dependencies`] in an order that can be played in one pass, as often as needed.
pub(crate) struct TaskGraph {
    order: Vec<Task>,
    awaited: Lists,
}

/// One list of tasks for each task.
struct Lists {
    starts: Vec<u32>,
    items: Vec<Task>,
}

impl Lists {
    fn new(tasks: u32, pairs: impl Iterator<Item = (Task, Task)> + Clone) -> Self {
        let mut starts = vec![0u32; tasks as usize + 1];
        pairs.clone().for_each(|(task, _)| starts[task as usize + 1] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let (mut next, mut items) = (starts.clone(), vec![0; starts[tasks as usize] as usize]);
        for (task, item) in pairs {
            items[next[task as usize] as usize] = item;
            next[task as usize] += 1;
        }
        Self { starts, items }
    }

    fn of(&self, task: Task) -> &[Task] {
        &self.items[self.starts[task as usize] as usize..self.starts[task as usize + 1] as usize]
    }
}

impl Dependencies {
    pub(crate) fn add_task(&mut self) -> Task {
        self.tasks += 1;
        self.tasks - 1
    }

    pub(crate) fn wait(&mut self, task: Task, awaited: Task) {
        self.edges.push((task, awaited));
    }

    /// A wrong match can make tasks wait for each other in a circle. The one that `moment` puts first then stops waiting.
    pub(crate) fn into_graph(mut self, moment: impl Fn(Task) -> f64) -> TaskGraph {
        let waiters = Lists::new(self.tasks, self.edges.iter().map(|&(task, awaited)| (awaited, task)));
        let mut blockers = vec![0u32; self.tasks as usize];
        self.edges.iter().for_each(|&(task, _)| blockers[task as usize] += 1);
        let mut order: Vec<Task> = (0..self.tasks).filter(|&task| blockers[task as usize] == 0).collect();
        let mut by_moment = None;
        for played in 0..self.tasks as usize {
            if played == order.len() {
                let by_moment = by_moment.get_or_insert_with(|| {
                    let mut tasks: Vec<Task> = (0..self.tasks).collect();
                    tasks.sort_by(|&a, &b| moment(a).total_cmp(&moment(b)));
                    tasks.into_iter()
                });
                let Some(first) = by_moment.find(|&task| blockers[task as usize] > 0) else { break };
                blockers[first as usize] = 0;
                order.push(first);
            }
            for &waiter in waiters.of(order[played]) {
                let left = &mut blockers[waiter as usize];
                if *left == 1 {
                    order.push(waiter);
                }
                *left = left.saturating_sub(1);
            }
        }
        let mut position = vec![0; order.len()];
        order.iter().enumerate().for_each(|(index, &task)| position[task as usize] = index);
        self.edges.retain(|&(task, awaited)| position[awaited as usize] < position[task as usize]);
        TaskGraph { awaited: Lists::new(self.tasks, self.edges.iter().copied()), order }
    }
}

impl TaskGraph {
    /// When `task` can start, given when all tasks finish.
    pub(crate) fn start(&self, task: Task, finishes: &[f64]) -> f64 {
        self.awaited.of(task).iter().map(|&awaited| finishes[awaited as usize]).reduce(f64::max).unwrap_or(0.0)
    }

    /// When each task finishes, given how long each takes.
    pub(crate) fn play(&self, durations: &[f64]) -> Vec<f64> {
        let mut finishes = vec![0.0; durations.len()];
        for &task in &self.order {
            finishes[task as usize] = self.start(task, &finishes) + durations[task as usize];
        }
        finishes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_circle_is_cut_at_its_earliest_task() {
        let mut dependencies = Dependencies::default();
        let [a, b, c] = [(); 3].map(|()| dependencies.add_task());
        [(b, a), (c, b), (a, c)].into_iter().for_each(|(task, awaited)| dependencies.wait(task, awaited));
        let moments = [2.0, 0.0, 1.0];
        assert_eq!(dependencies.into_graph(|task| moments[task as usize]).play(&[1.0; 3]), [3.0, 1.0, 2.0]);
    }
}
