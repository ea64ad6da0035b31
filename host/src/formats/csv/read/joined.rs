//! Tells a cell with line breaks from rows that a stray quote has joined.
//!
//! Such rows would leave as one, and a count of rejects would say that one was lost.

use super::cells::{BadQuote, cells};
use super::header::Header;

const ADVICE: &str = "if quotes are plain text in this file, set `quote = false`";

/// For a record of several lines. With `trusts_quotes`, one that is well-formed always passes.
pub fn check(record: &[u8], header: &Header, trusts_quotes: bool) -> Result<(), String> {
    let dialect = header.dialect;
    let width = header.columns.len();
    let lines = || record.split(|&byte| byte == dialect.terminator).filter(|line| !is_blank(line));
    let cells_in = |line: &[u8]| memchr::memchr_iter(dialect.delimiter, line).count() + 1;
    let count = || lines().count();
    if lines().nth(1).is_none() {
        return Ok(());
    }
    let text = String::from_utf8_lossy(record);
    match cells(&text, dialect).find_map(Result::err) {
        Some(BadQuote::NeverClosed) => Err(format!(
            "a quote is never closed, and would take all {} lines to the end; close it, or {ADVICE}",
            count()
        )),
        // The quote of a later row has closed it. Quoted cells there may hold further separators.
        Some(BadQuote::TextFollows) if lines().skip(1).all(|line| cells_in(line) >= width) => {
            Err(format!("a quote isn't closed, and would join {} rows; close it, or {ADVICE}", count()))
        }
        None if !trusts_quotes => {
            let is_row = |line| (width..=width + header.padding).contains(&cells_in(line));
            if !lines().all(is_row) || is_text_of_several_lines(&text, header) {
                return Ok(());
            }
            Err(format!(
                "quotes would join {} lines that each have the header's count of cells; {ADVICE}, and otherwise `quote = true`",
                count()
            ))
        }
        _ => Ok(()),
    }
}

/// Whether the cells that span lines read as text, in spite of the count of separators in each line.
fn is_text_of_several_lines(record: &str, header: &Header) -> bool {
    let dialect = header.dialect;
    // Most programs write TSV with no quoting at all.
    if dialect.delimiter == b'\t' || header.is_spaced {
        return false;
    }
    // In an address or a sentence, a space follows each comma. A table of one column has no separator to go by.
    let is_prose =
        |text: &str| text.split(char::from(dialect.delimiter)).skip(1).all(|rest| rest.starts_with(' '));
    let texts = cells(record, dialect).flatten().map(|cell| cell.text());
    texts.filter(|text| text.contains(char::from(dialect.terminator))).all(|text| is_prose(&text))
}

fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| matches!(byte, b' ' | b'\r'))
}
