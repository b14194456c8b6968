//! The rank in the name of a process, a thread or a dump.

use lagline_jobs::assign::numbering::MAX_RANKS;

const SEPARATORS: [char; 7] = [' ', '_', '-', '.', '#', ':', '='];
/// After one of these words, a rank counts within a machine or a group.
const LOCAL: &str = "local node group role tp pp dp ep cp mp vp stage tensor pipeline data parallel";

/// The 3 of `rank 3`, `Rank3 GPU`, `[rank3] python` or `python_rank_3`.
pub(crate) fn rank_in(name: &str) -> Option<i64> {
    numbers_after_rank(&name.to_ascii_lowercase()).find_map(parse)
}

/// The digits after each `rank` in a lower-case name that can mean a global rank.
pub(crate) fn numbers_after_rank(name: &str) -> impl Iterator<Item = &str> {
    let is_letter = |character: char| character.is_ascii_alphabetic();
    name.match_indices("rank").filter_map(move |(at, rank)| {
        let (before, after) = (&name[..at], name[at + rank.len()..].trim_start_matches(SEPARATORS));
        let word = before.trim_end_matches(SEPARATORS).rsplit(|character| !is_letter(character)).next()?;
        let is_local = before.ends_with(is_letter) || LOCAL.split(' ').any(|local| local == word);
        let digits = after.split(|character: char| !character.is_ascii_digit()).next()?;
        ((word.ends_with("global") || !is_local) && !digits.is_empty()).then_some(digits)
    })
}

pub(crate) fn parse(digits: &str) -> Option<i64> {
    digits.parse().ok().filter(|rank| *rank < MAX_RANKS)
}
