//! The patterns for a user's own log.

use lagline_core::{Error, Result, printable};
use regex::Regex;

use super::values::{DURATION_GROUPS, time_unit};
use crate::Files;

const GROUPS: [&str; 13] = [
    "step",
    "unit",
    "time",
    "rank",
    "name",
    "kind",
    "host",
    "device",
    "stage",
    "microbatch",
    "bytes",
    "epoch",
    "world_size",
];

/// The `pattern` and `unit` options, checked.
pub(super) struct Patterns {
    pub(super) regexes: Vec<Regex>,
    /// The nanoseconds in the unit of a `duration` group.
    pub(super) unit: Option<f64>,
}

impl Patterns {
    pub(super) fn new(options: &Files) -> Result<Self> {
        let unit = options.unit.as_deref().map(|unit| {
            let refusal = format!("option `unit` is `{}`; it must be ns, us, ms, s or min", printable(unit));
            time_unit(unit).ok_or_else(|| Error::config(refusal))
        });
        let unit = unit.transpose()?;
        if unit.is_some() && options.pattern.is_empty() {
            return Err(Error::config("option `unit` is the unit of a `pattern`, and there is none"));
        }
        let regexes = options.pattern.iter().map(|pattern| {
            compile(pattern, unit).map_err(|cause| Error::config(format!("pattern `{}` {cause}", printable(pattern))))
        });
        Ok(Self { regexes: regexes.collect::<Result<_>>()?, unit })
    }
}

fn compile(pattern: &str, unit: Option<f64>) -> Result<Regex, String> {
    let regex = Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("is not a regular expression: {}", printable(cause))
    })?;
    let has = |group: &str| regex.capture_names().flatten().any(|name| name == group);
    let known = || DURATION_GROUPS.iter().map(|(group, _)| *group).chain(GROUPS);
    if let Some(unknown) = regex.capture_names().flatten().find(|name| !known().any(|group| group == *name)) {
        return Err(format!(
            "has the unknown group `{unknown}`; the groups are {}",
            Vec::from_iter(known()).join(", ")
        ));
    }
    let durations: Vec<_> = DURATION_GROUPS.iter().filter(|(group, _)| has(group)).collect();
    match durations[..] {
        [] if has("step") && has("time") => {}
        [] => return Err(r"needs a group such as (?<duration>[\d.]+), or the groups `step` and `time`".into()),
        [(_, None)] if unit.is_none() && !has("unit") => {
            return Err(
                "states no unit: give `unit` (--unit ms), or a group `unit`, or name the group `duration_ms`".into()
            );
        }
        [(group, Some(own))] if unit.is_some() && unit != time_unit(own) && !has("duration") => {
            return Err(format!("has the group `{group}`, but `unit` states another unit"));
        }
        _ => {}
    }
    Ok(regex)
}
