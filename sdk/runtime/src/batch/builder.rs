//! Writing one column.

use std::mem::take;

use jsonmill_abi::{Column, DocumentRef, Text, Values, View};

use super::array::{Array, Raw, pack};
use crate::{Type, Value};

/// Growing from nothing would take several more allocations for each batch.
const FIRST_COPIED_BYTES: usize = 2 << 10;
/// What a large document counts as having copied. Each may keep a file open, so only few may wait in a batch.
const DOCUMENT_BYTES: usize = 1 << 20;

/// Builds an [`Array`]. Each `push` gives the number of text bytes that it had to copy.
pub struct Builder {
    column_type: Type,
    /// The values of a type of fixed width, as bits.
    words: Vec<i64>,
    views: Vec<View>,
    nulls: Vec<u32>,
    /// Text 0 of the column; borrowed sources follow it.
    copied: String,
    documents: Vec<DocumentRef>,
    unchecked: bool,
}

impl Builder {
    pub fn new(column_type: Type) -> Builder {
        Builder {
            column_type,
            words: Vec::new(),
            views: Vec::new(),
            nulls: Vec::new(),
            copied: String::new(),
            documents: Vec::new(),
            unchecked: false,
        }
    }

    /// Says that the JSON being pushed has not been validated.
    pub fn unchecked(self) -> Builder {
        Builder { unchecked: true, ..self }
    }

    pub fn reserve(&mut self, rows: usize) {
        if self.holds_text() { self.views.reserve(rows) } else { self.words.reserve(rows) }
    }

    #[inline]
    fn holds_text(&self) -> bool {
        matches!(self.column_type, Type::String | Type::BigNumber | Type::Json)
    }

    #[inline]
    fn rows(&self) -> usize {
        self.words.len() + self.views.len()
    }

    /// The value must be null or of the column's type.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) -> usize {
        self.push_from(value, &[])
    }

    /// Text that is a slice of one of `sources` is not copied. Pass them to `finish_with` too.
    #[inline(always)]
    pub fn push_from(&mut self, value: Value<'_>, sources: &[Text]) -> usize {
        let word = match value {
            Value::String(text) | Value::BigNumber(text) => return self.push_text(text, sources),
            Value::Json(json) => return self.push_text(json.as_str(), sources),
            Value::Integer(word) | Value::Timestamp(word) => word,
            Value::Number(number) => number.to_bits() as i64,
            Value::Boolean(value) => value.into(),
            Value::Date(days) => days.into(),
            Value::Null => {
                self.nulls.push(self.rows() as u32);
                if self.holds_text() {
                    return self.push_text("", &[]);
                }
                0
            }
        };
        self.words.push(word);
        0
    }

    /// For an `integer` column, or 0 and 1 for a `boolean` one.
    #[inline(always)]
    pub fn push_word(&mut self, word: i64) {
        self.words.push(word);
    }

    #[inline(always)]
    pub fn push_text(&mut self, text: &str, sources: &[Text]) -> usize {
        if let Some(source) = sources.first()
            && let Some(view) = View::within(text, source.as_ref(), 1)
        {
            self.views.push(view);
            return 0;
        }
        if text.len() > View::INLINE {
            return self.push_other_text(text, sources);
        }
        self.views.push(View::new(text, 0, 0));
        0
    }

    /// Text that is not short.
    fn push_other_text(&mut self, text: &str, sources: &[Text]) -> usize {
        for (source, number) in sources.iter().zip(1..) {
            let offset = text.as_ptr().addr().wrapping_sub(source.as_ref().as_ptr().addr());
            if offset < source.as_ref().len() {
                self.views.push(View::new(text, number, offset as u32));
                return 0;
            }
        }
        self.views.push(View::new(text, 0, self.copied.len() as u32));
        if self.copied.is_empty() {
            self.copied.reserve(FIRST_COPIED_BYTES);
        }
        self.copied.push_str(text);
        text.len()
    }

    pub fn push_document(&mut self, document: DocumentRef) -> usize {
        self.views.push(View::document(self.documents.len() as u32));
        self.documents.push(document);
        DOCUMENT_BYTES
    }

    /// Copies one row of another column of the same type, as it is.
    #[inline]
    pub fn push_row(&mut self, from: &Array, row: usize) -> usize {
        self.unchecked |= !from.is_checked();
        match from.raw(row) {
            Raw::Document(document) => self.push_document(document.clone()),
            _ => self.push(from.get(row)),
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        self.words.truncate(rows);
        self.views.truncate(rows);
        self.nulls.truncate(self.nulls.partition_point(|&row| (row as usize) < rows));
    }

    pub fn finish(&mut self) -> Array {
        self.finish_with(&[])
    }

    /// Leaves the builder empty.
    pub fn finish_with(&mut self, sources: &[Text]) -> Array {
        let rows = self.rows();
        let mut validity = vec![0xFF; if self.nulls.is_empty() { 0 } else { rows.div_ceil(8) }];
        for row in self.nulls.drain(..) {
            validity[row as usize / 8] &= !(1 << (row % 8));
        }
        let words = take(&mut self.words);
        let mut texts = Vec::new();
        let values = match self.column_type {
            Type::Integer | Type::Timestamp => Values::Int64(words.into()),
            Type::Number => Values::Float64(
                Vec::from_iter(words.into_iter().map(|bits| f64::from_bits(bits as u64))).into(),
            ),
            Type::Date => Values::Int32(Vec::from_iter(words.into_iter().map(|days| days as i32)).into()),
            Type::Boolean => Values::Bits(pack(words.into_iter().map(|word| word != 0)).into()),
            Type::String | Type::BigNumber | Type::Json => {
                texts.extend([Text::new(take(&mut self.copied))].into_iter().chain(sources.iter().cloned()));
                Values::Views(take(&mut self.views).into())
            }
        };
        Array(Column {
            type_tag: self.column_type as u32,
            flags: if self.unchecked { 0 } else { Column::CHECKED },
            rows,
            validity: validity.into(),
            values,
            texts: texts.into(),
            documents: take(&mut self.documents).into(),
        })
    }
}

impl Array {
    pub fn nulls(column_type: Type, rows: usize) -> Array {
        Array::from_values(column_type, std::iter::repeat_n(Value::Null, rows))
    }

    pub fn from_values<'a>(column_type: Type, values: impl IntoIterator<Item = Value<'a>>) -> Array {
        let mut builder = Builder::new(column_type);
        for value in values {
            builder.push(value);
        }
        builder.finish()
    }
}
