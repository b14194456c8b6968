//! What every container gives: rows of named numbers.

use foldhash::HashMap;
use lagline_core::events::secrets::holds_secret;
use lagline_core::{Error, Result};

use super::known::{KNOWN, RATE_SINCE_START, TIME_SINCE_START};
use super::meaning::Meaning;
use super::source::Refusal;
use super::value::Value;

const MAX_COLUMNS: usize = 100_000;
const MAX_NAME_BYTES: usize = 1024;

/// What was logged in one go. A step can have many.
#[derive(Clone, Default)]
pub(super) struct Row {
    pub(super) writer: Writer,
    /// The evaluation or checkpoint that the row says it is about.
    pub(super) routine: Option<&'static str>,
    /// Each with its place in [`Columns`].
    pub(super) cells: Vec<(usize, Value)>,
}

/// Tells apart the series of a file that has several.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Writer {
    pub(super) run: String,
    pub(super) rank: Option<i64>,
}

impl Row {
    pub(super) fn has(&self, column: usize) -> bool {
        self.cells.iter().any(|(own, _)| *own == column)
    }

    pub(super) fn get(&self, column: usize) -> Option<f64> {
        self.cells.iter().find(|(own, _)| *own == column).map(|(_, value)| value.number).filter(|it| it.is_finite())
    }
}

pub(super) struct Column {
    pub(super) name: String,
    pub(super) meaning: Meaning,
    /// Whether a known program gave it that meaning.
    pub(super) is_known: bool,
    /// Set for a mean since the start: the step times its value to this power is the elapsed time, which it stands for.
    pub(super) mean_power: Option<i32>,
}

/// The names that a file has had so far.
#[derive(Default)]
pub(super) struct Columns {
    pub(super) all: Vec<Column>,
    /// Whether they are those of a W&B panel, where each run has its own.
    pub(super) is_panel: bool,
    /// The first time column with a value that could not be read.
    pub(super) unreadable_time: Option<String>,
    places: HashMap<String, usize>,
}

impl Columns {
    pub(super) fn place_of(&mut self, name: &str) -> Result<usize> {
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        if let Some(place) = self.places.get(name) {
            return Ok(*place);
        }
        if self.all.len() == MAX_COLUMNS {
            return Err(Error::other(Refusal::TooMany(MAX_COLUMNS, "metrics")));
        }
        self.places.insert(name.into(), self.all.len());
        self.all.push(self.column(name));
        Ok(self.all.len() - 1)
    }

    /// Looks at each name again, as a later column can show which program wrote it, and `rows` that it holds dates.
    pub(super) fn settle(&mut self, rows: &[Row]) {
        self.all = self.all.iter().map(|column| self.column(&column.name)).collect();
        for (place, value) in rows.iter().flat_map(|row| &row.cells) {
            if value.is_date() && self.all[*place].meaning == Meaning::Other {
                self.all[*place].meaning = Meaning::of("timestamp");
            }
        }
    }

    fn column(&self, name: &str) -> Column {
        let programs = KNOWN.iter().filter(|(mark, _)| mark.is_none_or(|mark| self.places.contains_key(mark)));
        let known = programs.flat_map(|(_, names)| *names).find_map(|(own, plain)| match own.strip_suffix('*') {
            Some(start) => Some(plain.replace('*', name.strip_prefix(start)?)),
            None => (*own == name).then(|| (*plain).into()),
        });
        let (plain, mean_power) = match known.as_deref().unwrap_or(name) {
            RATE_SINCE_START => ("elapsed s", Some(-1)),
            TIME_SINCE_START => ("elapsed s", Some(1)),
            plain => (plain, None),
        };
        let meaning = if holds_secret(name) { Meaning::Unused } else { Meaning::of(plain) };
        Column { name: name.into(), meaning, is_known: known.is_some(), mean_power }
    }

    /// Replaces each mean since the start with the elapsed time.
    pub(super) fn undo_means(&self, row: &mut Row) {
        let counters = row.cells.iter().filter_map(|(place, value)| match self.all[*place].meaning {
            Meaning::Counter(rank) => Some((rank, value.number)),
            _ => None,
        });
        let step = counters.min_by_key(|(rank, _)| *rank).map_or(f64::NAN, |(_, step)| step);
        for (place, value) in &mut row.cells {
            value.number = self.all[*place].mean_power.map_or(value.number, |power| step * value.number.powi(power));
        }
    }
}
