//! What the events of a wide table are: a benchmark's measurements, or a job's steps and phases.

use std::collections::BTreeMap;

use lagline_core::events::secrets::is_secret_name;
use lagline_core::{Notice, NoticeKind};
use lagline_jobs::assign::EARLIEST_DATE_NS;

use super::Plan;
use crate::table::events::header::{ROUNDS, Role};
use crate::table::events::labels::{self, Keys, PARTS};
use crate::table::events::measure::{Extent, Measure};
use crate::table::events::sample::Sample;
use crate::table::events::spelling::{is_in, snake_case};
use crate::table::events::wide::{Naming, WideLayout};

/// Each event of a row gets a copy of its other columns, so only this many are kept.
const MAX_ATTRS: usize = 32;
/// How many rows have to count up before a column is taken for a clock.
const MIN_CLOCK_ROWS: usize = 8;

impl WideLayout {
    /// Settles the roles of all the `columns` in `plan`.
    pub(super) fn new(
        plan: &mut Plan,
        columns: &[Sample<'_>],
        timed: &[(&Sample<'_>, Measure)],
    ) -> Result<Self, String> {
        let (step, rank) = (plan.source_of(columns, "step"), plan.source_of(columns, "rank"));
        let places = ["job", "job_run", "rank", "host", "device", "stage", "microbatch", "clock"];
        let places = places.iter().filter_map(|name| plan.source_of(columns, name)).collect();
        let has_start = plan.source_of(columns, "start_ns").is_some();
        let mut measures = Vec::new();
        for (column, measure) in timed.iter().filter(|(_, measure)| !has_start || measure.name != "launch") {
            let is_alone = timed.len() == 1 && measure.name == "time";
            if holds_dates(column, measure) || (!is_alone && counts_up(column, measure, step, rank)) {
                let reason = format!("the column {:?} holds the readings of a clock, not durations", column.name());
                plan.notices.push(Notice::new(NoticeKind::Skipped, reason));
                plan.settled.insert(column.name().clone(), Role::Extra);
            } else {
                plan.settled.insert(column.name().clone(), Role::Measure(measure.clone()));
                measures.push((column.name(), measure));
            }
        }
        if measures.is_empty() {
            return Err(plan.notices.pop().map_or("no column holds durations".into(), |notice| notice.reason));
        }

        let is_training = rank.is_some()
            || step.is_some_and(|column| !is_in(ROUNDS, &column.spelled))
            || measures.iter().any(|(_, measure)| measure.extent == Extent::Step || measure.rank.is_some());
        let spare = settle_spare(plan, columns);
        let rows = columns.first().map_or(0, |column| column.cells().count());
        let labels = labels::choose(&spare, &Keys { step, places, is_training }, rows);
        let naming = match (&labels[..], &measures[..]) {
            ([], _) if is_training => Naming::Columns,
            ([label], [(_, measure)])
                if is_training && measure.extent == Extent::Row && is_in(PARTS, &snake_case(&label.column)) =>
            {
                Naming::Labels
            }
            _ => Naming::Benchmark,
        };
        let steps = if naming == Naming::Columns { step_columns(&measures) } else { Vec::new() };
        Ok(Self { labels, naming, steps, is_single: measures.len() == 1 })
    }
}

/// Decides which of the columns without a role go into `attrs`, and returns those that could be labels.
fn settle_spare<'a>(plan: &mut Plan, columns: &'a [Sample<'a>]) -> Vec<&'a Sample<'a>> {
    let mut spare = Vec::new();
    for column in columns {
        match plan.role(column.field) {
            Role::Extra | Role::Unitless(_) | Role::Attrs => {}
            Role::Text(name) if name == "name" => {}
            _ => continue,
        }
        let is_private = is_secret_name(column.name()) || column.is_nested();
        let is_kept = !is_private && spare.len() < MAX_ATTRS;
        plan.settled.insert(column.name().clone(), if is_kept { Role::Extra } else { Role::Ignored });
        spare.extend((!is_private).then_some(column));
    }
    spare
}

/// The likeliest column for each rank and clock.
fn step_columns(measures: &[(&String, &Measure)]) -> Vec<String> {
    let mut fitting: Vec<_> = measures.iter().filter(|(_, measure)| measure.extent != Extent::Part).collect();
    fitting.sort_by_key(|(_, measure)| (measure.extent, measure.name.len()));
    let mut chosen = BTreeMap::new();
    for (column, measure) in fitting {
        chosen.entry((measure.rank, measure.clock)).or_insert_with(|| column.to_string());
    }
    chosen.into_values().collect()
}

/// Whether most values are timestamps. As durations they would be over thirty years.
pub(super) fn holds_dates(column: &Sample<'_>, measure: &Measure) -> bool {
    let times = column.numbers(Some(measure.power));
    times.iter().flatten().filter(|time| *time >= EARLIEST_DATE_NS).count() * 2 > times.iter().flatten().count()
}

/// Whether a column such as `elapsed_s` rises with each step of the first rank, to several times its first value.
fn counts_up(column: &Sample<'_>, measure: &Measure, step: Option<&Sample<'_>>, rank: Option<&Sample<'_>>) -> bool {
    let Some(step) = step.filter(|_| measure.extent == Extent::Row) else { return false };
    let (times, steps) = (column.numbers(Some(measure.power)), step.numbers(None));
    let ranks: Vec<&str> = rank.map(|rank| rank.cells().collect()).unwrap_or_default();
    let of_first_rank = steps.iter().zip(&times).enumerate().filter(|(row, _)| ranks.get(*row) == ranks.first());
    let series: Vec<(i64, i64)> = of_first_rank.filter_map(|(_, (step, time))| step.zip(time)).collect();
    series.len() >= MIN_CLOCK_ROWS
        && series.is_sorted_by(|a, b| a.0 < b.0 && a.1 < b.1)
        && series[series.len() - 1].1 / 2 > series[0].1
}
