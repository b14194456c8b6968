//! Keeps text in a CSV file from being run as a formula. The CSV sink guards, and the CSV readers undo it.

use std::borrow::Cow;

/// `text`, with a `'` in front if a spreadsheet would run it.
pub fn guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// The text that [`guard`] was given.
pub fn unguard(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(text)
}

/// Text that only looks guarded is guarded too, so that the two can be told apart.
fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches(['\'', ' ']);
    let is_number = || bare.ends_with(|last: char| last.is_ascii_digit()) && bare.parse::<f64>().is_ok();
    bare.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_guarded_and_come_back() {
        for text in ["=1+1", " =A1", "@SUM(A1)", "-1+1", "+cmd", "-inf", "\tx", "'=1", "''-x"] {
            assert_eq!(guard(text), format!("'{text}"));
            assert_eq!(unguard(&guard(text)), text);
        }
        for text in ["", "-1", "-1.5e3", "+2", "a=b", "'quoted'", "'-1"] {
            assert_eq!((&*guard(text), unguard(text)), (text, text));
        }
    }
}
