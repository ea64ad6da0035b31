//! Computes expressions a column at a time, which walks each tree once for many rows.
//!
//! It is only a shortcut. At any error it gives up, and those rows are evaluated one by one, so
//! what is rejected, and why, is decided in one place.

use std::sync::{Mutex, PoisonError};

use jsonmill_sdk::json::{self, Kind};
use jsonmill_sdk::{Code, Conversion, Error, Extracted, Output, Port, Result, Row, Rows, Slot, Type, Value};

use crate::Evaluator;
use crate::evaluate::{Source, by_fields, member_value, other_member};
use crate::exact::{Short, short, whole_short};
use crate::memory::Memory;
use crate::tree::{Expression, Local, Node};
use crate::types::convert;

/// Each node's values take 6 KB for this many.
const PART_ROWS: usize = 256;
const MOST_NODES: usize = 1024;
/// After a part that was given up, so many aren't tried.
const RESTING_PARTS: usize = 16;

/// Writes a step's expressions to a port whose `with` columns they are, for many rows at once.
pub struct ColumnEvaluator {
    plan: Planned,
    resting: usize,
    /// Never locked: the mutex only makes the step `Sync`.
    memory: Mutex<Memory>,
}

#[derive(Clone)]
struct Planned {
    sources: Vec<Source>,
    columns: Vec<(Expression, Local)>,
    /// In the order in which a walk of the trees meets them.
    members: Vec<Member>,
}

#[derive(Clone)]
struct Member {
    document: usize,
    slot: Slot,
    keeps_null: bool,
    /// It is made at once, while the scanner's findings are at hand.
    conversion: Option<Conversion>,
}

/// A value for each row.
type Values<'a> = &'a [Value<'a>];

/// A number or null for each row.
type Numbers<'a> = &'a [Option<Short>];

impl Clone for ColumnEvaluator {
    fn clone(&self) -> Self {
        ColumnEvaluator { plan: self.plan.clone(), resting: 0, memory: Mutex::default() }
    }
}

impl ColumnEvaluator {
    /// Takes each expression with the local that it sets. `None` if one of them needs its rows one by one.
    pub fn new(evaluator: &Evaluator, columns: Vec<(Expression, Local)>) -> Option<ColumnEvaluator> {
        let (mut members, mut nodes) = (Vec::new(), 0);
        let mut pending = Vec::from_iter(columns.iter().rev().map(|(expression, _)| &expression.node));
        while let Some(node) = pending.pop() {
            nodes += 1;
            match node {
                Node::Constant(_) | Node::Column(_) | Node::Local(_) => {}
                &Node::Member { document, slot, keeps_null } => {
                    members.push(Member { document, slot, keeps_null, conversion: None })
                }
                Node::Convert(operand, conversion)
                    if let Node::Member { document, slot, keeps_null } = **operand =>
                {
                    members.push(Member { document, slot, keeps_null, conversion: Some(conversion.clone()) })
                }
                Node::Convert(operand, _) => pending.push(operand),
                Node::Coalesce(operands)
                | Node::Strict(_, operands)
                | Node::Arithmetic(_, _, operands)
                | Node::Lenient(_, operands)
                | Node::Prepared(_, operands) => pending.extend(operands.iter().rev()),
                _ => return None,
            }
        }
        let plan = Planned { sources: evaluator.sources.clone(), columns, members };
        (nodes <= MOST_NODES).then(|| ColumnEvaluator { plan, resting: 0, memory: Mutex::default() })
    }

    /// Writes a row for each of `rows`, and leaves to `one_by_one` those parts of them that it can't.
    pub fn emit(
        &mut self,
        rows: &Rows,
        port: Port,
        out: &mut Output,
        mut one_by_one: impl FnMut(&Rows, &mut Output) -> Result<()>,
    ) -> Result<()> {
        let memory = self.memory.get_mut().unwrap_or_else(PoisonError::into_inner);
        for part in rows.parts(PART_ROWS) {
            if self.resting > 0 {
                self.resting -= 1;
            } else {
                // Nothing is noted as read, so all of the part may make only as much text as any one row may.
                memory.reset();
                match self.plan.evaluate(&part, memory, out) {
                    Ok(columns) if out.emit_columns(port, &part, &columns)? => continue,
                    _ => self.resting = RESTING_PARTS,
                }
            }
            one_by_one(&part, out)?;
        }
        Ok(())
    }
}

impl Planned {
    fn evaluate<'a>(
        &'a self,
        rows: &Rows<'a>,
        memory: &'a Memory,
        out: &mut Output,
    ) -> Result<Vec<Values<'a>>> {
        let members = self.extract(rows, memory, out)?;
        let mut walk = Walk {
            rows,
            memory,
            members: members.chunks(rows.count()),
            columns: Vec::new(),
            plan: self,
            tries_words: true,
        };
        for (expression, _) in &self.columns {
            let values = walk.values(&expression.node)?;
            walk.columns.push(values);
        }
        Ok(walk.columns)
    }

    /// The values of the first member, then those of the second, and so on.
    fn extract<'a>(&self, rows: &Rows<'a>, memory: &'a Memory, out: &mut Output) -> Result<Values<'a>> {
        let values = memory.nulls(self.members.len() * rows.count());
        let mut outcome = Ok(());
        if !self.sources.is_empty() {
            rows.for_each(out, |row, _| {
                if outcome.is_ok() {
                    outcome = self.extract_row(rows, row, values, memory);
                }
                Ok(())
            })?;
        }
        outcome.map(|()| &*values)
    }

    #[inline(always)]
    fn extract_row<'a>(
        &self,
        rows: &Rows<'a>,
        row: &Row,
        values: &mut [Value<'a>],
        memory: &'a Memory,
    ) -> Result<()> {
        for (number, source) in self.sources.iter().enumerate() {
            let document = match row.document(source.column) {
                Err(error) if error.code() == Some(Code::MISSING_JSON) => continue,
                document => document?,
            };
            let text = rows.source(source.column, row.index()).ok_or_else(given_up)?;
            let mut extracted = Extracted::default();
            source.extractor.extract_into(&mut extracted, document, document)?;
            let mut place = row.index();
            for member in &self.members {
                if member.document == number {
                    values[place] =
                        match extracted.node(member.slot).and_then(|node| member.plain(node, text)) {
                            Some(value) => value,
                            None => member.value(&extracted, text, memory)?,
                        };
                }
                place += rows.count();
            }
        }
        Ok(())
    }
}

