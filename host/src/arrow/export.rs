//! Rows as Arrow record batches.
//!
//! Values are copied into plain `Utf8` and primitive arrays. Wrapping our views would keep whole
//! input buffers alive, and Spark and older readers don't take them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::*;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema, SchemaRef};
use jsonmill_abi::Values;
use jsonmill_json::Decimal;
use jsonmill_runtime::batch::{Array, Raw};
use jsonmill_sdk::{Type, Value};

use super::{EXTENSION_NAME, JSON_EXTENSION, Measured};
use crate::{Error, Result};

/// A batch ends with the row that reaches either. A value counts for [`CELL_BYTES`] and its text.
pub(super) const BATCH_ROWS: usize = 1 << 15;
pub(super) const BATCH_BYTES: usize = 2 << 20;
const CELL_BYTES: usize = 8;

/// How a typed format holds a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// As this type; a `bignumber` as its digits, and `json` as its text.
    As(Type),
    /// With this many digits in all, and after the point.
    Decimal(u8, i8),
}

impl Storage {
    /// Without a look at the values.
    pub fn of(field: &jsonmill_sdk::Field) -> Storage {
        match field.digits() {
            Some(digits) => Storage::Decimal(digits.precision, digits.scale as i8),
            None => Storage::As(field.column_type()),
        }
    }
}

enum ArrayMaker {
    Text(StringBuilder),
    Json(StringBuilder),
    Integer(Int64Builder),
    Number(Float64Builder),
    Decimal(Decimal128Builder, i8),
    Boolean(BooleanBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
}

impl ArrayMaker {
    fn new(storage: Storage, rows: usize, text_bytes: usize) -> ArrayMaker {
        match storage {
            Storage::As(Type::Json) => ArrayMaker::Json(StringBuilder::with_capacity(rows, text_bytes)),
            Storage::As(Type::Integer) => ArrayMaker::Integer(Int64Builder::with_capacity(rows)),
            Storage::As(Type::Number) => ArrayMaker::Number(Float64Builder::with_capacity(rows)),
            Storage::As(Type::Boolean) => ArrayMaker::Boolean(BooleanBuilder::with_capacity(rows)),
            Storage::As(Type::Date) => ArrayMaker::Date(Date32Builder::with_capacity(rows)),
            Storage::As(Type::Timestamp) => {
                ArrayMaker::Timestamp(TimestampMicrosecondBuilder::with_capacity(rows).with_timezone("UTC"))
            }
            Storage::As(_) => ArrayMaker::Text(StringBuilder::with_capacity(rows, text_bytes)),
            Storage::Decimal(digits, scale) => {
                let data_type = arrow_schema::DataType::Decimal128(digits, scale);
                ArrayMaker::Decimal(Decimal128Builder::with_capacity(rows).with_data_type(data_type), scale)
            }
        }
    }

    /// The storage was chosen to hold every value. Gives the bytes taken.
    #[inline(always)]
    fn push(&mut self, value: Value<'_>) -> usize {
        let scaled = |scale: i8| Decimal::parse(&value.text()?)?.to_scaled(scale.into());
        match (self, value) {
            (ArrayMaker::Text(builder), _) => {
                let text = value.text();
                builder.append_option(text.as_deref());
                return CELL_BYTES + text.map_or(0, |text| text.len());
            }
            (ArrayMaker::Json(builder), Value::Json(json)) => {
                builder.append_value(json.as_str());
                return CELL_BYTES + json.as_str().len();
            }
            (ArrayMaker::Json(builder), _) => builder.append_null(),
            (ArrayMaker::Integer(builder), _) => builder.append_option(value.to_i64()),
            (ArrayMaker::Number(builder), _) => builder.append_option(value.to_f64()),
            (ArrayMaker::Decimal(builder, scale), _) => builder.append_option(scaled(*scale)),
            (ArrayMaker::Boolean(builder), Value::Boolean(value)) => builder.append_value(value),
            (ArrayMaker::Boolean(builder), _) => {
                builder.append_option(value.text().map(|text| text == "true"))
            }
            (ArrayMaker::Date(builder), Value::Date(days)) => builder.append_value(days),
            (ArrayMaker::Date(builder), _) => builder.append_null(),
            (ArrayMaker::Timestamp(builder), Value::Timestamp(micros)) => builder.append_value(micros),
            (ArrayMaker::Timestamp(builder), _) => builder.append_null(),
        }
        CELL_BYTES
    }

