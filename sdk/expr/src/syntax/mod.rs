//! From text to a tree that knows where each part was written.

mod parser;
mod primary;
mod token;

use std::fmt::Display;
use std::ops::Range;

use jsonmill_sdk::json::Segment;
use jsonmill_sdk::{Error, Type};
pub use parser::parse;

pub type Span = Range<usize>;

pub struct Syntax {
    pub form: Form,
    pub span: Span,
    /// How many levels stand below it. A chain such as `a + b + c` grows high without nesting the parser's calls.
    height: usize,
}

pub enum Form {
    Null,
    Boolean(bool),
    /// With its sign, if it has one.
    Numeral(String),
    Text(String),
    /// `date '2026-01-31'`
    Typed(Type, String),
    Name(String),
    Variable(String),
    /// `a.b` and `a[b]`
    Member(Box<Syntax>, Box<Syntax>),
    Cast(Box<Syntax>, Target),
    Interval(Vec<Period>),
    /// A function or an operator.
    Call(Box<Call>),
    Case(Box<Case>),
}

#[derive(Clone, Copy)]
pub enum Target {
    Plain(Type),
    Decimal { precision: u32, scale: u32 },
}

pub struct Period {
    pub count: Syntax,
    pub unit: String,
}

#[derive(Default)]
pub struct Call {
    /// In lower case.
    pub name: String,
    pub name_span: Span,
    pub operands: Vec<Syntax>,
    pub distinct: bool,
    pub filter: Option<Syntax>,
}

#[derive(Default)]
pub struct Case {
    pub subject: Option<Syntax>,
    pub whens: Vec<Syntax>,
    /// One more than `whens` if there is an `else`.
    pub results: Vec<Syntax>,
}

impl Syntax {
    /// The key of a member as a step of a path, if it is written out.
    pub fn as_segment(&self) -> Option<Segment> {
        match &self.form {
            Form::Text(name) => Some(Segment::name(name)),
            Form::Numeral(index) => index.parse::<i32>().ok().map(|index| Segment::index(index.into())),
            _ => None,
        }
    }
}

impl Form {
    /// How many levels stand below it.
    fn height(&self) -> usize {
        let parts: Vec<&Syntax> = match self {
            Form::Member(base, key) => vec![base, key],
            Form::Cast(operand, _) => vec![operand],
            Form::Interval(periods) => periods.iter().map(|period| &period.count).collect(),
            Form::Call(call) => call.operands.iter().chain(&call.filter).collect(),
            Form::Case(case) => case.subject.iter().chain(&case.whens).chain(&case.results).collect(),
            _ => Vec::new(),
        };
        parts.iter().map(|part| part.height + 1).max().unwrap_or(0)
    }
}

/// A job error that points at a part of the expression.
pub fn wrong(source: &str, span: &Span, problem: impl Display) -> Error {
    Error::fail(problem).about_part(source, span.clone())
}
