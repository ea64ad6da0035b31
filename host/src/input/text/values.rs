//! The `json` format: one row for each top-level value.

use std::sync::Arc;

use jsonmill_abi::DocumentRef;
use jsonmill_json::{Boundary, Vector, json5, text};

use super::broken::Break;
use super::document::{broken, with_whole_text};
use super::flaw::{Flaw, Position};
use super::framed::{Framed, Span, Spans};
use super::index::{Indexed, index};
use super::measure::Measure;
use super::stream::Stream;
use super::window::{Backing, CHUNK_BYTES, Window, blank_length};
use super::{Context, Dialect, Framer, Framing, PassedOver};
use crate::repair::{Repairer, Repairs};
use crate::{Error, Result};

pub enum Spelling {
    Json,
    /// It is mended once it has been respelled, if repairs are wanted.
    Json5(Option<Arc<Repairs>>),
}

impl Framing for Spelling {
    fn framer(&self, window: Window, position: Position) -> Box<dyn Framer> {
        // If every line proves to be one valid value, lines are values, and they are far quicker to find.
        if window.is_on_trial && starts_with_a_line(window.bytes()) {
            return Dialect::JsonLines.framer(window, position);
        }
        let repairs = if let Spelling::Json5(repairs) = self { repairs.clone() } else { None };
        Box::new(Values {
            // A range that isn't the first of its file has values before it, unless it has only blanks.
            has_given: position != Position::START,
            window,
            position,
            is_json5: !self.has_ranges(),
            repairs,
            given_up: false,
            lost: None,
            warning: None,
        })
    }

    /// Inside a value, a comma or colon would stand between the two brackets.
    fn guess_start(&self, bytes: &[u8], from: usize) -> Option<usize> {
        let mut openings = memchr::memchr2_iter(b'{', b'[', bytes.get(from..)?).map(|at| from + at);
        openings.find(|&at| matches!(bytes[..at].trim_ascii_end().last(), Some(b'}' | b']')))
    }

    fn has_ranges(&self) -> bool {
        matches!(self, Spelling::Json)
    }

    fn needs_valid_json(&self) -> bool {
        true
    }
}

/// Whether the first value is a whole line, and another follows at once.
fn starts_with_a_line(bytes: &[u8]) -> bool {
    let Some((value, rest)) = value_length(bytes).map(|length| bytes.split_at(length)) else { return false };
    matches!(rest.strip_prefix(b"\r").unwrap_or(rest), [b'\n', b'{' | b'[', ..]) && !value.contains(&b'\n')
}

struct Values {
    window: Window,
    position: Position,
    is_json5: bool,
    repairs: Option<Arc<Repairs>>,
    /// After a flaw, nothing says where the next value would start.
    given_up: bool,
    /// Whether the file has had a valid value.
    has_given: bool,
    /// What goes with a broken value is measured only if the job may go on, so that failing is quick.
    lost: Option<Break>,
    warning: Option<String>,
}

/// The length of the value that starts `bytes`, if it ends within them. It may be malformed.
fn value_length(bytes: &[u8]) -> Option<usize> {
    match bytes[0] {
        b'{' | b'[' => match Vector::best().boundary(&bytes[1..], usize::MAX..usize::MAX)? {
            Boundary::Close(at) | Boundary::Comma(at) => Some(at + 2),
        },
        b'"' => text::string_end(bytes, 0),
        _ => bytes[1..].iter().position(|byte| b" \t\r\n{}[]\",".contains(byte)).map(|at| at + 1),
    }
}

impl Framer for Values {
    fn is_done(&self) -> bool {
        if self.given_up { self.lost.is_none() } else { self.window.is_done() }
    }

    fn place(&self) -> (u64, Position) {
        (if self.given_up { u64::MAX } else { self.window.position }, self.position)
    }

    fn take_passed_over(&mut self) -> PassedOver {
        PassedOver { broken_file: self.warning.take(), ..PassedOver::default() }
    }

