//! Records that have been cut from a file, and their way to a batch. Cutting is done by one thread
//! at a time, so all else is left for here.

use std::ops::Range;

use arrow_array::RecordBatch;
use jsonmill_abi::{DocumentRef, Origin, Text};
use jsonmill_sdk::host::{Array, Batch, Builder};
use jsonmill_sdk::{Code, Error, Type, Value};

use super::flaw::NOT_UTF8;
use super::window::Buffer;
use super::{Input, Shape, show_bytes};

pub struct Span {
    pub bytes: Range<usize>,
    pub line: u64,
}

pub enum Framed {
    Spans(Buffer, Vec<Span>),
    /// With its line.
    Document(DocumentRef, u64),
    /// With the start of its text, and its line.
    Refused(Error, String, u64),
    Arrow(RecordBatch),
    Rows(Batch),
}

impl Framed {
    pub fn refused(error: Error, text: &[u8], line: u64) -> Framed {
        Framed::Refused(error, show_bytes(text), line)
    }

    pub fn damaged(damage: String, text: &[u8], line: u64) -> Framed {
        Framed::refused(Error::reject(Code::BAD_ROW, damage), text, line)
    }

    pub fn records(&self) -> usize {
        match self {
            Framed::Spans(_, spans) => spans.len(),
            Framed::Document(..) | Framed::Refused(..) => 1,
            Framed::Arrow(batch) => batch.num_rows(),
            Framed::Rows(batch) => batch.rows(),
        }
    }
}

pub struct Chunk {
    /// Of the first record, without its line.
    pub first: Origin,
    pub framed: Framed,
}

/// A record that gives no row.
pub struct Refusal {
    pub origin: Origin,
    pub error: Error,
    /// A JSON object of what could be read.
    pub row: String,
}

#[derive(Default)]
pub struct Decoded {
    pub batch: Option<Batch>,
    pub refusals: Vec<Refusal>,
}

impl Chunk {
    pub fn decode(self, input: &Input) -> Decoded {
        let Chunk { first, framed } = self;
        let origin = |index: usize, line| Origin { record: first.record + index as u64, line, ..first };
        let (mut origins, mut refusals) = (Vec::with_capacity(framed.records()), Vec::new());
        let mut columns = match framed {
            Framed::Spans(buffer, spans) => {
                let (sources, invalid) = match buffer.into_text() {
                    Ok(text) => (vec![text], None),
                    Err(bytes) => (Vec::new(), Some(bytes)),
                };
                let mut rows = Rows::new(input, first.file as usize, &sources, spans.len());
                for (index, Span { bytes, line }) in spans.into_iter().enumerate() {
                    let text = match &invalid {
                        Some(buffer) => {
                            std::str::from_utf8(&buffer[bytes.clone()]).map_err(|_| &buffer[bytes])
                        }
                        None => Ok(&sources[0].as_ref()[bytes]),
                    };
                    match rows.push(text, origins.len()) {
                        Ok(()) => origins.push(origin(index, line)),
                        Err((error, row)) => {
                            refusals.push(Refusal { origin: origin(index, line), error, row })
                        }
                    }
                }
                rows.builders.iter_mut().map(|builder| builder.finish_with(&sources)).collect()
            }
            Framed::Document(document, line) => {
                let mut builder = Builder::new(Type::Json).unchecked();
                builder.push_document(document);
                origins.push(origin(0, line));
                vec![builder.finish()]
            }
            Framed::Refused(error, text, line) => {
                refusals.push(Refusal { origin: origin(0, line), error, row: input.raw_row(&text) });
                Vec::new()
            }
            Framed::Arrow(batch) => {
                crate::arrow::import(&batch, input.own_fields(), &input.conversions, |index, verdict| {
                    match verdict {
                        Ok(()) => origins.push(origin(index, 0)),
                        Err((error, row)) => refusals.push(Refusal { origin: origin(index, 0), error, row }),
                    }
                })
            }
            Framed::Rows(batch) => {
                origins
                    .extend(batch.origins.iter().enumerate().map(|(index, given)| origin(index, given.line)));
                batch.columns
            }
        };
        if origins.is_empty() {
            return Decoded { batch: None, refusals };
        }
        let own = input.own_fields().len();
        columns.splice(own..own, input.added.iter().map(|added| added.column(input, &origins)));
        Decoded { batch: Some(Batch { origins: origins.into(), columns }), refusals }
    }
}

/// The columns of a text format.
struct Rows<'a> {
    input: &'a Input,
    file: usize,
    sources: &'a [Text],
    builders: Vec<Builder>,
    scratch: [String; 2],
}

impl<'a> Rows<'a> {
    fn new(input: &'a Input, file: usize, sources: &'a [Text], rows: usize) -> Self {
        let builder = |field: &jsonmill_sdk::Field| {
            let mut builder = Builder::new(field.column_type());
            builder.reserve(rows);
            if matches!(input.shape, Shape::Single) { builder.unchecked() } else { builder }
        };
        Rows {
            input,
            file,
            sources,
            builders: input.own_fields().iter().map(builder).collect(),
            scratch: Default::default(),
        }
    }

    #[inline]
    fn push(&mut self, record: Result<&str, &[u8]>, rows: usize) -> Result<(), (Error, String)> {
        let is_json = || {
            matches!(self.input.shape, Shape::Single)
                && self.input.own_fields()[0].column_type() == Type::Json
        };
        let record = record.and_then(|text| match text.as_bytes() {
            // UTF-16 without a byte order mark is valid UTF-8, but full of zeros.
            [0, ..] | [_, 0, ..] if is_json() => Err(text.as_bytes()),
            _ => Ok(text),
        });
        let text = record.map_err(|bytes| {
            let code = if is_json() { Code::INVALID_JSON } else { Code::BAD_ROW };
            (
                Error::reject(code, format!("the record has {NOT_UTF8}")),
                self.input.raw_row(&show_bytes(bytes)),
            )
        })?;
        let Shape::Csv(table) = &self.input.shape else {
            self.builders[0].push_text(text, self.sources);
            return Ok(());
        };
        table.push(self.file, text, &mut self.builders, self.sources, &mut self.scratch).map_err(|error| {
            self.builders.iter_mut().for_each(|builder| builder.truncate(rows));
            (error, table.show(self.file, text))
        })
    }
}

/// A column that tells where a row comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Added {
    File,
    Line,
    Record,
}

impl Added {
    pub fn column_type(self) -> Type {
        if self == Added::File { Type::String } else { Type::Integer }
    }

    fn column(self, input: &Input, origins: &[Origin]) -> Array {
        let values = origins.iter().map(|origin| match self {
            Added::File => {
                input.files.get(origin.file as usize).map_or(Value::Null, |file| Value::String(&file.name))
            }
            Added::Line if origin.line == 0 => Value::Null,
            Added::Line => Value::Integer(origin.line as i64),
            Added::Record => Value::Integer(origin.record as i64),
        });
        Array::from_values(self.column_type(), values)
    }
}
