//! The operator behind every [`Statistic`].

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, ListArray, RecordBatch};
use foldhash::HashMap;
use lagline_core::{Notice, NoticeKind, Operator, Output, Result, Watermark, columns};

use super::distinct::{Codes, Column};
use super::frontier::{Axis, Frontier};
use super::layout::{Key, Layout};
use super::{Cell, Rows, Sample, Statistic, histograms};

/// Values beyond this count as infinite, so that no sum of squares overflows.
const MAX_VALUE: f64 = 1e100;
/// A series ends when so many watermarks on its order have passed without a row for it.
const MAX_IDLE_WATERMARKS: u32 = 10_000;

#[derive(Default)]
struct Group<State> {
    state: State,
    idle_watermarks: u32,
}

pub(super) struct Grouped<S: Statistic> {
    layout: Arc<Layout>,
    statistic: Arc<S>,
    groups: HashMap<Key, Group<S::State>>,
    /// One for each shape of watermark seen so far.
    frontiers: Vec<Frontier>,
    /// What the keys and states have allocated.
    heap_bytes: usize,
    rows: Rows,
}

/// The columns of one batch.
struct Input {
    values: Float64Array,
    extras: Vec<Float64Array>,
    counts: Option<ListArray>,
    keys: Vec<Column>,
    labels: Option<Column>,
}

impl Input {
    fn read(batch: &RecordBatch, layout: &Layout) -> Result<Self> {
        let options = &layout.options;
        let mut keys: Vec<ArrayRef> =
            options.group_by.iter().map(|name| columns::array(batch, name).cloned()).collect::<Result<_>>()?;
        if let Some(windows) = &layout.windows {
            keys.push(Arc::new(windows.starts(batch)?));
        }
        let labels = layout.label.as_ref().map(|codec| Column::read(columns::array(batch, codec.field.name())?, codec));
        Ok(Self {
            values: columns::numbers(batch, &options.value)?,
            extras: options.extras.iter().map(|name| columns::numbers(batch, name)).collect::<Result<_>>()?,
            counts: options.reads_histograms.then(|| histograms::counts(batch)).transpose()?,
            keys: keys
                .iter()
                .zip(&layout.codecs)
                .map(|(array, codec)| Column::read(array, codec))
                .collect::<Result<_>>()?,
            labels: labels.transpose()?,
        })
    }

    /// The rows that have a finite value, a window and a place in the order. The others are reported.
    fn usable_rows(&self, layout: &Layout, out: &mut Output) -> Vec<usize> {
        let mut rows: Vec<usize> = (0..self.values.len()).collect();
        let mut keep = |kind, column: &str, fault: &str, is_usable: &dyn Fn(usize) -> bool| {
            let before = rows.len();
            rows.retain(|&row| is_usable(row));
            report(out, kind, before - rows.len(), || format!("rows whose `{column}` is {fault}"));
        };
        let options = &layout.options;
        for (name, numbers) in
            [(&options.value, &self.values)].into_iter().chain(options.extras.iter().zip(&self.extras))
        {
            if numbers.null_count() > 0 {
                keep(NoticeKind::Skipped, name, "null", &|row| numbers.is_valid(row));
            }
            if !numbers.values().iter().all(|number| number.abs() <= MAX_VALUE) {
                keep(NoticeKind::Dropped, name, "NaN or infinite", &|row| numbers.value(row).abs() <= MAX_VALUE);
            }
        }
        let windows = layout.windows.as_ref().map(|windows| &windows.column).zip(self.keys.last());
        let order = layout.order().map(|codec| codec.field.name()).zip(self.labels.as_ref());
        for (name, column) in windows.into_iter().chain(order).filter(|(_, column)| column.has_null()) {
            // Summaries without windows would all go, and nothing would say why.
            let kind = if options.reads_histograms { NoticeKind::Dropped } else { NoticeKind::Skipped };
            keep(kind, name, "null", &|row| *column.cell(row) != Cell::NULL);
        }
        rows
    }

