//! JSON5 respelled as JSON, token by token.
//!
//! A JSON5 parser would turn numbers into floats. Respelling keeps their digits and keeps each token
//! on its line, and leaves the grammar to the scanner.

use crate::{Decimal, Fault, SyntaxError, text};

/// Respells comments, trailing commas, single quotes, bare keys and JSON5's numbers and escapes.
///
/// The result is not validated. `NaN` and `Infinity` stay as they are, so the scanner refuses them.
pub fn to_json(source: &str) -> Result<String, SyntaxError> {
    let mut out = String::with_capacity(source.len() + 16);
    let mut rest = source;
    let mut after_value = false;
    loop {
        let token = skip_blank(rest).ok_or(SyntaxError::new(Fault::Truncated, source.len()))?;
        out.extend(
            rest[..rest.len() - token.len()].chars().map(|blank| if blank == '\n' { '\n' } else { ' ' }),
        );
        let Some(first) = token.chars().next() else { return Ok(out) };
        let followed_by =
            |rest: &str, wanted: &[char]| skip_blank(rest).is_some_and(|next| next.starts_with(wanted));
        rest = &token[first.len_utf8()..];
        match first {
            '"' | '\'' => {
                rest = string(rest, first, &mut out)
                    .map_err(|fault| SyntaxError::new(fault, source.len() - token.len()))?;
            }
            ',' if after_value && followed_by(rest, &['}', ']']) => out.push(' '),
            _ if is_word_part(first) => {
                let (word, after) =
                    token.split_at(token.find(|next| !is_word_part(next)).unwrap_or(token.len()));
                rest = after;
                if followed_by(rest, &[':']) {
                    out.extend(["\"", word, "\""])
                } else {
                    bare_value(word, &mut out)
                }
            }
            _ => out.push(first),
        }
        after_value = !matches!(first, '{' | '[' | ',' | ':');
    }
}

fn is_word_part(character: char) -> bool {
    character.is_alphanumeric()
        || unicode_ident::is_xid_continue(character)
        || matches!(character, '_' | '$' | '.' | '+' | '-' | '\\')
}

/// `None` where a block comment never ends.
fn skip_blank(mut text: &str) -> Option<&str> {
    loop {
        text = text.trim_start_matches(|blank: char| blank.is_whitespace() || blank == '\u{FEFF}');
        if text.starts_with("//") {
            text = &text[text.find(['\n', '\r', '\u{2028}', '\u{2029}']).unwrap_or(text.len())..];
        } else if let Some(comment) = text.strip_prefix("/*") {
            text = comment.split_once("*/")?.1;
        } else {
            return Some(text);
        }
    }
}

fn bare_value(word: &str, out: &mut String) {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    let hex =
        unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X")).filter(|digits| !digits.starts_with('+'));
    let octal_looking = matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]);
    if let Some(value) = hex.and_then(|digits| u128::from_str_radix(digits, 16).ok()) {
        if word.starts_with('-') {
            out.push('-');
        }
        out.push_str(&value.to_string());
    } else if !octal_looking && let Some(number) = Decimal::parse(word) {
        number.write_json(out);
    } else {
        // `true`, `null` and the like, or something for the scanner to refuse.
        out.push_str(word);
    }
}

/// Copies a string's inside, and gives what follows its closing quote.
fn string<'a>(inside: &'a str, quote: char, out: &mut String) -> Result<&'a str, Fault> {
    let mut characters = inside.chars();
    let mut joined_lines = 0;
    out.push('"');
    loop {
        let plain = match characters.next().ok_or(Fault::Truncated)? {
            closing if closing == quote => break,
            '\n' | '\r' => return Err(Fault::Control),
            '\\' => match characters.next().ok_or(Fault::Truncated)? {
                letter @ ('"' | '\\' | '/' | 'b' | 'f' | 'n' | 'r' | 't' | 'u') => {
                    out.extend(['\\', letter]);
                    continue;
                }
                'x' => {
                    out.push_str("\\u00");
                    continue;
                }
                ending @ ('\n' | '\r' | '\u{2028}' | '\u{2029}') => {
                    let paired = ending == '\r' && characters.as_str().starts_with('\n');
                    if paired {
                        characters.next();
                    }
                    if paired || ending == '\n' {
                        joined_lines += 1;
                    }
                    continue;
                }
                'v' => '\x0B',
                '0' => '\0',
                '1'..='9' => return Err(Fault::Escape),
                other => other,
            },
            other => other,
        };
        text::write_escaped(out, plain.encode_utf8(&mut [0; 4]));
    }
    out.push('"');
    // The line breaks that the string has swallowed follow it, so that later tokens stay on their lines.
    out.extend(std::iter::repeat_n('\n', joined_lines));
    Ok(characters.as_str())
}
