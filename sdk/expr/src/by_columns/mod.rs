//! Computes expressions a column at a time, which walks each tree once for many rows.
//!
//! It is only a shortcut. At any error it gives up, and those rows are evaluated one by one, so
//! what is rejected, and why, is decided in one place.

mod walk;

use std::sync::{Mutex, PoisonError};

use jsonmill_sdk::json::{self, Kind};
use jsonmill_sdk::{Code, Conversion, Error, Extracted, Output, Port, Result, Row, Rows, Slot, Type, Value};
use walk::ColumnWalk;

use crate::Evaluator;
use crate::evaluate::{DocumentSource, member_value, other_member};
use crate::memory::Memory;
use crate::tree::{Expression, Local, Node};
use crate::types::convert;

/// Each node's values take 6 KB for this many.
const PART_ROWS: usize = 256;
/// With more, the values of one part would take over 6 MB.
const MOST_NODES: usize = 1024;
/// After a part that was given up, so many aren't tried: bad rows often come in runs, and each try is wasted work.
const RESTING_PARTS: usize = 16;

/// Writes a step's expressions to a port whose `with` columns they are, for many rows at once.
pub struct ColumnEvaluator {
    plan: ColumnPlan,
    resting: usize,
    /// Never locked: the mutex only makes the step `Sync`.
    memory: Mutex<Memory>,
}

#[derive(Clone)]
struct ColumnPlan {
    sources: Vec<DocumentSource>,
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

impl Clone for ColumnEvaluator {
    fn clone(&self) -> Self {
        ColumnEvaluator { plan: self.plan.clone(), resting: 0, memory: Mutex::default() }
    }
}

impl ColumnEvaluator {
    /// Takes each expression with the local that it sets. `None` if one of them needs its rows one by one.
    pub fn new(evaluator: &Evaluator, columns: Vec<(Expression, Local)>) -> Option<ColumnEvaluator> {
        let mut members = Vec::new();
        let mut nodes = 0;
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
                // The others may leave an operand unevaluated, which differs from row to row.
                _ => return None,
            }
        }
        if nodes > MOST_NODES {
            return None;
        }
        let plan = ColumnPlan { sources: evaluator.sources.clone(), columns, members };
        Some(ColumnEvaluator { plan, resting: 0, memory: Mutex::default() })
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

impl ColumnPlan {
    fn evaluate<'a>(
        &'a self,
        rows: &Rows<'a>,
        memory: &'a Memory,
        out: &mut Output,
    ) -> Result<Vec<Values<'a>>> {
        ColumnWalk::all(self, rows, self.extract(rows, memory, out)?, memory)
    }

    /// The values of the first member, then those of the second, and so on.
    fn extract<'a>(&self, rows: &Rows<'a>, memory: &'a Memory, out: &mut Output) -> Result<Values<'a>> {
        let values = memory.nulls(self.members.len() * rows.count());
        // An error is kept from `for_each`, which would reject the row before it is evaluated again.
        let mut outcome = Ok(());
        if !self.sources.is_empty() {
            rows.for_each(out, |row, _| {
                if outcome.is_ok() {
                    outcome = self.extract_row(rows, row, values, memory);
                }
                Ok(())
            })?;
        }
        outcome?;
        Ok(values)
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
        let span = node.span();
        let target = self.conversion.as_ref()?.target();
        if target == Some(Type::String) && node.as_plain_str().is_some() {
            // Without its quotes.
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

fn given_up() -> Error {
    Error::fail("these rows need evaluating one by one")
}