    fn next(&mut self, context: &Context) -> Result<Option<Framed>> {
        if std::mem::take(&mut self.is_json5)
            && let Some(refused) = self.respell(context)?
        {
            return Ok(Some(refused));
        }
        if self.given_up {
            return self.pass_lost().map(|()| None);
        }
        self.window.top_up()?;
        while !self.window.is_done() {
            let (spans, used, flaw) = self.split(context);
            if !spans.records.is_empty() {
                self.has_given = true;
                return Ok(Some(Framed::Spans(self.window.take(used, 0)?, spans)));
            }
            self.window.skip(used)?;
            let bytes = self.window.bytes();
            let line = self.position.line;
            if self.window.is_done()
                || (self.window.is_on_trial && (self.window.ended || bytes.len() > context.threshold))
            {
                break;
            } else if let Some((offset, flaw)) = flaw {
                return self.give_up(offset, flaw, context).map(Some);
            } else if bytes.len() > context.threshold && matches!(bytes[0], b'{' | b'[') {
                let start = self.window.position;
                let Indexed { mut document, flaw, backing } =
                    index(&mut self.window, &mut self.position, false, context)?;
                match flaw {
                    Some(lost) => document = self.lose_rest(lost, document, backing, start, context)?,
                    None => self.has_given = true,
                }
                return Ok(Some(Framed::Document { document, line }));
            } else if bytes.len() > context.threshold.max(CHUNK_BYTES) || self.window.ended {
                return self.long_scalar(context).map(Some);
            }
            self.window.grow()?;
        }
        Ok(None)
    }
}

impl Values {
    /// The valid values at the start of the window, the bytes that they use, and any flaw after them.
    fn split(&mut self, context: &Context) -> (Spans, usize, Option<(usize, Flaw)>) {
        let bytes = self.window.bytes();
        let ended = self.window.ended;
        let mut spans = Spans::default();
        let mut at = 0;
        loop {
            let blank = blank_length(&bytes[at..]);
            self.position.pass(&bytes[at..at + blank]);
            at += blank;
            let rest = &bytes[at..];
            if rest.is_empty() || spans.records.len() >= context.batch_rows || at >= self.window.room() {
                return (spans, at, None);
            }
            let most = if matches!(rest[0], b'{' | b'[') {
                context.threshold
            } else {
                context.settings.record_bytes
            };
            let length = match value_length(rest) {
                Some(length) => length,
                None if ended => rest.len(),
                None => return (spans, at, None),
            };
            if length > most {
                return (spans, at, None);
            }
            // A file of one value is checked later, on any thread.
            let is_whole_file = self.position == Position::START && ended;
            let is_left = is_whole_file
                && length + blank_length(&rest[length..]) == rest.len()
                && !rest[..length.min(2)].contains(&0);
            if !is_left
                && !self.window.is_on_trial
                && let Err(flaw) = Flaw::check(&rest[..length], context.settings.depth)
            {
                return (spans, at, Some(flaw));
            }
            spans.is_unchecked_file = is_left;
            spans.records.push(Span::new(at..at + length, self.position.line));
            self.position.pass(&rest[..length]);
            at += length;
        }
    }

    fn give_up(&mut self, offset: usize, flaw: Flaw, context: &Context) -> Result<Framed> {
        if !self.window.is_pipe() {
            self.window.fill(super::SHOWN_BYTES + 1)?;
        }
        let mut place = self.position;
        place.pass(&self.window.bytes()[..offset]);
        let error = flaw.explain(place, &context.settings).with_syntax_hint(self.window.bytes(), offset);
        let lost = Break::new(error.to_string(), self.position);
        let document = broken(error, self.window.bytes());
        let backing = self.window.keep()?;
        let document = self.lose_rest(lost, document, backing, self.window.position, context)?;
        Ok(Framed::Document { document, line: self.position.line })
    }

