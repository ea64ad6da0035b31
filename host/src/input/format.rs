//! The formats that an input can have. A new one needs its own file, and a line in [`FORMATS`].

use std::sync::Arc;

pub use super::columns::apply_types;
pub use crate::formats::columnar::ArrowBatches;
pub use crate::formats::csv::read::Columns as CsvColumns;
use encoding_rs::Encoding;
use jsonmill_sdk::Settings;
use jsonmill_sdk::batch::Schema;

use super::findings::Findings;
use super::supply::RowSupply;
use super::text::Window;
use crate::formats::csv::read as csv;
use crate::formats::json::read as json;
use crate::formats::{columnar, text};
use crate::job::{Location, file};
use crate::repair::Repairs;
use crate::store::Listed;
use crate::{Control, Error, Result};

pub const FORMATS: &[&Format] = &[
    &json::JSON,
    &json::JSONL,
    &json::JSON5,
    &json::JSON_SEQ,
    &csv::CSV,
    &csv::TSV,
    &columnar::PARQUET,
    &columnar::ARROW,
    &text::TEXT,
];

pub const JSON_FAMILY: &str = "json";

pub struct Format {
    pub name: &'static str,
    /// In lower case.
    pub extensions: &'static [&'static str],
    /// The formats of one family can be mixed in an input, and share their `plan`.
    pub family: &'static str,
    /// The keys of an `[[input]]` that it takes, beside those that all do.
    pub options: &'static [&'static str],
    /// Checks the options, and finds the columns. It may read the start of each file.
    pub plan: fn(&Wanted) -> Result<Planned>,
}

pub fn format_of(name: &str) -> &'static Format {
    let (extension, _) = file::extension(name);
    let found = FORMATS.iter().copied().find(|format| format.extensions.contains(&&*extension));
    found.unwrap_or(if name == "-" { &json::JSONL } else { &json::JSON })
}

fn has_known_extension(name: &str) -> bool {
    let (extension, _) = file::extension(name);
    FORMATS.iter().any(|format| format.extensions.contains(&&*extension))
}

/// With `members`, a pipe or a file of no known format is taken for an archive.
pub fn is_archive(name: &str, options: &file::Input) -> bool {
    crate::store::archive::is_archive(name) || options.members.is_some() && !has_known_extension(name)
}

/// The format that the job asks for, if it does.
pub fn named(options: &file::Input, place: &Location) -> Result<Option<&'static Format>> {
    options.format.as_ref().map(|name| place.format(name, FORMATS, |format| format.name)).transpose()
}

pub fn is_csv(format: &Format) -> bool {
    format.family == csv::CSV.family
}

/// Whether planning the input has to wait for standard input to name its columns.
pub fn reads_header_from_stdin(options: &file::Input, place: &Location) -> Result<bool> {
    let is_stdin = options.path.iter().flat_map(file::OneOrMore::as_slice).any(|path| path == "-");
    let has_header = named(options, place)?.is_some_and(|format| !format.options.contains(&"column"));
    Ok(is_stdin && (has_header || options.members.is_some()))
}

pub struct Wanted<'a> {
    pub files: &'a Files,
    pub options: &'a file::Input,
    pub place: &'a Location<'a>,
    pub settings: &'a Settings,
    pub control: &'a Arc<Control>,
}

pub struct Planned {
    pub schema: Schema,
    pub source: Box<dyn RowSupply>,
    /// What the user may not expect of how the files are read.
    pub notes: Vec<String>,
}

impl Planned {
    pub fn new(schema: Schema, source: impl RowSupply + 'static) -> Planned {
        Planned { schema, source: Box::new(source), notes: Vec::new() }
    }
}

/// The files of one input.
#[derive(Clone)]
pub struct Files {
    pub entries: Vec<Listed>,
    /// Why a path has given none.
    pub missing: Option<Error>,
    pub named: Option<&'static Format>,
    pub encoding: Option<&'static Encoding>,
    /// If they are wanted.
    pub repairs: Option<Arc<Repairs>>,
    pub findings: Arc<Findings>,
}

impl Files {
    pub fn name(&self, file: usize) -> &str {
        &self.entries[file].address.name
    }

    pub fn format(&self, file: usize) -> &'static Format {
        self.named.unwrap_or_else(|| format_of(self.name(file)))
    }

    /// Where the files name the columns, nothing more can be checked without them.
    pub fn require_all(&self) -> Result<()> {
        self.missing.clone().map_or(Ok(()), Err)
    }

    /// The file's bytes, decompressed and decoded.
    pub fn open(&self, file: usize, control: &Arc<Control>) -> Result<Window> {
        Window::open(&self.entries[file].address, self.encoding, None, control)
    }
}
