//! A batch on its way to Python and back: as a JSON array for each column, or for a batch step as Arrow.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use jsonmill_json::{Kind, Scanner, text};
use jsonmill_sdk::{Code, Error, Field, JsonText, NewRow, Result, Value};

use super::process::rubbish;
use crate::arrow::{Cells, Exporter, Storage};

pub enum Outgoing {
    Json(Vec<String>),
    Arrow(Exporter),
}

pub enum Incoming {
    /// Each column's text, and where its values are in that.
    Json(Vec<(String, Vec<Range<usize>>)>),
    Arrow(RecordBatch),
}

impl Outgoing {
    pub fn new(fields: &[Field], as_arrow: bool) -> Outgoing {
        match as_arrow {
            true => Outgoing::Arrow(Exporter::new(
                fields.iter().map(|field| (field.name(), Storage::of(field))),
                true,
            )),
            false => Outgoing::Json(vec!["[".to_owned(); fields.len()]),
        }
    }

    #[inline]
    pub fn push<'a>(&mut self, row: impl Iterator<Item = Value<'a>>) {
        let texts = match self {
            Outgoing::Arrow(exporter) => return exporter.add(row),
            Outgoing::Json(texts) => texts,
        };
        for (text, value) in texts.iter_mut().zip(row) {
            match value {
                Value::Date(days) => Value::Integer(days.into()).write_json(text),
                Value::Timestamp(micros) => Value::Integer(micros).write_json(text),
                _ => value.write_json(text),
            }
            text.push(',');
        }
    }

    /// The message for the rows so far, of which there is at least one.
    pub fn take(&mut self, rows: usize) -> Result<Vec<Vec<u8>>> {
        let mut parts = vec![rows.to_string().into_bytes()];
        match self {
            Outgoing::Json(texts) => {
                for text in texts {
                    text.pop();
                    parts.push((std::mem::replace(text, "[".to_owned()) + "]").into_bytes());
                }
            }
            Outgoing::Arrow(exporter) => {
                let mut writer =
                    StreamWriter::try_new(Vec::new(), &exporter.schema()).map_err(Error::fail)?;
                if let Some(batch) = exporter.flush().map_err(Error::fail)? {
                    writer.write(&batch).map_err(Error::fail)?;
                }
                parts.push(writer.into_inner().map_err(Error::fail)?);
            }
        }
        Ok(parts)
    }

    pub fn read_answer(&self, parts: Vec<Vec<u8>>) -> Result<Incoming> {
        match self {
            Outgoing::Json(_) => parts.into_iter().map(split).collect::<Option<_>>().map(Incoming::Json),
            Outgoing::Arrow(_) => parts
                .first()
                .and_then(|stream| StreamReader::try_new(&stream[..], None).ok()?.next()?.ok())
                .map(Incoming::Arrow),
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
    #[inline]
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
            Incoming::Arrow(batch) => {
                for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                    if result >= array.len() {
                        return Err(rubbish());
                    }
                    let mut scratch = String::new();
                    let value = Cells { repairs: None }.read(field, array, result, &mut scratch);
                    match value {
                        // Told apart here, the usual types stay in registers.
                        Ok(Value::Integer(integer)) => row.push(integer)?,
                        Ok(Value::String(text)) => row.push(text)?,
                        Ok(value) => row.push(value)?,
                        Err(error) => return Err(unfit(field.name(), &error)),
                    }
                }
            }
        }
        Ok(())
    }
}
