//! Values as bytes, for steps that hold rows back.

use super::{JsonText, Type, Value};

const NULL: u8 = 0xFF;

impl<'a> Value<'a> {
    /// Appends the value as bytes that outlive its row. They are for this run only, not for storage.
    #[inline(always)]
    pub fn pack(self, out: &mut Vec<u8>) {
        let tag = self.column_type().map_or(NULL, |column_type| column_type as u8);
        let word = match self {
            Value::Null => return out.push(tag),
            Value::String(text) | Value::BigNumber(text) | Value::Json(JsonText(text)) => {
                out.push(tag);
                out.extend_from_slice(&(text.len() as u32).to_le_bytes());
                return out.extend_from_slice(text.as_bytes());
            }
            Value::Integer(word) | Value::Timestamp(word) => word,
            Value::Number(number) => number.to_bits() as i64,
            Value::Boolean(value) => value.into(),
            Value::Date(days) => days.into(),
        };
        out.push(tag);
        out.extend_from_slice(&word.to_le_bytes());
    }

    /// Takes the next value that [`pack`](Self::pack) wrote off the front of `bytes`.
    #[inline(always)]
    pub fn unpack(bytes: &mut &'a [u8]) -> Option<Value<'a>> {
        let Some(&column_type) = Type::ALL.get(usize::from(*bytes.split_off_first()?)) else {
            return Some(Value::Null);
        };
        let mut word = || Some(i64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?));
        Some(match column_type {
            Type::Integer => Value::Integer(word()?),
            Type::Timestamp => Value::Timestamp(word()?),
            Type::Number => Value::Number(f64::from_bits(word()? as u64)),
            Type::Boolean => Value::Boolean(word()? != 0),
            Type::Date => Value::Date(word()? as i32),
            Type::String | Type::BigNumber | Type::Json => {
                let length = u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?);
                let text = simdutf8::basic::from_utf8(bytes.split_off(..length as usize)?).ok()?;
                match column_type {
                    Type::String => Value::String(text),
                    Type::BigNumber => Value::BigNumber(text),
                    _ => Value::Json(JsonText(text)),
                }
            }
        })
    }

    /// All values that were packed into `bytes`.
    #[inline]
    pub fn unpack_all(mut bytes: &'a [u8]) -> impl Iterator<Item = Value<'a>> {
        std::iter::from_fn(move || Value::unpack(&mut bytes))
    }
}