    #[inline]
    fn sample(&self, row: usize) -> Sample<'_> {
        static NO_LABEL: Cell = Cell::NULL;
        let label = self.labels.as_ref().map_or(&NO_LABEL, |labels| labels.cell(row));
        // Adding zero turns -0 into 0, which would otherwise sort apart.
        Sample { value: self.values.value(row) + 0.0, label, extras: &self.extras, counts: self.counts.as_ref(), row }
    }
}

fn report(out: &mut Output, kind: NoticeKind, count: usize, reason: impl FnOnce() -> String) {
    if count > 0 {
        out.report(Notice::new(kind, reason()).times(count as u64));
    }
}

fn key_bytes(key: &[Cell]) -> usize {
    key.iter().map(Cell::bytes).sum()
}

impl<S: Statistic> Grouped<S> {
    pub(super) fn new(layout: Arc<Layout>, statistic: Arc<S>) -> Self {
        Self {
            layout,
            statistic,
            groups: HashMap::default(),
            frontiers: Vec::new(),
            heap_bytes: 0,
            rows: Rows::default(),
        }
    }

    /// Adds rows that all have this key, and returns how many of them were late.
    fn add(&mut self, key: &[Cell], rows: &[usize], input: &Input) -> usize {
        let group = match self.groups.get_mut(key) {
            Some(group) => group,
            None if self.frontiers.iter().any(|frontier| frontier.has_closed(key)) => return rows.len(),
            None => {
                let (key, group) = (Key::from(key), Group::default());
                self.frontiers.iter_mut().for_each(|frontier| frontier.insert(&key));
                self.heap_bytes += key_bytes(&key) + self.statistic.heap_bytes(&group.state);
                self.groups.entry(key).or_insert(group)
            }
        };
        let on_order = self.frontiers.iter().filter(|frontier| frontier.axis == Axis::Order);
        let earliest = on_order.filter_map(|frontier| frontier.bound(key)).max().map(Cell::from);
        let mut late = 0;
        self.heap_bytes -= self.statistic.heap_bytes(&group.state);
        for sample in rows.iter().map(|&row| input.sample(row)) {
            match &earliest {
                Some(earliest) if sample.label < earliest => late += 1,
                _ => self.statistic.add(&mut group.state, sample),
            }
        }
        self.heap_bytes += self.statistic.heap_bytes(&group.state);
        group.idle_watermarks = 0;
        late
    }

    /// Moves the frontier of this shape, and returns the groups that it passed; `None` if it did not move.
    fn pass(&mut self, scope: &[(usize, Cell)], axis: Axis, before: i64) -> Option<Vec<Key>> {
        let (columns, cells): (Vec<usize>, Vec<Cell>) = scope.iter().cloned().unzip();
        let known = self.frontiers.iter().position(|frontier| frontier.columns == columns && frontier.axis == axis);
        let index = known.unwrap_or_else(|| {
            let mut frontier = Frontier::new(columns, axis);
            self.groups.keys().for_each(|key| frontier.insert(key));
            self.frontiers.push(frontier);
            self.frontiers.len() - 1
        });
        self.frontiers[index].advance(cells, before)
    }

    /// Tells these series how far their order has come, and ends those that have long been idle.
    fn advance_series(&mut self, keys: Vec<Key>, before: i64, out: &mut Output) -> Result<()> {
        let mut idle = Vec::new();
        for key in keys {
            let Some(group) = self.groups.get_mut(&key) else { continue };
            self.rows.begin_group(&key, &self.layout);
            self.heap_bytes -= self.statistic.heap_bytes(&group.state);
            self.statistic.advance(&mut group.state, &before.into(), &mut self.rows);
            self.heap_bytes += self.statistic.heap_bytes(&group.state);
            group.idle_watermarks += 1;
            if group.idle_watermarks > MAX_IDLE_WATERMARKS {
                idle.push(key);
            }
        }
        report(out, NoticeKind::Skipped, idle.len(), || "idle series, ended to free their state".into());
        self.close(idle, out)
    }

