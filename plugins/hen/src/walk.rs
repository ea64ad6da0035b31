//! Walks a record along the tree and writes the rows.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Extracted, NewRow, Slot};

use crate::coverage::picks;
use crate::reach::Parallel;
use crate::tree::{Branch, Field, Level, Table, Tree};
use jsonmill_sdk::json::Key;

/// The values taken at one level, linked to those above. Parts of a large document share the chain.
pub struct Frame<'a> {
    pub found: &'a Extracted<'a>,
    /// The level's match.
    pub at: &'a Document<'a>,
    /// It stands for an array of one.
    is_single: bool,
    pub parallels: &'a [Parallel<'a>],
    depth: usize,
    parent: Option<&'a Frame<'a>>,
    /// The tables whose row at this level or above is lost, and takes its descendants with it.
    lost: Vec<usize>,
}

impl<'a> Frame<'a> {
    /// A level below this frame belongs to an outer row, and has none.
    #[inline(always)]
    pub fn at_depth(&self, depth: usize) -> Option<&Frame<'a>> {
        std::iter::successors(Some(self), |frame| frame.parent).find(|frame| frame.depth == depth)
    }

    pub fn key(&self) -> Option<Key<'a>> {
        if self.is_single { Some(Key::Index(0)) } else { self.at.key() }
    }

    /// Where a field's value is.
    #[inline(always)]
    fn source(&self, field: &Field) -> Option<(&Extracted<'_>, Slot)> {
        let (depth, slot) = field.source?;
        Some((self.at_depth(depth)?.found, slot))
    }
}

#[derive(Clone, Copy)]
struct Walk<'a> {
    tree: &'a Tree,
    record: Document<'a>,
    number: u64,
    /// If it writes nothing, and only finds out whether a record has a row to reject.
    trial: Option<&'a Trial>,
}

struct Trial {
    root: usize,
    has_failed: AtomicBool,
}

impl Tree {
    pub fn walk(&self, record: Document, number: u64, out: &mut Output) -> Result<()> {
        Walk { tree: self, record, number, trial: None }.enter(&self.root, &record, false, None, out)
    }
}

