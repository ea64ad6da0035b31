//! Finds a known value in a text, however a URL, JSON or HTML has spelled it there, and in any letter case.
//!
//! Encoders differ in which characters they escape, so each character is matched by itself, in any of its spellings.

use std::ops::Range;

use super::TELLING_BYTES;

/// Ends a value that a message has cut short.
const ELLIPSIS: &[u8] = b"...";
/// So much of a cut secret counts as that secret.
const TELLING_START: usize = 4;
const NAMED_IN_HTML: [(char, &str); 8] = [
    ('&', "&amp;"),
    ('<', "&lt;"),
    ('>', "&gt;"),
    ('"', "&quot;"),
    ('\'', "&apos;"),
    ('/', "&sol;"),
    ('+', "&plus;"),
    ('=', "&equals;"),
];
const NAMED_IN_JSON: [(char, u8); 3] = [('\n', b'n'), ('\r', b'r'), ('\t', b't')];

/// The places of all secrets, in order, with those that overlap joined.
pub fn find_all(text: &str, secrets: &[&str]) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    for secret in secrets {
        let Some(first) = secret.chars().next() else { continue };
        let mut may_start = [false; 256];
        for opening in guises(first).into_iter().chain(['%', '\\', '&']) {
            may_start[usize::from(opening.encode_utf8(&mut [0; 4]).as_bytes()[0])] = true;
        }
        for (start, &byte) in text.as_bytes().iter().enumerate() {
            if may_start[usize::from(byte)]
                && let Some(length) = spelled_length(&text.as_bytes()[start..], secret)
                && counts(text, start..start + length, secret)
            {
                places.push(start..start + length);
            }
        }
    }
    joined(places)
}

/// As [`find_all`], for just these spellings. Of those that overlap, the first and longest is taken.
pub fn find_literally(text: &str, spellings: &[String]) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    for spelling in spellings {
        let found = text.match_indices(spelling.as_str()).map(|(start, _)| start..start + spelling.len());
        places.extend(found.filter(|place| counts(text, place.clone(), spelling)));
    }
    places.sort_by_key(|place| (place.start, std::cmp::Reverse(place.end)));
    places.dedup_by(|later, earlier| later.start < earlier.end);
    places
}

/// A short secret counts only as a whole word.
fn counts(text: &str, place: Range<usize>, secret: &str) -> bool {
    let is_in_word = text[..place.start].ends_with(char::is_alphanumeric)
        || text[place.end..].starts_with(char::is_alphanumeric);
    secret.len() >= TELLING_BYTES || !is_in_word
}

fn joined(mut places: Vec<Range<usize>>) -> Vec<Range<usize>> {
    places.sort_by_key(|place| place.start);
    let mut apart: Vec<Range<usize>> = Vec::new();
    for place in places {
        match apart.last_mut() {
            Some(last) if place.start < last.end => last.end = last.end.max(place.end),
            _ => apart.push(place),
        }
    }
    apart
}

/// How many bytes at the start of the text spell the secret, or its start if the text was cut there.
fn spelled_length(text: &[u8], secret: &str) -> Option<usize> {
    if text.starts_with(secret.as_bytes()) {
        return Some(secret.len());
    }
    let mut length = 0;
    for (matched, character) in secret.chars().enumerate() {
        match guises(character).into_iter().find_map(|guise| character_length(&text[length..], guise)) {
            Some(more) => length += more,
            None if matched >= TELLING_START && is_cut(&text[length..]) => break,
            None => return None,
        }
    }
    Some(length)
}

/// The cut may have fallen within an escape.
fn is_cut(rest: &[u8]) -> bool {
    const LONGEST_ESCAPE: usize = r"\u0000".len();
    let reach = if matches!(rest.first(), Some(b'%' | b'\\' | b'&')) { LONGEST_ESCAPE } else { 1 };
    rest.windows(ELLIPSIS.len()).take(reach).any(|window| window == ELLIPSIS)
}

/// The character, and what a change of case or a form's encoding can make of it.
fn guises(character: char) -> [char; 3] {
    if character == '+' || character == ' ' {
        return [character, '+', ' '];
    }
    let lower = character.to_lowercase().next().unwrap_or(character);
    let upper = character.to_uppercase().next().unwrap_or(character);
    [character, lower, upper]
}

