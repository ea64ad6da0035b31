//! What a file format does for an `[[output]]`. The formats themselves are in `formats/`.

use std::sync::Arc;

use serde_json::Value as Json;

use super::planned::Planned;
use super::wanted::Wanted;
use crate::Result;
use crate::job::formats::{Format, FormatList};
use crate::job::{Location, file};

/// Writes the files of one format.
pub trait OutputFormat: Send + Sync {
    /// Reads the format's own `options`, and chooses the columns. It must leave the destination alone.
    fn plan(&self, options: Json, wanted: &Wanted) -> Result<Planned>;

    /// Whether a file holds several named tables, so that outputs can share it.
    fn holds_tables(&self) -> bool {
        false
    }

    /// Whether a file is a database, so that the output takes the keys of [`LoadOptions`](crate::job::load_options::LoadOptions).
    fn is_database(&self) -> bool {
        false
    }

    /// The most characters in a table's name, if the format allows only few. Inference keeps to it.
    fn longest_table_name(&self) -> Option<usize> {
        None
    }
}

pub type OutputFormats = FormatList<dyn OutputFormat>;

impl OutputFormats {
    /// The format that the output names, or else that of its path's extension.
    pub fn of_output(
        &self,
        output: &file::Output,
        place: &Location,
    ) -> Result<Arc<Format<dyn OutputFormat>>> {
        if let Some(name) = &output.format {
            return self.named(name, place);
        }
        if output.path == "-" {
            return self.named("jsonl", place);
        }
        self.by_extension(&output.path).ok_or_else(|| {
            let mut names: Vec<&str> = self.iter().map(|format| format.name.as_str()).collect();
            let last = names.pop().unwrap_or_default();
            let others = names.join(", ");
            place
                .at("path")
                .error(format!("the extension names no format; set `format` to {others} or {last}"))
        })
    }
}
