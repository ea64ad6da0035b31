//! Rows that wait to be given: those of a page, or of all the pages for one row of the step.

use std::io::{BufReader, BufWriter, Read, Seek, Write};

use jsonmill_sdk::json::Node;
use jsonmill_sdk::{Error, Result, Settings};
use tempfile::SpooledTempFile;

/// More goes to the temporary folder. The rows of any page that is held in memory fit.
const MEMORY_BYTES: usize = 2 << 20;

/// Texts, each after its length.
pub struct RowSpool {
    writer: BufWriter<SpooledTempFile>,
    count: u64,
}

pub struct SpooledRows {
    reader: BufReader<SpooledTempFile>,
    left: u64,
}

pub fn temporary_file_failed(cause: std::io::Error) -> Error {
    Error::fail(format!("can't keep an answer in the temporary folder (set TMPDIR to move it): {cause}"))
}

impl RowSpool {
    pub fn new(settings: &Settings) -> RowSpool {
        let file = tempfile::spooled_tempfile_in(MEMORY_BYTES, &settings.temporary_folder);
        RowSpool { writer: BufWriter::new(file), count: 0 }
    }

    pub fn push_text(&mut self, text: &str) -> Result<()> {
        self.count += 1;
        self.writer.write_all(&text.len().to_ne_bytes()).map_err(temporary_file_failed)?;
        self.writer.write_all(text.as_bytes()).map_err(temporary_file_failed)
    }

    /// It comes back as compact JSON.
    pub fn push(&mut self, value: Node) -> Result<()> {
        self.push_text(&value.compact())
    }

    pub fn into_rows(self) -> Result<SpooledRows> {
        let mut file = self.writer.into_inner().map_err(|error| temporary_file_failed(error.into_error()))?;
        file.rewind().map_err(temporary_file_failed)?;
        Ok(SpooledRows { reader: BufReader::new(file), left: self.count })
    }
}

impl SpooledRows {
    pub fn is_empty(&self) -> bool {
        self.left == 0
    }

    pub fn pop(&mut self) -> Result<Option<String>> {
        if self.is_empty() {
            return Ok(None);
        }
        self.left -= 1;
        let mut length = [0; size_of::<usize>()];
        self.reader.read_exact(&mut length).map_err(temporary_file_failed)?;
        let mut bytes = vec![0; usize::from_ne_bytes(length)];
        self.reader.read_exact(&mut bytes).map_err(temporary_file_failed)?;
        String::from_utf8(bytes).map(Some).map_err(Error::fail)
    }
}
