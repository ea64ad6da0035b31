//! Splits a CSV record into its cells.
//!
//! The csv crate can't tell an empty cell from `""`, which here are null and the empty string.

use std::borrow::Cow;
use std::fmt;

use crate::input::text::CsvDialect;

pub struct Cell<'a> {
    /// Without the outer quotes.
    pub raw: &'a str,
    pub is_quoted: bool,
    pub has_doubled_quotes: bool,
}

impl<'a> Cell<'a> {
    pub fn text(&self) -> Cow<'a, str> {
        if self.has_doubled_quotes { self.raw.replace("\"\"", "\"").into() } else { self.raw.into() }
    }

    pub fn is_filled(&self) -> bool {
        !self.raw.trim().is_empty()
    }

    /// A quote that neither opens nor closes it, as when a quoted cell is split at the wrong separator.
    pub fn has_stray_quote(&self) -> bool {
        !self.is_quoted && self.raw.contains('"')
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BadQuote {
    NeverClosed,
    TextFollows,
}

impl fmt::Display for BadQuote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = match self {
            BadQuote::NeverClosed => "a quoted cell is never closed",
            BadQuote::TextFollows => {
                "text follows a closing quote; a quote inside a quoted cell must be doubled"
            }
        };
        write!(f, "{problem}; if quotes are plain text in this file, set `quote = false`")
    }
}

pub struct Cells<'a> {
    /// `None` after the last cell.
    pub rest: Option<&'a str>,
    pub dialect: CsvDialect,
}

pub fn cells(record: &str, dialect: CsvDialect) -> Cells<'_> {
    Cells { rest: Some(record), dialect }
}

/// Most cells are short, and calling `memchr` costs more than looking at two words.
#[inline(always)]
pub fn find(wanted: u8, bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let Some((near, far)) = bytes.split_first_chunk::<16>() else {
        return bytes.iter().position(|&byte| byte == wanted);
    };
    for (word, before) in near.as_chunks().0.iter().zip([0, 8]) {
        let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(wanted));
        // The top bit of each byte that is zero, or of a later one. Only the first counts.
        let hits = differences.wrapping_sub(ONES) & !differences & ONES << 7;
        if hits != 0 {
            return Some(before + hits.trailing_zeros() as usize / 8);
        }
    }
    memchr::memchr(wanted, far).map(|at| at + near.len())
}

impl<'a> Iterator for Cells<'a> {
    type Item = Result<Cell<'a>, BadQuote>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.rest.take()?;
        let CsvDialect { delimiter, has_quotes, .. } = self.dialect;
        let spaces = |text: &str| text.bytes().take_while(|&byte| byte == b' ' && delimiter != b' ').count();
        let opened = if has_quotes { rest[spaces(rest)..].strip_prefix('"') } else { None };
        let Some(inside) = opened else {
            let end = find(delimiter, rest.as_bytes());
            self.rest = end.map(|end| &rest[end + 1..]);
            let raw = &rest[..end.unwrap_or(rest.len())];
            return Some(Ok(Cell { raw, is_quoted: false, has_doubled_quotes: false }));
        };
        let mut end = 0;
        let mut has_doubled_quotes = false;
        loop {
            let Some(quote) = memchr::memchr(b'"', &inside.as_bytes()[end..]) else {
                return Some(Err(BadQuote::NeverClosed));
            };
            end += quote;
            if inside.as_bytes().get(end + 1) != Some(&b'"') {
                break;
            }
            end += 2;
            has_doubled_quotes = true;
        }
        let after = &inside[end + 1..];
        match after.as_bytes().get(spaces(after)) {
            Some(&byte) if byte == delimiter => self.rest = Some(&after[spaces(after) + 1..]),
            Some(_) => {
                return Some(Err(BadQuote::TextFollows));
            }
            None => {}
        }
        Some(Ok(Cell { raw: &inside[..end], is_quoted: true, has_doubled_quotes }))
    }
}
