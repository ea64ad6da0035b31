//! A path as it has been parsed. Segments hold filters and filters hold segments, so all are declared here.

use regex::Regex;

use crate::Scanned;
use crate::memo::QueryId;

/// One step of a [`Path`](super::Path). Two segments are equal however they were spelled.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub(super) descends: bool,
    pub(super) selectors: Vec<Selector>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Selector {
    Name(String),
    Index(i64),
    Wildcard,
    Slice { start: Option<i64>, end: Option<i64>, step: i64 },
    Filter(Box<Expression>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Expression {
    Any(Vec<Expression>),
    All(Vec<Expression>),
    Not(Box<Expression>),
    Exists(Query),
    Equal(Operand, Operand),
    Less { left: Operand, right: Operand, or_equal: bool },
    Matches(Operand, Pattern),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Operand {
    Literal(Box<Scanned>),
    /// The query's only match.
    Value(Query),
    Count(Query),
    Length(Box<Operand>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Query {
    /// It starts at `@`.
    pub relative: bool,
    pub segments: Vec<Segment>,
    /// Its place among a [`Filter`](super::Filter)'s questions, or `usize::MAX` if it is none of them.
    pub number: usize,
    pub id: QueryId,
}

#[derive(Clone, Debug)]
pub(super) enum Pattern {
    /// `None` is an invalid pattern, which the RFC says matches nothing.
    Fixed(Option<Regex>),
    /// The document holds the pattern.
    FromData {
        source: Operand,
        /// It must match all of the text, as for `match` and not for `search`.
        whole: bool,
    },
}
