//! Aggregate functions. What they give doesn't depend on the order in which rows are added or tallies merged.

mod float_sum;
mod tally;

use float_sum::FloatSum;
use jsonmill_sdk::{Column, Error, JsonText, Result, Type, Value};
pub use tally::Tally;
use tally::{Held, TallyState};

use crate::exact::parse_short;
use crate::tree::{Constant, Node};
use crate::types::{compare, compare_untyped};
use crate::{Exact, Expression, Local, Scope};

#[derive(Clone, Copy, PartialEq)]
pub enum TotalKind {
    Count,
    Sum,
    /// The sum for an average, which no 64 bits bound.
    Average,
    Least,
    Greatest,
    First,
    Last,
    /// `string_agg`
    Join,
    List,
}

/// One call of an aggregate function.
///
/// For each row, [`add`](Self::add) its [`operand`](Self::operand) to the group's [`Tally`]. At the end,
/// [`finish`](Self::finish) puts the result where the group's expressions find it.
#[derive(Clone)]
pub struct Total {
    pub(crate) kind: TotalKind,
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
        // A number with too many digits must reject its row, which only `operand` can have done.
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
        let takes_null = || matches!(self.kind, TotalKind::First | TotalKind::Last | TotalKind::List);
        if !value.is_null() || takes_null() { Some(value) } else { None }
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
            // Too many digits reject the row now, since adding them can't fail.
            (value @ Value::BigNumber(digits), TotalKind::Sum | TotalKind::Average) => {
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
            (TotalKind::Count, _, TallyState::Word(_) | TallyState::Empty) => self.add_word(state, 1),
            (TotalKind::Sum | TotalKind::Average, Value::Integer(units), TallyState::Empty) => {
                *state = TallyState::ShortSum { units, scale: 0 }
            }
            (
                TotalKind::Sum | TotalKind::Average,
                Value::Integer(more),
                TallyState::ShortSum { units, scale: 0 },
            ) => {
                let Some(sum) = units.checked_add(more) else { return false };
                *units = sum;
            }
            (
                TotalKind::Least | TotalKind::Greatest,
                Value::Integer(word) | Value::Timestamp(word),
                TallyState::Word(_) | TallyState::Empty,
            ) => self.add_word(state, word),
            _ => return false,
        }
        true
    }

    /// Takes in the operand of the row at `position`.
    pub fn add(&self, tally: &mut Tally, position: u64, value: Value<'_>) {
        if self.add_in_place(tally, value) {
            return;
        }
        match (self.kind, value) {
            (TotalKind::Sum | TotalKind::Average, Value::Integer(integer)) => tally.0.add_short(integer, 0),
            _ => self.add_other(&mut tally.0, position, value),
        }
    }

    #[inline(always)]
    fn add_word(&self, state: &mut TallyState, word: i64) {
        match (self.kind, state) {
            (TotalKind::Least, TallyState::Word(known)) => *known = word.min(*known),
            (TotalKind::Greatest, TallyState::Word(known)) => *known = word.max(*known),
            (_, TallyState::Word(known)) => *known += word,
            (_, state) => *state = TallyState::Word(word),
        }
    }

    fn add_other(&self, state: &mut TallyState, position: u64, value: Value<'_>) {
        match (self.kind, value, state) {
            (TotalKind::Sum | TotalKind::Average, Value::Number(number), state) => {
                state.add_float(FloatSum::of(number))
            }
            (TotalKind::Sum | TotalKind::Average, Value::BigNumber(digits), state) => {
                match parse_short(digits) {
                    Some((units, scale)) => state.add_short(units, scale),
                    None => Exact::parse(digits).iter().for_each(|number| state.add_exact(number)),
                }
            }
            (TotalKind::Join | TotalKind::List, _, TallyState::Held(held)) => held.push(position, value),
            (_, _, TallyState::Held(held)) => {
                if held.values().next().is_none_or(|known| self.prefers((position, value), known)) {
                    held.0.clear();
                    held.push(position, value);
                }
            }
            (_, _, state) => {
                let mut held = Box::<Held>::default();
                held.push(position, value);
                *state = TallyState::Held(held);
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
            TotalKind::Least => compare(value, known).then(by_position).is_lt(),
            TotalKind::Greatest => compare(known, value).then(by_position).is_lt(),
            TotalKind::Last => by_position.is_gt(),
            _ => by_position.is_lt(),
        }
    }

    /// Takes in another tally of the same group.
    pub fn merge(&self, tally: &mut Tally, other: Tally) {
        match (&mut tally.0, other.0) {
            (_, TallyState::Empty) => {}
            (state @ TallyState::Empty, other) => *state = other,
            (state, TallyState::Word(word)) => self.add_word(state, word),
            (state, TallyState::ShortSum { units, scale }) => state.add_short(units, scale),
            (state, TallyState::Sum(sum)) => state.add_exact(&sum),
            (state, TallyState::FloatSum(sum)) => state.add_float(*sum),
            (state, TallyState::Held(held)) => {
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
            (TallyState::Word(word), Some(Type::Timestamp)) => Ok(Value::Timestamp(*word)),
            (TallyState::Word(word), _) => Ok(Value::Integer(*word)),
            (TallyState::ShortSum { units, .. }, Some(Type::Integer)) if self.kind == TotalKind::Sum => {
                Ok(Value::Integer(*units))
            }
            _ => self.other_result(tally, text),
        }
    }

    fn other_result<'v>(&self, tally: &'v Tally, text: &'v mut String) -> Result<Value<'v>> {
        Ok(match (&tally.0, self.operand.gives) {
            (TallyState::Empty, _) if self.kind == TotalKind::Count => Value::Integer(0),
            (TallyState::Empty, _) => Value::Null,
            (TallyState::FloatSum(sum), _) => finite(sum.to_f64())?,
            (TallyState::Held(held), _) => self.gather(held, text),
            (sum, _) if self.kind == TotalKind::Average => finite(sum.exact().to_f64())?,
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
        if !matches!(self.kind, TotalKind::Join | TotalKind::List) {
            return held.values().next().map_or(Value::Null, |(_, value)| value);
        }
        let mut values: Vec<_> = held.values().collect();
        // Tallies from several threads were merged in any order.
        values.sort_by_key(|(position, _)| *position);
        if self.kind == TotalKind::List {
            text.push('[');
        }
        for (index, (_, value)) in values.into_iter().enumerate() {
            text.push_str(if index > 0 { &self.separator } else { "" });
            if self.kind == TotalKind::List { value.write_json(text) } else { value.write_text(text) }
        }
        if self.kind == TotalKind::Join {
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
