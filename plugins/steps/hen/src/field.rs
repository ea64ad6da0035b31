//! A field that has a path, once it is planned.

use std::ops::ControlFlow;

use jsonmill_sdk::json::Segment;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Extracted, NewRow, Slot};

use crate::frame::Frame;
use crate::inferred::Inferred;
use crate::reach::Reach;
use crate::watch::Watch;

pub struct PlannedField {
    /// The depth of its level, and its path from there. With neither this nor reaches, it is the record's number.
    pub source: Option<(usize, Slot)>,
    /// In place of `source`, if it has several paths or one that is not plain.
    pub reaches: Vec<Reach>,
    pub required: bool,
    /// If its type was inferred.
    pub inferred: Option<Inferred>,
    /// Its value needs a look before it is written: it is required, or its type was inferred.
    pub is_checked: bool,
    pub watch: Watch,
    /// A `$` path as if it started at `@`, to tell whether that was meant.
    pub from_driver: Option<(Vec<Segment>, Watch)>,
}

impl PlannedField {
    pub fn is_record_number(&self) -> bool {
        self.source.is_none() && self.reaches.is_empty()
    }

    /// Whether this value of a checked field is plainly fine, so that the check can be spared.
    #[inline(always)]
    pub fn takes_unchecked(&self, node: Node) -> bool {
        !self.required && self.inferred.as_ref().is_some_and(|inferred| inferred.is_plainly_met_by(node))
    }

    /// Whoever has declared no type needs other advice than a conversion gives.
    #[cold]
    pub fn explained(&self, error: Error, node: Node) -> Error {
        match self.inferred.as_ref().map(|inferred| inferred.check(node.into())) {
            Some(Err(refusal)) => refusal,
            _ => error,
        }
    }

    /// Where its value is, if it has one plain path.
    #[inline(always)]
    pub fn source_in<'f>(&self, frame: &'f Frame) -> Option<(&'f Extracted<'f>, Slot)> {
        let (depth, slot) = self.source?;
        Some((frame.at_depth(depth)?.found, slot))
    }

    /// Notes that the path has matched, or else whether it would have, had it started at the driver's match.
    #[cold]
    pub fn note_match(&self, is_match: bool, matched: Document) {
        if is_match {
            self.watch.see();
            return;
        }
        let Some((segments, fix)) = &self.from_driver else { return };
        // A hint is not worth reading a large value from disk.
        if matched.in_memory().is_none() || fix.is_seen() {
            return;
        }
        let search = matched.visit(segments, matched, &mut |_| Ok(ControlFlow::Break(())));
        if search.is_ok_and(|flow| flow.is_break()) {
            fix.see();
        }
    }

    /// Lends the value that [`write_reached`](Self::write_reached) writes.
    pub fn lend_reached(
        &self,
        frame: &Frame,
        record: Document,
        take: &mut dyn FnMut(Cell) -> Result<()>,
    ) -> Result<()> {
        for (number, reach) in self.reaches.iter().enumerate() {
            let is_last = number + 1 == self.reaches.len();
            let offer = |cell: Cell| {
                if is_null(cell) && !is_last {
                    return Ok(false);
                }
                take(cell)?;
                Ok(true)
            };
            if reach.take(frame, record, offer)? {
                break;
            }
        }
        Ok(())
    }

    /// Writes the first value that isn't null. Without a row, it only notes whether a path matches.
    #[cold]
    pub fn write_reached(&self, frame: &Frame, record: Document, mut row: Option<&mut NewRow>) -> Result<()> {
        for (number, reach) in self.reaches.iter().enumerate() {
            let is_done = reach.take(frame, record, |cell| {
                if cell.is_match() {
                    self.watch.see();
                }
                let Some(row) = &mut row else { return Ok(false) };
                let is_last = number + 1 == self.reaches.len();
                if is_null(cell) && !is_last {
                    return Ok(false);
                }
                if self.required {
                    row.push_required(cell)?;
                } else {
                    row.push(cell)?;
                }
                Ok(true)
            })?;
            if is_done {
                break;
            }
        }
        Ok(())
    }
}

fn is_null(cell: Cell) -> bool {
    !cell.is_match() || cell.document().is_some_and(|found| found.kind() == Kind::Null)
}
