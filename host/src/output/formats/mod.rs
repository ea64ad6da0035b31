//! The formats that an output can have. A new one needs its own file, and its two lines here.

mod sqlite;
mod xlsx;

use super::plan::{Planned, Wanted};
use crate::Result;
use crate::formats::arrow::write as arrow;
use crate::formats::csv::write as csv;
use crate::formats::json::{geojson, write as json};
use crate::formats::parquet::write as parquet;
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
    pub plan: fn(&Wanted) -> Result<Planned>,
}

pub fn format_of(path: &str) -> Option<&'static Format> {
    let (extension, _) = extension(path);
    let found = FORMATS.iter().copied().find(|format| format.extensions.contains(&&*extension));
    if path == "-" { Some(&json::JSONL) } else { found }
}
