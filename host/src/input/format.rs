//! What a file format does for an `[[input]]`. The formats themselves are in `formats/`.

use std::sync::Arc;

use jsonmill_runtime::batch::Schema;
use jsonmill_sdk::{Conversion, Field, Settings, Value};
use serde_json::Value as Json;

use super::columns::{ColumnTypes, apply_types};
use super::files::InputFiles;
use super::supply::{OnePart, RowSupply};
use crate::job::extension::extension;
use crate::job::formats::{Format, FormatList};
use crate::job::{Location, file};
use crate::optional_plugins::OptionalPlugin;
use crate::store::archive;
use crate::{Control, Result};

/// Reads the files of one format.
pub trait InputFormat: Send + Sync {
    fn record_kind(&self) -> RecordKind;

    /// Formats of one family can be mixed in an input. The first file's format then plans for all.
    fn family(&self) -> &str;

    /// Reads the format's own `options`, and finds the columns. It may read the start of each file, but no row.
    fn plan(&self, options: Json, request: &InputRequest) -> Result<PlannedInput>;

    /// Under [`has_text_cells`](Self::has_text_cells): how its `options` read one. A replay needs that for the cells which
    /// it has kept.
    fn text_cells(&self, options: Json, place: &Location) -> Result<Option<Box<dyn TextCells>>> {
        let _ = (options, place);
        Ok(None)
    }

    /// Whether all cells are text, so that a command has to find their types.
    fn has_text_cells(&self) -> bool {
        false
    }

    /// What the `line` of a record's origin counts.
    fn unit(&self) -> &str {
        "line"
    }

    /// Whether the format can't tell a list of one item from the item, so that inference must take either.
    fn implies_one_or_many(&self) -> bool {
        false
    }
}

/// What a format makes of each record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordKind {
    /// One column, of JSON.
    Document,
    /// One column, of text.
    Line,
    /// The columns that the files name.
    Row,
}

/// Reads a cell that is no longer in its file.
pub trait TextCells: Send + Sync {
    /// Without a conversion, the cell is text or null.
    fn read<'a>(
        &self,
        text: &'a str,
        conversion: Option<&Conversion>,
        scratch: &'a mut String,
    ) -> jsonmill_sdk::Result<Value<'a>>;
}

/// What a format plans from.
pub struct InputRequest<'a> {
    pub files: &'a InputFiles,
    /// For each file, the name of its format. All are of one family.
    pub file_formats: &'a [String],
    pub place: &'a Location<'a>,
    pub settings: &'a Settings,
    pub control: &'a Arc<Control>,
    /// Each row will become a JSON object.
    pub as_json: bool,
}

pub struct PlannedInput {
    pub schema: Schema,
    pub supply: Box<dyn RowSupply>,
    /// What the user may not expect of how the files are read.
    pub notes: Vec<String>,
}

impl PlannedInput {
    pub fn new(schema: Schema, supply: impl RowSupply + 'static) -> PlannedInput {
        PlannedInput { schema, supply: Box::new(supply), notes: Vec::new() }
    }

    /// For an input that has no file to name its columns. The job may then use any name.
    pub fn without_files(types: &ColumnTypes, place: &Location, settings: &Settings) -> Result<PlannedInput> {
        let fields = types.keys().map(|name| Field::new(name, None)).collect();
        let mut schema = Schema { fields, open: true };
        apply_types(&mut schema, types, place, settings)?;
        Ok(PlannedInput::new(schema, OnePart::default()))
    }
}

pub type InputFormats = FormatList<dyn InputFormat>;

impl InputFormats {
    /// The format of one of an input's files: the one that the input names, or else by the file's extension.
    pub fn of_file(
        &self,
        name: &str,
        input: &file::Input,
        place: &Location,
    ) -> Result<Arc<Format<dyn InputFormat>>> {
        if let Some(named) = &input.format {
            return self.named(named, place);
        }
        if let Some(format) = self.by_extension(name) {
            return Ok(format);
        }
        // Read as JSON, such a file would only be rejected as broken.
        if let Some(plugin) = OptionalPlugin::format_named(&extension(name)) {
            return Err(place.at("path").error(plugin.how_to_install()));
        }
        self.named(if name == "-" { "jsonl" } else { "json" }, place)
    }

    /// With `members`, a pipe or a file of no known format is taken for an archive.
    pub fn is_archive(&self, name: &str, input: &file::Input) -> bool {
        archive::is_archive(name) || (input.members.is_some() && self.by_extension(name).is_none())
    }

    /// Whether planning the input has to wait for standard input to name its columns.
    pub fn reads_header_from_stdin(&self, input: &file::Input, place: &Location) -> Result<bool> {
        if !input.paths().iter().any(|path| path == "-") {
            return Ok(false);
        }
        let has_header = self.of_file("-", input, place)?.record_kind() == RecordKind::Row;
        Ok(has_header || input.members.is_some())
    }
}
