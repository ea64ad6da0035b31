//! What is wrong with a JSON file, and where.

use jsonmill_json::{Fault, Summary};
use jsonmill_runtime::driver::with_scanner;
use jsonmill_sdk::{Code, Error, Settings};

use super::window::count_lines;

pub const NOT_UTF8: &str = "bytes that aren't valid in the file's encoding; set the input's `encoding`, such as \"windows-1252\" or \"utf-16le\"";

pub enum Flaw {
    Syntax(Fault),
    Encoding,
    TooLarge,
}

impl Flaw {
    /// Validates one value. The error has the offset of the first flaw.
    pub fn check(bytes: &[u8], depth: usize) -> Result<Summary, (usize, Flaw)> {
        let (text, cut) = match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => (text, false),
            Err(_) => (bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()), true),
        };
        match with_scanner(depth, |scanner| scanner.validate(text)) {
            // UTF-16 without a byte order mark is valid UTF-8, but full of zeros.
            Err(error) if bytes.get(error.offset) == Some(&0) => Err((error.offset, Flaw::Encoding)),
            Err(error) if !cut || error.fault != Fault::Truncated => {
                Err((error.offset, Flaw::Syntax(error.fault)))
            }
            Ok(summary) if !cut => Ok(summary),
            _ => Err((text.len(), Flaw::Encoding)),
        }
    }

    pub fn explain(self, place: Position, settings: &Settings) -> Error {
        let place = format!("line {}, column {}", place.line, place.column);
        match self {
            Flaw::Syntax(Fault::Depth(_)) => Error::syntax(Fault::Depth(settings.depth), place),
            Flaw::Syntax(fault) => Error::syntax(fault, place),
            Flaw::Encoding => Error::reject(Code::INVALID_JSON, format!("at {place}, {NOT_UTF8}")),
            Flaw::TooLarge => settings.too_large().context(format!("at {place}")),
        }
    }
}

/// A line and a column in characters, both from 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

impl Position {
    pub const START: Position = Position { line: 1, column: 1 };

    pub fn pass(&mut self, bytes: &[u8]) {
        let last_line = match memchr::memrchr(b'\n', bytes) {
            Some(at) => {
                self.line += count_lines(bytes);
                self.column = 1;
                &bytes[at + 1..]
            }
            None => bytes,
        };
        // Each character has one byte that is no continuation of UTF-8.
        self.column += last_line.iter().filter(|&&byte| byte & 0xC0 != 0x80).count() as u64;
    }

    /// Where a text that starts here ends, if it would end at `end` from [`START`](Self::START).
    pub fn followed_by(self, end: Position) -> Position {
        let column = if end.line == 1 { self.column + end.column - 1 } else { end.column };
        Position { line: self.line + end.line - 1, column }
    }

    /// Passes a large value. Only a flaw on its last line gets a column that is not exact.
    pub fn pass_unseen(&mut self, lines: u64, bytes: u64) {
        self.line += lines;
        // In an indented document, the last line is the closing bracket alone.
        self.column = if lines == 0 { self.column + bytes } else { 2 };
    }
}
