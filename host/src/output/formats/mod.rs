//! The formats that an output can have. A new one needs its own file, and its two lines here.

mod arrow;
mod csv;
mod geojson;
mod json;
mod parquet;
mod sqlite;
mod xlsx;

use super::plan::{Planned, Wanted};
use crate::Result;
use crate::job::file::extension;

pub const FORMATS: &[&Format] = &[
    &csv::CSV,
    &csv::TSV,
    &json::JSONL,
    &json::JSON,
    &geojson::GEOJSON,
    &parquet::PARQUET,
    &arrow::ARROW,
    &arrow::ARROWS,
    &sqlite::SQLITE,
    &xlsx::XLSX,
];

pub struct Format {
    /// What `format` calls it in a job.
    pub name: &'static str,
    /// In lower case, without the dot.
    pub extensions: &'static [&'static str],
    /// The keys of an `[[output]]` that it takes, beside those that all do. With `table`, outputs can share a file.
    pub options: &'static [&'static str],
    /// Checks those, and chooses the columns.
    pub(super) plan: fn(&Wanted) -> Result<Planned>,
}

pub fn format_of(path: &str) -> Option<&'static Format> {
    let (extension, _) = extension(path);
    let found = FORMATS.iter().copied().find(|format| format.extensions.contains(&&*extension));
    if path == "-" { Some(&json::JSONL) } else { found }
}
