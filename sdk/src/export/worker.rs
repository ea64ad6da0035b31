//! Turns the batches that cross the boundary into the rows that an author sees.

use std::sync::Arc;

use jsonmill_abi::{self as abi, Batch, Delivery, HostMut};
use jsonmill_json::{Kind, Scanned, Scanner, json5};

use super::{Guarded, guard_delivery};
use crate::document::Large;
use crate::host::{Array, Raw};
use crate::output::Call;
use crate::plan::{PortShape, Purpose, Reads};
use crate::{Code, Document, Error, Output, Result, Row, Settings, Step};

pub struct Prepared {
    pub inputs: Vec<Reads>,
    pub shapes: Vec<PortShape>,
    pub settings: Arc<Settings>,
    pub is_row_wise: bool,
}

impl Prepared {
    fn call<'a>(&'a self, columns: &'a [Array], is_side_input: bool) -> Call<'a> {
        let (shapes, settings, is_row_wise) = (&self.shapes, &self.settings, self.is_row_wise);
        Call {
            shapes,
            settings,
            columns,
            row: None,
            origin: abi::Origin::default(),
            is_side_input,
            is_row_wise,
        }
    }
}

/// Opens the documents of one column, and holds what the current one borrows from.
struct Opener {
    read: usize,
    name: String,
    lenient: bool,
    scanner: Scanner,
    respelled: Option<Scanned>,
    large: Option<Large>,
}

impl Opener {
    #[inline]
    fn open<'a>(
        &'a mut self,
        columns: &'a [Array],
        row: usize,
        settings: &Arc<Settings>,
    ) -> Result<Document<'a>> {
        let missing = || {
            Error::reject(
                Code::MISSING_JSON,
                format!("`{}` is null or blank, and holds no document", self.name),
            )
        };
        let text = match columns[self.read].raw(row) {
            Raw::Null => return Err(missing()),
            Raw::Document(handle) => return Ok((&*self.large.insert(Large::open(handle, settings)?)).into()),
            Raw::Text(text) => text,
        };
        let root = match self.scanner.scan(text) {
            Ok(root) => root,
            Err(_) if text.trim().is_empty() => return Err(missing()),
            Err(error) => {
                let respelled = self.lenient.then(|| json5::to_json(text).ok()).flatten();
                let scanned = respelled
                    .and_then(|json| Scanner::new().with_depth(settings.depth).scan_owned(json).ok());
                self.respelled.insert(scanned.ok_or_else(|| Error::invalid_json(error, text))?).root()
            }
        };
        if root.kind() == Kind::Null { Err(missing()) } else { Ok(root.into()) }
    }
}

pub struct StepWorker<S> {
    step: Guarded<S>,
    prepared: Arc<Prepared>,
    /// For each input.
    openers: Vec<Vec<Opener>>,
}

impl<S> StepWorker<S> {
    pub(super) fn new(step: Guarded<S>, prepared: Arc<Prepared>) -> Self {
        let openers = |input: &Reads| {
            let opener = |(read, (_, purpose, field)): (usize, &(_, Purpose, crate::Field))| {
                let Purpose::Document { lenient } = *purpose else { return None };
                let scanner = Scanner::new().with_depth(prepared.settings.depth);
                Some(Opener {
                    read,
                    name: field.name().to_owned(),
                    lenient,
                    scanner,
                    respelled: None,
                    large: None,
                })
            };
            input.list.iter().enumerate().filter_map(opener).collect()
        };
        StepWorker { step, openers: prepared.inputs.iter().map(openers).collect(), prepared }
    }
}

/// The columns with their JSON values checked, and the rows that fail, last row first.
fn check_values(batch: &Batch, reads: &Reads, settings: &Settings) -> (Vec<Array>, Vec<(usize, Error)>) {
    let mut broken = Vec::new();
    let columns = batch.columns.iter().zip(&reads.list).map(|(column, (_, purpose, _))| match purpose {
        Purpose::Value => Array(column.clone()).checked(settings, |row, error| broken.push((row, error))),
        Purpose::Document { .. } => Array(column.clone()),
    });
    let columns = columns.collect();
    broken.sort_by_key(|(row, _)| *row);
    broken.dedup_by_key(|(row, _)| *row);
    broken.reverse();
    (columns, broken)
}

impl<S: Step> StepWorker<S> {
    fn take_rows(&mut self, input: u32, batch: &Batch, mut host: HostMut<'_>) -> Delivery {
        let prepared = &*self.prepared;
        let (Some(step), Some(reads)) = (&mut self.step.0, prepared.inputs.get(input as usize)) else {
            return Delivery::default();
        };
        let openers = &mut self.openers[input as usize];
        let (columns, mut broken) = check_values(batch, reads, &prepared.settings);
        let delivery = Output::deliver(&mut host, prepared.call(&columns, input > 0), |out| {
            for (index, &origin) in batch.origins.iter().enumerate() {
                out.move_to(index, origin);
                let mut take = |documents: &[Result<Document<'_>>]| {
                    let row = Row { index, origin, columns: &columns, documents };
                    if input == 0 { step.row(&row, out) } else { step.side_row(&reads.name, &row, out) }
                };
                let result = match (broken.pop_if(|(row, _)| *row == index), &mut openers[..]) {
                    (Some((_, error)), _) => Err(error),
                    (None, []) => take(&[]),
                    (None, [only]) => take(&[only.open(&columns, index, &prepared.settings)]),
                    (None, all) => take(&Vec::from_iter(
                        all.iter_mut().map(|one| one.open(&columns, index, &prepared.settings)),
                    )),
                };
                result.or_else(|error| out.reject(error))?;
            }
            Ok(())
        });
        openers.iter_mut().for_each(|opener| opener.large = None);
        delivery
    }
}

impl<S: Step> abi::Worker for StepWorker<S> {
    fn process(&mut self, input: u32, batch: &Batch, host: HostMut<'_>) -> Delivery {
        guard_delivery(|| self.take_rows(input, batch, host))
    }

    fn end_input(&mut self, _input: u32, _host: HostMut<'_>) -> Delivery {
        Delivery::default()
    }

    fn finish(&mut self, mut host: HostMut<'_>) -> Delivery {
        let step = &mut self.step.0;
        Output::deliver(&mut host, self.prepared.call(&[], false), |out| {
            step.as_mut().map_or(Ok(()), |step| step.finish(out))
        })
    }

    fn close(&mut self) -> Delivery {
        self.step.close()
    }
}
