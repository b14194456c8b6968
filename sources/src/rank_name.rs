//! The rank in the name of a process, a thread or a dump.

use std::path::Path;

use lagline_jobs::assign::numbering::MAX_RANKS;

const SEPARATORS: [char; 7] = [' ', '_', '-', '.', '#', ':', '='];
/// After one of these words, a rank counts within a machine or a group.
const LOCAL: &str = "local node group role tp pp dp ep cp mp vp stage tensor pipeline data parallel";

/// The 3 of `rank 3`, `Rank3 GPU`, `[rank3] python` or `python_rank_3`.
pub(crate) fn rank_in(name: &str) -> Option<i64> {
    numbers_after_rank(&name.to_ascii_lowercase()).find_map(parse)
}

/// The digits after each `rank` in a lower-case name that can mean a global rank.
fn numbers_after_rank(name: &str) -> impl Iterator<Item = &str> {
    let is_letter = |character: char| character.is_ascii_alphabetic();
    name.match_indices("rank").filter_map(move |(at, rank)| {
        let (before, after) = (&name[..at], name[at + rank.len()..].trim_start_matches(SEPARATORS));
        let word = before.trim_end_matches(SEPARATORS).rsplit(|character| !is_letter(character)).next()?;
        let is_local = before.ends_with(is_letter) || LOCAL.split(' ').any(|local| local == word);
        let digits = after.split(|character: char| !character.is_ascii_digit()).next()?;
        ((word.ends_with("global") || !is_local) && !digits.is_empty()).then_some(digits)
    })
}

fn parse(digits: &str) -> Option<i64> {
    digits.parse().ok().filter(|rank| *rank < MAX_RANKS)
}

/// The number after the word `rank`, or else the one at the end of the name, before any extensions.
pub(crate) fn rank_of_dump(path: &Path) -> Option<i64> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    parse(numbers_after_rank(&name).last().unwrap_or_else(|| trailing(&name)))
}

/// The name without its digits, which the dumps of one job share.
pub(crate) fn dump_pattern(path: &Path) -> Option<String> {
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
