//! Checks what a plugin hands back before anything relies on it, and makes whole rows of it.

use jsonmill_abi::{self as abi, Delivery, Emission};

use super::{Assembled, Rejected, Rows};
use crate::batch::{Array, Batch, Builder, Projection, Raw, Schema};
use crate::protocol::{ColumnSource, Layout, Notes, PortLayout};
use crate::{Error, Field, JsonText, Result, Type, Value};

/// Joins the columns that a plugin has made with those that it passes on from its input.
pub struct Assembler {
    pub layout: Layout,
    /// By port: the columns that come from the input row.
    pub passed: Vec<Projection>,
    /// Those of the main input's batches.
    input_types: Vec<Type>,
    checks: Checks,
}

/// How closely the columns that a plugin makes are looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    /// Their types and lengths. It is enough where the host's own copy of the SDK has built them.
    Layout,
    /// Also that each text lies within its buffer.
    Shape,
    /// Also every byte.
    Contents,
}

/// The type of what a layout takes from an input. `None` if the input has no such column.
fn type_in(input: &Schema, source: &ColumnSource) -> Option<Type> {
    match source {
        ColumnSource::Column(index) => input.fields.get(*index).map(Field::column_type),
        ColumnSource::Member(_) | ColumnSource::Members { .. } if input.open => Some(Type::Json),
        ColumnSource::Member(_) | ColumnSource::Members { .. } => None,
    }
}

/// Whether the main input has all that a port passes on, with the types that the port declares.
fn can_pass(port: &PortLayout, main: &Schema) -> bool {
    for column in &port.columns {
        if let Some(source) = &column.source
            && type_in(main, source) != Some(column.field.column_type())
        {
            return false;
        }
    }
    match &port.members {
        Some(members) => port.open && type_in(main, members) == Some(Type::Json),
        None => true,
    }
}

/// The SDK makes only layouts that fit, but a library need not be built with it.
fn fits(layout: &Layout, inputs: &[Schema]) -> bool {
    if layout.reads.len() != inputs.len() {
        return false;
    }
    for (reads, input) in layout.reads.iter().zip(inputs) {
        if reads.iter().any(|source| type_in(input, source).is_none()) {
            return false;
        }
    }
    layout.ports.iter().all(|port| can_pass(port, &inputs[0]))
}

impl Assembler {
    pub fn new(mut layout: Layout, inputs: &[Schema], checks: Checks) -> Result<Assembler> {
        if !fits(&layout, inputs) {
            return Err(Error::fail("the plugin's plan names columns that its input doesn't have"));
        }
        // An older plugin passes a column on without what it doesn't know: a decimal's shape, or that text is untyped.
        for column in layout.ports.iter_mut().flat_map(|port| &mut port.columns) {
            let Some(ColumnSource::Column(index)) = column.source else { continue };
            let original = &inputs[0].fields[index];
            if original.digits().is_some() || original.is_untyped_text() {
                column.field = original.renamed(column.field.name());
            }
        }
        let passed = layout.ports.iter().map(|port| Projection::new(port.sources().cloned())).collect();
        Ok(Assembler { layout, passed, input_types: inputs[0].column_types(), checks })
    }

    /// `from` has the rows that the call was about, if any.
    pub fn assemble(&self, delivery: Delivery, from: Option<Rows<'_>>) -> Result<Assembled> {
        let mut assembled = Assembled { notes: Notes::decode(&delivery.notes)?, ..Assembled::default() };
        for emission in delivery.emissions {
            self.add(emission, from, &mut assembled).map_err(|problem| {
                Error::fail(format!("the plugin gave a batch of the wrong shape: {problem}"))
            })?;
        }
        assembled.ports.retain(|(_, batch)| batch.rows() > 0);
        Ok(assembled)
    }

    fn add(
        &self,
        emission: Emission,
        from: Option<Rows<'_>>,
        assembled: &mut Assembled,
    ) -> Result<(), String> {
        if emission.port == Emission::REJECTED && assembled.rejected.is_none() {
            assembled.rejected = Some(self.rejected(emission, from)?);
            return Ok(());
        }
        if emission.port == Emission::REJECTED_HELD && assembled.rejected.is_none() {
            assembled.rejected = Some(self.rejected_held(emission)?);
            return Ok(());
        }
        let port = emission.port as usize;
        let has_come_before = assembled.ports.iter().any(|(known, _)| *known == port);
        if port >= self.layout.ports.len() || has_come_before {
            return Err("a port is unknown or comes twice".to_owned());
        }
        assembled.ports.push((port, self.rows(emission, from)?));
        Ok(())
    }

