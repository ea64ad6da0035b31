//! Line breaks of the other kind than ends a file's lines, such as a lone CR among LFs.
//!
//! Outside quotes, nothing says whether one ends a row or is part of a cell.

use super::cells::cells;
use super::header::Header;
use crate::input::text::CsvDialect;

fn other_break(dialect: CsvDialect) -> u8 {
    if dialect.terminator == b'\n' { b'\r' } else { b'\n' }
}

/// A quick look at many records. If it is false, none of them has one.
pub fn may_have_stray(text: &[u8], dialect: CsvDialect) -> bool {
    let other = other_break(dialect);
    let Some(first) = memchr::memchr(other, text) else { return false };
    // With CR LF, every line gets here. The compiler makes vector code of a loop without branches.
    let mut found = false;
    for (&byte, &next) in text[first..].iter().zip(&text[first + 1..]) {
        found |= (byte == other) & (next != b'\n') & (next != b'\r');
    }
    found
}

/// Whether one stands outside quotes, with text on both sides. `trims` takes those round a cell for spaces.
pub fn has_stray(record: &str, dialect: CsvDialect, trims: bool) -> bool {
    let other = char::from(other_break(dialect));
    let record = record.trim_matches(other);
    if !record.contains(other) {
        return false;
    }
    let mut bare = cells(record, dialect).flatten().filter(|cell| !cell.is_quoted).map(|cell| cell.text());
    bare.any(|text| if trims { text.trim().contains(other) } else { text.contains(other) })
}

pub fn problem(dialect: CsvDialect) -> String {
    let found = match other_break(dialect) {
        b'\r' => "a lone CR stands outside quotes, though the file's lines end in LF",
        _ => "an LF stands outside quotes, though the file's lines end in CR",
    };
    format!("{found}; give all lines the same end, or quote the cell")
}

/// Fails if such breaks part whole rows, since one reject would hide how many there are.
pub fn check_hidden_rows(record: &[u8], header: &Header) -> Result<(), String> {
    let dialect = header.dialect;
    // Every record with a cell of several lines gets here.
    if !may_have_stray(record, dialect) {
        return Ok(());
    }
    let lines = || record.split(|&byte| byte == other_break(dialect)).filter(|line| !line.is_empty());
    let is_row =
        |line: &[u8]| memchr::memchr_iter(dialect.delimiter, line).count() + 1 >= header.columns.len();
    if lines().all(is_row) && has_stray(&String::from_utf8_lossy(record), dialect, false) {
        return Err(format!("{} rows would be read as one: {}", lines().count(), problem(dialect)));
    }
    Ok(())
}
