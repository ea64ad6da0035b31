//! One pass over an input, on any number of threads.

use std::sync::Mutex;

use super::supply::{Reader, Share};
use super::turn::{Numbering, Taker, Turn};
use super::{Context, Input};
use crate::parallel::lock;
use crate::{Error, ErrorKind, Result};

pub struct Reading<'a> {
    numbering: Numbering<'a>,
    /// `None` after the end or an error.
    dealer: Mutex<Option<Dealer>>,
}

/// Goes through the parts, and deals out the shares of each.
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
                self.reader = input.supply.open(self.part, context)?;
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
        if let Some(repairs) = &input.repairs {
            repairs.reset();
        }
        input.findings.reset();
        Reading { numbering: Numbering::new(input, context), dealer: Mutex::new(Some(Dealer::default())) }
    }

    pub fn claim(&self) -> Option<Claim<'_>> {
        self.claim_with(|| ()).map(|(claim, ())| claim)
    }

    /// Calls `draw` in the order of the claims.
    pub fn claim_with<T>(&self, draw: impl FnOnce() -> T) -> Option<(Claim<'_>, T)> {
        let Numbering { input, context, .. } = self.numbering;
        let mut dealing = lock(&self.dealer);
        let dealer = dealing.as_mut()?;
        let share = match context.pool.alone(|| Error::catch(|| dealer.next(input, context))) {
            // A pipe was given up so that the run can commit and end, which is no failure.
            Err(error) if error.kind == ErrorKind::Halted && context.control.is_draining() => None,
            dealt => dealt.transpose(),
        };
        let part = dealer.part as u32;
        // An error is a claim too, so that it comes after the rows before it. It is the last one.
        if !matches!(share, Some(Ok(_))) {
            *dealing = None;
        }
        let claim = Claim { share: share?, turn: self.numbering.next_turn(part) };
        Some((claim, draw()))
    }

    /// How many records have been numbered.
    pub fn records(&self) -> u64 {
        self.numbering.records()
    }
}

impl Claim<'_> {
    pub fn read(self, taker: &mut dyn Taker) -> Result<()> {
        let Claim { share, turn } = self;
        Error::catch(|| share?.read(&turn, taker))
    }
}
