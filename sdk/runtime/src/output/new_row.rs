//! Writes one row, value by value. This is the hottest code of most steps, which is why so much is inlined.

use std::mem::ManuallyDrop;

use jsonmill_abi::Origin;
use jsonmill_json::{Kind, text};

use super::Output;
use super::port::{CELL_BYTES, PortRows};
use crate::document::{Size, with_scanner};
use crate::plan::PortShape;
use crate::value::Content;
use crate::{Cell, Code, Conversion, Document, Error, JsonText, Port, Result, Type, Value};

/// A row being written. Dropped before [`end`](Self::end), it gives no row; if it had all its values
/// and the step then neither rejects nor counts a dropped row, the run gets a warning.
#[must_use = "a row counts only once `end` is called"]
pub struct NewRow<'o, 'a> {
    out: &'o mut Output<'a>,
    shape: &'a PortShape,
    port: usize,
    held: Option<Origin>,
    /// How many fixed columns it has got, and how many open ones.
    written: usize,
    members: usize,
}

impl<'o, 'a> NewRow<'o, 'a> {
    #[inline(always)]
    pub(super) fn new(out: &'o mut Output<'a>, port: Port, held: Option<Origin>) -> Self {
        NewRow { shape: &out.call.shapes[port.0], out, port: port.0, held, written: 0, members: 0 }
    }

