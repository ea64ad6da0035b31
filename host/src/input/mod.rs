//! Inputs: files, pipes and callers' rows as batches.
//!
//! Each input has a [`RowSupply`], which `formats` makes for it. A [`Reading`] deals its work out to threads
//! and numbers the records.

pub(crate) mod arrow_batches;
mod columns;
mod connector;
mod decoded;
mod fed;
mod files;
mod find;
mod findings;
mod fingerprint;
mod format;
mod incremental;
mod json_rows;
mod plan;
mod reading;
mod replayed;
mod shared_keys;
pub(crate) mod supply;
pub(crate) mod text;
mod turn;

use std::sync::Arc;

pub use columns::{ColumnNames, ColumnTypes, apply_types};
pub use connector::Spot;
pub use decoded::{Decoded, Mark, Refusal};
pub use fed::{Batches, Feed};
pub use files::{InputFiles, encoding_named};
pub use findings::{Findings, is_in_wrong_format};
pub use format::{InputFormat, InputFormats, InputRequest, PlannedInput, RecordKind, TextCells};
pub use incremental::{Memory, are_of_files, forgetting};
pub use json_rows::Literal;
use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Array, Schema};
use jsonmill_sdk::{Settings, Type, Value};
pub use plan::{Given, Surroundings};
pub use reading::{Claim, Reading};
use supply::RowSupply;
pub use turn::Taker;

use crate::id::InputId;
use crate::job::formats::Format;
use crate::parallel::Pool;
use crate::repair::Repairs;
use crate::store::Listed;
use crate::{Control, Error};

/// A rejected value is shown up to this length, if a file has the rest.
pub const SHOWN_BYTES: usize = 64 << 10;
/// A larger array or object is indexed and stays on disk.
pub const DOCUMENT_BYTES: usize = 1 << 20;

/// A checked `[[input]]`.
pub struct Input {
    pub name: String,
    pub id: InputId,
    pub schema: Schema,
    /// That of its first file, if it reads files.
    pub format: Option<Arc<Format<dyn InputFormat>>>,
    pub files: Vec<Listed>,
    /// A missing file fails the run, but an error in the job comes first.
    pub missing: Option<Error>,
    notes: Vec<String>,
    repairs: Option<Arc<Repairs>>,
    findings: Arc<findings::Findings>,
    /// The globs of its `path`.
    pub globs: Vec<crate::store::Glob>,
    pub supply: Box<dyn RowSupply>,
    /// It has nothing to read, and its branch doesn't run.
    pub is_skipped: bool,
    /// How many files an earlier run has read, if it is incremental.
    pub passed_over: Option<usize>,
    /// A later run can go on from its marks, and from nowhere else.
    pub has_marks: bool,
    pub is_endless: bool,
    /// If it is a plugin.
    pub spots: Option<Arc<connector::Spots>>,
    /// By file. Of those in an archive, only the last has one.
    file_ends: Vec<Option<fingerprint::FileEnd>>,
    /// What the state should learn of the files that an earlier run has read.
    pub amendments: crate::load::state::Amendments,
    /// If its rows are given as JSON objects.
    json_rows: Option<json_rows::JsonRows>,
    /// The last of the fixed columns.
    origin_columns: Vec<OriginColumn>,
}

/// What reading needs to know of the run.
pub struct Context {
    pub settings: Settings,
    pub control: Arc<Control>,
    pub pool: Arc<Pool>,
    pub batch_rows: usize,
    /// [`DOCUMENT_BYTES`], unless a limit or a test lowers it.
    pub threshold: usize,
    /// The job goes on after a broken record, and may have to keep all of its text.
    pub sets_rejects_aside: bool,
}

impl Input {
    /// What the user may not expect of how it is read, and what has been repaired so far.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = self.notes.clone();
        remarks.extend(self.findings.notes());
        remarks.extend(self.repairs.iter().flat_map(|repairs| repairs.notes()));
        remarks
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.findings.warnings();
        warnings.extend(self.spots.iter().flat_map(|spots| spots.warnings()));
        warnings
    }

    pub fn numbers_rows(&self) -> bool {
        !self.origin_columns.is_empty()
    }

    pub fn implies_one_or_many(&self) -> bool {
        self.format.as_ref().is_some_and(|format| format.implies_one_or_many())
    }

    pub fn is_pipe(&self) -> bool {
        self.is_endless || self.files.iter().any(|file| file.stamp.is_none())
    }

    /// The bytes of all files as they are stored, unless one is a pipe.
    pub fn size(&self) -> Option<u64> {
        if self.spots.is_some() {
            return None;
        }
        self.files.iter().map(|file| file.stamp.map(|stamp| stamp.bytes)).sum()
    }

    /// Where a record stands, unless that is a line of a file.
    pub fn spot_of(&self, origin: Origin) -> Option<Spot> {
        if let Some(spots) = &self.spots {
            return spots.of(origin);
        }
        let unit = self.format.as_ref()?.unit();
        if unit == "line" || origin.line == 0 {
            return None;
        }
        Some(Spot { part: self.file_of(origin)?.to_owned(), unit: unit.to_owned(), number: origin.line })
    }

    pub fn file_of(&self, origin: Origin) -> Option<&str> {
        self.files.get(origin.file as usize).map(|file| file.address.name.as_str())
    }
}

/// A column that tells where a row comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OriginColumn {
    File,
    Line,
    Record,
}

impl OriginColumn {
    fn column_type(self) -> Type {
        if self == OriginColumn::File { Type::String } else { Type::Integer }
    }

    fn column(self, input: &Input, origins: &[Origin]) -> Array {
        let values = origins.iter().map(|&origin| match self {
            OriginColumn::File => input.file_of(origin).map_or(Value::Null, Value::String),
            OriginColumn::Line if origin.line == 0 => Value::Null,
            OriginColumn::Line => Value::Integer(origin.line as i64),
            OriginColumn::Record => Value::Integer(origin.record as i64),
        });
        Array::from_values(self.column_type(), values)
    }
}

/// Bytes as text for a rejected row, with invalid ones as `\xNN`.
pub fn show_whole(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// As [`show_whole`], but cut short past [`SHOWN_BYTES`].
pub fn show_bytes(bytes: &[u8]) -> String {
    let mut end = bytes.len().min(SHOWN_BYTES);
    while end < bytes.len() && end + 3 > SHOWN_BYTES && bytes[end] & 0xC0 == 0x80 {
        end -= 1;
    }
    show_whole(&bytes[..end]) + if end < bytes.len() { "..." } else { "" }
}
