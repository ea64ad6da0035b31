//! Walks a record along the tree and writes the rows.
//!
//! A merge must get all rows of a record or none. For one, each record is walked twice: first as a *trial*, which
//! writes nothing and looks for a row to reject, and then in earnest.

use std::sync::{Mutex, PoisonError};

use jsonmill_sdk::json::Key;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Extracted, NewRow, Slot, lock};

use crate::computed::PathFields;
use crate::coverage::picks;
use crate::field::PlannedField;
use crate::frame::{Frame, Parallel};
use crate::level::{Branch, Level};
use crate::tree::{PlannedTable, Tree};
use crate::unchanged::Lookout;

#[derive(Clone, Copy)]
struct Walk<'a> {
    tree: &'a Tree,
    record: Document<'a>,
    /// The record's, in its input.
    number: u64,
    /// If it writes nothing, and only finds out whether a record has a row to reject.
    trial: Option<&'a Trial>,
}

struct Trial {
    /// The table without a parent whose record is tried.
    root: usize,
    /// The first in the record. The parts of a large one are walked in any order, so that need not be the first found.
    fault: Mutex<Option<RowFault>>,
}

#[derive(PartialEq, PartialOrd)]
struct RowFault {
    /// Those of its row in the arrays above it, the outermost first.
    positions: Vec<u64>,
    message: String,
}

impl Trial {
    #[cold]
    fn note(&self, error: Error, part: Document, frame: Option<&Frame>) {
        let index = |frame: &Frame| match frame.key() {
            Some(Key::Index(index)) => index,
            _ => 0,
        };
        let mut positions = Vec::from_iter(std::iter::successors(frame, |frame| frame.parent).map(index));
        positions.reverse();
        let found = RowFault { positions, message: error.context(part.location()).to_string() };
        let mut fault = lock(&self.fault);
        if fault.as_ref().is_none_or(|known| found < *known) {
            *fault = Some(found);
        }
    }
}

impl Tree {
    pub fn walk(&self, record: Document, number: u64, out: &mut Output) -> Result<()> {
        Walk { tree: self, record, number, trial: None }.enter(&self.root, &record, false, None, out)
    }
}

