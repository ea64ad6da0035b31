//! The functions of text. Positions and lengths count code points, from 1.

use std::fmt::Write;

use base64::Engine;
use hmac::{Hmac, KeyInit, Mac};
use jsonmill_sdk::json::text::write_string;
use jsonmill_sdk::{JsonText, Result, Value};
use sha2::Digest;

use super::Body::{Lenient, Strict};
use super::{bad_value, functions, integer, shown, string};
use crate::memory::{Memory, text_bytes};

functions! {
    "||": ["scalar || scalar .. -> string"], "Joins them. Null if one is.",
        "'no. ' || 7" => r#""no. 7""#, Strict(|values, memory| join("", values, memory));
    "concat": ["concat(scalar, ..) -> string"], "Joins those that are not null.",
        "concat('a', null, 1.50)" => r#""a1.50""#, Lenient(|values, memory| join("", values, memory));
    "concat_ws": ["concat_ws(scalar, scalar, ..) -> string"], "As `concat`, with the first between the others.",
        "concat_ws('-', 'a', null, 'b')" => r#""a-b""#,
        Lenient(|values, memory| if values[0].is_null() { Ok(Value::Null) } else { join(string(values, 0), &values[1..], memory) });
    "length": ["length(string) -> integer"], "How many code points it has.",
        "length('Zoë')" => "3", Strict(|values, _| Ok(Value::Integer(length(string(values, 0)))));
    "lower": ["lower(string) -> string"], "In lower case.",
        "lower('ÅS')" => r#""ås""#, Strict(|values, memory| lower(string(values, 0), memory).map(Value::String));
    "upper": ["upper(string) -> string"], "In upper case.",
        "upper('zoë')" => r#""ZOË""#, Strict(|values, memory| recase(string(values, 0), str::make_ascii_uppercase, upper_case, memory).map(Value::String));
    "trim": ["trim(string[, string]) -> string"], "Without spaces, or any of the given characters, at both ends.",
        "trim(' a ')" => r#""a""#, Strict(|values, _| Ok(Value::String(string(values, 0).trim_matches(trimmed(values)))));
    "ltrim": ["ltrim(string[, string]) -> string"], "As `trim`, at the start.",
        "ltrim('007', '0')" => r#""7""#, Strict(|values, _| Ok(Value::String(string(values, 0).trim_start_matches(trimmed(values)))));
    "rtrim": ["rtrim(string[, string]) -> string"], "As `trim`, at the end.",
        "rtrim('a/', '/')" => r#""a""#, Strict(|values, _| Ok(Value::String(string(values, 0).trim_end_matches(trimmed(values)))));
    "substring" | "substr": ["substring(string, integer[, integer]) -> string"], "From a position, that many or the rest. A negative position counts from the end.",
        "substring('2026-01-31', 6, 2)" => r#""01""#, Strict(|values, _| Ok(Value::String(substring(values))));
    "left": ["left(string, integer) -> string"], "The first so many; if negative, all but the last.",
        "left('Aalto', 1)" => r#""A""#, Strict(|values, _| Ok(Value::String(left(string(values, 0), count(values)))));
    "right": ["right(string, integer) -> string"], "The last so many; if negative, all but the first.",
        "right('4111222233334444', 4)" => r#""4444""#, Strict(|values, _| Ok(Value::String(right(string(values, 0), count(values)))));
    "lpad": ["lpad(string, integer, string) -> string"], "Filled on the left to that length, or cut to it.",
        "lpad('7', 3, '0')" => r#""007""#, Strict(|values, memory| pad(values, true, memory));
    "rpad": ["rpad(string, integer, string) -> string"], "As `lpad`, on the right.",
        "rpad('ab', 5, '.-')" => r#""ab.-.""#, Strict(|values, memory| pad(values, false, memory));
    "replace": ["replace(string, string, string) -> string"], "With the third for each occurrence of the second.",
        "replace('1,5', ',', '.')" => r#""1.5""#, Strict(replace);
    "split_part": ["split_part(string, string, integer) -> string"], "One of the parts between separators, or ''. A negative position counts from the end.",
        "split_part('a@example.org', '@', 2)" => r#""example.org""#, Strict(|values, _| Ok(Value::String(split_part(values))));
    "string_split": ["string_split(string, string) -> json"], "An array of the parts between separators.",
        "string_split('a,b', ',')" => r#"["a","b"]"#, Strict(split);
    "strpos": ["strpos(string, string) -> integer"], "Where the second first stands in the first, or 0.",
        "strpos('héllo', 'l')" => "3", Strict(|values, _| Ok(Value::Integer(position(string(values, 0), string(values, 1)))));
    "contains": ["contains(string, string) -> boolean"], "Whether the second stands in the first.",
        "contains('rope', 'op')" => "true", Strict(|values, _| Ok(Value::Boolean(string(values, 0).contains(string(values, 1)))));
    "starts_with": ["starts_with(string, string) -> boolean"], "Whether the first starts with the second.",
        "starts_with('rope', 'ro')" => "true", Strict(|values, _| Ok(Value::Boolean(string(values, 0).starts_with(string(values, 1)))));
    "ends_with": ["ends_with(string, string) -> boolean"], "Whether the first ends with the second.",
        "ends_with('rope', 'ro')" => "false", Strict(|values, _| Ok(Value::Boolean(string(values, 0).ends_with(string(values, 1)))));
    "md5": ["md5(string) -> string"], "The MD5 of its UTF-8, in hex.",
        "left(md5('abc'), 8)" => r#""90015098""#, Strict(|values, memory| hex(&md5::Md5::digest(string(values, 0)), memory));
    "sha256": ["sha256(string) -> string"], "The SHA-256 of its UTF-8, in hex.",
        "left(sha256('abc'), 8)" => r#""ba7816bf""#, Strict(|values, memory| hex(&sha2::Sha256::digest(string(values, 0)), memory));
    "hmac_sha256": ["hmac_sha256(string, string) -> string"], "The HMAC of the second with the first as its key, in hex: a mask that no dictionary undoes. The key is a secret.",
        "left(hmac_sha256('open sesame', 'abc'), 8)" => r#""8c937314""#, Strict(hmac_sha256);
    "from_base64": ["from_base64(string) -> string"], "The UTF-8 text that it encodes.",
        "from_base64('Wm/Dqw==')" => r#""Zoë""#, Strict(from_base64);
}

