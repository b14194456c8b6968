//! Compiles patterns, and reads their matches.

use std::sync::LazyLock;

use lagline_core::printable;
use regex::Regex;

use super::prefix::Prefix;
pub(super) use super::search::{Groups, Pattern};

const SHORTHANDS: [(&str, &str); 4] = [
    ("{int}", "[0-9]+"),
    ("{num}", "[0-9]+(?:[.,][0-9]+)*(?:[eE][-+]?[0-9]+)?"),
    ("{name}", "[A-Za-z][-A-Za-z0-9_/.]*"),
    // Unicode's word boundaries would put the search on a slow path.
    (r"\b", r"(?-u:\b)"),
];

/// `pattern` with its shorthands written out.
pub(super) fn expand(pattern: &str) -> String {
    SHORTHANDS.iter().fold(pattern.into(), |pattern, (short, long)| pattern.replace(short, long))
}

/// Compiles a pattern with shorthands that is built in, or has been checked.
pub(super) fn compile(pattern: &str) -> Regex {
    Regex::new(&expand(pattern)).expect("the pattern is valid")
}

/// The error is the end of a sentence about the pattern.
pub(super) fn try_compile(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("is not a regular expression: {}", printable(cause))
    })
}

/// One match in a line.
pub(super) struct Match<'a> {
    pub(super) groups: Groups<'a>,
    /// The line that was searched.
    pub(super) line: &'a str,
    /// The line from the match before, if there is one, to the end of this one: with its prefixes and timestamps.
    pub(super) lead: &'a str,
    pub(super) prefix: Prefix<'a>,
    /// What its grammar calls a step.
    pub(super) step_name: &'a str,
}

impl<'a> Match<'a> {
    pub(super) fn has(&self, group: &str) -> bool {
        self.groups.name(group).is_some()
    }

    pub(super) fn text(&self, group: &str) -> Option<&'a str> {
        self.groups.name(group).map(|text| text.as_str().trim()).filter(|text| !text.is_empty())
    }

    /// Who wrote the line, by the launcher's prefixes. Their numbers may be local, so they are not used as ranks.
    pub(super) fn writer(&self) -> u64 {
        self.prefix.writer
    }

    /// The global batch size, which stands after the start of the match.
    pub(super) fn batch_size(&self) -> Option<i64> {
        static SIZE: LazyLock<Pattern> = LazyLock::new(|| Pattern::new(r"global[ _]batch[ _]size: *({int}) *\|"));
        SIZE.find(&self.line[self.groups.get(0)?.start()..])?.get(1)?.as_str().parse().ok()
    }
}
