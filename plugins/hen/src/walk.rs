//! Walks a record along the tree and writes the rows.

use std::ops::ControlFlow;

use jsonmill_sdk::Extracted;
use jsonmill_sdk::prelude::*;

use crate::tree::{Field, Level, Table, Tree};

/// The values taken at one level, linked to those above. Parts of a large document share the chain.
struct Frame<'a> {
    found: Extracted<'a>,
    depth: usize,
    parent: Option<&'a Frame<'a>>,
}

impl Frame<'_> {
    /// A field below this frame is one of an outer row, and so null.
    #[inline]
    fn get(&self, field: &Field, record: u64) -> Cell<'_> {
        let Some((depth, slot)) = field.source else { return (record as i64).into() };
        let frame =
            std::iter::successors(Some(self), |frame| frame.parent).find(|frame| frame.depth == depth);
        frame.map(|frame| frame.found.get(slot)).into()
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
        let found = match level.extractor.extract_from(at, self.record) {
            Ok(found) => found,
            Err(error) => return out.reject_part(error, at),
        };
        let frame = Frame { found, depth: parent.map_or(0, |parent| parent.depth + 1), parent };
        for &(table, end) in &level.tables {
            if let Some(matched) = frame.found.get(end).document() {
                self.tables[table].driver.see();
                self.write(&self.tables[table], &frame, matched, out)?;
            }
        }
        for branch in &level.branches {
            let enter =
                |child: Document, out: &mut Output| self.enter(&branch.level, child, Some(&frame), out);
            let container = frame.found.get(branch.container).document();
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
            let cell = frame.get(field, self.number);
            if !field.watch.is_seen() {
                watch(field, cell, matched);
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

#[cold]
fn watch(field: &Field, cell: Cell, matched: Document) {
    if cell.is_match() {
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
