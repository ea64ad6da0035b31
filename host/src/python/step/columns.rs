//! A step's columns on their way to Python and back. `_jsonmill_values.py` is the other end.
//!
//! For a batch step they are one Arrow stream. Otherwise each is a part of its own, which needs no package to read:
//! a JSON array, with dates as days and timestamps as microseconds on the way there. A column of only integers or
//! only floats is a tag and their machine words instead, which Python reads and writes far faster.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, FieldRef};
use jsonmill_json::{Kind, Scanner, text};
use jsonmill_sdk::{Code, Column, Error, Field, JsonText, NewRow, Result, Value};

use crate::arrow::{Cells, Layout, Storage};
use crate::python::channel::{Message, rubbish};

/// The tags of machine words, which are the letters that Python's `struct` has for them.
const INTEGERS: u8 = b'q';
const FLOATS: u8 = b'd';

pub enum Encoding {
    Lists,
    Arrow(Layout),
}

impl Encoding {
    pub fn arrow(fields: &[Field]) -> Encoding {
        let columns = fields.iter().map(|field| (field.name(), Storage::of(field)));
        Encoding::Arrow(Layout::new(columns, true))
    }

    /// The parts that carry these columns of so many rows.
    pub fn encode<'a, V: Iterator<Item = Value<'a>>>(
        &self,
        rows: usize,
        columns: &[Column],
        values_of: impl Fn(Column) -> V,
    ) -> Result<Message> {
        match self {
            Encoding::Lists => {
                let part =
                    |&column| as_words(values_of(column)).unwrap_or_else(|| as_json_array(values_of(column)));
                Ok(columns.iter().map(part).collect())
            }
            Encoding::Arrow(layout) => {
                let arrays =
                    columns.iter().enumerate().map(|(at, &column)| layout.array(at, values_of(column)));
                let batch = layout.batch(arrays.collect(), rows).map_err(Error::fail)?;
                Ok(vec![as_arrow_stream(&batch).map_err(Error::fail)?])
            }
        }
    }

    pub fn decode(&self, parts: Message) -> Result<AddedColumns> {
        match self {
            Encoding::Lists => {
                let lists: Option<_> = parts.into_iter().map(ListColumn::decode).collect();
                lists.map(AddedColumns::Lists).ok_or_else(rubbish)
            }
            Encoding::Arrow(_) => {
                let batch = parts.first().and_then(|stream| first_batch(stream)).ok_or_else(rubbish)?;
                let mut columns = Vec::new();
                for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                    columns.push(ArrowColumn { field: field.clone(), array: array.clone() });
                }
                Ok(AddedColumns::Arrow(columns))
            }
        }
    }
}

/// `None` unless all are numbers. They are of one column, and so of one type or null.
fn as_words<'a>(values: impl Iterator<Item = Value<'a>>) -> Option<Vec<u8>> {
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

/// There must be at least one value.
fn as_json_array<'a>(values: impl Iterator<Item = Value<'a>>) -> Vec<u8> {
    let mut text = String::new();
    for value in values {
        text.push(if text.is_empty() { '[' } else { ',' });
        match value {
            Value::Date(days) => Value::Integer(days.into()).write_json(&mut text),
            Value::Timestamp(micros) => Value::Integer(micros).write_json(&mut text),
            _ => value.write_json(&mut text),
        }
    }
    text.push(']');
    text.into_bytes()
}

fn as_arrow_stream(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    writer.into_inner()
}

fn first_batch(stream: &[u8]) -> Option<RecordBatch> {
    let mut batches = StreamReader::try_new(stream, None).ok()?;
    batches.next()?.ok()
}

/// The columns that a step has given, each with a value for every result.
pub enum AddedColumns {
    Lists(Vec<ListColumn>),
    Arrow(Vec<ArrowColumn>),
}

