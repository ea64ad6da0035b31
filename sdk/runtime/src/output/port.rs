//! The rows that wait at each port.

use std::mem::take;

use jsonmill_abi::{Emission, Origin, Text};

use super::open_names::OpenNames;
use crate::batch::Builder;
use crate::document::Size;
use crate::plan::PortShape;
use crate::{Document, JsonText, Type, Value};

const RESERVED_CELLS: usize = 1 << 15;

pub struct PortRows {
    pub rows: usize,
    pub parents: Vec<u32>,
    pub origins: Vec<Origin>,
    /// In the order in which the step writes them; then, on an open port, the members.
    pub builders: Vec<Builder>,
    /// The open columns of the row being written, as the start of an object.
    pub members: String,
    pub member_names: OpenNames,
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
        let (members, member_names) = Default::default();
        PortRows { rows: 0, parents, origins, builders, members, member_names }
    }

    pub fn take(&mut self, number: usize, shape: &PortShape, sources: &[Text]) -> Option<Emission> {
        (take(&mut self.rows) > 0).then(|| {
            let order = shape.arrangement.iter().copied().chain(shape.written.len()..self.builders.len());
            Emission {
                port: number as u32,
                parents: take(&mut self.parents).into(),
                origins: take(&mut self.origins).into(),
                columns: order.map(|index| self.builders[index].finish_with(sources).0).collect(),
            }
        })
    }
}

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
        let text = codes.push(Value::String(code)) + messages.push(Value::String(message)) + 256;
        text + match part.map(|part| part.0) {
            Some(Size::Small(node)) => parts.push(Value::Json(JsonText::trusted(&node.compact()))),
            Some(Size::Large(large)) => parts.push_document(large.handle.clone()),
            None => parts.push(Value::Null),
        }
    }

    pub fn take(&mut self) -> Option<Emission> {
        (!self.parents.is_empty()).then(|| Emission {
            port: Emission::REJECTED,
            parents: take(&mut self.parents).into(),
            origins: Default::default(),
            columns: self.columns.iter_mut().map(|builder| builder.finish().0).collect(),
        })
    }
}
