//! Values in Arrow arrays: reading them, making them, and converting a column without losing a digit.
//!
//! Each of jsonmill's types has a *plain* Arrow type, which holds all its values. A table may store the column in a
//! narrower one, such as a decimal or a 32-bit integer.

use std::sync::Arc;

use delta_kernel::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBuilder, Date32Array, Date32Builder, Decimal128Builder,
    Float64Array, Float64Builder, Int64Array, Int64Builder, StringArray, StringBuilder,
    TimestampMicrosecondArray, TimestampMicrosecondBuilder,
};
use delta_kernel::arrow::compute::cast;
use delta_kernel::arrow::datatypes::{DataType, Decimal128Type, TimeUnit};
use jsonmill_sdk::connector::StoredConversion;
use jsonmill_sdk::json::Decimal;
use jsonmill_sdk::{Error, JsonText, Result, Type, Value};

use crate::decimals::decimal_text;

pub fn plain_type(value_type: Type) -> DataType {
    match value_type {
        Type::Integer => DataType::Int64,
        Type::Number => DataType::Float64,
        Type::Boolean => DataType::Boolean,
        Type::Date => DataType::Date32,
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        _ => DataType::Utf8,
    }
}

/// An array, seen as values of one of jsonmill's types.
pub enum TypedArray {
    String(StringArray),
    BigNumber(StringArray),
    Json(StringArray),
    Integer(Int64Array),
    Number(Float64Array),
    Boolean(BooleanArray),
    Date(Date32Array),
    Timestamp(TimestampMicrosecondArray),
}

impl TypedArray {
    pub fn new(array: &ArrayRef, value_type: Type) -> Result<TypedArray> {
        if let DataType::Decimal128(_, scale) = *array.data_type() {
            let decimals = array.as_primitive::<Decimal128Type>().iter();
            return Ok(TypedArray::BigNumber(
                decimals.map(|units| Some(decimal_text(units?, scale))).collect(),
            ));
        }
        let plain = cast(array, &plain_type(value_type)).map_err(Error::fail)?;
        Ok(match value_type {
            Type::Integer => TypedArray::Integer(plain.as_primitive().clone()),
            Type::Number => TypedArray::Number(plain.as_primitive().clone()),
            Type::Boolean => TypedArray::Boolean(plain.as_boolean().clone()),
            Type::Date => TypedArray::Date(plain.as_primitive().clone()),
            Type::Timestamp => TypedArray::Timestamp(plain.as_primitive().clone()),
            Type::BigNumber => TypedArray::BigNumber(plain.as_string().clone()),
            Type::Json => TypedArray::Json(plain.as_string().clone()),
            _ => TypedArray::String(plain.as_string().clone()),
        })
    }

    /// Another program may have put any text into a column of JSON or big numbers, and this doesn't check it.
    #[inline]
    pub fn get(&self, row: usize) -> Value<'_> {
        match self {
            TypedArray::String(array) if array.is_valid(row) => Value::String(array.value(row)),
            TypedArray::BigNumber(array) if array.is_valid(row) => Value::BigNumber(array.value(row)),
            TypedArray::Json(array) if array.is_valid(row) => {
                Value::Json(JsonText::trusted(array.value(row)))
            }
            TypedArray::Integer(array) if array.is_valid(row) => Value::Integer(array.value(row)),
            TypedArray::Number(array) if array.is_valid(row) => Value::Number(array.value(row)),
            TypedArray::Boolean(array) if array.is_valid(row) => Value::Boolean(array.value(row)),
            TypedArray::Date(array) if array.is_valid(row) => Value::Date(array.value(row)),
            TypedArray::Timestamp(array) if array.is_valid(row) => Value::Timestamp(array.value(row)),
            _ => Value::Null,
        }
    }
}

/// Decimals become text without zeros at the end of the fraction. Any other array stays as it is.
pub fn shortest_texts(array: ArrayRef) -> ArrayRef {
    let Some(decimals) = array.as_primitive_opt::<Decimal128Type>() else { return array };
    let shortest = |mut units: i128| {
        let mut scale = decimals.scale();
        while scale > 0 && units % 10 == 0 {
            units /= 10;
            scale -= 1;
        }
        decimal_text(units, scale)
    };
    Arc::new(StringArray::from_iter(decimals.iter().map(|units| units.map(shortest))))
}

/// Whether an Arrow type that stores the value's type has room for this very value.
pub fn holds(stored: &DataType, value: Value) -> bool {
    match (stored, value) {
        (DataType::Int8, Value::Integer(integer)) => i8::try_from(integer).is_ok(),
        (DataType::Int16, Value::Integer(integer)) => i16::try_from(integer).is_ok(),
        (DataType::Int32, Value::Integer(integer)) => i32::try_from(integer).is_ok(),
        // A float holds 0.1 in the sense that it is printed so again.
        (DataType::Float32, Value::Number(number)) => {
            let narrow = number as f32;
            number.is_nan() || f64::from(narrow) == number || narrow.to_string().parse() == Ok(number)
        }
        (&DataType::Decimal128(precision, scale), Value::BigNumber(text)) => {
            decimal_units(text, precision, scale).is_some()
        }
        _ => true,
    }
}

