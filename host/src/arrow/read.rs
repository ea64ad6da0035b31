//! One value of any Arrow type, as the value here that loses nothing of it.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, downcast_dictionary_array, downcast_run_array};
use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use jsonmill_json::text::write_string;
use jsonmill_sdk::{Code, Conversion, Error, JsonText, Result, Type, Value};

use super::{EXTENSION_NAME, INT96_FIELD_ID, INTERVAL_FIELD_ID, JSON_EXTENSION};
use crate::repair::Repairs;

const MILLIS_PER_DAY: i64 = 86_400_000;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

fn extension(field: &Field) -> &str {
    field.metadata().get(EXTENSION_NAME).map_or("", String::as_str)
}

fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(parquet::arrow::PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

pub fn type_of(field: &Field, data_type: &DataType) -> Type {
    use DataType::*;
    match data_type {
        Boolean => Type::Boolean,
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 => Type::Integer,
        UInt64 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Type::BigNumber,
        Float16 | Float32 | Float64 => Type::Number,
        Date32 | Date64 => Type::Date,
        Timestamp(..) => Type::Timestamp,
        FixedSizeBinary(12) if field_id(field) == Some(INT96_FIELD_ID) => Type::Timestamp,
        Utf8 | LargeUtf8 | Utf8View if extension(field) == JSON_EXTENSION => Type::Json,
        Utf8 | LargeUtf8 | Utf8View | Time32(_) | Time64(_) | Duration(_) | Interval(_) => Type::String,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::String,
        Dictionary(_, values) => type_of(field, values),
        RunEndEncoded(_, values) => type_of(values, values.data_type()),
        Null | List(_) | LargeList(_) | ListView(_) | LargeListView(_) | FixedSizeList(..) => Type::Json,
        Map(..) | Struct(_) | Union(..) => Type::Json,
    }
}

fn lossy<T>(problem: &str) -> Result<T> {
    Err(Error::reject(Code::BAD_VALUE, problem))
}

fn in_nanos(count: i64, unit: TimeUnit) -> i128 {
    i128::from(count)
        * match unit {
            TimeUnit::Second => NANOS_PER_SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        }
}

/// One that is finer than a microsecond comes as text, which a conversion refuses, cuts or keeps.
fn instant(nanos: i128, text: &mut String) -> Result<Value<'_>> {
    if nanos % 1000 == 0 {
        return Ok(Value::Timestamp((nanos / 1000).try_into().unwrap_or(i64::MAX)));
    }
    let seconds = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok();
    let time = seconds.and_then(|seconds| {
        chrono::DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)
    });
    *text = time
        .map_or_else(|| lossy("the year lies outside 0 to 9999"), Ok)?
        .to_rfc3339_opts(chrono::SecondsFormat::Nanos, true);
    Ok(Value::String(text))
}

/// In the spelling of ISO 8601, each part with its own sign.
fn period(months: i64, days: i64, nanos: i128) -> String {
    let part = |count: i64, unit: char| if count == 0 { String::new() } else { format!("{count}{unit}") };
    let date = part(months, 'M') + &part(days, 'D');
    if nanos == 0 && !date.is_empty() {
        return format!("P{date}");
    }
    let sign = if nanos < 0 { "-" } else { "" };
    let whole = nanos.abs() / NANOS_PER_SECOND;
    let fraction = nanos.abs() % NANOS_PER_SECOND;
    format!("P{date}T{sign}{whole}{}S", format!(".{fraction:09}").trim_end_matches('0').trim_end_matches('.'))
}

fn fixed_bytes<'a>(field: &Field, bytes: &[u8], text: &'a mut String) -> Result<Value<'a>> {
    const EPOCH_JULIAN_DAY: i128 = 2_440_588;
    let word = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at]);
    *text = match (bytes.len(), field_id(field)) {
        // Nanoseconds of the day, then the Julian day.
        (12, Some(INT96_FIELD_ID)) => {
            let nanos = i64::from_le_bytes(bytes.as_chunks().0[0]);
            let day = i128::from(word(2) as i32) - EPOCH_JULIAN_DAY;
            return instant(day * 86_400 * NANOS_PER_SECOND + i128::from(nanos), text);
        }
        (12, Some(INTERVAL_FIELD_ID)) => {
            period(word(0).into(), word(1).into(), in_nanos(word(2).into(), TimeUnit::Millisecond))
        }
        (16, _) if extension(field) == "arrow.uuid" => {
            let digits =
                |(at, byte)| format!("{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" });
            bytes.iter().enumerate().map(digits).collect()
        }
        _ => BASE64_STANDARD.encode(bytes),
    };
    Ok(Value::String(text))
}

