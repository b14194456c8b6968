//! The `summaries` table. Every event of a running job comes through here, so it does without a [`Grouping`](crate::Grouping).

mod durations;
mod rows;
mod texts;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use foldhash::HashMap;
use lagline_core::{
    Error, Notice, NoticeKind, Operator, OperatorFactory, OperatorPlan, Output, Result, Scalar, Watermark, columns,
};
use lagline_jobs::{self as jobs, FIRST_RUN};
use serde::Deserialize;

use self::durations::Durations;
use self::rows::Rows;
use self::texts::{Shared, TextColumn, TextPool};

const TEXTS: [&str; 4] = ["job", "kind", "name", "clock"];
const INTEGERS: [&str; 5] = [jobs::RUN, "rank", "stream", "step", "duration_ns"];
const BATCH_ROWS: usize = 8192;
/// How often the events of a job that has no steps are summed up.
const STEPLESS_WINDOW_NS: i64 = 60_000_000_000;
/// How often the parts of open windows are emitted, at most.
const TICK: Duration = Duration::from_secs(2);
/// Each part repeats a rank's names. So after a part, the rank waits a tick for each so many of them.
const NAMES_PER_TICK: usize = 50;
const MAX_WAITING_TICKS: usize = 30;

/// The durations of events by job, rank, kind, name, stream and clock: a row for each cluster that [`Kde`](crate::Kde) finds.
///
/// A row has `count` and `sum_ns`, which are exact, `p50` and `p99`, which are within 1%, and its part of the
/// [`LogHistogram`](crate::LogHistogram): `counts` holds the buckets from `first_bucket` on.
///
/// ```
/// use lagline_core::{OperatorFactory, events};
///
/// let plan = lagline_operators::Summarize::default().window(100).plan(&events::schema())?;
/// assert!(plan.schema().field_with_name("sum_ns").is_ok());
/// # Ok::<(), lagline_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Summarize {
    window: Option<u32>,
    #[serde(skip)]
    in_parts: bool,
}

impl Summarize {
    /// The name of its table, in a store and in SQL.
    pub const TABLE: &str = "summaries";

    /// The steps in one window of the summaries that a store keeps.
    pub const STORED_WINDOW: u32 = 100;

    /// Sums up each window of so many steps apart. By default there is one, with null bounds.
    #[must_use]
    pub fn window(mut self, steps: u32) -> Self {
        self.window = Some(steps);
        self
    }

    /// After a live source, also emits what the open windows have gathered every few seconds, so that a kill loses little.
    #[must_use]
    pub fn in_parts(mut self) -> Self {
        self.in_parts = true;
        self
    }
}

impl OperatorFactory for Summarize {
    const NAME: &str = "summarize";
    const ABOUT: &str = "The durations of each rank's kernels, phases and collectives, as clusters with histograms.";
    const OPTION_DOCS: &[(&str, &str)] =
        &[("window", "A number of steps; by default there is one window, with null bounds.")];

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        if self.window == Some(0) {
            return Err(Error::config("option `window` must be at least 1 step"));
        }
        let is_present = |name: &&str| input.column_with_name(name).is_some();
        for name in INTEGERS.into_iter().filter(is_present).chain(["duration_ns"]) {
            columns::integer_field(input, name)?;
        }
        let window = self.window.map(i64::from);
        let plan = OperatorPlan::new(rows::schema(), move || Summarizing { window, ..Summarizing::default() })
            .keyed_by(["job", "rank"].into_iter().filter(is_present))
            .reads(TEXTS.into_iter().chain(INTEGERS).filter(is_present))
            .output_sorted_by(["job", "rank", jobs::RUN]);
        Ok(if self.in_parts { plan.ticks_every(TICK) } else { plan })
    }
}

/// A job's name, a rank and a run. A watermark holds for all runs of a name.
type Owner = (Option<Arc<str>>, Option<i64>, i64);

/// The kind, name and clock by [address](Shared::address), and the stream.
type Subject = ([usize; 3], Option<i64>);

#[derive(Default)]
struct Window {
    groups: HashMap<Subject, ([Option<Shared>; 3], Durations)>,
    bytes: usize,
}

#[derive(Default)]
struct Rank {
    /// By their first step. Events without a step have a window of their own.
    windows: BTreeMap<Option<i64>, Window>,
    stepless_window: Option<i64>,
    /// How many ticks pass before its next part.
    waiting_ticks: usize,
}

#[derive(Default)]
struct Summarizing {
    window: Option<i64>,
    pool: TextPool,
    ranks: BTreeMap<Owner, Rank>,
    bytes: usize,
}

impl Summarizing {
    fn emit(&mut self, windows: Vec<(Owner, Option<i64>, Window)>, out: &mut Output) -> Result<()> {
        if windows.is_empty() {
            return Ok(());
        }
        let mut rows = Rows::default();
        for (owner, start, window) in windows {
            self.bytes -= window.bytes;
            let bounds = start.zip(self.window).map(|(start, size)| (start, start.saturating_add(size)));
            let mut groups: Vec<_> = window.groups.into_iter().map(|((_, stream), group)| (group, stream)).collect();
            groups.sort_unstable_by(|((a, _), a_stream), ((b, _), b_stream)| (a, a_stream).cmp(&(b, b_stream)));
            for ((texts, durations), stream) in groups {
                rows.add(&owner, bounds, &texts, stream, &durations.clusters());
            }
            if rows.len() >= BATCH_ROWS {
                out.batch(std::mem::take(&mut rows).finish()?);
            }
        }
        out.batch(rows.finish()?);
        self.pool.forget_unused();
        Ok(())
    }

