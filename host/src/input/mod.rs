//! Inputs: files and pipes as batches of rows.
//!
//! A [`Reader`] cuts records from the stream on one thread at a time. [`Chunk::decode`] makes the
//! columns on any thread.

mod chunk;
mod columnar;
mod csv;
mod document;
mod files;
mod flaw;
mod header;
mod index;
mod parquet;
mod plan;
mod reader;
mod records;
mod stream;
mod thrift;
mod values;
mod window;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow_array::RecordBatchReader;
use chunk::Added;
pub use chunk::{Chunk, Refusal};
use encoding_rs::Encoding;
pub use files::{InputFile, format_of, resolve};
use jsonmill_json::text::quote;
use jsonmill_sdk::host::{Batch, Schema};
use jsonmill_sdk::{Conversion, Field, Settings};
use reader::Framer;
pub use reader::Reader;

use crate::job::file::InputFormat;
use crate::{Control, Error};

/// A rejected value is shown up to this length.
pub const SHOWN_BYTES: usize = 64 << 10;
/// A larger array or object is indexed and stays on disk.
pub const DOCUMENT_BYTES: usize = 1 << 20;

/// Rows that a caller gives in place of an input's files.
pub enum Feed {
    Arrow(Box<dyn RecordBatchReader + Send>),
    /// Each row keeps the line of its origin.
    Rows(Schema, Batches),
}

pub type Batches = Box<dyn Iterator<Item = crate::Result<Batch>> + Send>;

/// A checked `[[input]]`.
pub struct Input {
    pub name: String,
    pub number: u32,
    pub schema: Schema,
    pub files: Vec<InputFile>,
    /// A missing file fails the run, but an error in the job comes first.
    pub missing: Option<Error>,
    pub notes: Vec<String>,
    named_format: Option<InputFormat>,
    encoding: Option<&'static Encoding>,
    shape: Shape,
    /// By column: what `types` asks of rows that a caller feeds.
    conversions: Vec<Option<Conversion>>,
    added: Vec<Added>,
    settings: Settings,
    /// By file: what planning has begun to read and can't open again.
    opened: Mutex<HashMap<usize, Framer>>,
}

enum Shape {
    /// One column, of JSON or text.
    Single,
    Csv(csv::Table),
    Columnar,
}

/// What reading needs to know of the run.
pub struct Context {
    pub settings: Settings,
    pub control: Arc<Control>,
    pub threads: usize,
    pub batch_rows: usize,
    /// [`DOCUMENT_BYTES`], unless a limit or a test lowers it.
    pub threshold: usize,
}

impl Input {
    /// The columns that come from the data.
    fn own_fields(&self) -> &[Field] {
        &self.schema.fields[..self.schema.fields.len() - self.added.len()]
    }

    /// A record that couldn't be read, as a row for the rejects.
    fn raw_row(&self, text: &str) -> String {
        let name = if let Shape::Single = self.shape { self.schema.fields[0].name() } else { "line" };
        format!("{{{}:{}}}", quote(name), quote(text))
    }

    pub fn numbers_rows(&self) -> bool {
        !self.added.is_empty()
    }

    pub fn is_pipe(&self) -> bool {
        self.files.iter().any(|file| file.found.is_none())
    }

    /// The bytes of all files as they are stored, unless one is a pipe.
    pub fn size(&self) -> Option<u64> {
        self.files
            .iter()
            .map(|file| {
                file.path.as_ref()?.metadata().ok().filter(|found| found.is_file()).map(|found| found.len())
            })
            .sum()
    }
}

/// Bytes as text for a rejected row: invalid ones as `\xNN`, and all cut short past [`SHOWN_BYTES`].
pub fn show_bytes(bytes: &[u8]) -> String {
    let mut end = bytes.len().min(SHOWN_BYTES);
    while end < bytes.len() && end + 3 > SHOWN_BYTES && bytes[end] & 0xC0 == 0x80 {
        end -= 1;
    }
    let pieces = bytes[..end]
        .utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()));
    pieces.chain((end < bytes.len()).then(|| "...".to_owned())).collect()
}
