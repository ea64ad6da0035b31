//! What the engine asks of an input, wherever its rows come from.

use std::sync::Mutex;

use super::Context;
pub use super::decoded::CutRecords;
use super::turn::Taker;
pub use super::turn::{Stage, Turn};
use crate::Result;
use crate::load::state::Positions;
use crate::parallel::lock;

/// The rows of one input. They come in parts, such as files, which are numbered from 0.
///
/// In a run, the parts are opened once each and in order, on any thread, and the next only after the
/// reader before it has ended. An error from any call fails the run, after the rows that came before it.
pub trait RowSupply: Send + Sync {
    /// `None` after the last part.
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>>;

    /// The rows up to these of its marks are in the outputs for good. It may come from any thread at any time.
    fn committed(&self, positions: &Positions) -> Result<()> {
        let _ = positions;
        Ok(())
    }
}

/// Deals out one part. One thread at a time calls it while the others wait, so it should leave to each
/// share all that it can. A call that waits must end once `context.control` is cancelled.
pub trait Reader: Send {
    /// `None` at the end, after which it isn't called again.
    fn next(&mut self, context: &Context) -> Result<Option<Box<dyn Share>>>;
}

/// One thread's piece of a part. Shares run at once, and so take turns to number their records.
pub trait Share: Send {
    /// Gives its records to `taker` in order, and passes the turn as early as it can.
    fn read(self: Box<Self>, turn: &Turn, taker: &mut dyn Taker) -> Result<()>;
}

/// The share of a reader that has to do the cutting itself.
pub struct Cut(pub Box<dyn CutRecords>);

impl Share for Cut {
    fn read(self: Box<Self>, turn: &Turn, taker: &mut dyn Taker) -> Result<()> {
        turn.wait(Stage::Settled)?;
        let before = turn.count(self.0.count());
        turn.pass(Stage::Settled);
        taker.take(turn.decode(self.0, before), true)
    }
}

/// A supply of one part, whose reader is at hand. By default it has no part.
#[derive(Default)]
pub struct OnePart(Mutex<Option<Box<dyn Reader>>>);

impl OnePart {
    pub fn new(reader: Box<dyn Reader>) -> OnePart {
        OnePart(Mutex::new(Some(reader)))
    }
}

impl RowSupply for OnePart {
    fn open(&self, _part: usize, _context: &Context) -> Result<Option<Box<dyn Reader>>> {
        Ok(lock(&self.0).take())
    }
}

/// The reader of an empty part.
pub struct NoRecords;

impl Reader for NoRecords {
    fn next(&mut self, _context: &Context) -> Result<Option<Box<dyn Share>>> {
        Ok(None)
    }
}
