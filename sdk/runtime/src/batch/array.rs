//! Reading and rearranging one column.

use jsonmill_abi::{Column, DocumentRef, Shared, Text, Values, Viewed};
use jsonmill_json::{Decimal, text};

use super::Builder;
use crate::document::{read_whole, with_scanner};
use crate::{Error, JsonText, Settings, Type, Value};

#[derive(Clone)]
pub struct Array(pub Column);

/// A text or `json` value as it is stored: perhaps unchecked, perhaps on disk.
#[derive(Clone, Copy)]
pub enum Raw<'a> {
    Null,
    Text(&'a str),
    Document(&'a DocumentRef),
}

#[inline]
fn bit(bits: &[u8], index: usize) -> bool {
    bits[index / 8] >> (index % 8) & 1 != 0
}

pub(super) fn pack(bits: impl ExactSizeIterator<Item = bool>) -> Vec<u8> {
    let mut bytes = vec![0; bits.len().div_ceil(8)];
    bits.enumerate().for_each(|(index, set)| bytes[index / 8] |= u8::from(set) << (index % 8));
    bytes
}

impl Array {
    pub fn nulls(column_type: Type, rows: usize) -> Array {
        Array::from_values(column_type, std::iter::repeat_n(Value::Null, rows))
    }

    pub fn from_values<'a>(column_type: Type, values: impl IntoIterator<Item = Value<'a>>) -> Array {
        let mut builder = Builder::new(column_type);
        values.into_iter().for_each(|value| _ = builder.push(value));
        builder.finish()
    }

    #[inline]
    pub fn column_type(&self) -> Type {
        Type::ALL[self.0.type_tag as usize % Type::ALL.len()]
    }

    pub fn texts(&self) -> &[Text] {
        &self.0.texts
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        !self.0.validity.is_empty() && !bit(&self.0.validity, row)
    }

    #[inline(always)]
    pub fn raw(&self, row: usize) -> Raw<'_> {
        match &self.0.values {
            Values::Views(views) if !self.is_null(row) => match views[row].get() {
                Viewed::Inline(text) => Raw::Text(text),
                Viewed::Span(text, bytes) => Raw::Text(&self.0.texts[text].as_ref()[bytes]),
                Viewed::Document(number) => Raw::Document(&self.0.documents[number]),
            },
            _ => Raw::Null,
        }
    }

    /// A `json` column must be [`checked`](Self::checked) first.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'_> {
        match &self.0.values {
            Values::Views(_) => match (self.raw(row), self.column_type()) {
                (Raw::Text(text), Type::Json) => Value::Json(JsonText::trusted(text)),
                (Raw::Text(text), Type::BigNumber) => Value::BigNumber(text),
                (Raw::Text(text), _) => Value::String(text),
                _ => Value::Null,
            },
            _ if self.is_null(row) => Value::Null,
            Values::Int64(values) if self.column_type() == Type::Integer => Value::Integer(values[row]),
            Values::Int64(values) => Value::Timestamp(values[row]),
            Values::Float64(values) => Value::Number(values[row]),
            Values::Int32(values) => Value::Date(values[row]),
            Values::Bits(bits) => Value::Boolean(bit(bits, row)),
        }
    }

    /// The given rows, in that order. Text is shared, not copied.
    pub fn take(&self, rows: &[u32]) -> Array {
        fn gather<T: Copy + Send + Sync + 'static>(values: &[T], rows: &[u32]) -> Shared<T> {
            rows.iter().map(|&row| values[row as usize]).collect::<Vec<_>>().into()
        }
        let bits = |bits: &[u8]| pack(rows.iter().map(|&row| bit(bits, row as usize)));
        let Column { type_tag, flags, validity, values, texts, documents, .. } = &self.0;
        let values = match values {
            Values::Bits(values) => Values::Bits(bits(values).into()),
            Values::Int32(values) => Values::Int32(gather(values, rows)),
            Values::Int64(values) => Values::Int64(gather(values, rows)),
            Values::Float64(values) => Values::Float64(gather(values, rows)),
            Values::Views(values) => Values::Views(gather(values, rows)),
        };
        let validity = if validity.is_empty() { Vec::new() } else { bits(validity) }.into();
        let type_tag = *type_tag;
        let flags = *flags;
        let texts = texts.clone();
        let documents = documents.clone();
        Array(Column { type_tag, flags, rows: rows.len(), validity, values, texts, documents })
    }

    /// Whether its JSON, if any, is known to be valid and compact.
    pub fn is_checked(&self) -> bool {
        self.column_type() != Type::Json || self.0.flags & Column::CHECKED != 0
    }

    /// The column with all its JSON validated, compact and in memory. Rows that fail become null.
    pub fn checked(self, settings: &Settings, mut failed: impl FnMut(usize, Error)) -> Array {
        if self.is_checked() && self.0.documents.is_empty() {
            return self;
        }
        let mut builder = Builder::new(Type::Json);
        let mut compact = String::new();
        with_scanner(settings.depth, |scanner| {
            for row in 0..self.0.rows {
                let loaded;
                let result = match self.raw(row) {
                    Raw::Null => Ok(("null", true)),
                    Raw::Text(text) if self.is_checked() => Ok((text, true)),
                    Raw::Text(text) => match scanner.validate(text) {
                        Ok(summary) => Ok((text.trim_ascii(), summary.compact)),
                        Err(error) => Err(Error::invalid_json(error, text)),
                    },
                    Raw::Document(handle) => {
                        loaded = read_whole(handle, settings);
                        loaded.as_deref().map(|text| (text, false)).map_err(Error::clone)
                    }
                };
                match result.map_err(|error| failed(row, error)) {
                    Err(()) | Ok(("null", _)) => builder.push(Value::Null),
                    Ok((json, true)) => builder.push_text(json, self.texts()),
                    Ok((json, false)) => {
                        compact.clear();
                        text::write_compact(&mut compact, json);
                        builder.push_text(&compact, &[])
                    }
                };
            }
        });
        builder.finish_with(self.texts())
    }

    /// Checks all that reading the column relies on, in time proportional to its rows.
    pub fn check_shape(&self, wanted: Type, rows: usize) -> Result<(), String> {
        let column = &self.0;
        let sized = match (&column.values, wanted) {
            (Values::Bits(bits), Type::Boolean) => bits.len() >= rows.div_ceil(8),
            (Values::Int32(values), Type::Date) => values.len() == rows,
            (Values::Int64(values), Type::Integer | Type::Timestamp) => values.len() == rows,
            (Values::Float64(values), Type::Number) => values.len() == rows,
            (Values::Views(views), Type::String | Type::BigNumber | Type::Json) => views.len() == rows,
            _ => return Err(format!("is not laid out as {}", wanted.name())),
        };
        let inside = |view: &jsonmill_abi::View| match view.get() {
            Viewed::Inline(_) => true,
            Viewed::Span(text, bytes) => {
                column.texts.get(text).is_some_and(|text| text.as_ref().get(bytes).is_some())
            }
            Viewed::Document(number) => wanted == Type::Json && number < column.documents.len(),
        };
        if column.type_tag != wanted as u32 {
            Err(format!("is not tagged as {}", wanted.name()))
        } else if !sized || column.rows != rows || (1..rows.div_ceil(8)).contains(&column.validity.len()) {
            Err(format!("doesn't have {rows} values"))
        } else if matches!(&column.values, Values::Views(views) if !views.iter().all(inside)) {
            Err("points outside its buffers".to_owned())
        } else {
            Ok(())
        }
    }

    /// Checks every byte, which costs as much as the text is long.
    pub fn check_contents(&self) -> Result<(), String> {
        if self.texts().iter().any(|text| std::str::from_utf8(text.bytes()).is_err()) {
            return Err("holds text that is not UTF-8".to_owned());
        }
        let valid = |json: &str| {
            with_scanner(usize::MAX, |scanner| scanner.validate(json)).is_ok_and(|summary| summary.compact)
        };
        let sound = |value: Value<'_>| match value {
            Value::Json(json) => {
                !self.is_checked() || (valid(json.as_str()) && json.as_str().trim() == json.as_str())
            }
            Value::BigNumber(digits) => valid(digits) && Decimal::parse(digits).is_some(),
            Value::Number(number) => number.is_finite(),
            _ => true,
        };
        match (0..self.0.rows).map(|row| self.get(row)).find(|value| !sound(*value)) {
            Some(value) => Err(format!("holds {value:?}, which is not valid and compact")),
            None => Ok(()),
        }
    }
}
