//! Aggregate functions. What they give doesn't depend on the order in which rows are added or tallies merged.

mod float_sum;
mod tally;

use float_sum::FloatSum;
use jsonmill_sdk::{Column, Error, JsonText, Result, Type, Value};
pub use tally::Tally;
use tally::{Held, State};

use crate::exact::parse_short;
use crate::tree::{Constant, Node};
use crate::types::{compare, compare_untyped};
use crate::{Exact, Expression, Local, Scope};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Count,
    Sum,
    /// The sum for an average, which no 64 bits bound.
    Average,
    Least,
    Greatest,
    First,
    Last,
    Join,
    List,
}

/// One call of an aggregate function.
///
/// For each row, [`add`](Self::add) its [`operand`](Self::operand) to the group's [`Tally`]. At the end,
/// [`finish`](Self::finish) puts the result where the group's expressions find it.
#[derive(Clone)]
pub struct Total {
    pub(crate) kind: Kind,
    pub(crate) operand: Expression,
    pub(crate) filter: Option<Expression>,
    pub(crate) separator: String,
    pub(crate) distinct: bool,
    pub(crate) local: Local,
}

/// An operand that takes no computing, and that no row can fail.
#[derive(Clone, Copy)]
pub enum PlainOperand {
    /// An input column as it is.
    Column(Column),
    /// The same for all rows.
    Constant(Value<'static>),
}

impl Total {
    /// Whether the caller must add only the first of equal operands in a group.
    pub fn is_distinct(&self) -> bool {
        self.distinct
    }

    /// Where [`operand`](Self::operand) can be had without a scope, if it can.
    pub fn plain_operand(&self) -> Option<PlainOperand> {
        let needs_check = self.operand.gives == Some(Type::BigNumber);
        match &self.operand.node {
            _ if self.filter.is_some() || needs_check => None,
            Node::Column(column) => Some(PlainOperand::Column(*column)),
            Node::Constant(Constant::Fixed(value)) => Some(PlainOperand::Constant(*value)),
            _ => None,
        }
    }

