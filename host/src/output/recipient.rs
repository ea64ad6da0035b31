//! What the engine asks of an output, wherever its rows go.

use std::any::Any;

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::Batch;

use super::commit::Commit;
use super::template::Files;
use super::writing::Writing;
use crate::{Error, Result};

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
/// An error from any call fails the run. The recipient is then dropped, which must leave its destination as it was,
/// except where that is live. A recipient on a skipped branch is opened and dropped.
pub trait Recipient: Send + Sync {
    /// Takes its share of the budget. It must not touch the destination yet.
    fn open(&self, writing: &Writing) {
        let _ = writing;
    }

    /// Does all the work on these rows that needs no order.
    fn encode(&self, rows: &Rows, receive: Receiver) -> Result<()>;

    /// Other threads may be waiting, so it leaves what it can to `writing.pool`.
    ///
    /// If the run is failing, a live recipient still gets the piece, and writes the rows of the records before `until`.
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

/// Rows in the form that their recipient has given them.
pub struct Piece {
    pub bytes: usize,
    content: Box<dyn Any + Send>,
}

impl Piece {
    pub fn new(bytes: usize, content: impl Any + Send) -> Piece {
        Piece { bytes, content: Box::new(content) }
    }

    pub fn open<T: Any>(self) -> Result<T> {
        let content = self
            .content
            .downcast()
            .map_err(|_| Error::run("internal error: a recipient got another's piece"))?;
        Ok(*content)
    }
}

pub struct Written {
    pub rows: u64,
    /// Whoever read the rows has stopped, as `head` does. The recipient gets no further call.
    pub is_closed: bool,
}
