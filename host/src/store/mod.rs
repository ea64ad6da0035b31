//! Where bytes come from and go to. Formats know a [`Storage`], and not what stands behind it.
//!
//! There are three: this machine's disks, the standard streams, and a store plugin for each URL scheme.
//! [`archive`] and [`compressed`] work on the files of any of them.

pub mod archive;
mod claim;
pub mod compressed;
mod content;
mod disk;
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

use std::sync::Arc;

pub use claim::{PUBLISHING, abandon_staged_files};
pub use content::Content;
pub use draft::{Draft, Showing, Transaction};
pub use identity::{Inode, descriptor, identity};
pub use lock::Lock;
pub use names::{Glob, scheme};
pub use private::make_private;
pub use ranges::{RangeReader, Ranges, Room};
pub use remote::{check_scheme, offer};
pub use staged::{Staged, sync_file};
pub use stamp::{Revision, Stamp};
use storage::Opener;
pub use storage::{Address, Identity, Listed, Storage};

/// The storage that a path or glob of a job leads to.
pub fn of(spelled: &str) -> Arc<dyn Storage> {
    match scheme(spelled) {
        Some(scheme) => remote::named(scheme),
        None if spelled == "-" => Arc::new(streams::Standard),
        None => Arc::new(disk::Disk),
    }
}
