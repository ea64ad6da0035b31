//! What the state keeps of a file that has been read.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::supply::Share;
use super::turn::{Stage, Taker, Turn};
use super::{Decoded, Mark};
use crate::store::{Inode, Revision, Stamp};
use crate::{Control, Result};

/// It stays in the nearest caches between being read and being hashed.
const HASHED_AT_ONCE: u64 = 128 << 10;

/// Release 1.1 stored the first two members alone, and a file in a plugin's store has no others.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fingerprint {
    pub bytes: u64,
    /// When it was modified, or for a file in a plugin's store the hash of its version. See [`Revision`].
    changed: i128,
    /// See [`Revision::Times`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    touched: Option<i128>,
    /// Without the device, whose number may change when the machine restarts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inode: Option<u64>,
    /// The 128 bits of XXH3, in hex.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
    /// The file has been seen under another name, so other content under this one is a new file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_moved: bool,
    /// It is in a plugin's store, where its version vouches for its content.
    #[serde(skip)]
    is_versioned: bool,
}

impl Fingerprint {
    pub fn of(stamp: Stamp) -> Fingerprint {
        let (changed, touched) = match stamp.revision {
            Revision::Times { modified, touched } => (modified, Some(touched)),
            Revision::Version(hash) => (hash.into(), None),
        };
        Fingerprint {
            bytes: stamp.bytes,
            changed,
            touched,
            inode: stamp.inode.map(Inode::number),
            hash: None,
            is_moved: false,
            is_versioned: matches!(stamp.revision, Revision::Version(_)),
        }
    }

    pub fn at(path: &Path) -> Option<Fingerprint> {
        Stamp::at(path).map(Fingerprint::of)
    }

    /// `None` if the position is not that of a file.
    pub fn parse(position: &str) -> Option<Fingerprint> {
        serde_json::from_str(position).ok()
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn has_size_and_time_of(&self, other: &Fingerprint) -> bool {
        self.bytes == other.bytes && self.changed == other.changed
    }

    fn looks_like(&self, now: &Fingerprint) -> bool {
        self.has_size_and_time_of(now) && self.touched == now.touched && self.inode == now.inode
    }

    /// Whether this stored one is complete, and nothing has happened to the file since.
    pub fn is_untouched(&self, now: &Fingerprint) -> bool {
        (self.hash.is_some() || now.is_versioned) && !self.is_moved && self.looks_like(now)
    }

    pub fn is_still_at(&self, path: &Path) -> bool {
        Fingerprint::at(path).is_some_and(|now| now.inode == self.inode)
    }

    /// The hash of the file that this describes. It is an error if the path has other content by now.
    pub fn hash_of(&self, path: &Path, control: &Control) -> io::Result<String> {
        let mut file = File::open(path)?;
        let mut hasher = Xxh3::new();
        let mut buffer = vec![0; self.bytes.min(HASHED_AT_ONCE) as usize];
        let mut left = self.bytes;
        while left > 0 {
            control.check().map_err(io::Error::other)?;
            let piece = &mut buffer[..left.min(HASHED_AT_ONCE) as usize];
            file.read_exact(piece)?;
            hasher.update(piece);
            left -= piece.len() as u64;
        }
        let now = Stamp::of_open(&file).map(Fingerprint::of);
        if !now.is_some_and(|now| now.has_size_and_time_of(self) && now.inode == self.inode) {
            return Err(io::Error::other("it is being written"));
        }
        Ok(format!("{:032x}", hasher.digest128()))
    }
}

/// The share that follows the last records of an incremental file, and marks it as read.
#[derive(Clone)]
pub struct FileEnd {
    pub part: String,
    pub path: Option<PathBuf>,
    /// How it was when the job was planned.
    pub fingerprint: Fingerprint,
}

impl Share for FileEnd {
    /// The system still has the file's bytes in memory, and other threads go on with the next file meanwhile.
    fn read(self: Box<Self>, turn: &Turn, taker: &mut dyn Taker) -> Result<()> {
        let FileEnd { part, path, mut fingerprint } = *self;
        // It has no records to count, so no later share need wait for it.
        turn.pass(Stage::Settled);
        if fingerprint.hash.is_none()
            && let Some(path) = path
        {
            // A file that has been moved or written to since gets none, and is then known by size and time.
            fingerprint.hash = fingerprint.hash_of(&path, &turn.context().control).ok();
            turn.context().control.check()?;
        }
        let mark = Mark { records: 0, part, position: fingerprint.to_text() };
        taker.take(Decoded { marks: vec![mark], ..Decoded::default() }, true)
    }
}
