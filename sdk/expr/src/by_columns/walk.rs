//! One walk of the trees, which gives each node's values for all rows.

use jsonmill_sdk::{Result, Rows, Type, Value};

use super::{ColumnPlan, Values, given_up};
use crate::evaluate::by_fields;
use crate::exact::{Short, short, whole_short};
use crate::memory::Memory;
use crate::tree::Node;
use crate::types::convert;

/// A number or null for each row.
type Numbers<'a> = &'a [Option<Short>];

fn is_member(node: &Node) -> bool {
    matches!(node, Node::Member { .. })
}

pub(super) struct ColumnWalk<'w, 'a> {
    plan: &'a ColumnPlan,
    rows: &'w Rows<'a>,
    memory: &'a Memory,
    /// The values of each member that the walk has yet to meet.
    members: std::slice::Chunks<'a, Value<'a>>,
    /// Those that are done.
    columns: Vec<Values<'a>>,
    /// Until a number has been too long for that.
    tries_words: bool,
}

impl<'w, 'a> ColumnWalk<'w, 'a> {
    /// Gives the values of each of the plan's columns. `members` has those of each member in turn.
    pub(super) fn all(
        plan: &'a ColumnPlan,
        rows: &'w Rows<'a>,
        members: Values<'a>,
        memory: &'a Memory,
    ) -> Result<Vec<Values<'a>>> {
        let members = members.chunks(rows.count());
        let mut walk = ColumnWalk { plan, rows, memory, members, columns: Vec::new(), tries_words: true };
        for (expression, _) in &plan.columns {
            let values = walk.values(&expression.node)?;
            walk.columns.push(values);
        }
        Ok(walk.columns)
    }

    fn values(&mut self, node: &'a Node) -> Result<Values<'a>> {
        let memory = self.memory;
        let count = self.rows.count();
        match node {
            Node::Constant(constant) => Ok(memory.values(std::iter::repeat_n(constant.value(), count))),
            Node::Column(column) => Ok(match self.rows.values(*column) {
                values if let Some(integers) = values.integers() => {
                    memory.values(integers.iter().map(|&integer| Value::Integer(integer)))
                }
                values => memory.values(values.iter()),
            }),
            Node::Member { .. } => self.members.next().ok_or_else(given_up),
            Node::Convert(operand, _) if is_member(operand) => self.members.next().ok_or_else(given_up),
            Node::Local(local) => {
                let place = self.plan.columns.iter().position(|(_, own)| own == local);
                place.and_then(|place| self.columns.get(place).copied()).ok_or_else(given_up)
            }
            Node::Convert(operand, conversion)
                if conversion.target() == Some(Type::Integer)
                    && let Some(numbers) = self.try_words(operand) =>
            {
                self.each_row(|index| match numbers[index] {
                    Some(number) => whole_short(number).map(Value::Integer).ok_or_else(given_up),
                    None => Ok(Value::Null),
                })
            }
            Node::Convert(operand, conversion) => {
                let operand = self.values(operand)?;
                self.each_row(|index| convert(operand[index], conversion, memory))
            }
            Node::Coalesce(operands) => self.call(operands, false, |values, _| {
                Ok(values.iter().copied().find(|value| !value.is_null()).unwrap_or(Value::Null))
            }),
            Node::Arithmetic(..) if let Some(numbers) = self.try_words(node) => self.each_row(|index| {
                numbers[index].map_or(Ok(Value::Null), |(units, scale)| memory.short_exact(units, scale))
            }),
            Node::Strict(run, operands) | Node::Arithmetic(run, _, operands) => {
                self.call(operands, true, run)
            }
            Node::Lenient(run, operands) => self.call(operands, false, run),
            Node::Prepared(run, operands) => self.call(operands, true, &**run),
            _ => Err(given_up()),
        }
    }

    /// Does a chain of arithmetic without spelling the numbers on its way, if all are short.
    fn try_words(&mut self, node: &'a Node) -> Option<Numbers<'a>> {
        if !self.tries_words || !matches!(node, Node::Arithmetic(..)) {
            return None;
        }
        let members = self.members.clone();
        let numbers = self.numbers(node);
        if numbers.is_none() {
            // The usual way goes over the same nodes again, and needs the same members.
            self.members = members;
            self.tries_words = false;
        }
        numbers
    }

    /// `None` if a number is too long for a word, or anything else goes wrong.
    fn numbers(&mut self, node: &'a Node) -> Option<Numbers<'a>> {
        let memory = self.memory;
        let numbers = self.memory.places(self.rows.count());
        match node {
            Node::Constant(constant) => numbers.fill(Some(short(constant.value())?)),
            Node::Arithmetic(_, in_words, operands) => {
                let left = self.numbers(operands.first()?)?;
                let right = self.numbers(operands.get(1)?)?;
                for (number, both) in numbers.iter_mut().zip(left.iter().zip(right)) {
                    if let (&Some(left), &Some(right)) = both {
                        *number = Some(in_words(left, right)?);
                    }
                }
            }
            _ => {
                let (operand, conversion) = match node {
                    Node::Convert(operand, conversion) if !is_member(operand) => {
                        (&**operand, Some(conversion))
                    }
                    _ => (node, None),
                };
                for (number, &value) in numbers.iter_mut().zip(self.values(operand).ok()?) {
                    let value = match conversion {
                        Some(conversion) if !matches!(value, Value::Integer(_)) => {
                            convert(value, conversion, memory).ok()?
                        }
                        _ => value,
                    };
                    if !value.is_null() {
                        *number = Some(short(value)?);
                    }
                }
            }
        }
        Some(numbers)
    }

    #[inline(always)]
    fn each_row(&self, mut compute: impl FnMut(usize) -> Result<Value<'a>>) -> Result<Values<'a>> {
        let values = self.memory.nulls(self.rows.count());
        for (index, value) in values.iter_mut().enumerate() {
            *value = by_fields(compute(index))?;
        }
        Ok(values)
    }

    fn call(
        &mut self,
        operands: &'a [Node],
        is_strict: bool,
        run: impl Fn(&[Value<'a>], &'a Memory) -> Result<Value<'a>>,
    ) -> Result<Values<'a>> {
        let mut columns = Vec::with_capacity(operands.len());
        for operand in operands {
            columns.push(self.values(operand)?);
        }
        let memory = self.memory;
        let apply = |values: &[Value<'a>]| {
            if is_strict && values.iter().any(|value| value.is_null()) {
                Ok(Value::Null)
            } else {
                run(values, memory)
            }
        };
        // The usual counts of operands get loops of their own, which keep them in registers.
        match columns[..] {
            [only] => self.each_row(|index| apply(&only[index..=index])),
            [left, right] => self.each_row(|index| apply(&[left[index], right[index]])),
            [first, second, third] => {
                self.each_row(|index| apply(&[first[index], second[index], third[index]]))
            }
            _ => {
                let values = memory.nulls(columns.len());
                self.each_row(|index| {
                    values.iter_mut().zip(&columns).for_each(|(value, column)| *value = column[index]);
                    apply(values)
                })
            }
        }
    }
}
