//! Filter expressions and their evaluation.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::ControlFlow;

use super::tree::{Expression, Operand, Query, Segment};
use crate::memo::Matches;
use crate::{Decimal, Kind, Node, compare_untyped};

/// A filter expression on its own, such as `@.size > 3 && @.kind == $.wanted`.
///
/// The caller answers the queries that start at `@`, so the subject need not be one scanned text.
#[derive(Clone, Debug)]
pub struct Filter {
    pub(super) expression: Expression,
    pub(super) questions: Vec<Question>,
    pub(super) root_paths: Vec<Vec<Segment>>,
}

/// A query from `@` that a [`Filter`] needs answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Question {
    /// The steps after `@`.
    pub segments: Vec<Segment>,
    /// Whether it is compared with another query, so that [`Answer::Container`] won't do.
    pub needs_contents: bool,
    /// Whether it is compared with a number that the filter spells out.
    pub meets_number: bool,
    /// Whether only the number of its matches counts, as in a test for existence.
    pub is_counted: bool,
}

/// What a [`Question`] found.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Answer<'a> {
    /// Exactly this value.
    One(Node<'a>),
    /// Exactly this string, which spells an instant. See [`Filter::holds_with_instants`].
    Instant(Node<'a>),
    /// Exactly this string, for which no type was asked. Beside a number it is the
    /// [plain number](Decimal::parse_plain) that it spells, and two such go by [`compare_untyped`].
    UntypedText(Node<'a>),
    /// Exactly one array or object, with this many children.
    Container(usize),
    /// This many values: none, or several.
    Count(usize),
}

impl Filter {
    /// What [`holds`](Self::holds) needs answered.
    pub fn questions(&self) -> &[Question] {
        &self.questions
    }

    /// The queries that start at `$`.
    pub fn root_paths(&self) -> impl Iterator<Item = &[Segment]> {
        self.root_paths.iter().map(Vec::as_slice)
    }

    /// Evaluates it, given one answer for each question.
    pub fn holds(&self, answers: &[Answer<'_>], root: Node<'_>) -> bool {
        self.holds_with_instants(answers, root, &|_| None)
    }

    /// As [`holds`](Self::holds). An [`Answer::Instant`] and a string compare by the times that
    /// `instant` reads from them, or as text where it reads none.
    pub fn holds_with_instants(
        &self,
        answers: &[Answer<'_>],
        root: Node<'_>,
        instant: &dyn Fn(&str) -> Option<i64>,
    ) -> bool {
        self.expression.holds(&Scope { current: root, root, answers, instant })
    }
}

/// What `@` and `$` stand for while an expression is evaluated.
pub(super) struct Scope<'a> {
    current: Node<'a>,
    root: Node<'a>,
    answers: &'a [Answer<'a>],
    instant: &'a dyn Fn(&str) -> Option<i64>,
}

impl<'a> Scope<'a> {
    pub fn at(current: Node<'a>, root: Node<'a>) -> Self {
        Scope { current, root, answers: &[], instant: &|_| None }
    }

    /// The values of a comparison's two sides, or their order if an answer has said how to read them.
    fn compared(&self, left: &'a Operand, right: &'a Operand) -> Compared<'a> {
        let left_value = left.value(self);
        let right_value = right.value(self);
        if self.is_instant(left) || self.is_instant(right) {
            let read = |value| match value {
                Value::Node(node) => (self.instant)(&node.as_str()?),
                _ => None,
            };
            if let (Some(left), Some(right)) = (read(left_value), read(right_value)) {
                return Compared::Order(left.cmp(&right));
            }
        }
        let order = match (self.untyped_text(left), self.untyped_text(right)) {
            (None, None) => None,
            (Some(left), Some(right)) => Some(compare_untyped(&left, &right)),
            (Some(left), None) => right_value.order_of_text(&left),
            (None, Some(right)) => left_value.order_of_text(&right).map(Ordering::reverse),
        };
        order.map_or(Compared::Values(left_value, right_value), Compared::Order)
    }

    #[inline]
    fn untyped_text(&self, operand: &Operand) -> Option<Cow<'a, str>> {
        let Operand::Value(query) = operand else { return None };
        match self.answers.get(query.number) {
            Some(Answer::UntypedText(text)) if query.relative => text.as_str(),
            _ => None,
        }
    }

    #[inline]
    fn is_instant(&self, operand: &Operand) -> bool {
        matches!(operand, Operand::Value(query) if matches!(self.answers.get(query.number), Some(Answer::Instant(_))))
    }
}

enum Compared<'a> {
    Order(Ordering),
    Values(Value<'a>, Value<'a>),
}

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    /// The RFC's word for the value of a query that has no single match.
    Nothing,
    Node(Node<'a>),
    Integer(usize),
    Container(usize),
}

