//! Strings, from writers that do not always escape them.

use std::borrow::Cow;

/// The text of a string's content, and whether it had to be mended.
///
/// Where one escape is wrong, the writer escaped nothing: `dir\train\utils.py` holds no tab.
pub(super) fn decode(raw: &[u8]) -> (String, bool) {
    let text = str::from_utf8(raw).map_or_else(|_| String::from_utf8_lossy(raw), Cow::Borrowed);
    let is_mended = matches!(text, Cow::Owned(_)) || raw.iter().any(|byte| *byte < b' ');
    if !raw.contains(&b'\\') {
        return (text.into_owned(), is_mended);
    }
    let mut literal = String::from('"');
    for character in text.chars() {
        match character {
            '\0'..' ' => literal.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => literal.push(character),
        }
    }
    literal.push('"');
    match serde_json::from_str(&literal) {
        Ok(unescaped) => (unescaped, is_mended),
        Err(_) => (text.into_owned(), true),
    }
}
