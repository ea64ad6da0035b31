//! A schema's patterns, which are JavaScript's (ECMA 262), respelled for the regex crate.
//!
//! That crate never backtracks, so no pattern takes more than linear time. In return it has no look-around
//! and no back-references, which JSON Schema advises against too.

use regex::Regex;

const WORD: &str = "0-9A-Za-z_";
const SPACE: &str = r"\t-\r\x{2028}\x{2029}\x{FEFF}\p{Zs}";
const EVERY_CHARACTER: &str = r"\x00-\x{10FFFF}";

pub struct Pattern {
    /// As the schema has it.
    pub source: String,
    regex: Regex,
}

impl Pattern {
    /// The error says what is wrong with it.
    pub fn new(source: &str) -> Result<Pattern, String> {
        match Regex::new(&respell(source)) {
            Ok(regex) => Ok(Pattern { source: source.to_owned(), regex }),
            // The lines before the last show the respelled pattern, which the user has never seen.
            Err(error) => Err(error
                .to_string()
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ")
                .to_owned()),
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

fn take_character(rest: &mut &str) -> Option<char> {
    let character = rest.chars().next()?;
    *rest = &rest[character.len_utf8()..];
    Some(character)
}

fn take_prefix(rest: &mut &str, prefix: &str) -> bool {
    let Some(after) = rest.strip_prefix(prefix) else { return false };
    *rest = after;
    true
}

fn respell(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some(character) = take_character(&mut rest) {
        match character {
            '\\' => out += &escape(&mut rest, false).spelling(),
            '[' => write_class(&mut rest, &mut out),
            '.' => out += r"[^\n\r\x{2028}\x{2029}]",
            '{' if !starts_with_count(rest) => out += r"\{",
            _ => out.push(character),
        }
    }
    out
}

/// Whether the text after a `{` is `3}`, `3,}` or `3,5}`. In JavaScript any other brace is a plain character.
fn starts_with_count(rest: &str) -> bool {
    let after_least = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_most = after_least.trim_start_matches(',').trim_start_matches(|c: char| c.is_ascii_digit());
    after_least.len() < rest.len() && after_most.starts_with('}')
}

/// Writes each character escaped, since in a class the crate takes `[`, `&&`, `--` and `~~` for operators.
fn write_class(rest: &mut &str, out: &mut String) {
    let is_negated = take_prefix(rest, "^");
    // In JavaScript `[]` matches nothing and `[^]` anything.
    if take_prefix(rest, "]") {
        out.extend([if is_negated { "[" } else { "[^" }, EVERY_CHARACTER, "]"]);
        return;
    }
    out.push_str(if is_negated { "[^" } else { "[" });
    while !take_prefix(rest, "]") {
        // A class that is never closed stays so, for the crate to report.
        let Some(first) = class_atom(rest) else { return };
        out.push_str(&first.spelling());
        if !rest.starts_with("-]")
            && take_prefix(rest, "-")
            && let Some(last) = class_atom(rest)
        {
            // Beside a set, as in `[\w-.]`, the dash is a plain character.
            let is_range = matches!(first, Atom::Character(_)) && matches!(last, Atom::Character(_));
            out.push_str(if is_range { "-" } else { r"\-" });
            out.push_str(&last.spelling());
        }
    }
    out.push(']');
}

enum Atom {
    Character(char),
    /// A set or an assertion, in the crate's spelling.
    Spelled(String),
}

impl Atom {
    fn spelling(&self) -> String {
        match self {
            Atom::Character(character) => regex::escape(character.encode_utf8(&mut [0; 4])),
            Atom::Spelled(spelling) => spelling.clone(),
        }
    }
}

fn class_atom(rest: &mut &str) -> Option<Atom> {
    match take_character(rest)? {
        '\\' => Some(escape(rest, true)),
        character => Some(Atom::Character(character)),
    }
}

/// Reads what follows a backslash. What is wrong or unsupported stays as it is, for the crate to report.
fn escape(rest: &mut &str, is_in_class: bool) -> Atom {
    let Some(letter) = take_character(rest) else { return Atom::Spelled(r"\".to_owned()) };
    let unchanged = Atom::Spelled(format!(r"\{letter}"));
    match letter {
        'd' => Atom::Spelled("[0-9]".to_owned()),
        'D' => Atom::Spelled("[^0-9]".to_owned()),
        'w' => Atom::Spelled(format!("[{WORD}]")),
        'W' => Atom::Spelled(format!("[^{WORD}]")),
        's' => Atom::Spelled(format!("[{SPACE}]")),
        'S' => Atom::Spelled(format!("[^{SPACE}]")),
        'b' if is_in_class => Atom::Character('\x08'),
        'b' | 'B' => Atom::Spelled(format!(r"(?-u:\{letter})")),
        '0' => Atom::Character('\0'),
        't' => Atom::Character('\t'),
        'n' => Atom::Character('\n'),
        'v' => Atom::Character('\x0B'),
        'f' => Atom::Character('\x0C'),
        'r' => Atom::Character('\r'),
        'c' => match take_character(rest) {
            // A control character has the low five bits of its letter.
            Some(name) if name.is_ascii_alphabetic() => Atom::Character(char::from(name as u8 & 0x1F)),
            _ => unchanged,
        },
        'x' => take_hex(rest, 2).and_then(char::from_u32).map_or(unchanged, Atom::Character),
        'u' if !rest.starts_with('{') => take_utf16(rest).map_or(unchanged, Atom::Character),
        'p' | 'P' | 'u' => {
            let Some(end) = rest.find('}') else { return unchanged };
            let (braces, after) = rest.split_at(end + 1);
            *rest = after;
            match u32::from_str_radix(braces.trim_matches(['{', '}']), 16).ok().and_then(char::from_u32) {
                Some(character) if letter == 'u' => Atom::Character(character),
                _ => Atom::Spelled(format!(r"\{letter}{braces}")),
            }
        }
        _ if letter.is_ascii_alphanumeric() => unchanged,
        _ => Atom::Character(letter),
    }
}

fn take_hex(rest: &mut &str, digits: usize) -> Option<u32> {
    let number = u32::from_str_radix(rest.get(..digits)?, 16).ok()?;
    *rest = &rest[digits..];
    Some(number)
}

/// The four digits after `\u`, and those of a second such escape if the two are a surrogate pair.
fn take_utf16(rest: &mut &str) -> Option<char> {
    let first = take_hex(rest, 4)?;
    if let Some(character) = char::from_u32(first) {
        return Some(character);
    }
    if !take_prefix(rest, r"\u") {
        return None;
    }
    char::decode_utf16([first as u16, take_hex(rest, 4)? as u16]).next()?.ok()
}

#[test]
fn patterns_mean_what_they_do_in_javascript() {
    for (source, matching, other) in [
        (r"^\d\w$", "7_", "٧é"),
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[a&&[~~-]+$", "a&[~-", "b"),
        (r"^[+--]$", ",", "a"),
        (r"^a.c$", "aéc", "a\rc"),
        (r"^a$", "a", "a\n"),
        (r"^{\d{2}}\/\<$", "{12}/<", "{1}/<"),
        (r"^[^]$", "\n", ""),
        (r"^(a|[])$", "a", "b"),
        (r"^\ud83d\ude00\u{e9}\cJ\s\p{Letter}$", "😀é\n\u{FEFF}é", "😀é\n\u{85}é"),
        (r"\ba\B", "éab", "a b"),
        (r"^(a+)+$", "aaa", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!"),
    ] {
        let pattern = Pattern::new(source).unwrap();
        assert!(pattern.matches(matching) && !pattern.matches(other), "{source}");
    }
    for source in ["(?!a)", r"(a)\1", "[a", r"a\", r"\ud83d", "((a{1000}){1000}){1000}"] {
        assert!(Pattern::new(source).is_err(), "{source}");
    }
}
