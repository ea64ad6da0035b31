//! Tells the temporary files of a living run from those that a killed one has left.
//!
//! A process holds a lock on `.jsonmill-ID.lock` in each folder where it has files named
//! `.jsonmill-ID-N.tmp`. The lock files are hard links to one another where that can be done, so that
//! any number of folders needs one open file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::parallel::lock;

const PREFIX: &str = ".jsonmill-";

/// This process's files in one folder.
struct Claim {
    stem: String,
    lock: Arc<File>,
    files: BTreeSet<PathBuf>,
    issued: u64,
}

/// By folder.
static CLAIMS: Mutex<BTreeMap<PathBuf, Claim>> = Mutex::new(BTreeMap::new());

/// The folders that have been cleared of leftovers. Once is enough, and a commit then needn't list its folder.
static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
/// A stream may go through any number of folders.
const MOST_SWEPT: usize = 100_000;

/// Held while files are being published, which a stop must not cut in half.
pub static PUBLISHING: Mutex<()> = Mutex::new(());

impl Claim {
    fn lock_path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.lock", self.stem))
    }

    /// It shares the lock of `other`, if it can.
    fn new(folder: &Path, other: Option<(&PathBuf, &Claim)>) -> io::Result<Claim> {
        let mut swept = lock(&SWEPT);
        if swept.len() >= MOST_SWEPT {
            swept.clear();
        }
        if swept.insert(folder.to_owned()) {
            remove_leftovers(folder);
        }
        drop(swept);
        loop {
            let stem = format!("{PREFIX}{:016x}", RandomState::new().hash_one(std::process::id()));
            let path = folder.join(format!("{stem}.lock"));
            let lock = match other {
                Some((folder, other)) if fs::hard_link(other.lock_path(folder), &path).is_ok() => {
                    other.lock.clone()
                }
                _ => {
                    let file = File::create_new(&path)?;
                    // Where locks don't work, no one else gets one either, and so nothing is removed.
                    let _ = file.lock();
                    Arc::new(file)
                }
            };
            // Another run may have taken it for a dead one's just before it was locked.
            if path.exists() {
                return Ok(Claim { stem, lock, files: BTreeSet::new(), issued: 0 });
            }
        }
    }
}

/// Whether a file is one of these, of any process.
pub fn is_temporary(file_name: &str) -> bool {
    file_name.starts_with(PREFIX)
}

fn remove_leftovers(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    let names: Vec<_> = files
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| is_temporary(name))
        .collect();
    for stem in names.iter().filter_map(|name| name.strip_suffix(".lock")) {
        let path = folder.join(format!("{stem}.lock"));
        let Ok(claim) = File::open(&path) else { continue };
        // Its process is alive.
        if claim.try_lock().is_err() {
            continue;
        }
        for name in names.iter().filter(|name| name.starts_with(&format!("{stem}-"))) {
            let _ = fs::remove_file(folder.join(name));
        }
        let _ = fs::remove_file(path);
    }
}

/// Made as any other file is, so that it gets the usual permissions rather than private ones.
pub fn create_temporary(folder: &Path) -> io::Result<(PathBuf, File)> {
    let mut claims = lock(&CLAIMS);
    let mut claim = match claims.remove(folder) {
        Some(claim) => claim,
        None => {
            // A neighbour by name is likely on the same device, where a hard link can be made.
            let before = claims.range(..folder.to_owned()).next_back();
            Claim::new(folder, before.or(claims.first_key_value()))?
        }
    };
    claim.issued += 1;
    let path = folder.join(format!("{}-{}.tmp", claim.stem, claim.issued));
    let file = File::create_new(&path);
    claim.files.insert(path.clone());
    claims.insert(folder.to_owned(), claim);
    drop(claims);
    if file.is_err() {
        remove_temporary(&path);
    }
    Ok((path, file?))
}

/// It may have been renamed already.
pub fn remove_temporary(path: &Path) {
    let _ = fs::remove_file(path);
    let mut claims = lock(&CLAIMS);
    let folder = path.parent().unwrap_or(path);
    if let Some(claim) = claims.get_mut(folder)
        && claim.files.remove(path)
        && claim.files.is_empty()
    {
        let _ = fs::remove_file(claim.lock_path(folder));
        claims.remove(folder);
    }
}

/// Removes all staged files and calls `exit`, unless publishing has begun.
pub fn abandon_staged_files(exit: impl FnOnce()) {
    if let Ok(_held) = PUBLISHING.try_lock() {
        let claims = lock(&CLAIMS);
        for (folder, claim) in claims.iter() {
            for path in &claim.files {
                let _ = fs::remove_file(path);
            }
            let _ = fs::remove_file(claim.lock_path(folder));
        }
        exit();
    }
}