    /// The column must have just this one's type.
    fn push_rows(&mut self, column: &Array, rows: Range<usize>) {
        match (&mut *self, &column.0.values) {
            (ArrayMaker::Integer(builder), Values::Int64(values)) if column.0.validity.is_empty() => {
                builder.append_slice(&values[rows])
            }
            (ArrayMaker::Number(builder), Values::Float64(values)) if column.0.validity.is_empty() => {
                builder.append_slice(&values[rows])
            }
            (ArrayMaker::Boolean(builder), Values::Bits(bits)) if column.0.validity.is_empty() => {
                builder.append_slice(&Vec::from_iter(rows.map(|row| bits[row / 8] >> (row % 8) & 1 != 0)))
            }
            (ArrayMaker::Text(builder), _) => {
                for row in rows {
                    match column.raw(row) {
                        Raw::Text(text) => builder.append_value(text),
                        _ => builder.append_null(),
                    }
                }
            }
            _ => {
                for row in rows {
                    self.push(column.get(row));
                }
            }
        }
    }

    /// The array must be of this column's own making.
    fn extend(&mut self, array: &ArrayRef) -> Result<()> {
        match self {
            ArrayMaker::Text(builder) | ArrayMaker::Json(builder) => {
                builder.append_array(array.as_string()).map_err(Error::run)?
            }
            ArrayMaker::Integer(builder) => builder.append_array(array.as_primitive()),
            ArrayMaker::Number(builder) => builder.append_array(array.as_primitive()),
            ArrayMaker::Decimal(builder, _) => builder.append_array(array.as_primitive()),
            ArrayMaker::Boolean(builder) => builder.append_array(array.as_boolean()),
            ArrayMaker::Date(builder) => builder.append_array(array.as_primitive()),
            ArrayMaker::Timestamp(builder) => builder.append_array(array.as_primitive()),
        }
        Ok(())
    }

    fn finish(&mut self) -> ArrayRef {
        let builder: &mut dyn ArrayBuilder = match self {
            ArrayMaker::Text(builder) | ArrayMaker::Json(builder) => builder,
            ArrayMaker::Integer(builder) => builder,
            ArrayMaker::Number(builder) => builder,
            ArrayMaker::Decimal(builder, _) => builder,
            ArrayMaker::Boolean(builder) => builder,
            ArrayMaker::Date(builder) => builder,
            ArrayMaker::Timestamp(builder) => builder,
        };
        builder.finish()
    }
}

/// The columns of record batches.
pub struct Layout {
    pub schema: SchemaRef,
    storages: Vec<Storage>,
}

impl Layout {
    /// With `marks_json`, JSON columns carry Arrow's extension type for JSON.
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Storage)>, marks_json: bool) -> Layout {
        let mut fields = Vec::new();
        let mut storages = Vec::new();
        for (name, storage) in columns {
            // An empty array is the surest way to the type that the builder will give.
            let data_type = ArrayMaker::new(storage, 0, 0).finish().data_type().clone();
            let mut metadata = HashMap::new();
            if marks_json && storage == Storage::As(Type::Json) {
                metadata.insert(EXTENSION_NAME.to_owned(), JSON_EXTENSION.to_owned());
                metadata.insert("ARROW:extension:metadata".to_owned(), String::new());
            }
            fields.push(Field::new(name, data_type, true).with_metadata(metadata));
            storages.push(storage);
        }
        Layout { schema: Arc::new(Schema::new(fields)), storages }
    }

    pub fn batch(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options).map_err(Error::run)
    }

    pub fn array<'a>(&self, column: usize, values: impl Iterator<Item = Value<'a>>) -> ArrayRef {
        let mut builder = ArrayMaker::new(self.storages[column], values.size_hint().0, 0);
        for value in values {
            builder.push(value);
        }
        builder.finish()
    }

    /// Exports these rows of columns that have just this layout's types, up to the row that reaches `most_bytes`.
    pub fn export<'a>(
        &self,
        columns: &'a [Array],
        rows: Range<usize>,
        most_bytes: usize,
    ) -> Result<Measured> {
        let views = |(at, column): (usize, &'a Array)| match (&column.0.values, column.column_type()) {
            (Values::Views(views), Type::String | Type::Json) => Some((at, &views[..])),
            _ => None,
        };
        let texts = Vec::from_iter(columns.iter().enumerate().filter_map(views));
        let mut ends = Vec::with_capacity(rows.len());
        let mut text_bytes = vec![0; columns.len()];
        let mut bytes = 0;
        for row in rows.clone() {
            bytes += CELL_BYTES * columns.len();
            for &(at, views) in &texts {
                let length = if columns[at].is_null(row) { 0 } else { views[row].text_bytes() };
                text_bytes[at] += length;
                bytes += length;
            }
            ends.push(bytes);
            if bytes >= most_bytes {
                break;
            }
        }
        let arrays =
            columns.iter().zip(&self.storages).zip(text_bytes).map(|((column, &storage), text_bytes)| {
                let mut builder = ArrayMaker::new(storage, ends.len(), text_bytes);
                builder.push_rows(column, rows.start..rows.start + ends.len());
                builder.finish()
            });
        Ok(Measured { batch: self.batch(arrays.collect(), ends.len())?, ends })
    }

    pub fn join_column(&self, column: usize, parts: &[ArrayRef]) -> Result<ArrayRef> {
        let texts = parts.iter().filter_map(|part| part.as_string_opt::<i32>());
        let text_bytes =
            texts.map(|part| part.value_offsets()[part.value_offsets().len() - 1] - part.value_offsets()[0]);
        let rows = parts.iter().map(|part| part.len()).sum();
        let mut builder =
            ArrayMaker::new(self.storages[column], rows, text_bytes.map(|bytes| bytes as usize).sum());
        for part in parts {
            builder.extend(part)?;
        }
        Ok(builder.finish())
    }

    pub fn join(&self, parts: &[RecordBatch]) -> Result<RecordBatch> {
        let column = |column| {
            self.join_column(column, &Vec::from_iter(parts.iter().map(|part| part.column(column).clone())))
        };
        let columns = (0..self.storages.len()).map(column).collect::<Result<_>>()?;
        self.batch(columns, parts.iter().map(RecordBatch::num_rows).sum())
    }
}

