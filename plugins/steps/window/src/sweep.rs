//! One pass over the sorted rows, which gives each function its value for each row.
//!
//! A row is *taken* when it comes out of the sorter, and *written* once enough later rows of its group have
//! been taken: at once for ranks and running totals, some rows later for `lead`, and at the group's end for
//! a total over all of it. Whatever grows with the group or with a distance waits in a queue that spills.

use jsonmill_expr::{Evaluator, Scope, Tally, Total, WindowFunction};
use jsonmill_sdk::Settings;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::{Budget, KeySet, Queue};
use jsonmill_sorting::{KeyHasher, damaged_file};

use crate::calls::{Calls, NamedCall, take_contribution, take_value};
use crate::results::Results;

/// The sweep holds this fraction of `memory_bytes`, beside a sorter that may still hold all of them.
const MEMORY_DIVISOR: usize = 4;

pub struct Sweep<'s> {
    group_key: Vec<u8>,
    order_key: Vec<u8>,
    /// How many of the group's rows have been taken.
    taken: u64,
    rows_ahead: u64,
    /// The rows that are taken and not yet written. Each has a byte before it: whether it ties with the row before.
    waiting: Queue,
    writer: RowWriter<'s>,
}

/// Gives the rows of a group their values, one after another.
struct RowWriter<'s> {
    calls: &'s Calls,
    /// One for each call.
    states: Vec<CallState>,
    /// That of the latest row written. All three are 0 at the start of a group.
    row_number: u64,
    rank: u64,
    dense_rank: u64,
    results: &'s Results,
    evaluator: &'s mut Evaluator,
}

/// What a call remembers of the group. Most functions use one part or none, and an unused part takes no memory.
struct CallState {
    /// For `lag` and `lead`: values on their way to the row that gets them.
    neighbours: Queue,
    tally: Tally,
    /// The tally's result, packed. Empty if the tally has changed since.
    result: Vec<u8>,
    /// For a `distinct` function.
    seen: Option<SeenOperands>,
}

struct SeenOperands {
    hashes: KeySet,
    hasher: KeyHasher,
    budget: Budget,
    key: Vec<u8>,
}

impl<'s> Sweep<'s> {
    pub fn new(
        calls: &'s Calls,
        results: &'s Results,
        evaluator: &'s mut Evaluator,
        settings: &Settings,
    ) -> Self {
        // One share for each call, and one for the waiting rows.
        let share = settings.memory_bytes / MEMORY_DIVISOR / (calls.all.len() + 1);
        let states = calls.all.iter().map(|call| CallState::new(call, share, settings)).collect();
        Sweep {
            group_key: Vec::new(),
            order_key: Vec::new(),
            taken: 0,
            rows_ahead: calls.rows_ahead(),
            waiting: Queue::new(Budget::of_bytes(share, settings)),
            writer: RowWriter { calls, states, row_number: 0, rank: 0, dense_rank: 0, results, evaluator },
        }
    }

    /// Takes the next row in sorted order. `record` has its operands and then the row.
    pub fn take(
        &mut self,
        group_key: &[u8],
        order_key: &[u8],
        mut record: &[u8],
        out: &mut Output,
    ) -> Result<()> {
        if group_key != self.group_key {
            self.end_group(out)?;
            group_key.clone_into(&mut self.group_key);
        }
        let is_tie = self.taken > 0 && order_key == self.order_key;
        if !is_tie {
            order_key.clone_into(&mut self.order_key);
        }
        self.writer.take_early_operands(self.taken, &mut record)?;
        self.taken += 1;
        if self.rows_ahead == 0 {
            return self.writer.write(is_tie, record, out);
        }

        self.waiting.push(|bytes| {
            bytes.push(is_tie.into());
            bytes.extend_from_slice(record);
        })?;
        if self.taken > self.rows_ahead {
            return self.write_oldest(out);
        }
        // No row may leave for a long time, and writing one is how a step usually learns that the job has ended.
        const ROWS_BETWEEN_CHECKS: u64 = 1 << 16;
        if self.taken.is_multiple_of(ROWS_BETWEEN_CHECKS) {
            out.check_cancelled()?;
        }
        Ok(())
    }

    /// Writes the rows that still wait, and forgets the group.
    pub fn end_group(&mut self, out: &mut Output) -> Result<()> {
        while self.writer.row_number < self.taken {
            self.write_oldest(out)?;
        }
        self.taken = 0;
        self.writer.forget_group();
        Ok(())
    }

    fn write_oldest(&mut self, out: &mut Output) -> Result<()> {
        let Some([is_tie, record @ ..]) = self.waiting.pop()? else { return Err(damaged_file()) };
        self.writer.write(*is_tie != 0, record, out)
    }
}