impl Walk<'_> {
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
            return self.reject(error, *at, out);
        }
        let found = &found;
        let mut parallels = Vec::new();
        for &container in &level.parallels {
            match Parallel::new(find(found, container)) {
                Ok(parallel) => parallels.push(parallel),
                Err(error) => return self.reject(error, *at, out),
            }
        }
        let mut frame =
            Frame { found, at, is_single, parallels: &parallels, depth: 0, parent, lost: Vec::new() };
        if let Some(parent) = parent {
            frame.depth = parent.depth + 1;
            if !parent.lost.is_empty() {
                frame.lost.clone_from(&parent.lost);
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
                let trial = Trial { root, has_failed: AtomicBool::new(find(frame.found, end).is_none()) };
                Walk { trial: Some(&trial), ..*self }.visit(level, frame, out)?;
                frame.lost.extend(trial.has_failed.into_inner().then_some(root));
            }
        }
        Ok(())
    }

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

    /// Gives the number of matches.
    #[inline(always)]
    fn spread(&self, branch: &Branch, container: Document, frame: &Frame, out: &mut Output) -> Result<u64> {
        let hop = branch.last();
        match container.kind() {
            Kind::Array => branch.met[0].see(),
            Kind::Null => {}
            _ if hop.is_lenient => {
                let is_picked = picks(&hop.segment, Key::Index(0), 1, container, self.record)?;
                return if is_picked {
                    self.enter(&branch.level, &container, true, Some(frame), out).map(|()| 1)
                } else {
                    Ok(0)
                };
            }
            Kind::Object => branch.met[1].see(),
            _ => {}
        }
        let enter =
            |child: Document, out: &mut Output| self.enter(&branch.level, &child, false, Some(frame), out);
        container.for_each_from(std::slice::from_ref(&hop.segment), self.record, out, enter)
    }

    fn write_outer(&self, level: &Level, frame: &Frame, out: &mut Output) -> Result<()> {
        if !self.tree.keeps_records_whole
            && level.tables.iter().all(|&(number, _)| !self.tree.tables[number].outer)
        {
            return Ok(());
        }
        let mut frame = Frame { lost: frame.lost.clone(), ..*frame };
        for &(number, _) in &level.tables {
            let table = &self.tree.tables[number];
            let is_written = table.outer && self.write(table, &frame, *frame.at, out)?;
            if !is_written
                && table.has_children
                && (table.outer || self.tree.keeps_records_whole && table.lineage == [number])
            {
                frame.lost.push(number);
            }
        }
        Ok(())
    }

    fn reject(&self, error: Error, part: Document, out: &mut Output) -> Result<()> {
        match self.trial {
            Some(trial) if error.code().is_some() => trial.has_failed.store(true, Ordering::Relaxed),
            _ => out.reject_part(error, part)?,
        }
        Ok(())
    }

    /// Why a row that is sound itself is rejected, if it is.
    #[cold]
    fn inherited_refusal(&self, table: &Table, frame: &Frame) -> Option<Error> {
        let name = &self.tree.tables[*table.lineage.iter().rfind(|table| frame.lost.contains(table))?].name;
        let message = match self.tree.keeps_records_whole {
            true => format!(
                "a record of `{name}` merges whole or not at all, and another of its rows is rejected or missing"
            ),
            false => format!("the row of `{name}` that it descends from was rejected"),
        };
        Some(Error::reject(Code::MISSING_VALUE, message))
    }

    #[inline(never)]
    fn write_field(
        &self,
        field: &Field,
        frame: &Frame,
        matched: Document,
        row: Option<&mut NewRow>,
    ) -> Result<()> {
        if !field.reaches.is_empty() {
            return field.write_reached(frame, self.record, row);
        }
        let number = field.source.is_none().then_some(self.number as i64);
        let cell = frame.source(field).map_or(number.into(), |(found, slot)| found.get(slot));
        if !field.watch.is_seen() {
            watch(field, cell.is_match(), matched);
        }
        row.map_or(Ok(()), |row| if field.required { row.push_required(cell) } else { row.push(cell) })
    }

    /// Gives whether the row stands.
    #[inline]
    fn write(&self, table: &Table, frame: &Frame, matched: Document, out: &mut Output) -> Result<bool> {
        if self.trial.is_some_and(|trial| table.lineage.last() != Some(&trial.root)) {
            return Ok(true);
        }
        let mut row = out.row(table.port);
        let mut refusal = None;
        for field in &table.fields {
            let node = frame.source(field).and_then(|(found, slot)| found.node(slot));
            if let (Some(node), false, None) = (node, field.required, &refusal) {
                field.watch.see();
                refusal = row.push(node).err();
            } else {
                // The later fields are still watched, or a rejected row would make them look unmatched.
                let written = self.write_field(field, frame, matched, refusal.is_none().then_some(&mut row));
                refusal = refusal.or(written.err());
            }
        }
        if refusal.is_none() && !frame.lost.is_empty() {
            refusal = self.inherited_refusal(table, frame);
        }
        if refusal.is_none() && self.trial.is_none() {
            return row.end().map(|()| true);
        }
        row.discard();
        refusal.map_or(Ok(true), |error| self.reject(error, matched, out).map(|()| false))
    }
}

#[inline(always)]
fn find<'a>(found: &'a Extracted, slot: Slot) -> Option<Document<'a>> {
    match found.node(slot) {
        Some(node) => Some(node.into()),
        None => found.get(slot).document(),
    }
}

#[cold]
fn watch(field: &Field, is_match: bool, matched: Document) {
    if is_match {
        field.watch.see();
    } else if let Some((segments, fix)) = field.from_driver.as_ref().filter(|_| matched.in_memory().is_some())
        && !fix.is_seen()
        && matched
            .visit(segments, matched, &mut |_| Ok(ControlFlow::Break(())))
            .is_ok_and(|flow| flow.is_break())
    {
        fix.see();
    }
}
