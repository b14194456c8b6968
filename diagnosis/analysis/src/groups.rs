//! Sorting items into groups, in an order that never depends on hashing.

/// A map that keeps the order of insertion, so that results never depend on hashing.
pub type OrderedMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// Sorts `items` into lists by key, in the order in which the keys first come.
pub(crate) fn group_by<K: std::hash::Hash + Eq, T>(items: impl IntoIterator<Item = (K, T)>) -> OrderedMap<K, Vec<T>> {
    let mut groups: OrderedMap<K, Vec<T>> = OrderedMap::default();
    items.into_iter().for_each(|(key, item)| groups.entry(key).or_default().push(item));
    groups
}

/// For each of `count` items, the lowest one that a chain of `links` connects it with.
pub(crate) fn connected(count: usize, links: impl IntoIterator<Item = (usize, usize)>) -> Vec<usize> {
    let mut lower: Vec<usize> = (0..count).collect();
    for (a, b) in links {
        let [a, b] = [a, b].map(|mut item| {
            while lower[item] != item {
                lower[item] = lower[lower[item]];
                item = lower[item];
            }
            item
        });
        lower[a.max(b)] = a.min(b);
    }
    (0..count).for_each(|item| lower[item] = lower[lower[item]]);
    lower
}
