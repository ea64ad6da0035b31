//! Arrow arrays as our columns. A value that would lose something rejects its row.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field as ArrowField, Schema};
use jsonmill_json::text::quote;
use jsonmill_runtime::batch::{Array, Builder, same_name};
use jsonmill_sdk::{Conversion, Error, Field, JsonText, Result, Type, Value};

use super::read::{Cells, type_of};
use crate::repair::{Repairer, Repairs};

/// Our type for each column. One of Arrow's type for nulls has none.
pub fn fields_of(schema: &Schema) -> Vec<Field> {
    let mut fields = Vec::new();
    for field in schema.fields() {
        let column_type = match field.data_type() {
            DataType::Null => None,
            data_type => Some(type_of(field, data_type)),
        };
        fields.push(Field::new(field.name(), column_type));
    }
    fields
}

/// Makes the same columns of any batches.
pub struct Importer {
    pub fields: Vec<Field>,
    /// By column, where the job asks for one.
    pub conversions: Vec<Option<Conversion>>,
    pub repairs: Option<Arc<Repairs>>,
    /// The batches have just these columns, if under other names. Otherwise one that they lack is null.
    pub is_by_position: bool,
}

/// One column of one batch, on its way.
struct ImportedColumn<'a> {
    name: &'a str,
    source: Option<(&'a ArrowField, &'a ArrayRef)>,
    conversion: Conversion,
    /// JSON text is checked by the step that first reads it, as it is when it comes from a file.
    is_raw: bool,
    builder: Builder,
}

impl Importer {
    fn column<'a>(&'a self, number: usize, batch: &'a RecordBatch) -> ImportedColumn<'a> {
        let field = &self.fields[number];
        let schema = batch.schema_ref();
        let is_alike = |own: &Arc<ArrowField>| {
            same_name(own.name(), field.name()) && !self.fields.iter().any(|other| other.name() == own.name())
        };
        let by_name =
            || schema.index_of(field.name()).ok().or_else(|| schema.fields().iter().position(is_alike));
        let place = if self.is_by_position { Some(number) } else { by_name() };
        let source =
            place.and_then(|place| Some((&**schema.fields().get(place)?, batch.columns().get(place)?)));
        let is_raw = field.column_type() == Type::Json
            && source.is_some_and(|(_, array)| array.data_type().is_string());
        let builder = Builder::new(field.column_type());
        ImportedColumn {
            name: field.name(),
            source,
            conversion: self
                .conversions
                .get(number)
                .cloned()
                .flatten()
                .unwrap_or_else(|| field.column_type().into()),
            is_raw,
            builder: if is_raw { builder.unchecked() } else { builder },
        }
    }

    fn push(
        &self,
        column: &mut ImportedColumn,
        row: usize,
        [text, converted]: &mut [String; 2],
    ) -> Result<()> {
        let cells = Cells { repairs: self.repairs.as_deref() };
        let value =
            column.source.map_or(Ok(Value::Null), |(field, array)| cells.read(field, array, row, text))?;
        let value = match (value, &self.repairs) {
            (Value::String(json), Some(repairs)) if column.is_raw => {
                *converted =
                    String::from_utf8_lossy(&Repairer::new(repairs.clone(), None).whole(json.as_bytes()))
                        .into();
                Value::Json(JsonText::trusted(converted))
            }
            (Value::String(json), None) if column.is_raw => Value::Json(JsonText::trusted(json)),
            _ => column.conversion.apply(value, converted)?,
        };
        column.builder.push(value);
        Ok(())
    }

    /// Tells `judged` of each row: a refused one comes with its JSON.
    pub fn import(
        &self,
        batch: &RecordBatch,
        mut judged: impl FnMut(usize, Result<(), (Error, String)>),
    ) -> Vec<Array> {
        let mut columns = Vec::from_iter((0..self.fields.len()).map(|number| self.column(number, batch)));
        let mut rows = 0;
        let mut scratch = Default::default();
        for row in 0..batch.num_rows() {
            let result = columns.iter_mut().try_for_each(|column| {
                self.push(column, row, &mut scratch)
                    .map_err(|error| error.context(format!("`{}`", column.name)))
            });
            match result {
                Ok(()) => rows += 1,
                Err(_) => {
                    for column in &mut columns {
                        column.builder.truncate(rows);
                    }
                }
            }
            judged(row, result.map_err(|error| (error, show(batch, row))));
        }
        columns.iter_mut().map(|column| column.builder.finish()).collect()
    }
}

/// A refused row, with the reason in place of each value that can't be written.
fn show(batch: &RecordBatch, row: usize) -> String {
    let members = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, array)| {
        let mut json = String::new();
        let written = Cells { repairs: None }.write_json(field, array, row, &mut json);
        format!(
            "{}:{}",
            quote(field.name()),
            written.map_or_else(|error| quote(&error.to_string()), |()| json)
        )
    });
    format!("{{{}}}", Vec::from_iter(members).join(","))
}
