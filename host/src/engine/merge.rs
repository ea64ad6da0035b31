//! Joins several ports into one: in the order of their records, and for one record in the order of `from`.
//!
//! Rows wait here until no row can still come that belongs before them. If all ports are prompt, that is the end of
//! each wave that isn't a child. Otherwise it is the end of the last input. Passing rows on as they come would be
//! simpler, but their order would then depend on the size of the batches.

use std::sync::Mutex;

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Array, Batch, Builder};
use jsonmill_sdk::{Conversion, Type};

use super::Engine;
use super::wave::Wave;
use crate::id::NodeId;
use crate::parallel::lock;
use crate::plan::{Merge, MergeSource, Port, RowTiming};
use crate::spool::Queue;
use crate::{Error, Result};

/// Rows that have waited leave in batches of about this size, which is that of a large wave.
const BATCH_BYTES: usize = 1 << 20;
/// What a value takes in a batch beside its text: a view.
const VALUE_BYTES: usize = 16;
/// What a row takes beside its values: its origin, rounded up.
const ROW_BYTES: usize = 32;

/// A queue for each source of the merge.
pub type WaitingRows = Mutex<Vec<Queue>>;

impl Engine<'_> {
    pub(super) fn visit_merge(&self, node: NodeId, merge: &Merge, wave: &mut Wave) -> Result<()> {
        let port = &self.plan.ports[merge.port];
        let running = &self.nodes[node];
        let mut arrivals = Vec::new();
        for source in &merge.sources {
            arrivals.push(match &wave.batches[source.port] {
                Some(batch) => Some(with_merged_columns(batch, source, port)?),
                None => None,
            });
        }
        let is_ending = wave.ends_input == Some(running.last_input);
        let are_rows_due = !wave.is_child && (port.timing == RowTiming::Prompt || is_ending);

        self.wait_turn(wave, node)?;
        let mut queues = lock(&running.merge);
        queues.resize_with(arrivals.len(), Queue::default);
        self.context.pool.alone(|| {
            if are_rows_due {
                return self.send_due_rows(node, merge, &mut queues, arrivals, wave);
            }
            for (queue, arrival) in queues.iter_mut().zip(&arrivals) {
                if let Some(batch) = arrival {
                    queue.push(batch)?;
                }
            }
            Ok(())
        })?;
        drop(queues);
        self.pass_turn(wave, node);
        Ok(())
    }

    /// The last batch goes on in the wave, and any before it in children.
    fn send_due_rows(
        &self,
        node: NodeId,
        merge: &Merge,
        queues: &mut [Queue],
        arrivals: Vec<Option<Batch>>,
        wave: &mut Wave,
    ) -> Result<()> {
        let mut sources = Vec::new();
        for (queue, arrival) in queues.iter_mut().zip(arrivals) {
            sources.push(DueRows::new(queue, arrival)?);
        }
        loop {
            let batch = next_batch(&mut sources, &self.plan.ports[merge.port])?;
            if sources.iter().all(DueRows::is_used_up) {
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

/// The rows of one source that are due: first those that have waited, then those that have just arrived.
struct DueRows<'q> {
    queue: &'q mut Queue,
    arrival: Option<Batch>,
    /// `None` once all rows are taken.
    batch: Option<Batch>,
    next_row: usize,
}

impl<'q> DueRows<'q> {
    fn new(queue: &'q mut Queue, arrival: Option<Batch>) -> Result<Self> {
        let mut rows = DueRows { queue, arrival, batch: None, next_row: 0 };
        rows.load_next_batch()?;
        Ok(rows)
    }

    fn load_next_batch(&mut self) -> Result<()> {
        self.batch = self.queue.pop()?.or_else(|| self.arrival.take());
        self.next_row = 0;
        Ok(())
    }

    fn is_used_up(&self) -> bool {
        self.batch.is_none()
    }

    fn next_origin(&self) -> Option<Origin> {
        self.batch.as_ref().map(|batch| batch.origins[self.next_row])
    }

    /// Copies the next row to the builders, and gives the bytes that it takes there.
    fn move_row_to(&mut self, builders: &mut [Builder]) -> Result<usize> {
        let Some(batch) = &self.batch else { return Ok(0) };
        let mut bytes = ROW_BYTES;
        for (builder, column) in builders.iter_mut().zip(&batch.columns) {
            bytes += VALUE_BYTES + builder.push_row(column, self.next_row);
        }
        self.next_row += 1;
        if self.next_row == batch.rows() {
            self.load_next_batch()?;
        }
        Ok(bytes)
    }
}

fn next_batch(sources: &mut [DueRows], port: &Port) -> Result<Batch> {
    let mut builders = Vec::from_iter(port.schema.types().map(Builder::new));
    let mut origins = Vec::new();
    let mut bytes = 0;
    while bytes < BATCH_BYTES {
        let mut remaining = sources.iter_mut().filter(|source| !source.is_used_up());
        let next_source = match port.timing {
            // A step has put the rows in an order of its own, which is kept: they come port by port.
            RowTiming::Reordered => remaining.next(),
            // Of equal origins, this gives the first.
            RowTiming::Prompt | RowTiming::Late => remaining.min_by_key(|source| source.next_origin()),
        };
        let Some(source) = next_source else { break };
        origins.extend(source.next_origin());
        bytes += source.move_row_to(&mut builders)?;
    }
    Ok(Batch { origins: origins.into(), columns: builders.iter_mut().map(Builder::finish).collect() })
}

/// A source's rows with the columns of the merged port. Those that it lacks are null.
fn with_merged_columns(batch: &Batch, source: &MergeSource, port: &Port) -> Result<Batch> {
    let projected = source.projection.apply(batch);
    let mut columns = Vec::new();
    for (index, merged_type) in port.schema.types().enumerate() {
        let Some(&Some(place)) = source.places.get(index) else {
            columns.push(Array::nulls(merged_type, projected.rows()));
            continue;
        };
        let column = with_type(&projected.columns[place], merged_type).map_err(|error| {
            let name = port.schema.fields[index].name();
            Error::run(format!("can't merge the column `{name}` of {}: {error}", port.label))
        })?;
        columns.push(column);
    }
    Ok(Batch { origins: projected.origins, columns })
}

/// Only a column that an open port's data has decided can have another type than the merged one.
fn with_type(column: &Array, merged_type: Type) -> jsonmill_sdk::Result<Array> {
    if column.column_type() == merged_type {
        return Ok(column.clone());
    }
    let conversion = Conversion::from(merged_type);
    let mut builder = Builder::new(merged_type);
    let mut scratch = String::new();
    for row in 0..column.0.rows {
        builder.push(conversion.apply(column.get(row), &mut scratch)?);
    }
    Ok(builder.finish())
}