#[inline]
fn length(text: &str) -> i64 {
    if is_long_ascii(text.as_bytes()) {
        return text.len() as i64;
    }
    // Each code point has one byte that is not of the form `10xxxxxx`. A sum in one byte is what the compiler
    // does with the widest vectors, and 224 is the most whole vectors of 32 that such a sum can count.
    let starts = |bytes: &[u8]| bytes.iter().map(|&byte| u8::from(byte as i8 >= -0x40)).sum::<u8>();
    text.as_bytes().chunks(224).map(|bytes| i64::from(starts(bytes))).sum()
}

/// Overlapping words, always as many, leave no loop whose end is hard to predict, as `str::is_ascii` has.
#[inline(always)]
fn is_long_ascii(bytes: &[u8]) -> bool {
    const WORD: usize = size_of::<u128>();
    let Some(last) = bytes.len().checked_sub(WORD) else { return false };
    let word = |at: usize| bytes[at.min(last)..].first_chunk().map_or(0, |&word| u128::from_ne_bytes(word));
    // So many words are read at a time, those past the end as the last one again.
    const WORDS: usize = 16;
    let mut all = 0;
    for start in (0..bytes.len()).step_by(WORDS * WORD) {
        all = (0..WORDS).fold(all, |all, number| all | word(start + number * WORD));
    }
    all & u128::from_ne_bytes([0x80; WORD]) == 0
}

fn count(values: &[Value<'_>]) -> i64 {
    integer(values, 1).unwrap_or_default()
}

/// Splits after that many code points, or as near as it can.
#[inline]
fn split_at(text: &str, count: i64) -> (&str, &str) {
    let count = usize::try_from(count).unwrap_or(0).min(text.len());
    if text.as_bytes()[..count].is_ascii() {
        return text.split_at(count);
    }
    text.split_at(text.char_indices().nth(count).map_or(text.len(), |(at, _)| at))
}

fn left(text: &str, count: i64) -> &str {
    split_at(text, if count < 0 { length(text) + count } else { count }).0
}

fn right(text: &str, count: i64) -> &str {
    split_at(text, if count < 0 { count.saturating_neg() } else { length(text) - count }).1
}

/// The range may begin or end outside the text, and only what lies inside counts.
fn substring<'a>(values: &[Value<'a>]) -> &'a str {
    let text = string(values, 0);
    let position = count(values);
    let from = if position < 0 { length(text).saturating_add(position) } else { position - 1 };
    let to = integer(values, 2).map_or(i64::MAX, |size| from.saturating_add(size));
    // A negative size reaches backwards.
    let start = from.min(to).max(0);
    let end = from.max(to).max(0);
    let (_, rest) = split_at(text, start);
    left(rest, end - start)
}

fn join<'a>(separator: &str, values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    memory.expect(values.iter().map(|&value| text_bytes(value) + separator.len()).sum())?;
    let joined = memory.write(|out| {
        for (index, value) in values.iter().filter(|value| !value.is_null()).enumerate() {
            out.push_str(if index > 0 { separator } else { "" });
            value.write_text(out);
        }
    });
    joined.map(Value::String)
}

