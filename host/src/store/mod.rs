//! Where bytes come from and go to. Formats know a [`Storage`], and not what stands behind it.
//!
//! There are three: this machine's disks, the standard streams, and a store plugin for each URL scheme.
//! [`archive`] and [`compressed`] work on the files of any of them.

pub mod archive;
mod claim;
pub mod compressed;
mod content;
mod disk;
mod disk_folder;
mod draft;
mod identity;
mod lock;
mod names;
mod private;
mod ranges;
mod remote;
mod staged;
mod stamp;
mod storage;
mod streams;
mod walk;

use std::path::Path;
use std::sync::Arc;

pub use claim::{PUBLISHING, abandon_staged_files};
pub use content::Content;
pub use draft::{Draft, Showing, Transaction, name_is_taken};
pub use identity::{Inode, descriptor, identity};
use jsonmill_sdk::connector::Folder;
pub use lock::Lock;
pub use names::{Glob, scheme};
pub use private::make_private;
pub use ranges::{RangeReader, Ranges, Room};
pub use remote::{Patience, check_scheme, offer};
pub use staged::{Staged, sync_file};
pub use stamp::{Revision, Stamp};
use storage::Opener;
pub use storage::{Address, Identity, Listed, Storage};

use crate::{Control, Result};

/// The storage that a path or glob of a job leads to.
pub fn of(spelled: &str) -> Arc<dyn Storage> {
    with_patience(spelled, Patience::default())
}

/// As [`of`], for an input or output with its own `retries`.
pub fn with_patience(spelled: &str, patience: Patience) -> Arc<dyn Storage> {
    match scheme(spelled) {
        Some(scheme) => Arc::new(remote::named(scheme, patience)),
        None if spelled == "-" => Arc::new(streams::Standard),
        None => Arc::new(disk::Disk),
    }
}

/// The folder that a path or URL of a job names. Nothing is read or made yet.
pub fn open_folder(spelled: &str, job_folder: &Path, retries: u32, control: &Arc<Control>) -> Result<Folder> {
    if let Some(scheme) = scheme(spelled) {
        let patience = Patience { retries, control: control.clone() };
        return remote::named(scheme, patience).folder(spelled.trim_end_matches('/'));
    }
    let root = identity(&job_folder.join(spelled));
    Ok(Folder::new(root.display().to_string(), Arc::new(disk_folder::DiskFolder { root })))
}
