//! The reading half of a format.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{FileLayout, FileRecords, InputFile};
use crate::Result;

/// Reads one file. One thread at a time calls it.
///
/// A record that is bad in itself is [rejected](FileRecords::reject), and reading goes on. Where the file is cut
/// or damaged so that records may be missing, return an error: the job then fails, and commits nothing of it. A file
/// that ends early must never pass for a whole one. The host puts the file's name before each message.
pub trait FormatReader: Sized + Send + 'static {
    /// The format's own keys of an `[[input]]`. The doc comments are its manual.
    ///
    /// The host keeps `column` for a format of documents, and `types` for one with columns. A format that declares
    /// `repair` sets [`Settings::repairs`](crate::Settings::repairs) by it, as JSON does.
    type Options: DeserializeOwned + JsonSchema + Send + Sync;

    /// Set this if the records are rows, whose columns [`open`](Self::open) declares. Otherwise each is a JSON
    /// document.
    ///
    /// The host then opens each file while it checks the job, and may open it again to read it. It matches the
    /// columns of several files by name, and applies the input's `types`.
    const HAS_COLUMNS: bool = false;
    /// Set this to use [`Seek`](std::io::Seek) on the file. The host first copies a stream to a temporary file.
    const SEEKS: bool = false;
    /// Set this if the format can't tell a list of one item from the item. `tabulate` and `infer` then act as with
    /// `--one-or-many`.
    const ONE_OR_MANY: bool = false;
    /// What the numbers of [`FileRecords::at`] count, such as `line`, `row` or `block`.
    const UNIT: &'static str = "line";

    /// Checks the options while the job is checked, before any file is opened.
    fn check(options: &Self::Options) -> Result<()> {
        let _ = options;
        Ok(())
    }

    /// Begins a file, which may be empty.
    fn open(options: &Self::Options, file: InputFile, layout: &mut FileLayout) -> Result<Self>;

    /// Adds the next records, until `out` is full at the latest, and says whether more may follow.
    fn read(&mut self, out: &mut FileRecords) -> Result<bool>;
}

/// The reader of a format that is only written.
pub enum NoReader {}

impl FormatReader for NoReader {
    type Options = ();

    fn open(_: &(), _: InputFile, _: &mut FileLayout) -> Result<NoReader> {
        Err(crate::Error::fail("this format can't be read"))
    }

    fn read(&mut self, _: &mut FileRecords) -> Result<bool> {
        match *self {}
    }
}
