//! Finds the rules whose keywords a line has, in one search.

use aho_corasick::AhoCorasick;

use super::memo::{Memo, shape};

/// Lists of keywords, one for each rule.
#[derive(Debug)]
pub(super) struct Keywords {
    /// It has the keywords' shapes, and searches a line's shape.
    searcher: AhoCorasick,
    /// The list of each keyword.
    owners: Vec<u32>,
    /// The lists with no keyword, which every line has.
    empty: Vec<u32>,
    /// For each list with a digit in it, its keywords, as a shape can have them where its line does not.
    exact: Vec<Vec<String>>,
    memo: Memo,
}

impl Keywords {
    pub(super) fn new<S: AsRef<str>>(lists: impl IntoIterator<Item = impl IntoIterator<Item = S>>) -> Self {
        let (mut shapes, mut owners, mut empty, mut exact) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, list) in (0..).zip(lists) {
            let list = Vec::from_iter(list.into_iter().map(|keyword| keyword.as_ref().to_owned()));
            shapes.extend(list.iter().map(|keyword| Vec::from_iter(shape(keyword))));
            owners.resize(shapes.len(), index);
            empty.extend(list.is_empty().then_some(index));
            let has_digit = list.iter().any(|keyword| keyword.bytes().any(|byte| byte.is_ascii_digit()));
            exact.push(if has_digit { list } else { Vec::new() });
        }
        let searcher = AhoCorasick::new(shapes).expect("the keywords have less than 2 GB");
        Self { searcher, owners, empty, exact, memo: Memo::new() }
    }

    /// The places of the lists that `line` has a keyword of, in rising order.
    pub(super) fn find(&self, line: &str) -> impl Iterator<Item = usize> {
        let lists = self.memo.key(line).recall(0, || {
            let (shape, mut lists) = (Vec::from_iter(shape(line)), self.empty.clone());
            lists.extend(self.searcher.find_overlapping_iter(&shape).map(|found| self.owners[found.pattern()]));
            lists.sort_unstable();
            lists.dedup();
            lists.into()
        });
        let is_there = move |list: &usize| {
            self.exact[*list].is_empty() || self.exact[*list].iter().any(|keyword| line.contains(keyword))
        };
        (0..lists.len()).map(move |at| lists[at] as usize).filter(is_there)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn keywords_may_overlap_and_their_digits_count() {
        let keywords = super::Keywords::new([&["step time"][..], &[], &["Xid 79", "time"], &["Xid 48"], &["step"]]);
        let found = ["step time", "Xid 48", "Xid 79", "é"].map(|line| Vec::from_iter(keywords.find(line)));
        assert_eq!(found, [vec![0, 1, 2, 4], vec![1, 3], vec![1, 2], vec![1]]);
    }
}
