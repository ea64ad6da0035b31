//! What an engine asks of a step, in whichever way the step is implemented.

use super::Rejected;
use crate::batch::Batch;
use crate::protocol::{Layout, Notes};
use crate::{Error, Result};

/// A step whose options and inputs have been checked. It serves one run.
pub trait Planned: Send + Sync {
    fn layout(&self) -> &Layout;

    /// Makes an instance, on any thread. A step that keeps state or has a side input gets only one,
    /// unless its layout names a way of sharing.
    fn start(&self) -> Result<Box<dyn Worker + '_>>;

    /// What only the whole run could show. It is asked after the last row.
    fn warnings(&self) -> Vec<String>;

    /// The last call, once every instance is closed, also after a failure.
    fn close(&mut self) -> Result<()>;
}

/// One instance of a step. It moves between threads, but is in one call at a time.
///
/// Over all instances, the order is: `process` for the rows of each side input and then `end_input` for
/// it; `process` for the main rows; `finish`. `end_input` and `finish` go to one instance, while no other
/// is in a call about those rows. A failure or a skipped branch leaves out what remains of these.
/// `close` always comes, and last.
///
/// A call sends any number of rows ahead through `downstream`, and returns those that follow them. A
/// failure that has rows before it goes in their notes. An error says that the step broke this contract.
pub trait Worker: Send {
    /// Shows rows that this instance's next `process` will get, before it is their turn. If it is left
    /// out, `process` looks at them itself.
    fn look_ahead(&mut self, batch: &Batch) -> Result<()>;

    fn process(&mut self, rows: Rows<'_>, downstream: &mut dyn Downstream) -> Result<Assembled>;

    fn end_input(&mut self, input: usize, downstream: &mut dyn Downstream) -> Result<Assembled>;

    fn finish(&mut self, downstream: &mut dyn Downstream) -> Result<Assembled>;

    /// If the layout says `saves_state`: the step's state as JSON, unless it turns out to have none. It is asked
    /// of any one instance, between two calls of `process` or after `finish`, while no other has main rows.
    fn save(&mut self) -> Result<Option<String>>;

    fn close(&mut self) -> Result<()>;
}

/// The rest of the job, for the length of one call. After a `false`, nothing more is wanted.
pub trait Downstream {
    fn is_cancelled(&self) -> bool;

    /// Sends rows on. It blocks while the outputs are behind.
    fn emit(&mut self, rows: Result<Assembled>) -> bool;

    /// Runs `part` for each number below `count`, on any threads, and sends the rows on in that order.
    fn run_parts(&mut self, count: u64, part: Part<'_>) -> bool;
}

/// Stands in for the rest of the job in a call that may send no rows ahead.
#[derive(Default)]
pub struct Nowhere {
    has_refused: bool,
}

impl Downstream for Nowhere {
    fn is_cancelled(&self) -> bool {
        self.has_refused
    }

    fn emit(&mut self, _rows: Result<Assembled>) -> bool {
        self.has_refused = true;
        false
    }

    fn run_parts(&mut self, _count: u64, _part: Part<'_>) -> bool {
        self.has_refused = true;
        false
    }
}

pub type Part<'a> = &'a (dyn Fn(u64, &mut dyn Downstream) -> Result<Assembled> + Sync);

/// Rows for a step, with all the columns of their port.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// The main input is 0.
    pub input: usize,
    pub batch: &'a Batch,
    /// How many rows of this input stand before them. Steps that treat each row alone aren't told.
    pub position: u64,
}

/// What a step gave, as whole rows.
#[derive(Default)]
pub struct Assembled {
    /// By the port's place in the layout.
    pub ports: Vec<(usize, Batch)>,
    pub rejected: Option<Rejected>,
    pub notes: Notes,
}

/// A fault that may pass, after which a step can go on.
pub struct Retry {
    /// The row of the batch to start from. The step has finished those before, and has given nothing for the others.
    pub row: usize,
    /// The least time to wait.
    pub after_seconds: u64,
    /// What fails the job once the retries are used up.
    pub error: Error,
}

impl Assembled {
    /// Takes the failure out of the notes, if the step can go on after it.
    pub fn take_retry(&mut self) -> Option<Retry> {
        let failure = self.notes.failure.as_ref()?;
        let row = failure.retry_row?;
        let after_seconds = failure.retry_after?;
        let error = Error(Box::new(self.notes.failure.take()?));
        Some(Retry { row, after_seconds, error })
    }
}
