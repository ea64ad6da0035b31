//! Arrow arrays as our columns. A value that would lose something rejects its row.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array as ArrowArray, RecordBatch, downcast_dictionary_array};
use arrow_schema::{DataType, Field as ArrowField, Schema, TimeUnit};
use jsonmill_json::text::{quote, write_string};
use jsonmill_sdk::batch::{Array, Builder, same_name};
use jsonmill_sdk::{Code, Conversion, Error, Field, JsonText, Result, Type, Value};

use super::{EXTENSION_NAME, JSON_EXTENSION};

const MILLIS_PER_DAY: i64 = 86_400_000;

/// Our type for each column, or why one has none.
pub fn fields_of(schema: &Schema) -> Result<Vec<Field>, String> {
    let field = |field: &ArrowField| match type_of(field, field.data_type()) {
        Some(Type::Json) if field.data_type() == &DataType::Null => Ok(Field::new(field.name(), None)),
        Some(found) => Ok(Field::new(field.name(), Some(found))),
        None => Err(format!(
            "the column `{}` has the type {}, which no column here holds without loss",
            field.name(),
            field.data_type()
        )),
    };
    schema.fields().iter().map(|one| field(one)).collect()
}

fn extension(field: &ArrowField) -> &str {
    field.metadata().get(EXTENSION_NAME).map_or("", String::as_str)
}

fn is_int96(field: &ArrowField) -> bool {
    field.metadata().get(parquet::arrow::PARQUET_FIELD_ID_META_KEY)
        == Some(&super::INT96_FIELD_ID.to_string())
}

/// Nanoseconds of the day, then the Julian day.
fn int96_micros(bytes: &[u8]) -> Result<i64> {
    const EPOCH_DAY: i128 = 2_440_588;
    let nanos = bytes.first_chunk().map_or(0, |nanos| i64::from_le_bytes(*nanos));
    let day = bytes.last_chunk().map_or(0, |day| i32::from_le_bytes(*day));
    let micros = (i128::from(day) - EPOCH_DAY) * i128::from(MILLIS_PER_DAY) * 1000 + i128::from(nanos / 1000);
    if nanos % 1000 == 0 {
        Ok(micros.try_into().unwrap_or(i64::MAX))
    } else {
        lossy(&format!(
            "the timestamp {} ns is finer than a microsecond",
            micros * 1000 + i128::from(nanos % 1000)
        ))
    }
}

fn type_of(field: &ArrowField, data_type: &DataType) -> Option<Type> {
    use DataType::*;
    let inner = |field: &ArrowField| type_of(field, field.data_type()).map(|_| Type::Json);
    match data_type {
        Null => Some(Type::Json),
        Boolean => Some(Type::Boolean),
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 => Some(Type::Integer),
        UInt64 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Some(Type::BigNumber),
        Float16 | Float32 | Float64 => Some(Type::Number),
        Date32 | Date64 => Some(Type::Date),
        Timestamp(..) => Some(Type::Timestamp),
        Utf8 | LargeUtf8 | Utf8View if extension(field) == JSON_EXTENSION => Some(Type::Json),
        Utf8 | LargeUtf8 | Utf8View | Time32(_) | Time64(_) => Some(Type::String),
        FixedSizeBinary(16) if extension(field) == "arrow.uuid" => Some(Type::String),
        FixedSizeBinary(12) if is_int96(field) => Some(Type::Timestamp),
        Dictionary(_, values) => type_of(field, values),
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => inner(item),
        Struct(members) => members.iter().try_fold(Type::Json, |_, member| inner(member)),
        _ => None,
    }
}

