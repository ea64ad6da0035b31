//! Regular expressions in filters: I-Regexp (RFC 9485) for `match` and `search`, and `=~ /re/`.

use std::cell::RefCell;

use regex::Regex;

use super::filter::{Scope, Value};
use super::tree::{Operand, Pattern};

impl Pattern {
    pub fn new(source: Operand, whole: bool) -> Pattern {
        match source {
            Operand::Literal(literal) => {
                Pattern::Fixed(literal.root().as_str().and_then(|text| compile(&text, whole)))
            }
            _ => Pattern::FromData { source, whole },
        }
    }

    /// `/source/flags`, which must match the whole string.
    pub fn slashed(source: &str, flags: &str) -> Option<Pattern> {
        // Alone first, or `a)|(b` would pair up with the brackets added below.
        Regex::new(source).ok()?;
        Regex::new(&format!(r"\A(?{flags}:{source})\z")).ok().map(|regex| Pattern::Fixed(Some(regex)))
    }

    pub fn matches(&self, text: &str, scope: &Scope<'_>) -> bool {
        // Compiling is slow, and neighbouring values often have the same pattern.
        thread_local!(static LAST: RefCell<Option<(String, bool, Option<Regex>)>> = const { RefCell::new(None) });
        let (source, whole) = match self {
            Pattern::Fixed(regex) => return regex.as_ref().is_some_and(|regex| regex.is_match(text)),
            Pattern::FromData { source, whole } => (source.value(scope), *whole),
        };
        let Value::Node(source) = source else { return false };
        let Some(source) = source.as_str() else { return false };
        LAST.with_borrow_mut(|last| {
            last.take_if(|last| last.0 != source || last.1 != whole);
            let (.., regex) =
                last.get_or_insert_with(|| (source.to_string(), whole, compile(&source, whole)));
            regex.as_ref().is_some_and(|regex| regex.is_match(text))
        })
    }

    pub fn needs_root(&self) -> bool {
        matches!(self, Pattern::FromData { source, .. } if source.needs_root())
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Pattern::Fixed(a), Pattern::Fixed(b)) => {
                a.as_ref().map(Regex::as_str) == b.as_ref().map(Regex::as_str)
            }
            (Pattern::FromData { source: a, whole: x }, Pattern::FromData { source: b, whole: y }) => {
                a == b && x == y
            }
            _ => false,
        }
    }
}

/// Respells the places where I-Regexp and the regex crate differ.
fn compile(source: &str, whole: bool) -> Option<Regex> {
    let mut translated = String::new();
    let mut characters = source.chars();
    let mut in_class = false;
    let mut groups = 0usize;
    while let Some(character) = characters.next() {
        match character {
            '\\' => translated.extend(['\\', characters.next()?]),
            '.' if !in_class => translated.push_str(r"[^\n\r]"),
            '[' | '&' | '~' if in_class => translated.extend(['\\', character]),
            _ => {
                match character {
                    '[' | ']' => in_class = character == '[',
                    '(' if !in_class => groups += 1,
                    ')' if !in_class => groups = groups.checked_sub(1)?,
                    _ => {}
                }
                translated.push(character);
            }
        }
    }
    Regex::new(&if whole { format!(r"\A(?:{translated})\z") } else { translated }).ok()
}
