//! A regular expression that is fast on the lines of a log, and the groups of its matches.

use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::matcher::compile;
use super::memo::{Key, Memo, Places, shape};

/// Stands for both ends of a group that has not matched.
const NOWHERE: u32 = u32::MAX;

/// Unless it tells digits apart, it searches once for all texts that differ only in their digits.
#[derive(Debug)]
pub(super) struct Pattern {
    regex: Regex,
    names: Vec<(Box<str>, usize)>,
    memo: Option<Memo>,
}

impl From<Regex> for Pattern {
    fn from(regex: Regex) -> Self {
        let names = regex.capture_names().enumerate().filter_map(|(index, name)| Some((name?.into(), index))).collect();
        let memo = regex_syntax::parse(regex.as_str()).is_ok_and(|hir| treats_digits_alike(&hir)).then(Memo::new);
        Self { regex, names, memo }
    }
}

impl Pattern {
    /// From a pattern with shorthands that is built in, or has been checked.
    pub(super) fn new(pattern: &str) -> Self {
        compile(pattern).into()
    }

    pub(super) fn find<'a>(&'a self, text: &'a str) -> Option<Groups<'a>> {
        self.find_iter(text).next()
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.find(text).is_some()
    }

    /// The matches that do not overlap.
    pub(super) fn find_iter<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Groups<'a>> {
        let (key, mut start) = (self.memo.as_ref().map_or(Key::NONE, |memo| memo.key(text, shape)), 0);
        std::iter::from_fn(move || {
            let places = (start <= text.len()).then(|| key.recall(start, || self.search(text, start)))?;
            let groups = Groups { names: &self.names, text, places };
            let all = groups.get(0)?;
            // An empty match would be found again.
            let gap = if all.text.is_empty() { text[all.end()..].chars().next().map_or(1, char::len_utf8) } else { 0 };
            start = all.end() + gap;
            Some(groups)
        })
    }

    /// The start and the end of each group.
    fn search(&self, text: &str, start: usize) -> Places {
        let Some(groups) = self.regex.captures_at(text, start) else { return Places::default() };
        let ends =
            |group: Option<regex::Match<'_>>| group.map_or([NOWHERE; 2], |it| [it.start() as u32, it.end() as u32]);
        groups.iter().flat_map(ends).collect()
    }
}

fn treats_digits_alike(hir: &Hir) -> bool {
    let all_or_none = |has: &dyn Fn(u8) -> bool| (b'1'..=b'9').all(|digit| has(digit) == has(b'0'));
    match hir.kind() {
        HirKind::Literal(literal) => !literal.0.iter().any(u8::is_ascii_digit),
        HirKind::Class(Class::Unicode(class)) => {
            all_or_none(&|digit| class.iter().any(|range| (range.start()..=range.end()).contains(&char::from(digit))))
        }
        HirKind::Class(Class::Bytes(class)) => {
            all_or_none(&|digit| class.iter().any(|range| (range.start()..=range.end()).contains(&digit)))
        }
        other => other.subs().iter().all(treats_digits_alike),
    }
}

/// The groups of one match.
pub(super) struct Groups<'a> {
    names: &'a [(Box<str>, usize)],
    text: &'a str,
    places: Places,
}

impl<'a> Groups<'a> {
    /// Group 0 is the whole match.
    pub(super) fn get(&self, index: usize) -> Option<Group<'a>> {
        let (start, end) = (*self.places.get(2 * index)? as usize, *self.places.get(2 * index + 1)? as usize);
        Some(Group { text: self.text.get(start..end)?, start })
    }

    #[inline]
    pub(super) fn name(&self, name: &str) -> Option<Group<'a>> {
        self.get(self.names.iter().find(|(known, _)| **known == *name)?.1)
    }
}

/// What a group has matched, and where.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    text: &'a str,
    start: usize,
}

impl<'a> Group<'a> {
    pub(super) fn as_str(&self) -> &'a str {
        self.text
    }

    pub(super) fn start(&self) -> usize {
        self.start
    }

    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Pattern;

    proptest! {
        #[test]
        fn a_remembered_search_finds_what_a_new_one_would(lines in prop::collection::vec("[019aé ]{0,5}", 40)) {
            for pattern in [r"(\d+)( a)?", r"\b([1-9])(\d)?", r"(10)|(é)", r"^(a)|([^0 ]+)$", r"(?i)(A)([0-9]{2})"] {
                let pattern = Pattern::new(pattern);
                for line in &lines {
                    let found = pattern.find_iter(line).flat_map(|it| [0, 1, 2].map(|at| it.get(at).map(|it| it.start()..it.end())));
                    let expected = pattern.regex.captures_iter(line).flat_map(|it| [0, 1, 2].map(|at| it.get(at).map(|it| it.range())));
                    prop_assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
                }
            }
        }
    }
}
