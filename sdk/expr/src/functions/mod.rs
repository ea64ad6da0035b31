//! Every function and operator. One declaration gives its checks, its manual entry and its test.

mod aggregates;
mod calendar;
mod json;
mod logic;
mod numbers;
mod patterns;
mod re2;
mod signature;
mod text;
mod time;
mod windows;

use std::fmt::Display;

pub(crate) use calendar::TimePart;
pub(crate) use json::{ArrowKey, follow, member_by_arrow, member_by_key};
use jsonmill_sdk::{Code, Error, Result, Value};
pub(crate) use numbers::{average, fit_decimal};
pub(crate) use signature::{Misfit, Parameter, Signature};
pub(crate) use time::{date_of, shift};

use crate::memory::Memory;
use crate::total::TotalKind;
use crate::tree::{InWords, Node, Prepare, Prepared, Run};

/// A function or an operator.
pub struct Function {
    /// Its name, and then any others that it answers to.
    pub names: &'static [&'static str],
    /// How it is written, with the types that it takes and gives.
    pub signatures: &'static [&'static str],
    /// What it does.
    pub about: &'static str,
    /// An expression. That of an aggregate function is over a column `x` that holds 1, null, 3 and 3, and that
    /// of a window function over the same rows, ordered by `x`.
    pub example: &'static str,
    /// What the example gives, as JSON. A window function has a value for each row, with commas between them.
    pub result: &'static str,
    pub(crate) body: Body,
}

#[derive(Clone, Copy)]
pub(crate) enum Body {
    /// Null if an operand is.
    Strict(Run),
    /// As `Strict`, with the same operation on short exact numbers.
    Arithmetic(Run, InWords),
    Lenient(Run),
    Ordering(Ordering),
    Prepared(Prepare),
    /// It builds its own node, as those must that leave operands unevaluated.
    Form(fn(Vec<Node>) -> Result<Node>),
    Total(TotalKind),
    Window(WindowKind),
    /// The compiler knows it by its syntax.
    Syntax,
}

#[derive(Clone, Copy)]
pub(crate) enum WindowKind {
    RowNumber,
    Rank,
    DenseRank,
    Lag,
    Lead,
}

/// A function that asks which of its operands is greater.
#[derive(Clone, Copy)]
pub(crate) struct Ordering {
    /// `Node::Strict` or `Node::Lenient`.
    pub node: fn(Run, Vec<Node>) -> Node,
    /// For operands of one type.
    pub typed: Run,
    /// For untyped text, which may stand beside JSON.
    pub untyped: Run,
}

/// Functions that the manual lists together.
pub struct Group {
    /// The heading.
    pub title: &'static str,
    /// In the manual's order.
    pub functions: &'static [Function],
}

/// All functions and operators.
pub static GROUPS: [Group; 8] = [
    Group { title: "Logic", functions: logic::FUNCTIONS },
    Group { title: "Numbers", functions: numbers::FUNCTIONS },
    Group { title: "Text", functions: text::FUNCTIONS },
    Group { title: "Patterns", functions: patterns::FUNCTIONS },
    Group { title: "Time", functions: time::FUNCTIONS },
    Group { title: "JSON", functions: json::FUNCTIONS },
    Group { title: "Aggregates", functions: aggregates::FUNCTIONS },
    Group { title: "Windows", functions: windows::FUNCTIONS },
];

impl Function {
    /// Those of all groups.
    pub fn all() -> impl Iterator<Item = &'static Function> {
        GROUPS.iter().flat_map(|group| group.functions)
    }

    /// The one that answers to a name in lower case.
    pub fn named(name: &str) -> Option<&'static Function> {
        Function::all().find(|function| function.names.contains(&name))
    }

    /// Whether it totals a group.
    pub fn is_aggregate(&self) -> bool {
        matches!(self.body, Body::Total(_))
    }

    /// Whether only the step `window` computes it.
    pub fn is_window(&self) -> bool {
        matches!(self.body, Body::Window(_))
    }

    pub(crate) fn usage(&self) -> String {
        format!("it is written `{}`", self.signatures.join("` or `"))
    }
}

/// Declares a group's functions, each as `names: signatures, about, example => result, body;`.
macro_rules! functions {
    ($($($name:literal)|+: [$($signature:literal),+], $about:literal, $example:literal => $result:literal, $body:expr;)*) => {
        pub const FUNCTIONS: &[$crate::Function] = &[$($crate::Function {
            names: &[$($name),+],
            signatures: &[$($signature),+],
            about: $about,
            example: $example,
            result: $result,
            body: $body,
        }),*];
    };
}
use functions;

/// Operands have the types of the signature, so these only unwrap them.
#[inline]
fn string<'a>(operands: &[Value<'a>], at: usize) -> &'a str {
    if let Some(Value::String(text)) = operands.get(at) { text } else { "" }
}

#[inline]
fn integer(operands: &[Value<'_>], at: usize) -> Option<i64> {
    if let Some(Value::Integer(integer)) = operands.get(at) { Some(*integer) } else { None }
}

fn prepared(
    run: impl for<'a> Fn(&[Value<'a>], &'a Memory) -> Result<Value<'a>> + Send + Sync + 'static,
) -> Result<Prepared> {
    Ok(std::sync::Arc::new(run))
}

#[cold]
fn bad_value(problem: impl Display) -> Error {
    Error::reject(Code::BAD_VALUE, problem)
}

fn shown(value: Value<'_>) -> String {
    Error::excerpt(&value.text().unwrap_or("null".into()))
}