#[derive(Clone, Copy)]
pub struct Cells<'r> {
    /// If NaN and infinities are to become null.
    pub repairs: Option<&'r Repairs>,
}

impl Cells<'_> {
    fn number(self, number: f64) -> Result<Value<'static>> {
        match self.repairs {
            _ if number.is_finite() => Ok(Value::Number(number)),
            Some(repairs) => {
                repairs.count_non_finite();
                Ok(Value::Null)
            }
            None => lossy(&format!(
                "`{number}` is not a number that JSON has; `repair = true` on the input makes it null"
            )),
        }
    }

    pub fn read<'a>(
        self,
        field: &Field,
        array: &'a dyn Array,
        row: usize,
        text: &'a mut String,
    ) -> Result<Value<'a>> {
        macro_rules! at {
            ($type:ty) => {
                array.as_primitive::<$type>().value(row)
            };
        }
        macro_rules! spelled {
            ($variant:ident, $text:expr) => {{
                *text = $text;
                Value::$variant(text)
            }};
        }
        macro_rules! digits {
            ($type:ty) => {
                spelled!(BigNumber, array.as_primitive::<$type>().value_as_string(row))
            };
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
            DataType::UInt64 => spelled!(BigNumber, at!(UInt64Type).to_string()),
            DataType::Decimal32(..) => digits!(Decimal32Type),
            DataType::Decimal64(..) => digits!(Decimal64Type),
            DataType::Decimal128(..) => digits!(Decimal128Type),
            DataType::Decimal256(..) => digits!(Decimal256Type),
            DataType::Float16 => self.number(at!(Float16Type).into())?,
            DataType::Float32 => self.number(at!(Float32Type).into())?,
            DataType::Float64 => self.number(at!(Float64Type))?,
            DataType::Date32 => Value::Date(at!(Date32Type)),
            DataType::Date64 => {
                match (at!(Date64Type) % MILLIS_PER_DAY, i32::try_from(at!(Date64Type) / MILLIS_PER_DAY)) {
                    (0, Ok(days)) => Value::Date(days),
                    _ => lossy("a date holds a time of day")?,
                }
            }
            DataType::Timestamp(unit, _) => {
                let count = match unit {
                    TimeUnit::Second => at!(TimestampSecondType),
                    TimeUnit::Millisecond => at!(TimestampMillisecondType),
                    TimeUnit::Microsecond => return Ok(Value::Timestamp(at!(TimestampMicrosecondType))),
                    TimeUnit::Nanosecond => at!(TimestampNanosecondType),
                };
                instant(in_nanos(count, *unit), text)?
            }
            DataType::Time32(unit) | DataType::Time64(unit) => {
                let time = match unit {
                    TimeUnit::Second => array.as_primitive::<Time32SecondType>().value_as_time(row),
                    TimeUnit::Millisecond => array.as_primitive::<Time32MillisecondType>().value_as_time(row),
                    TimeUnit::Microsecond => array.as_primitive::<Time64MicrosecondType>().value_as_time(row),
                    TimeUnit::Nanosecond => array.as_primitive::<Time64NanosecondType>().value_as_time(row),
                };
                spelled!(String, time.map_or_else(|| lossy("a time of day is out of range"), Ok)?.to_string())
            }
            DataType::Duration(unit) => {
                let count = match unit {
                    TimeUnit::Second => at!(DurationSecondType),
                    TimeUnit::Millisecond => at!(DurationMillisecondType),
                    TimeUnit::Microsecond => at!(DurationMicrosecondType),
                    TimeUnit::Nanosecond => at!(DurationNanosecondType),
                };
                spelled!(String, period(0, 0, in_nanos(count, *unit)))
            }
            DataType::Interval(IntervalUnit::YearMonth) => {
                spelled!(String, period(at!(IntervalYearMonthType).into(), 0, 0))
            }
            DataType::Interval(IntervalUnit::DayTime) => {
                let IntervalDayTime { days, milliseconds } = at!(IntervalDayTimeType);
                spelled!(String, period(0, days.into(), in_nanos(milliseconds.into(), TimeUnit::Millisecond)))
            }
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                let IntervalMonthDayNano { months, days, nanoseconds } = at!(IntervalMonthDayNanoType);
                spelled!(String, period(months.into(), days.into(), nanoseconds.into()))
            }
            DataType::Utf8 => Value::String(array.as_string::<i32>().value(row)),
            DataType::LargeUtf8 => Value::String(array.as_string::<i64>().value(row)),
            DataType::Utf8View => Value::String(array.as_string_view().value(row)),
            DataType::Binary => spelled!(String, BASE64_STANDARD.encode(array.as_binary::<i32>().value(row))),
            DataType::LargeBinary => {
                spelled!(String, BASE64_STANDARD.encode(array.as_binary::<i64>().value(row)))
            }
            DataType::BinaryView => {
                spelled!(String, BASE64_STANDARD.encode(array.as_binary_view().value(row)))
            }
            DataType::FixedSizeBinary(_) => {
                fixed_bytes(field, array.as_fixed_size_binary().value(row), text)?
            }
            DataType::Dictionary(..) => downcast_dictionary_array!(
                array => array.key(row).map_or(Ok(Value::Null), |key| self.read(field, array.values(), key, text))?,
                _ => Value::Null
            ),
            DataType::RunEndEncoded(_, values) => downcast_run_array!(
                array => self.read(values, array.values(), array.get_physical_index(row), text)?,
                _ => Value::Null
            ),
            _ => {
                text.clear();
                self.write_nested(array, row, text)?;
                Value::Json(JsonText::trusted(text))
            }
        })
    }

    pub fn write_json(self, field: &Field, array: &dyn Array, row: usize, out: &mut String) -> Result<()> {
        let mut text = String::new();
        let mut converted = String::new();
        let value = self.read(field, array, row, &mut text)?;
        let to = if extension(field) == JSON_EXTENSION { Some(Type::Json) } else { value.column_type() };
        Conversion::new(to, None)?
            .with_depth(usize::MAX)
            .apply(value, &mut converted)
            .map(|value| value.write_json(out))
    }

    fn write_nested(self, array: &dyn Array, row: usize, out: &mut String) -> Result<()> {
        let (item, items) = match array.data_type() {
            DataType::List(item) => (item, array.as_list::<i32>().value(row)),
            DataType::LargeList(item) => (item, array.as_list::<i64>().value(row)),
            DataType::ListView(item) => (item, array.as_list_view::<i32>().value(row)),
            DataType::LargeListView(item) => (item, array.as_list_view::<i64>().value(row)),
            DataType::FixedSizeList(item, _) => (item, array.as_fixed_size_list().value(row)),
            DataType::Struct(members) => {
                return write_list(out, ['{', '}'], members.len(), |index, out| {
                    write_string(out, members[index].name());
                    out.push(':');
                    self.write_json(&members[index], array.as_struct().column(index), row, out)
                });
            }
            DataType::Map(..) => {
                let entries = array.as_map().value(row);
                return write_list(out, ['{', '}'], entries.len(), |index, out| {
                    let mut text = String::new();
                    let key = self.read(&entries.fields()[0], entries.column(0), index, &mut text)?;
                    write_string(out, &key.text().unwrap_or_default());
                    out.push(':');
                    self.write_json(&entries.fields()[1], entries.column(1), index, out)
                });
            }
            DataType::Union(members, _) => {
                let union = array.as_union();
                let kind = array.as_union().type_id(row);
                let member = members.iter().find(|(own, _)| *own == kind).map(|(_, member)| member);
                let member = member.map_or_else(|| lossy("a union's value is of none of its types"), Ok)?;
                return self.write_json(member, union.child(kind), union.value_offset(row), out);
            }
            other => return lossy(&format!("the type {other} is not supported")),
        };
        write_list(out, ['[', ']'], items.len(), |index, out| self.write_json(item, &items, index, out))
    }
}

fn write_list(
    out: &mut String,
    [opening, closing]: [char; 2],
    count: usize,
    write: impl Fn(usize, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(opening);
    for index in 0..count {
        out.push_str(if index > 0 { "," } else { "" });
        write(index, out)?;
    }
    out.push(closing);
    Ok(())
}
