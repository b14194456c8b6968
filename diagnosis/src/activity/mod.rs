//! The first step of the diagnosis: each rank's events, in any order, become a short account of each of its steps.

mod account;
mod columns;
mod digest;
mod intervals;
mod nesting;
mod overlap;
mod prepare;
mod repeats;
pub(crate) mod row;
mod span;
mod steps;
mod stream;
pub(crate) mod tallies;
mod timeline;
mod work;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lagline_core::columns::{field, integer_field};
use lagline_core::{Notice, NoticeKind, Operator, OperatorFactory, OperatorPlan, Output, Result, Scalar, Watermark};
use serde::Deserialize;

use self::columns::{Columns, INTEGERS, RankKey, TEXTS};
use self::row::{ActivityRow, Part};
use self::span::{RankEvents, Span};
use self::stream::{Digesting, Stream};
use crate::names::{Name, Names};
use crate::table::Row;

/// The operator that turns events into the `activity` table: all that the diagnosis needs of them.
///
/// A step's rows come at the watermark on `step` that passes it, and its events are then forgotten. A rank that marks
/// no steps is cut into windows by the watermarks on `start_ns`. Without either, a rank is held until it is complete.
/// [`Watch`](crate::Watch) has an example.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// Holds each rank until it is complete, whatever the watermarks, so that no row is ever too late.
    whole_ranks: bool,
}

impl Activity {
    /// Holds each rank until it is complete, as the diagnosis of files does.
    pub const OF_WHOLE_RANKS: Self = Self { whole_ranks: true };
}

impl OperatorFactory for Activity {
    const NAME: &str = "activity";
    const ABOUT: &str = "What each rank did in each step: its work, its stalls and its collectives.";

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        integer_field(input, "duration_ns")?;
        field(input, "kind")?;
        let present = |name: &&str| input.column_with_name(name).is_some();
        for name in INTEGERS.into_iter().filter(present) {
            integer_field(input, name)?;
        }
        let collector = move || Collector { streams: !self.whole_ranks, ..Collector::default() };
        Ok(OperatorPlan::new(ActivityRow::schema(), collector)
            .keyed_by(["job", "rank"].into_iter().filter(present))
            .reads(TEXTS.into_iter().chain(INTEGERS).chain([tallies::COLUMN]).filter(present)))
    }
}

/// Holds each rank's events until a watermark says that they are whole.
#[derive(Default)]
struct Collector {
    streams: bool,
    names: Names,
    ranks: foldhash::HashMap<RankKey, Rank>,
    held: usize,
}

#[derive(Default)]
struct Rank {
    events: RankEvents,
    /// Present once a watermark has moved within it.
    stream: Option<Stream>,
}

impl Collector {
    /// Has `write` append rows for each of these ranks, and emits them.
    fn emit(
        &mut self,
        mut keys: Vec<RankKey>,
        out: &mut Output,
        write: impl Fn(&mut Option<Stream>, &mut Digesting<'_>),
    ) -> Result<()> {
        const BATCH_ROWS: usize = 16_384;
        keys.sort_by_cached_key(|(job, rank)| (self.names.shared(*job), *rank));
        let mut rows = Vec::new();
        for (index, key) in keys.iter().enumerate() {
            if let Some(Rank { events, stream }) = self.ranks.get_mut(key) {
                self.held -= events.len();
                let identity = &ActivityRow { job: self.names.shared(key.0), rank: key.1, ..ActivityRow::default() };
                write(stream, &mut Digesting { events, identity, names: &self.names, rows: &mut rows });
                self.held += events.len();
            }
            if rows.len() >= BATCH_ROWS || (index + 1 == keys.len() && !rows.is_empty()) {
                out.batch(ActivityRow::batch(&rows)?);
                rows.clear();
            }
        }
        Ok(())
    }

    fn complete(&mut self, keys: Vec<RankKey>, out: &mut Output) -> Result<()> {
        self.emit(keys.clone(), out, |stream, rank| {
            match stream.as_mut().filter(|stream| stream.has_begun()) {
                Some(stream) => stream.finish(rank),
                None => _ = digest::digest(rank.events, None, rank.identity, rank.names, rank.rows),
            }
            std::mem::take(rank.events).progress.write(rank.identity, rank.names, rank.rows);
            rank.rows
                .extend(stream.as_ref().map(|_| ActivityRow { part: Part::End.as_str(), ..rank.identity.clone() }));
        })?;
        keys.iter().for_each(|key| _ = self.ranks.remove(key));
        if self.ranks.is_empty() {
            self.names = Names::default();
        }
        Ok(())
    }

    /// The ranks that a watermark is about, unless it is about some of a rank's rows only.
    fn within(&mut self, scope: &[(std::sync::Arc<str>, Scalar)]) -> Option<Vec<RankKey>> {
        match scope {
            [] => Some(self.ranks.keys().copied().collect()),
            [(column, job)] if &**column == "job" => {
                let job = self.job_named(job);
                Some(self.ranks.keys().filter(|key| key.0 == job).copied().collect())
            }
            [(job_column, job), (rank_column, rank)] if (&**job_column, &**rank_column) == ("job", "rank") => {
                Some(vec![(self.job_named(job), if let Scalar::Int(rank) = rank { Some(*rank) } else { None })])
            }
            _ => None,
        }
    }

    fn job_named(&mut self, job: &Scalar) -> Option<Name> {
        if let Scalar::Text(job) = job { Some(self.names.intern(job)) } else { None }
    }
}

impl Operator for Collector {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let mut columns = Columns::new(&batch, &mut self.names)?;
        let (mut first_row, mut standing) = (0, Vec::new());
        for run in columns.keys(&mut self.names).chunk_by(|a, b| a == b) {
            let Rank { events, stream } = self.ranks.entry(run[0]).or_default();
            self.held -= events.len();
            columns.read(first_row..first_row + run.len(), events, &mut self.names);
            first_row += run.len();
            let lost = if stream.is_some() { stream::keep_bounded(events) } else { 0 };
            if lost > 0 {
                out.report(Notice::new(NoticeKind::Dropped, "events of a step that has too many").times(lost as u64));
            }
            self.held += events.len();
            if self.streams && events.progress.is_standing() {
                standing.push(run[0]);
            }
        }
        // No watermark comes while a job hangs.
        self.emit(standing, out, |_, rank| {
            if rank.events.progress.is_standing() {
                rank.rows.push(digest::rank_row(rank.events, rank.identity, rank.names));
                rank.events.progress.write(rank.identity, rank.names, rank.rows);
            }
        })
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        let Some(keys) = self.within(watermark.scope()) else { return Ok(()) };
        match watermark.bound() {
            None => self.complete(keys, out)?,
            Some(("step", bound)) if self.streams => {
                self.emit(keys, out, |stream, rank| stream.get_or_insert_default().steps_before(bound, rank))?;
            }
            // Windows begin before the moment that ends them, so this one does not hold for the output.
            Some(("start_ns", moment)) if self.streams => {
                return self
                    .emit(keys, out, |stream, rank| stream.get_or_insert_default().windows_before(moment, rank));
            }
            Some(_) => return Ok(()),
        }
        out.watermark(watermark.clone());
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.complete(self.ranks.keys().copied().collect(), out)
    }

    fn state_bytes(&self) -> usize {
        self.held * size_of::<Span>()
    }
}
