//! Where bytes come from and go to. Formats know a [`Store`], and not what stands behind it.

pub mod archive;
mod claim;
pub mod compressed;
mod connector;
mod disk;
mod identity;
mod lock;
mod names;
mod private;
mod ranges;
mod staged;
mod streams;
mod walk;

use std::any::Any;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use claim::{PUBLISHING, abandon_staged_files};
pub use connector::{check_scheme, offer, scheme};
pub use identity::{Inode, descriptor, identity};
pub use lock::Lock;
pub use names::Glob;
pub use private::make_private;
pub use ranges::{RangeReader, Ranges, Room};
pub use staged::{Staged, sync_file};

use crate::{Error, Result};

/// The store that a path or glob of a job leads to.
pub fn of(spelled: &str) -> Arc<dyn Store> {
    match scheme(spelled) {
        Some(scheme) => connector::named(scheme),
        None if spelled == "-" => Arc::new(streams::Standard),
        None => Arc::new(disk::Disk),
    }
}

/// Named runs of bytes. Any thread may call any method at any time.
pub trait Store: Send + Sync {
    /// The file on this machine that a name stands for, if it does. Relative names start at `folder`.
    fn local_path(&self, name: &str, folder: &Path) -> Option<PathBuf>;

    /// What a path or glob matches, in the order of reading. Only a glob may match nothing.
    fn list(&self, pattern: &str, folder: &Path) -> Result<Vec<Entry>>;

    /// Whether there is something of this name.
    fn has(&self, address: &Address) -> Result<bool>;

    /// It must not wait for a writer: a stream that may be silent waits in its first `read`.
    fn open(&self, address: &Address) -> io::Result<Content>;

    fn put(&self, address: &Address, showing: Showing) -> Result<Draft>;

    /// Deletes a file for good. An error gives the cause alone.
    fn remove(&self, address: &Address) -> Result<()> {
        let path = address.path.as_deref().ok_or_else(|| Error::run("it is no file"))?;
        staged::remove_file(path).map_err(Error::run)
    }
}

#[derive(Clone)]
pub struct Address {
    /// As the job spells it.
    pub name: String,
    /// See [`Store::local_path`].
    pub path: Option<PathBuf>,
    store: Arc<dyn Store>,
    /// If it lies in an archive, whose path it then has, or is one version of a file in a plugin's store.
    member: Option<Opener>,
}

type Opener = Arc<dyn Fn() -> io::Result<Content> + Send + Sync>;

impl Address {
    pub fn new(store: Arc<dyn Store>, name: &str, folder: &Path) -> Address {
        Address { name: name.to_owned(), path: store.local_path(name, folder), store, member: None }
    }

    /// A file that stands in for whatever `name` is.
    pub fn of_copy(name: String, path: PathBuf) -> Address {
        Address { name, path: Some(path), store: Arc::new(disk::Disk), member: None }
    }

    fn of_member(&self, name: &str, open: Opener) -> Address {
        Address { name: format!("{}/{name}", self.name), member: Some(open), ..self.clone() }
    }

    pub fn exists(&self) -> Result<bool> {
        self.store.has(self)
    }

    pub fn place(&self) -> Place {
        match &self.path {
            Some(path) => Place::Local(identity(path)),
            None => Place::Named(self.name.clone()),
        }
    }

    pub fn open(&self) -> io::Result<Content> {
        self.member.as_ref().map_or_else(|| self.store.open(self), |open| open())
    }

    pub fn put(&self, showing: Showing) -> Result<Draft> {
        self.store.put(self, showing)
    }

    pub fn remove(&self) -> Result<()> {
        self.store.remove(self)
    }
}

/// The same for all spellings of one destination.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Place {
    Local(PathBuf),
    Named(String),
}

/// Something to read.
#[derive(Clone)]
pub struct Entry {
    pub address: Address,
    /// How it was when the job was planned, unless it is a pipe.
    pub found: Option<Found>,
}

#[derive(Clone, Copy, Default)]
pub struct Found {
    pub inode: Option<Inode>,
    pub bytes: u64,
    /// When it was last changed, in nanoseconds since 1970. In a plugin's store, a hash of its version.
    pub changed: i128,
    /// When its content, name or rights last changed. Unlike `changed`, no program can set it back. Only a file
    /// on this machine has it.
    pub touched: Option<i128>,
}

impl Found {
    /// `None` unless it is a regular file.
    pub fn of(metadata: &std::fs::Metadata) -> Option<Found> {
        if !metadata.is_file() {
            return None;
        }
        let changed = match metadata.modified().map(|time| time.duration_since(std::time::UNIX_EPOCH)) {
            Ok(Ok(after)) => after.as_nanos() as i128,
            Ok(Err(before)) => -(before.duration().as_nanos() as i128),
            Err(_) => 0,
        };
        #[cfg(unix)]
        let touched = {
            use std::os::unix::fs::MetadataExt;
            i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec())
        };
        #[cfg(not(unix))]
        let touched = changed;
        Some(Found { inode: Inode::of(metadata), bytes: metadata.len(), changed, touched: Some(touched) })
    }
}

impl Entry {
    pub fn look_at(address: Address) -> Entry {
        let metadata = address.path.as_deref().unwrap_or(Path::new("/dev/stdin")).metadata().ok();
        let found = metadata.as_ref().and_then(Found::of);
        Entry { address, found }
    }

    /// Whether it can be read only once.
    pub fn is_stream(&self) -> bool {
        self.found.is_none() || self.address.name == "-"
    }

    /// A file may grow while it is read, or be moved away, but one that shrinks has lost rows.
    pub fn check_whole(&self) -> Result<()> {
        if self.address.member.is_some() || self.found.is_none_or(|found| found.inode.is_none()) {
            return Ok(());
        }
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
    /// It can only be read forwards, and an error at its end may say that all of it was damaged.
    Packed(Box<dyn Read + Send>),
}

impl Content {
    /// A stream is spooled first.
    fn into_ranges(self) -> io::Result<Arc<dyn Ranges>> {
        match self {
            Content::Ranges(ranges) => Ok(ranges),
            Content::Pipe(mut stream) | Content::Packed(mut stream) => {
                let mut spool = tempfile::tempfile()?;
                io::copy(&mut stream, &mut spool).map(|_| Arc::new(spool) as _)
            }
        }
    }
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

    fn commit(self: Box<Self>) -> Result<()>;
}
