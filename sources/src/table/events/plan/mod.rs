//! How one table is read, as its header and first rows decide.

mod wide;

use std::path::Path;

use arrow::datatypes::{Field, Schema};
use foldhash::HashMap;
use lagline_core::events::Kind;
use lagline_core::events::secrets::is_secret_name;
use lagline_core::{Notice, NoticeKind};

use super::header::{self, END, HOSTS, LOCAL_RANKS, RANKS, ROUNDS, Role, STEPS};
use super::labels::VARIANTS;
use super::measure::{Extent, Measure, lacks_unit};
use super::sample::Sample;
use super::spelling::{is_in, snake_case, take_rank, unit};
use super::values::numbered;
use super::wide::WideLayout;
use crate::table::Chunk;

#[derive(Default)]
pub(super) struct Plan {
    /// The roles that columns do not have by their names alone.
    pub(super) settled: HashMap<String, Role>,
    /// Set for a wide table, where each time column makes an event.
    pub(super) wide: Option<WideLayout>,
    /// The rank of all rows, from the file's name.
    pub(super) rank: Option<i64>,
    /// Whether durations come from starts and ends.
    has_ends: bool,
    /// The power of ten of the user's unit.
    unit: Option<u32>,
    pub(super) notices: Vec<Notice>,
}

