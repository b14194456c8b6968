//! The rank in the name of a process or a thread.

use lagline_jobs::assign::numbering::MAX_RANKS;

const SEPARATORS: [char; 6] = [' ', '_', '-', '#', ':', '='];
/// After one of these words, a rank counts within a machine or a group.
const LOCAL: [&str; 12] =
    ["local", "node", "group", "tp", "pp", "dp", "ep", "cp", "tensor", "pipeline", "data", "parallel"];

/// The 3 of `rank 3`, `Rank3 GPU`, `[rank3] python` or `python_rank_3`.
pub(super) fn rank_in(name: &str) -> Option<i64> {
    let name = name.to_ascii_lowercase();
    let is_letter = |character: char| character.is_ascii_alphabetic();
    name.match_indices("rank").find_map(|(at, rank)| {
        let (before, after) = (&name[..at], name[at + rank.len()..].trim_start_matches(SEPARATORS));
        let word = before.trim_end_matches(SEPARATORS).rsplit(|character| !is_letter(character)).next()?;
        let is_global = word == "global" || !(before.ends_with(is_letter) || LOCAL.contains(&word));
        let number = after.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()?;
        (is_global && number < MAX_RANKS).then_some(number)
    })
}