impl Walk<'_> {
    /// Takes one match of a level. With `is_single`, the match stands for an array of one.
    fn enter(
        &self,
        level: &Level,
        at: &Document,
        is_single: bool,
        parent: Option<&Frame>,
        out: &mut Output,
    ) -> Result<()> {
        // Both stay where they are: moving what was just written field by field stalls the processor.
        let mut found = Extracted::default();
        if let Err(error) = level.extractor.extract_into(&mut found, *at, self.record) {
            return self.reject(error, *at, parent, out);
        }
        let found = &found;
        let mut parallels = Vec::new();
        for &container in &level.parallels {
            match Parallel::new(find(found, container)) {
                Ok(parallel) => parallels.push(parallel),
                Err(error) => return self.reject(error, *at, parent, out),
            }
        }
        let mut frame = Frame {
            found,
            at,
            is_single,
            parallels: &parallels,
            depth: 0,
            parent,
            lost: Vec::new(),
            cause: None,
        };
        if let Some(parent) = parent {
            frame.depth = parent.depth + 1;
            if !parent.lost.is_empty() {
                frame.lost.clone_from(&parent.lost);
                frame.cause.clone_from(&parent.cause);
            }
        }
        if self.tree.keeps_records_whole && self.trial.is_none() {
            self.try_records(level, &mut frame, out)?;
        }
        self.visit(level, &mut frame, out)
    }

    /// Notes each record that starts at this level and has a row to reject.
    fn try_records(&self, level: &Level, frame: &mut Frame, out: &mut Output) -> Result<()> {
        for &(root, end) in &level.tables {
            let table = &self.tree.tables[root];
            if table.has_children && table.lineage == [root] {
                let trial = Trial { root, fault: Mutex::default() };
                Walk { trial: Some(&trial), ..*self }.visit(level, frame, out)?;
                if let Some(RowFault { message, .. }) =
                    trial.fault.into_inner().unwrap_or_else(PoisonError::into_inner)
                {
                    frame.cause = Some(message.into());
                    frame.lost.push(root);
                } else if find(frame.found, end).is_none() {
                    // Without a row of the root table, rows of its children would belong to nothing.
                    frame.lost.push(root);
                }
            }
        }
        Ok(())
    }

    /// Writes the level's own rows, and then those below it.
    #[inline(always)]
    fn visit(&self, level: &Level, frame: &mut Frame, out: &mut Output) -> Result<()> {
        for &(number, end) in &level.tables {
            let table = &self.tree.tables[number];
            if let Some(matched) = find(frame.found, end) {
                table.driver.see();
                if !self.write(table, frame, matched, out)? && table.has_children && self.trial.is_none() {
                    frame.lost.push(number);
                }
            }
        }
        let frame = &*frame;
        for branch in &level.branches {
            let matches = match find(frame.found, branch.container) {
                Some(container) => self.spread(branch, container, frame, out)?,
                None => 0,
            };
            if matches == 0 {
                self.write_outer(&branch.level, frame, out)?;
            }
        }
        Ok(())
    }

    /// Enters the branch's level at each match in the container, and gives their number.
    #[inline(always)]
    fn spread(&self, branch: &Branch, container: Document, frame: &Frame, out: &mut Output) -> Result<u64> {
        let hop = branch.last();
        match container.kind() {
            // PHP writes an empty map as an empty array, which says nothing of the values here.
            Kind::Array if !branch.met_array.is_seen() && container.length() != Some(0) => {
                branch.met_array.see()
            }
            Kind::Array => {}
            Kind::Null => {}
            _ if hop.is_lenient => {
                let is_picked = picks(&hop.segment, Key::Index(0), 1, container, self.record)?;
                return if is_picked {
                    self.enter(&branch.level, &container, true, Some(frame), out).map(|()| 1)
                } else {
                    Ok(0)
                };
            }
            Kind::Object => branch.met_object.see(),
            _ => {}
        }
        let enter =
            |child: Document, out: &mut Output| self.enter(&branch.level, &child, false, Some(frame), out);
        container.for_each_from(std::slice::from_ref(&hop.segment), self.record, out, enter)
    }

    /// For a level without a match: writes the row of each `outer` table, and notes the parents that have none.
    fn write_outer(&self, level: &Level, frame: &Frame, out: &mut Output) -> Result<()> {
        if !self.tree.keeps_records_whole
            && level.tables.iter().all(|&(number, _)| !self.tree.tables[number].outer)
        {
            return Ok(());
        }
        let mut frame = Frame { lost: frame.lost.clone(), cause: frame.cause.clone(), ..*frame };
        for &(number, _) in &level.tables {
            let table = &self.tree.tables[number];
            let is_written = table.outer && self.write(table, &frame, *frame.at, out)?;
            let is_merged_root = self.tree.keeps_records_whole && table.lineage == [number];
            if !is_written && table.has_children && (table.outer || is_merged_root) {
                frame.lost.push(number);
            }
        }
        Ok(())
    }

    fn reject(&self, error: Error, part: Document, frame: Option<&Frame>, out: &mut Output) -> Result<()> {
        match self.trial {
            Some(trial) if error.code().is_some() => trial.note(error, part, frame),
            _ => out.reject_part(error, part)?,
        }
        Ok(())
    }

    /// Why a row that is sound itself is rejected, if it is.
    #[cold]
    fn inherited_refusal(&self, table: &PlannedTable, frame: &Frame) -> Option<Error> {
        let topmost_lost = *table.lineage.iter().rfind(|table| frame.lost.contains(table))?;
        let name = &self.tree.tables[topmost_lost].name;
        let message = match &frame.cause {
            Some(cause) => {
                format!("a record of `{name}` merges whole or not at all, and this one fails at {cause}")
            }
            None if self.tree.keeps_records_whole => {
                format!("a record merges whole or not at all, and this one has no row of `{name}`")
            }
            None => format!("the row of `{name}` that it descends from was rejected"),
        };
        Some(Error::reject(Code::MISSING_VALUE, message))
    }

    /// Any field, with all checks. Without a row, it only notes whether the path matches.
    #[inline(never)]
    fn write_field(
        &self,
        field: &PlannedField,
        frame: &Frame,
        matched: Document,
        row: Option<&mut NewRow>,
    ) -> Result<()> {
        if !field.reaches.is_empty() {
            return field.write_reached(frame, self.record, row);
        }
        let cell = match field.source_in(frame) {
            Some((found, slot)) => found.get(slot),
            None if field.is_record_number() => Some(self.number as i64).into(),
            // The field's level lies below this outer row.
            None => None::<i64>.into(),
        };
        if !field.watch.is_seen() {
            field.note_match(cell.is_match(), matched);
        }
        if let Some(inferred) = &field.inferred
            && !inferred.is_index_of(matched)
        {
            inferred.check(cell)?;
        }
        match row {
            Some(row) if field.required => row.push_required(cell),
            Some(row) => row.push(cell),
            None => Ok(()),
        }
    }

    /// Gives whether the row stands.
    #[inline]
    fn write(
        &self,
        table: &PlannedTable,
        frame: &Frame,
        matched: Document,
        out: &mut Output,
    ) -> Result<bool> {
        // A trial is of one data set, and passes over the tables of others.
        if self.trial.is_some_and(|trial| table.lineage.last() != Some(&trial.root)) {
            return Ok(true);
        }
        if table.lookout.as_ref().is_some_and(|lookout| lookout.is_placeholder(frame)) {
            return Ok(true);
        }
        let mut row = out.row(table.port);
        let mut refusal = match &table.lookout {
            None if let Some(computed) = &table.computed => computed
                .write(&MatchedRow { walk: self, table, frame, matched }, &[], Value::Null, &mut row)
                .err(),
            None => self.write_fields(&table.fields, frame, matched, &mut row),
            Some(lookout) => self.write_changed_fields(table, lookout, frame, matched, &mut row).err(),
        };
        if refusal.is_none() && !frame.lost.is_empty() {
            refusal = self.inherited_refusal(table, frame);
        }
        if refusal.is_none() && self.trial.is_none() {
            return row.end().map(|()| true);
        }
        row.discard();
        let Some(error) = refusal else { return Ok(true) };
        self.reject(error, matched, Some(frame), out)?;
        Ok(false)
    }

    /// An unchanged field gets its stand-in, even if it is required.
    #[inline(never)]
    fn write_changed_fields(
        &self,
        table: &PlannedTable,
        lookout: &Lookout,
        frame: &Frame,
        matched: Document,
        row: &mut NewRow,
    ) -> Result<()> {
        let unchanged = lookout.look(frame, table.computed.as_ref())?;
        if let Some(computed) = &table.computed {
            computed.write(
                &MatchedRow { walk: self, table, frame, matched },
                &unchanged.fields,
                lookout.stand_in(),
                row,
            )?;
        } else {
            for (field, &is_unchanged) in table.fields.iter().zip(&unchanged.fields) {
                if is_unchanged {
                    field.watch.see();
                    row.push(lookout.stand_in())?;
                } else {
                    self.write_field(field, frame, matched, Some(row))?;
                }
            }
        }
        if lookout.has_names { row.push(unchanged.names.as_deref().map(JsonText::trusted)) } else { Ok(()) }
    }

    /// Gives why the row is rejected, if it is.
    #[inline(always)]
    fn write_fields(
        &self,
        fields: &[PlannedField],
        frame: &Frame,
        matched: Document,
        row: &mut NewRow,
    ) -> Option<Error> {
        let mut refusal = None;
        for field in fields {
            let node = field.source_in(frame).and_then(|(found, slot)| found.node(slot));
            // The usual case: a value in memory that needs no check.
            if let Some(node) = node
                && refusal.is_none()
                && (!field.is_checked || field.takes_unchecked(node))
            {
                field.watch.see();
                refusal = row.push(node).err().map(|error| field.explained(error, node));
            } else {
                // The later fields are still watched, or a rejected row would make them look unmatched.
                let sound_row = if refusal.is_none() { Some(&mut *row) } else { None };
                let written = self.write_field(field, frame, matched, sound_row);
                refusal = refusal.or(written.err());
            }
        }
        refusal
    }
}

/// What a singular path has found. A value in memory is the usual case, and the quicker to get.
#[inline(always)]
fn find<'a>(found: &'a Extracted, slot: Slot) -> Option<Document<'a>> {
    match found.node(slot) {
        Some(node) => Some(node.into()),
        None => found.get(slot).document(),
    }
}

/// One row of a table that has computed fields.
struct MatchedRow<'a> {
    walk: &'a Walk<'a>,
    table: &'a PlannedTable,
    frame: &'a Frame<'a>,
    matched: Document<'a>,
}

impl PathFields for MatchedRow<'_> {
    fn write(&self, field: usize, row: Option<&mut NewRow>) -> Result<()> {
        self.walk.write_field(&self.table.fields[field], self.frame, self.matched, row)
    }

    fn lend(&self, field: usize, take: &mut dyn FnMut(Cell) -> Result<()>) -> Result<()> {
        let field = &self.table.fields[field];
        if !field.reaches.is_empty() {
            return field.lend_reached(self.frame, self.walk.record, take);
        }
        match field.source_in(self.frame) {
            Some((found, slot)) => take(found.get(slot)),
            None if field.is_record_number() => take(Some(self.walk.number as i64).into()),
            None => take(None::<Value>.into()),
        }
    }
}
