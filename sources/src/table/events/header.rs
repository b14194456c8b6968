//! Which of a table's columns are which of an event's.

use arrow::datatypes::{DataType, Field, Schema};
use lagline_core::events;

/// The time columns, by the word that their names start with.
const TIMES: [(&str, &str); 3] = [("start", "start_ns"), ("duration", "duration_ns"), ("launch", "launch_ns")];
/// Each with the power of ten that makes nanoseconds of it.
const UNITS: [(&str, u32); 4] = [("ns", 0), ("us", 3), ("ms", 6), ("s", 9)];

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
    /// The row numbers that pandas and R add.
    Index,
}

impl Role {
    pub(super) fn named(name: &str) -> Self {
        let name = snake_case(name);
        if name.is_empty() || name.starts_with("index_level_") || name == "unnamed_0" {
            return Self::Index;
        }
        let (stem, ending) = name.split_once('_').unwrap_or((&name, ""));
        if let Some((_, column)) = TIMES.iter().find(|(word, _)| *word == stem) {
            return match UNITS.iter().find(|(unit, _)| *unit == ending.strip_prefix("time_").unwrap_or(ending)) {
                Some((_, power)) => Self::Time(column, *power),
                None if stem == "duration" || matches!(ending, "" | "time" | "ts") => Self::Unitless(column),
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

    fn of(field: &Field) -> Self {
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
            Self::Index => None,
        }
    }

    /// Whether a value of this type can be bad. Such a column is read even if nobody wants it,
    /// so that the same rows are dropped whichever columns a query names.
    pub(super) fn can_fail(&self, data_type: &DataType) -> bool {
        match self {
            Self::Text(column) => column == "kind" || column == "clock",
            Self::Integer(_) => !data_type.is_signed_integer(),
            Self::Time(column, power) => *column == "duration_ns" || *power > 0 || !data_type.is_signed_integer(),
            Self::Unitless(_) | Self::Attrs | Self::Extra | Self::Index => false,
        }
    }
}

/// Whether a table with these columns is meant as events. A playlist has a `name` and a `duration` too.
pub(super) fn is_timings(names: &[String]) -> bool {
    let roles: Vec<Role> = names.iter().map(|name| Role::named(name)).collect();
    let has = |column| roles.iter().any(|role| role.column() == Some(column));
    let has_place = ["rank", "step", "comm", "world_size"].into_iter().any(has);
    let has_extras = roles.contains(&Role::Extra);
    roles.iter().any(|role| matches!(role, Role::Time(..)))
        || ((has("duration_ns") || has("start_ns")) && (has_place || has("kind")))
        || (has("kind") && has_place)
        || (!has_extras && names.len() > 1 && (has("kind") || has("step")))
}

/// The role of each column, or why they cannot be events.
pub(super) fn roles(schema: &Schema) -> Result<Vec<Role>, String> {
    let mut roles: Vec<Role> = schema.fields().iter().map(|field| Role::of(field)).collect();
    for (index, field) in schema.fields().iter().enumerate() {
        let (name, column) = (field.name(), roles[index].column());
        let rival = (0..roles.len()).find(|&other| {
            other != index
                && roles[other].column() == column
                && !matches!(roles[other], Role::Unitless(_) | Role::Extra)
        });
        match (&roles[index], rival) {
            (Role::Extra | Role::Index, _) => {}
            (Role::Unitless(_), Some(_)) => roles[index] = Role::Extra,
            (Role::Unitless(column), None) => {
                let stem = column.trim_end_matches("_ns");
                return Err(format!(
                    "the time column {name:?} has no unit; call it {stem}_ns, {stem}_us, {stem}_ms or {stem}_s"
                ));
            }
            (_, Some(other)) => {
                let (other, column) = (schema.field(other).name(), column.unwrap_or_default());
                return Err(format!("the columns {name:?} and {other:?} both give `{column}`; keep one"));
            }
            (_, None) => {}
        }
    }
    Ok(roles)
}

/// `Duration (µs)` and `durationUs` become `duration_us`.
fn snake_case(name: &str) -> String {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for letter in name.chars() {
        if previous.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(if matches!(letter, 'µ' | 'μ') { 'u' } else { letter }.to_lowercase());
        previous = letter;
    }
    let words = spaced.split(|c: char| c.is_whitespace() || "_-.()[]#".contains(c)).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}