impl Plan {
    /// `given` is the user's unit, for the times that have none.
    pub(super) fn new(first: &Chunk, path: &Path, given: Option<&str>) -> Result<Self, String> {
        let (mut plan, columns) = (Self::default(), Sample::all_of(first));
        if let Some(given) = given {
            plan.give_unit(&columns, given)?;
        }
        plan.demote_word_columns(&columns);
        let measures: Vec<(&Sample<'_>, Measure)> =
            columns.iter().filter_map(|column| Some((column, plan.measure_of(column)?))).collect();
        let has_variants = columns.iter().any(|column| is_in(VARIANTS, &column.spelled));
        let [has_duration, has_kind, has_name, has_step, has_rank] =
            ["duration_ns", "kind", "name", "step", "rank"].map(|name| plan.source_of(&columns, name).is_some());
        let is_benchmark = has_variants && !(has_kind || has_name || has_step || has_rank);
        let has_times = has_duration || measures.iter().any(|(column, _)| Role::of(column.field) == Role::Extra);
        let is_wide = !measures.is_empty() && (is_benchmark || (has_times && !has_duration && !has_kind));

        if let (true, false) = (has_kind, has_duration) {
            plan.adopt_duration(&measures);
        }
        if !is_wide
            && plan.source_of(&columns, "duration_ns").is_none()
            && plan.source_of(&columns, "start_ns").is_some()
        {
            plan.adopt_end(&columns);
        }
        plan.adopt(&columns, "step", STEPS);
        plan.adopt(&columns, "rank", RANKS);
        if is_wide {
            plan.adopt(&columns, "step", ROUNDS);
            if let Some(host) = columns.iter().find(|column| is_in(HOSTS, &column.spelled))
                && plan.source_of(&columns, "host").is_none()
            {
                plan.settled.insert(host.name().clone(), Role::Text("host".into()));
            }
            if plan.source_of(&columns, "host").is_none() && rank_in_name(path).is_none() {
                plan.adopt(&columns, "rank", LOCAL_RANKS);
            }
            plan.wide = Some(WideLayout::new(&mut plan, &columns, &measures)?);
            let is_unread =
                |column: &&Sample<'_>| plan.unit.is_none() && lacks_unit(column.name()) && column.is_small();
            let unread = Vec::from_iter(columns.iter().filter(is_unread).map(|column| {
                let reason =
                    format!("the time column {:?} has no unit, and was not used; give one with --unit", column.name());
                Notice::new(NoticeKind::Doubtful, reason)
            }));
            plan.notices.extend(unread);
        } else if ["duration_ns", "start_ns", "kind"].iter().all(|name| plan.source_of(&columns, name).is_none())
            && let Some(name) = columns.iter().map(Sample::name).find(|name| lacks_unit(name))
        {
            return Err(header::no_unit(name, &snake_case(name)));
        }
        for column in columns.iter().filter(|column| is_secret_name(column.name())) {
            if matches!(plan.role(column.field), Role::Extra | Role::Ignored) {
                let reason = format!("the column {:?} may hold a secret", column.name());
                plan.notices.push(Notice::new(NoticeKind::Skipped, reason));
                plan.settled.insert(column.name().clone(), Role::Ignored);
            }
        }
        if plan.source_of(&columns, "rank").is_none() && measures.iter().all(|(_, measure)| measure.rank.is_none()) {
            plan.rank = rank_in_name(path);
        }
        if plan.rank.is_some() {
            plan.notices.push(Notice::new(NoticeKind::Repaired, "it has no `rank` column, so its name gave the rank"));
        }
        Ok(plan)
    }

    pub(super) fn role(&self, field: &Field) -> Role {
        match (self.settled.get(field.name()), Role::of(field)) {
            (Some(role), _) => role.clone(),
            // JSON can bring a column up late.
            (None, Role::Extra) if self.wide.is_some() => {
                self.measure_named(field.name()).map_or(Role::Ignored, Role::Measure)
            }
            (None, role) => role,
        }
    }

    /// Whether columns that a query does not name can still decide its rows.
    pub(super) fn needs_all_columns(&self) -> bool {
        self.wide.is_some() || self.has_ends
    }

    /// The role of each column, or why they cannot be events.
    pub(super) fn roles(&self, schema: &Schema) -> Result<Vec<Role>, String> {
        header::without_rivals(schema, schema.fields().iter().map(|field| self.role(field)).collect())
    }

    /// The table's column that fills the event's column `name`.
    pub(super) fn source_of<'a>(&self, columns: &'a [Sample<'a>], name: &str) -> Option<&'a Sample<'a>> {
        columns.iter().find(|column| self.role(column.field).column() == Some(name))
    }

    fn measure_of(&self, column: &Sample<'_>) -> Option<Measure> {
        let may_be = matches!(self.role(column.field), Role::Extra | Role::Time("duration_ns" | "launch_ns", _));
        self.measure_named(column.name()).filter(|_| may_be && !column.is_words())
    }

    fn measure_named(&self, name: &str) -> Option<Measure> {
        Measure::named(name).or_else(|| Measure::in_unit(name, self.unit?))
    }

    fn give_unit(&mut self, columns: &[Sample<'_>], given: &str) -> Result<(), String> {
        let power = unit(&given.to_lowercase()).ok_or("the unit of a table of events must be ns, us, ms or s")?;
        self.unit = Some(power);
        for column in columns {
            if let Role::Unitless(name) = Role::of(column.field)
                && columns.iter().all(|other| !matches!(self.role(other.field), Role::Time(own, _) if own == name))
            {
                self.settled.insert(column.name().clone(), Role::Time(name, power));
            }
        }
        Ok(())
    }

    /// `stage = train` and `device = A100` only share their names with an event's columns.
    fn demote_word_columns(&mut self, columns: &[Sample<'_>]) {
        let has_duration = self.source_of(columns, "duration_ns").is_some();
        for column in columns {
            let is_other = match Role::of(column.field) {
                Role::Integer(name) if name != "rank" && name != "step" => {
                    column.is_words() && column.values().all(|text| numbered(&name, text).is_none())
                }
                Role::Text(name) if name == "kind" && !has_duration => {
                    column.is_words() && column.values().all(|text| Kind::parse(&text.to_lowercase()).is_none())
                }
                _ => false,
            };
            if is_other {
                self.settled.insert(column.name().clone(), Role::Extra);
            }
        }
    }

    /// If no column gives `name`, the one with the first of these other names does.
    fn adopt(&mut self, columns: &[Sample<'_>], name: &str, others: &str) {
        let find = |other| columns.iter().find(|column| column.spelled == other && column.is_whole());
        if self.source_of(columns, name).is_none()
            && let Some(column) = others.split_whitespace().find_map(find)
        {
            self.settled.insert(column.name().clone(), Role::Integer(name.into()));
        }
    }

    fn adopt_end(&mut self, columns: &[Sample<'_>]) {
        let power = |column: &Sample<'_>| match &*column.spelled {
            "end" | "end_time" => self.unit,
            name => unit(name.strip_prefix("end_")?.trim_start_matches("time_")),
        };
        if let Some((column, power)) = columns.iter().find_map(|column| Some((column, power(column)?))) {
            self.settled.insert(column.name().clone(), Role::Time(END, power));
            self.has_ends = true;
        }
    }

    /// In a table of events, a lone `time_ms` is the duration.
    fn adopt_duration(&mut self, measures: &[(&Sample<'_>, Measure)]) {
        let mut fitting = measures.iter().filter(|(_, measure)| measure.extent != Extent::Part);
        if let (Some((column, measure)), None) = (fitting.next(), fitting.next())
            && !wide::holds_dates(column, measure)
        {
            self.settled.insert(column.name().clone(), Role::Time("duration_ns", measure.power));
        }
    }
}

/// The number in `rank3.csv` or `rank_3/steps.csv`. Other numbers in names are as often process ids.
pub(crate) fn rank_in_name(path: &Path) -> Option<i64> {
    path.iter().rev().take(2).find_map(|part| {
        let spelled = snake_case(part.to_str()?);
        let mut words: Vec<&str> = spelled.split('_').collect();
        let is_other_rank = words.iter().any(|word| is_in("local node lora low dp tp pp ep cp", word));
        take_rank(&mut words).filter(|_| !is_other_rank && take_rank(&mut words).is_none())
    })
}
