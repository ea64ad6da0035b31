//! One input row, as a step or a sink sees it.

use jsonmill_abi as abi;

use crate::batch::Array;
use crate::{Column, Document, DocumentColumn, Result, Value};

/// One input row. Only the columns that the plan asked for are there.
pub struct Row<'a> {
    /// In the columns, as is that of the first row that it came with.
    pub(crate) index: usize,
    pub(crate) first: usize,
    pub(crate) origin: abi::Origin,
    pub(crate) position: u64,
    pub(crate) columns: &'a [Array],
    pub(crate) documents: &'a [Result<Document<'a>>],
}

impl<'a> Row<'a> {
    /// The value of a column. JSON is valid and compact: a row with broken JSON never gets here.
    #[inline(always)]
    pub fn get(&self, column: Column) -> Value<'a> {
        self.columns[column.read].get(self.index)
    }

    /// The JSON in a column. The error rejects the row as `invalid_json`, `missing_json` or `limit`.
    #[inline]
    pub fn document(&self, column: DocumentColumn) -> Result<Document<'a>> {
        self.documents[column.number].clone()
    }

    /// Its place among the [`Rows`](crate::Rows) that it came with.
    #[inline]
    pub fn index(&self) -> usize {
        self.index - self.first
    }

    /// How many rows of its input stand before it, whichever clones get them. The main rows of a step that
    /// treats each row alone have no such number, and what they give means nothing.
    #[inline]
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Where the row comes from. Keep it with a row that is held back.
    #[inline]
    pub fn origin(&self) -> Origin {
        Origin(self.origin)
    }
}

/// The source record of a row, by which the host knows its file and line. The default is no record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin(pub(crate) abi::Origin);

impl Origin {
    /// The record's number in its input, from 1. See [`Plan::number_records`](crate::Plan::number_records).
    #[inline]
    pub fn record(self) -> u64 {
        self.0.record
    }

    /// For spilling to disk within one run.
    #[inline]
    pub fn to_bytes(self) -> [u8; 24] {
        let abi::Origin { input, file, record, line } = self.0;
        let words = [u64::from(input) << 32 | u64::from(file), record, line].map(u64::to_le_bytes);
        std::array::from_fn(|at| words[at / 8][at % 8])
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    #[inline]
    pub fn from_bytes(bytes: [u8; 24]) -> Origin {
        let [source, record, line] = std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]));
        Origin(abi::Origin { input: (source >> 32) as u32, file: source as u32, record, line })
    }
}
