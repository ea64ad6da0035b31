//! The rows that wait at each port.

use std::mem::take;

use jsonmill_abi::{Emission, Origin, Text};

use super::open_names::OpenNames;
use crate::batch::{Builder, Schema};
use crate::document::Size;
use crate::plan::PortShape;
use crate::{Document, Error, JsonText, Result, Type, Value};

/// The most cells for which a port makes room ahead, since a wide one may get no row at all.
const RESERVED_CELLS: usize = 1 << 15;
/// What a cell costs downstream besides its text.
pub(super) const CELL_BYTES: usize = 24;
/// About what a rejected row costs the host beside its texts.
const REJECT_BYTES: usize = 256;

pub struct PortRows {
    pub rows: usize,
    pub parents: Vec<u32>,
    pub origins: Vec<Origin>,
    /// In the order in which the step writes them; then, on an open port, the members.
    pub builders: Vec<Builder>,
    /// The open columns of the row being written, as the start of an object.
    pub members: String,
    pub member_names: OpenNames,
    /// On a port without parents: the input row for which it was last written, and its rows before that one.
    latest_input_row: Option<u32>,
    rows_before_latest: usize,
}

impl PortRows {
    /// `rows` is a guess.
    pub fn new(shape: &PortShape, rows: usize) -> PortRows {
        let types = shape.written.iter().map(|(_, conversion)| conversion.target().unwrap_or(Type::Json));
        let mut builders: Vec<_> =
            types.chain(shape.open.as_ref().map(|_| Type::Json)).map(Builder::new).collect();
        let rows = rows.min(RESERVED_CELLS / (shape.width + 1));
        builders.iter_mut().for_each(|builder| builder.reserve(rows));
        let parents = Vec::with_capacity(if shape.passes { rows } else { 0 });
        let origins = Vec::with_capacity(if shape.passes { 0 } else { rows });
        PortRows {
            rows: 0,
            parents,
            origins,
            builders,
            members: String::new(),
            member_names: OpenNames::default(),
            latest_input_row: None,
            rows_before_latest: 0,
        }
    }

    #[inline(always)]
    pub fn push_origin(&mut self, origin: Origin, input_row: Option<u32>) {
        if self.latest_input_row != input_row {
            self.latest_input_row = input_row;
            self.rows_before_latest = self.rows;
        }
        self.origins.push(origin);
    }

    /// Takes back the rows that were written for this input row, which is the latest.
    pub fn discard_from(&mut self, input_row: u32) {
        if !self.parents.is_empty() {
            self.rows = self.parents.partition_point(|&parent| parent < input_row);
            self.parents.truncate(self.rows);
        } else if self.latest_input_row == Some(input_row) {
            self.rows = self.rows_before_latest;
            self.origins.truncate(self.rows);
        }
        for builder in &mut self.builders {
            builder.truncate(self.rows);
        }
    }

    /// Gives the rows that wait, if any do.
    pub fn take(&mut self, number: usize, shape: &PortShape, sources: &[Text]) -> Option<Emission> {
        if take(&mut self.rows) == 0 {
            return None;
        }
        let members = shape.written.len()..self.builders.len();
        let order = shape.arrangement.iter().copied().chain(members);
        Some(Emission {
            port: number as u32,
            parents: take(&mut self.parents).into(),
            origins: take(&mut self.origins).into(),
            columns: order.map(|index| self.builders[index].finish_with(sources).0).collect(),
        })
    }
}

/// The rejected rows that wait: for each a code, a message and perhaps a part of its document.
pub struct Rejects {
    parents: Vec<u32>,
    columns: [Builder; 3],
}

impl Default for Rejects {
    fn default() -> Self {
        Rejects { parents: Vec::new(), columns: [Type::String, Type::String, Type::Json].map(Builder::new) }
    }
}

impl Rejects {
    pub fn rows(&self) -> usize {
        self.parents.len()
    }

    /// Gives the bytes that it took.
    pub fn push(&mut self, row: u32, code: &str, message: &str, part: Option<Document<'_>>) -> usize {
        let [codes, messages, parts] = &mut self.columns;
        self.parents.push(row);
        let text = codes.push(Value::String(code)) + messages.push(Value::String(message)) + REJECT_BYTES;
        text + match part.map(|part| part.0) {
            Some(Size::Small(node)) => parts.push(Value::Json(JsonText::trusted(&node.compact()))),
            Some(Size::Large(large)) => parts.push_document(large.handle.clone()),
            None => parts.push(Value::Null),
        }
    }

    /// Takes back the rejections of this input row, which is the latest.
    pub fn discard_from(&mut self, input_row: u32) {
        let rows = self.parents.partition_point(|&parent| parent < input_row);
        self.parents.truncate(rows);
        for column in &mut self.columns {
            column.truncate(rows);
        }
    }

    pub fn take(&mut self) -> Option<Emission> {
        if self.parents.is_empty() {
            return None;
        }
        Some(Emission {
            port: Emission::REJECTED,
            parents: take(&mut self.parents).into(),
            origins: Default::default(),
            columns: self.columns.iter_mut().map(|builder| builder.finish().0).collect(),
        })
    }
}

/// Rejected rows that the step has held. The host no longer has their batches, so they bring their own values.
pub struct HeldRejects {
    origins: Vec<Origin>,
    codes: Builder,
    messages: Builder,
    input_types: Vec<Type>,
    input_columns: Vec<Builder>,
}

impl HeldRejects {
    pub fn new(input: &Schema) -> HeldRejects {
        let input_types = input.column_types();
        HeldRejects {
            origins: Vec::new(),
            codes: Builder::new(Type::String),
            messages: Builder::new(Type::String),
            input_columns: input_types.iter().copied().map(Builder::new).collect(),
            input_types,
        }
    }

    /// Gives the bytes that it took.
    pub fn push(&mut self, origin: Origin, code: &str, message: &str, values: &[Value<'_>]) -> Result<usize> {
        let fits = |(value, wanted): (&Value, &Type)| value.column_type().is_none_or(|own| own == *wanted);
        if values.len() != self.input_types.len() || !values.iter().zip(&self.input_types).all(fits) {
            return Err(Error::fail("`reject_held` got values that are not those of the input's columns"));
        }
        self.origins.push(origin);
        let mut bytes = REJECT_BYTES + values.len() * CELL_BYTES;
        bytes += self.codes.push(Value::String(code));
        bytes += self.messages.push(Value::String(message));
        for (column, &value) in self.input_columns.iter_mut().zip(values) {
            bytes += column.push(value);
        }
        Ok(bytes)
    }

    pub fn into_emission(self) -> Option<Emission> {
        if self.origins.is_empty() {
            return None;
        }
        let columns = [self.codes, self.messages].into_iter().chain(self.input_columns);
        Some(Emission {
            port: Emission::REJECTED_HELD,
            parents: Default::default(),
            origins: self.origins.into(),
            columns: columns.map(|mut builder| builder.finish().0).collect(),
        })
    }
}
