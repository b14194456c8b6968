//! The figures that cover all of a job: its step times, the heat map, and each rank's split.

use std::ops::Range;

use indexmap::IndexSet;
use lagline_diagnosis::model::{JobModel, RankStep};
use lagline_operators::stats;
use serde_json::{Value, json};

use super::rounded;

const MAX_POINTS: usize = 4000;
/// Beyond this many, the step times are thinned as they come.
const MAX_HELD_POINTS: usize = 1 << 17;
const MAX_ROWS: usize = 128;
const MAX_COLUMNS: usize = 240;
const LAYERS: [&str; 4] = ["excess", "busy", "wait", "transfer"];

#[derive(Default)]
pub(super) struct Overview {
    step_times: Vec<(i64, f64)>,
    /// How many times half of them have been left out.
    thinnings: u32,
    /// The median step time of each chunk.
    medians: Vec<f64>,
    ranks: Vec<RankTotals>,
    columns: Vec<Column>,
    /// How many times the columns have been joined in pairs.
    halvings: u32,
    has_parts: bool,
}

struct RankTotals {
    number: Option<i64>,
    host: Option<String>,
    steps: usize,
    /// Busy, idle, wait, transfer and unknown.
    ns: [f64; 5],
}

/// Some steps of the heat map.
struct Column {
    first: i64,
    last: i64,
    steps: usize,
    /// For each row, how many of the steps it has, and each layer's sum over them.
    cells: Vec<(f64, [f64; LAYERS.len()])>,
}

impl Column {
    fn join(&mut self, later: &Self) {
        (self.last, self.steps) = (later.last, self.steps + later.steps);
        for ((count, sums), (more, values)) in std::iter::zip(&mut self.cells, &later.cells) {
            *count += more;
            std::iter::zip(sums, values).for_each(|(sum, value)| *sum += value);
        }
    }
}

impl Overview {
    pub(super) fn add(&mut self, job: JobModel<'_>, own: Range<usize>) {
        if self.ranks.is_empty() {
            self.has_parts = job.has_parts();
            self.ranks.extend(job.ranks().map(|rank| RankTotals {
                number: rank.number,
                host: rank.host.map(String::from),
                steps: 0,
                ns: [0.0; 5],
            }));
        }
        let times = job.step_times();
        self.add_step_times(&Vec::from_iter(
            own.clone().map(|step| (job.steps()[step], times[step])).filter(|(_, ns)| ns.is_finite()),
        ));
        for step in own {
            let of_ranks = Vec::from_iter((0..job.ranks().len()).map(|rank| job.rank_step(rank, step)));
            for (totals, it) in
                std::iter::zip(&mut self.ranks, &of_ranks).filter_map(|(rank, it)| Some((rank, it.as_ref()?)))
            {
                totals.steps += 1;
                let parts = [it.busy_ns, it.idle_ns, it.wait_ns, it.transfer_ns, it.unknown_ns];
                std::iter::zip(&mut totals.ns, parts).for_each(|(sum, part)| *sum += part);
            }
            self.add_column(self.column(job, step, &of_ranks));
        }
    }

    fn add_step_times(&mut self, points: &[(i64, f64)]) {
        self.medians.push(stats::median(points.iter().map(|(_, ns)| *ns)));
        self.step_times.extend(extremes(points, 2 << self.thinnings));
        while self.step_times.len() > MAX_HELD_POINTS {
            (self.step_times, self.thinnings) = (extremes(&self.step_times, 4).collect(), self.thinnings + 1);
        }
    }

    fn ranks_per_row(&self) -> usize {
        self.ranks.len().div_ceil(MAX_ROWS).max(1)
    }

