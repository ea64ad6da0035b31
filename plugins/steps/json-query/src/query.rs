//! The query language: structure, property and literal expressions, joined by `+`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_sdk::json::{Ending, Scanned, Segment, text};
use jsonmill_sdk::prelude::*;

/// As many as a JSONPath may have.
const MOST_SEGMENTS: usize = 256;

#[derive(Clone)]
pub enum Expression {
    Structure(Path),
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

pub fn parse(query: &str) -> Result<Vec<Expression>> {
    if query.trim_start().starts_with('$') {
        return Ok(vec![Expression::Structure(parse_path(query)?)]);
    }
    let mut parser = Parser { rest: query };
    parser.expressions().map_err(|expected| {
        let character = query[..query.len() - parser.rest.len()].chars().count() + 1;
        Error::fail(format!("invalid query `{query}`: expected {expected} at character {character}"))
            .about(query)
    })
}

struct Parser<'a> {
    rest: &'a str,
}

type Parsed<T> = Result<T, &'static str>;

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expressions(&mut self) -> Parsed<Vec<Expression>> {
        let mut expressions = vec![self.expression()?];
        while self.eat("+") {
            expressions.push(self.expression()?);
        }
        if self.rest.is_empty() { Ok(expressions) } else { Err("`[`, `+` or the end") }
    }

    fn expression(&mut self) -> Parsed<Expression> {
        if !self.eat("json") {
            return self
                .string()
                .map(Expression::Literal)
                .ok_or("`json`, a \"literal\" or a JSONPath that starts with `$`");
        }
        let mut segments = Vec::new();
        while segments.len() < MOST_SEGMENTS && self.eat("[") {
            segments.push(self.segment().ok_or("an index, a \"key\" in double quotes or `*`")?);
            self.eat("]").then_some(()).ok_or("`]`")?;
        }
        let path = Path::new(segments, Ending::Value);
        match self.eat(".") {
            false => Ok(Expression::Structure(path)),
            true if self.eat("type") => Ok(Expression::Property(path, Property::Type)),
            true if self.eat("size") => Ok(Expression::Property(path, Property::Size)),
            true => Err("`type` or `size` (a member is written [\"key\"])"),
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
        let end = self.rest.starts_with('"').then(|| text::string_end(self.rest.as_bytes(), 0))??;
        let string = Scanned::parse(&self.rest[..end]).ok()?.root().as_str()?.into_owned();
        self.rest = &self.rest[end..];
        Some(string)
    }
}