    fn close(&mut self, mut keys: Vec<Key>, out: &mut Output) -> Result<()> {
        keys.sort_unstable();
        for key in keys {
            let Some(group) = self.groups.remove(&key) else { continue };
            self.frontiers.iter_mut().for_each(|frontier| frontier.remove(&key));
            self.heap_bytes -= key_bytes(&key) + self.statistic.heap_bytes(&group.state);
            self.rows.begin_group(&key, &self.layout);
            self.statistic.finish(group.state, &mut self.rows);
            if self.rows.is_full() {
                self.rows.flush(&self.layout, out)?;
            }
        }
        if self.groups.len() * 8 < self.groups.capacity() {
            self.groups.shrink_to_fit();
        }
        self.rows.flush(&self.layout, out)
    }
}

/// The ways in which a watermark closes groups: along which axis, how far, and the promise that follows for the output.
fn closings(watermark: &Watermark, layout: &Layout) -> Vec<(Axis, i64, Watermark)> {
    let Some((column, before)) = watermark.bound() else { return vec![(Axis::Whole, i64::MAX, watermark.clone())] };
    let key = layout.key_position(column).filter(|&part| layout.codecs[part].is_integer());
    let on_key = key.map(|part| (Axis::Key(part), before, watermark.clone()));
    let on_window = layout.windows.as_ref().filter(|windows| windows.column == column).map(|windows| {
        let start = windows.start(before);
        let promise = Watermark::before(layout.options.bounds[0], start);
        let promise =
            watermark.scope().iter().fold(promise, |promise, (name, value)| promise.within(name, value.clone()));
        (Axis::Key(layout.key_len() - 1), start, promise)
    });
    on_key.into_iter().chain(on_window).collect()
}

impl<S: Statistic> Operator for Grouped<S> {
    fn push(&mut self, batch: RecordBatch, out: &mut Output) -> Result<()> {
        let input = Input::read(&batch, &self.layout)?;
        let usable = input.usable_rows(&self.layout, out);
        let (mut key, mut late) = (Vec::new(), 0);
        Codes::combining(&input.keys, batch.num_rows()).for_each(&usable, |rows| {
            key.clear();
            key.extend(input.keys.iter().map(|column| column.cell(rows[0]).clone()));
            late += self.add(&key, rows, &input);
        });
        report(out, NoticeKind::Late, late, || "rows that came after a watermark had passed them".into());
        Ok(())
    }

    fn advance(&mut self, watermark: &Watermark, out: &mut Output) -> Result<()> {
        let layout = self.layout.clone();
        let scope =
            watermark.scope().iter().map(|(name, value)| layout.key_position(name).zip(Cell::from_scalar(value)));
        // A promise about some of a group's rows says nothing about the group.
        let Some(scope) = scope.collect::<Option<Vec<_>>>() else { return Ok(()) };
        if let Some((column, before)) = watermark.bound()
            && layout.order().is_some_and(|order| order.field.name() == column && order.is_integer())
            && let Some(keys) = self.pass(&scope, Axis::Order, before)
        {
            self.advance_series(keys, before, out)?;
        }
        for (axis, before, promise) in closings(watermark, &layout) {
            if let Some(keys) = self.pass(&scope, axis, before) {
                self.close(keys, out)?;
                out.watermark(promise);
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.frontiers.clear();
        self.close(self.groups.keys().cloned().collect(), out)
    }

    fn state_bytes(&self) -> usize {
        let table = self.groups.capacity() * size_of::<(Key, Group<S::State>)>();
        table + self.heap_bytes + self.frontiers.iter().map(Frontier::bytes).sum::<usize>()
    }
}
