//! The hashes by which content is known: that of the whole, and short ones of its beginnings.

use lagline_store::InputInfo;
use xxhash_rust::xxh3::Xxh3;

/// How many beginnings are hashed while the length doubles. The last one lacks less than a ninth of the content.
const PREFIXES_PER_DOUBLING: u64 = 8;

/// The hashes of the bytes so far.
#[derive(Clone, Default)]
pub(super) struct Hashes {
    hasher: Xxh3,
    length: u64,
    prefixes: String,
}

impl Hashes {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut hashes = Self::default();
        hashes.update(bytes);
        hashes
    }

    pub(super) fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let to_next = next_prefix(self.length) - self.length;
            let (now, later) = bytes.split_at(to_next.min(bytes.len() as u64) as usize);
            self.hasher.update(now);
            self.length += now.len() as u64;
            if now.len() as u64 == to_next {
                self.prefixes += &format!("{:04x}", self.hasher.digest() as u16);
            }
            bytes = later;
        }
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    pub(super) fn hash(&self) -> String {
        format!("{:032x}", self.hasher.digest128())
    }

    /// Those of any longer content that begins with these bytes begin with this text.
    pub(super) fn into_prefixes(self) -> String {
        self.prefixes
    }

    pub(super) fn into_record(self, name: String) -> InputInfo {
        let mut record = InputInfo::new(name, self.hash(), self.length);
        record.prefixes = self.prefixes;
        record
    }
}

/// The length of the first hashed beginning that is longer than `length`.
fn next_prefix(length: u64) -> u64 {
    let stride = 1 << (length / PREFIXES_PER_DOUBLING).max(1).ilog2();
    ((length / stride + 1) * stride).max(PREFIXES_PER_DOUBLING)
}

/// The places of the `prefixes` that begin with another or that another begins with, in sets with the shortest first.
pub(super) fn families(prefixes: &[&str]) -> Vec<Vec<usize>> {
    let mut order = Vec::from_iter(0..prefixes.len());
    order.sort_by_key(|index| prefixes[*index]);
    let mut families = Vec::<Vec<usize>>::new();
    for index in order {
        // Content too short to have a prefix has no rows that other content could repeat.
        let begins_it =
            |first: &str| prefixes[index] == first || (!first.is_empty() && prefixes[index].starts_with(first));
        match families.last_mut().filter(|family| begins_it(prefixes[family[0]])) {
            Some(family) => family.push(index),
            None => families.push(vec![index]),
        }
    }
    families.retain(|family| family.len() > 1);
    families
}
