//! What a reader declares as it opens a file.

use crate::{Conversion, Settings, Type};

/// What a reader learns of its job, and declares of one file.
pub struct FileLayout {
    pub(crate) settings: Settings,
    pub(crate) columns: Vec<(String, Conversion)>,
    pub(crate) notes: Vec<String>,
}

impl FileLayout {
    /// Adds a column, under [`HAS_COLUMNS`](super::FormatReader::HAS_COLUMNS).
    /// Two of one name, or more than the job's limit, fail the job.
    pub fn column(&mut self, name: &str, column_type: Type) {
        self.columns.push((name.to_owned(), Conversion::from(column_type)));
    }

    /// Adds a column that has only nulls in this file. It takes its type from the input's other files, or else is text.
    pub fn empty_column(&mut self, name: &str) {
        self.columns.push((name.to_owned(), Conversion::untyped_text()));
    }

    /// Tells the user of a choice that they may not expect, such as a skipped title.
    pub fn note(&mut self, message: impl std::fmt::Display) {
        self.notes.push(message.to_string());
    }

    /// The job's limits. A reader must itself keep to `record_bytes` and `depth` in what it holds or unpacks.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }
}
