//! Finds where SQL statements end. A semicolon in a string, a quoted name or a comment ends none.

/// Each kind of quote or comment, with its end. A doubled quote reads as an end and a new start.
const ENCLOSURES: [(&str, &str); 5] = [("'", "'"), ("\"", "\""), ("`", "`"), ("--", "\n"), ("/*", "*/")];

/// The statements of `text`. The last one needs no semicolon.
pub(super) fn split(text: &str) -> Vec<&str> {
    let (mut statements, unfinished) = scan(text);
    statements.extend(unfinished);
    statements
}

/// Whether nothing but blanks and comments follows the last semicolon.
pub(super) fn is_finished(text: &str) -> bool {
    scan(text).1.is_none()
}

/// The statements that a semicolon ends, and the one that has only begun.
fn scan(text: &str) -> (Vec<&str>, Option<&str>) {
    let mut statements = Vec::new();
    let mut start = None;
    let mut position = 0;
    while let Some(next) = text[position..].chars().next() {
        let rest = &text[position..];
        let mut length = next.len_utf8();
        let mut is_code = !next.is_whitespace();
        if let Some((open, close)) = ENCLOSURES.iter().find(|(open, _)| rest.starts_with(open)) {
            let end = rest[open.len()..].find(close);
            length = end.map_or(rest.len(), |end| open.len() + end + close.len());
            is_code = open == close || (end.is_none() && *close != "\n");
        }
        if next == ';' {
            statements.extend(start.take().map(|start| &text[start..position]));
        } else if is_code {
            start.get_or_insert(position);
        }
        position += length;
    }
    (statements, start.map(|start| &text[start..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let text = "SELECT 'a;''b', \"é;\" /* ; */ -- ;\n FROM t;; -- it's over\nSELECT 2";
        assert_eq!(split(text), ["SELECT 'a;''b', \"é;\" /* ; */ -- ;\n FROM t", "SELECT 2"]);
        assert!(["", "SELECT 1;", "SELECT 1; -- done"].into_iter().all(is_finished));
        assert!(!["SELECT 1", "SELECT ';", "SELECT 1; /* ;"].into_iter().any(is_finished));
    }
}