fn character_length(text: &[u8], character: char) -> Option<usize> {
    let mut buffer = [0; 4];
    let plain = character.encode_utf8(&mut buffer).as_bytes();
    let escaped = match text.first()? {
        b'%' => percent_length(text, plain),
        b'\\' => backslash_length(text, character),
        b'&' => html_length(text, character),
        _ => None,
    };
    escaped.or(text.starts_with(plain).then_some(plain.len()))
}

fn hex(digits: Option<&[u8]>) -> Option<u32> {
    digits?.iter().try_fold(0, |value, &digit| Some(value * 16 + char::from(digit).to_digit(16)?))
}

fn percent_length(text: &[u8], bytes: &[u8]) -> Option<usize> {
    let mut rest = text;
    for &byte in bytes {
        rest = rest.strip_prefix(b"%")?;
        // A link within a link is encoded again.
        while byte != b'%' && rest.starts_with(b"25") {
            rest = &rest[2..];
        }
        if hex(rest.get(..2))? != u32::from(byte) {
            return None;
        }
        rest = &rest[2..];
    }
    Some(text.len() - rest.len())
}

fn backslash_length(text: &[u8], character: char) -> Option<usize> {
    let escaped = *text.get(1)?;
    if character.is_ascii_punctuation() && char::from(escaped) == character
        || NAMED_IN_JSON.contains(&(character, escaped))
    {
        return Some(2);
    }
    let mut rest = text;
    for &mut unit in character.encode_utf16(&mut [0; 2]) {
        rest = rest.strip_prefix(br"\u")?;
        if hex(rest.get(..4))? != u32::from(unit) {
            return None;
        }
        rest = &rest[4..];
    }
    Some(text.len() - rest.len())
}

fn html_length(text: &[u8], character: char) -> Option<usize> {
    const LONGEST_REFERENCE: usize = "&#x0010FFFF;".len();
    let end = text.iter().take(LONGEST_REFERENCE).position(|&byte| byte == b';')?;
    let reference = str::from_utf8(&text[..=end]).ok()?;
    let is_character = match reference[..end].strip_prefix("&#") {
        Some(number) => match number.strip_prefix(['x', 'X']) {
            Some(digits) => u32::from_str_radix(digits, 16) == Ok(character.into()),
            None => number.parse() == Ok(u32::from(character)),
        },
        None => NAMED_IN_HTML
            .iter()
            .any(|(named, name)| *named == character && name.eq_ignore_ascii_case(reference)),
    };
    is_character.then_some(reference.len())
}

/// The value that a percent-encoded secret stands for, if it is one.
pub fn decoded(secret: &str) -> Option<String> {
    let decoded = percent_encoding::percent_decode_str(secret).decode_utf8().ok()?;
    if decoded == secret || decoded.trim().is_empty() { None } else { Some(decoded.into_owned()) }
}

/// As it is, and as a URL or a JSON string most often has it.
pub fn usual_spellings(secret: &str) -> [String; 3] {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let mut in_json = String::new();
    jsonmill_json::text::write_escaped(&mut in_json, secret);
    [secret.to_owned(), percent_encoding::utf8_percent_encode(secret, RESERVED).to_string(), in_json]
}

#[test]
fn a_secret_is_found_in_each_spelling() {
    for spelled in [
        "a+b/c é&=",
        "a%2Bb%2Fc+%C3%A9%26%3D",
        "a%2bb/c%20%c3%a9%26=",
        "a%252Bb%252Fc%2520%25C3%25A9%2526%253D",
        r"a\u002Bb\/c \u00e9\u0026=",
        "a+b/c é&amp;=",
        "&#97;&#43;b&#x2F;c &#xe9;&#038;&equals;",
        "a b/c é&=",
        "A+B/C É&=",
        "A%2BB&#X2F;C+%C3%89&AMP;=",
    ] {
        let places = find_all(&format!("?k={spelled}&n=1"), &["a+b/c é&="]);
        assert_eq!(places.first(), Some(&(3..3 + spelled.len())), "{spelled}");
    }
}

#[test]
fn the_start_of_a_secret_counts_only_where_a_text_is_cut() {
    assert_eq!(find_all("`abcdef...` `abcde%2...` abcdef", &["abcdef+gh", "abcde+fgh"]), [1..7, 13..18]);
}
