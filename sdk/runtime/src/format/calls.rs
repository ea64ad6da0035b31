//! The JSON between host and format. As in `protocol`, add with defaults, and never rename or remove.
#![allow(missing_docs)]

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::OutputTable;
use crate::Field;

/// The part of a plugin's description that only a format has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FormatDescription {
    pub extensions: Vec<String>,
    pub reader: Option<ReaderDescription>,
    pub writer: Option<WriterDescription>,
}

/// The constants of a [`FormatReader`](super::FormatReader).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReaderDescription {
    /// JSON Schema.
    pub options: Json,
    pub has_columns: bool,
    pub seeks: bool,
    pub one_or_many: bool,
    pub unit: String,
}

/// The constants of a [`FormatWriter`](super::FormatWriter).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WriterDescription {
    /// JSON Schema.
    pub options: Json,
    pub has_tables: bool,
    pub longest_table_name: Option<usize>,
}

/// A reader is read with a source's `Read`, and a writer gets its rows with a sink's `Write`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FormatCall {
    // To a format. `Open` and `Create` lend it the host's file, and their answers have the reader and the writer.
    CheckReading,
    Open { document_column: String },
    CheckTable { table: OutputTable },
    CheckSize { rows: u64, columns: usize },
    Create { table: OutputTable },
    // To a writer.
    NextTable { table: OutputTable },
    Finish,
    // To the host's file.
    BytesAt { offset: u64 },
    Length,
    Append,
}

/// The answer to [`FormatCall::Open`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenedLayout {
    pub columns: Vec<Field>,
    pub notes: Vec<String>,
}
