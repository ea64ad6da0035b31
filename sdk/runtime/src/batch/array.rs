//! Reading and rearranging one column.

use jsonmill_abi::{Column, DocumentRef, Shared, Text, Values, Viewed};

use crate::{JsonText, Type, Value};

/// One column of a batch, in the boundary's layout.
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
    #[inline]
    pub fn column_type(&self) -> Type {
        // A tag out of range must not panic here, since `check_shape` is what reports it.
        Type::ALL[self.0.type_tag as usize % Type::ALL.len()]
    }

    #[inline]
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
        Array(Column {
            type_tag: *type_tag,
            flags: *flags,
            rows: rows.len(),
            validity,
            values,
            texts: texts.clone(),
            documents: documents.clone(),
        })
    }

    /// Whether its JSON, if any, is known to be valid and compact.
    pub fn is_checked(&self) -> bool {
        self.column_type() != Type::Json || self.0.flags & Column::CHECKED != 0
    }
}