/// Makes the columns `fields`, and tells `judged` of each row: a refused one comes with its JSON.
pub fn import(
    batch: &RecordBatch,
    fields: &[Field],
    conversions: &[Option<Conversion>],
    mut judged: impl FnMut(usize, Result<(), (Error, String)>),
) -> Vec<Array> {
    let schema = batch.schema();
    let position = |field: &Field| {
        let alike = || {
            schema.fields().iter().position(|own| {
                same_name(own.name(), field.name()) && !fields.iter().any(|f| f.name() == own.name())
            })
        };
        // A lone column that a caller feeds has been renamed for the job.
        schema
            .index_of(field.name())
            .ok()
            .or_else(alike)
            .or((fields.len() == 1 && batch.num_columns() == 1).then_some(0))
    };
    let mut columns: Vec<_> = (fields.iter().enumerate())
        .map(|(number, field)| {
            let conversion =
                conversions.get(number).cloned().flatten().unwrap_or_else(|| field.column_type().into());
            let source = position(field).map(|at| batch.column(at));
            // JSON text is checked by the step that first reads it, as it is when it comes from a file.
            let is_raw = field.column_type() == Type::Json
                && source.is_some_and(|array| array.data_type().is_string());
            let builder = Builder::new(field.column_type());
            (field, source, conversion, is_raw, if is_raw { builder.unchecked() } else { builder })
        })
        .collect();
    let (mut rows, mut text, mut converted) = (0, String::new(), String::new());
    for row in 0..batch.num_rows() {
        let result = columns.iter_mut().try_for_each(|(field, source, conversion, is_raw, builder)| {
            let value = source.map_or(Ok(Value::Null), |array| read(array, row, &mut text));
            let value = value.and_then(|value| match value {
                Value::String(json) if *is_raw => Ok(Value::Json(JsonText::trusted(json))),
                _ => conversion.apply(value, &mut converted),
            });
            value
                .map(|value| _ = builder.push(value))
                .map_err(|error| error.context(format!("`{}`", field.name())))
        });
        match result {
            Ok(()) => rows += 1,
            Err(_) => columns.iter_mut().for_each(|column| column.4.truncate(rows)),
        }
        judged(row, result.map_err(|error| (error, show(batch, row))));
    }
    columns.iter_mut().map(|column| column.4.finish()).collect()
}

/// A refused row, with the reason in place of each value that can't be written.
fn show(batch: &RecordBatch, row: usize) -> String {
    let schema = batch.schema();
    let members = schema.fields().iter().zip(batch.columns()).map(|(field, array)| {
        let mut json = String::new();
        let value = write_json(field, array, row, &mut json)
            .map_or_else(|error| quote(&error.to_string()), |()| json);
        format!("{}:{value}", quote(field.name()))
    });
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

fn lossy<T>(problem: &str) -> Result<T> {
    Err(Error::reject(Code::BAD_VALUE, problem))
}

fn read<'a>(array: &'a dyn ArrowArray, row: usize, text: &'a mut String) -> Result<Value<'a>> {
    macro_rules! at {
        ($type:ty) => {
            array.as_primitive::<$type>().value(row)
        };
    }
    macro_rules! digits {
        ($type:ty) => {{
            *text = array.as_primitive::<$type>().value_as_string(row);
            Value::BigNumber(text)
        }};
    }
    if array.is_null(row) {
        return Ok(Value::Null);
    }
    Ok(match array.data_type() {
        DataType::Null => Value::Null,
        DataType::Boolean => Value::Boolean(array.as_boolean().value(row)),
        DataType::Int8 => Value::Integer(at!(Int8Type).into()),
        DataType::Int16 => Value::Integer(at!(Int16Type).into()),
        DataType::Int32 => Value::Integer(at!(Int32Type).into()),
        DataType::Int64 => Value::Integer(at!(Int64Type)),
        DataType::UInt8 => Value::Integer(at!(UInt8Type).into()),
        DataType::UInt16 => Value::Integer(at!(UInt16Type).into()),
        DataType::UInt32 => Value::Integer(at!(UInt32Type).into()),
        DataType::UInt64 => {
            *text = at!(UInt64Type).to_string();
            Value::BigNumber(text)
        }
        DataType::Decimal32(..) => digits!(Decimal32Type),
        DataType::Decimal64(..) => digits!(Decimal64Type),
        DataType::Decimal128(..) => digits!(Decimal128Type),
        DataType::Decimal256(..) => digits!(Decimal256Type),
        DataType::Float16 => Value::Number(at!(Float16Type).into()),
        DataType::Float32 => Value::Number(at!(Float32Type).into()),
        DataType::Float64 => Value::Number(at!(Float64Type)),
        DataType::Date32 => Value::Date(at!(Date32Type)),
        DataType::Date64 => {
            match (at!(Date64Type) % MILLIS_PER_DAY, i32::try_from(at!(Date64Type) / MILLIS_PER_DAY)) {
                (0, Ok(days)) => Value::Date(days),
                _ => lossy("a date holds a time of day")?,
            }
        }
        DataType::Timestamp(unit, _) => Value::Timestamp(match unit {
            TimeUnit::Second => at!(TimestampSecondType).saturating_mul(1_000_000),
            TimeUnit::Millisecond => at!(TimestampMillisecondType).saturating_mul(1000),
            TimeUnit::Microsecond => at!(TimestampMicrosecondType),
            TimeUnit::Nanosecond if at!(TimestampNanosecondType) % 1000 == 0 => {
                at!(TimestampNanosecondType) / 1000
            }
            TimeUnit::Nanosecond => lossy(&format!(
                "the timestamp {} ns is finer than a microsecond",
                at!(TimestampNanosecondType)
            ))?,
        }),
        DataType::Time32(unit) | DataType::Time64(unit) => {
            let time = match unit {
                TimeUnit::Second => array.as_primitive::<Time32SecondType>().value_as_time(row),
                TimeUnit::Millisecond => array.as_primitive::<Time32MillisecondType>().value_as_time(row),
                TimeUnit::Microsecond => array.as_primitive::<Time64MicrosecondType>().value_as_time(row),
                TimeUnit::Nanosecond => array.as_primitive::<Time64NanosecondType>().value_as_time(row),
            };
            *text =
                time.map_or_else(|| lossy("a time of day is out of range"), |time| Ok(time.to_string()))?;
            Value::String(text)
        }
        DataType::Utf8 => Value::String(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => Value::String(array.as_string::<i64>().value(row)),
        DataType::Utf8View => Value::String(array.as_string_view().value(row)),
        DataType::FixedSizeBinary(12) => {
            Value::Timestamp(int96_micros(array.as_fixed_size_binary().value(row))?)
        }
        DataType::FixedSizeBinary(_) => {
            let bytes = array.as_fixed_size_binary().value(row).iter().enumerate();
            *text = bytes
                .map(|(at, byte)| {
                    format!("{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" })
                })
                .collect();
            Value::String(text)
        }
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => return array.key(row).map_or(Ok(Value::Null), |key| read(array.values(), key, text)),
            _ => Value::Null
        ),
        _ => {
            text.clear();
            write_nested(array, row, text)?;
            Value::Json(JsonText::trusted(text))
        }
    })
}

