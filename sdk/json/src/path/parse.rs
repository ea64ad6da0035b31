//! The grammar of paths and their segments. Filters are in `parse_filter`.

use super::tree::Selector;
use super::{Ending, Path, PathError, Question, Segment};
use crate::text;

/// Evaluation recurses once for each segment and each nested filter, and a path may come from data.
const MOST_SEGMENTS: usize = 256;
pub(super) const LENGTH_CALL: &str = ".length()";

pub(super) type Parsed<T> = Result<T, PathError>;

pub(super) struct Parser<'t> {
    text: &'t str,
    pub rest: &'t str,
    pub strict: bool,
    pub nesting: usize,
    /// How many bracketed filters enclose the place being read.
    pub filters: usize,
    segments: usize,
    pub questions: Vec<Question>,
    pub root_paths: Vec<Vec<Segment>>,
}

impl<'t> Parser<'t> {
    pub fn new(text: &'t str, strict: bool) -> Self {
        let questions = Vec::new();
        let root_paths = Vec::new();
        Parser { text, rest: text, strict, nesting: 0, filters: 0, segments: 0, questions, root_paths }
    }

    pub fn fail<T>(&self, message: impl Into<String>) -> Parsed<T> {
        let character = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        Err(PathError { message: message.into(), character })
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    pub fn blank(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }

    /// Takes `token` and the white space around it, or nothing.
    pub fn eat_spaced(&mut self, token: &str) -> bool {
        let before = self.rest;
        self.blank();
        let found = self.eat(token);
        if found {
            self.blank()
        } else {
            self.rest = before
        }
        found
    }

    pub fn close(&mut self, token: &str) -> Parsed<()> {
        self.blank();
        if self.eat(token) {
            Ok(())
        } else if self.rest.starts_with('=') {
            // That has the better message for a lone `=`.
            self.end()
        } else {
            self.fail(format!("expected `{token}`"))
        }
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'t str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|next| !wanted(next)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    pub fn end(&self) -> Parsed<()> {
        match self.rest.chars().next() {
            None => Ok(()),
            Some('=') => self.fail("unexpected `=` (comparison is `==`)"),
            Some(_) if self.rest.trim_start().starts_with('+') => self.fail("JSONPath has no `+`"),
            Some(other) => self.fail(format!("unexpected `{other}`")),
        }
    }

    pub fn path(mut self) -> Parsed<Path> {
        // `@id` is the member of that name, as in JSON-LD.
        let bare_name = self.rest.strip_prefix('@').is_some_and(|rest| rest.starts_with(is_name_part));
        let relative = !self.strict && !bare_name && self.eat("@");
        let mut segments = Vec::new();
        if !relative && !self.eat("$") {
            if self.strict || self.rest.is_empty() {
                return self.fail("expected `$`");
            } else if !self.rest.starts_with(['[', '.']) {
                segments.push(Segment::of(self.shorthand()?));
            }
        }
        segments.extend(self.segments()?);
        let ending = if self.strict {
            Ending::Value
        } else if self.eat("~") {
            Ending::Key
        } else if self.eat(LENGTH_CALL) {
            Ending::Length
        } else {
            Ending::Value
        };
        self.end()?;
        Ok(Path { relative, segments, ending })
    }

    pub fn segments(&mut self) -> Parsed<Vec<Segment>> {
        let mut segments = Vec::new();
        let enclosing = self.segments;
        loop {
            let before = self.rest;
            self.blank();
            if !self.rest.starts_with(['.', '[']) || self.rest.starts_with(LENGTH_CALL) {
                self.rest = before;
                self.segments = enclosing;
                return Ok(segments);
            }
            self.segments += 1;
            if self.segments > MOST_SEGMENTS {
                return self.fail(format!("more than {MOST_SEGMENTS} segments"));
            }
            let descends = self.eat("..");
            let dotted = !descends && self.eat(".");
            let bracketed = !(dotted && self.strict) && self.eat("[");
            let selectors = if bracketed { self.selectors()? } else { vec![self.shorthand()?] };
            segments.push(Segment { descends, selectors });
        }
    }

    fn shorthand(&mut self) -> Parsed<Selector> {
        if self.eat("*") {
            return Ok(Selector::Wildcard);
        }
        let strict = self.strict;
        if strict && self.rest.starts_with(|first: char| first.is_ascii_digit()) {
            return self.fail("a name can't start with a digit");
        }
        match self
            .take_while(|next| is_name_part(next) || !strict && matches!(next, '-' | '@' | '$' | ':' | '#'))
        {
            "" => self.fail("expected a name or `*`"),
            name => Ok(Selector::Name(name.to_owned())),
        }
    }

    fn selectors(&mut self) -> Parsed<Vec<Selector>> {
        self.blank();
        let mut selectors = vec![self.selector()?];
        while self.eat_spaced(",") {
            selectors.push(self.selector()?);
        }
        self.close("]")?;
        Ok(selectors)
    }

    fn selector(&mut self) -> Parsed<Selector> {
        if self.rest.starts_with(['\'', '"']) {
            return Ok(Selector::Name(self.string()?));
        } else if self.eat("*") {
            return Ok(Selector::Wildcard);
        } else if self.eat_spaced("?") {
            self.filters += 1;
            let filter = self.expression()?;
            self.filters -= 1;
            return Ok(Selector::Filter(Box::new(filter)));
        }
        let start = self.integer()?;
        if !self.eat_spaced(":") {
            return start.map_or_else(
                || self.fail("expected a name in quotes, an index, `*`, a slice or a filter"),
                |index| Ok(Selector::Index(index)),
            );
        }
        let end = self.integer()?;
        let step = if self.eat_spaced(":") { self.integer()? } else { None };
        Ok(Selector::Slice { start, end, step: step.unwrap_or(1) })
    }

    fn integer(&mut self) -> Parsed<Option<i64>> {
        let written = self.take_while(|next| next == '-' || next.is_ascii_digit());
        match written.parse::<i64>() {
            _ if written.is_empty() => Ok(None),
            // The RFC allows what a float holds exactly, without leading zeros or `-0`.
            Ok(value) if value.unsigned_abs() < 1 << 53 && value.to_string() == written => Ok(Some(value)),
            _ => self.fail(format!("`{written}` is not a valid index")),
        }
    }

    /// A string in either kind of quotes.
    pub fn string(&mut self) -> Parsed<String> {
        let quote = if self.rest.starts_with('"') { "\"" } else { "'" };
        self.eat(quote);
        let mut value = String::new();
        loop {
            value += self.take_while(|next| next >= ' ' && next != '\\' && !quote.starts_with(next));
            if self.eat(quote) {
                return Ok(value);
            }
            let bytes = self.rest.as_bytes();
            let unit = |at: usize| bytes.get(at..at + 6).and_then(text::code_unit);
            let valid = match bytes {
                // A high surrogate needs a low one after it, and a low one can't stand alone.
                [b'\\', b'u', ..] => match unit(0) {
                    Some(0xD800..0xDC00) => matches!(unit(6), Some(0xDC00..0xE000)),
                    unit => !matches!(unit, None | Some(0xDC00..0xE000)),
                },
                [b'\\', letter, ..] => b"bfnrt/\\".contains(letter) || quote.as_bytes() == [*letter],
                _ => return self.fail(format!("expected the closing {quote}")),
            };
            if !valid {
                return self.fail("invalid escape");
            }
            let (character, length) = text::unescape(bytes);
            value.push(character);
            self.rest = &self.rest[length..];
        }
    }
}

fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || !character.is_ascii()
}
