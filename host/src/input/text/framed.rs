//! Records that have been cut from a file, and their way to a batch.

use std::ops::Range;
use std::sync::Arc;

use jsonmill_abi::{DocumentRef, Origin, Text};
use jsonmill_json::text::quote;
use jsonmill_runtime::batch::Builder;
use jsonmill_sdk::{Code, Error, Result, Type};

use super::flaw::NOT_UTF8;
use super::window::Buffer;
use super::{TextFile, show_bytes};
use crate::input::supply::CutRecords;
use crate::input::{Decoded, Refusal, show_whole};

/// The text of so many stays in the nearest caches while one column after another is taken from it.
const RUN_RECORDS: usize = 128;

pub type Scratch = [String; 2];

/// Makes rows of one file's records, on any threads.
pub trait Parser: Send + Sync {
    /// One for each column.
    fn builders(&self) -> Vec<Builder>;

    /// Gives each builder one value, or rejects the record after some have got theirs. The record may be a
    /// slice of `sources`, and its parts then need no copying.
    fn push(&self, record: &str, to: &mut [Builder], sources: &[Text], scratch: &mut Scratch) -> Result<()>;

    /// Only a shortcut: does what `push` would for the first records, a column at a time, and gives for how
    /// many. `separators` are the [`Spans`]' own, and `sources` has the text that all lie in.
    fn push_many(
        &self,
        records: &[Span],
        separators: &[u32],
        to: &mut [Builder],
        sources: &[Text],
        scratch: &mut Scratch,
    ) -> Result<usize> {
        let _ = (records, separators, to, sources, scratch);
        Ok(0)
    }

    /// Asked of a record that may span several lines. The error fails the job: those lines are likely records of
    /// their own, which one rejected or merged row would hide.
    fn check_joined_lines(&self, record: &[u8]) -> Result<(), String> {
        let _ = record;
        Ok(())
    }

    /// Whether any record in this text may hold a line break of another kind than the one that ends it. If so,
    /// each is put to `check_joined_lines` and `check_stray_breaks`.
    fn may_have_stray_breaks(&self, text: &[u8]) -> bool {
        let _ = text;
        false
    }

    /// Asked before `push`. The error rejects the record.
    fn check_stray_breaks(&self, record: &str) -> Result<()> {
        let _ = record;
        Ok(())
    }

    /// Asked before `push` of a record that the file's end has ended, and no line break. The error rejects it.
    fn check_unended(&self, record: &str) -> Result<()> {
        let _ = record;
        Ok(())
    }

    fn is_json(&self) -> bool {
        false
    }

    /// A rejected record as a JSON object, if there is a better one than its text.
    fn show(&self, record: &str) -> Option<String> {
        let _ = record;
        None
    }

    /// The member for the text of a rejected record.
    fn raw_name(&self) -> &str {
        "line"
    }
}

pub struct Span {
    pub bytes: Range<usize>,
    pub line: u64,
    /// Which of the [`Spans::separators`] end its cells. Empty if that is not known.
    pub cells: Range<u32>,
    pub has_doubled_quotes: bool,
}

impl Span {
    pub fn new(bytes: Range<usize>, line: u64) -> Span {
        Span { bytes, line, cells: 0..0, has_doubled_quotes: false }
    }
}

#[derive(Default)]
pub struct Spans {
    pub records: Vec<Span>,
    /// In CSV: the offset of each delimiter and line break outside quotes, as far as they are known.
    pub separators: Vec<u32>,
    /// In CSV: which of the records may span several lines.
    pub joined: Vec<usize>,
    /// See [`Parser::may_have_stray_breaks`].
    pub may_have_stray_breaks: bool,
    /// No line break follows the last record.
    pub is_unended: bool,
    /// The one record is a whole JSON file that nobody has validated.
    pub is_unchecked_file: bool,
}

impl From<Vec<Span>> for Spans {
    fn from(records: Vec<Span>) -> Spans {
        Spans { records, ..Spans::default() }
    }
}

pub enum Framed {
    Spans(Buffer, Spans),
    Document { document: DocumentRef, line: u64 },
    Refused { error: Error, shown: String, line: u64 },
}

impl Framed {
    pub fn refused(error: Error, text: &[u8], line: u64) -> Framed {
        Framed::Refused { error, shown: show_bytes(text), line }
    }

    pub fn records(&self) -> usize {
        if let Framed::Spans(_, spans) = self { spans.records.len() } else { 1 }
    }
}

pub struct TextRecords {
    pub framed: Framed,
    pub file: Arc<TextFile>,
    pub lines_before: u64,
}

impl CutRecords for TextRecords {
    fn count(&self) -> usize {
        self.framed.records()
    }

