//! What the engine asks of an output, wherever its rows go.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use jsonmill_abi::Origin;
use jsonmill_sdk::Settings;
use jsonmill_sdk::batch::Batch;
use jsonmill_sdk::spill::Budget;

use super::refusals::{Refusal, Refusals};
use super::template::Files;
use super::{Commit, Reserved};
use crate::job::Replaying;
use crate::load::state::State;
use crate::parallel::{Pool, lock};
use crate::spool::Spool;
use crate::{Control, Error, Result};

/// Rows can share one large value, so a small batch may still be far too large to encode at once.
pub const PIECE_BYTES: usize = 4 << 20;

/// What a piece counts for each of its files beside their rows, so that many small files weigh something too.
pub const FILE_OVERHEAD_BYTES: usize = 256;

/// Takes the rows of one output.
///
/// A run calls `open` once. Any threads then call `encode`, all at once and in any order, and one thread at a
/// time gives the pieces to `write`, in the order of their rows. A piece may be dropped instead. After the
/// last one, and only if all has gone well, `prepare` hands over what makes the rows appear. Under `[commit]`,
/// further pieces and calls of `prepare` follow, until that for the last commit.
///
/// A row that proves bad only in `write` or later goes to [`Writing::refuse`].
///
/// An error from any call fails the run. The sink is then dropped, which must leave its destination as it was,
/// except where that is live. A sink on a skipped branch is opened and dropped.
pub trait Recipient: Send + Sync {
    /// Takes its share of the budget. It must not touch the destination yet.
    fn open(&self, writing: &Writing) {
        let _ = writing;
    }

    /// Does all the work on these rows that needs no order.
    fn encode(&self, rows: &Rows, receive: Receiver) -> Result<()>;

    /// Other threads may be waiting, so it leaves what it can to `writing.pool`.
    ///
    /// If the run is failing, a live sink still gets the piece, and writes the rows of the records before `until`.
    fn write(&self, piece: Piece, until: Option<Origin>, writing: &Writing) -> Result<Written>;

    /// Completes the output without showing it, and adds its transactions to the commit.
    fn prepare(&self, commit: &mut Commit, writing: &Writing) -> Result<()>;
}

/// At least one row, with its JSON valid, compact and in memory.
pub struct Rows {
    pub batch: Batch,
    pub files: Files,
}

pub type Receiver<'r> = &'r mut dyn FnMut(Encoded) -> Result<()>;

pub enum Encoded {
    Piece(Piece),
    /// This row of the batch can't be written.
    Refused(usize, jsonmill_sdk::Error),
    /// What has been handed over should be written before more is made.
    Pause,
}

/// Rows in the form that their sink has given them.
pub struct Piece {
    pub bytes: usize,
    content: Box<dyn Any + Send>,
}

impl Piece {
    pub fn new(bytes: usize, content: impl Any + Send) -> Piece {
        Piece { bytes, content: Box::new(content) }
    }

    pub fn open<T: Any>(self) -> Result<T> {
        let content =
            self.content.downcast().map_err(|_| Error::run("internal error: a sink got another's piece"))?;
        Ok(*content)
    }
}

pub struct Written {
    pub rows: u64,
    /// Whoever read the rows has stopped, as `head` does. The sink gets no further call.
    pub is_closed: bool,
}

/// What the sinks of a run share.
pub struct Writing {
    pub settings: Settings,
    pub control: Arc<Control>,
    pub pool: Arc<Pool>,
    pub reserved: Reserved,
    pub replaying: Option<Replaying>,
    pub refusals: Mutex<Refusals>,
    /// The names of this commit's files that have its number in them.
    pub numbered_files: Mutex<BTreeSet<String>>,
    /// An output that is granted its buffers keeps its file open, and writes as the rows come. Any other leaves its
    /// rows in the spool, and is written after the last row, one file at a time. Both ways give the same bytes.
    pub(super) budget: Budget,
    pub(super) spool: RwLock<Spool>,
    pub(super) numbering: Mutex<Numbering>,
}

#[derive(Clone, Copy, Default)]
pub struct Numbering {
    /// What `{commit}` stands for.
    pub next: u64,
    /// Files of that number may be left from a run that was stopped.
    pub is_begun: bool,
}

/// The memory that all writers of a run share.
const WRITERS_BYTES: usize = 64 << 20;

impl Writing {
    pub fn new(settings: Settings, control: Arc<Control>, pool: Arc<Pool>, reserved: Reserved) -> Writing {
        Writing {
            budget: Budget::of_bytes(WRITERS_BYTES, &settings),
            settings,
            control,
            pool,
            reserved,
            replaying: None,
            refusals: Mutex::default(),
            numbered_files: Mutex::default(),
            spool: RwLock::default(),
            numbering: Mutex::default(),
        }
    }

    /// Starts on the rows of the commit that follows this state.
    pub fn follow(&self, state: &State) {
        *lock(&self.numbering) =
            Numbering { next: state.commits().saturating_add(1), is_begun: state.is_begun() };
        lock(&self.numbered_files).clear();
        *self.spool.write().unwrap_or_else(PoisonError::into_inner) = Spool::default();
    }

    /// Rejects a row that a sink has taken and its destination has not. [`refusals`](super::refusals) has the
    /// contract. An error means that the job must fail, and is to be passed on as it is.
    pub fn refuse(&self, refusal: Refusal) -> Result<()> {
        lock(&self.refusals).add(refusal)
    }

    /// How many more rows may be refused. It is 0 without `[rejects]`, and the first refusal then fails the job
    /// with the row's place and the reason.
    pub fn room_for_refusals(&self) -> u64 {
        lock(&self.refusals).room()
    }

    /// Whether a destination has refused a row that the engine hasn't counted yet.
    pub fn has_refusals(&self) -> bool {
        lock(&self.refusals).waiting().count() > 0
    }

    /// An error if further work would be wasted.
    pub fn check(&self) -> Result<()> {
        self.pool.check().and_then(|()| self.control.check())
    }
}
