//! Many input rows at once, for a step that gains from that.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use jsonmill_abi::{self as abi, Values};

use crate::batch::{Array, Raw};
use crate::export::Opener;
use crate::{Column, Document, DocumentColumn, Origin, Output, Result, Row, Settings, Value};

/// Input rows that follow each other, for a step that works on many at once. None holds a broken value.
pub struct Rows<'a> {
    pub(crate) columns: &'a [Array],
    pub(crate) origins: &'a [abi::Origin],
    /// Which of the batch's rows these are.
    pub(crate) range: Range<usize>,
    /// Of the batch's first row.
    pub(crate) position: u64,
    pub(crate) openers: &'a RefCell<Vec<Opener>>,
    pub(crate) settings: &'a Arc<Settings>,
}

/// One column of some [`Rows`].
#[derive(Clone, Copy)]
pub struct ColumnValues<'a> {
    array: &'a Array,
    first: usize,
    count: usize,
}

impl<'a> Rows<'a> {
    /// How many there are: at least one.
    #[inline]
    pub fn count(&self) -> usize {
        self.range.len()
    }

    /// The values of a column.
    #[inline]
    pub fn values(&self, column: Column) -> ColumnValues<'a> {
        ColumnValues { array: &self.columns[column.read], first: self.range.start, count: self.count() }
    }

    /// The text of a document, unless it is null or too large for memory. If it is strict JSON, the
    /// [`span`](jsonmill_json::Node::span) of each of its nodes lies in this, which outlives the row.
    #[inline]
    pub fn source(&self, column: DocumentColumn, index: usize) -> Option<&'a str> {
        if let Raw::Text(text) = self.columns[column.read].raw(self.range.start + index) {
            Some(text)
        } else {
            None
        }
    }

    /// The same rows, in parts of about equal size and at most `most_rows`.
    pub fn parts(&self, most_rows: usize) -> impl Iterator<Item = Rows<'a>> {
        let size = self.count().div_ceil(self.count().div_ceil(most_rows.max(1)));
        self.range
            .clone()
            .step_by(size)
            .map(move |start| Rows { range: start..self.range.end.min(start + size), ..*self })
    }

    /// [`Row::position`] of the row at this index.
    #[inline]
    pub fn position(&self, index: usize) -> u64 {
        self.position + (self.range.start + index) as u64
    }

    /// [`Row::origin`] of the row at this index.
    #[inline]
    pub fn origin(&self, index: usize) -> Origin {
        Origin(self.origins[self.range.start + index])
    }

    /// Makes each in turn the row at hand, and gives it to `take`, whose errors count as those of
    /// [`Step::row`](crate::Step::row). So a [transient](crate::Error::transient) one says that the rows before
    /// are done, and they don't come again. Calls must not be nested.
    #[inline(always)]
    pub fn for_each(
        &self,
        out: &mut Output,
        mut take: impl FnMut(&Row, &mut Output) -> Result<()>,
    ) -> Result<()> {
        let before = out.begin_pass();
        let taken = self.show(
            #[inline(always)]
            |row| {
                out.move_to(row.index, row.origin);
                if let Err(error) = take(row, out) {
                    out.fail_row(error)?;
                }
                out.end_row()
            },
        );
        out.end_pass(self.range.end, before);
        taken
    }

    #[inline(always)]
    pub(crate) fn show(&self, mut look: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let Rows { columns, settings, .. } = *self;
        let openers = &mut self.openers.borrow_mut()[..];
        let first = self.range.start;
        for (index, &origin) in self.range.clone().zip(&self.origins[self.range.clone()]) {
            // Nearly every step has one document or none, and those need no allocation.
            let only;
            let several;
            let documents: &[Result<Document<'_>>] = match &mut *openers {
                [] => &[],
                [opener] => {
                    only = [opener.open(columns, index, settings)];
                    &only
                }
                all => {
                    several =
                        Vec::from_iter(all.iter_mut().map(|opener| opener.open(columns, index, settings)));
                    &several
                }
            };
            look(&Row { index, first, origin, position: self.position + index as u64, columns, documents })?;
        }
        Ok(())
    }
}

impl<'a> ColumnValues<'a> {
    /// The value in the row at this index.
    #[inline(always)]
    pub fn get(self, index: usize) -> Value<'a> {
        self.array.get(self.first + index)
    }

    /// [`Value::pack`] of the value at this index, but quicker.
    #[inline(always)]
    pub fn pack(self, index: usize, out: &mut Vec<u8>) {
        let column = &self.array.0;
        let row = self.first + index;
        if self.array.is_null(row) {
            Value::Null.pack(out);
        } else if let Values::Int64(words) = &column.values {
            out.push(column.type_tag as u8);
            out.extend_from_slice(&words[row].to_le_bytes());
        } else if let Values::Views(views) = &column.values
            && let Some(padded) = views[row].padded_text()
        {
            let length = views[row].text_bytes();
            out.push(column.type_tag as u8);
            out.extend_from_slice(&(length as u32).to_le_bytes());
            out.extend_from_slice(padded);
            out.truncate(out.len() - padded.len() + length);
        } else {
            self.get(index).pack(out);
        }
    }

    /// All values, in order.
    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Value<'a>> {
        (0..self.count).map(move |index| self.get(index))
    }

    /// All values at once, if the column is of integers and is known to have no null.
    #[inline]
    pub fn integers(self) -> Option<&'a [i64]> {
        let is_plain = self.array.column_type() == crate::Type::Integer && self.array.0.validity.is_empty();
        match &self.array.0.values {
            Values::Int64(integers) if is_plain => Some(&integers[self.first..][..self.count]),
            _ => None,
        }
    }
}

#[test]
fn a_column_packs_as_its_values_do() {
    use crate::{JsonText, Type};
    let texts = ["", "é", "twelve bytes", "thirteen bytes"].map(Value::String);
    let others =
        [Value::Integer(-7), Value::Timestamp(7), Value::Date(7), Value::Json(JsonText::trusted("[7]"))];
    for value in texts.into_iter().chain(others).chain([Value::BigNumber("7.0"), Value::Boolean(true)]) {
        let values = [Value::Null, value, Value::Null];
        let array = Array::from_values(value.column_type().unwrap_or(Type::Json), values);
        let column = ColumnValues { array: &array, first: 1, count: 2 };
        let mut packed = vec![];
        let mut wanted = vec![];
        (0..2).for_each(|index| column.pack(index, &mut packed));
        values[1..].iter().for_each(|value| value.pack(&mut wanted));
        assert_eq!(packed, wanted, "{value:?}");
    }
}