fn write_json(field: &ArrowField, array: &dyn ArrowArray, row: usize, out: &mut String) -> Result<()> {
    let (mut text, mut converted) = (String::new(), String::new());
    let value = read(array, row, &mut text)?;
    let to = if extension(field) == JSON_EXTENSION { Some(Type::Json) } else { value.column_type() };
    Conversion::new(to, None)?.apply(value, &mut converted).map(|value| value.write_json(out))
}

fn write_nested(array: &dyn ArrowArray, row: usize, out: &mut String) -> Result<()> {
    let mut list = |brackets: [char; 2], count: usize, write: &dyn Fn(usize, &mut String) -> Result<()>| {
        out.push(brackets[0]);
        for index in 0..count {
            out.push_str(if index > 0 { "," } else { "" });
            write(index, out)?;
        }
        out.push(brackets[1]);
        Ok(())
    };
    let (item, items) = match array.data_type() {
        DataType::List(item) => (item, array.as_list::<i32>().value(row)),
        DataType::LargeList(item) => (item, array.as_list::<i64>().value(row)),
        DataType::FixedSizeList(item, _) => (item, array.as_fixed_size_list().value(row)),
        DataType::Struct(members) => {
            return list(['{', '}'], members.len(), &|index, out| {
                write_string(out, members[index].name());
                out.push(':');
                write_json(&members[index], array.as_struct().column(index), row, out)
            });
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            return list(['{', '}'], entries.len(), &|index, out| {
                write_string(
                    out,
                    &read(entries.column(0), index, &mut String::new())?.text().unwrap_or_default(),
                );
                out.push(':');
                write_json(&entries.fields()[1], entries.column(1), index, out)
            });
        }
        other => return lossy(&format!("the type {other} is not supported")),
    };
    list(['[', ']'], items.len(), &|index, out| write_json(item, &items, index, out))
}
