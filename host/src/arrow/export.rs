//! Rows as Arrow record batches.
//!
//! Values are copied into plain `Utf8` and primitive arrays. Wrapping our views would keep whole
//! input buffers alive, and Spark and older readers don't take them.

use std::sync::Arc;

use arrow_array::builder::*;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema, SchemaRef};
use jsonmill_json::Decimal;
use jsonmill_sdk::{Type, Value};

use super::{EXTENSION_NAME, JSON_EXTENSION};
use crate::{Error, Result};

/// How a typed format holds a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// As this type; a `bignumber` as its digits, and `json` as its text.
    As(Type),
    /// With this many digits in all, and after the point.
    Decimal(u8, i8),
}

enum Column {
    Text(StringBuilder),
    Json(StringBuilder),
    Integer(Int64Builder),
    Number(Float64Builder),
    Decimal(Decimal128Builder, i8),
    Boolean(BooleanBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
}

impl Column {
    fn new(storage: Storage) -> Column {
        match storage {
            Storage::As(Type::Json) => Column::Json(StringBuilder::with_capacity(0, 0)),
            Storage::As(Type::Integer) => Column::Integer(Int64Builder::with_capacity(0)),
            Storage::As(Type::Number) => Column::Number(Float64Builder::with_capacity(0)),
            Storage::As(Type::Boolean) => Column::Boolean(BooleanBuilder::with_capacity(0)),
            Storage::As(Type::Date) => Column::Date(Date32Builder::with_capacity(0)),
            Storage::As(Type::Timestamp) => {
                Column::Timestamp(TimestampMicrosecondBuilder::with_capacity(0).with_timezone("UTC"))
            }
            Storage::As(_) => Column::Text(StringBuilder::with_capacity(0, 0)),
            Storage::Decimal(digits, scale) => {
                let data_type = arrow_schema::DataType::Decimal128(digits, scale);
                Column::Decimal(Decimal128Builder::with_capacity(0).with_data_type(data_type), scale)
            }
        }
    }

    /// The storage was chosen to hold every value. Gives the bytes taken.
    fn push(&mut self, value: Value<'_>) -> usize {
        let scaled = |scale: i8| Decimal::parse(&value.text()?)?.to_scaled(scale.into());
        match (self, value) {
            (Column::Text(builder), _) => {
                let text = value.text();
                builder.append_option(text.as_deref());
                return 8 + text.map_or(0, |text| text.len());
            }
            (Column::Json(builder), Value::Json(json)) => {
                builder.append_value(json.as_str());
                return 8 + json.as_str().len();
            }
            (Column::Json(builder), _) => builder.append_null(),
            (Column::Integer(builder), _) => builder.append_option(value.to_i64()),
            (Column::Number(builder), _) => builder.append_option(value.to_f64()),
            (Column::Decimal(builder, scale), _) => builder.append_option(scaled(*scale)),
            (Column::Boolean(builder), Value::Boolean(value)) => builder.append_value(value),
            (Column::Boolean(builder), _) => builder.append_option(value.text().map(|text| text == "true")),
            (Column::Date(builder), Value::Date(days)) => builder.append_value(days),
            (Column::Date(builder), _) => builder.append_null(),
            (Column::Timestamp(builder), Value::Timestamp(micros)) => builder.append_value(micros),
            (Column::Timestamp(builder), _) => builder.append_null(),
        }
        8
    }

    fn finish(&mut self) -> ArrayRef {
        let builder: &mut dyn ArrayBuilder = match self {
            Column::Text(builder) | Column::Json(builder) => builder,
            Column::Integer(builder) => builder,
            Column::Number(builder) => builder,
            Column::Decimal(builder, _) => builder,
            Column::Boolean(builder) => builder,
            Column::Date(builder) => builder,
            Column::Timestamp(builder) => builder,
        };
        builder.finish()
    }
}

/// Collects rows into record batches.
pub struct Exporter {
    schema: SchemaRef,
    columns: Vec<Column>,
    rows: usize,
    bytes: usize,
}

impl Exporter {
    /// With `marks_json`, JSON columns carry Arrow's extension type for JSON.
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Storage)>, marks_json: bool) -> Exporter {
        let column = |(name, storage)| {
            let mut column = Column::new(storage);
            let field = Field::new(name, column.finish().data_type().clone(), true);
            let metadata = [(EXTENSION_NAME, JSON_EXTENSION), ("ARROW:extension:metadata", "")];
            let metadata = metadata.iter().filter(|_| marks_json && storage == Storage::As(Type::Json));
            let metadata: std::collections::HashMap<_, _> =
                metadata.map(|(key, value)| (key.to_string(), value.to_string())).collect();
            (field.with_metadata(metadata), column)
        };
        let (fields, columns): (Vec<_>, _) = columns.into_iter().map(column).unzip();
        Exporter { schema: Arc::new(Schema::new(fields)), columns, rows: 0, bytes: 0 }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Gives a batch when one is full. Where that is depends on the rows alone.
    pub fn push<'a>(&mut self, row: impl Iterator<Item = Value<'a>>) -> Result<Option<RecordBatch>> {
        self.bytes +=
            self.columns.iter_mut().zip(row).map(|(column, value)| column.push(value)).sum::<usize>();
        self.rows += 1;
        if self.rows < 1 << 15 && self.bytes < 2 << 20 { Ok(None) } else { self.flush() }
    }

    /// The rows that wait, if any do.
    pub fn flush(&mut self) -> Result<Option<RecordBatch>> {
        self.bytes = 0;
        let options = RecordBatchOptions::new().with_row_count(Some(std::mem::take(&mut self.rows)));
        let batch = RecordBatch::try_new_with_options(
            self.schema(),
            self.columns.iter_mut().map(Column::finish).collect(),
            &options,
        );
        Ok(Some(batch.map_err(Error::run)?).filter(|batch| batch.num_rows() > 0))
    }
}
