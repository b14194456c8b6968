//! Buffers the rows of ranks that are ahead, so that a job's ranks reach the diagnosis at the same step.
//!
//! After an outage each node sends many steps at once. The diagnosis has no clock, and would report the nodes that
//! reconnect a moment later as silent.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use arrow::array::{Array, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use lagline_core::{Result, columns};
use lagline_jobs::{self as jobs, JobId};

/// How many steps a rank may be ahead. The diagnosis tolerates that many itself.
const SLACK_STEPS: i64 = 2;
/// How long rows wait for ranks that do not move. It is more than a node's longest pause between connections.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// If a job has more rows buffered, it stops waiting for its slowest ranks.
const MAX_HELD_ROWS: usize = 1 << 21;
const FORGET_AFTER: Duration = Duration::from_secs(600);
/// A step that falls by this much marks the change from time windows, numbered from the epoch, to the job's own steps.
const RENUMBERING_DROP: i64 = 1 << 24;

#[derive(Default)]
pub(super) struct RankAlignment {
    jobs: HashMap<JobId, Job>,
}

struct Job {
    ranks: foldhash::HashMap<Option<i64>, Rank>,
    world_size: Option<i64>,
    /// Whether ranks that have sent no step yet are waited for.
    awaits_newcomers: bool,
    /// By step. A row without one goes with the last step of its rank.
    held: BTreeMap<i64, Vec<RecordBatch>>,
    held_rows: usize,
    /// When the rows began to wait, or the last ranks moved.
    waiting_since: Instant,
    last_step: Option<i64>,
    heard: Instant,
}

struct Rank {
    step: i64,
    moved: Instant,
    is_awaited: bool,
}

impl RankAlignment {
    /// Takes rows of the `activity` table.
    pub(super) fn push(&mut self, batch: &RecordBatch, now: Instant) -> Result<()> {
        let [ranks, steps, sizes] = ["rank", "step", "world_size"].map(|name| columns::integers(batch, name));
        let (ranks, steps, sizes) = (ranks?, steps?, sizes?);
        let get = |column: &Int64Array, row| column.is_valid(row).then(|| column.value(row));
        let key = |row| (get(&ranks, row), get(&steps, row));
        for segment in jobs::segments(batch)? {
            let job = self.jobs.entry(segment.job()).or_insert_with(|| Job::new(now));
            let mut rows = segment.rows;
            while !rows.is_empty() {
                let (start, (rank, step)) = (rows.start, key(rows.start));
                rows.start = rows.clone().find(|&row| key(row) != (rank, step)).unwrap_or(rows.end);
                job.world_size = job.world_size.max((start..rows.start).find_map(|row| get(&sizes, row)));
                job.hold(rank, step, batch.slice(start, rows.start - start), now);
            }
        }
        Ok(())
    }

    /// The rows that need wait no longer, a batch for each job.
    pub(super) fn release(&mut self, now: Instant) -> Result<Vec<RecordBatch>> {
        self.jobs.retain(|_, job| job.held_rows > 0 || now - job.heard < FORGET_AFTER);
        let waiting = self.jobs.values_mut().filter(|job| job.held_rows > 0);
        waiting.filter_map(|job| job.release(now)).collect()
    }

    pub(super) fn release_all(&mut self) -> Result<Vec<RecordBatch>> {
        self.jobs.values_mut().filter_map(|job| job.take_through(i64::MAX)).collect()
    }
}

impl Job {
    fn new(now: Instant) -> Self {
        let (ranks, world_size, held, held_rows, last_step) = Default::default();
        Self { ranks, world_size, awaits_newcomers: true, held, held_rows, waiting_since: now, last_step, heard: now }
    }

    fn hold(&mut self, rank: Option<i64>, step: Option<i64>, rows: RecordBatch, now: Instant) {
        let known = self.ranks.get(&rank).map(|rank| rank.step);
        let counts_anew = known.zip(step).is_some_and(|(known, step)| known.saturating_sub(step) > RENUMBERING_DROP);
        if counts_anew {
            self.held = BTreeMap::from([(i64::MIN, std::mem::take(&mut self.held).into_values().flatten().collect())]);
        }
        if let Some(step) = step.filter(|_| step > known || counts_anew) {
            self.ranks.insert(rank, Rank { step, moved: now, is_awaited: true });
        }
        if self.held_rows == 0 || (known.is_none() && step.is_some()) {
            self.waiting_since = now;
        }
        (self.held_rows, self.heard) = (self.held_rows + rows.num_rows(), now);
        self.held.entry(step.or(known).unwrap_or(i64::MIN)).or_default().push(rows);
    }

