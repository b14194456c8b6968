//! Runs one operator. It works in rounds: all that waits in the queue is split by key, the
//! partitions work on their shares at once, and their outputs are joined in the order of the input.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::fan_in::{FanIn, State};
use super::partition;
use super::queue::{Delivery, Inbox, Outlet, Signal};
use super::reorder::{self, Reorder};
use super::running::joined;
use crate::operator::BYTES_BEFORE_PAUSE;
use crate::{Error, Message, Operator, OperatorPlan, Output, Result, Watermark, columns};

const MAX_ROUND: usize = 1024;

#[derive(Clone)]
enum Work {
    Push(RecordBatch),
    Advance(Watermark),
    Tick,
    Finish,
    /// This partition has no share in a batch.
    Nothing,
}

pub(super) struct OperatorTask {
    plan: Arc<OperatorPlan>,
    partitions: Vec<Box<dyn Operator>>,
    inputs: FanIn,
    outputs: FanIn,
    outlet: Outlet,
    /// The state of all operators in the graph.
    graph_state_bytes: Arc<AtomicU64>,
}

impl OperatorTask {
    pub(super) fn new(plan: OperatorPlan, outlet: Outlet, graph_state_bytes: Arc<AtomicU64>) -> Self {
        let count = if plan.keys.is_empty() { 1 } else { outlet.node.context.settings().threads };
        let instance = |_| match &plan.order {
            Some(column) => Box::new(Reorder::new(plan.instance(), column.clone())) as Box<dyn Operator>,
            None => plan.instance(),
        };
        Self {
            partitions: (0..count).map(instance).collect(),
            inputs: FanIn::new(outlet.node.inputs.len()),
            outputs: FanIn::new(count),
            plan: Arc::new(plan),
            outlet,
            graph_state_bytes,
        }
    }

    pub(super) async fn run(mut self, mut inbox: Inbox) -> Result<()> {
        let mut all_whole = true;
        let period = self.plan.tick_period;
        let next_tick = || period.and_then(|period| Instant::now().checked_add(period));
        let mut tick_due = next_tick();
        while !self.inputs.all_ended() {
            let mut deliveries = Vec::new();
            let receiving = inbox.recv_many(&mut deliveries, MAX_ROUND);
            let received = match tick_due {
                Some(due) => timeout_at(due, receiving).await.ok(),
                None => Some(receiving.await),
            };
            if received == Some(0) {
                // An input vanished, so it has failed, and its error is about to stop the graph.
                return Ok(());
            }
            let (mut round, mut shares) = (Vec::new(), Vec::new());
            for Delivery { input, signal, bytes, share } in deliveries {
                all_whole &= !matches!(signal, Signal::End { whole: false });
                self.accept(input, signal, bytes, &mut round);
                shares.push(share);
            }
            // The queue refills while this round is worked on.
            drop(shares);
            if self.inputs.all_ended() {
                round.push(Work::Finish);
            } else if tick_due.is_some_and(|due| Instant::now() >= due) {
                round.push(Work::Tick);
                tick_due = next_tick();
            }
            self.work_on(round).await?;
            if self.inputs.none_active() && !self.inputs.all_ended() {
                self.outlet.send(Message::Idle).await?;
            }
        }
        self.outlet.end(all_whole).await;
        Ok(())
    }

    fn accept(&mut self, input: usize, signal: Signal, bytes: usize, round: &mut Vec<Work>) {
        let watermarks = match signal {
            Signal::Message(Message::Batch(batch)) => {
                self.outlet.node.context.stats.input.add(batch.num_rows(), bytes);
                self.inputs.wake(input);
                return round.push(Work::Push(batch));
            }
            Signal::Message(Message::Watermark(watermark)) => self.inputs.promise(input, watermark),
            Signal::Message(Message::Idle) => self.inputs.leave(input, State::Idle),
            Signal::Message(Message::Checkpoint(_)) => return,
            Signal::End { .. } => self.inputs.leave(input, State::Ended),
        };
        round.extend(watermarks.into_iter().map(Work::Advance));
    }

