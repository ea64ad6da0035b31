//! What tells whether a file has changed, without reading it.

use std::fs::{File, Metadata};
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::Inode;

/// How a regular file was at one moment.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Only a file on this machine has one.
    pub inode: Option<Inode>,
    pub bytes: u64,
    pub revision: Revision,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Revision {
    /// Of a file on this machine, in nanoseconds since 1970.
    Times {
        /// When its content last changed, unless a program has set this.
        modified: i128,
        /// When its content, name or rights last changed. No program can set this back.
        touched: i128,
    },
    /// A hash of the version that a plugin's store gives the file.
    Version(u64),
}

impl Default for Revision {
    fn default() -> Revision {
        Revision::Version(0)
    }
}

impl Stamp {
    /// `None` unless it is a regular file.
    pub fn at(path: &Path) -> Option<Stamp> {
        let metadata = path.metadata().ok()?;
        Stamp::new(&metadata, Inode::at(path, &metadata))
    }

    pub fn of_open(file: &File) -> Option<Stamp> {
        Stamp::new(&file.metadata().ok()?, Inode::of_open(file))
    }

    fn new(metadata: &Metadata, inode: Option<Inode>) -> Option<Stamp> {
        if !metadata.is_file() {
            return None;
        }
        let revision = Revision::Times { modified: modified(metadata), touched: touched(metadata) };
        Some(Stamp { inode, bytes: metadata.len(), revision })
    }
}

fn modified(metadata: &Metadata) -> i128 {
    let Ok(time) = metadata.modified() else { return 0 };
    match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    }
}

#[cfg(unix)]
fn touched(metadata: &Metadata) -> i128 {
    use std::os::unix::fs::MetadataExt;
    i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec())
}

#[cfg(not(unix))]
fn touched(metadata: &Metadata) -> i128 {
    modified(metadata)
}