fn decimal_units(text: &str, precision: u8, scale: i8) -> Option<i128> {
    let units = Decimal::parse(text)?.to_scaled(scale.into())?;
    if units.unsigned_abs() < 10u128.pow(precision.into()) { Some(units) } else { None }
}

enum Builder {
    Text(StringBuilder),
    Decimal(Decimal128Builder, u8, i8),
    Integer(Int64Builder),
    Number(Float64Builder),
    Boolean(BooleanBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
}

/// Makes an array of a given Arrow type, and fails for a value that it can't hold exactly.
pub struct ArrayMaker {
    builder: Builder,
    stored: DataType,
}

impl ArrayMaker {
    pub fn new(stored: &DataType, rows: usize) -> ArrayMaker {
        let builder = match stored {
            &DataType::Decimal128(precision, scale) => {
                let builder = Decimal128Builder::with_capacity(rows).with_data_type(stored.clone());
                Builder::Decimal(builder, precision, scale)
            }
            DataType::Boolean => Builder::Boolean(BooleanBuilder::with_capacity(rows)),
            DataType::Date32 => Builder::Date(Date32Builder::with_capacity(rows)),
            DataType::Timestamp(..) => {
                Builder::Timestamp(TimestampMicrosecondBuilder::with_capacity(rows).with_timezone("UTC"))
            }
            _ if stored.is_integer() => Builder::Integer(Int64Builder::with_capacity(rows)),
            _ if stored.is_floating() => Builder::Number(Float64Builder::with_capacity(rows)),
            _ => Builder::Text(StringBuilder::with_capacity(rows, 0)),
        };
        ArrayMaker { builder, stored: stored.clone() }
    }

    #[inline]
    pub fn push(&mut self, value: Value) -> Result<()> {
        match (&mut self.builder, value) {
            (_, Value::Null) => self.push_null(),
            (Builder::Text(texts), Value::String(text) | Value::BigNumber(text)) => texts.append_value(text),
            (Builder::Text(texts), Value::Json(json)) => texts.append_value(json.as_str()),
            (Builder::Decimal(decimals, precision, scale), Value::BigNumber(text)) => {
                decimals.append_value(decimal_units(text, *precision, *scale).ok_or_else(|| misfit(value))?);
            }
            (Builder::Integer(integers), Value::Integer(integer)) if holds(&self.stored, value) => {
                integers.append_value(integer);
            }
            (Builder::Number(numbers), Value::Number(number)) if holds(&self.stored, value) => {
                numbers.append_value(number);
            }
            (Builder::Boolean(booleans), Value::Boolean(boolean)) => booleans.append_value(boolean),
            (Builder::Date(dates), Value::Date(days)) => dates.append_value(days),
            (Builder::Timestamp(times), Value::Timestamp(micros)) => times.append_value(micros),
            _ => return Err(misfit(value)),
        }
        Ok(())
    }

    fn push_null(&mut self) {
        match &mut self.builder {
            Builder::Text(builder) => builder.append_null(),
            Builder::Decimal(builder, ..) => builder.append_null(),
            Builder::Integer(builder) => builder.append_null(),
            Builder::Number(builder) => builder.append_null(),
            Builder::Boolean(builder) => builder.append_null(),
            Builder::Date(builder) => builder.append_null(),
            Builder::Timestamp(builder) => builder.append_null(),
        }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        let wide: ArrayRef = match self.builder {
            Builder::Text(mut builder) => Arc::new(builder.finish()),
            Builder::Decimal(mut builder, ..) => Arc::new(builder.finish()),
            Builder::Integer(mut builder) => Arc::new(builder.finish()),
            Builder::Number(mut builder) => Arc::new(builder.finish()),
            Builder::Boolean(mut builder) => Arc::new(builder.finish()),
            Builder::Date(mut builder) => Arc::new(builder.finish()),
            Builder::Timestamp(mut builder) => Arc::new(builder.finish()),
        };
        cast(&wide, &self.stored).map_err(Error::fail)
    }
}

#[cold]
fn misfit(value: Value) -> Error {
    Error::fail(format!("its type can't hold {} exactly", Error::excerpt(&value.text().unwrap_or_default())))
}

/// Gives values of the type `from` the type `to`, in an array of the type `stored`. A column whose type jsonmill
/// lacks can only stay as it is.
pub fn convert(
    array: &ArrayRef,
    from: Option<Type>,
    to: Option<Type>,
    stored: &DataType,
) -> Result<ArrayRef> {
    if from == to && (to.is_none() || array.data_type() == stored) {
        return Ok(array.clone());
    }
    let (Some(from), Some(to)) = (from, to) else {
        return Err(Error::fail("values of its type can't be converted"));
    };
    let values = TypedArray::new(array, from)?;
    let mut maker = ArrayMaker::new(stored, array.len());
    let mut conversion = StoredConversion::new(from, to);
    for row in 0..array.len() {
        match values.get(row) {
            value if from == to => maker.push(value)?,
            // As text it is checked, which what another program has stored needs.
            Value::Json(json) => maker.push(conversion.apply(json.as_str())?)?,
            value => maker.push(conversion.convert(value)?)?,
        }
    }
    maker.finish()
}
