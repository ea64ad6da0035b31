//! Our columns from and to the Arrow crates' arrays, for Parquet, Arrow files and Python.

mod export;
mod gather;
mod import;
mod measured;
mod read;

pub(crate) use export::Layout;
pub use export::{Exporter, Storage};
pub(crate) use gather::{Gatherer, Parts};
pub(crate) use import::{Importer, fields_of};
pub(crate) use measured::Measured;
// For plugins in Python.
#[cfg(unix)]
pub(crate) use read::Cells;

const EXTENSION_NAME: &str = "ARROW:extension:name";
const JSON_EXTENSION: &str = "arrow.json";
/// The Parquet field id that marks twelve bytes as an INT96 timestamp. No writer numbers a field so.
pub(crate) const INT96_FIELD_ID: i32 = i32::MIN + 96;
/// Likewise for an INTERVAL, whose months the parquet crate would leave out.
pub(crate) const INTERVAL_FIELD_ID: i32 = i32::MIN + 12;
