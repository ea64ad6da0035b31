//! Reads a format that has one record on each line.

use std::io::{BufRead, Read};

use super::{FileLayout, FileRecords, InputFile};
use crate::{Code, Error, Result, Settings, Value};

const UTF_8_MARK: &[u8] = b"\xEF\xBB\xBF";
const UTF_16_MARKS: [&[u8]; 2] = [b"\xFF\xFE", b"\xFE\xFF"];

/// Cuts a UTF-8 file into lines, for a reader that makes a JSON document of each.
///
/// Lines end in LF or CR LF. A byte order mark and blank lines are skipped. A line is rejected if it isn't UTF-8,
/// is longer than `record_bytes`, or has no line end, since the file may then have been cut.
pub struct LineReader {
    file: InputFile,
    settings: Settings,
    /// The last line, with its line end. Of one that is too long, only the start.
    line: Vec<u8>,
    line_number: u64,
}

impl LineReader {
    /// Takes what [`open`](super::FormatReader::open) is given.
    pub fn new(file: InputFile, layout: &FileLayout) -> LineReader {
        LineReader { file, settings: layout.settings().clone(), line: Vec::new(), line_number: 0 }
    }

    /// Does the work of [`read`](super::FormatReader::read). `to_document` gets each line without its line end, and
    /// gives JSON text. If it gives an error from [`Error::reject`], the line is rejected. Any other fails the job.
    pub fn read_documents(
        &mut self,
        out: &mut FileRecords,
        mut to_document: impl FnMut(&str) -> Result<String>,
    ) -> Result<bool> {
        while self.next_line()? {
            out.at(self.line_number);
            self.give_line(out, &mut to_document)?;
            // A pipe may pause before the next line is whole, and the lines so far must not wait for that.
            if out.is_full() || !self.file.buffer().contains(&b'\n') {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives `false` at the end of the file.
    fn next_line(&mut self) -> Result<bool> {
        self.line.clear();
        // One more than the limit, which shows a line that passes it.
        let most_bytes = (self.settings.record_bytes as u64).saturating_add(1);
        if self.file.by_ref().take(most_bytes).read_until(b'\n', &mut self.line)? == 0 {
            return Ok(false);
        }
        if self.line.len() as u64 == most_bytes && !self.line.ends_with(b"\n") {
            self.file.skip_until(b'\n')?;
        }
        self.line_number += 1;
        // Its later lines would pass for UTF-8, with a zero byte beside each letter.
        if self.line_number == 1 && UTF_16_MARKS.iter().any(|mark| self.line.starts_with(mark)) {
            return Err(Error::fail("it is in UTF-16; save it as UTF-8"));
        }
        Ok(true)
    }

    fn give_line(
        &self,
        out: &mut FileRecords,
        to_document: impl FnOnce(&str) -> Result<String>,
    ) -> Result<()> {
        let mut bytes = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
        let fits = self.settings.check_size(bytes.len() as u64);
        bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        if self.line_number == 1 {
            bytes = bytes.strip_prefix(UTF_8_MARK).unwrap_or(bytes);
        }
        if fits.is_ok() && bytes.trim_ascii().is_empty() {
            return Ok(());
        }
        match fits.and_then(|()| self.whole_text(bytes)).and_then(to_document) {
            Ok(json) => out.document(&json),
            Err(error) if error.code().is_some() => {
                out.reject(error, &[Value::String(&String::from_utf8_lossy(bytes))])
            }
            Err(error) => Err(error.context(format_args!("line {}", self.line_number))),
        }
    }

    fn whole_text<'a>(&self, bytes: &'a [u8]) -> Result<&'a str> {
        if !self.line.ends_with(b"\n") {
            return Err(Error::reject(
                Code::BAD_ROW,
                "the last line has no line end, so the file may have been cut",
            ));
        }
        std::str::from_utf8(bytes).map_err(|error| {
            Error::reject(Code::BAD_ROW, format!("byte {} of the line isn't UTF-8", error.valid_up_to() + 1))
        })
    }
}
