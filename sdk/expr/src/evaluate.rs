//! Computes expressions for one row.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

use jsonmill_sdk::json::Kind;
use jsonmill_sdk::{
    Code, Conversion, DocumentColumn, Extracted, Extractor, JsonText, Result, Row, Slot, Type, Value,
};

use crate::functions::follow;
use crate::memory::{Memory, text_bytes};
use crate::tree::{Branch, Expression, Local, Node, Prepare, Prepared, Run};
use crate::types::{compare, convert};

/// A JSON column, and the paths that expressions follow in it.
#[derive(Clone)]
pub(crate) struct DocumentSource {
    pub name: String,
    pub column: DocumentColumn,
    pub extractor: Extractor,
}

/// What a step's expressions share. Each clone of the step has its own.
pub struct Evaluator {
    pub(crate) sources: Vec<DocumentSource>,
    /// For each local, whether an expression names it.
    used: Vec<bool>,
    /// Never locked: the mutex only makes the step `Sync`.
    workspace: Mutex<Workspace>,
}

#[derive(Default)]
struct Workspace {
    memory: Memory,
    /// For each call whose settings come from the row, the latest of them.
    recent: RefCell<Vec<Option<Recent>>>,
}

#[derive(Clone)]
struct Recent {
    settings: Vec<String>,
    function: Prepared,
}

/// One row, or one group, and the values computed for it.
pub struct Scope<'a> {
    row: Option<&'a Row<'a>>,
    /// For each JSON column. They lie in the row's memory, since moving them would cost more than finding them.
    extracted: &'a mut [Extracted<'a>],
    locals: &'a mut [Value<'a>],
    used: &'a [bool],
    workspace: &'a Workspace,
}

impl Clone for Evaluator {
    fn clone(&self) -> Evaluator {
        Evaluator::new(self.sources.clone(), self.used.clone())
    }
}

/// The same value. Copying it whole, right after a call has written it piecemeal, would stall the processor.
#[inline(always)]
#[allow(clippy::needless_match, reason = "the match makes the compiler load each field alone")]
pub(crate) fn by_fields(result: Result<Value<'_>>) -> Result<Value<'_>> {
    match result {
        Ok(Value::Integer(integer)) => Ok(Value::Integer(integer)),
        Ok(Value::String(text)) => Ok(Value::String(text)),
        Ok(Value::BigNumber(digits)) => Ok(Value::BigNumber(digits)),
        Ok(Value::Json(json)) => Ok(Value::Json(json)),
        Ok(Value::Boolean(value)) => Ok(Value::Boolean(value)),
        other => other,
    }
}

impl Evaluator {
    pub(crate) fn new(sources: Vec<DocumentSource>, used: Vec<bool>) -> Evaluator {
        Evaluator { sources, used, workspace: Mutex::default() }
    }

    /// Starts on a row. The error rejects it, if a JSON column that is reached into is broken.
    #[inline(always)]
    pub fn enter<'a>(&'a mut self, row: &'a Row<'a>) -> Result<Scope<'a>> {
        let workspace = Workspace::reset(&mut self.workspace);
        let mut extracted: &mut [_] = &mut [];
        if !self.sources.is_empty() {
            extracted = workspace.memory.places(self.sources.len());
            extract(&self.sources, row, extracted)
                .inspect_err(|_| extracted.iter_mut().for_each(Extracted::clear))?;
        }
        Ok(Scope::new(Some(row), extracted, workspace, &self.used))
    }

    /// Whether any expression names this local. One that none does need not be set.
    pub fn uses(&self, local: Local) -> bool {
        self.used[local.0]
    }

    /// Starts on a group, for expressions from [`Compiler::compile_for_group`](crate::Compiler::compile_for_group).
    pub fn enter_group(&mut self) -> Scope<'_> {
        Scope::new(None, &mut [], Workspace::reset(&mut self.workspace), &self.used)
    }
}

#[inline]
fn extract<'a>(sources: &[DocumentSource], row: &Row<'a>, places: &mut [Extracted<'a>]) -> Result<()> {
    for (source, place) in sources.iter().zip(places) {
        match row.document(source.column) {
            Ok(document) => source.extractor.extract_into(place, document, document)?,
            Err(error) if error.code() == Some(Code::MISSING_JSON) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The JSON of a member that isn't a compact slice of its document, if there is one.
pub(crate) fn other_member<'m>(
    extracted: &Extracted,
    slot: Slot,
    memory: &'m Memory,
) -> Result<Option<&'m str>> {
    let cell = extracted.get(slot);
    let mut scratch = String::new();
    Ok(match memory.copy(Conversion::untyped().apply(cell, &mut scratch)?) {
        Value::Json(json) => Some(json.as_str()),
        _ if cell.is_match() => Some("null"),
        _ => None,
    })
}

#[inline(always)]
pub(crate) fn member_value(json: Option<&str>, keeps_null: bool) -> Value<'_> {
    match json {
        Some(json) if json != "null" || keeps_null => Value::Json(JsonText::trusted(json)),
        _ => Value::Null,
    }
}

