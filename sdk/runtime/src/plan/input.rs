//! The columns that a step reads.

use std::collections::HashMap;

use crate::batch::Schema;
use crate::protocol::{ColumnSource, Input};
use crate::{Error, Field, Result, Type};

/// A column whose values a step reads.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub(crate) read: usize,
}

/// A column whose JSON a step looks into.
#[derive(Clone, Copy, Debug)]
pub struct DocumentColumn {
    pub(crate) read: usize,
    /// Its place among the document columns.
    pub(crate) number: usize,
}

/// A further input of a step, while it is planned.
pub struct SideInput<'a>(pub(crate) &'a mut Reads);

impl SideInput<'_> {
    /// The input's fixed columns.
    pub fn fields(&self) -> &[Field] {
        &self.0.schema.fields
    }

    /// As [`Plan::open_columns`](crate::Plan::open_columns).
    pub fn open_columns(&mut self, except: &[&str]) -> Option<Column> {
        self.0.open_columns(except.iter().map(|name| name.to_string()).collect())
    }

    /// As [`Plan::field`](crate::Plan::field).
    pub fn field(&self, name: &str) -> Result<Field> {
        Ok(self.0.schema.find(name)?.1)
    }

    /// Asks for a column's values, for the rows of [`Step::side_row`](crate::Step::side_row).
    pub fn column(&mut self, name: &str) -> Result<Column> {
        self.0.column(name)
    }

    /// Asks for the JSON in a column, for the rows of [`Step::side_row`](crate::Step::side_row).
    pub fn document(&mut self, name: &str) -> Result<DocumentColumn> {
        self.0.document(name, false)
    }
}

/// Values are checked before the step sees a row. A document is checked as it is opened, which finds its parts too.
#[derive(Clone, Debug)]
pub(crate) enum Purpose {
    Value,
    Document { lenient: bool },
}

/// One column of the batches that the plugin gets.
pub(crate) struct ColumnRead {
    pub source: ColumnSource,
    pub purpose: Purpose,
    pub field: Field,
}

/// One input of a step, and what the step has asked to read of it.
pub(crate) struct Reads {
    pub name: String,
    pub schema: Schema,
    pub list: Vec<ColumnRead>,
    /// The place in `list` of each column that is read as values, so that it crosses only once.
    values: HashMap<ColumnSource, usize>,
}

impl Reads {
    pub fn new(input: Input) -> Reads {
        Reads { name: input.name, schema: input.schema, list: Vec::new(), values: HashMap::new() }
    }

    fn value(&mut self, source: ColumnSource, field: Field) -> Column {
        let read = *self.values.entry(source.clone()).or_insert(self.list.len());
        if read == self.list.len() {
            self.list.push(ColumnRead { source, purpose: Purpose::Value, field });
        }
        Column { read }
    }

    pub fn column(&mut self, name: &str) -> Result<Column> {
        let (source, field) = self.schema.find(name)?;
        Ok(self.value(source, field))
    }

    pub fn open_columns(&mut self, except: Vec<String>) -> Option<Column> {
        if !self.schema.open {
            return None;
        }
        Some(self.members(ColumnSource::Members { except, replaced: Vec::new() }))
    }

    pub fn members(&mut self, source: ColumnSource) -> Column {
        self.value(source, Field::new("", None))
    }

    pub fn document(&mut self, name: &str, lenient: bool) -> Result<DocumentColumn> {
        let (source, field) = self.schema.find(name)?;
        if !matches!(field.column_type(), Type::Json | Type::String) {
            let message =
                format!("the column `{name}` is of type {}, and holds no JSON", field.column_type().name());
            return Err(Error::fail(message).about(name));
        }
        let number = self.list.iter().filter(|read| matches!(read.purpose, Purpose::Document { .. })).count();
        self.list.push(ColumnRead { source, purpose: Purpose::Document { lenient }, field });
        Ok(DocumentColumn { read: self.list.len() - 1, number })
    }
}
