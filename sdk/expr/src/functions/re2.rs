//! Respells a pattern of RE2, which DuckDB uses, for the regex crate.
//!
//! The crate reads `&&`, `--`, `~~` and `[` in a class as operations on sets, refuses a `{` that starts no
//! count, and takes `\d` and its like for all of Unicode. What is wrong in both stays wrong, for it to report.

/// What an escape or a character stands for.
enum Atom {
    Character(char),
    /// Already in the crate's spelling.
    Other(String),
}

impl Atom {
    fn write(self, out: &mut String) {
        match self {
            Atom::Character(character) => out.push_str(&regex::escape(character.encode_utf8(&mut [0; 4]))),
            Atom::Other(spelled) => out.push_str(&spelled),
        }
    }
}

pub fn respell(mut pattern: &str) -> String {
    let mut out = String::new();
    while let Some(character) = take(&mut pattern) {
        match character {
            '\\' if let Some(quoted) = pattern.strip_prefix('Q') => {
                let (literal, rest) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
                out.push_str(&regex::escape(literal));
                pattern = rest;
            }
            '\\' => escape(&mut pattern).write(&mut out),
            '[' => class(&mut pattern, &mut out),
            '{' if !starts_with_count(pattern) => out.push_str(r"\{"),
            _ => out.push(character),
        }
    }
    out
}

fn take(pattern: &mut &str) -> Option<char> {
    let mut characters = pattern.chars();
    let first = characters.next()?;
    *pattern = characters.as_str();
    Some(first)
}

/// Whether `2}`, `2,}` or `2,5}` comes next.
fn starts_with_count(pattern: &str) -> bool {
    let is_number = |text: &str| {
        let has_leading_zero = text.len() > 1 && text.starts_with('0');
        !text.is_empty() && !has_leading_zero && text.bytes().all(|byte| byte.is_ascii_digit())
    };
    let length = pattern.bytes().take_while(|&byte| byte.is_ascii_digit() || byte == b',').count();
    let (count, rest) = pattern.split_at(length);
    let (least, most) = count.split_once(',').unwrap_or((count, ""));
    rest.starts_with('}') && is_number(least) && (most.is_empty() || is_number(most))
}

/// Reads what follows a backslash.
fn escape(pattern: &mut &str) -> Atom {
    let whole = *pattern;
    let Some(letter) = take(pattern) else { return Atom::Other("\\".to_owned()) };
    let spelled = match letter {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        'b' => r"(?-u:\b)",
        'B' => r"(?-u:\B)",
        'p' | 'P' => return Atom::Other(unicode_class(letter == 'P', pattern)),
        'x' | '0'..='7' if let Some((character, rest)) = code_point(whole) => {
            *pattern = rest;
            return Atom::Character(character);
        }
        'a' => return Atom::Character('\x07'),
        'f' => return Atom::Character('\x0C'),
        'n' => return Atom::Character('\n'),
        'r' => return Atom::Character('\r'),
        't' => return Atom::Character('\t'),
        'v' => return Atom::Character('\x0B'),
        'u' | 'U' if let Some((name, rest)) = braced(pattern) => {
            *pattern = rest;
            return Atom::Other(format!("\\{letter}{{{name}}}"));
        }
        _ if letter.is_ascii_punctuation() => return Atom::Character(letter),
        _ => return Atom::Other(format!("\\{letter}")),
    };
    Atom::Other(spelled.to_owned())
}

/// What stands between the braces that come next, and what follows them.
fn braced(pattern: &str) -> Option<(&str, &str)> {
    pattern.strip_prefix('{')?.split_once('}')
}

/// Of `x41`, `x{41}` or `101`, with what follows. A lone digit other than 0 would be a back-reference.
fn code_point(escape: &str) -> Option<(char, &str)> {
    let (code, rest) = match escape.strip_prefix('x') {
        Some(hex) => {
            let (digits, rest) = braced(hex).or_else(|| hex.split_at_checked(2))?;
            (u32::from_str_radix(digits, 16).ok()?, rest)
        }
        None => {
            let length = escape.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
            let (digits, rest) = escape.split_at(length);
            if length == 1 && digits != "0" {
                return None;
            }
            (u32::from_str_radix(digits, 8).ok()?, rest)
        }
    };
    Some((char::from_u32(code)?, rest))
}

/// Reads the `L`, `{Greek}` or `{^Greek}` after `\p`.
fn unicode_class(mut is_negated: bool, pattern: &mut &str) -> String {
    let name = match braced(pattern) {
        Some((name, rest)) => {
            *pattern = rest;
            is_negated ^= name.starts_with('^');
            name.trim_start_matches('^').to_owned()
        }
        None => String::from_iter(take(pattern)),
    };
    format!("\\{}{{{name}}}", if is_negated { 'P' } else { 'p' })
}

/// Reads what follows a `[`.
fn class(pattern: &mut &str, out: &mut String) {
    out.push('[');
    if let Some(rest) = pattern.strip_prefix('^') {
        out.push('^');
        *pattern = rest;
    }
    // A `]` in the first place is a member.
    while let Some(member) = class_member(pattern) {
        let may_start_range = matches!(member, Atom::Character(_));
        member.write(out);
        if may_start_range
            && let Some(rest) = pattern.strip_prefix('-')
            && !rest.starts_with(']')
        {
            *pattern = rest;
            out.push('-');
            if let Some(last) = class_member(pattern) {
                last.write(out);
            }
        }
        if let Some(rest) = pattern.strip_prefix(']') {
            *pattern = rest;
            return out.push(']');
        }
    }
}

fn class_member(pattern: &mut &str) -> Option<Atom> {
    if let Some(named) = pattern.strip_prefix("[:") {
        let length = named.bytes().take_while(|&byte| byte.is_ascii_lowercase() || byte == b'^').count();
        if let Some(rest) = named[length..].strip_prefix(":]") {
            *pattern = rest;
            return Some(Atom::Other(format!("[:{}:]", &named[..length])));
        }
    }
    Some(match take(pattern)? {
        '\\' => escape(pattern),
        character => Atom::Character(character),
    })
}

#[test]
fn patterns_match_what_they_do_in_re2() {
    for (pattern, text, is_match) in [
        ("[+--]", ",", true),
        ("[a&&b]", "&", true),
        ("[a~~b]", "~", true),
        ("[a-c--e]", "b", true),
        ("[--a]", ".", true),
        ("[a-]", "-", true),
        ("[a[b]", "[", true),
        ("[]a]", "]", true),
        ("[^]a]", "]", false),
        ("[[:alpha:]]", "a", true),
        (r"[\d-z]", "-", true),
        (r"[\d-z]", "a", false),
        (r"[\t-\r]", "\n", true),
        (r"[^\D]", "a", false),
        ("{", "{", true),
        ("^a{,2}$", "a{,2}", true),
        ("a{01}", "aa", false),
        ("^a{2,}$", "aaa", true),
        (r"\Qa.b\E", "axb", false),
        (r"\x{41}\x41\101", "AAA", true),
        (r"\pL\p{^L}", "ä1", true),
        (r"ä\Bb", "äb", false),
    ] {
        assert_eq!(regex::Regex::new(&respell(pattern)).unwrap().is_match(text), is_match, "{pattern}");
    }
    assert!(["[a", r"(a)\1", "\\", "[b-a]"].iter().all(|bad| regex::Regex::new(&respell(bad)).is_err()));
}