impl Query {
    /// Stops counting at `enough`.
    fn answer<'a>(&self, scope: &Scope<'a>, enough: usize) -> Answer<'a> {
        if self.relative
            && let Some(answer) = scope.answers.get(self.number)
        {
            return *answer;
        }
        let start = if self.relative { scope.current } else { scope.root };
        let find = || {
            let mut found = Matches { count: 0, last: start.index() };
            let _ = Segment::visit_all(&self.segments, start, scope.root, &mut |node| {
                found = Matches { count: found.count + 1, last: node.index() };
                if found.count < enough { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            found
        };
        // A query from `$` has the same answer for every child that the filter looks at.
        let found = match start.memo() {
            Some(memo) if !self.relative => memo.matches(self.id, start.index(), find),
            _ => find(),
        };
        if found.count == 1 { Answer::One(start.moved_to(found.last)) } else { Answer::Count(found.count) }
    }

    fn needs_root(&self) -> bool {
        !self.relative || self.segments.iter().any(Segment::needs_root)
    }
}

impl Operand {
    pub fn value<'a>(&'a self, scope: &Scope<'a>) -> Value<'a> {
        match self {
            Operand::Literal(literal) => Value::Node(literal.root()),
            // Two matches are enough to know that there is no single one.
            Operand::Value(query) => match query.answer(scope, 2) {
                Answer::One(node) | Answer::Instant(node) | Answer::UntypedText(node) => Value::Node(node),
                Answer::Container(length) => Value::Container(length),
                Answer::Count(_) => Value::Nothing,
            },
            Operand::Count(query) => match query.answer(scope, usize::MAX) {
                Answer::Count(count) => Value::Integer(count),
                _ => Value::Integer(1),
            },
            Operand::Length(operand) => match operand.value(scope) {
                Value::Node(node) => node.length().map_or(Value::Nothing, Value::Integer),
                Value::Container(length) => Value::Integer(length),
                _ => Value::Nothing,
            },
        }
    }

    pub fn needs_root(&self) -> bool {
        match self {
            Operand::Literal(_) => false,
            Operand::Value(query) | Operand::Count(query) => query.needs_root(),
            Operand::Length(operand) => operand.needs_root(),
        }
    }
}

impl Value<'_> {
    fn order(self, other: Value<'_>) -> Option<Ordering> {
        match (self, other) {
            (Value::Integer(left), Value::Integer(right)) => Some(left.cmp(&right)),
            (Value::Node(_), Value::Integer(_)) => other.order(self).map(Ordering::reverse),
            (Value::Integer(left), Value::Node(right)) => match right.source().parse() {
                Ok(right) => Some(left.cmp(&right)),
                Err(_) => Some(Decimal::parse(&left.to_string())?.cmp(&right.as_decimal()?)),
            },
            (Value::Node(left), Value::Node(right)) if left.kind() == Kind::Number => {
                match (left.source().parse::<i64>(), right.source().parse()) {
                    (Ok(left), Ok(right)) => Some(left.cmp(&right)),
                    _ => Some(left.as_decimal()?.cmp(&right.as_decimal()?)),
                }
            }
            (Value::Node(left), Value::Node(right)) => Some(left.as_str()?.cmp(&right.as_str()?)),
            _ => None,
        }
    }

    /// How the number that `text` spells compares with this one, if both are numbers.
    fn order_of_text(self, text: &str) -> Option<Ordering> {
        let spelled = Decimal::parse_plain(text)?;
        match self {
            Value::Node(node) => Some(spelled.cmp(&node.as_decimal()?)),
            Value::Integer(count) => Some(spelled.cmp(&Decimal::parse(&count.to_string())?)),
            Value::Nothing | Value::Container(_) => None,
        }
    }

    fn equals(self, other: Value<'_>) -> bool {
        match (self, other) {
            (Value::Nothing, Value::Nothing) => true,
            (Value::Node(left), Value::Node(right)) => left.equals(right),
            _ => self.order(other) == Some(Ordering::Equal),
        }
    }
}

impl Expression {
    pub fn holds(&self, scope: &Scope<'_>) -> bool {
        match self {
            Expression::Any(parts) => parts.iter().any(|part| part.holds(scope)),
            Expression::All(parts) => parts.iter().all(|part| part.holds(scope)),
            Expression::Not(inner) => !inner.holds(scope),
            Expression::Exists(query) => !matches!(query.answer(scope, 1), Answer::Count(0)),
            Expression::Equal(left, right) => match scope.compared(left, right) {
                Compared::Order(order) => order.is_eq(),
                Compared::Values(left, right) => left.equals(right),
            },
            Expression::Less { left, right, or_equal } => {
                let order = match scope.compared(left, right) {
                    Compared::Order(order) => order,
                    Compared::Values(left, right) => match left.order(right) {
                        Some(order) => order,
                        None => return *or_equal && left.equals(right),
                    },
                };
                order.is_lt() || (*or_equal && order.is_eq())
            }
            Expression::Matches(subject, pattern) => match subject.value(scope) {
                Value::Node(node) => node.as_str().is_some_and(|text| pattern.matches(&text, scope)),
                _ => false,
            },
        }
    }

    pub fn needs_root(&self) -> bool {
        match self {
            Expression::Any(parts) | Expression::All(parts) => parts.iter().any(Expression::needs_root),
            Expression::Not(inner) => inner.needs_root(),
            Expression::Exists(query) => query.needs_root(),
            Expression::Equal(left, right) | Expression::Less { left, right, .. } => {
                left.needs_root() || right.needs_root()
            }
            Expression::Matches(subject, pattern) => subject.needs_root() || pattern.needs_root(),
        }
    }
}
