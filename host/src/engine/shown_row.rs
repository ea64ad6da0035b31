//! A rejected row as JSON, for the rejects file and the port `rejected`.
//!
//! The row may have been rejected because its JSON is broken or huge, and must come out as valid JSON all the same.
//! So broken JSON becomes a string, and a long value is cut unless the rejects file has its only copy.

use jsonmill_abi::DocumentRef;
use jsonmill_json::text::{inside_quotes, quote, write_compact};
use jsonmill_runtime::batch::{Array, Batch, Builder, Raw, Schema};
use jsonmill_runtime::driver::with_scanner;
use jsonmill_sdk::{Settings, Type, Value};

use crate::input::{SHOWN_BYTES, show_bytes, show_whole};

/// The most bytes that a character takes in UTF-8.
const CHARACTER_BYTES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LongValues {
    /// Up to the limit on a record's size.
    Whole,
    Cut,
}

/// A row as a JSON object.
pub fn show_row(
    schema: &Schema,
    batch: &Batch,
    row: usize,
    long_values: LongValues,
    settings: &Settings,
) -> String {
    let most_bytes = match long_values {
        LongValues::Whole => settings.record_bytes.max(SHOWN_BYTES),
        LongValues::Cut => SHOWN_BYTES,
    };
    let mut members = Vec::new();
    for (field, column) in schema.fields.iter().zip(&batch.columns) {
        members.push(format!("{}:{}", quote(field.name()), show_value(column, row, most_bytes, settings)));
    }
    // On an open port, the last column is an object of the columns that the data decides.
    if schema.open
        && let Some(Raw::Text(object)) = batch.columns.last().map(|column| column.raw(row))
        && object != "{}"
    {
        let object = match long_values {
            LongValues::Whole => object.to_owned(),
            LongValues::Cut => cut_values(object),
        };
        members.push(inside_quotes(&object).to_owned());
    }
    format!("{{{}}}", members.join(","))
}

fn show_value(column: &Array, row: usize, most_bytes: usize, settings: &Settings) -> String {
    let mut json = String::new();
    match column.raw(row) {
        Raw::Text(text) if text.len() > most_bytes => json = quote(&show_bytes(text.as_bytes())),
        Raw::Text(text) if column.column_type() == Type::Json => {
            write_json_or_string(&mut json, text, settings)
        }
        Raw::Document(document) if document.extent().bytes > most_bytes as u64 => {
            json = quote(&show_bytes(&head_of(document)));
        }
        Raw::Document(document) => {
            let text = show_whole(&first_bytes(document, most_bytes));
            if document.failure().is_empty() {
                write_json_or_string(&mut json, &text, settings);
            } else {
                json = quote(&text);
            }
        }
        _ => column.get(row).write_json(&mut json),
    }
    json
}

/// A JSON object with each long value as a string of its start.
pub fn cut_values(object: &str) -> String {
    if object.len() <= SHOWN_BYTES {
        return object.to_owned();
    }
    let mut members = Vec::new();
    with_scanner(usize::MAX, |scanner| {
        let Ok(object) = scanner.scan(object) else { return };
        for member in object.children() {
            let name = quote(&member.name().unwrap_or_default());
            if member.source().len() <= SHOWN_BYTES {
                members.push(format!("{name}:{}", member.source()));
            } else {
                let text = member.as_str().unwrap_or(member.source().into());
                members.push(format!("{name}:{}", quote(&show_bytes(text.as_bytes()))));
            }
        }
    });
    format!("{{{}}}", members.join(","))
}

/// Lets whoever reads a `rejected` port take the rows, without rejecting them again.
pub fn with_broken_json_as_strings(batch: Batch, settings: &Settings) -> Batch {
    let mut columns = Vec::new();
    for column in batch.columns {
        columns.push(if column.is_checked() { column } else { checked_column(&column, settings) });
    }
    Batch { origins: batch.origins, columns }
}

fn checked_column(column: &Array, settings: &Settings) -> Array {
    let mut builder = Builder::new(Type::Json);
    let mut json = String::new();
    for row in 0..column.0.rows {
        json.clear();
        match column.raw(row) {
            Raw::Text(text) => write_json_or_string(&mut json, text, settings),
            Raw::Document(document) if document.failure().is_empty() => {
                builder.push_document(document.clone());
                continue;
            }
            Raw::Document(document) => json = quote(&show_bytes(&head_of(document))),
            Raw::Null => json.push_str("null"),
        }
        builder.push(if json == "null" { Value::Null } else { Value::String(&json) });
    }
    builder.finish()
}

/// Writes valid JSON compact, and any other text as a string.
fn write_json_or_string(out: &mut String, text: &str, settings: &Settings) {
    let is_valid = with_scanner(settings.depth, |scanner| scanner.validate(text).is_ok());
    if is_valid {
        write_compact(out, text);
    } else {
        out.push_str(&quote(text));
    }
}

/// Enough of a large document to be cut at the end of a character.
fn head_of(document: &DocumentRef) -> Vec<u8> {
    first_bytes(document, SHOWN_BYTES + CHARACTER_BYTES)
}

/// If they can't be read, the reason stands in their place, as showing a row must not fail.
fn first_bytes(document: &DocumentRef, most_bytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; document.extent().bytes.min(most_bytes as u64) as usize];
    match document.read_at(0, bytes.as_mut_slice().into()).into_result() {
        Ok(()) => bytes,
        Err(problem) => problem.into_bytes().into(),
    }
}
