//! Which of a table's columns are which of an event's.

use arrow::datatypes::{DataType, Field, Schema};
use lagline_core::events;

use super::labels::{PARTS, VARIANTS};
use super::measure::{Measure, lacks_unit};
use super::spelling::{is_in, snake_case, unit};

/// The time columns, by the word that their names start with.
const TIMES: [(&str, &str); 3] = [("start", "start_ns"), ("duration", "duration_ns"), ("launch", "launch_ns")];

/// What a table without durations can have instead. Events do not have it.
pub(super) const END: &str = "end_ns";

// Other names for an event's columns, the surest first.
pub(super) const STEPS: &str = "global_step train_step train_/_global_step trainer_/_global_step step_id step_idx \
    step_num step_number iteration iter iter_num iteration_id iter_id it batch_idx";
pub(super) const ROUNDS: &str = "round round_id round_idx trial trial_id repeat repetition rep replicate run run_id \
    run_idx sample attempt epoch";
pub(super) const RANKS: &str = "global_rank world_rank rank_id process_index";
/// These are ranks only on a single machine.
pub(super) const LOCAL_RANKS: &str = "worker worker_id local_rank gpu gpu_id gpu_index";
pub(super) const HOSTS: &str = "hostname host_name node node_name";

/// What a table's column is to an event.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Role {
    Text(String),
    Integer(String),
    /// With the power of ten that makes nanoseconds of its values.
    Time(&'static str, u32),
    /// A time that does not tell its unit.
    Unitless(&'static str),
    Attrs,
    /// It goes into `attrs`.
    Extra,
    /// In a wide table, each of its values makes an event.
    Measure(Measure),
    /// Such as the row numbers that pandas and R add.
    Ignored,
}

impl Role {
    pub(super) fn named(name: &str) -> Self {
        let name = snake_case(name);
        if name.is_empty() || name.starts_with("index_level_") || name == "unnamed_0" {
            return Self::Ignored;
        }
        let (stem, ending) = name.split_once('_').unwrap_or((&name, ""));
        if let Some((_, column)) = TIMES.iter().find(|(word, _)| *word == stem) {
            let last = ending.trim_start_matches("time_").trim_start_matches("in_").trim_start_matches("/_");
            return match unit(last) {
                Some(power) => Self::Time(column, power),
                None if stem == "duration" && Measure::named(&name).is_none() => Self::Unitless(column),
                None if matches!(ending, "" | "time" | "ts") => Self::Unitless(column),
                None => Self::Extra,
            };
        }
        match events::schema().field_with_name(&name).map(Field::data_type) {
            Ok(DataType::Int64) => Self::Integer(name),
            Ok(DataType::Map(..)) => Self::Attrs,
            Ok(_) => Self::Text(name),
            Err(_) => Self::Extra,
        }
    }

    pub(super) fn of(field: &Field) -> Self {
        match (Self::named(field.name()), field.data_type()) {
            (Self::Unitless(column), DataType::Timestamp(..) | DataType::Duration(_)) => Self::Time(column, 0),
            (role, _) => role,
        }
    }

    /// The event's column that it fills.
    pub(super) fn column(&self) -> Option<&str> {
        match self {
            Self::Text(column) | Self::Integer(column) => Some(column),
            Self::Time(column, _) | Self::Unitless(column) => Some(column),
            Self::Attrs | Self::Extra => Some("attrs"),
            Self::Measure(_) | Self::Ignored => None,
        }
    }

    /// Whether a value of this type can be bad. Such a column is read even if nobody wants it,
    /// so that the same rows are dropped whichever columns a query names.
    pub(super) fn can_fail(&self, data_type: &DataType) -> bool {
        match self {
            Self::Text(column) => column == "kind" || column == "clock",
            Self::Integer(_) => !data_type.is_signed_integer(),
            Self::Time(column, power) => *column == "duration_ns" || *power > 0 || !data_type.is_signed_integer(),
            Self::Measure(_) => true,
            Self::Unitless(_) | Self::Attrs | Self::Extra | Self::Ignored => false,
        }
    }
}

/// Whether a table with these columns, and this many `rows` that fit them, holds timings.
pub(super) fn is_timings(names: &[String], rows: usize) -> bool {
    is_events(names) || is_wide(names, rows)
}

/// Whether a column says where or what an event is, in a way that a series of metrics has no need of.
pub(crate) fn is_event_column(name: &str) -> bool {
    let spelled = snake_case(name);
    [RANKS, LOCAL_RANKS, VARIANTS].iter().any(|list| is_in(list, &spelled))
        || matches!(Role::named(name), Role::Time(..))
        || is_in("rank kind name job comm host microbatch round trial", &spelled)
}

/// Whether events have all these columns. So do a leaderboard's `rank,name` and a host file's `rank,host`.
pub(super) fn is_subset(names: &[String]) -> bool {
    let roles = || names.iter().map(|name| Role::named(name)).filter(|role| *role != Role::Ignored);
    roles().next().is_some() && roles().all(|role| role != Role::Extra)
}

/// `name` and `duration` alone are not enough: a playlist has them too.
fn is_events(names: &[String]) -> bool {
    let roles: Vec<Role> = names.iter().map(|name| Role::named(name)).collect();
    let has = |column| roles.iter().any(|role| role.column() == Some(column));
    let has_place = ["rank", "step", "comm", "world_size"].into_iter().any(has);
    let has_extras = roles.contains(&Role::Extra);
    roles.iter().any(|role| matches!(role, Role::Time(..)))
        || ((has("duration_ns") || has("start_ns")) && (has_place || has("kind")))
        || (has("kind") && has_place)
        || (!has_extras && names.len() > 1 && (has("kind") || has("step")))
}

/// A file of settings has times too, but only one row, and nothing that numbers or names it.
fn is_wide(names: &[String], rows: usize) -> bool {
    let has = |lists: &[&str]| {
        names.iter().map(|name| snake_case(name)).any(|name| lists.iter().any(|list| is_in(list, &name)))
    };
    let measures: Vec<Measure> = names.iter().filter_map(|name| Measure::named(name)).collect();
    let is_plain = measures.iter().any(Measure::is_plainly_time);
    match measures.len() {
        // It is taken so that its survey can ask for the unit.
        0 => rows > 1 && names.iter().any(|name| lacks_unit(name)) && has(&["step rank", STEPS, RANKS, VARIANTS]),
        _ if has(&["step", STEPS, RANKS, ROUNDS, VARIANTS]) => true,
        _ if has(&["rank"]) => is_plain || measures.len() > 1,
        count => rows > 1 && (is_plain || (count > 1 && has(&[PARTS]))),
    }
}

/// `roles`, unless two give the same column of an event, or a time that is needed has no unit.
pub(super) fn without_rivals(schema: &Schema, mut roles: Vec<Role>) -> Result<Vec<Role>, String> {
    for (index, field) in schema.fields().iter().enumerate() {
        let Some(column) = roles[index].column().filter(|_| roles[index] != Role::Extra) else { continue };
        let name = field.name();
        let rival = (0..roles.len()).find(|&other| {
            other != index
                && roles[other].column() == Some(column)
                && !matches!(roles[other], Role::Unitless(_) | Role::Extra)
        });
        match (&roles[index], rival) {
            (Role::Unitless(_), Some(_)) => roles[index] = Role::Extra,
            (Role::Unitless(column), None) => return Err(no_unit(name, column.trim_end_matches("_ns"))),
            (_, Some(other)) => {
                let other = schema.field(other).name();
                return Err(format!("the columns {name:?} and {other:?} both give `{column}`; keep one"));
            }
            (_, None) => {}
        }
    }
    Ok(roles)
}

pub(super) fn no_unit(name: &str, stem: &str) -> String {
    format!("the time column {name:?} has no unit; call it {stem}_ns, {stem}_us, {stem}_ms or {stem}_s, or give --unit")
}
