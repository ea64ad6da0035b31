//! Turns the batches that cross the boundary into the rows that an author sees.

use std::cell::RefCell;
use std::sync::Arc;

use abi_stable::std_types::{ROption, RResult, RString};
use jsonmill_abi::{self as abi, Batch, Delivery, HostMut};

use super::clones::{CloneSlot, Clones};
use super::guard::{failed, guard};
use super::opener::Opener;
use super::{across, guard_delivery};
use crate::batch::Array;
use crate::output::Call;
use crate::plan::{PortShape, Purpose, Reads, TryRestoring};
use crate::{Error, Output, Result, Row, Rows, Settings, Step, lock};

/// Rows that are sound, or one that is broken.
enum Run<'a> {
    Sound(Rows<'a>),
    Broken(usize, &'a Error),
}

/// What all instances of a planned step share.
pub struct Prepared {
    pub inputs: Vec<Reads>,
    /// The side inputs, and a preview if there is one.
    pub sides: usize,
    pub shapes: Vec<PortShape>,
    pub settings: Arc<Settings>,
    pub is_row_wise: bool,
    /// The rows that the step holds at the end are saved for the next run, and not written.
    pub holds_past_the_run: bool,
    pub try_restoring: Option<TryRestoring>,
}

impl Prepared {
    fn call<'a>(&'a self, columns: &'a [Array], is_side_input: bool) -> Call<'a> {
        Call {
            main_input: &self.inputs[0].schema,
            shapes: &self.shapes,
            settings: &self.settings,
            columns,
            row: None,
            origin: abi::Origin::default(),
            is_side_input,
            is_row_wise: self.is_row_wise,
            holds_past_the_run: self.holds_past_the_run,
        }
    }
}

/// A batch whose JSON values have been checked.
struct Checked {
    columns: Vec<Array>,
    /// The rows that failed, in order.
    broken: Vec<(usize, Error)>,
}

impl Checked {
    fn new(batch: &Batch, reads: &Reads, settings: &Settings) -> Checked {
        let mut broken = Vec::new();
        let mut columns = Vec::with_capacity(batch.columns.len());
        for (column, read) in batch.columns.iter().zip(&reads.list) {
            let column = Array(column.clone());
            columns.push(match read.purpose {
                Purpose::Value => column.checked(settings, |row, error| broken.push((row, error))),
                Purpose::Document { .. } => column,
            });
        }
        // A row with several broken columns is rejected once, for the first.
        broken.sort_by_key(|(row, _)| *row);
        broken.dedup_by_key(|(row, _)| *row);
        Checked { columns, broken }
    }

    /// Shows all rows to `take`, in order.
    #[inline(always)]
    fn each_run(
        &self,
        batch: &Batch,
        position: u64,
        openers: &RefCell<Vec<Opener>>,
        settings: &Arc<Settings>,
        mut take: impl FnMut(Run) -> Result<()>,
    ) -> Result<()> {
        let columns = &self.columns[..];
        let origins = &batch.origins[..];
        let mut start = 0;
        let mut broken = self.broken.iter();
        loop {
            let next = broken.next();
            let range = start..next.map_or(origins.len(), |(row, _)| *row);
            if !range.is_empty() {
                take(Run::Sound(Rows { columns, origins, range, position, openers, settings }))?;
            }
            let Some((row, error)) = next else { return Ok(()) };
            take(Run::Broken(*row, error))?;
            start = row + 1;
        }
    }
}

/// One instance of a step.
pub struct StepWorker<S> {
    step: CloneSlot<S>,
    clones: Arc<Clones<S>>,
    prepared: Arc<Prepared>,
    /// By input.
    openers: Vec<RefCell<Vec<Opener>>>,
    /// The rows of the next call, if the step has looked ahead at them.
    looked_at: Option<Checked>,
}

impl<S: Step> StepWorker<S> {
    pub(super) fn new(clones: Arc<Clones<S>>, prepared: Arc<Prepared>) -> Self {
        let openers =
            prepared.inputs.iter().map(|input| Opener::all(input, &prepared.settings).into()).collect();
        StepWorker { step: clones.add(), clones, openers, prepared, looked_at: None }
    }

    /// Shows the rows that aren't broken to one of the step's methods that give nothing.
    fn show(
        &mut self,
        batch: &Batch,
        position: u64,
        method: fn(&mut S, &Row) -> Result<()>,
    ) -> Result<Checked> {
        let settings = &self.prepared.settings;
        let checked = Checked::new(batch, &self.prepared.inputs[0], settings);
        if let Some(step) = &mut self.clones.enter(&self.step).0 {
            checked.each_run(batch, position, &self.openers[0], settings, |run| match run {
                Run::Sound(rows) => rows.show(|row| method(step, row)),
                Run::Broken(..) => Ok(()),
            })?;
        }
        Ok(checked)
    }

    fn take_rows(&mut self, input: usize, batch: &Batch, mut host: HostMut<'_>) -> Result<Delivery> {
        let position = host.position().unwrap_or(0);
        let checked = match self.looked_at.take() {
            Some(checked) => checked,
            // A preview comes as one more input, after the job's own.
            None if input == self.prepared.inputs.len() => {
                return self.show(batch, position, S::preview).map(|_| Delivery::default());
            }
            None => Checked::new(batch, &self.prepared.inputs[input], &self.prepared.settings),
        };
        let prepared = &*self.prepared;
        let openers = &self.openers[input];
        let Some(step) = &mut self.clones.enter(&self.step).0 else { return Ok(Delivery::default()) };
        Ok(Output::deliver(&mut host, prepared.call(&checked.columns, input > 0), |out| {
            let taken = checked.each_run(batch, position, openers, &prepared.settings, |run| match run {
                Run::Sound(rows) => {
                    out.move_to(rows.range.start, batch.origins[rows.range.start]);
                    if input == 0 {
                        return out.for_rows(rows.range.start, |out| step.rows(&rows, out));
                    }
                    rows.for_each(out, |row, out| step.side_row(&prepared.inputs[input].name, row, out))
                }
                Run::Broken(row, error) => {
                    out.move_to(row, batch.origins[row]);
                    out.reject(error.clone())
                }
            });
            openers.borrow_mut().iter_mut().for_each(Opener::end_batch);
            taken
        }))
    }

    /// A state that the next run couldn't use must fail this one, while the last good state is still stored.
    fn save_checked(&self) -> Result<Option<String>> {
        let saved = match &mut self.clones.enter(&self.step).0 {
            Some(step) => step.save()?.0,
            None => None,
        };
        if saved.is_none() && self.prepared.holds_past_the_run {
            return Err(Error::fail(
                "it holds rows and calls `plan.restored()`, but its `save` gives nothing",
            ));
        }
        if let Some(json) = &saved
            && let Some(try_restoring) = self.prepared.try_restoring
            && let Err(error) = try_restoring(json)
        {
            return Err(Error::fail(format!("it couldn't restore the state that it saves: {error}")));
        }
        Ok(saved)
    }

    fn without_rows(
        &self,
        mut host: HostMut<'_>,
        work: impl FnOnce(&mut S, &mut Output) -> Result<()>,
    ) -> Delivery {
        Output::deliver(&mut host, self.prepared.call(&[], false), |out| {
            self.clones.enter(&self.step).0.as_mut().map_or(Ok(()), |step| work(step, out))
        })
    }
}

impl<S: Step> abi::Worker for StepWorker<S> {
    fn process(&mut self, input: u32, batch: &Batch, host: HostMut<'_>) -> Delivery {
        guard(|| self.take_rows(input as usize, batch, host)).unwrap_or_else(failed)
    }

    fn end_input(&mut self, _input: u32, host: HostMut<'_>) -> Delivery {
        self.without_rows(host, |step, _| self.clones.end_side(step, &self.step, self.prepared.sides))
    }

    fn finish(&mut self, host: HostMut<'_>) -> Delivery {
        if self.prepared.holds_past_the_run {
            return Delivery::default();
        }
        self.without_rows(host, |step, out| {
            self.clones.merge_into(step, &self.step)?;
            step.finish(out)
        })
    }

    fn close(&mut self) -> Delivery {
        lock(&self.step).close()
    }

    fn look_ahead(&mut self, batch: &Batch) -> Delivery {
        guard_delivery(|| match self.show(batch, 0, S::look_ahead) {
            Ok(checked) => {
                self.looked_at = Some(checked);
                Delivery::default()
            }
            Err(error) => failed(error),
        })
    }

    fn save(&mut self) -> RResult<ROption<RString>, RString> {
        across(|| Ok(self.save_checked()?.map(RString::from).into()))
    }
}
