//! Finds the grammar that a line is written in.

use std::sync::{LazyLock, OnceLock};

use memchr::memmem::Finder;
use regex::{Captures, Regex};

use super::grammar::{GRAMMARS, Meaning};

const SHORTHANDS: [(&str, &str); 4] = [
    ("{int}", "[0-9]+"),
    ("{num}", "[0-9]+(?:[.,][0-9]+)*(?:[eE][-+]?[0-9]+)?"),
    ("{name}", "[A-Za-z][-A-Za-z0-9_/.]*"),
    // Unicode's word boundaries would put the search on a slow path.
    (r"\b", r"(?-u:\b)"),
];

/// A grammar, compiled when a line first needs it.
pub(super) struct Matcher {
    pub(super) meaning: Meaning,
    needles: Vec<Finder<'static>>,
    source: &'static str,
    regex: OnceLock<Regex>,
}

/// The built-in grammars, in their order.
pub(super) fn built_in() -> &'static [Matcher] {
    static ALL: LazyLock<Vec<Matcher>> = LazyLock::new(|| {
        let matcher = |&(meaning, needles, source): &(Meaning, &'static [&'static str], &'static str)| Matcher {
            meaning,
            needles: needles.iter().map(|needle| Finder::new(*needle)).collect(),
            source,
            regex: OnceLock::new(),
        };
        GRAMMARS.iter().map(matcher).collect()
    });
    &ALL
}

impl Matcher {
    /// Its expression, if `line` could match it.
    pub(super) fn regex_for(&self, line: &str) -> Option<&Regex> {
        let could_match = self.needles.iter().any(|needle| needle.find(line.as_bytes()).is_some());
        could_match.then(|| self.regex.get_or_init(|| compile(self.source)))
    }
}

/// Compiles one of this module's own expressions.
pub(super) fn compile(source: &str) -> Regex {
    let source = SHORTHANDS.iter().fold(source.to_string(), |source, (short, long)| source.replace(short, long));
    Regex::new(&source).expect("a built-in expression is valid")
}

/// One match in a line.
pub(super) struct Found<'a> {
    pub(super) groups: Captures<'a>,
    /// The whole line.
    pub(super) line: &'a str,
    /// The line from the match before, if there is one, to the end of this one: with its prefixes and timestamps.
    pub(super) lead: &'a str,
}

impl<'a> Found<'a> {
    pub(super) fn has(&self, group: &str) -> bool {
        self.groups.name(group).is_some()
    }

    pub(super) fn text(&self, group: &str) -> Option<&'a str> {
        self.groups.name(group).map(|text| text.as_str().trim()).filter(|text| !text.is_empty())
    }

    /// Who wrote the line, by the launcher's prefixes. Their numbers can be local to a machine, so they are no ranks.
    pub(super) fn writer(&self) -> u64 {
        static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
            compile(
                r"^ *{int}: |\[[A-Za-z_]+{int}\]:|\[[^ \]]+,{int}\]<std|\[rank-{int}/|^\[pod/[^ \]]+\]|^[^ ]+/{int} ",
            )
        });
        let add =
            |seed, prefix: regex::Match<'_>| xxhash_rust::xxh3::xxh3_64_with_seed(prefix.as_str().as_bytes(), seed);
        PREFIX.find_iter(self.lead).fold(0, add)
    }

    /// The global batch size, which stands after the start of the match.
    pub(super) fn batch_size(&self) -> Option<i64> {
        static SIZE: LazyLock<Regex> = LazyLock::new(|| compile(r"global[ _]batch[ _]size: *({int}) *\|"));
        SIZE.captures_at(self.line, self.groups.get(0)?.start())?[1].parse().ok()
    }

    /// The rank that the program itself put in the line, as in `rank 3` or `rank=3`.
    pub(super) fn stated_rank(&self) -> Option<i64> {
        static RANK: LazyLock<Regex> =
            LazyLock::new(|| compile(r"(?i)(local |node |local-|node-)?\b(?:global_)?rank[ =:]+({int})\b"));
        RANK.captures_iter(self.lead).find(|groups| groups.get(1).is_none())?[2].parse().ok()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_grammar_compiles_and_has_its_texts() {
        for matcher in super::built_in() {
            assert!(!super::compile(matcher.source).is_match("") && !matcher.needles.is_empty(), "{}", matcher.source);
        }
    }
}