    /// Writes the next column, converting the value to that column's type. The error rejects the row.
    #[inline(always)]
    pub fn push<'v>(&mut self, value: impl Into<Cell<'v>>) -> Result<()> {
        self.push_cell(value.into()).map(drop)
    }

    /// Writes the next columns.
    #[inline(always)]
    pub fn push_all<'v>(&mut self, values: impl IntoIterator<Item: Into<Cell<'v>>>) -> Result<()> {
        for value in values {
            self.push(value)?;
        }
        Ok(())
    }

    /// As [`push`](Self::push), but a null is rejected as `missing_value`.
    #[inline(always)]
    pub fn push_required<'v>(&mut self, value: impl Into<Cell<'v>>) -> Result<()> {
        if self.push_cell(value.into())? {
            return Ok(());
        }
        let name = &self.shape.written[self.written - 1].0;
        Err(Error::reject(Code::MISSING_VALUE, format!("`{name}` is required, but has no value")))
    }

    /// Gives whether the value is not null.
    #[inline(always)]
    fn push_cell(&mut self, cell: Cell<'_>) -> Result<bool> {
        let Some((_, conversion)) = self.shape.written.get(self.written) else {
            return Err(miscounted(self.shape, "more"));
        };
        // Cells that need no conversion stay in registers; handing them to a call costs more than all else.
        let text = match (cell.0, conversion.target()) {
            (Content::Document(Document(Size::Small(node))), None)
                if node.is_compact() && node.kind() != Kind::Null =>
            {
                node.source()
            }
            (Content::Document(Document(Size::Small(node))), Some(Type::String))
                if let Some(text) = node.as_plain_str() =>
            {
                text
            }
            (Content::Value(Value::Json(json)), None | Some(Type::Json)) if json.kind() != Kind::Null => {
                json.0
            }
            (Content::Value(Value::String(text)), Some(Type::String)) => text,
            (Content::Document(Document(Size::Small(node))), Some(Type::Integer))
                if let Some(integer) = node.as_short_integer() =>
            {
                return Ok(self.push_word(integer));
            }
            (Content::Document(Document(Size::Small(node))), Some(Type::Boolean))
                if node.kind() == Kind::Boolean =>
            {
                // The node is `true` or `false`, and their lengths tell them apart.
                return Ok(self.push_word((node.span().len() == "true".len()).into()));
            }
            (Content::Value(Value::Integer(integer)), Some(Type::Integer)) => {
                return Ok(self.push_word(integer));
            }
            _ => return self.push_converted(cell),
        };
        self.out.call.settings.check_size(text.len() as u64)?;
        let builder = &mut self.out.ports[self.port].builders[self.written];
        self.out.waiting_bytes += builder.push_text(text, &self.out.sources);
        self.written += 1;
        Ok(true)
    }

    #[inline(always)]
    fn push_word(&mut self, word: i64) -> bool {
        self.out.ports[self.port].builders[self.written].push_word(word);
        self.written += 1;
        true
    }

    #[inline(never)]
    fn push_converted(&mut self, cell: Cell<'_>) -> Result<bool> {
        let (name, conversion) = &self.shape.written[self.written];
        let Output { ports, scratch, sources, waiting_bytes, call, .. } = &mut *self.out;
        let builder = &mut ports[self.port].builders[self.written];
        if let (Content::Document(Document(Size::Large(large))), None | Some(Type::Json)) =
            (cell.0, conversion.target())
        {
            *waiting_bytes += builder.push_document(large.handle.clone());
            self.written += 1;
            return Ok(true);
        }
        let value = match (cell.0, conversion.target()) {
            (Content::Document(Document(Size::Small(node))), Some(Type::String))
                if node.kind() == Kind::String =>
            {
                scratch.clear();
                text::write_unquoted(scratch, node.source());
                Value::String(scratch)
            }
            _ => conversion.apply(cell, scratch).map_err(|error| error.context(format_args!("`{name}`")))?,
        };
        if let Value::String(text) | Value::Json(JsonText(text)) = value {
            call.settings.check_size(text.len() as u64)?;
        }
        *waiting_bytes += builder.push_from(value, sources);
        self.written += 1;
        Ok(!value.is_null())
    }

    /// Adds a column that the data decides, on an [`open`](crate::Columns::open) port. If the row has
    /// a column of that name already, the error rejects it as `name_clash`.
    #[inline(always)]
    pub fn member<'v>(&mut self, name: &str, value: impl Into<Cell<'v>>) -> Result<()> {
        if self.members == 0 {
            self.begin_members()?;
        }
        if !self.out.ports[self.port].member_names.has_at(self.members, name) {
            self.claim(name)?;
        }
        let PortRows { members, member_names, .. } = &mut self.out.ports[self.port];
        members.push_str(member_names.key(self.members));
        self.members += 1;
        match value.into().0 {
            Content::Document(Document(Size::Small(node))) => node.write_compact(members),
            Content::Document(document) => document.node()?.write_compact(members),
            other => Conversion::untyped().apply(Cell(other), &mut self.out.scratch)?.write_json(members),
        }
        self.out.call.settings.check_size(members.len() as u64)
    }

    /// Adds each member of a JSON object, such as the value of [`Plan::open_columns`](crate::Plan::open_columns).
    pub fn members(&mut self, object: Value<'_>) -> Result<()> {
        self.members_except(object, &[])
    }

    /// As [`members`](Self::members), without those of exactly these names.
    pub fn members_except(&mut self, object: Value<'_>, left_out: &[String]) -> Result<()> {
        let Value::Json(object) = object else { return Ok(()) };
        with_scanner(usize::MAX, |scanner| {
            let object =
                scanner.scan(object.as_str()).map_err(|error| Error::invalid_json(error, object.as_str()))?;
            for member in object.children() {
                let name = member.name().unwrap_or_default();
                if !left_out.iter().any(|other| *other == name) {
                    self.member(&name, member)?;
                }
            }
            Ok(())
        })
    }

    fn begin_members(&mut self) -> Result<()> {
        let rows = &mut self.out.ports[self.port];
        if !rows.members.is_empty() {
            return Ok(());
        }
        let Some(open) = &self.shape.open else {
            return Err(Error::fail(format!("port `{}` was not declared open", self.shape.name)));
        };
        rows.members.push('{');

        match (open.inherited, self.out.call.row) {
            (Some(column), Some(row)) => self.members(self.out.call.columns[column.read].get(row as usize)),
            _ => Ok(()),
        }
    }

    fn claim(&mut self, name: &str) -> Result<()> {
        if self.shape.width + self.members >= self.out.call.settings.columns {
            return Err(self.out.call.settings.too_wide());
        }
        let is_fixed = self.shape.open.as_ref().is_some_and(|open| open.fixed_names.contains(name));
        if is_fixed || !self.out.ports[self.port].member_names.put(self.members, name) {
            return Err(Error::reject(Code::NAME_CLASH, format!("the row already has a column `{name}`")));
        }
        Ok(())
    }

    /// Completes the row.
    #[inline(always)]
    pub fn end(self) -> Result<()> {
        // A call that takes the row by reference, even to drop it in a panic, has it copied out of its registers.
        let mut row = ManuallyDrop::new(self);
        let completed = row.complete();
        row.tidy();
        completed
    }

    #[inline(always)]
    fn complete(&mut self) -> Result<()> {
        if self.written != self.shape.written.len() {
            return Err(miscounted(self.shape, "fewer"));
        }
        let call = &self.out.call;
        // A held row has no input row to take passed columns from.
        let parent = if self.held.is_none() { call.row } else { None };
        if call.is_side_input || (parent.is_none() && (self.shape.passes || call.is_row_wise)) {
            return Err(misplaced(self.shape, call.is_side_input));
        }
        if self.shape.open.is_some() {
            let out = &mut *self.out;
            let column = self.written;
            NewRow { out, written: 0, ..*self }.end_members(column)?;
        }
        if !self.shape.family.is_empty() {
            self.out.start_record(&self.shape.family);
        }
        let rows = &mut self.out.ports[self.port];
        match parent {
            Some(parent) if self.shape.passes => rows.parents.push(parent),
            _ => rows.push_origin(self.held.unwrap_or(self.out.call.origin), self.out.call.row),
        }
        rows.rows += 1;
        self.written = 0;
        // The row's origin counts as one more cell.
        self.out.waiting_bytes += (self.shape.width + 1) * CELL_BYTES;
        self.out.flush_if_full()
    }

    /// Gives the row up on purpose, as when it was only to show whether its values fit.
    pub fn discard(mut self) {
        let rows = &mut self.out.ports[self.port];
        rows.builders[..self.written].iter_mut().for_each(|builder| builder.truncate(rows.rows));
        self.written = 0;
    }

    #[inline(always)]
    fn tidy(&mut self) {
        if self.shape.open.is_some() {
            self.out.ports[self.port].members.clear();
        }
        if self.written > 0 {
            take_back(self.out, self.port, self.written);
        }
    }

    fn end_members(mut self, column: usize) -> Result<()> {
        self.begin_members()?;
        let rows = &mut self.out.ports[self.port];
        rows.members.push('}');
        self.out.waiting_bytes += rows.builders[column].push_text(&rows.members, &[]);
        Ok(())
    }
}

#[cold]
fn miscounted(shape: &PortShape, given: &str) -> Error {
    let names: Vec<_> = shape.written.iter().map(|(name, _)| format!("`{name}`")).collect();
    let port = &shape.name;
    let names = names.join(", ");
    Error::fail(format!("a row of port `{port}` got {given} values than its `with` columns: [{names}]"))
}

#[cold]
fn misplaced(shape: &PortShape, is_side_input: bool) -> Error {
    let port = &shape.name;
    Error::fail(if is_side_input {
        "`side_row` can't write rows".to_owned()
    } else if shape.passes {
        format!(
            "port `{port}` passes input columns on, so it can't take a held row; start it with `Columns::new()`"
        )
    } else {
        "it writes rows later than they came, so its `plan` must call `plan.hold_rows()` or `plan.hold_groups(..)`".to_owned()
    })
}

#[cold]
fn take_back(out: &mut Output<'_>, port: usize, written: usize) {
    let rows = &mut out.ports[port];
    rows.builders[..written].iter_mut().for_each(|builder| builder.truncate(rows.rows));
    if written == out.call.shapes[port].written.len() {
        out.unended += 1;
    }
}

impl Drop for NewRow<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.tidy();
    }
}
