//! How the threads that read one input take turns to number its records.

use std::sync::atomic::{AtomicU64, Ordering};

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::Batch;

use super::decoded::{CutRecords, Decoded};
use super::{Context, Input};
use crate::Result;
use crate::id::Id;
use crate::parallel::{Line, Ticket};

/// Gets the rows of one claim, in order and on the thread that reads it.
pub trait Taker {
    /// Offers rows whose one column must be valid JSON for them to count at all. `true` says that the taker
    /// has found it so, in the course of work whose result it keeps for `take` but has shown to no one.
    /// The rows may then never come. After `false`, the source checks them itself. Only inference does this,
    /// as it has no effects: a step must see each row once.
    fn try_out(&mut self, batch: &Batch) -> bool {
        let _ = batch;
        false
    }

    /// With `is_last`, no more rows follow in this claim. The last ones need not say so.
    fn take(&mut self, decoded: Decoded, is_last: bool) -> Result<()>;
}

/// What the turns of one pass over an input share.
pub struct Numbering<'a> {
    pub input: &'a Input,
    pub context: &'a Context,
    turns: Line<()>,
    records: AtomicU64,
}

impl<'a> Numbering<'a> {
    pub fn new(input: &'a Input, context: &'a Context) -> Self {
        Numbering { input, context, turns: Line::new(context.control.clone()), records: AtomicU64::new(0) }
    }

    /// The turn of the next share, which is of this part.
    pub fn next_turn(&self, part: u32) -> Turn<'_> {
        Turn { numbering: self, ticket: self.turns.append(), part }
    }

    pub fn records(&self) -> u64 {
        self.records.load(Ordering::Relaxed)
    }
}

#[derive(Clone, Copy)]
pub enum Stage {
    /// The share has said how many records it has, if they all prove valid.
    Guessed,
    /// It has counted them for good.
    Settled,
}

/// A share's place among the others. Dropped, it has passed every stage.
pub struct Turn<'a> {
    numbering: &'a Numbering<'a>,
    ticket: Ticket,
    part: u32,
}

impl Turn<'_> {
    pub fn context(&self) -> &Context {
        self.numbering.context
    }

    /// Waits until all earlier shares have passed the stage.
    pub fn wait(&self, stage: Stage) -> Result<()> {
        self.numbering.turns.wait_turn(self.ticket, stage as usize)
    }

    pub fn pass(&self, stage: Stage) {
        self.numbering.turns.pass(self.ticket, stage as usize);
    }

    /// Adds records to those of the input, and gives how many it had before. It needs the turn at `Settled`.
    pub fn count(&self, records: usize) -> u64 {
        self.context().control.count_records(records);
        self.numbering.records.fetch_add(records as u64, Ordering::Relaxed)
    }

    /// Makes the rows of records that have `before` others before them.
    pub fn decode(&self, records: Box<dyn CutRecords>, before: u64) -> Decoded {
        let input = self.numbering.input;
        let first = Origin { input: input.id.index() as u32, file: self.part, record: before + 1, line: 0 };
        let mut decoded = records.decode(first);
        if let Some(json_rows) = &input.json_rows {
            json_rows.apply(&mut decoded, &self.context().settings);
        }
        if let Some(Batch { origins, columns }) = &mut decoded.batch {
            // They follow the fixed columns, and stand before an open one.
            let own = input.schema.fields.len() - input.origin_columns.len();
            columns.splice(own..own, input.origin_columns.iter().map(|added| added.column(input, origins)));
        }
        decoded
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.numbering.turns.hand_in(self.ticket, (), 0, |()| ());
    }
}