/// Collects rows into record batches.
pub struct Exporter {
    layout: Arc<Layout>,
    columns: Vec<ArrayMaker>,
    rows: usize,
    bytes: usize,
}

impl Exporter {
    /// With `marks_json`, JSON columns carry Arrow's extension type for JSON.
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Storage)>, marks_json: bool) -> Exporter {
        let layout = Arc::new(Layout::new(columns, marks_json));
        Exporter::of(layout)
    }

    pub(crate) fn of(layout: Arc<Layout>) -> Exporter {
        let columns = layout.storages.iter().map(|&storage| ArrayMaker::new(storage, 0, 0)).collect();
        Exporter { layout, columns, rows: 0, bytes: 0 }
    }

    pub fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    /// Exports whatever rows `fill` shows it as one piece, for a [`Gatherer`](super::Gatherer).
    pub(crate) fn measure(
        mut self,
        fill: impl FnOnce(&mut dyn FnMut(&[Value])) -> Result<()>,
    ) -> Result<Option<Measured>> {
        let mut ends = Vec::new();
        fill(&mut |row| {
            self.add(row.iter().copied());
            ends.push(self.bytes);
        })?;
        Ok(self.flush()?.map(|batch| Measured { batch, ends }))
    }

    #[inline]
    fn add<'a>(&mut self, row: impl Iterator<Item = Value<'a>>) {
        self.bytes +=
            self.columns.iter_mut().zip(row).map(|(column, value)| column.push(value)).sum::<usize>();
        self.rows += 1;
    }

    /// Gives a batch when one is full. Where that is depends on the rows alone.
    pub fn push<'a>(&mut self, row: impl Iterator<Item = Value<'a>>) -> Result<Option<RecordBatch>> {
        self.add(row);
        if self.rows < BATCH_ROWS && self.bytes < BATCH_BYTES { Ok(None) } else { self.flush() }
    }

    /// The rows that wait, if any do.
    pub fn flush(&mut self) -> Result<Option<RecordBatch>> {
        self.bytes = 0;
        let batch = self.layout.batch(
            self.columns.iter_mut().map(ArrayMaker::finish).collect(),
            std::mem::take(&mut self.rows),
        )?;
        Ok(if batch.num_rows() > 0 { Some(batch) } else { None })
    }
}
