//! RFC 8259, as a loop with its own stack, so that no nesting can overflow the thread's.

use super::Summary;
use crate::node::Entry;
use crate::{Fault, Kind, SyntaxError};

/// The container being read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    entry: u32,
    children: u32,
    /// Its closing bracket; 0 outside all containers.
    closer: u8,
}

/// Small enough to live in registers: the out-of-line helpers take and return plain numbers.
struct Cursor<'a> {
    bytes: &'a [u8],
    marks: &'a [u32],
    at: usize,
    /// The first mark at or after `at`.
    mark: usize,
    spaced: bool,
}

impl Cursor<'_> {
    /// Moves past white space and gives the byte there, or 0 at the end.
    #[inline(always)]
    fn token(&mut self) -> u8 {
        let mut byte = byte_at(self.bytes, self.at);
        while byte <= b' ' && matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
            self.spaced = true;
            self.mark += usize::from(byte != b' ');
            self.at += 1;
            if byte == b'\n' {
                self.at = skip_while(self.bytes, self.at, |word| word ^ each(b' '));
            }
            byte = byte_at(self.bytes, self.at);
        }
        byte
    }

    /// Moves past the string that starts here, and says whether it holds an escape.
    #[inline(always)]
    fn string(&mut self) -> Result<bool, SyntaxError> {
        self.mark += 1;
        let mut end = self.marks[self.mark] as usize;
        let escaped = byte_at(self.bytes, end) != b'"';
        if escaped {
            self.mark = closing_quote(self.bytes, self.marks, self.mark)?;
            end = self.marks[self.mark] as usize;
        }
        self.mark += 1;
        self.at = end + 1;
        Ok(escaped)
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), SyntaxError> {
        let start = self.at;
        self.at = skip_while(self.bytes, start, |word| {
            let low = word ^ each(b'0');
            (low | low.wrapping_add(each(0x76))) & each(0x80)
        });
        if self.at == start { Err(fail(self.bytes, start, Fault::Number)) } else { Ok(()) }
    }

    #[inline(always)]
    fn number(&mut self, first: u8) -> Result<(), SyntaxError> {
        self.at += usize::from(first == b'-');
        let start = self.at;
        self.digits()?;
        if (byte_at(self.bytes, start) == b'0') & (self.at > start + 1) {
            return Err(fail(self.bytes, start, Fault::Number));
        }
        if byte_at(self.bytes, self.at) == b'.' {
            self.at += 1;
            self.digits()?;
        }
        if byte_at(self.bytes, self.at) | 0x20 == b'e' {
            self.at += 1 + usize::from(matches!(byte_at(self.bytes, self.at + 1), b'+' | b'-'));
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> Result<(), SyntaxError> {
        if self.bytes.get(self.at..self.at + word.len()) != Some(word) {
            return Err(self.expected("a value"));
        }
        self.at += word.len();
        Ok(())
    }

    #[inline(always)]
    fn expected(&self, token: &'static str) -> SyntaxError {
        fail(self.bytes, self.at, Fault::Expected(token))
    }
}

#[inline(always)]
fn byte_at(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(0)
}

const fn each(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// Skips eight bytes at a time. `others` must leave a bit set in the first byte not to skip.
#[inline(always)]
fn skip_while(bytes: &[u8], mut at: usize, others: impl Fn(u64) -> u64) -> usize {
    loop {
        let word = match bytes.get(at..at + 8).and_then(|word| word.first_chunk()) {
            Some(word) => u64::from_le_bytes(*word),
            None => last_word(bytes, at),
        };
        let stops = others(word);
        if stops != 0 {
            return at + stops.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
}

#[inline(never)]
fn last_word(bytes: &[u8], at: usize) -> u64 {
    bytes.iter().skip(at).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[cold]
fn fail(bytes: &[u8], at: usize, fault: Fault) -> SyntaxError {
    SyntaxError::new(if at < bytes.len() { fault } else { Fault::Truncated }, at.min(bytes.len()))
}

/// Checks a string's escapes from the given mark on, and gives the mark of its closing quote.
#[inline(never)]
fn closing_quote(bytes: &[u8], marks: &[u32], first: usize) -> Result<usize, SyntaxError> {
    let unit = |at: usize| bytes.get(at..at + 6).and_then(crate::text::code_unit);
    // Every mark is visited, so that no load has to wait for the escape before it.
    let mut escape_end = 0;
    for (mark, &at) in marks.iter().enumerate().skip(first) {
        let at = at as usize;
        if at < escape_end {
            continue;
        }
        escape_end = match (byte_at(bytes, at), byte_at(bytes, at + 1)) {
            (b'"', _) => return Ok(mark),
            (b'\\', b'u') => match unit(at) {
                Some(0xD800..0xDC00) if matches!(unit(at + 6), Some(0xDC00..0xE000)) => at + 12,
                Some(0xD800..0xE000) => return Err(fail(bytes, at, Fault::Surrogate)),
                Some(_) => at + 6,
                None => return Err(fail(bytes, at, Fault::Escape)),
            },
            (b'\\', letter) if crate::text::ESCAPED[usize::from(letter)] != 0 => at + 2,
            (b'\\', _) => return Err(fail(bytes, at + 1, Fault::Escape)),
            _ => return Err(fail(bytes, at, Fault::Control)),
        };
    }
    Err(fail(bytes, bytes.len(), Fault::Truncated))
}

pub(super) fn read<const SPANS: bool>(
    bytes: &[u8],
    marks: &[u32],
    depth: usize,
    stack: &mut Vec<Level>,
    entries: &mut Vec<Entry>,
) -> Result<Summary, SyntaxError> {
    let mut cursor = Cursor { bytes, marks, at: 0, mark: 0, spaced: false };
    let mut level = Level { entry: 0, children: 0, closer: 0 };
    let mut last_children = 0;
    cursor.token();
    cursor.spaced = false;
    loop {
        let (mut key, mut key_length, mut flags) = (level.children, 0, 0);
        if level.closer == b'}' {
            if cursor.token() != b'"' {
                return Err(cursor.expected("a key in double quotes"));
            }
            key = cursor.at as u32 + 1;
            flags = Entry::MEMBER | (Entry::KEY_ESCAPED * u32::from(cursor.string()?));
            key_length = cursor.at as u32 - key - 1;
            if cursor.token() != b':' {
                return Err(cursor.expected("`:`"));
            }
            cursor.at += 1;
        }
        level.children += 1;

        let first = cursor.token();
        let (start, index, parent) = (cursor.at as u32, entries.len() as u32, level.entry);
        let mut note = |kind: u32, end: usize| {
            if SPANS {
                let (end, next, flags) = (end as u32, index + 1, flags | kind);
                entries.push(Entry { start, end, next, parent, key, key_length, children: 0, flags });
            }
        };
        if first == b'"' {
            let escaped = cursor.string()?;
            note(Kind::String as u32 | (Entry::ESCAPED * u32::from(escaped)), cursor.at);
        } else if first.is_ascii_digit() || first == b'-' {
            cursor.number(first)?;
            note(Kind::Number as u32, cursor.at);
        } else if first | 0x20 == b'{' {
            if stack.len() >= depth {
                return Err(fail(bytes, cursor.at, Fault::Depth(depth)));
            }
            note(if first == b'{' { Kind::Object } else { Kind::Array } as u32, 0);
            stack.push(level);
            level = Level { entry: index, children: 0, closer: first + 2 };
            cursor.at += 1;
            if cursor.token() != level.closer {
                continue;
            }
        } else {
            match first {
                b't' => cursor.word(b"true")?,
                b'f' => cursor.word(b"false")?,
                _ => cursor.word(b"null")?,
            }
            note(if first == b'n' { Kind::Null } else { Kind::Boolean } as u32, cursor.at);
        }

        loop {
            if level.closer == 0 {
                let compact = !cursor.spaced;
                cursor.token();
                if cursor.at < bytes.len() {
                    return Err(fail(bytes, cursor.at, Fault::Trailing));
                }
                return Ok(Summary { compact, children: last_children as usize });
            }
            let token = cursor.token();
            if token == b',' {
                cursor.at += 1;
                break;
            }
            if token != level.closer {
                return Err(cursor.expected(if level.closer == b'}' { "`,` or `}`" } else { "`,` or `]`" }));
            }
            cursor.at += 1;
            if SPANS {
                let next = entries.len() as u32;
                let entry = &mut entries[level.entry as usize];
                (entry.end, entry.next, entry.children) = (cursor.at as u32, next, level.children);
            }
            last_children = level.children;
            level = stack.pop().unwrap_or(level);
        }
    }
}
