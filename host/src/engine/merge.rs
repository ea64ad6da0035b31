//! Several ports as one: by source record, then by place in `from`.
//!
//! Rows wait here until no row can still come that belongs before them. That is the end of the
//! wave for prompt ports, and the end of the run for the others.

use std::sync::Mutex;

use jsonmill_sdk::host::{Array, Batch, Builder};
use jsonmill_sdk::{Conversion, Type};

use super::{Engine, Wave};
use crate::parallel::lock;
use crate::plan::{Merge, Timing};
use crate::spool::Queue;
use crate::{Error, Result};

const BATCH_BYTES: usize = 1 << 20;

/// By source.
pub type Queues = Mutex<Vec<Queue>>;

/// The rows of one source that are due: first those that waited, then the wave's own.
struct Cursor<'q> {
    queue: &'q mut Queue,
    fresh: Option<Batch>,
    batch: Option<Batch>,
    row: usize,
}

impl Cursor<'_> {
    fn load(&mut self) -> Result<()> {
        if self.batch.as_ref().is_none_or(|batch| self.row == batch.rows()) {
            (self.batch, self.row) = (self.queue.pop()?.or_else(|| self.fresh.take()), 0);
        }
        Ok(())
    }
}

/// Only a column that an open port's data decided can have another type than the merged one.
fn with_type(column: &Array, to: Type) -> jsonmill_sdk::Result<Array> {
    if column.column_type() == to {
        return Ok(column.clone());
    }
    let (conversion, mut builder, mut scratch) = (Conversion::from(to), Builder::new(to), String::new());
    for row in 0..column.0.rows {
        builder.push(conversion.apply(column.get(row), &mut scratch)?);
    }
    Ok(builder.finish())
}

impl Engine<'_> {
    pub(super) fn merge(&self, index: usize, merge: &Merge, wave: &mut Wave) -> Result<()> {
        let (port, state) = (&self.plan.ports[merge.port], &self.states[index]);
        let aligned = merge.sources.iter().map(|(source, projection, places)| {
            let Some(own) = wave.batches[*source].as_ref().map(|batch| projection.apply(batch)) else {
                return Ok(None);
            };
            let column = |(at, to): (usize, Type)| match places.get(at) {
                Some(&Some(place)) => with_type(&own.columns[place], to).map_err(|error| {
                    Error::run(format!(
                        "can't merge the column `{}` of {}: {error}",
                        port.schema.fields[at].name(),
                        port.label
                    ))
                }),
                _ => Ok(Array::nulls(to, own.rows())),
            };
            Ok(Some(Batch {
                columns: port.schema.types().enumerate().map(column).collect::<Result<_>>()?,
                origins: own.origins,
            }))
        });
        let aligned = aligned.collect::<Result<Vec<_>>>()?;

        self.order.wait_turn(wave.ticket, index)?;
        let mut queues = lock(&state.merge);
        queues.resize_with(aligned.len(), Queue::default);
        if wave.is_child || (port.timing != Timing::Prompt && wave.ends != Some(state.last_input)) {
            queues
                .iter_mut()
                .zip(&aligned)
                .try_for_each(|(queue, batch)| batch.as_ref().map_or(Ok(()), |batch| queue.push(batch)))?;
        } else {
            let cursors = queues.iter_mut().zip(aligned).map(|(queue, fresh)| Cursor {
                queue,
                fresh,
                batch: None,
                row: 0,
            });
            self.drain(index, merge, cursors.collect(), wave)?;
        }
        drop(queues);
        self.order.pass(wave.ticket, index);
        Ok(())
    }

    fn drain(&self, index: usize, merge: &Merge, mut cursors: Vec<Cursor>, wave: &mut Wave) -> Result<()> {
        let port = &self.plan.ports[merge.port];
        cursors.iter_mut().try_for_each(Cursor::load)?;
        loop {
            let (mut builders, mut origins, mut bytes) =
                (Vec::from_iter(port.schema.types().map(Builder::new)), Vec::new(), 0);
            while bytes < BATCH_BYTES {
                let due = |cursor: &Cursor| cursor.batch.as_ref().map(|batch| batch.origins[cursor.row]);
                let filled = cursors.iter_mut().filter(|cursor| cursor.batch.is_some());
                let Some(cursor) =
                    filled.min_by_key(|cursor| due(cursor).filter(|_| port.timing != Timing::Reordered))
                else {
                    break;
                };
                let columns = cursor.batch.iter().flat_map(|batch| &batch.columns);
                bytes += 32
                    + builders
                        .iter_mut()
                        .zip(columns)
                        .map(|(to, from)| 16 + to.push_row(from, cursor.row))
                        .sum::<usize>();
                origins.extend(due(cursor));
                cursor.row += 1;
                cursor.load()?;
            }
            let batch = Batch {
                origins: origins.into(),
                columns: builders.iter_mut().map(Builder::finish).collect(),
            };
            if cursors.iter().all(|cursor| cursor.batch.is_none()) {
                Some(batch)
                    .into_iter()
                    .filter(|batch| batch.rows() > 0)
                    .for_each(|batch| self.put(wave, merge.port, batch));
                return Ok(());
            }
            let mut child = self.child_of(wave.ticket);
            self.put(&mut child, merge.port, batch);
            self.carry(child, index + 1, Ok(()))?;
        }
    }
}