impl Workspace {
    #[inline(always)]
    fn reset(workspace: &mut Mutex<Workspace>) -> &Workspace {
        let workspace = workspace.get_mut().unwrap_or_else(PoisonError::into_inner);
        workspace.memory.reset();
        workspace
    }
}

impl Drop for Scope<'_> {
    #[inline]
    fn drop(&mut self) {
        self.extracted.iter_mut().for_each(Extracted::clear);
    }
}

impl<'a> Scope<'a> {
    #[inline(always)]
    fn new(
        row: Option<&'a Row<'a>>,
        extracted: &'a mut [Extracted<'a>],
        workspace: &'a Workspace,
        used: &'a [bool],
    ) -> Scope<'a> {
        let locals = if used.contains(&true) { workspace.memory.nulls(used.len()) } else { &mut [] };
        Scope { row, extracted, locals, used, workspace }
    }

    /// The expression's value. The error rejects the row.
    #[inline(always)]
    pub fn evaluate(&self, expression: &'a Expression) -> Result<Value<'a>> {
        self.value(&expression.node)
    }

    /// Whether a condition is true, and neither false nor null.
    #[inline]
    pub fn holds(&self, condition: &'a Expression) -> Result<bool> {
        Ok(matches!(self.evaluate(condition)?, Value::Boolean(true)))
    }

    /// Gives a local a computed value, of the type that it was defined with.
    #[inline]
    pub fn set(&mut self, local: Local, value: Value<'_>) {
        if self.used[local.0] {
            self.locals[local.0] = self.workspace.memory.copy(value);
        }
    }

    /// As [`set`](Self::set), for a value from the data: the more is read, the more text may be made.
    #[inline]
    pub fn set_input(&mut self, local: Local, value: Value<'_>) {
        // A number or a date has no text, but counts as about what it would spell.
        const LEAST_BYTES: usize = 16;
        self.workspace.memory.note_read(text_bytes(value) + LEAST_BYTES);
        self.set(local, value);
    }

    /// A copy of a value that lasts as long as the scope.
    pub fn keep(&self, value: Value<'_>) -> Value<'a> {
        self.workspace.memory.copy(value)
    }

    /// Room for a value for each of `count` expressions, which lasts as long as they do.
    #[inline]
    pub fn room(&self, count: usize) -> &'a mut [Value<'a>] {
        self.workspace.memory.nulls(count)
    }

    /// Leaves cost no call, and the commonest other nodes a small one.
    #[inline(always)]
    fn value(&self, node: &'a Node) -> Result<Value<'a>> {
        match node {
            Node::Constant(constant) => Ok(constant.value()),
            Node::Column(column) => {
                let Some(row) = self.row else { return Ok(Value::Null) };
                let value = row.get(*column);
                self.workspace.memory.note_read(text_bytes(value));
                Ok(value)
            }
            Node::Strict(run, operands) | Node::Arithmetic(run, _, operands) => {
                by_fields(self.call_strict(*run, operands))
            }
            Node::Convert(operand, conversion) => by_fields(self.converted(operand, conversion)),
            _ => by_fields(self.compute(node)),
        }
    }

    fn compute(&self, node: &'a Node) -> Result<Value<'a>> {
        let memory = &self.workspace.memory;
        match node {
            Node::Constant(_)
            | Node::Column(_)
            | Node::Strict(..)
            | Node::Arithmetic(..)
            | Node::Convert(..) => self.operand(node),
            Node::Local(local) => Ok(self.locals[local.0]),
            Node::Member { document, slot, keeps_null } => self.member(*document, *slot, *keeps_null),
            Node::Follow { operand, path, keeps_null } => {
                follow(self.operand(operand)?, path, *keeps_null, memory)
            }
            Node::Try(operand) => self.attempt(operand),
            Node::Junction { decisive, operands } => self.junction(*decisive, operands),
            Node::Coalesce(operands) => self.coalesce(operands),
            Node::In(needle, list) => self.is_in(needle, list),
            Node::Case { subject, branches, otherwise } => self.case(subject.as_deref(), branches, otherwise),
            Node::Lenient(run, operands) => self.call(operands, false, run),
            Node::Prepared(run, operands) => self.call(operands, true, &**run),
            Node::Unprepared { prepare, site, settings, operands } => {
                self.prepare_and_call(*prepare, *site, settings, operands)
            }
        }
    }

    /// As `value`, but without its share of the caller's stack frame in a debug build.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn operand(&self, node: &'a Node) -> Result<Value<'a>> {
        self.value(node)
    }

    #[inline(never)]
    fn call_strict(&self, run: Run, operands: &'a [Node]) -> Result<Value<'a>> {
        self.call(operands, true, run)
    }

    #[inline(never)]
    fn converted(&self, operand: &'a Node, conversion: &Conversion) -> Result<Value<'a>> {
        match self.plain_member(operand, conversion) {
            Some(value) => Ok(value),
            None => convert(self.operand(operand)?, conversion, &self.workspace.memory),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn call(
        &self,
        operands: &'a [Node],
        is_strict: bool,
        run: impl FnOnce(&[Value<'a>], &'a Memory) -> Result<Value<'a>>,
    ) -> Result<Value<'a>> {
        // Nearly all functions take at most three operands, which then need no room in the arena.
        let mut few = [Value::Null; 3];
        let values =
            if operands.len() <= few.len() { &mut few[..operands.len()] } else { self.room(operands.len()) };
        let mut met_null = false;
        for (value, operand) in values.iter_mut().zip(operands) {
            *value = self.operand(operand)?;
            met_null |= value.is_null();
        }
        if is_strict && met_null { Ok(Value::Null) } else { run(values, &self.workspace.memory) }
    }

    /// A member that has the wanted type already, as most have.
    #[inline(always)]
    fn plain_member(&self, operand: &Node, conversion: &Conversion) -> Option<Value<'a>> {
        let Node::Member { document, slot, .. } = *operand else { return None };
        let node = self.extracted.get(document)?.node(slot)?;
        let value = match conversion.target()? {
            Type::String => Value::String(node.as_plain_str()?),
            Type::Integer => Value::Integer(node.as_short_integer()?),
            Type::BigNumber if node.kind() == Kind::Number => Value::BigNumber(node.source()),
            _ => return None,
        };
        self.workspace.memory.note_read(node.span().len());
        Some(value)
    }

    #[inline]
    fn member(&self, document: usize, slot: Slot, keeps_null: bool) -> Result<Value<'a>> {
        let Some(extracted) = self.extracted.get(document) else { return Ok(Value::Null) };
        let memory = &self.workspace.memory;
        let json = match extracted.node(slot) {
            Some(node) if node.is_compact() => Some(node.source()),
            _ => other_member(extracted, slot, memory)?,
        };
        memory.note_read(json.map_or(0, str::len));
        Ok(member_value(json, keeps_null))
    }

    /// `try(..)`. An error without a code fails the job, and so is passed on.
    fn attempt(&self, operand: &'a Node) -> Result<Value<'a>> {
        match self.operand(operand) {
            Err(error) if error.code().is_some() => Ok(Value::Null),
            result => result,
        }
    }

    /// One decisive operand settles it, and the rest are not evaluated. Otherwise a null makes it null.
    fn junction(&self, decisive: bool, operands: &'a [Node]) -> Result<Value<'a>> {
        let mut result = Value::Boolean(!decisive);
        for operand in operands {
            match self.operand(operand)? {
                Value::Boolean(value) if value == decisive => return Ok(Value::Boolean(decisive)),
                Value::Null => result = Value::Null,
                _ => {}
            }
        }
        Ok(result)
    }

    fn coalesce(&self, operands: &'a [Node]) -> Result<Value<'a>> {
        for operand in operands {
            let value = self.operand(operand)?;
            if !value.is_null() {
                return Ok(value);
            }
        }
        Ok(Value::Null)
    }

    fn is_in(&self, needle: &'a Node, list: &'a [Node]) -> Result<Value<'a>> {
        let needle = self.operand(needle)?;
        if needle.is_null() {
            return Ok(Value::Null);
        }
        let mut result = Value::Boolean(false);
        for item in list {
            match self.operand(item)? {
                Value::Null => result = Value::Null,
                item if compare(needle, item).is_eq() => return Ok(Value::Boolean(true)),
                _ => {}
            }
        }
        Ok(result)
    }

    fn case(
        &self,
        subject: Option<&'a Node>,
        branches: &'a [Branch],
        otherwise: &'a Node,
    ) -> Result<Value<'a>> {
        // Without a subject, each `when` is a condition: a value to compare with true.
        let wanted = subject.map_or(Ok(Value::Boolean(true)), |subject| self.operand(subject))?;
        for Branch { when, then } in branches {
            let met = self.operand(when)?;
            if !wanted.is_null() && !met.is_null() && compare(wanted, met).is_eq() {
                return self.operand(then);
            }
        }
        self.operand(otherwise)
    }

    /// Rows mostly repeat their settings, so the latest function of each call is kept.
    fn prepare_and_call(
        &self,
        prepare: Prepare,
        site: usize,
        settings: &'a [Node],
        operands: &'a [Node],
    ) -> Result<Value<'a>> {
        let mut texts = Vec::new();
        for setting in settings {
            let Value::String(text) = self.operand(setting)? else { return Ok(Value::Null) };
            texts.push(text);
        }
        let function = {
            let mut recent = self.workspace.recent.borrow_mut();
            if recent.len() <= site {
                recent.resize(site + 1, None);
            }
            match &mut recent[site] {
                Some(known) if known.settings == texts => known.function.clone(),
                place => {
                    let settings = texts.iter().map(|text| text.to_string()).collect();
                    place.insert(Recent { settings, function: prepare(&texts)? }).function.clone()
                }
            }
        };
        self.call(operands, true, &*function)
    }
}
