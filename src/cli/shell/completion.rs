//! What the line editor needs to know of SQL: names to complete, and when a statement is finished.

use std::collections::BTreeSet;

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};

use crate::Result;
use crate::sql::Session;

const KEYWORDS: &str = "and as asc between by case cast create desc describe distinct drop else end except exists \
    explain false filter from group having ilike in inner intersect is join left like limit not null offset on or \
    order over partition select show table tables then true union using view when where with within";

pub(super) struct Helper {
    /// Tables, columns, functions and options.
    names: BTreeSet<String>,
}

impl Helper {
    pub(super) async fn new(session: &Session) -> Result<Self> {
        let mut names = BTreeSet::from_iter(session.function_names());
        for table in session.table_names() {
            names.extend(session.schema(&table).await?.fields().iter().map(|field| field.name().clone()));
            names.insert(table);
        }
        let operators = session.registry().operators();
        names.extend(operators.iter().flat_map(|operator| operator.options).map(|option| option.to_string()));
        // Other names would need quotes, and could hold terminal control characters.
        names.retain(|name| name.chars().all(is_in_word));
        Ok(Self { names })
    }

    /// Where the last word of `text` starts, and what it may become. Keywords follow the case that was typed.
    fn candidates(&self, text: &str) -> (usize, Vec<String>) {
        let start = text.trim_end_matches(is_in_word).len();
        let (typed, prefix) = (&text[start..], text[start..].to_lowercase());
        let keywords = KEYWORDS.split(' ').filter(|keyword| keyword.starts_with(&prefix));
        let keywords = keywords.map(|keyword| if typed == prefix { keyword.into() } else { keyword.to_uppercase() });
        let names = self.names.iter().filter(|name| name.starts_with(typed)).cloned();
        (start, Vec::from_iter(keywords.chain(names).collect::<BTreeSet<_>>()))
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.candidates(&line[..cursor]))
    }
}

impl Validator for Helper {
    fn validate(&self, entry: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if super::is_finished(entry.input()) { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Helper {
    type Hint = String;
}

impl Highlighter for Helper {}

impl rustyline::Helper for Helper {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Settings, events};

    #[tokio::test]
    async fn completes_tables_columns_functions_options_and_keywords() {
        let session = Session::new(crate::registry(), Settings::default()).unwrap();
        session.add_batches("kernels", events::schema(), []).unwrap();
        let helper = Helper::new(&session).await.unwrap();
        let cases = [
            ("SELECT * FROM kernel", "kernels"),
            ("SELECT sum(k.duration_n", "duration_ns"),
            ("SELECT medi", "median"),
            ("FROM w1_m", "w1_matrix"),
            ("kde(t, group_", "group_by"),
            ("SEL", "SELECT"),
            ("sel", "select"),
        ];
        for (text, word) in cases {
            let (start, candidates) = helper.candidates(text);
            assert!(word.starts_with(&text[start..]) && candidates.contains(&word.into()), "{text}: {candidates:?}");
        }
    }
}
