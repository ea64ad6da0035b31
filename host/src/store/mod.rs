//! Where bytes come from and go to. Formats know a [`Store`], and not what stands behind it.

mod claim;
mod disk;
mod identity;
mod ranges;
mod staged;
mod streams;

use std::any::Any;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use claim::{PUBLISHING, abandon_staged_files};
pub use identity::{Inode, descriptor, identity};
pub use ranges::{RangeReader, Ranges, Room};
pub use staged::Staged;

use crate::{Error, Result};

/// The store that a path or glob of a job leads to.
pub fn of(spelled: &str) -> &'static dyn Store {
    if spelled == "-" { &streams::Standard } else { &disk::Disk }
}

/// Named runs of bytes. Any thread may call any method at any time.
pub trait Store: Send + Sync {
    /// The file on this machine that a name stands for, if it does. Relative names start at `folder`.
    fn local_path(&self, name: &str, folder: &Path) -> Option<PathBuf>;

    /// What a path or glob matches, in the order of reading. To match nothing is an error.
    fn list(&self, pattern: &str, folder: &Path) -> Result<Vec<Entry>>;

    /// It must not wait for a writer: a stream that may be silent waits in its first `read`.
    fn open(&self, address: &Address) -> io::Result<Content>;

    fn put(&self, address: &Address, showing: Showing) -> Result<Draft>;
}

#[derive(Clone)]
pub struct Address {
    /// As the job spells it.
    pub name: String,
    /// See [`Store::local_path`].
    pub path: Option<PathBuf>,
    store: &'static dyn Store,
}

impl Address {
    pub fn new(store: &'static dyn Store, name: &str, folder: &Path) -> Address {
        Address { name: name.to_owned(), path: store.local_path(name, folder), store }
    }

    /// A file that stands in for whatever `name` is.
    pub fn of_copy(name: String, path: PathBuf) -> Address {
        Address { name, path: Some(path), store: &disk::Disk }
    }

    pub fn open(&self) -> io::Result<Content> {
        self.store.open(self)
    }

    pub fn put(&self, showing: Showing) -> Result<Draft> {
        self.store.put(self, showing)
    }
}

/// Something to read.
#[derive(Clone)]
pub struct Entry {
    pub address: Address,
    /// How it was when the job was planned, unless it is a pipe.
    pub found: Option<Found>,
}

#[derive(Clone, Copy)]
pub struct Found {
    pub inode: Option<Inode>,
    pub bytes: u64,
}

impl Entry {
    pub fn look_at(address: Address) -> Entry {
        let metadata = address.path.as_deref().unwrap_or(Path::new("/dev/stdin")).metadata().ok();
        let regular = metadata.filter(|metadata| metadata.is_file());
        Entry {
            address,
            found: regular.map(|metadata| Found { inode: Inode::of(&metadata), bytes: metadata.len() }),
        }
    }

    /// A file may grow while it is read, or be moved away, but one that shrinks has lost rows.
    pub fn check_whole(&self) -> Result<()> {
        match (self.found, Entry::look_at(self.address.clone()).found) {
            (Some(then), Some(now)) if now.inode == then.inode && now.bytes < then.bytes => {
                Err(Error::reading(
                    &self.address.name,
                    format!("it was truncated from {} to {} bytes during the run", then.bytes, now.bytes),
                ))
            }
            _ => Ok(()),
        }
    }
}

pub enum Content {
    Ranges(Arc<dyn Ranges>),
    /// It can be read once, and may pause for any time.
    Pipe(Box<dyn Read + Send>),
}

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
        transaction.prepare().and_then(|()| transaction.commit())
    }
}

/// A change that appears whole or not at all.
///
/// One thread calls `prepare` on every transaction of a commit, and only if all succeed, `commit` on each.
/// Dropping one at any point before that aborts it, and must leave what was there before.
pub trait Transaction: Any + Send {
    /// Does all that can fail and doesn't show yet.
    fn prepare(&mut self) -> Result<()>;

    /// Whether another program can still make `commit` fail. Such transactions go first.
    fn is_contended(&self) -> bool {
        false
    }

    fn commit(self: Box<Self>) -> Result<()>;
}