impl RowWriter<'_> {
    /// `index` is the row's place in its group, from 0.
    fn take_early_operands(&mut self, index: u64, record: &mut &[u8]) -> Result<()> {
        for (call, state) in self.calls.all.iter().zip(&mut self.states) {
            match &call.function {
                WindowFunction::Lead(neighbour) => {
                    let value = take_value(record)?;
                    // The group's first values have no row that far before them.
                    if index >= neighbour.distance {
                        state.neighbours.push(|bytes| value.pack(bytes))?;
                    }
                }
                WindowFunction::Total(total) if !self.calls.totals_are_running => {
                    state.add_to_total(total, index, record)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// `record` has the row's late operands and then the row.
    fn write(&mut self, is_tie: bool, mut record: &[u8], out: &mut Output) -> Result<()> {
        let index = self.row_number;
        self.row_number += 1;
        if !is_tie {
            self.rank = self.row_number;
            self.dense_rank += 1;
        }

        let mut scope = self.evaluator.enter_group();
        for (call, state) in self.calls.all.iter().zip(&mut self.states) {
            match &call.function {
                WindowFunction::OwnValue(_) => scope.set_input(call.local, take_value(&mut record)?),
                WindowFunction::RowNumber => scope.set(call.local, Value::Integer(self.row_number as i64)),
                WindowFunction::Rank => scope.set(call.local, Value::Integer(self.rank as i64)),
                WindowFunction::DenseRank => scope.set(call.local, Value::Integer(self.dense_rank as i64)),
                WindowFunction::Lag(neighbour) => {
                    let own = take_value(&mut record)?;
                    let default = take_value(&mut record)?;
                    state.neighbours.push(|bytes| own.pack(bytes))?;
                    let earlier = if index >= neighbour.distance { state.pop_neighbour()? } else { None };
                    scope.set_input(call.local, earlier.unwrap_or(default));
                }
                WindowFunction::Lead(_) => {
                    let default = take_value(&mut record)?;
                    // The row has waited long enough, so an empty queue means that the group ends too soon.
                    scope.set_input(call.local, state.pop_neighbour()?.unwrap_or(default));
                }
                WindowFunction::Total(total) => {
                    if self.calls.totals_are_running {
                        state.add_to_total(total, index, &mut record)?;
                    }
                    state.give_total(total, call, &mut scope)?;
                }
                _ => return Err(Error::fail("this step doesn't know one of the window functions")),
            }
        }
        self.results.write_or_reject(&mut scope, record, out)
    }

    fn forget_group(&mut self) {
        self.row_number = 0;
        self.rank = 0;
        self.dense_rank = 0;
        for state in &mut self.states {
            state.neighbours.clear();
            state.tally = Tally::default();
            state.result.clear();
            if let Some(seen) = &mut state.seen {
                seen.hashes = KeySet::new(seen.budget.clone());
            }
        }
    }
}

impl CallState {
    fn new(call: &NamedCall, memory_bytes: usize, settings: &Settings) -> CallState {
        let mut seen = None;
        if matches!(&call.function, WindowFunction::Total(total) if total.is_distinct()) {
            let budget = Budget::of_bytes(memory_bytes, settings);
            let hashes = KeySet::new(budget.clone());
            seen = Some(SeenOperands { hashes, hasher: KeyHasher::default(), budget, key: Vec::new() });
        }
        let neighbours = Queue::new(Budget::of_bytes(memory_bytes, settings));
        CallState { neighbours, tally: Tally::default(), result: Vec::new(), seen }
    }

    fn pop_neighbour(&mut self) -> Result<Option<Value<'_>>> {
        match self.neighbours.pop()? {
            Some(mut packed) => take_value(&mut packed).map(Some),
            None => Ok(None),
        }
    }

    fn add_to_total(&mut self, total: &Total, index: u64, record: &mut &[u8]) -> Result<()> {
        let Some(operand) = take_contribution(record)? else { return Ok(()) };
        if let Some(seen) = &mut self.seen
            && !seen.insert(operand)?
        {
            return Ok(());
        }
        total.add(&mut self.tally, index, operand);
        self.result.clear();
        Ok(())
    }

    fn give_total(&mut self, total: &Total, call: &NamedCall, scope: &mut Scope) -> Result<()> {
        if self.result.is_empty() {
            // The error is a sum that its type can't hold, for which no one row is to blame.
            let failure = |error| Error::fail(call.name_in(error));
            total.result(&self.tally, &mut String::new()).map_err(failure)?.pack(&mut self.result);
        }
        scope.set_input(call.local, take_value(&mut &self.result[..])?);
        Ok(())
    }
}

impl SeenOperands {
    /// Gives whether the operand is new in the group.
    fn insert(&mut self, operand: Value<'_>) -> Result<bool> {
        self.key.clear();
        operand.write_key(&mut self.key);
        self.hashes.insert(self.hasher.hash(&self.key))
    }
}
