//! Writing and unescaping JSON text.
//!
//! Functions that take JSON expect it to be valid. Given anything else they write nonsense, but
//! never panic.

use std::borrow::Cow;

/// Where the first quote, backslash or control character lies, looking at eight bytes at a time.
#[inline(always)]
pub fn find_special(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let search = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word);
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
        let hits =
            (below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5C), 1) | below(word, 0x20)) & ONES << 7;
        (hits != 0).then(|| hits.trailing_zeros() as usize / 8)
    };
    let Some(last) = bytes.last_chunk::<8>() else {
        return bytes.iter().position(|&byte| matches!(byte, b'"' | b'\\' | 0..0x20));
    };
    let words = bytes.as_chunks::<8>().0;
    let found = words.iter().enumerate().find_map(|(index, word)| Some(index * 8 + search(word)?));
    found.or_else(|| Some(bytes.len() - 8 + search(last)?))
}

/// Whether two names or keys are equal. Most are too short to be worth the call that `==` makes.
#[inline(always)]
pub fn is_same(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<N>() == right.first_chunk() && left.last_chunk::<N>() == right.last_chunk()
    }
    left.len() == right.len()
        && match left.len() {
            0..2 => left.first() == right.first(),
            2..4 => ends::<2>(left, right),
            4..8 => ends::<4>(left, right),
            8..=16 => ends::<8>(left, right),
            _ => left == right,
        }
}

/// Appends `text` as a JSON string, escaping only what must be.
#[inline]
pub fn write_string(out: &mut String, text: &str) {
    out.push('"');
    write_escaped(out, text);
    out.push('"');
}

/// As [`write_string`], without the quotes.
pub fn write_escaped(out: &mut String, mut text: &str) {
    while let Some(at) = find_special(text.as_bytes()) {
        out.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            0x08 => out.push_str("\\b"),
            0x0C => out.push_str("\\f"),
            control => out.push_str(&format!("\\u{control:04x}")),
        }
        text = &text[at + 1..];
    }
    out.push_str(text);
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    write_string(&mut out, text);
    out
}

/// The text of a JSON string, given with its quotes.
#[inline]
pub fn unquote(quoted: &str) -> Cow<'_, str> {
    let inner = inside_quotes(quoted);
    if find_special(inner.as_bytes()).is_none() {
        return inner.into();
    }
    let mut out = String::with_capacity(inner.len());
    write_unquoted(&mut out, quoted);
    out.into()
}

/// The value of up to 18 digits, perhaps after a minus. Unlike `str::parse`, it is small enough to inline.
#[inline(always)]
pub fn short_integer(text: &str) -> Option<i64> {
    short_integer_in(text.as_bytes())
}

#[inline(always)]
pub(crate) fn short_integer_in(bytes: &[u8]) -> Option<i64> {
    let (is_negative, digits) = match bytes {
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    let count = digits.len();
    // A loop's end is hard to predict, so the usual lengths are read as words, with zeros in front.
    let padded = |ones: u64, used: usize| ones << (32 - 4 * used) << (32 - 4 * used);
    let value = match (count, digits.first_chunk(), digits.last_chunk()) {
        (8..=16, Some(&head), Some(&tail)) => {
            let [head, tail] = [head, tail].map(|word| u64::from_le_bytes(word) ^ ZEROS);
            eight_digits(padded(head, count - 8))? * 100_000_000 + eight_digits(tail)?
        }
        (4..8, ..) => {
            let [head, tail] =
                [digits.first_chunk()?, digits.last_chunk()?].map(|&half| u32::from_le_bytes(half));
            eight_digits(padded((u64::from(head) | u64::from(tail) << (8 * (count - 4))) ^ ZEROS, count))?
        }
        (1..=18, ..) => digits
            .iter()
            .try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0')))?,
        _ => return None,
    };
    Some(if is_negative { -value } else { value })
}

const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);

