//! A batch on its way to Python and back: as a JSON array for each column, or for a batch step as Arrow.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::FieldRef;
use jsonmill_json::{Kind, Scanner, text};
use jsonmill_sdk::{Code, Error, Field, JsonText, NewRow, Result, Value};

use super::process::rubbish;
use crate::arrow::{Cells, Layout, Storage};

pub enum Wire {
    Json,
    Arrow(Layout),
}

pub enum Incoming {
    /// Each column's text, and where its values are in that.
    Json(Vec<(String, Vec<Range<usize>>)>),
    Arrow(Vec<Added>),
}

/// One column that a batch step has given.
pub struct Added {
    field: FieldRef,
    array: ArrayRef,
    /// The same, if it is of the commonest kind, which is then read without asking for its type.
    integers: Option<Int64Array>,
}

impl Added {
    fn all_of(batch: &RecordBatch) -> Vec<Added> {
        let added = |(field, array): (&FieldRef, &ArrayRef)| {
            let integers = array.as_primitive_opt().filter(|_| array.null_count() == 0).cloned();
            Added { field: field.clone(), array: array.clone(), integers }
        };
        batch.schema_ref().fields().iter().zip(batch.columns()).map(added).collect()
    }

    fn write(&self, result: usize, row: &mut NewRow) -> Result<()> {
        if result >= self.array.len() {
            return Err(rubbish());
        }
        let mut scratch = String::new();
        let value = Cells { repairs: None }.read(&self.field, &self.array, result, &mut scratch);
        row.push(value.map_err(|error| unfit(self.field.name(), &error))?)
    }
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
        if as_arrow { Wire::Arrow(Layout::new(columns, true)) } else { Wire::Json }
    }

    pub fn message<'a>(
        &self,
        rows: usize,
        columns: impl Iterator<Item: Iterator<Item = Value<'a>>>,
    ) -> Result<Vec<Vec<u8>>> {
        let mut parts = vec![rows.to_string().into_bytes()];
        match self {
            Wire::Json => parts.extend(columns.map(json_array)),
            Wire::Arrow(layout) => {
                let arrays = columns.enumerate().map(|(column, values)| layout.array(column, values));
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
            Wire::Json => parts.into_iter().map(split).collect::<Option<_>>().map(Incoming::Json),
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

fn split(array: Vec<u8>) -> Option<(String, Vec<Range<usize>>)> {
    let (array, mut scanner) = (String::from_utf8(array).ok()?, Scanner::new().with_depth(usize::MAX));
    let root = scanner.scan(&array).ok().filter(|root| root.kind() == Kind::Array && root.is_compact())?;
    let mut end = 0;
    let spans = root.children().map(|value| {
        let start = end + 1;
        end = start + value.source().len();
        start..end
    });
    let spans = spans.collect();
    Some((array, spans))
}

impl Incoming {
    /// Writes the added columns of one result.
    #[inline(always)]
    pub fn write(&self, result: usize, row: &mut NewRow) -> Result<()> {
        match self {
            Incoming::Json(columns) => {
                for (array, spans) in columns {
                    let json = &array[spans.get(result).ok_or_else(rubbish)?.clone()];
                    match text::short_integer(json).filter(|_| json != "-0") {
                        Some(integer) => row.push(integer)?,
                        None if json == "null" => row.push(Value::Null)?,
                        None => row.push(JsonText::trusted(json))?,
                    }
                }
            }
            Incoming::Arrow(columns) => {
                for column in columns {
                    match column.integers.as_ref().and_then(|integers| integers.values().get(result)) {
                        Some(&integer) => row.push(integer)?,
                        None => column.write(result, row)?,
                    }
                }
            }
        }
        Ok(())
    }
}