    /// Checks a column that the plugin has made.
    fn made_column(
        &self,
        column: Option<abi::Column>,
        name: &str,
        wanted: Type,
        rows: usize,
    ) -> Result<Array, String> {
        let named = |problem: String| format!("column `{name}` {problem}");
        let column = Array(column.ok_or_else(|| named("is missing".to_owned()))?);
        if self.checks == Checks::Layout {
            column.check_layout(wanted, rows).map_err(named)?;
        } else {
            column.check_shape(wanted, rows).map_err(named)?;
        }
        if self.checks == Checks::Contents {
            column.check_contents().map_err(named)?;
        }
        Ok(column)
    }

    fn rows(&self, emission: Emission, from: Option<Rows<'_>>) -> Result<Batch, String> {
        let port = &self.layout.ports[emission.port as usize];
        let passed = if port.sources().next().is_some() {
            let main_rows = from.filter(|from| from.input == 0);
            let input = parents_in(main_rows, &emission.parents)?;
            self.passed[emission.port as usize].apply(input).take(&emission.parents)
        } else {
            Batch { origins: emission.origins.into_vec().into(), columns: Vec::new() }
        };
        let rows = passed.rows();
        let mut made_columns = emission.columns.into_iter();
        let mut passed_columns = passed.columns.into_iter();
        let mut next_column = |source: &Option<ColumnSource>, name: &str, wanted: Type| {
            if source.is_some()
                && let Some(column) = passed_columns.next()
            {
                return Ok(column);
            }
            self.made_column(made_columns.next(), name, wanted, rows)
        };
        let mut columns = Vec::with_capacity(port.columns.len() + 1);
        for column in &port.columns {
            columns.push(next_column(&column.source, column.field.name(), column.field.column_type())?);
        }
        if port.open {
            columns.push(next_column(&port.members, "(open columns)", Type::Json)?);
        }
        if made_columns.next().is_some() {
            return Err(format!("port `{}` has more columns than were planned", port.name));
        }
        Ok(Batch { origins: passed.origins, columns })
    }

    fn rejected(&self, emission: Emission, from: Option<Rows<'_>>) -> Result<Rejected, String> {
        let mut rows = parents_in(from, &emission.parents)?.take(&emission.parents);
        let input = from.map_or(0, |from| from.input);
        let mut made = emission.columns.into_iter();
        let codes = self.made_column(made.next(), "error_code", Type::String, rows.rows())?;
        let messages = self.made_column(made.next(), "error_message", Type::String, rows.rows())?;
        let parts = self.made_column(made.next(), "(rejected part)", Type::Json, rows.rows())?;
        let mut was_unchecked = false;
        if input == 0
            && let Some(ColumnSource::Column(index)) = &self.layout.document
            && let Some(documents) = rows.columns.get_mut(*index)
            && matches!(documents.column_type(), Type::Json | Type::String)
        {
            was_unchecked = !documents.is_checked();
            *documents = with_parts(documents, &parts);
        }
        Ok(Rejected { input, rows, was_unchecked, codes, messages })
    }

    fn rejected_held(&self, emission: Emission) -> Result<Rejected, String> {
        let count = emission.origins.len();
        let mut made = emission.columns.into_iter();
        let codes = self.made_column(made.next(), "error_code", Type::String, count)?;
        let messages = self.made_column(made.next(), "error_message", Type::String, count)?;
        let mut columns = Vec::new();
        for &wanted in &self.input_types {
            columns.push(self.made_column(made.next(), "(of a rejected row)", wanted, count)?);
        }
        let rows = Batch { origins: emission.origins.into_vec().into(), columns };
        Ok(Rejected { input: 0, rows, was_unchecked: false, codes, messages })
    }
}

/// Puts the rejected part of a document, where a row has one, in place of the whole.
fn with_parts(documents: &Array, parts: &Array) -> Array {
    let mut builder = Builder::new(documents.column_type()).unchecked();
    for row in 0..documents.0.rows {
        match parts.raw(row) {
            Raw::Text(part) => builder.push(Value::Json(JsonText::trusted(part))),
            Raw::Document(part) if documents.column_type() == Type::Json => {
                builder.push_document(part.clone())
            }
            _ => builder.push_row(documents, row),
        };
    }
    builder.finish()
}

/// The input's batch, if it has all of these rows.
fn parents_in<'b>(from: Option<Rows<'b>>, parents: &[u32]) -> Result<&'b Batch, String> {
    match from {
        Some(from) if parents.iter().all(|&row| (row as usize) < from.batch.rows()) => Ok(from.batch),
        _ => Err("a row names a parent that the input doesn't have".to_owned()),
    }
}
