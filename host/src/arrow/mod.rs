//! Our columns from and to the Arrow crates' arrays, for Parquet, Arrow files and Python.

mod export;
mod import;

pub use export::{Exporter, Storage};
pub(crate) use import::{fields_of, import};

const EXTENSION_NAME: &str = "ARROW:extension:name";
const JSON_EXTENSION: &str = "arrow.json";
