//! Text files as records.
//!
//! A [`Framing`] says where records end, and a [`Parser`] makes rows of them. A plain file is read in
//! ranges, on all threads. A pipe or a compressed file is cut by one thread at a time.

mod broken;
mod dialect;
mod document;
mod flaw;
mod framed;
mod index;
mod lines;
mod measure;
mod one_column;
mod ranges;
mod stream;
mod survey;
mod values;
mod window;

use std::sync::Arc;

pub use broken::warning_if_broken;
pub use dialect::{CsvDialect, Dialect, RECORD_SEPARATOR, Splitter, without_returns};
pub use flaw::{NOT_UTF8, Position};
use framed::{Framed, TextRecords};
pub use framed::{Parser, Scratch, Span};
pub use one_column::OneColumn;
pub use stream::Decoding;
pub use values::Spelling;
pub use window::Window;

use super::findings::Findings;
use super::supply::{Cut, CutRecords, Reader, Share};
use super::{Context, SHOWN_BYTES, show_bytes};
use crate::store::Listed;
use crate::{Error, Result};

/// How a format's records are told apart.
pub trait Framing: Send + Sync {
    /// The window must begin where a record may, at this position.
    fn framer(&self, window: Window, position: Position) -> Box<dyn Framer>;

    /// Where the first record at or after `from` seems to start, in bytes from the middle of a file. A wrong
    /// guess or none costs time, and does no other harm.
    fn guess_start(&self, bytes: &[u8], from: usize) -> Option<usize>;

    /// The most records of one batch.
    fn batch_rows(&self, context: &Context) -> usize {
        context.batch_rows
    }

    /// Whether a record may be cut from the rest of its file.
    fn has_ranges(&self) -> bool {
        true
    }

    /// Whether a record ends only where it is valid JSON. A framer on trial then leaves that unchecked.
    fn needs_valid_json(&self) -> bool {
        false
    }
}

/// Cuts the records that start before its window's `until`.
///
/// If the window is on trial, it gives plain records only, and ends before it is done at anything else.
pub trait Framer: Send {
    fn next(&mut self, context: &Context) -> Result<Option<Framed>>;

    /// Whether `next` has nothing more to give or to pass over.
    fn is_done(&self) -> bool;

    /// The offset and position of what comes next.
    fn place(&self) -> (u64, Position);

    /// What it has come upon since it was last asked.
    fn take_passed_over(&mut self) -> PassedOver;
}

/// What a framer has made no record of its own.
#[derive(Default)]
pub struct PassedOver {
    empty_rows: u64,
    /// The warning, if the whole file has become one broken record.
    broken_file: Option<String>,
}

pub struct TextFile {
    pub entry: Listed,
    pub framing: Box<dyn Framing>,
    pub parser: Arc<dyn Parser>,
    pub findings: Arc<Findings>,
}

impl TextFile {
    /// Reads the records from the start of the window on, which is at `position`.
    pub fn read(self, window: Window, position: Position, context: &Context) -> Result<Box<dyn Reader>> {
        let file = Arc::new(self);
        let extent = ranges::extent(&window, file.framing.batch_rows(context))?;
        Ok(match extent {
            Some(extent) if file.framing.has_ranges() => {
                Box::new(ranges::RangedFile::new(file, extent, position))
            }
            _ => Box::new(Sequential { framer: file.framing.framer(window, position), file }),
        })
    }

    fn name(&self) -> &str {
        &self.entry.address.name
    }

    /// `lines_before` is added to the records' lines.
    fn records(self: &Arc<Self>, mut framed: Framed, lines_before: u64) -> Result<Box<dyn CutRecords>> {
        if let Framed::Spans(buffer, spans) = &mut framed {
            spans.may_have_stray_breaks = self.parser.may_have_stray_breaks(buffer);
            if spans.may_have_stray_breaks {
                spans.joined = (0..spans.records.len()).collect();
            }
            for &joined in &spans.joined {
                let Span { bytes, line, .. } = &spans.records[joined];
                self.parser.check_joined_lines(&buffer[bytes.clone()]).map_err(|problem| {
                    Error::reading(self.name(), format!("line {}: {problem}", lines_before + line))
                })?;
            }
        }
        Ok(Box::new(TextRecords { framed, file: self.clone(), lines_before }))
    }

    fn report(&self, passed_over: PassedOver) {
        self.findings.count_empty_rows(passed_over.empty_rows);
        if let Some(warning) = passed_over.broken_file {
            self.findings.warn_of_broken_file(self.name(), &warning);
        }
    }
}

struct Sequential {
    file: Arc<TextFile>,
    framer: Box<dyn Framer>,
}

impl Reader for Sequential {
    fn next(&mut self, context: &Context) -> Result<Option<Box<dyn Share>>> {
        let framed = self.framer.next(context);
        self.file.report(self.framer.take_passed_over());
        match framed? {
            Some(framed) => Ok(Some(Box::new(Cut(self.file.records(framed, 0)?)))),
            None => self.file.entry.check_whole().map(|()| None),
        }
    }
}
