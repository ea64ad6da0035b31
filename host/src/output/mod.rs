//! Outputs: rows as files, tables and streams.
//!
//! Any thread [prepares](Output::prepare) a batch as [`Piece`]s, and a [`Writer`] takes these in
//! order. Text whose columns are fixed goes straight to a staged file. All else is spooled, since
//! its columns or their types are known only after the last row.

mod columnar;
mod conflicts;
mod csv;
mod plan;
mod prepare;
mod publish;
mod sink;
mod sqlite;
mod table;
mod template;
mod text;
mod writer;
mod xlsx;

use std::sync::Mutex;

pub use conflicts::check_conflicts;
use jsonmill_sdk::host::{Batch, Projection, Schema};
pub use plan::{Wanted, format_of};
pub use prepare::{Piece, Prepared, bounded_slices};
pub use publish::Publisher;
pub use sink::Sink;
pub use sqlite::Tabulated;
pub use table::{exact_float, plain_integer};
use template::Template;
use text::TextFormat;
pub use writer::Writer;

use crate::job::file::Compression;
use crate::plan::Plan;

/// One port's way out.
pub struct Output {
    /// Its path, and its table if it has one.
    pub label: String,
    pub port: usize,
    /// The columns that are written.
    pub schema: Schema,
    pub min_rows: u64,
    /// Its `[[output]]` in the job.
    number: usize,
    /// The written columns, then those that the path names.
    projection: Projection,
    path: Template,
    compression: Option<Compression>,
    /// Whether rows are seen as the job runs.
    is_live: bool,
    format: Format,
}

enum Format {
    Text(TextFormat),
    /// Its header waits for the last row.
    OpenCsv(csv::Dialect),
    Parquet,
    Arrow,
    Sqlite(sqlite::Target),
    /// With the sheet's name.
    Xlsx(String),
    Tap(Mutex<Box<dyn FnMut(Batch) -> bool + Send>>),
}

impl Output {
    pub fn warnings(&self) -> Vec<String> {
        self.projection.warnings().collect()
    }

    pub fn is_stdout(&self) -> bool {
        self.path.fixed() == Some("-")
    }

    /// Whether a row of it can be an empty line.
    fn is_one_column_csv(&self) -> bool {
        matches!(&self.format, Format::Text(format) if format.is_csv()) && self.schema.fields.len() == 1
    }

    /// The table or sheet, in a file that may hold several.
    fn table(&self) -> Option<&str> {
        match &self.format {
            Format::Sqlite(target) => Some(&target.table),
            Format::Xlsx(sheet) => Some(sheet),
            _ => None,
        }
    }

    /// What an earlier run left where this output would write.
    pub fn existing_files(&self, plan: &Plan) -> Vec<String> {
        const LISTED: usize = 20;
        let found =
            crate::input::resolve(&self.path.to_glob(), plan.settings.job_folder()).unwrap_or_default();
        found.into_iter().filter(|file| file.path.is_some()).take(LISTED).map(|file| file.name).collect()
    }
}