    fn decode(self: Box<Self>, first: Origin) -> Decoded {
        match self.framed {
            Framed::Spans(buffer, spans) => {
                if spans.is_unchecked_file {
                    self.file.findings.note_unchecked_file(first.file, spans.records[0].bytes.len());
                }
                parse(&*self.file.parser, buffer, spans, Origin { line: self.lines_before, ..first })
            }
            Framed::Document { document, line } => {
                let mut builder = Builder::new(Type::Json).unchecked();
                builder.push_document(document);
                Decoded::new(vec![Origin { line, ..first }], vec![builder.finish()], Vec::new())
            }
            Framed::Refused { error, shown, line } => {
                let refusal = Refusal {
                    origin: Origin { line, ..first },
                    error,
                    row: raw_row(&*self.file.parser, &shown),
                };
                Decoded { refusals: vec![refusal], ..Decoded::default() }
            }
        }
    }
}

fn raw_row(parser: &dyn Parser, shown: &str) -> String {
    format!("{{{}:{}}}", quote(parser.raw_name()), quote(shown))
}

/// Takes back what a record that has failed midway has pushed.
fn take_back(builders: &mut [Builder], rows: usize) {
    for builder in builders {
        builder.truncate(rows);
    }
}

/// Each record's number and line are added to those of `base`.
fn parse(parser: &dyn Parser, buffer: Buffer, spans: Spans, base: Origin) -> Decoded {
    let Spans { records: spans, separators, is_unended, may_have_stray_breaks, .. } = spans;
    let (sources, invalid) = match buffer.into_text() {
        Ok(text) => (vec![text], None),
        Err(bytes) => (Vec::new(), Some(bytes)),
    };
    let mut builders = parser.builders();
    let is_json = parser.is_json();
    let mut scratch = Scratch::default();
    for builder in &mut builders {
        builder.reserve(spans.len());
    }
    let mut origins = Vec::with_capacity(spans.len());
    let mut refusals = Vec::new();
    let origin_of = |index: usize| Origin {
        record: base.record + index as u64,
        line: base.line + spans[index].line,
        ..base
    };
    let has_shortcut = invalid.is_none() && !separators.is_empty() && !may_have_stray_breaks;
    // After an error, the records that were tried together go one by one, to find the one at fault.
    let mut one_by_one_until = if has_shortcut { 0 } else { usize::MAX };
    let mut index = 0;
    while index < spans.len() {
        if index >= one_by_one_until {
            let run = &spans[index..spans.len().min(index + RUN_RECORDS)];
            match parser.push_many(run, &separators, &mut builders, &sources, &mut scratch) {
                Ok(0) => {}
                Ok(pushed) => {
                    origins.extend((index..index + pushed).map(origin_of));
                    index += pushed;
                    continue;
                }
                Err(_) => {
                    take_back(&mut builders, origins.len());
                    one_by_one_until = index + RUN_RECORDS;
                }
            }
        }
        let origin = origin_of(index);
        let bytes = spans[index].bytes.clone();
        index += 1;
        let (bytes, text) = match &invalid {
            Some(buffer) => (&buffer[bytes.clone()], std::str::from_utf8(&buffer[bytes]).ok()),
            None => (&sources[0].bytes()[bytes.clone()], Some(&sources[0].as_ref()[bytes])),
        };
        // UTF-16 without a byte order mark is valid UTF-8, but full of zeros.
        let is_utf16 = is_json && matches!(bytes, [0, ..] | [_, 0, ..]);
        let text = match text {
            Some(text) if !is_utf16 => text,
            _ => {
                let code = if is_json { Code::INVALID_JSON } else { Code::BAD_ROW };
                let error = Error::reject(code, format!("the record has {NOT_UTF8}"));
                refusals.push(Refusal { origin, error, row: raw_row(parser, &show_whole(bytes)) });
                continue;
            }
        };
        let mut whole = if is_unended && index == spans.len() { parser.check_unended(text) } else { Ok(()) };
        if may_have_stray_breaks {
            whole = parser.check_stray_breaks(text).and(whole);
        }
        match whole.and_then(|()| parser.push(text, &mut builders, &sources, &mut scratch)) {
            Ok(()) => origins.push(origin),
            Err(error) => {
                take_back(&mut builders, origins.len());
                let row = parser.show(text).unwrap_or_else(|| raw_row(parser, &show_whole(bytes)));
                refusals.push(Refusal { origin, error, row });
            }
        }
    }
    Decoded::new(
        origins,
        builders.iter_mut().map(|builder| builder.finish_with(&sources)).collect(),
        refusals,
    )
}
