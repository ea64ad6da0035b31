//! What the engine asks of an input, wherever its rows come from.

use std::sync::Mutex;

use jsonmill_abi::Origin;
use jsonmill_sdk::batch::{Array, Batch};

use super::Context;
use super::reading::Taker;
pub use super::reading::{Stage, Turn};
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

/// Records that have been cut apart and counted, but are no rows yet.
pub trait Records: Send {
    fn count(&self) -> usize;

    /// Gives each record either a row or a refusal. `first` is the first one's origin, without its line.
    fn decode(self: Box<Self>, first: Origin) -> Decoded;
}

/// The share of a reader that has to do the cutting itself.
pub struct Cut(pub Box<dyn Records>);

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

/// A record that gives no row.
pub struct Refusal {
    pub origin: Origin,
    pub error: jsonmill_sdk::Error,
    /// A JSON object of what could be read.
    pub row: String,
}

/// A place from which a later run can go on.
#[derive(Clone)]
pub struct Mark {
    /// How many of the records that it comes with stand before it.
    pub records: usize,
    pub part: String,
    pub position: String,
}

#[derive(Default)]
pub struct Decoded {
    pub marks: Vec<Mark>,
    pub batch: Option<Batch>,
    pub refusals: Vec<Refusal>,
    /// These are the rows that the taker has last tried out, with success.
    pub was_tried: bool,
    /// Its marks say where a source starts, which must be committed before any of its rows.
    pub is_start: bool,
}

impl Decoded {
    pub fn new(origins: Vec<Origin>, columns: Vec<Array>, refusals: Vec<Refusal>) -> Decoded {
        let batch = (!origins.is_empty()).then(|| Batch { origins: origins.into(), columns });
        Decoded { batch, refusals, ..Decoded::default() }
    }

    pub fn records(&self) -> usize {
        self.batch.as_ref().map_or(0, Batch::rows) + self.refusals.len()
    }

    /// Parts the records after each of these counts, which must rise. A mark stays with the records before it.
    pub fn split(self, counts: &[usize]) -> Vec<Decoded> {
        if counts.is_empty() {
            return vec![self];
        }
        let origins = self.batch.as_ref().map_or(&[][..], |batch| &batch.origins);
        let firsts = origins.first().into_iter().chain(self.refusals.first().map(|refusal| &refusal.origin));
        let first = firsts.map(|origin| origin.record).min().unwrap_or(0);
        let part_of =
            |origin: &Origin| counts.partition_point(|&count| count as u64 <= origin.record - first);
        let mut rows = vec![Vec::new(); counts.len() + 1];
        origins.iter().zip(0..).for_each(|(origin, row)| rows[part_of(origin)].push(row));
        let with_rows = |rows: &Vec<u32>| Decoded {
            batch: self.batch.as_ref().filter(|_| !rows.is_empty()).map(|batch| batch.take(rows)),
            ..Decoded::default()
        };
        let mut parts = Vec::from_iter(rows.iter().map(with_rows));
        for refusal in self.refusals {
            parts[part_of(&refusal.origin)].refusals.push(refusal);
        }
        for mark in self.marks {
            parts[counts.partition_point(|&count| count < mark.records)].marks.push(mark);
        }
        parts
    }
}
