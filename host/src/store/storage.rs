//! The trait of whatever holds files, and the names of these.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Content, Draft, Showing, Stamp, identity, staged};
use crate::{Error, Result};

/// Named runs of bytes. Any thread may call any method at any time.
pub trait Storage: Send + Sync {
    /// The file on this machine that a name stands for, if it does. Relative names start at `folder`.
    fn local_path(&self, name: &str, folder: &Path) -> Option<PathBuf>;

    /// What a path or glob matches, in the order of reading. Only a glob may match nothing.
    fn list(&self, pattern: &str, folder: &Path) -> Result<Vec<Listed>>;

    /// Whether there is something of this name.
    fn has(&self, address: &Address) -> Result<bool>;

    /// It must not wait for a writer: a stream that may be silent waits in its first `read`.
    fn open(&self, address: &Address) -> io::Result<Content>;

    /// Starts a file. Until the draft shows, as `showing` says, what has its name stays as it is.
    fn put(&self, address: &Address, showing: Showing) -> Result<Draft>;

    /// Deletes a file for good. An error gives the cause alone.
    fn remove(&self, address: &Address) -> Result<()> {
        let path = address.path.as_deref().ok_or_else(|| Error::run("it is no file"))?;
        staged::remove_file(path).map_err(Error::run)
    }
}

/// Where a file is, or will be.
#[derive(Clone)]
pub struct Address {
    /// As the job spells it.
    pub name: String,
    /// See [`Storage::local_path`].
    pub path: Option<PathBuf>,
    /// What is put there must not replace a file.
    pub must_be_new: bool,
    pub(super) store: Arc<dyn Storage>,
    /// Opens it in place of the storage. A file in an archive has one, and its `path` is then the archive's.
    /// So has a file in a plugin's store, to read the very version that was listed.
    pub(super) opener: Option<Opener>,
}

pub(super) type Opener = Arc<dyn Fn() -> io::Result<Content> + Send + Sync>;

impl Address {
    pub fn new(store: Arc<dyn Storage>, name: &str, folder: &Path) -> Address {
        Address {
            name: name.to_owned(),
            path: store.local_path(name, folder),
            must_be_new: false,
            store,
            opener: None,
        }
    }

    pub(super) fn of_member(&self, name: &str, open: Opener) -> Address {
        Address { name: format!("{}/{name}", self.name), opener: Some(open), ..self.clone() }
    }

    pub fn exists(&self) -> Result<bool> {
        self.store.has(self)
    }

    pub fn identity(&self) -> Identity {
        match &self.path {
            Some(path) => Identity::Local(identity(path)),
            None => Identity::Named(self.name.clone()),
        }
    }

    pub fn open(&self) -> io::Result<Content> {
        match &self.opener {
            Some(open) => open(),
            None => self.store.open(self),
        }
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
pub enum Identity {
    Local(PathBuf),
    Named(String),
}

/// A file to read, as a [`Storage`] has listed it.
#[derive(Clone)]
pub struct Listed {
    pub address: Address,
    /// How it was when the job was planned, unless it is a pipe.
    pub stamp: Option<Stamp>,
}

impl Listed {
    pub fn look_at(address: Address) -> Listed {
        // Standard input may be redirected from a file, whose size then serves the progress bar.
        let path = address.path.as_deref().unwrap_or(Path::new("/dev/stdin"));
        let stamp = Stamp::at(path);
        Listed { address, stamp }
    }

    /// Whether it can be read only once.
    pub fn is_stream(&self) -> bool {
        self.stamp.is_none() || self.address.name == "-"
    }

    /// A file may grow while it is read, or be moved away, but one that shrinks has lost rows.
    pub fn check_whole(&self) -> Result<()> {
        let Some(then) = self.stamp else { return Ok(()) };
        // Archives and plugins' stores notice a change themselves, as they read.
        if self.address.opener.is_some() || then.inode.is_none() {
            return Ok(());
        }
        let Some(now) = Listed::look_at(self.address.clone()).stamp else { return Ok(()) };
        if now.inode == then.inode && now.bytes < then.bytes {
            let problem =
                format!("it was truncated from {} to {} bytes during the run", then.bytes, now.bytes);
            return Err(Error::reading(&self.address.name, problem));
        }
        Ok(())
    }
}
