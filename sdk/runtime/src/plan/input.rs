//! The columns that a step reads.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::batch::Schema;
use crate::protocol::{Input, Source};
use crate::{Conversion, Digits, Error, Result, Type};

/// The name and type of a column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    name: String,
    #[serde(rename = "type")]
    column_type: Type,
    /// A `json` column for which no type was asked.
    #[serde(default)]
    untyped: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digits: Option<Digits>,
    /// A `string` column for which no type was asked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    untyped_text: bool,
}

impl Field {
    #[doc(hidden)]
    pub fn new(name: impl Into<String>, column_type: Option<Type>) -> Field {
        Field {
            name: name.into(),
            column_type: column_type.unwrap_or(Type::Json),
            untyped: column_type.is_none(),
            digits: None,
            untyped_text: false,
        }
    }

    #[doc(hidden)]
    pub fn converted(name: impl Into<String>, conversion: &Conversion) -> Field {
        Field {
            digits: conversion.digits,
            untyped_text: conversion.is_untyped_text(),
            ..Field::new(name, conversion.target())
        }
    }

    #[doc(hidden)]
    pub fn renamed(&self, name: impl Into<String>) -> Field {
        Field { name: name.into(), ..self.clone() }
    }

    /// Its shape, if it is a `decimal(p,s)`.
    pub fn digits(&self) -> Option<Digits> {
        self.digits
    }

    /// Its type, as a job would spell it.
    pub fn type_name(&self) -> String {
        self.digits.map_or_else(|| self.column_type.name().to_owned(), |digits| digits.to_string())
    }

    /// The name, as the input spells it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its values.
    pub fn column_type(&self) -> Type {
        self.column_type
    }

    /// The type, unless it is a `json` column for which none was asked.
    pub fn declared_type(&self) -> Option<Type> {
        (!self.untyped).then_some(self.column_type)
    }

    /// Whether it is a `string` column for which no type was asked, as those of a CSV file are. A step that
    /// orders its values goes by [`compare_untyped`](jsonmill_json::compare_untyped) or
    /// [`Value::write_untyped_key`](crate::Value::write_untyped_key).
    pub fn is_untyped_text(&self) -> bool {
        self.untyped_text
    }

    /// For declaring an output column that is just like this one.
    ///
    /// If this is a `json` column without a declared type, a `&str` written to that column becomes a
    /// JSON string; with `type = "json"` it is read as JSON text. Write a [`JsonText`](crate::JsonText)
    /// to mean JSON in both.
    pub fn conversion(&self) -> Conversion {
        if self.untyped_text {
            return Conversion::untyped_text();
        }
        let mut conversion = self.declared_type().map_or_else(Conversion::untyped, Conversion::from);
        conversion.digits = self.digits;
        conversion
    }
}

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

#[derive(Clone, Debug)]
pub(crate) enum Purpose {
    Value,
    Document { lenient: bool },
}

pub(crate) struct Reads {
    pub name: String,
    pub schema: Schema,
    pub list: Vec<(Source, Purpose, Field)>,
    values: HashMap<Source, usize>,
}

impl Reads {
    pub fn new(input: Input) -> Reads {
        Reads { name: input.name, schema: input.schema, list: Vec::new(), values: HashMap::new() }
    }

    fn value(&mut self, source: Source, field: Field) -> Column {
        let read = *self.values.entry(source.clone()).or_insert(self.list.len());
        if read == self.list.len() {
            self.list.push((source, Purpose::Value, field));
        }
        Column { read }
    }

    pub fn column(&mut self, name: &str) -> Result<Column> {
        let (source, field) = self.schema.find(name)?;
        Ok(self.value(source, field))
    }

    pub fn open_columns(&mut self, except: Vec<String>) -> Option<Column> {
        self.schema
            .open
            .then(|| self.value(Source::Members { except, replaced: Vec::new() }, Field::new("", None)))
    }

    pub fn members(&mut self, source: Source) -> Column {
        self.value(source, Field::new("", None))
    }

    pub fn document(&mut self, name: &str, lenient: bool) -> Result<DocumentColumn> {
        let (source, field) = self.schema.find(name)?;
        if !matches!(field.column_type, Type::Json | Type::String) {
            let message =
                format!("the column `{name}` is of type {}, and holds no JSON", field.column_type.name());
            return Err(Error::fail(message).about(name));
        }
        let number = self.list.iter().filter(|read| matches!(read.1, Purpose::Document { .. })).count();
        self.list.push((source, Purpose::Document { lenient }, field));
        Ok(DocumentColumn { read: self.list.len() - 1, number })
    }
}
