//! Texts with the names of columns in braces.

use crate::{Error, Result};

/// A part of a text such as `{year}/{name}.csv`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplatePart<'a> {
    /// Plain text.
    Text(&'a str),
    /// What stands between a pair of braces.
    Name(&'a str),
}

/// Splits a text with `{name}` in it. `{{` and `}}` are plain braces, and a name may hold pairs of
/// braces, as the flattened `{tags{0}}` does.
pub fn parse_template(mut rest: &str) -> Result<Vec<TemplatePart<'_>>> {
    let mut parts = Vec::new();
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = rest[at..].split_at(1);
        if let Some(after) = after.strip_prefix(brace) {
            parts.push(TemplatePart::Text(&rest[..=at]));
            rest = after;
            continue;
        }
        let mut depth = 1;
        let closes = |character| {
            depth += i32::from(character == '{') - i32::from(character == '}');
            depth == 0
        };
        let partner = if brace == "{" { after.find(closes) } else { None };
        let Some(end) = partner else {
            return Err(Error::fail("a brace in the template has no partner; write a plain one twice"));
        };
        parts.extend([TemplatePart::Text(&rest[..at]), TemplatePart::Name(&after[..end])]);
        rest = &after[end + 1..];
    }
    parts.push(TemplatePart::Text(rest));
    parts.retain(|part| *part != TemplatePart::Text(""));
    Ok(parts)
}

#[test]
fn names_may_hold_braces() {
    use TemplatePart::*;
    assert_eq!(
        parse_template("{{a}}-{tags{0}}").unwrap(),
        [Text("{"), Text("a}"), Text("-"), Name("tags{0}")]
    );
    assert!(parse_template("a}").is_err() && parse_template("{a{0}").is_err());
}
