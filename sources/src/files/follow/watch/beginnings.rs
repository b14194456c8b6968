//! Finds the files that others begin with. Reading them too would give their rows twice.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use crate::files::follow::framing::is_binary;
use crate::files::follow::listing::Listing;
use crate::files::follow::{fingerprint, tail};
use crate::files::hashes::{Hashes, families};
use crate::format::{bytes_at, end_of};

struct Text<'a> {
    path: &'a Path,
    size: u64,
    head_prefixes: String,
    /// Files that begin alike are compared by this, before they are compared whole.
    end: Vec<u8>,
}

/// Those of the `new` paths that hold the beginning of a longer file in `listing`. One that cannot be read does not.
pub(super) fn find<'a>(new: &HashSet<&Path>, listing: &'a Listing) -> HashSet<&'a Path> {
    let mut beginnings = HashSet::new();
    if new.is_empty() {
        return beginnings;
    }
    let texts = Vec::from_iter(listing.files.keys().filter_map(|path| Text::read(path).ok()?));
    for family in families(&Vec::from_iter(texts.iter().map(|text| text.head_prefixes.as_str()))) {
        let family = Vec::from_iter(family.into_iter().map(|member| &texts[member]));
        let new = Vec::from_iter(family.iter().filter(|text| new.contains(text.path)));
        for longer in family.iter().filter(|longer| new.iter().any(|text| text.size < longer.size)) {
            let Ok((file, _)) = tail::open(longer.path) else { continue };
            for text in new.iter().filter(|text| text.size < longer.size) {
                if !beginnings.contains(text.path) && text.begins(&file).unwrap_or(false) {
                    beginnings.insert(text.path);
                }
            }
        }
    }
    beginnings
}

impl<'a> Text<'a> {
    fn read(path: &'a Path) -> io::Result<Option<Self>> {
        let (file, stat) = tail::open(path)?;
        let (head, end) = (fingerprint::head(&file)?, end_of(&file, stat.size)?);
        let head_prefixes = Hashes::of(&head).into_prefixes();
        Ok((!is_binary(&head)).then_some(Self { path, size: stat.size, head_prefixes, end }))
    }

    fn begins(&self, longer: &File) -> io::Result<bool> {
        if end_of(longer, self.size)? != self.end {
            return Ok(false);
        }
        let (mut own, mut position) = (BufReader::new(tail::open(self.path)?.0.take(self.size)), 0);
        while let bytes @ [_, ..] = own.fill_buf()? {
            let other = bytes_at(longer, position, bytes.len())?;
            if other != bytes {
                return Ok(false);
            }
            own.consume(other.len());
            position += other.len() as u64;
        }
        Ok(position == self.size)
    }
}
