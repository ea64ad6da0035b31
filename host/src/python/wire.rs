//! A batch on its way to Python and back: for a batch step as Arrow, and otherwise as a list for each column.
//!
//! A list is a JSON array, or if it holds only integers or only floats, a tag and their machine words.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::FieldRef;
use jsonmill_json::{Kind, Scanner, text};
use jsonmill_sdk::{Code, Column, Error, Field, JsonText, NewRow, Result, Value};

use super::process::rubbish;
use crate::arrow::{Cells, Layout, Storage};

/// The letters that Python's `struct` has for them.
const INTEGERS: u8 = b'q';
const FLOATS: u8 = b'd';

pub enum Wire {
    Lists,
    Arrow(Layout),
}

pub enum Incoming {
    Lists(Vec<List>),
    Arrow(Vec<Added>),
}

/// One column that a row step has given.
pub enum List {
    /// An array, and where its values are in that.
    Json(String, Vec<Range<usize>>),
    Words(Vec<Value<'static>>),
}

impl List {
    fn read(part: Vec<u8>) -> Option<List> {
        let words = part.get(1..)?.as_chunks().0.iter();
        match part[0] {
            INTEGERS => {
                Some(List::Words(words.map(|&word| Value::Integer(i64::from_ne_bytes(word))).collect()))
            }
            FLOATS => Some(List::Words(words.map(|&word| Value::Number(f64::from_ne_bytes(word))).collect())),
            _ => split(part),
        }
    }

    fn value(&self, result: usize) -> Option<Value<'_>> {
        match self {
            List::Json(array, spans) => Some(json_value(&array[spans.get(result)?.clone()])),
            List::Words(values) => values.get(result).copied(),
        }
    }

    fn values(&self) -> Cow<'_, [Value<'_>]> {
        match self {
            List::Json(array, spans) => spans.iter().map(|span| json_value(&array[span.clone()])).collect(),
            List::Words(values) => Cow::Borrowed(values),
        }
    }
}

/// One column that a batch step has given.
pub struct Added {
    field: FieldRef,
    array: ArrayRef,
}

impl Added {
    fn all_of(batch: &RecordBatch) -> Vec<Added> {
        let added =
            |(field, array): (&FieldRef, &ArrayRef)| Added { field: field.clone(), array: array.clone() };
        batch.schema_ref().fields().iter().zip(batch.columns()).map(added).collect()
    }

    fn value<'a>(&'a self, result: usize, spelling: &'a mut String) -> Result<Value<'a>> {
        if result >= self.array.len() {
            return Err(rubbish());
        }
        let value = Cells { repairs: None }.read(&self.field, &self.array, result, spelling);
        value.map_err(|error| unfit(self.field.name(), &error))
    }

    fn values<'a>(&'a self, spellings: &'a mut Vec<String>) -> Option<Vec<Value<'a>>> {
        if let Some(integers) = self.array.as_primitive_opt::<Int64Type>() {
            return Some(
                integers.iter().map(|integer| integer.map_or(Value::Null, Value::Integer)).collect(),
            );
        }
        spellings.resize(self.array.len(), String::new());
        spellings.iter_mut().enumerate().map(|(result, spelling)| self.value(result, spelling).ok()).collect()
    }
}

#[inline]
fn json_value(json: &str) -> Value<'_> {
    match text::short_integer(json).filter(|_| json != "-0") {
        Some(integer) => Value::Integer(integer),
        None if json == "null" => Value::Null,
        None => Value::Json(JsonText::trusted(json)),
    }
}

/// The values are of one column, and so of one type or null.
fn words<'a>(values: impl Iterator<Item = Value<'a>>) -> Option<Vec<u8>> {
    let mut part = vec![INTEGERS];
    for value in values {
        match value {
            Value::Integer(integer) => part.extend(integer.to_ne_bytes()),
            Value::Number(number) => {
                part[0] = FLOATS;
                part.extend(number.to_ne_bytes());
            }
            _ => return None,
        }
    }
    Some(part)
}

