//! Our columns from and to the Arrow crates' arrays, for Parquet, Arrow files and Python.

mod export;
mod gather;
mod import;

pub(crate) use export::Layout;
pub use export::{Exporter, Storage};
pub(crate) use gather::{Gatherer, Measured, Parts};
pub(crate) use import::{fields_of, import};

const EXTENSION_NAME: &str = "ARROW:extension:name";
const JSON_EXTENSION: &str = "arrow.json";
/// The Parquet field id that marks twelve bytes as an INT96 timestamp. No writer numbers a field so.
pub(crate) const INT96_FIELD_ID: i32 = i32::MIN + 96;
