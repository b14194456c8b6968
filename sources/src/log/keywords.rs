//! Finds the rules whose keywords a line has, in one search.

use aho_corasick::AhoCorasick;

use super::memo::{Memo, hex_shape};

/// Lists of keywords, one for each rule.
#[derive(Debug)]
pub(super) struct Keywords {
    /// In the order of their lists, each with the place of its own. A list with none has the empty one.
    all: Vec<(String, usize)>,
    /// It finds the others' shapes in a line's shape. Those are the places where the line may have them.
    searcher: AhoCorasick,
    /// For each of its patterns, the place in `all`; and the places of the empty ones.
    searched: Vec<u32>,
    empty: Vec<u32>,
    memo: Memo,
}

impl Keywords {
    pub(super) fn new<S: AsRef<str>>(lists: impl IntoIterator<Item = impl IntoIterator<Item = S>>) -> Self {
        let mut all = Vec::new();
        for (index, list) in lists.into_iter().enumerate() {
            let before = all.len();
            all.extend(list.into_iter().map(|keyword| (keyword.as_ref().to_owned(), index)));
            all.resize(all.len().max(before + 1), (String::new(), index));
        }
        let (empty, searched): (Vec<_>, Vec<_>) = (0..all.len() as u32).partition(|at| all[*at as usize].0.is_empty());
        let shapes = searched.iter().map(|at| Vec::from_iter(all[*at as usize].0.bytes().map(hex_shape)));
        let searcher = AhoCorasick::new(shapes).expect("the keywords have less than 2 GB");
        Self { all, searcher, searched, empty, memo: Memo::new() }
    }

    /// The places of the lists that `line` has a keyword of, in rising order.
    pub(super) fn find(&self, line: &str) -> impl Iterator<Item = usize> {
        let places = self.memo.key(line, hex_shape).recall(0, || {
            let (shape, mut places) =
                (Vec::from_iter(line.bytes().map(hex_shape)), Vec::from_iter(self.empty.iter().map(|at| [*at, 0])));
            let found = self.searcher.find_overlapping_iter(&shape);
            places.extend(found.map(|found| [self.searched[found.pattern()], found.start() as u32]));
            places.sort_unstable();
            places.as_flattened().into()
        });
        let mut latest = None;
        (0..places.len()).step_by(2).filter_map(move |at| {
            let (keyword, list) = &self.all[places[at] as usize];
            let is_there = || Some(line.as_bytes().get(places[at + 1] as usize..)?.starts_with(keyword.as_bytes()));
            (latest != Some(*list) && is_there()?).then(|| *latest.insert(*list))
        })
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