pub fn lower<'a>(text: &str, memory: &'a Memory) -> Result<&'a str> {
    recase(text, str::make_ascii_lowercase, lower_case, memory)
}

pub fn lower_case(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

/// One code point for one, as in DuckDB.
fn upper_case(character: char) -> char {
    let mut upper = character.to_uppercase();
    match (character, upper.next(), upper.next()) {
        ('ß', ..) => 'ẞ',
        (_, Some(only), None) => only,
        _ => character,
    }
}

#[inline(always)]
fn recase<'a>(
    text: &str,
    of_ascii: fn(&mut str),
    of_any: fn(char) -> char,
    memory: &'a Memory,
) -> Result<&'a str> {
    if !text.is_ascii() {
        return memory.write(|out| out.extend(text.chars().map(of_any)));
    }
    let copy = memory.duplicate(text)?;
    of_ascii(copy);
    Ok(copy)
}

/// By default the spaces of any width, but no tab or line break.
fn trimmed<'a>(values: &[Value<'a>]) -> impl Fn(char) -> bool + Copy + use<'a> {
    let given = if values.len() > 1 { Some(string(values, 1)) } else { None };
    move |character| match given {
        Some(characters) => characters.contains(character),
        None => {
            character.is_whitespace()
                && !character.is_control()
                && !matches!(character, '\u{2028}' | '\u{2029}')
        }
    }
}

fn pad<'a>(values: &[Value<'a>], on_left: bool, memory: &'a Memory) -> Result<Value<'a>> {
    let text = string(values, 0);
    let width = count(values).max(0);
    let filler = string(values, 2);
    let Ok(missing @ 1..) = usize::try_from(width - length(text)) else {
        return Ok(Value::String(left(text, width)));
    };
    if filler.is_empty() {
        return Err(bad_value(format!("{} can't be filled with empty text", shown(values[0]))));
    }
    memory.expect(missing.saturating_mul(filler.len().div_ceil(length(filler) as usize)))?;
    let padded = memory.write(|out| {
        out.push_str(if on_left { "" } else { text });
        out.extend(filler.chars().cycle().take(missing));
        out.push_str(if on_left { text } else { "" });
    });
    padded.map(Value::String)
}

fn replace<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    let [text, old, new] = [0, 1, 2].map(|at| string(values, at));
    if old.is_empty() || !text.contains(old) {
        return Ok(values[0]);
    }
    let replaced = memory.try_write(|out| {
        for (index, part) in text.split(old).enumerate() {
            out.extend([if index > 0 { new } else { "" }, part]);
            memory.expect(out.len())?;
        }
        Ok(())
    });
    replaced.map(Value::String)
}

/// An empty separator stands between all code points.
fn parts<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    // Empty text has one part, whatever the separator.
    let only = if text.is_empty() { Some("") } else { None };
    text.split(separator)
        .filter(move |part| only.is_none() && !(separator.is_empty() && part.is_empty()))
        .chain(only)
}

fn split_part<'a>(values: &[Value<'a>]) -> &'a str {
    let parts = || parts(string(values, 0), string(values, 1));
    let position = integer(values, 2).unwrap_or_default();
    let index = if position < 0 { parts().count() as i64 + position } else { position - 1 };
    usize::try_from(index).ok().and_then(|index| parts().nth(index)).unwrap_or_default()
}

fn split<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    let array = memory.write(|out| {
        for part in parts(string(values, 0), string(values, 1)) {
            out.push(if out.is_empty() { '[' } else { ',' });
            write_string(out, part);
        }
        out.push(']');
    });
    array.map(|array| Value::Json(JsonText::trusted(array)))
}

fn position(text: &str, wanted: &str) -> i64 {
    text.find(wanted).map_or(0, |at| length(&text[..at]) + 1)
}

fn hex<'a>(digest: &[u8], memory: &'a Memory) -> Result<Value<'a>> {
    memory.write(|out| digest.iter().for_each(|byte| _ = write!(out, "{byte:02x}"))).map(Value::String)
}

fn hmac_sha256<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    if string(values, 0).is_empty() {
        return Err(bad_value("the key of `hmac_sha256` is empty, so anyone could make the same mask"));
    }
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(string(values, 0).as_bytes()).map_err(bad_value)?;
    mac.update(string(values, 1).as_bytes());
    hex(&mac.finalize().into_bytes(), memory)
}

fn from_base64<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    let refusal = |problem| bad_value(format!("{} {problem}", shown(values[0])));
    let bytes = base64::engine::general_purpose::STANDARD
        .decode(string(values, 0))
        .map_err(|_| refusal("is not base64"))?;
    let text = str::from_utf8(&bytes).map_err(|_| refusal("encodes bytes that are not UTF-8"))?;
    memory.write(|out| out.push_str(text)).map(Value::String)
}
