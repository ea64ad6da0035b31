//! Several ports as one: by source record, then by place in `from`.
//!
//! Rows wait here until no row can still come that belongs before them. That is the end of the
//! wave for prompt ports, and the end of the run for the others.

use std::sync::Mutex;

use jsonmill_sdk::batch::{Array, Batch, Builder};
use jsonmill_sdk::{Conversion, Type};

use super::{Engine, Wave};
use crate::id::NodeId;
use crate::parallel::lock;
use crate::plan::{Merge, MergeSource, Port, RowTiming};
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
    fn origin(&self) -> Option<jsonmill_abi::Origin> {
        self.batch.as_ref().map(|batch| batch.origins[self.row])
    }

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
    let conversion = Conversion::from(to);
    let mut builder = Builder::new(to);
    let mut scratch = String::new();
    for row in 0..column.0.rows {
        builder.push(conversion.apply(column.get(row), &mut scratch)?);
    }
    Ok(builder.finish())
}

/// A source's rows with the columns of the merged port.
fn align(batch: &Batch, source: &MergeSource, port: &Port) -> Result<Batch> {
    let own = source.projection.apply(batch);
    let mut columns = Vec::new();
    for (at, to) in port.schema.types().enumerate() {
        let Some(&Some(place)) = source.places.get(at) else {
            columns.push(Array::nulls(to, own.rows()));
            continue;
        };
        columns.push(with_type(&own.columns[place], to).map_err(|error| {
            Error::run(format!(
                "can't merge the column `{}` of {}: {error}",
                port.schema.fields[at].name(),
                port.label
            ))
        })?);
    }
    Ok(Batch { origins: own.origins, columns })
}

impl Engine<'_> {
    pub(super) fn merge(&self, node: NodeId, merge: &Merge, wave: &mut Wave) -> Result<()> {
        let port = &self.plan.ports[merge.port];
        let state = &self.states[node];
        let mut aligned = Vec::new();
        for source in &merge.sources {
            aligned.push(
                wave.batches[source.port].as_ref().map(|batch| align(batch, source, port)).transpose()?,
            );
        }
        self.wait_turn(wave, node)?;
        let mut queues = lock(&state.merge);
        queues.resize_with(aligned.len(), Queue::default);
        self.context.pool.alone(|| {
            if wave.is_child || (port.timing != RowTiming::Prompt && wave.ends != Some(state.last_input)) {
                let mut filled =
                    queues.iter_mut().zip(aligned).filter_map(|(queue, batch)| Some((queue, batch?)));
                return filled.try_for_each(|(queue, batch)| queue.push(&batch));
            }
            let cursors = queues.iter_mut().zip(aligned).map(|(queue, fresh)| Cursor {
                queue,
                fresh,
                batch: None,
                row: 0,
            });
            self.drain(node, merge, cursors.collect(), wave)
        })?;
        drop(queues);
        self.pass(wave, node);
        Ok(())
    }

    fn drain(&self, node: NodeId, merge: &Merge, mut cursors: Vec<Cursor>, wave: &mut Wave) -> Result<()> {
        let port = &self.plan.ports[merge.port];
        cursors.iter_mut().try_for_each(Cursor::load)?;
        loop {
            let mut builders = Vec::from_iter(port.schema.types().map(Builder::new));
            let mut origins = Vec::new();
            let mut bytes = 0;
            while bytes < BATCH_BYTES {
                // Rows whose order a step has changed come port by port.
                let rank =
                    |cursor: &&mut Cursor| cursor.origin().filter(|_| port.timing != RowTiming::Reordered);
                let Some(cursor) =
                    cursors.iter_mut().filter(|cursor| cursor.batch.is_some()).min_by_key(rank)
                else {
                    break;
                };
                for (to, from) in
                    builders.iter_mut().zip(cursor.batch.iter().flat_map(|batch| &batch.columns))
                {
                    bytes += 16 + to.push_row(from, cursor.row);
                }
                bytes += 32;
                origins.extend(cursor.origin());
                cursor.row += 1;
                cursor.load()?;
            }
            let batch = Batch {
                origins: origins.into(),
                columns: builders.iter_mut().map(Builder::finish).collect(),
            };
            if cursors.iter().all(|cursor| cursor.batch.is_none()) {
                if batch.rows() > 0 {
                    self.put(wave, merge.port, batch);
                }
                return Ok(());
            }
            let mut child = self.child_of(wave.ticket);
            self.put(&mut child, merge.port, batch);
            self.carry(child, Some(node), Ok(()))?;
        }
    }
}
