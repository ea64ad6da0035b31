//! Discards what a step has given for a row that met a fault which may pass, so that the row can be given again.
//!
//! Few rows ever need this, so nothing is copied ahead of a row. Each part of the output notes which row it was
//! last written for, and how much it had before that.

use super::{FLUSH_BYTES, Output};
use crate::{Error, Result};

/// What an [`Output`] needs to know to take a row back.
#[derive(Default)]
pub struct Undo {
    /// Rows before this one can't be taken back: what they gave has been sent on, or lies among that of others.
    first_row: usize,
    /// The step is inside [`Rows::for_each`](crate::Rows::for_each).
    is_in_row: bool,
    /// Counts up whenever rows or notes are sent on.
    flushes: u64,
    notes: RowNotes,
}

/// What one row has added to the notes.
#[derive(Default)]
pub struct RowNotes {
    row: Option<u32>,
    pub dropped: u64,
    /// Places in the notes' counts and warnings, each with how much was added there.
    counts: Vec<(usize, u64)>,
    warnings: Vec<(usize, u64)>,
}

impl RowNotes {
    #[inline]
    pub fn add_count(&mut self, place: usize, rows: u64) {
        add_at(&mut self.counts, place, rows);
    }

    pub fn add_warning(&mut self, place: usize) {
        add_at(&mut self.warnings, place, 1);
    }
}

/// One row may count millions of elements, so each place is listed once.
#[inline]
fn add_at(added: &mut Vec<(usize, u64)>, place: usize, amount: u64) {
    match added.iter_mut().rfind(|(known, _)| *known == place) {
        Some((_, sum)) => *sum += amount,
        None => added.push((place, amount)),
    }
}

/// How much an output has been given. It differs once anything is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Written {
    flushes: u64,
    waiting_bytes: usize,
    dropped: u64,
}

impl Output<'_> {
    fn written(&self) -> Written {
        Written { flushes: self.undo.flushes, waiting_bytes: self.waiting_bytes, dropped: self.notes.dropped }
    }

    /// Runs [`Step::rows`](crate::Step::rows). A fault outside of any one row has them all given again, if the step
    /// has written nothing for them.
    #[inline(always)]
    pub(crate) fn for_rows(
        &mut self,
        first_row: usize,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let before = self.written();
        let mut result = work(self);
        if let Err(Error(failure)) = &mut result
            && failure.retry_after.is_some()
            && failure.retry_row.is_none()
            && self.written() == before
        {
            failure.retry_row = Some(first_row);
        }
        result
    }

    /// Starts a pass over some rows.
    #[inline]
    pub(crate) fn begin_pass(&mut self) -> Written {
        self.undo.is_in_row = true;
        self.written()
    }

    /// A later pass over the same rows couldn't take back what this one has written.
    #[inline]
    pub(crate) fn end_pass(&mut self, end_row: usize, before: Written) {
        self.undo.is_in_row = false;
        if self.written() != before {
            self.settle_rows_before(end_row);
        }
    }

    pub(super) fn settle_rows_before(&mut self, row: usize) {
        self.undo.first_row = self.undo.first_row.max(row);
    }

    /// Sends rows on between two input rows, where that spoils no retry.
    #[inline(always)]
    pub(crate) fn end_row(&mut self) -> Result<()> {
        if self.waiting_bytes < FLUSH_BYTES { Ok(()) } else { self.flush() }
    }

    /// Whether a full output should wait for the end of the row at hand. It waits until it is twice as full, so a
    /// row that gives up to [`FLUSH_BYTES`] can always be taken back, wherever in its batch it stands.
    pub(super) fn waits_for_row(&self) -> bool {
        self.undo.is_in_row && self.can_undo_row() && self.waiting_bytes < 2 * FLUSH_BYTES
    }

    fn can_undo_row(&self) -> bool {
        self.call.row.is_some_and(|row| row as usize >= self.undo.first_row)
    }

    /// Notes that all that waited has been sent on.
    pub(super) fn note_flush(&mut self) {
        self.undo.flushes += 1;
        self.undo.notes = RowNotes::default();
        if let Some(row) = self.call.row {
            self.settle_rows_before(row as usize + 1);
        }
    }

    /// What the row at hand has added to the notes.
    #[inline]
    pub(super) fn row_notes(&mut self) -> &mut RowNotes {
        let notes = &mut self.undo.notes;
        if notes.row != self.call.row {
            notes.row = self.call.row;
            notes.dropped = 0;
            notes.counts.clear();
            notes.warnings.clear();
        }
        notes
    }

    /// Takes the error of the row at hand. A rejection ends here; any other error is handed back.
    #[cold]
    pub(crate) fn fail_row(&mut self, error: Error) -> Result<()> {
        let Err(mut error) = self.reject(error) else { return Ok(()) };
        // It may be a copy of an earlier row's error.
        error.0.retry_row = None;
        if error.0.retry_after.is_some()
            && self.can_undo_row()
            && let Some(row) = self.call.row
        {
            self.discard_row(row);
            error.0.retry_row = Some(row as usize);
        }
        Err(error)
    }

    fn discard_row(&mut self, row: u32) {
        for port in &mut self.ports {
            port.discard_from(row);
        }
        self.rejects.discard_from(row);
        self.notes.lines_down.truncate(self.rejects.rows());
        if !self.notes.record_starts.is_empty() {
            // A record starts with each row of its root.
            for (root, shape) in self.ports.iter().zip(self.call.shapes) {
                for &port in &shape.family {
                    self.notes.record_starts[port].truncate(root.rows);
                }
            }
        }

        let own = std::mem::take(self.row_notes());
        self.notes.dropped -= own.dropped;
        for (place, rows) in own.counts {
            self.notes.counts[place].rows -= rows;
        }
        for (place, count) in own.warnings {
            self.notes.warnings[place].count -= count;
        }
        self.notes.warnings.retain(|warning| warning.count > 0);
    }
}
