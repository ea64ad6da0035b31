//! One pass over an input, on any number of threads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use jsonmill_abi::Origin;
use jsonmill_sdk::batch::Batch;

use super::supply::{Reader, Records, Share};
use super::{Context, Decoded, Input};
use crate::id::Id;
use crate::parallel::{Line, Ticket, lock};
use crate::{Error, ErrorKind, Result};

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

pub struct Reading<'a> {
    input: &'a Input,
    context: &'a Context,
    /// `None` after the end or an error.
    dealer: Mutex<Option<Dealer>>,
    turns: Line<()>,
    records: AtomicU64,
}

#[derive(Default)]
struct Dealer {
    part: usize,
    reader: Option<Box<dyn Reader>>,
}

impl Dealer {
    fn next(&mut self, input: &Input, context: &Context) -> Result<Option<Box<dyn Share>>> {
        loop {
            context.control.check()?;
            if self.reader.is_none() && !context.control.is_draining() {
                self.reader = input.source.open(self.part, context)?;
            }
            let Some(reader) = &mut self.reader else { return Ok(None) };
            if let Some(share) = reader.next(context)? {
                return Ok(Some(share));
            }
            let end = input.file_ends.get(self.part).and_then(Option::as_ref);
            *self = Dealer { part: self.part + 1, reader: None };
            if let Some(mark) = end {
                return Ok(Some(Box::new(mark.clone())));
            }
        }
    }
}

/// One thread's work. Later claims may wait for it until it has been read or dropped.
pub struct Claim<'a> {
    share: Result<Box<dyn Share>>,
    turn: Turn<'a>,
}

impl<'a> Reading<'a> {
    pub fn new(input: &'a Input, context: &'a Context) -> Self {
        input.repairs.iter().for_each(|repairs| repairs.reset());
        input.findings.reset();
        let dealer = Mutex::new(Some(Dealer::default()));
        let turns = Line::new(context.control.clone());
        Reading { input, context, dealer, turns, records: AtomicU64::new(0) }
    }

    pub fn claim(&self) -> Option<Claim<'_>> {
        self.claim_with(|| ()).map(|(claim, ())| claim)
    }

    /// Calls `draw` in the order of the claims.
    pub fn claim_with<T>(&self, draw: impl FnOnce() -> T) -> Option<(Claim<'_>, T)> {
        let mut dealing = lock(&self.dealer);
        let dealer = dealing.as_mut()?;
        let share = match self.context.pool.alone(|| Error::catch(|| dealer.next(self.input, self.context))) {
            Err(error) if error.kind == ErrorKind::Halted && self.context.control.is_draining() => None,
            dealt => dealt.transpose(),
        };
        let part = dealer.part as u32;
        if !matches!(share, Some(Ok(_))) {
            *dealing = None;
        }
        Some((
            Claim { share: share?, turn: Turn { reading: self, ticket: self.turns.append(), part } },
            draw(),
        ))
    }

    /// How many records have been numbered.
    pub fn records(&self) -> u64 {
        self.records.load(Ordering::Relaxed)
    }
}

impl Claim<'_> {
    pub fn read(self, taker: &mut dyn Taker) -> Result<()> {
        let Claim { share, turn } = self;
        Error::catch(|| share?.read(&turn, taker))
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
    reading: &'a Reading<'a>,
    ticket: Ticket,
    part: u32,
}

impl Turn<'_> {
    pub fn context(&self) -> &Context {
        self.reading.context
    }

    /// Waits until all earlier shares have passed the stage.
    pub fn wait(&self, stage: Stage) -> Result<()> {
        self.reading.turns.wait_turn(self.ticket, stage as usize)
    }

    pub fn pass(&self, stage: Stage) {
        self.reading.turns.pass(self.ticket, stage as usize);
    }

    /// Adds records to those of the input, and gives how many it had before. It needs the turn at `Settled`.
    pub fn count(&self, records: usize) -> u64 {
        self.context().control.count_records(records);
        self.reading.records.fetch_add(records as u64, Ordering::Relaxed)
    }

    /// Makes the rows of records that have `before` others before them.
    pub fn decode(&self, records: Box<dyn Records>, before: u64) -> Decoded {
        let input = self.reading.input;
        let first = Origin { input: input.id.index() as u32, file: self.part, record: before + 1, line: 0 };
        let mut decoded = records.decode(first);
        if let Some(json_rows) = &input.json_rows {
            json_rows.apply(&mut decoded, &self.context().settings);
        }
        if let Some(Batch { origins, columns }) = &mut decoded.batch {
            let own = input.schema.fields.len() - input.origin_columns.len();
            columns.splice(own..own, input.origin_columns.iter().map(|added| added.column(input, origins)));
        }
        decoded
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.reading.turns.hand_in(self.ticket, (), 0, |()| ());
    }
}
