//! Reads and edits the text of a `CREATE TABLE`, which is all that SQLite keeps of some of a table's traits.

use std::ops::Range;

/// The types that jsonmill declares. Each is one word.
const OUR_TYPES: [&str; 5] = ["INT", "INTEGER", "REAL", "BOOLEAN", "TEXT"];

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// Where its words, quoted names, literals and signs are. Spaces and comments are left out.
fn tokens(sql: &str) -> Vec<Range<usize>> {
    let bytes = sql.as_bytes();
    let after =
        |from: usize, closer: &str| sql[from..].find(closer).map_or(sql.len(), |at| from + at + closer.len());
    let mut tokens = Vec::new();
    let mut start = 0;
    while start < bytes.len() {
        let mut end = start + 1;
        match bytes[start..] {
            [b'-', b'-', ..] => end = after(start, "\n"),
            [b'/', b'*', ..] => end = after(start + 2, "*/"),
            [space, ..] if space.is_ascii_whitespace() => {}
            [b'[', ..] => {
                end = after(end, "]");
                tokens.push(start..end);
            }
            [quote @ (b'"' | b'\'' | b'`'), ..] => {
                let closer = &sql[start..end];
                end = after(end, closer);
                // A doubled quote stands for itself.
                while bytes.get(end) == Some(&quote) {
                    end = after(end + 1, closer);
                }
                tokens.push(start..end);
            }
            _ => {
                while is_in_word(bytes[start]) && bytes.get(end).copied().is_some_and(is_in_word) {
                    end += 1;
                }
                tokens.push(start..end);
            }
        }
        start = end;
    }
    tokens
}

/// The tokens of each column and constraint, without what they have in brackets.
fn parts(sql: &str) -> Vec<Vec<Range<usize>>> {
    let mut parts: Vec<Vec<Range<usize>>> = Vec::new();
    let mut depth = 0;
    for token in tokens(sql) {
        match (&sql[token.clone()], depth) {
            ("(", 0) => {
                depth = 1;
                parts.push(Vec::new());
            }
            ("(", _) => depth += 1,
            (")", _) => depth -= 1,
            (",", 1) => parts.push(Vec::new()),
            (_, 1) => {
                if let Some(part) = parts.last_mut() {
                    part.push(token);
                }
            }
            _ => {}
        }
    }
    parts
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The plain name that a token stands for, in any of SQLite's four kinds of quotes.
pub fn unquoted(token: &str) -> String {
    match token.chars().next() {
        Some(quote @ ('"' | '\'' | '`')) if token.len() > 1 => token[1..]
            .strip_suffix(quote)
            .unwrap_or_default()
            .replace(&format!("{quote}{quote}"), &token[..1]),
        Some('[') => token[1..].trim_end_matches(']').to_owned(),
        _ => token.to_owned(),
    }
}

pub fn has_word(sql: &str, word: &str) -> bool {
    tokens(sql).into_iter().any(|token| sql[token].eq_ignore_ascii_case(word))
}

/// The columns that declare a collation, and that as SQL.
pub fn collations(sql: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for part in parts(sql) {
        let words = Vec::from_iter(part.into_iter().map(|token| &sql[token]));
        if let Some(pair) = words.windows(2).find(|pair| pair[0].eq_ignore_ascii_case("COLLATE")) {
            found.push((unquoted(words[0]), pair[1].to_owned()));
        }
    }
    found
}

/// The definition with another type for a column that jsonmill has declared. `None` if there is no such column.
pub fn with_column_type(sql: &str, column: &str, declared: &str) -> Option<String> {
    let is_wanted = |part: &Vec<Range<usize>>| {
        part.first()
            .is_some_and(|name| sql[name.clone()].starts_with('"') && unquoted(&sql[name.clone()]) == column)
    };
    let part = parts(sql).into_iter().find(is_wanted)?;
    let name_end = part[0].end;
    let old_type = part.get(1).filter(|token| OUR_TYPES.contains(&&sql[(*token).clone()]));
    let rest = &sql[old_type.map_or(name_end, |token| token.end)..];
    let space = if declared.is_empty() { "" } else { " " };
    Some(format!("{}{space}{declared}{rest}", &sql[..name_end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_column_gets_the_type() {
        let sql = r#"CREATE TABLE "t(" (/* "b" */ "a"", ""b"" INTEGER" INTEGER, "b" INT NOT NULL, "c", PRIMARY KEY ("b"))"#;
        assert_eq!(with_column_type(sql, "b", "").unwrap(), sql.replace("\"b\" INT NOT", "\"b\" NOT"));
        assert_eq!(with_column_type(sql, "c", "TEXT").unwrap(), sql.replace("\"c\"", "\"c\" TEXT"));
        assert_eq!(with_column_type(sql, "a", "TEXT"), None);
    }

    #[test]
    fn words_in_quotes_and_comments_do_not_count() {
        let sql =
            "create table t ([check] text collate nocase, -- unique\n \"default\" int check (é > 'strict'))";
        assert!(has_word(sql, "CHECK"));
        assert!(!["UNIQUE", "DEFAULT", "STRICT"].iter().any(|word| has_word(sql, word)));
        assert_eq!(collations(sql), [("check".to_owned(), "nocase".to_owned())]);
    }
}