    /// The open ranks that a promise is about.
    fn owners(&self, scope: &[(Arc<str>, Scalar)]) -> Vec<Owner> {
        let job = |job: &Scalar| if let Scalar::Text(job) = job { Some(job.clone()) } else { None };
        let rank = |rank: &Scalar| if let Scalar::Int(rank) = rank { Some(*rank) } else { None };
        let range = match scope {
            [] => return self.ranks.keys().cloned().collect(),
            [(column, of)] if &**column == "job" => (job(of), None, i64::MIN)..=(job(of), Some(i64::MAX), i64::MAX),
            [(a, of), (b, number)] if (&**a, &**b) == ("job", "rank") => {
                (job(of), rank(number), i64::MIN)..=(job(of), rank(number), i64::MAX)
            }
            _ => return Vec::new(),
        };
        self.ranks.range(range).map(|(owner, _)| owner.clone()).collect()
    }
}

impl Rank {
    /// Takes out the windows that a bound closes. A late event opens its window again, since summaries add up.
    fn close(&mut self, bound: Option<(&str, i64)>, size: Option<i64>) -> BTreeMap<Option<i64>, Window> {
        let first_open = match (bound, size) {
            (None, _) => return std::mem::take(&mut self.windows),
            (Some(("step", step)), Some(size)) => {
                let open = window_start(step, size);
                self.windows.range(Some(i64::MIN)..Some(open)).next().map(|_| open)
            }
            (Some(("start_ns", time)), Some(_)) => {
                let now = time.div_euclid(STEPLESS_WINDOW_NS);
                self.stepless_window.replace(now).is_some_and(|before| before < now).then_some(i64::MIN)
            }
            _ => None,
        };
        let open = self.windows.split_off(&first_open);
        std::mem::replace(&mut self.windows, open)
    }
}

fn window_start(step: i64, size: i64) -> i64 {
    step.saturating_sub(step.rem_euclid(size))
}

impl Operator for Summarizing {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let [job, kind, name, clock] = TEXTS.map(|column| TextColumn::new(&batch, column, &mut self.pool));
        let (jobs, texts) = (job?, [kind?, name?, clock?]);
        let [run, rank, stream, step, duration] = INTEGERS.map(|column| match batch.column_by_name(column) {
            Some(_) => columns::integers(&batch, column),
            None => Ok(Int64Array::new_null(batch.num_rows())),
        });
        let [runs, ranks, streams, steps, durations] = [run?, rank?, stream?, step?, duration?];
        let get = |column: &Int64Array, row| column.is_valid(row).then(|| column.value(row));
        let place = |row| {
            (jobs.address(row), get(&runs, row), get(&ranks, row), get(&steps, row).filter(|_| self.window.is_some()))
        };

        let (mut row, mut unusable) = (0, 0);
        while row < batch.num_rows() {
            let first @ (_, run, rank, step) = place(row);
            let rank = self.ranks.entry((jobs.get(row).map(Shared::text), rank, run.unwrap_or(FIRST_RUN))).or_default();
            let window =
                rank.windows.entry(step.zip(self.window).map(|(step, size)| window_start(step, size))).or_default();
            let bytes_before = window.bytes;
            while row < batch.num_rows() && place(row) == first {
                match get(&durations, row) {
                    Some(duration @ 0..) => {
                        let subject = (texts.each_ref().map(|column| column.address(row)), get(&streams, row));
                        let (_, known) = window.groups.entry(subject).or_insert_with(|| {
                            window.bytes += size_of::<(Subject, [Option<Shared>; 3], Durations)>();
                            (texts.each_ref().map(|column| column.get(row).cloned()), Durations::default())
                        });
                        window.bytes += known.add(duration);
                    }
                    _ => unusable += 1,
                }
                row += 1;
            }
            self.bytes += window.bytes - bytes_before;
        }
        if unusable > 0 {
            out.report(
                Notice::new(NoticeKind::Skipped, "rows whose `duration_ns` is null or negative").times(unusable),
            );
        }
        Ok(())
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        let mut closed = Vec::new();
        for owner in self.owners(watermark.scope()) {
            let Some(rank) = self.ranks.get_mut(&owner) else { continue };
            let windows = rank.close(watermark.bound(), self.window);
            closed.extend(windows.into_iter().map(|(start, window)| (owner.clone(), start, window)));
            if rank.windows.is_empty() && rank.waiting_ticks == 0 {
                self.ranks.remove(&owner);
            }
        }
        self.emit(closed, out)?;
        let is_of_ranks = watermark.scope().iter().all(|(column, _)| &**column == "job")
            || matches!(watermark.scope(), [(a, _), (b, _)] if (&**a, &**b) == ("job", "rank"));
        if watermark.bound().is_none() && is_of_ranks {
            out.watermark(watermark.clone());
        }
        Ok(())
    }

    fn tick(&mut self, out: &mut Output) -> Result<()> {
        let mut parts = Vec::new();
        self.ranks.retain(|owner, rank| {
            rank.waiting_ticks = rank.waiting_ticks.saturating_sub(1);
            if rank.waiting_ticks == 0 {
                let names: usize = rank.windows.values().map(|window| window.groups.len()).sum();
                rank.waiting_ticks = names.div_ceil(NAMES_PER_TICK).min(MAX_WAITING_TICKS);
                parts.extend(
                    std::mem::take(&mut rank.windows).into_iter().map(|(start, of)| (owner.clone(), start, of)),
                );
            }
            rank.waiting_ticks > 0
        });
        self.emit(parts, out)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        let ranks = std::mem::take(&mut self.ranks).into_iter();
        let windows =
            |(owner, rank): (Owner, Rank)| rank.windows.into_iter().map(move |(start, of)| (owner.clone(), start, of));
        self.emit(ranks.flat_map(windows).collect(), out)
    }

    fn state_bytes(&self) -> usize {
        self.bytes
    }
}
