//! Finds where SQL statements end. A semicolon in a string, a quoted name or a comment ends none.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

/// The statements of `text`. The last one needs no semicolon.
pub fn split(text: &str) -> Vec<&str> {
    let (mut statements, unfinished) = scan(text);
    statements.extend(unfinished);
    statements
}

/// Whether nothing but blanks and comments follows the last semicolon.
pub fn is_finished(text: &str) -> bool {
    scan(text).1.is_none()
}

/// The statements that a semicolon ends, and the one that has only begun.
fn scan(text: &str) -> (Vec<&str>, Option<&str>) {
    let offset = |Location { line, column }| {
        let line: usize = text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
        line + text[line..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
    };
    let (mut tokens, mut statements, mut start) = (Vec::new(), Vec::new(), None);
    if Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens).is_err() {
        // The rest, such as an open string, belongs to the last statement.
        let rest = tokens.last().map_or(Location::new(1, 1), |last| last.span.end);
        tokens.push(TokenWithSpan::at(Token::EOF, rest, rest));
    }
    for token in tokens {
        match token.token {
            Token::SemiColon => statements.extend(start.take().map(|start| &text[start..offset(token.span.start)])),
            Token::Whitespace(_) => {}
            _ => start = start.or_else(|| Some(offset(token.span.start))),
        }
    }
    (statements, start.map(|start| &text[start..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let text = "SELECT 'a;''b', \"é;\" /* ; */ -- ;\r\n FROM t;; -- it's over\nSELECT 2";
        assert_eq!(split(text), ["SELECT 'a;''b', \"é;\" /* ; */ -- ;\r\n FROM t", "SELECT 2"]);
        let text = r"SELECT $$a;b$$, E'\';', `;` /* /* ; */ ; */ 1";
        assert_eq!(split(&format!("{text}; 'open;")), [text, "'open;"]);
        assert!(["", "SELECT 1;", "SELECT 1; -- done"].into_iter().all(is_finished));
        assert!(!["SELECT 1", "';", "SELECT ';", "SELECT 1; /* ;"].into_iter().any(is_finished));
    }
}