    /// The step of the last rank that is waited for.
    fn last_step(&self) -> i64 {
        let is_whole = self.world_size.is_some_and(|size| self.ranks.len() as i64 >= size);
        let awaited = self.ranks.values().filter(|rank| rank.is_awaited).map(|rank| rank.step);
        awaited.chain((self.awaits_newcomers && !is_whole).then_some(i64::MIN)).min().unwrap_or(i64::MAX)
    }

    fn release(&mut self, now: Instant) -> Option<Result<RecordBatch>> {
        let last_step = self.last_step();
        if self.last_step.replace(last_step) != Some(last_step) {
            self.waiting_since = now;
        }
        let is_full = self.held_rows > MAX_HELD_ROWS;
        if is_full || now - self.waiting_since >= MAX_WAIT {
            self.awaits_newcomers = false;
            for rank in self.ranks.values_mut() {
                rank.is_awaited &= rank.step > last_step && rank.moved > self.waiting_since;
            }
        }
        self.take_through(self.last_step().saturating_add(SLACK_STEPS))
    }

    fn take_through(&mut self, step: i64) -> Option<Result<RecordBatch>> {
        let parts = Vec::from_iter(self.held.extract_if(..=step, |_, _| true).flat_map(|(_, parts)| parts));
        self.held_rows -= parts.iter().map(RecordBatch::num_rows).sum::<usize>();
        Some(concat_batches(parts.first()?.schema_ref(), &parts).map_err(Into::into))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringArray};

    use super::*;

    /// Pushes steps of one of two ranks, and returns the steps that are released.
    fn send(alignment: &mut RankAlignment, rank: i64, steps: &[Option<i64>], now: Instant) -> Vec<Option<i64>> {
        let columns: [(_, ArrayRef); 4] = [
            ("job", Arc::new(StringArray::from(vec!["job"; steps.len()]))),
            ("rank", Arc::new(Int64Array::from_value(rank, steps.len()))),
            ("step", Arc::new(Int64Array::from(steps.to_vec()))),
            ("world_size", Arc::new(Int64Array::from_value(2, steps.len()))),
        ];
        let columns = columns.map(|(name, column)| (name, column, true));
        alignment.push(&RecordBatch::try_from_iter_with_nullable(columns).unwrap(), now).unwrap();
        let released = alignment.release(now).unwrap();
        released.iter().flat_map(|batch| Vec::from_iter(&columns::integers(batch, "step").unwrap())).collect()
    }

    #[test]
    fn a_rank_waits_for_one_that_moves_and_not_long_for_one_that_does_not() {
        let (alignment, began) = (&mut RankAlignment::default(), Instant::now());
        let after = |seconds| began + Duration::from_secs(seconds);
        assert_eq!(send(alignment, 0, &[Some(1), Some(5), Some(9), None], began), []);
        assert_eq!(send(alignment, 1, &[Some(1)], after(4)), [Some(1), Some(1)]);
        assert_eq!(send(alignment, 1, &[Some(3)], after(8)), [Some(3), Some(5)]);
        assert_eq!(send(alignment, 1, &[], after(12)), []);
        assert_eq!(send(alignment, 1, &[], after(13)), [Some(9), None]);
        assert_eq!(send(alignment, 0, &[Some(20)], after(14)), [Some(20)]);
    }

    #[test]
    fn windows_of_time_do_not_wait_for_the_steps_that_follow_them() {
        let (alignment, now, window) = (&mut RankAlignment::default(), Instant::now(), Some(800_000_000));
        assert_eq!(send(alignment, 0, &[window], now), []);
        assert_eq!(send(alignment, 0, &[Some(0)], now), [window]);
        assert_eq!(send(alignment, 1, &[window, Some(0)], now), [Some(0), window, Some(0)]);
    }
}
