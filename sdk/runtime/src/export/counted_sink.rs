//! Gives a sink the rows of a batch one by one, and numbers them for its rejects.
//!
//! A sink may wait for a server at each row. So it gets only some rows in one call, and between two calls the host
//! can count rejects, wait for a fault to pass, or end the job.

use std::time::{Duration, Instant};

use jsonmill_abi::{Batch, Origin};

use crate::batch::Array;
use crate::connector::Sink;
use crate::connector::calls::{RejectedRow, TakenRows};
use crate::{Error, Result, Row};

/// A call takes no further row after this time, which is too short for a person who stops the job to notice.
const LONGEST_CALL: Duration = Duration::from_millis(100);

pub struct CountedSink<S> {
    pub sink: S,
    /// How many rows it has taken, of all batches.
    taken: u64,
    columns: Vec<Array>,
    origins: Vec<Origin>,
    /// The next row of the batch.
    index: usize,
    /// A transient error of that row, which came after other rows of the same call. The next call reports it, so
    /// that the host counts the retries of each row apart.
    unreported: Option<Error>,
}

impl<S: Sink> CountedSink<S> {
    pub fn new(sink: S) -> Self {
        CountedSink { sink, taken: 0, columns: Vec::new(), origins: Vec::new(), index: 0, unreported: None }
    }

    pub fn keep(&mut self, batch: &Batch) {
        self.columns = batch.columns.iter().cloned().map(Array).collect();
        self.origins = batch.origins.to_vec();
        self.index = 0;
    }

    /// Goes on to the end of the batch. A sink that retries its rows also stops at a reject, or when the time is up.
    pub fn take_rows(&mut self) -> Result<TakenRows> {
        if let Some(error) = self.unreported.take() {
            return Err(error);
        }
        let started = Instant::now();
        let first = self.index;
        let mut rejected = Vec::new();
        while let Some(&origin) = self.origins.get(self.index) {
            let position = self.taken;
            let row =
                Row { first: 0, index: self.index, origin, position, columns: &self.columns, documents: &[] };
            match self.sink.row(&row) {
                Ok(()) => {}
                Err(error) if S::RETRIES_ROWS && error.0.retry_after.is_some() => {
                    if self.index == first {
                        return Err(error);
                    }
                    self.unreported = Some(error);
                    break;
                }
                Err(error) => rejected.push(rejected_row(position, error)?),
            }
            self.index += 1;
            self.taken += 1;
            // Only a sink that waits at a row is worth a look at the clock for each.
            if S::RETRIES_ROWS {
                rejected.append(&mut self.late_rejects()?);
                if !rejected.is_empty() || started.elapsed() >= LONGEST_CALL {
                    break;
                }
            }
        }
        rejected.append(&mut self.late_rejects()?);
        let has_more = self.index < self.origins.len();
        if !has_more {
            // They would keep the input's buffers alive.
            self.columns.clear();
        }
        Ok(TakenRows { rejected, has_more })
    }

    pub fn prepare(&mut self) -> Result<Vec<RejectedRow>> {
        self.sink.prepare()?;
        self.late_rejects()
    }

    pub fn commit(&mut self) -> Result<()> {
        self.sink.commit()?;
        match self.late_rejects()?.first() {
            None => Ok(()),
            Some(row) => Err(Error::fail(format!(
                "it rejected a row during `commit`, and must do so by the end of `prepare`: {}",
                row.failure.message
            ))),
        }
    }

    fn late_rejects(&mut self) -> Result<Vec<RejectedRow>> {
        let rejected = self.sink.take_rejected();
        if !S::REJECTS_LATE && !rejected.is_empty() {
            return Err(Error::fail("a sink that uses `take_rejected` must set `REJECTS_LATE`"));
        }
        rejected.into_iter().map(|(position, error)| rejected_row(position, error)).collect()
    }
}

/// An error that is no rejection fails the job. The sink has let go of the row, so no retry could mend that.
fn rejected_row(position: u64, error: Error) -> Result<RejectedRow> {
    match error.code() {
        Some(_) => Ok(RejectedRow { position, failure: *error.0 }),
        None => Err(Error::fail(error)),
    }
}
