//! The query language: structure, property and literal terms, joined by `+`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_sdk::json::{Ending, Scanned, Segment, text};
use jsonmill_sdk::prelude::*;

/// As many as a JSONPath may have.
const MOST_SEGMENTS: usize = 256;

/// What stands between the `+` of a query.
#[derive(Clone)]
pub enum Term {
    /// `json["a"][0]`, or a JSONPath.
    Structure(Path),
    /// The same with `.type` or `.size`.
    Property(Path, Property),
    Literal(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Property {
    Type,
    Size,
}

/// Notes across all threads whether a query ever matched.
#[derive(Clone, Default)]
pub struct Matched(Arc<AtomicBool>);

impl Matched {
    /// Once it has matched, `matched` is not asked, and no thread writes to the shared cache line again.
    #[inline]
    pub fn note(&self, matched: impl FnOnce() -> bool) {
        if !self.ever() && matched() {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn ever(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub fn parse(query: &str) -> Result<Vec<Term>> {
    if query.trim_start().starts_with('$') {
        return Ok(vec![Term::Structure(parse_path(query)?)]);
    }
    let mut parser = QueryParser { rest: query };
    parser.terms().map_err(|expected| {
        let character = query[..query.len() - parser.rest.len()].chars().count() + 1;
        Error::fail(format!("invalid query `{query}`: expected {expected} at character {character}"))
            .about(query)
    })
}

struct QueryParser<'a> {
    rest: &'a str,
}

/// The error says what was expected.
type Parsed<T> = Result<T, &'static str>;

impl QueryParser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn terms(&mut self) -> Parsed<Vec<Term>> {
        let mut terms = vec![self.term()?];
        while self.eat("+") {
            terms.push(self.term()?);
        }
        if self.rest.is_empty() { Ok(terms) } else { Err("`[`, `+` or the end") }
    }

    fn term(&mut self) -> Parsed<Term> {
        if !self.eat("json") {
            return self
                .string()
                .map(Term::Literal)
                .ok_or("`json`, a \"literal\" or a JSONPath that starts with `$`");
        }
        let mut segments = Vec::new();
        while segments.len() < MOST_SEGMENTS && self.eat("[") {
            segments.push(self.segment().ok_or("an index, a \"key\" in double quotes or `*`")?);
            if !self.eat("]") {
                return Err("`]`");
            }
        }
        let path = Path::new(segments, Ending::Value);
        if !self.eat(".") {
            Ok(Term::Structure(path))
        } else if self.eat("type") {
            Ok(Term::Property(path, Property::Type))
        } else if self.eat("size") {
            Ok(Term::Property(path, Property::Size))
        } else {
            Err("`type` or `size` (a member is written [\"key\"])")
        }
    }

    fn segment(&mut self) -> Option<Segment> {
        if self.eat("*") {
            return Some(Segment::wildcard());
        }
        let (digits, rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        let Ok(index) = digits.parse() else { return self.string().map(Segment::name) };
        self.rest = rest;
        Some(Segment::index(index))
    }

    fn string(&mut self) -> Option<String> {
        if !self.rest.starts_with('"') {
            return None;
        }
        let end = text::string_end(self.rest.as_bytes(), 0)?;
        let string = Scanned::parse(&self.rest[..end]).ok()?.root().as_str()?.into_owned();
        self.rest = &self.rest[end..];
        Some(string)
    }
}