    /// A row of several ranks has their largest, so that one slow rank shows.
    fn column(&self, job: JobModel<'_>, step: usize, of_ranks: &[Option<RankStep<'_>>]) -> Column {
        let mut cells = vec![(0.0, [0.0; LAYERS.len()]); self.ranks.len().div_ceil(self.ranks_per_row())];
        let own_time = |cell: &RankStep| if self.has_parts { cell.busy_ns + cell.idle_ns } else { cell.length_ns };
        for peers in job.peers() {
            let present = || peers.iter().filter_map(|&rank| Some((rank, of_ranks[rank].as_ref()?)));
            // With steps alone, all ranks take as long as the slowest, so peers are no measure.
            let normal =
                if self.has_parts { stats::quantile(present().map(|(_, cell)| own_time(cell)), 0.25) } else { 0.0 };
            for (rank, cell) in present() {
                let Some((count, largest)) = cells.get_mut(rank / self.ranks_per_row()) else { continue };
                let values = [own_time(cell) - normal, cell.busy_ns, cell.wait_ns, cell.transfer_ns];
                *count = 1.0;
                std::iter::zip(largest, values).for_each(|(largest, ns)| *largest = f64::max(*largest, ns));
            }
        }
        Column { first: job.steps()[step], last: job.steps()[step], steps: 1, cells }
    }

    fn add_column(&mut self, column: Column) {
        let is_open = |last: &Column, halvings: u32| last.steps < 1 << halvings;
        if self.columns.len() == MAX_COLUMNS && !self.columns.last().is_some_and(|last| is_open(last, self.halvings)) {
            let mut narrow = std::mem::take(&mut self.columns).into_iter();
            while let Some(mut first) = narrow.next() {
                narrow.next().inspect(|second| first.join(second));
                self.columns.push(first);
            }
            self.halvings += 1;
        }
        match self.columns.last_mut().filter(|last| is_open(last, self.halvings)) {
            Some(last) => last.join(&column),
            None => self.columns.push(column),
        }
    }

    /// Of very many steps, each run of them keeps its shortest and its longest, so that no stall is lost.
    pub(super) fn step_times(&self) -> Value {
        let size = self.step_times.len().div_ceil(MAX_POINTS / 2).max(1);
        let points = extremes(&self.step_times, size);
        let (steps, ns): (Vec<i64>, Vec<i64>) = points.map(|(step, ns)| (step, rounded(ns))).unzip();
        json!({ "step": steps, "ns": ns, "isThinned": size > 2 })
    }

    /// Each layer's values are in thousandths of the usual step, column after column.
    pub(super) fn heat_map(&self) -> Option<Value> {
        let usual = stats::median(self.medians.iter().copied().filter(|ns| ns.is_finite())).max(1.0);
        let value = |ns: f64| rounded(1e3 * (ns / usual - if self.has_parts { 0.0 } else { 1.0 }).max(0.0));
        let layer = |index: usize| {
            let cells = self.columns.iter().flat_map(|column| &column.cells);
            Value::from_iter(cells.map(|(count, sums)| (*count > 0.0).then(|| value(sums[index] / count))))
        };
        let names = if self.has_parts { &LAYERS[..] } else { &["step"] };
        let rows =
            self.ranks.chunks(self.ranks_per_row()).map(|ranks| [ranks[0].number, ranks[ranks.len() - 1].number]);
        (self.ranks.len() > 1).then(|| {
            json!({
                "rows": Vec::from_iter(rows),
                "columns": Vec::from_iter(self.columns.iter().map(|column| [column.first, column.last])),
                "layers": Value::from_iter(names.iter().enumerate().map(|(index, name)| (*name, layer(index)))),
            })
        })
    }

    /// Each rank as its number, its host's place, and the parts of its mean step.
    pub(super) fn splits(&self) -> Option<Value> {
        let mut hosts = IndexSet::<&str, foldhash::fast::RandomState>::default();
        let rows = Vec::from_iter(self.ranks.iter().filter(|rank| rank.steps > 0).map(|rank| {
            let host = rank.host.as_deref().map(|host| hosts.insert_full(host).0);
            (rank.number, host, rank.ns.map(|ns| rounded(ns / rank.steps as f64)))
        }));
        self.has_parts.then(|| json!({ "rows": rows, "hosts": Vec::from_iter(hosts) }))
    }
}

/// Of each `size` points, the shortest and the longest, in order.
fn extremes(points: &[(i64, f64)], size: usize) -> impl Iterator<Item = (i64, f64)> {
    points.chunks(size).flat_map(|steps| {
        let by_time = |a: &&(i64, f64), b: &&(i64, f64)| a.1.total_cmp(&b.1);
        let mut both =
            Vec::from_iter([steps.iter().min_by(by_time), steps.iter().max_by(by_time)].into_iter().flatten().copied());
        both.sort_by_key(|(step, _)| *step);
        both.dedup_by_key(|(step, _)| *step);
        both
    })
}