/// Takes each digit's value in a byte, the first in the lowest. Neighbours are joined three times over.
#[inline(always)]
fn eight_digits(ones: u64) -> Option<i64> {
    if (ones | ones.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let twos = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (twos.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64)
}

#[test]
fn a_short_integer_is_read_as_the_standard_library_does() {
    for length in 0..=20 {
        for digits in ["98765432109876543210", "00000000000000000007", "99999999999999999999"] {
            for sign in ["", "-"] {
                let text = format!("{sign}{}", &digits[..length]);
                let expected = if length <= 18 { text.parse().ok() } else { None };
                assert_eq!(short_integer(&text), expected, "{text}");
                for at in sign.len()..text.len() {
                    for other in ["/", ":", ".", " ", "e", "é", "\0"] {
                        assert_eq!(
                            short_integer(&format!("{}{other}{}", &text[..at], &text[at + 1..])),
                            None
                        );
                    }
                }
            }
        }
    }
}

/// A JSON string without its quotes, its escapes still in place.
#[inline]
pub fn inside_quotes(quoted: &str) -> &str {
    quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default()
}

/// Appends the text of a JSON string, given with its quotes.
pub fn write_unquoted(out: &mut String, quoted: &str) {
    write_unescaped::<false>(out, quoted);
}

/// As [`write_unquoted`], with each quote in the text written twice, as in a CSV cell.
pub fn write_unquoted_doubling(out: &mut String, quoted: &str) {
    write_unescaped::<true>(out, quoted);
}

#[inline(always)]
fn write_unescaped<const DOUBLES_QUOTES: bool>(out: &mut String, quoted: &str) {
    let text = inside_quotes(quoted);
    let mut rest = text.as_bytes();
    loop {
        // Escapes come in runs, as in any text outside ASCII that was written with `\u`.
        match *rest {
            [b'\\', b'u', ..] => {
                let (character, length) = unescape(rest);
                out.push(character);
                if DOUBLES_QUOTES && character == '"' {
                    out.push('"');
                }
                rest = rest.get(length..).unwrap_or_default();
            }
            [b'\\', b'"', ref after @ ..] => {
                out.push_str(if DOUBLES_QUOTES { "\"\"" } else { "\"" });
                rest = after;
            }
            [b'\\', letter, ref after @ ..] => {
                out.push(char::from(short_escape(letter)));
                rest = after;
            }
            [between @ 0..0x80, b'\\', ..] => {
                out.push(char::from(between));
                rest = &rest[1..];
            }
            _ => {
                let start = text.len() - rest.len();
                let length = find_special(rest).filter(|&at| at > 0);
                out.push_str(text.get(start..start + length.unwrap_or(rest.len())).unwrap_or_default());
                let Some(length) = length else { return };
                rest = &rest[length..];
            }
        }
    }
}

/// The character that the escape at the start of `bytes` stands for, and the escape's length.
#[inline(always)]
pub fn unescape(bytes: &[u8]) -> (char, usize) {
    let unit = |at: usize| bytes.get(at..at + 6).and_then(code_unit).unwrap_or(0);
    let (code, length) = match bytes.get(1).copied().unwrap_or(b'\\') {
        b'u' => match unit(0) {
            high @ 0xD800..0xDC00 => (0x10000 + ((high & 0x3FF) << 10) + (unit(6) & 0x3FF), 12),
            code => (code, 6),
        },
        letter => return (char::from(short_escape(letter)), 2),
    };
    (char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), length)
}

#[inline(always)]
fn short_escape(letter: u8) -> u8 {
    if letter == b'\'' { letter } else { ESCAPED[usize::from(letter)] & 0x7F }
}

/// For each letter after a backslash: the byte that it stands for, or 0 if it is no short escape.
pub(crate) static ESCAPED: [u8; 256] = {
    let letters = b"\"\\/bfnrt";
    let bytes = b"\"\\/\x08\x0C\n\r\t";
    let mut table = [0; 256];
    let mut index = 0;
    while index < letters.len() {
        table[letters[index] as usize] = bytes[index];
        index += 1;
    }
    table
};

/// The value of the six bytes `\uXXXX`.
#[inline(always)]
pub(crate) fn code_unit(escape: &[u8]) -> Option<u32> {
    static HEX: [u32; 256] = {
        let mut table = [1 << 16; 256];
        let mut byte = 0;
        while byte < 128 {
            if let Some(digit) = (byte as u8 as char).to_digit(16) {
                table[byte] = digit;
            }
            byte += 1;
        }
        table
    };
    let &[b'\\', b'u', a, b, c, d] = escape else { return None };
    let [a, b, c, d] = [a, b, c, d].map(|digit| HEX[usize::from(digit)]);
    let unit = a << 12 | b << 8 | c << 4 | d;
    (unit <= 0xFFFF).then_some(unit)
}

/// The offset just past the string whose opening quote is at `start`, if it ends within `bytes`.
#[inline]
pub fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at += find_special(bytes.get(at..)?)?;
        match bytes[at] {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// Appends `json` without its white space. Escapes, digits and repeated keys stay as they are.
pub fn write_compact(out: &mut String, json: &str) {
    let bytes = json.as_bytes();
    let mut kept = 0;
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        if byte == b'"' {
            at = string_end(bytes, at).unwrap_or(bytes.len());
        } else if byte <= b' ' {
            out.push_str(&json[kept..at]);
            at += bytes[at..].iter().take_while(|&&byte| byte <= b' ').count();
            kept = at;
        } else {
            at += 1;
        }
    }
    out.push_str(&json[kept..]);
}

/// Appends compact `json` indented by two, as if it stood `level` containers deep.
pub fn write_pretty(out: &mut String, json: &str, mut level: usize) {
    let bytes = json.as_bytes();
    let break_line = |out: &mut String, level: usize| {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", level));
    };
    let mut kept = 0;
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at).unwrap_or(bytes.len()) - 1,
            b'{' | b'[' if bytes.get(at + 1) == Some(&(byte + 2)) => at += 1,
            b'{' | b'[' | b',' | b':' => {
                out.push_str(&json[kept..=at]);
                kept = at + 1;
                level += usize::from(byte | 0x20 == b'{');
                if byte == b':' { out.push(' ') } else { break_line(out, level) }
            }
            b'}' | b']' => {
                out.push_str(&json[kept..at]);
                kept = at;
                level = level.saturating_sub(1);
                break_line(out, level);
            }
            _ => {}
        }
        at += 1;
    }
    out.push_str(&json[kept..]);
}