impl Member {
    /// Its value if that needs no change, as most don't. `text` is the document's.
    #[inline(always)]
    fn plain<'a>(&self, node: json::Node, text: &'a str) -> Option<Value<'a>> {
        let (span, target) = (node.span(), self.conversion.as_ref()?.target());
        if target == Some(Type::String) && node.as_plain_str().is_some() {
            text.get(span.start + 1..span.end - 1).map(Value::String)
        } else if target == Some(Type::Integer) {
            node.as_short_integer().map(Value::Integer)
        } else if target == Some(Type::BigNumber) && node.kind() == Kind::Number {
            text.get(span).map(Value::BigNumber)
        } else {
            None
        }
    }

    #[inline(never)]
    fn value<'a>(&self, extracted: &Extracted, text: &'a str, memory: &'a Memory) -> Result<Value<'a>> {
        let json = match extracted.node(self.slot) {
            Some(node) if node.is_compact() => text.get(node.span()),
            _ => other_member(extracted, self.slot, memory)?,
        };
        let value = member_value(json, self.keeps_null);
        self.conversion.as_ref().map_or(Ok(value), |conversion| convert(value, conversion, memory))
    }
}

fn is_member(node: &Node) -> bool {
    matches!(node, Node::Member { .. })
}

fn given_up() -> Error {
    Error::fail("these rows need evaluating one by one")
}

struct Walk<'w, 'a> {
    plan: &'a Planned,
    rows: &'w Rows<'a>,
    memory: &'a Memory,
    members: std::slice::Chunks<'a, Value<'a>>,
    /// Those that are done.
    columns: Vec<Values<'a>>,
    /// Until a number has been too long for that.
    tries_words: bool,
}

impl<'a> Walk<'_, 'a> {
    fn values(&mut self, node: &'a Node) -> Result<Values<'a>> {
        let (memory, count) = (self.memory, self.rows.count());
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
            (self.members, self.tries_words) = (members, false);
        }
        numbers
    }

    fn numbers(&mut self, node: &'a Node) -> Option<Numbers<'a>> {
        let (memory, numbers) = (self.memory, self.memory.places(self.rows.count()));
        match node {
            Node::Constant(constant) => numbers.fill(Some(short(constant.value())?)),
            Node::Arithmetic(_, in_words, operands) => {
                let (left, right) = (self.numbers(operands.first()?)?, self.numbers(operands.get(1)?)?);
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
