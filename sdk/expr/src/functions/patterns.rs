//! `like` and regular expressions. Neither backtracks, so no pattern takes exponential time.

use jsonmill_sdk::{Error, Result, Value};
use regex::{Captures, Regex, RegexBuilder};

use super::{Body, bad_value, functions, integer, prepared, re2, string, text};
use crate::tree::Prepared;

functions! {
    "like": ["string like pattern [escape character] -> boolean"], "Whether all of it matches. `%` is any text, and `_` one character.",
        "'rope' like 'r_p%'" => "true", Body::Prepared(|settings| like(settings, false));
    "ilike": ["string ilike pattern [escape character] -> boolean"], "As `like`, in any letter case.",
        "'Rope' ilike 'ro%'" => "true", Body::Prepared(|settings| like(settings, true));
    "regexp_matches": ["regexp_matches(string, pattern[, options]) -> boolean"], "Whether a part of it matches. The option `i` ignores case, and `s` lets `.` match a line break.",
        r"regexp_matches('A-17', '^a-\d+$', 'i')" => "true", Body::Prepared(matches);
    "regexp_extract": ["regexp_extract(string, pattern[, integer, options]) -> string"], "The first match, or that group of it; '' for none.",
        r"regexp_extract('id=17;', 'id=(\d+)', 1)" => r#""17""#, Body::Prepared(extract);
    "regexp_replace": ["regexp_replace(string, pattern, string[, options]) -> string"], "Replaces the first match, or with the option `g` all. `\\1` is a group.",
        r"regexp_replace('a1b2', '(\d)', '<\1>', 'g')" => r#""a<1>b<2>""#, Body::Prepared(replace);
}

/// What stands between two `%`. `None` is `_`.
type Piece = Vec<Option<char>>;

fn like(settings: &[&str], ignores_case: bool) -> Result<Prepared> {
    let escape = settings.get(1).and_then(|escape| escape.chars().next());
    if settings.get(1).is_some_and(|escape| escape.chars().count() > 1) {
        return Err(bad_value("`escape` takes one character"));
    }
    let mut pieces = Vec::new();
    let mut piece = Piece::new();
    let mut characters = settings[0].chars();
    let literal = |character| Some(if ignores_case { text::lower_case(character) } else { character });
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => {
                piece.push(literal(
                    characters.next().ok_or_else(|| bad_value("the pattern ends in its escape character"))?,
                ));
            }
            '%' => pieces.push(std::mem::take(&mut piece)),
            '_' => piece.push(None),
            _ => piece.push(literal(character)),
        }
    }
    prepared(move |values, memory| {
        let text = if ignores_case { text::lower(string(values, 0), memory)? } else { string(values, 0) };
        Ok(Value::Boolean(is_like(text, &pieces, &piece)))
    })
}

/// The earliest place for each piece leaves the most room for the rest, so no other needs trying.
fn is_like(text: &str, pieces: &[Piece], last: &Piece) -> bool {
    let Some((first, middle)) = pieces.split_first() else {
        // The pattern has no `%`.
        return strip(text, last).is_some_and(str::is_empty);
    };
    let Some(mut rest) = strip(text, first) else { return false };
    for piece in middle.iter().filter(|piece| !piece.is_empty()) {
        let Some(after) = rest.char_indices().find_map(|(at, _)| strip(&rest[at..], piece)) else {
            return false;
        };
        rest = after;
    }
    let mut backwards = rest.chars().rev();
    last.iter().rev().all(|wanted| fits(*wanted, backwards.next()))
}

fn fits(wanted: Option<char>, met: Option<char>) -> bool {
    met.is_some() && (wanted.is_none() || wanted == met)
}

/// What follows the piece, if the text starts with it.
fn strip<'t>(text: &'t str, piece: &Piece) -> Option<&'t str> {
    let mut characters = text.chars();
    let starts_with_piece = piece.iter().all(|wanted| fits(*wanted, characters.next()));
    if starts_with_piece { Some(characters.as_str()) } else { None }
}

fn compile(settings: &[&str], allowed: &str) -> Result<Regex> {
    // Of the compiled pattern. Nested counts such as `(a{1000}){1000}` would take far more.
    const MOST_BYTES: usize = 1 << 20;
    let pattern = settings[0];
    let options = settings.get(1).copied().unwrap_or_default();
    if let Some(unknown) = options.chars().find(|option| !allowed.contains(*option)) {
        return Err(bad_value(format!("unknown option `{unknown}`; it takes the letters of `{allowed}`")));
    }
    let mut builder = RegexBuilder::new(&if options.contains('l') {
        regex::escape(pattern)
    } else {
        re2::respell(pattern)
    });
    builder
        .case_insensitive(options.contains('i'))
        .dot_matches_new_line(options.contains('s'))
        .size_limit(MOST_BYTES);
    builder.build().map_err(|error| {
        let error = error.to_string();
        // The lines before the last show the respelled pattern, which the user has never seen.
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        bad_value(format!("invalid pattern {}: {cause}", Error::excerpt(pattern)))
    })
}

fn matches(settings: &[&str]) -> Result<Prepared> {
    let regex = compile(settings, "cils")?;
    prepared(move |values, _| Ok(Value::Boolean(regex.is_match(string(values, 0)))))
}

fn no_group(group: i64) -> Error {
    bad_value(format!("the pattern has no group {group}"))
}

fn extract(settings: &[&str]) -> Result<Prepared> {
    let regex = compile(settings, "cils")?;
    prepared(move |values, _| {
        let found = match integer(values, 1).unwrap_or(0) {
            0 => regex.find(string(values, 0)),
            group if (1..regex.captures_len() as i64).contains(&group) => {
                regex.captures(string(values, 0)).and_then(|groups| groups.get(group as usize))
            }
            group => return Err(no_group(group)),
        };
        Ok(Value::String(found.map_or("", |found| found.as_str())))
    })
}

fn replace(settings: &[&str]) -> Result<Prepared> {
    let regex = compile(settings, "cgils")?;
    let most = if settings.get(1).is_some_and(|options| options.contains('g')) { usize::MAX } else { 1 };
    prepared(move |values, memory| {
        let text = string(values, 0);
        let mut copied = 0;
        let replaced = memory.try_write(|out| {
            for groups in regex.captures_iter(text).take(most) {
                out.push_str(&text[copied..groups.get_match().start()]);
                copied = groups.get_match().end();
                expand(string(values, 1), &groups, |piece| {
                    memory.expect(out.len() + piece.len()).map(|()| out.push_str(piece))
                })?;
            }
            out.push_str(&text[copied..]);
            Ok(())
        });
        replaced.map(Value::String)
    })
}

/// Gives `write` the pieces of a replacement, with each `\1` and its like filled in.
fn expand(
    mut replacement: &str,
    groups: &Captures<'_>,
    mut write: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    while let Some((plain, escaped)) = replacement.split_once('\\') {
        write(plain)?;
        match escaped.bytes().next() {
            Some(b'\\') => write("\\")?,
            Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < groups.len() => {
                write(groups.get(usize::from(digit - b'0')).map_or("", |group| group.as_str()))?;
            }
            Some(digit @ b'0'..=b'9') => return Err(no_group((digit - b'0').into())),
            _ => {
                return Err(bad_value(
                    "in a replacement, a backslash stands before a digit or another backslash",
                ));
            }
        }
        replacement = &escaped[1..];
    }
    write(replacement)
}
