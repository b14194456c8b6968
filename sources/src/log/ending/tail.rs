//! The latest lines of a log.

use lagline_core::events::status::Outcome;

use super::recognize;

const LINES: usize = 32;
const MAX_LINE_BYTES: usize = 1024;

/// Lines are only copied as they pass, and examined when that is needed.
#[derive(Default)]
pub(super) struct Tail {
    lines: [(u64, String); LINES],
    newest: usize,
}

impl Tail {
    pub(super) fn push(&mut self, number: u64, text: &str) {
        self.newest = (self.newest + 1) % LINES;
        let line = &mut self.lines[self.newest];
        line.0 = number;
        text[..text.floor_char_boundary(MAX_LINE_BYTES)].clone_into(&mut line.1);
    }

    pub(super) fn number(&self) -> u64 {
        self.lines[self.newest].0
    }

    pub(super) fn last(&self) -> &str {
        &self.lines[self.newest].1
    }

    /// The newest first.
    pub(super) fn lines(&self) -> impl Iterator<Item = &(u64, String)> {
        (0..LINES).map(|age| &self.lines[(self.newest + LINES - age) % LINES])
    }

    /// The counters of the last line that shows progress.
    pub(super) fn progress(&self) -> Option<&str> {
        self.lines().find_map(|(_, text)| recognize::progress(text))
    }

    /// The gravest line that looks like an error, after the line `since` and the last progress.
    pub(super) fn unknown_error(&self, since: u64) -> Option<(u64, &str, Outcome)> {
        let (latest, mut gravest, mut errors) = (self.progress(), None, None);
        for (number, text) in self.lines().take_while(|(number, _)| *number > since) {
            let found = recognize::unknown_error(text).map(|outcome| (*number, text.as_str(), outcome));
            errors = errors.into_iter().chain(found).max_by_key(|(.., outcome)| *outcome);
            match recognize::progress(text) {
                // A bar is drawn once more as its program ends, so an error counts if the same counters precede it.
                Some(counters) if Some(counters) == latest => gravest = errors,
                Some(_) => return gravest,
                None => {}
            }
        }
        if latest.is_none() { errors } else { gravest }
    }
}