    /// Gives up at a broken value, which has begun at `start` and is being kept in `backing`. Gives its `document`
    /// with all the text that goes with it, unless the job has no use for that or it passes `record_bytes`.
    fn lose_rest(
        &mut self,
        mut lost: Break,
        mut document: DocumentRef,
        backing: Backing,
        start: u64,
        context: &Context,
    ) -> Result<DocumentRef> {
        self.given_up = true;
        if context.sets_rejects_aside {
            let limit = context.settings.record_bytes as u64;
            let has_given = self.has_given;
            self.window.skip_until(limit, |bytes| {
                lost.pass(bytes);
                // The job will fail, and must not wait for the end of a pipe first.
                if has_given && lost.hides_more() { Some(bytes.len()) } else { None }
            })?;
            let bytes = self.window.position - start;
            if self.window.ended && bytes <= limit {
                document = with_whole_text(&document, backing, bytes);
            }
        }
        self.window.stop_keeping();
        self.lost = Some(lost);
        Ok(document)
    }

    /// Reads what a broken value takes with it, up to any checksum at the end, on which the earlier rows rest.
    fn pass_lost(&mut self) -> Result<()> {
        let Some(mut lost) = self.lost.take() else { return Ok(()) };
        let has_given = self.has_given;
        let must_fail = self.window.skip_until(u64::MAX, |bytes| {
            lost.pass(bytes);
            if has_given && lost.hides_more() { Some(0) } else { None }
        })?;
        if must_fail {
            return Err(Error::reading(&self.window.name, lost.failure()));
        } else if lost.hides_more() {
            self.warning = Some(lost.warning());
        }
        Ok(())
    }

    fn long_scalar(&mut self, context: &Context) -> Result<Framed> {
        let line = self.position.line;
        let limit = context.settings.record_bytes as u64;
        if self.window.bytes()[0] != b'"' {
            let (offset, flaw) = Flaw::check(self.window.bytes(), 0).err().unwrap_or((0, Flaw::TooLarge));
            return self.give_up(offset, flaw, context);
        }
        let head = self.window.bytes()[..self.window.bytes().len().min(super::SHOWN_BYTES + 1)].to_vec();
        let backing = self.window.keep()?;
        let start = self.window.position;
        let mut measure = Measure::default();
        self.window.skip(1)?;
        self.window.skip_until(limit, |bytes| measure.end_of_string(bytes))?;
        let length = self.window.position - start;
        let mut place = self.position;
        let mut flaw = Flaw::TooLarge;
        if length <= limit {
            let string =
                backing.read(0, length as usize).map_err(|error| Error::reading(&self.window.name, error))?;
            let Err((offset, found)) = Flaw::check(&string, 0) else {
                self.window.stop_keeping();
                self.position.pass(&string);
                self.has_given = true;
                return Ok(Framed::Spans(string, vec![Span::new(0..length as usize, line)].into()));
            };
            place.pass(&string[..offset]);
            flaw = found;
        }
        let error = flaw.explain(place, &context.settings);
        let mut lost = Break::new(error.to_string(), self.position);
        lost.pass_again(&backing, length).map_err(|error| Error::reading(&self.window.name, error))?;
        let document = self.lose_rest(lost, broken(error, &head), backing, start, context)?;
        Ok(Framed::Document { document, line })
    }

    /// Replaces the stream by the same text as JSON. It is held whole.
    fn respell(&mut self, context: &Context) -> Result<Option<Framed>> {
        while !self.window.ended {
            if self.window.bytes().len() > context.settings.record_bytes {
                return self.give_up(0, Flaw::TooLarge, context).map(Some);
            }
            self.window.grow()?;
        }
        let text =
            std::str::from_utf8(self.window.bytes()).map_err(|error| (error.valid_up_to(), Flaw::Encoding));
        match text
            .and_then(|text| json5::to_json(text).map_err(|error| (error.offset, Flaw::Syntax(error.fault))))
        {
            Ok(json) => {
                let json = match self.repairs.take() {
                    Some(repairs) => Repairer::new(repairs, None).whole(json.as_bytes()),
                    None => json.into_bytes(),
                };
                self.window = Window::new(&self.window.name, Stream::from_bytes(json), &context.control);
                Ok(None)
            }
            Err((offset, flaw)) => self.give_up(offset, flaw, context).map(Some),
        }
    }
}