impl AddedColumns {
    /// The values of each column, unless one of them can't be read. `spellings` holds the text that they need.
    pub fn all_values<'a>(
        &'a self,
        spellings: &'a mut Vec<Vec<String>>,
    ) -> Option<Vec<Cow<'a, [Value<'a>]>>> {
        match self {
            AddedColumns::Lists(columns) => Some(columns.iter().map(ListColumn::values).collect()),
            AddedColumns::Arrow(columns) => {
                spellings.resize(columns.len(), Vec::new());
                let mut all = Vec::new();
                for (column, spellings) in columns.iter().zip(spellings) {
                    all.push(Cow::Owned(column.values(spellings)?));
                }
                Some(all)
            }
        }
    }

    /// Writes the values of one result.
    pub fn write(&self, result: usize, row: &mut NewRow) -> Result<()> {
        match self {
            AddedColumns::Lists(columns) => {
                for column in columns {
                    row.push(column.value(result).ok_or_else(rubbish)?)?;
                }
            }
            AddedColumns::Arrow(columns) => {
                for column in columns {
                    row.push(column.value(result, &mut String::new())?)?;
                }
            }
        }
        Ok(())
    }
}

/// One column that a row step has given.
pub enum ListColumn {
    /// An array, and where its values are in that.
    Json(String, Vec<Range<usize>>),
    Words(Vec<Value<'static>>),
}

impl ListColumn {
    fn decode(part: Vec<u8>) -> Option<ListColumn> {
        let (&tag, rest) = part.split_first()?;
        let (words, _) = rest.as_chunks();
        let values = match tag {
            INTEGERS => words.iter().map(|&word| Value::Integer(i64::from_ne_bytes(word))).collect(),
            FLOATS => words.iter().map(|&word| Value::Number(f64::from_ne_bytes(word))).collect(),
            _ => return ListColumn::decode_array(part),
        };
        Some(ListColumn::Words(values))
    }

    fn decode_array(part: Vec<u8>) -> Option<ListColumn> {
        let array = String::from_utf8(part).ok()?;
        // Python has limited the depth already, and a value that is too deep must not spoil the whole batch.
        let mut scanner = Scanner::new().with_depth(usize::MAX);
        let root = scanner.scan(&array).ok()?;
        if root.kind() != Kind::Array || !root.is_compact() {
            return None;
        }
        // In compact JSON, one bracket or comma stands before each value.
        let mut spans = Vec::new();
        let mut end = 0;
        for value in root.children() {
            let start = end + 1;
            end = start + value.source().len();
            spans.push(start..end);
        }
        Some(ListColumn::Json(array, spans))
    }

    fn value(&self, result: usize) -> Option<Value<'_>> {
        match self {
            ListColumn::Json(array, spans) => Some(json_value(&array[spans.get(result)?.clone()])),
            ListColumn::Words(values) => values.get(result).copied(),
        }
    }

    fn values(&self) -> Cow<'_, [Value<'_>]> {
        match self {
            ListColumn::Json(array, spans) => {
                spans.iter().map(|span| json_value(&array[span.clone()])).collect()
            }
            ListColumn::Words(values) => Cow::Borrowed(values),
        }
    }
}

/// A short integer is read here, which is quicker than its conversion from JSON. `-0` would lose its sign.
#[inline]
fn json_value(json: &str) -> Value<'_> {
    match text::short_integer(json) {
        Some(integer) if json != "-0" => Value::Integer(integer),
        _ if json == "null" => Value::Null,
        _ => Value::Json(JsonText::trusted(json)),
    }
}

/// One column that a batch step has given.
pub struct ArrowColumn {
    field: FieldRef,
    array: ArrayRef,
}

impl ArrowColumn {
    fn value<'a>(&'a self, result: usize, spelling: &'a mut String) -> Result<Value<'a>> {
        if result >= self.array.len() {
            return Err(rubbish());
        }
        let value = Cells { repairs: None }.read(&self.field, &self.array, result, spelling);
        value.map_err(|error| unfit(self.field.name(), &error))
    }

    fn values<'a>(&'a self, spellings: &'a mut Vec<String>) -> Option<Vec<Value<'a>>> {
        // The most common type needs no spellings.
        if let Some(integers) = self.array.as_primitive_opt::<Int64Type>() {
            return Some(
                integers.iter().map(|integer| integer.map_or(Value::Null, Value::Integer)).collect(),
            );
        }
        spellings.resize(self.array.len(), String::new());
        spellings.iter_mut().enumerate().map(|(result, spelling)| self.value(result, spelling).ok()).collect()
    }
}

/// What follows the reader's semicolon is advice about inputs.
fn unfit(column: &str, error: &Error) -> Error {
    let message = error.to_string();
    Error::reject(Code::BAD_VALUE, format!("`{column}`: {}", message.split("; ").next().unwrap_or_default()))
}
