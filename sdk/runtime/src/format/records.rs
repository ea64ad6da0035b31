//! What a reader gives its records to.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::connector::Records;
use crate::{Error, Result, Value};

/// Work that a reader has handed off. It is called as [`FormatReader::read`](super::FormatReader::read) is.
pub(crate) type Block = Box<dyn FnMut(&mut FileRecords) -> Result<bool> + Send>;

/// Takes the records of one file.
pub struct FileRecords {
    pub(crate) records: Records,
    pub(crate) block: Option<Block>,
    /// The last number that [`at`](Self::at) was given.
    place: Option<u64>,
    pub(crate) no_match: Option<String>,
    pub(crate) lacking: BTreeMap<String, String>,
}

impl FileRecords {
    pub(crate) fn new(records: Records) -> FileRecords {
        FileRecords { records, block: None, place: None, no_match: None, lacking: BTreeMap::new() }
    }

    /// Whether `read` should return.
    pub fn is_full(&self) -> bool {
        self.block.is_some() || self.records.is_full()
    }

    /// Says where the next records start, counted from 1 in the reader's [`UNIT`](super::FormatReader::UNIT). It
    /// holds until the next call, and goes into messages about them, the rejects file and `line_column`.
    pub fn at(&mut self, number: u64) {
        self.place = Some(number);
    }

    /// Adds a document, as JSON text. The host validates it, and rejects it if it passes one of the job's limits.
    pub fn document(&mut self, json: &str) -> Result<()> {
        self.row(&[Value::String(json)])
    }

    /// Adds a row, with a value for each column of the [`FileLayout`](super::FileLayout). Values are converted to their columns' types,
    /// so any becomes a string, and one that doesn't convert rejects the row.
    pub fn row(&mut self, values: &[Value]) -> Result<()> {
        self.begin_record()?;
        self.records.row(values)
    }

    /// Adds a record that gives no row, with what could be read of it: some text of a document, or the values of a
    /// row. An error that isn't from [`Error::reject`] is given back.
    pub fn reject(&mut self, error: Error, values: &[Value]) -> Result<()> {
        self.begin_record()?;
        self.records.reject(error, values)
    }

    /// Adds a warning, which the user sees once, after the file's name.
    pub fn warn(&mut self, message: impl Display) {
        self.records.warn(message);
    }

    /// Says that the options have matched nothing in this file. That is a warning, but it fails the job if no file of
    /// the input gives a record in this run.
    pub fn no_match(&mut self, message: impl Display) {
        self.no_match = Some(message.to_string());
    }

    /// Says that this file lacks a name that the options list, and that other files may well have. The user gets the
    /// warning only if all files that give records lack that name. It has no effect in a block.
    pub fn lacks(&mut self, name: &str, warning: impl Display) {
        self.lacking.insert(name.to_owned(), warning.to_string());
    }

    /// Leaves the next records to `block`, which any thread runs while the reader goes on. This is how a format of
    /// independent blocks uses all cores: `read` only cuts out the bytes of a block, or of several small ones.
    ///
    /// `block` is called as `read` is, until it gives `false`. Its records keep their place in the file's order. `read`
    /// must return after this call, and a block can't hand off another.
    pub fn hand_off(&mut self, block: impl FnMut(&mut FileRecords) -> Result<bool> + Send + 'static) {
        self.block = Some(Box::new(block));
    }

    fn begin_record(&mut self) -> Result<()> {
        if self.block.is_some() {
            return Err(Error::fail("a reader must return from `read` after `hand_off`"));
        }
        if let Some(number) = self.place {
            self.records.at("", number);
        }
        Ok(())
    }
}
