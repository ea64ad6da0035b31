//! A file that is being written, and the transaction that makes it appear.

use std::any::Any;
use std::io::Write;
use std::sync::Arc;

use super::Room;
use crate::{Error, Result};

/// When written bytes appear under their name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Showing {
    /// All at once. A pipe or device can't do that, and shows them as they come.
    AtCommit,
    /// As they come, in place of what was there.
    Live,
    /// As they come, after what is there.
    Appended,
}

/// Something being written. Only standard output ever fails with `BrokenPipe`.
pub struct Draft {
    pub stream: Box<dyn Write + Send>,
    /// To be used in place of the stream, if there is one.
    pub room: Option<Arc<dyn Room>>,
    /// What makes it appear, unless it does so by itself.
    pub transaction: Option<Box<dyn Transaction>>,
}

impl Draft {
    /// Makes a draft that belongs to no run's commit appear.
    pub fn publish(mut self, name: &str) -> Result<()> {
        self.stream.flush().map_err(|error| Error::writing(name, error))?;
        let Some(mut transaction) = self.transaction else { return Ok(()) };
        transaction.prepare()?;
        transaction.commit()
    }
}

/// For a file with `{commit}` in its path, which is the only kind that must be new.
pub fn name_is_taken(name: &str) -> Error {
    let problem =
        "it exists, though the state knows of no such commit; restore the state, or move the file away";
    Error::writing(name, problem)
}

/// A change that appears whole or not at all.
///
/// One thread calls `prepare` on every transaction of a commit, and only if all succeed, `commit` on each.
/// Dropping one at any point before that aborts it, and must leave what was there before.
pub trait Transaction: Any + Send {
    /// Lets go of what it can, such as open files, since it has all its content and many others may wait with it.
    fn rest(&mut self) -> Result<()> {
        Ok(())
    }

    /// Does all that can fail and doesn't show yet.
    fn prepare(&mut self) -> Result<()>;

    /// After `prepare`, if the commit must outlast a loss of power.
    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether another program can still make `commit` fail. Such transactions go first.
    fn is_contended(&self) -> bool {
        false
    }

    /// The name of its file, if that must not replace another. It then gets `commit_new` in place of `commit`.
    fn new_name(&self) -> Option<&str> {
        None
    }

    fn commit(self: Box<Self>) -> Result<()>;

    /// `false` if another file has that name. Nothing has changed then.
    fn commit_new(self: Box<Self>) -> Result<bool> {
        self.commit().map(|()| true)
    }
}
