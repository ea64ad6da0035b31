//! Text files as records.
//!
//! A [`Framing`] says where records end, and a [`Parser`] makes rows of them. A plain file is read in
//! ranges, on all threads. A pipe or a compressed file is cut by one thread at a time.

mod document;
mod flaw;
mod framed;
mod index;
mod lines;
mod ranges;
mod stream;
mod survey;
mod values;
mod window;

use std::sync::Arc;

pub use flaw::{NOT_UTF8, Position};
use framed::{Framed, TextRecords};
pub use framed::{Parser, Scratch, Span};
pub use lines::{Dialect, RECORD_SEPARATOR, Splitter};
pub use values::Spelling;
pub use window::Window;

use super::source::{Cut, Reader, Records, Share};
use super::{Context, SHOWN_BYTES, show_bytes};
use crate::Result;
use crate::store::Entry;

/// How a format's records are told apart.
pub trait Framing: Send + Sync {
    /// The window must begin where a record may, at this position.
    fn framer(&self, window: Window, position: Position) -> Box<dyn Framer>;

    /// Where the first record at or after `from` seems to start, in bytes from the middle of a file. A wrong
    /// guess or none costs time, and does no other harm.
    fn guess_start(&self, bytes: &[u8], from: usize) -> Option<usize>;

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
}

pub struct TextFile {
    pub entry: Entry,
    pub framing: Box<dyn Framing>,
    pub parser: Arc<dyn Parser>,
}

impl TextFile {
    /// Reads the records from the start of the window on, which is at `position`.
    pub fn read(self, window: Window, position: Position, context: &Context) -> Result<Box<dyn Reader>> {
        Ok(match ranges::extent(&window, context)?.filter(|_| self.framing.has_ranges()) {
            Some(extent) => Box::new(ranges::RangedFile::new(self, extent, position)),
            None => Box::new(Sequential { framer: self.framing.framer(window, position), file: self }),
        })
    }

    /// `lines_before` is added to the records' lines.
    fn records(&self, framed: Framed, lines_before: u64) -> Box<dyn Records> {
        Box::new(TextRecords { framed, parser: self.parser.clone(), lines_before })
    }
}

struct Sequential {
    file: TextFile,
    framer: Box<dyn Framer>,
}

impl Reader for Sequential {
    fn next(&mut self, context: &Context) -> Result<Option<Box<dyn Share>>> {
        match self.framer.next(context)? {
            Some(framed) => Ok(Some(Box::new(Cut(self.file.records(framed, 0))))),
            None => self.file.entry.check_whole().map(|()| None),
        }
    }
}
