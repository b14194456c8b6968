//! Turns a checked pipeline into tasks, and watches over them.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::builder::{Part, Pipeline};
use super::operator_task::OperatorTask;
use super::queue::{self, Edge, Outlet};
use super::running::joined;
use super::{derived, sink_task, source_task};
use crate::{Attachment, InputRecord, Result, Scan};

impl Pipeline {
    /// Runs all nodes to their end. The first failure ends the others.
    pub(super) async fn supervise(mut self, stop: watch::Receiver<bool>) -> Result<()> {
        self.open_sinks().await?;
        self.configure_sources();
        let after_live_source = self.after_live_source();

        let mut edges: Vec<Vec<Edge>> = self.nodes.iter().map(|_| Vec::new()).collect();
        let mut inboxes = Vec::new();
        for node in &self.nodes {
            let (ends, inbox) = queue::queue(node.inputs.len(), self.settings.queue_bytes);
            std::iter::zip(&node.inputs, ends).for_each(|(&input, edge)| edges[input].push(edge));
            inboxes.push(inbox);
        }

        let state_bytes = Arc::default();
        let mut tasks = JoinSet::new();
        let mut names = HashMap::new();
        for (index, ((part, edges), inbox)) in self.parts.into_iter().zip(edges).zip(inboxes).enumerate() {
            let node = self.nodes[index].clone();
            let task = match part {
                Part::Source { source, .. } => {
                    let outlet = Outlet { node, schema: source.schema(), edges };
                    tasks.spawn(source_task::run(source, outlet, stop.clone()))
                }
                Part::Operator(mut plan) => {
                    plan.tick_period.take_if(|_| !after_live_source[index]);
                    let (outlet, state_bytes) =
                        (Outlet { schema: node.schema.clone(), node, edges }, Arc::clone(&state_bytes));
                    tasks.spawn(async move { OperatorTask::new(plan, outlet, state_bytes).run(inbox).await })
                }
                Part::Sink(sink) => {
                    let interval = sink.commit_interval().unwrap_or(self.settings.commit_interval);
                    let interval = after_live_source[index].then_some(interval);
                    tasks.spawn(async move { sink_task::run(sink, &node, inbox, interval).await })
                }
            };
            names.insert(task.id(), &self.nodes[index].name);
        }

        while let Some(ended) = tasks.join_next_with_id().await {
            let id = ended.as_ref().map_or_else(|error| error.id(), |(id, _)| *id);
            if let Err(error) = joined(ended.map(|(_, result)| result)) {
                tasks.shutdown().await;
                return Err(error.in_node(names[&id]));
            }
        }
        Ok(())
    }

    async fn open_sinks(&mut self) -> Result<()> {
        for (node, slot) in self.nodes.iter().zip(&mut self.parts) {
            if let Part::Sink(sink) = slot {
                let opening = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(sink.open()));
                let opened = opening.await.unwrap_or_else(|panic| Err(super::running::panicked(&*panic)));
                opened.map_err(|error| error.in_node(&node.name))?;
            }
        }
        Ok(())
    }

    /// Tells each source what its readers have stored, and which columns they need.
    fn configure_sources(&mut self) {
        for index in 0..self.nodes.len() {
            let readers: Vec<&Part> = std::iter::zip(&self.nodes, &self.parts)
                .filter_map(|(node, part)| node.inputs.contains(&index).then_some(part))
                .collect();
            let stored: Option<Vec<InputRecord>> = readers.iter().find_map(|reader| match reader {
                Part::Sink(sink) => sink.stored(),
                _ => None,
            });
            let needed: Option<Vec<Vec<String>>> = readers
                .iter()
                .map(|reader| match reader {
                    Part::Operator(plan) => plan.input_columns(),
                    _ => None,
                })
                .collect();
            let filters = Vec::from_iter(derived::common_filter(&readers));
            let (reader_count, target) = (readers.len(), self.target_of(index));
            let Part::Source { source, narrowed } = &mut self.parts[index] else { continue };
            if let Some(stored) = stored {
                source.resume(&stored, reader_count == 1);
            }
            if let Some(target) = target {
                source.set_target(target);
            }
            // A snapshot has to hold every column, since any may be queried.
            if let Some(needed) = needed.filter(|_| self.settings.snapshot_bytes == 0 && !*narrowed) {
                source.narrow(&Scan::new(Some(needed.concat()), filters));
            }
        }
    }

    /// The target of the sink that reads this source and no other, unless another of its readers takes checkpoints too.
    fn target_of(&self, source: usize) -> Option<Attachment> {
        let readers = std::iter::zip(&self.nodes, &self.parts).filter(|(node, _)| node.inputs.contains(&source));
        let mut keepers = readers.filter_map(|(node, part)| match part {
            Part::Sink(sink) => sink.stored().map(|_| sink.target().filter(|_| node.inputs.len() == 1)),
            _ => None,
        });
        keepers.next()?.filter(|_| keepers.next().is_none())
    }

    fn after_live_source(&self) -> Vec<bool> {
        let mut live: Vec<bool> = Vec::new();
        for (node, part) in self.nodes.iter().zip(&self.parts) {
            live.push(match part {
                Part::Source { source, .. } => source.is_live(),
                _ => node.inputs.iter().any(|&input| live[input]),
            });
        }
        live
    }
}