fn json_array<'a>(values: impl Iterator<Item = Value<'a>>) -> Vec<u8> {
    let mut text = String::new();
    for value in values {
        text.push(if text.is_empty() { '[' } else { ',' });
        match value {
            Value::Date(days) => Value::Integer(days.into()).write_json(&mut text),
            Value::Timestamp(micros) => Value::Integer(micros).write_json(&mut text),
            _ => value.write_json(&mut text),
        }
    }
    (text + "]").into_bytes()
}

impl Wire {
    pub fn new(fields: &[Field], as_arrow: bool) -> Wire {
        let columns = fields.iter().map(|field| (field.name(), Storage::of(field)));
        if as_arrow { Wire::Arrow(Layout::new(columns, true)) } else { Wire::Lists }
    }

    pub fn message<'a, V: Iterator<Item = Value<'a>>>(
        &self,
        rows: usize,
        columns: &[Column],
        values: impl Fn(Column) -> V,
    ) -> Result<Vec<Vec<u8>>> {
        let mut parts = vec![rows.to_string().into_bytes()];
        match self {
            Wire::Lists => parts.extend(
                columns
                    .iter()
                    .map(|&column| words(values(column)).unwrap_or_else(|| json_array(values(column)))),
            ),
            Wire::Arrow(layout) => {
                let arrays = columns.iter().enumerate().map(|(at, &column)| layout.array(at, values(column)));
                let batch = layout.batch(arrays.collect(), rows).map_err(Error::fail)?;
                let mut writer = StreamWriter::try_new(Vec::new(), &layout.schema).map_err(Error::fail)?;
                writer.write(&batch).map_err(Error::fail)?;
                parts.push(writer.into_inner().map_err(Error::fail)?);
            }
        }
        Ok(parts)
    }

    pub fn read_answer(&self, parts: Vec<Vec<u8>>) -> Result<Incoming> {
        match self {
            Wire::Lists => parts.into_iter().map(List::read).collect::<Option<_>>().map(Incoming::Lists),
            Wire::Arrow(_) => parts
                .first()
                .and_then(|stream| StreamReader::try_new(&stream[..], None).ok()?.next()?.ok())
                .map(|batch| Incoming::Arrow(Added::all_of(&batch))),
        }
        .ok_or_else(rubbish)
    }
}

/// What follows the reader's semicolon is advice about inputs.
fn unfit(column: &str, error: &Error) -> Error {
    let message = error.to_string();
    Error::reject(Code::BAD_VALUE, format!("`{column}`: {}", message.split("; ").next().unwrap_or_default()))
}

fn split(array: Vec<u8>) -> Option<List> {
    let array = String::from_utf8(array).ok()?;
    let mut scanner = Scanner::new().with_depth(usize::MAX);
    let root = scanner.scan(&array).ok().filter(|root| root.kind() == Kind::Array && root.is_compact())?;
    let mut end = 0;
    let spans = root.children().map(|value| {
        let start = end + 1;
        end = start + value.source().len();
        start..end
    });
    let spans = spans.collect();
    Some(List::Json(array, spans))
}

impl Incoming {
    /// The values of each added column, unless one of them can't be read. `spellings` holds the text that they need.
    pub fn columns<'a>(&'a self, spellings: &'a mut Vec<Vec<String>>) -> Option<Vec<Cow<'a, [Value<'a>]>>> {
        match self {
            Incoming::Lists(columns) => Some(columns.iter().map(List::values).collect()),
            Incoming::Arrow(columns) => {
                spellings.resize(columns.len(), Vec::new());
                columns
                    .iter()
                    .zip(spellings)
                    .map(|(column, spellings)| column.values(spellings).map(Cow::from))
                    .collect()
            }
        }
    }

    /// Writes the added columns of one result.
    pub fn write(&self, result: usize, row: &mut NewRow) -> Result<()> {
        match self {
            Incoming::Lists(columns) => {
                for column in columns {
                    row.push(column.value(result).ok_or_else(rubbish)?)?;
                }
            }
            Incoming::Arrow(columns) => {
                for column in columns {
                    row.push(column.value(result, &mut String::new())?)?;
                }
            }
        }
        Ok(())
    }
}