    /// What a row whose operand has this value contributes, if anything.
    #[inline(always)]
    pub fn contribution<'a>(&self, value: Value<'a>) -> Option<Value<'a>> {
        (!value.is_null() || matches!(self.kind, Kind::First | Kind::Last | Kind::List)).then_some(value)
    }

    /// Whether an expression is this call and nothing more.
    pub fn is_all_of(&self, expression: &Expression) -> bool {
        matches!(expression.node, Node::Local(local) if local.0 == self.local.0)
    }

    /// What a row contributes, if anything. The error rejects the row; adding can't fail.
    #[inline(always)]
    pub fn operand<'a>(&'a self, scope: &Scope<'a>) -> Result<Option<Value<'a>>> {
        if let Some(filter) = &self.filter
            && !scope.holds(filter)?
        {
            return Ok(None);
        }
        match (scope.evaluate(&self.operand)?, self.kind) {
            (value @ Value::BigNumber(digits), Kind::Sum | Kind::Average) => {
                Exact::parse(digits).map(|_| Some(value))
            }
            (value, _) => Ok(self.contribution(value)),
        }
    }

    /// Does what [`add`](Self::add) would, if that takes no position and leaves the tally's size as it is.
    #[inline(always)]
    pub fn add_in_place(&self, tally: &mut Tally, value: Value<'_>) -> bool {
        let state = &mut tally.0;
        match (self.kind, value, &mut *state) {
            (Kind::Count, _, State::Word(_) | State::Empty) => self.add_word(state, 1),
            (Kind::Sum | Kind::Average, Value::Integer(units), State::Empty) => {
                *state = State::ShortSum { units, scale: 0 }
            }
            (Kind::Sum | Kind::Average, Value::Integer(more), State::ShortSum { units, scale: 0 }) => {
                let Some(sum) = units.checked_add(more) else { return false };
                *units = sum;
            }
            (
                Kind::Least | Kind::Greatest,
                Value::Integer(word) | Value::Timestamp(word),
                State::Word(_) | State::Empty,
            ) => self.add_word(state, word),
            _ => return false,
        }
        true
    }

    /// Takes in the operand of the row at `position`.
    pub fn add(&self, tally: &mut Tally, position: u64, value: Value<'_>) {
        match (self.kind, value) {
            _ if self.add_in_place(tally, value) => {}
            (Kind::Sum | Kind::Average, Value::Integer(integer)) => tally.0.add_short(integer, 0),
            _ => self.add_other(&mut tally.0, position, value),
        }
    }

    #[inline(always)]
    fn add_word(&self, state: &mut State, word: i64) {
        match (self.kind, state) {
            (Kind::Least, State::Word(known)) => *known = word.min(*known),
            (Kind::Greatest, State::Word(known)) => *known = word.max(*known),
            (_, State::Word(known)) => *known += word,
            (_, state) => *state = State::Word(word),
        }
    }

    fn add_other(&self, state: &mut State, position: u64, value: Value<'_>) {
        match (self.kind, value, state) {
            (Kind::Sum | Kind::Average, Value::Number(number), state) => {
                state.add_float(FloatSum::of(number))
            }
            (Kind::Sum | Kind::Average, Value::BigNumber(digits), state) => match parse_short(digits) {
                Some((units, scale)) => state.add_short(units, scale),
                None => Exact::parse(digits).iter().for_each(|number| state.add_exact(number)),
            },
            (Kind::Join | Kind::List, _, State::Held(held)) => held.push(position, value),
            (_, _, State::Held(held)) => {
                if held.values().next().is_none_or(|known| self.prefers((position, value), known)) {
                    held.0.clear();
                    held.push(position, value);
                }
            }
            (_, _, state) => {
                let mut held = Box::<Held>::default();
                held.push(position, value);
                *state = State::Held(held);
            }
        }
    }

    /// Of equal values that are spelled differently, the earlier stays.
    fn prefers(
        &self,
        (position, value): (u64, Value<'_>),
        (known_position, known): (u64, Value<'_>),
    ) -> bool {
        let compare = if self.operand.is_untyped_text() { compare_untyped } else { compare };
        let by_position = position.cmp(&known_position);
        match self.kind {
            Kind::Least => compare(value, known).then(by_position).is_lt(),
            Kind::Greatest => compare(known, value).then(by_position).is_lt(),
            Kind::Last => by_position.is_gt(),
            _ => by_position.is_lt(),
        }
    }

    /// Takes in another tally of the same group.
    pub fn merge(&self, tally: &mut Tally, other: Tally) {
        match (&mut tally.0, other.0) {
            (_, State::Empty) => {}
            (state @ State::Empty, other) => *state = other,
            (state, State::Word(word)) => self.add_word(state, word),
            (state, State::ShortSum { units, scale }) => state.add_short(units, scale),
            (state, State::Sum(sum)) => state.add_exact(&sum),
            (state, State::FloatSum(sum)) => state.add_float(*sum),
            (state, State::Held(held)) => {
                held.values().for_each(|(position, value)| self.add_other(state, position, value))
            }
        }
    }

    /// Gives the result to the scope of the group. The error is a total that its type can't hold.
    pub fn finish(&self, tally: &Tally, scope: &mut Scope<'_>) -> Result<()> {
        scope.set_input(self.local, self.result(tally, &mut String::new())?);
        Ok(())
    }

    /// The result itself. It may be written to `text`, which must be empty.
    #[inline(always)]
    pub fn result<'v>(&self, tally: &'v Tally, text: &'v mut String) -> Result<Value<'v>> {
        match (&tally.0, self.operand.gives) {
            (State::Word(word), Some(Type::Timestamp)) => Ok(Value::Timestamp(*word)),
            (State::Word(word), _) => Ok(Value::Integer(*word)),
            (State::ShortSum { units, .. }, Some(Type::Integer)) if self.kind == Kind::Sum => {
                Ok(Value::Integer(*units))
            }
            _ => self.other_result(tally, text),
        }
    }

    fn other_result<'v>(&self, tally: &'v Tally, text: &'v mut String) -> Result<Value<'v>> {
        Ok(match (&tally.0, self.operand.gives) {
            (State::Empty, _) if self.kind == Kind::Count => Value::Integer(0),
            (State::Empty, _) => Value::Null,
            (State::FloatSum(sum), _) => finite(sum.to_f64())?,
            (State::Held(held), _) => self.gather(held, text),
            (sum, _) if self.kind == Kind::Average => finite(sum.exact().to_f64())?,
            (sum, Some(Type::Integer)) => Value::Integer(sum.exact().units.to_i64().ok_or_else(|| {
                Error::fail(format!(
                    "the sum {} doesn't fit 64 bits; cast the operand to bignumber",
                    sum.exact()
                ))
            })?),
            (sum, _) => {
                sum.exact().write(text)?;
                Value::BigNumber(text)
            }
        })
    }

    fn gather<'v>(&self, held: &'v Held, text: &'v mut String) -> Value<'v> {
        if !matches!(self.kind, Kind::Join | Kind::List) {
            return held.values().next().map_or(Value::Null, |(_, value)| value);
        }
        let mut values: Vec<_> = held.values().collect();
        values.sort_by_key(|(position, _)| *position);
        text.extend((self.kind == Kind::List).then_some('['));
        for (index, (_, value)) in values.into_iter().enumerate() {
            text.push_str(if index > 0 { &self.separator } else { "" });
            if self.kind == Kind::List { value.write_json(text) } else { value.write_text(text) }
        }
        if self.kind == Kind::Join {
            return Value::String(text);
        }
        text.push(']');
        Value::Json(JsonText::trusted(text))
    }
}

fn finite(sum: f64) -> Result<Value<'static>> {
    if sum.is_finite() {
        Ok(Value::Number(sum))
    } else {
        Err(Error::fail("the sum is too large for a number"))
    }
}
