//! What a dump's name says: its rank, which the dump itself does not hold.

use std::path::Path;

use crate::rank_name;

/// The number after the word `rank`, or else the one at the end of the name, before any extensions.
pub(super) fn rank(path: &Path) -> Option<i64> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    rank_name::parse(rank_name::numbers_after_rank(&name).last().unwrap_or_else(|| trailing(&name)))
}

/// The name without its digits, which the dumps of one job share.
pub(super) fn pattern(path: &Path) -> Option<String> {
    Some(path.file_name()?.to_string_lossy().replace(|letter: char| letter.is_ascii_digit(), ""))
}

fn trailing(name: &str) -> &str {
    let mut stem = name;
    while let Some((rest, extension)) = stem.rsplit_once('.')
        && extension.bytes().all(|byte| byte.is_ascii_alphabetic())
    {
        stem = rest;
    }
    &stem[stem.trim_end_matches(|letter: char| letter.is_ascii_digit()).len()..]
}
