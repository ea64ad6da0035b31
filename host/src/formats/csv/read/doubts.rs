//! Signs that a file is not the plain table that it is read as. They change nothing, and get a note.

use super::cells::cells;
use super::header::Header;
use crate::input::text::Window;

/// The last line must lie within so many bytes of the end.
const TAIL_BYTES: u64 = 4 << 10;
const TOTALS: [&str; 7] = ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt"];

/// For a file that is split at tabs because of its name alone.
pub fn other_separator(header: &Header) -> Option<String> {
    let [only] = &header.names[..] else { return None };
    let found = only.chars().find(|character| [',', ';', '|'].contains(character))?;
    Some(format!("the header has no tab, so it is one column; to split it, set `delimiter = \"{found}\"`"))
}

/// A spreadsheet's row of totals would double every sum. Only a plain file's end can be seen beforehand.
pub fn row_of_totals(window: &Window, header: &Header) -> Option<String> {
    let file = window.plain_file()?;
    let length = file.length().ok()?;
    let start = length.saturating_sub(TAIL_BYTES).max(window.position + header.data_offset);
    let mut tail = vec![0; length.checked_sub(start)? as usize];
    file.read_exact_at(start, &mut tail).ok()?;
    let tail = String::from_utf8_lossy(&tail);
    // A lone row has nothing above it to total.
    let (_, last_line) = tail.trim_end().rsplit_once(char::from(header.dialect.terminator))?;
    let label = cells(last_line, header.dialect).flatten().find(|cell| cell.is_filled())?.text();
    let word = label.trim().trim_end_matches(':').to_lowercase();
    if header.names.len() == 1 || !TOTALS.contains(&word.as_str()) {
        return None;
    }
    Some(format!(
        "the last row starts with `{label}`, and is read as data; if it totals the others, drop it with `run-if`"
    ))
}
