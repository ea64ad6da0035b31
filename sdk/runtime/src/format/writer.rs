//! The writing half of a format.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{OutputFile, OutputTable};
use crate::{Error, Result, Settings, Value};

/// Writes one file. One thread at a time calls it.
///
/// The host keeps the rows on disk until the commit, so every column and its type are known before the first row.
/// The order is `create`, `row` for each row, and `finish`. Any error fails the job, and no file appears.
pub trait FormatWriter: Sized + Send + 'static {
    /// The format's own keys of an `[[output]]`. The doc comments are its manual.
    type Options: DeserializeOwned + JsonSchema + Send + Sync;

    /// Set this if a file holds several named tables, as a workbook holds sheets. Outputs then take the key `table`,
    /// and those with the same path share a file: each after the first comes by [`next_table`](Self::next_table).
    const HAS_TABLES: bool = false;
    /// The most characters in a table's name, if the format allows only few. `tabulate` shortens its names to that.
    const LONGEST_TABLE_NAME: Option<usize> = None;

    /// Refuses options, or a table that can't be written, while the job is checked. The table has no rows yet, and
    /// lacks the columns that the data decides.
    fn check(options: &Self::Options, table: &OutputTable) -> Result<()> {
        let _ = (options, table);
        Ok(())
    }

    /// Refuses a table that is too large. It is called as the table grows, so that the job fails early.
    fn check_size(rows: u64, columns: usize) -> Result<()> {
        let _ = (rows, columns);
        Ok(())
    }

    /// Begins the file, with its first table.
    fn create(
        options: &Self::Options,
        table: &OutputTable,
        file: OutputFile,
        settings: &Settings,
    ) -> Result<Self>;

    /// Takes a row of the current table, with a value for each of its columns.
    ///
    /// It is too late to reject the row: an error from [`Error::reject`] fails the job too. Say which row it is.
    fn row(&mut self, values: &[Value]) -> Result<()>;

    /// Begins a further table, under [`HAS_TABLES`](Self::HAS_TABLES).
    fn next_table(&mut self, table: &OutputTable) -> Result<()> {
        Err(Error::fail(format!("the file has no room for a second table, `{}`", table.name)))
    }

    /// Writes what is left. The [`OutputFile`] needs no flush, but a buffer around it does.
    fn finish(self) -> Result<()>;
}

/// The writer of a format that is only read.
pub enum NoWriter {}

impl FormatWriter for NoWriter {
    type Options = ();

    fn create(_: &(), _: &OutputTable, _: OutputFile, _: &Settings) -> Result<NoWriter> {
        Err(Error::fail("this format can't be written"))
    }

    fn row(&mut self, _: &[Value]) -> Result<()> {
        match *self {}
    }

    fn finish(self) -> Result<()> {
        match self {}
    }
}
