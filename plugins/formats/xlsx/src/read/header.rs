//! Finds a sheet's header below its titles, by the rules for CSV.

use jsonmill_sdk::Result;

use super::cells::{CellValue, SheetRow};
use super::texts::Texts;

/// How many rows are looked at. Titles, the header and a row or two must be among them.
pub const SAMPLE_ROWS: usize = 24;
/// More rows of one cell than this are a table of their own, unless an empty row sets them off.
const FEW_TITLES: usize = 3;

pub struct FoundHeader {
    /// Its place in the sample.
    pub index: usize,
    /// What the user may not expect of that choice.
    pub note: Option<String>,
}

/// A title fills only one cell.
fn is_wide(row: &SheetRow) -> bool {
    row.cells.len() > 1
}

/// `sample` has the first rows that aren't empty, and at least one.
pub fn find_header(sample: &[SheetRow], texts: &mut Texts) -> Result<FoundHeader> {
    let first_wide = sample.iter().position(is_wide).unwrap_or(0);
    let mut index = first_wide;
    if first_wide > 0 && names_only_last_column(&sample[first_wide - 1], &sample[first_wide]) {
        index -= 1;
    }
    if index == 0 {
        return Ok(FoundHeader { index, note: None });
    }
    let number = sample[index].number;
    if has_titles_above(sample, index) && !is_column_name(&sample[0], &sample[1], texts)? {
        let note = format!("skipped the title above the header in row {number}; `skip_rows` sets this");
        return Ok(FoundHeader { index, note: Some(note) });
    }
    let note = format!(
        "took row {} for the header; if that is a title and row {number} is the header, set `skip_rows = {}`",
        sample[0].number,
        number - 1
    );
    Ok(FoundHeader { index: 0, note: Some(note) })
}

/// Such a header has one cell too, but no title stands in the last column.
fn names_only_last_column(above: &SheetRow, row: &SheetRow) -> bool {
    let last_column = |row: &SheetRow| row.cells.last().map(|cell| cell.column);
    above.number + 1 == row.number && last_column(above) == last_column(row)
}

/// Titles are a few rows above a table that goes on.
fn has_titles_above(sample: &[SheetRow], index: usize) -> bool {
    let header = &sample[index];
    if !header.cells.iter().any(|cell| matches!(cell.value, CellValue::Text(_))) {
        return false;
    }
    let below = &sample[index + 1..];
    let wide = below.iter().filter(|row| is_wide(row)).count();
    let is_set_off = sample[index - 1].number + 1 < header.number;
    if is_set_off {
        wide * 2 >= below.len()
    } else {
        wide * 2 > below.len() && (index <= FEW_TITLES || wide >= index)
    }
}

/// One lower-case word directly above the next row is the header of one column, and no title.
fn is_column_name(row: &SheetRow, next: &SheetRow, texts: &mut Texts) -> Result<bool> {
    let CellValue::Text(number) = row.cells[0].value else { return Ok(false) };
    let text = texts.get(number)?;
    let is_word = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    let starts_low = !text.starts_with(|first: char| first.is_ascii_uppercase() || first.is_ascii_digit());
    Ok(is_word && starts_low && row.number + 1 == next.number)
}

/// Years are usual names of columns, but other numbers and dates are not.
pub fn looks_like_data(header: &SheetRow) -> bool {
    header
        .cells
        .iter()
        .any(|cell| !matches!(cell.value, CellValue::Text(_) | CellValue::Integer(1800..=2200)))
}