    async fn work_on(&mut self, round: Vec<Work>) -> Result<()> {
        let mut began = Instant::now();
        let is_push: Vec<bool> = round.iter().map(|work| matches!(work, Work::Push(_))).collect();
        let (plan, count) = (self.plan.clone(), self.partitions.len());
        let room = (plan.order.is_none() && plan.output_order.is_empty()).then_some(BYTES_BEFORE_PAUSE);
        // Several operators draw on one limit.
        let memory_share = self.outlet.node.context.settings().memory_limit.map(|limit| limit / 4 / count);
        let mut shares = joined(spawn_blocking(move || split_work(round, &plan, count)).await)?;
        // It takes one pass, unless an operator pauses.
        while shares.iter().any(|share| !share.is_empty()) {
            let workers: Vec<_> = std::iter::zip(self.partitions.drain(..), shares.drain(..))
                .map(|(operator, share)| spawn_blocking(move || work_through(operator, share, room, memory_share)))
                .collect();
            let mut outputs = Vec::new();
            for worker in workers {
                let (operator, output, rest) = joined(worker.await)?;
                self.partitions.push(operator);
                outputs.push(output.into_iter());
                shares.push(rest);
            }
            self.outlet.node.context.stats.add_busy(began.elapsed());
            self.check_memory()?;
            for is_push in is_push.iter().take(outputs.iter().map(ExactSizeIterator::len).max().unwrap_or(0)) {
                let of_all_partitions = outputs.iter_mut().map(|own| own.next().unwrap_or_default()).collect();
                self.emit(of_all_partitions, !is_push).await?;
            }
            began = Instant::now();
        }
        Ok(())
    }

    /// Sends what the partitions made of one piece of work: the rows first, then the promises about them.
    async fn emit(&mut self, outputs: Vec<Output>, may_sort: bool) -> Result<()> {
        let context = &self.outlet.node.context;
        let (mut batches, mut watermarks) = (Vec::new(), Vec::new());
        for (partition, output) in outputs.into_iter().enumerate() {
            output.notices.into_iter().for_each(|notice| context.report(notice));
            for message in output.messages {
                match message {
                    Message::Batch(batch) => batches.push(batch),
                    Message::Watermark(watermark) => watermarks.extend(self.outputs.promise(partition, watermark)),
                    Message::Idle | Message::Checkpoint(_) => {}
                }
            }
        }
        if may_sort && !self.plan.output_order.is_empty() && !batches.is_empty() {
            let plan = self.plan.clone();
            batches =
                Vec::from_iter(joined(spawn_blocking(move || reorder::sorted(&batches, &plan.output_order)).await)?);
        }
        for message in batches.into_iter().map(Message::Batch).chain(watermarks.into_iter().map(Message::Watermark)) {
            self.outlet.send(message).await?;
        }
        Ok(())
    }

    fn check_memory(&self) -> Result<()> {
        let context = &self.outlet.node.context;
        let held = self.partitions.iter().map(|operator| operator.state_bytes() as u64).sum();
        let growth = u64::wrapping_sub(held, context.stats.state_bytes.swap(held, Relaxed));
        let total = self.graph_state_bytes.fetch_add(growth, Relaxed).wrapping_add(growth);
        match context.settings().memory_limit {
            Some(limit) if total > limit as u64 => Err(Error::other(format!(
                "the operators hold {total} bytes, {held} of them here, and the memory limit is {limit}; \
                 raise it, or use windows or fewer groups"
            ))),
            _ => Ok(()),
        }
    }
}

/// For each partition, its share of each piece of work.
fn split_work(round: Vec<Work>, plan: &OperatorPlan, partitions: usize) -> Result<Vec<VecDeque<Work>>> {
    let needed = plan.input_columns();
    let mut shares = vec![VecDeque::with_capacity(round.len()); partitions];
    for work in round {
        let Work::Push(mut batch) = work else {
            shares.iter_mut().for_each(|share| share.push_back(work.clone()));
            continue;
        };
        if let Some(needed) = &needed {
            let positions = needed.iter().map(|name| columns::position(batch.schema_ref(), name));
            batch = batch.project(&positions.collect::<Result<Vec<_>>>()?)?;
        }
        for (share, piece) in shares.iter_mut().zip(partition::split(batch, &plan.keys, partitions)?) {
            share.push_back(piece.map_or(Work::Nothing, Work::Push));
        }
    }
    Ok(shares)
}

/// The operator, an output for each piece of work that it began, and the work that a pause has left.
type Worked = (Box<dyn Operator>, Vec<Output>, VecDeque<Work>);

fn work_through(
    mut operator: Box<dyn Operator>,
    mut share: VecDeque<Work>,
    mut room: Option<usize>,
    memory_share: Option<usize>,
) -> Result<Worked> {
    let mut outputs = Vec::with_capacity(share.len());
    while let Some(work) = share.pop_front() {
        let mut out = Output {
            room: room.filter(|_| !matches!(work, Work::Push(_) | Work::Tick)),
            memory_share,
            ..Output::default()
        };
        match &work {
            Work::Push(batch) => operator.push(batch.clone(), &mut out)?,
            Work::Advance(watermark) => operator.advance(watermark, &mut out)?,
            Work::Tick => operator.tick(&mut out)?,
            Work::Finish => operator.finish(&mut out)?,
            Work::Nothing => {}
        }
        let has_paused = out.has_paused;
        room = out.room.or(room);
        outputs.push(out);
        if has_paused {
            share.push_front(work);
            break;
        }
    }
    Ok((operator, outputs, share))
}
