//! Writes what Python has made of a batch to the step's ports.

use std::collections::{HashMap, VecDeque};

use jsonmill_sdk::{Code, Error, NewRow, Output, Port, Result, Rows};

use super::columns::AddedColumns;
use crate::python::channel::rubbish;
use crate::python::protocol::{Answer, Fate};

/// A row gives any number of results. They are numbered through the batch, and each has a value in every added column.
pub struct Results<'a> {
    ports: &'a [Port],
    /// Of the rows that are yet to be written.
    fates: VecDeque<(usize, Fate)>,
    unfit: HashMap<usize, String>,
    columns: AddedColumns,
    next_row: usize,
    next_result: usize,
}

impl<'a> Results<'a> {
    pub fn new(answer: Answer, columns: AddedColumns, ports: &'a [Port]) -> Results<'a> {
        Results { ports, fates: answer.fates, unfit: answer.unfit, columns, next_row: 0, next_result: 0 }
    }

    /// Writes all rows a column at a time, if each has given one plain result. Otherwise it writes nothing.
    pub fn try_write_columns(&self, rows: &Rows, out: &mut Output) -> Result<bool> {
        if !self.fates.is_empty() || !self.unfit.is_empty() {
            return Ok(false);
        }
        let mut spellings = Vec::new();
        let Some(columns) = self.columns.all_values(&mut spellings) else { return Ok(false) };
        let slices = Vec::from_iter(columns.iter().map(AsRef::as_ref));
        out.emit_columns(self.ports[0], rows, &slices)
    }

    /// Writes the results of the next row, which must be the row at hand.
    pub fn write_next_row(&mut self, out: &mut Output) -> Result<()> {
        let fate = self.fates.pop_front_if(|(row, _)| *row == self.next_row);
        self.next_row += 1;
        match fate {
            None => self.write_results(&[0], out),
            Some((_, Fate::Gives(ports))) => self.write_results(&ports, out),
            Some((_, Fate::Rejected(rejection))) => Err(rejection.into()),
            Some((_, Fate::Faulted(fault))) => Err(fault.into()),
        }
    }

    /// `ports` has the number of each result's port.
    fn write_results(&mut self, ports: &[usize], out: &mut Output) -> Result<()> {
        let first = self.next_result;
        self.next_result += ports.len();
        if ports.is_empty() {
            out.count_dropped();
        }
        // A row gives all of its results or is rejected, so several are first tried out.
        if ports.len() > 1 {
            for result in first..self.next_result {
                // All ports have the same columns.
                let mut trial = out.row(self.ports[0]);
                self.fill(result, &mut trial)?;
                trial.discard();
            }
        }
        for (result, &port) in (first..).zip(ports) {
            let mut row = out.row(*self.ports.get(port).ok_or_else(rubbish)?);
            self.fill(result, &mut row)?;
            row.end()?;
        }
        Ok(())
    }

    fn fill(&self, result: usize, row: &mut NewRow) -> Result<()> {
        // The first test spares nearly every row the hashing.
        if !self.unfit.is_empty()
            && let Some(why) = self.unfit.get(&result)
        {
            return Err(Error::reject(Code::BAD_VALUE, why));
        }
        self.columns.write(result, row)
    }
}
