//! Walks a record along the tree and writes the rows.

use std::ops::ControlFlow;

use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Extracted, Slot};

use crate::tree::{Field, Level, Table, Tree};

/// The values taken at one level, linked to those above. Parts of a large document share the chain.
struct Frame<'a> {
    found: &'a Extracted<'a>,
    depth: usize,
    parent: Option<&'a Frame<'a>>,
}

impl Frame<'_> {
    /// Where a field's value is. One below this frame belongs to an outer row, and has none.
    #[inline(always)]
    fn source(&self, field: &Field) -> Option<(&Extracted<'_>, Slot)> {
        let (depth, slot) = field.source?;
        let frame =
            std::iter::successors(Some(self), |frame| frame.parent).find(|frame| frame.depth == depth)?;
        Some((frame.found, slot))
    }
}

struct Walk<'a> {
    tables: &'a [Table],
    record: Document<'a>,
    number: u64,
}

impl Tree {
    pub fn walk(&self, record: Document, number: u64, out: &mut Output) -> Result<()> {
        Walk { tables: &self.tables, record, number }.enter(&self.root, record, None, out)
    }
}

impl Walk<'_> {
    fn enter(&self, level: &Level, at: Document, parent: Option<&Frame>, out: &mut Output) -> Result<()> {
        // Borrowed where it is: moving what was just written field by field stalls the processor.
        let extracted = level.extractor.extract_from(at, self.record);
        let found = match &extracted {
            Ok(found) => found,
            Err(error) => return out.reject_part(error.clone(), at),
        };
        let frame = Frame { found, depth: parent.map_or(0, |parent| parent.depth + 1), parent };
        for &(table, end) in &level.tables {
            if let Some(matched) = find(found, end) {
                self.tables[table].driver.see();
                self.write(&self.tables[table], &frame, matched, out)?;
            }
        }
        for branch in &level.branches {
            let enter =
                |child: Document, out: &mut Output| self.enter(&branch.level, child, Some(&frame), out);
            let container = find(found, branch.container);
            if container
                .map_or(Ok(0), |container| container.for_each_from(branch.last(), self.record, out, enter))?
                == 0
            {
                let mut outer = branch
                    .level
                    .tables
                    .iter()
                    .map(|&(table, _)| &self.tables[table])
                    .filter(|table| table.outer);
                outer.try_for_each(|table| self.write(table, &frame, at, out))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn write(&self, table: &Table, frame: &Frame, matched: Document, out: &mut Output) -> Result<()> {
        let mut row = out.row(table.port);
        let mut refusal = None;
        for field in &table.fields {
            let source = frame.source(field);
            if let (Some(node), false, None) =
                (source.and_then(|(found, slot)| found.node(slot)), field.required, &refusal)
            {
                field.watch.see();
                refusal = row.push(node).err();
                continue;
            }
            let number = field.source.is_none().then_some(self.number as i64);
            let cell = source.map_or(number.into(), |(found, slot)| found.get(slot));
            if !field.watch.is_seen() {
                watch(field, cell.is_match(), matched);
            }
            // The later fields are still watched, or a rejected row would make them look unmatched.
            if refusal.is_none() {
                refusal = if field.required { row.push_required(cell) } else { row.push(cell) }.err();
            }
        }
        match refusal {
            None => row.end(),
            Some(error) => {
                drop(row);
                out.reject_part(error, matched)
            }
        }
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
