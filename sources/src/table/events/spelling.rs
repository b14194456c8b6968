//! The words of a column's name, however it is spelled.

pub(super) use crate::number::unit;

/// `Duration (µs)` and `durationUs` become `duration_us`. A slash is a word of its own, as it can mean "per".
pub(crate) fn snake_case(name: &str) -> String {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for letter in name.chars() {
        if (previous.is_lowercase() && letter.is_uppercase()) || letter == '/' || previous == '/' {
            spaced.push(' ');
        }
        spaced.extend(if matches!(letter, 'µ' | 'μ' | 'Μ') { 'u' } else { letter }.to_lowercase());
        previous = letter;
    }
    let words = spaced.split(|c: char| c.is_whitespace() || "_-.()[]#*".contains(c)).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

/// Whether `word` is among the words of `list`, which has spaces between them.
pub(crate) fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

pub(super) fn is_digits(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Takes `rank3`, or `rank` and `3`, out of `words`, and returns the number.
pub(super) fn take_rank(words: &mut Vec<&str>) -> Option<i64> {
    let at = words.iter().position(|word| word.starts_with("rank"))?;
    let length = if words[at] == "rank" { 2 } else { 1 };
    let rank = words.get(at + length - 1)?.trim_start_matches("rank").parse().ok()?;
    words.drain(at..at + length);
    Some(rank)
}
