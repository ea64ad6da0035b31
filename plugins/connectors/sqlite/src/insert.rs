//! Adds rows to a table, each value as it came or not at all.

use jsonmill_sdk::connector::{TableColumn, TableRows};
use jsonmill_sdk::{Code, Error, Result, Value};
use rusqlite::Connection;

use crate::cell::{Affinity, Cell};
use crate::faults::{failed, failed_with};
use crate::schema_text::unquoted;

const MICROS_PER_SECOND: i64 = 1_000_000;

/// What has been seen of one table's rows, in all the calls that have brought them.
pub struct Observations {
    pub table: String,
    is_any_passed_over: bool,
    /// By column.
    timestamps: Vec<TimestampSpellings>,
}

struct TimestampSpellings {
    column: String,
    has_whole_seconds: bool,
    has_fraction: bool,
}

impl Observations {
    pub fn new(table: &str, rows: &TableRows) -> Observations {
        let mut timestamps = Vec::new();
        for field in rows.fields() {
            let column = field.name.clone();
            timestamps.push(TimestampSpellings { column, has_whole_seconds: false, has_fraction: false });
        }
        Observations { table: table.to_owned(), is_any_passed_over: false, timestamps }
    }

    /// Whether these rows have its columns. A temporary table may be made again, with others.
    pub fn fits(&self, rows: &TableRows) -> bool {
        let own = self.timestamps.iter().map(|spellings| &spellings.column);
        own.eq(rows.fields().iter().map(|field| &field.name))
    }

    pub fn into_notes(self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.is_any_passed_over {
            let note = "a rule of the table, such as ON CONFLICT IGNORE or a trigger, has taken rows that count as inserted";
            notes.push(note.to_owned());
        }
        for spellings in self.timestamps {
            if spellings.has_whole_seconds && spellings.has_fraction {
                notes.push(format!(
                    "`{}` has timestamps with and without a fraction, which don't sort as text; order by julianday(), or set `fixed_timestamps = true`",
                    spellings.column
                ));
            }
        }
        notes
    }

    fn note_timestamp(&mut self, column: usize, micros: i64) {
        if micros % MICROS_PER_SECOND == 0 {
            self.timestamps[column].has_whole_seconds = true;
        } else {
            self.timestamps[column].has_fraction = true;
        }
    }
}

pub fn insert(
    connection: &Connection,
    columns: &[TableColumn],
    rows: &TableRows,
    seen: &mut Observations,
) -> Result<()> {
    let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(", ");
    let parameters = vec!["?"; columns.len()].join(", ");
    let sql = format!("INSERT INTO {} ({names}) VALUES ({parameters})", seen.table);
    let mut statement = connection.prepare(&sql).map_err(failed)?;
    let affinities = Vec::from_iter(columns.iter().map(|column| Affinity::of(&column.declared)));
    let fields = rows.fields();

    for (number, row) in rows.iter().enumerate() {
        for (at, value) in row.enumerate() {
            let Some(cell) = Cell::new(value, &fields[at], affinities[at]) else {
                return Err(misfit(value, &columns[at]));
            };
            cell.bind(&mut statement, at + 1).map_err(failed)?;
            if let Value::Timestamp(micros) = value {
                seen.note_timestamp(at, micros);
            }
        }
        match statement.raw_execute() {
            Ok(0) => seen.is_any_passed_over = true,
            Ok(_) => {}
            Err(error) => return Err(failed_with(&error, &key_in_words(columns, rows, number))),
        }
    }
    Ok(())
}

/// SQLite names the constraint that a row breaks, but not the row.
fn key_in_words(columns: &[TableColumn], rows: &TableRows, row: usize) -> String {
    let mut words = String::new();
    for &at in rows.key() {
        let value = rows.get(row, at).text().unwrap_or("null".into());
        words += &format!(", with {} {value}", unquoted(&columns[at].name));
    }
    words
}

fn misfit(value: Value, column: &TableColumn) -> Error {
    let name = unquoted(&column.name);
    let declared = &column.declared;
    let text = value.text().unwrap_or_default();
    Error::reject(
        Code::BAD_VALUE,
        format!(
            "the table's column `{name}` is {declared}, and would turn `{text}` into a number with other digits"
        ),
    )
}
