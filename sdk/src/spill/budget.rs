use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Settings};

/// A share of one step's memory. A clone is a further share of the same, and starts empty.
pub struct Budget {
    whole: Arc<Whole>,
    /// What this share has told the others.
    told: usize,
}

struct Whole {
    limit: usize,
    folder: PathBuf,
    used: AtomicUsize,
    holders: AtomicUsize,
}

impl Budget {
    /// The job's `memory_bytes`.
    pub fn new(settings: &Settings) -> Budget {
        Budget::of_bytes(settings.memory_bytes, settings)
    }

    /// A part of the job's `memory_bytes`, for a step that keeps the rest for other uses.
    pub fn of_bytes(limit: usize, settings: &Settings) -> Budget {
        let folder = settings.temporary_folder.clone();
        Budget { whole: Arc::new(Whole { limit, folder, used: 0.into(), holders: 0.into() }), told: 0 }
    }

    /// Says how many bytes this share holds now. `false` asks it to spill: the whole is used up, and this
    /// share is among the larger.
    #[inline]
    pub fn hold(&mut self, bytes: usize) -> bool {
        // Threads would fight over the counters if each row moved them.
        if bytes > 0 && bytes.abs_diff(self.told) <= self.limit() / 512 {
            return true;
        }
        let Whole { limit, used, holders, .. } = &*self.whole;
        let before = std::mem::replace(&mut self.told, bytes);
        let change = |counter: &AtomicUsize, by: usize| counter.fetch_add(by, Relaxed).wrapping_add(by);
        let used = change(used, bytes.wrapping_sub(before));
        let holders = change(holders, usize::from(bytes > 0).wrapping_sub(usize::from(before > 0)));
        used <= *limit || bytes < limit / (2 * holders.max(1))
    }

    pub(super) fn limit(&self) -> usize {
        self.whole.limit
    }

    pub(super) fn create_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.whole.folder)
    }

    pub(super) fn failure(&self, error: io::Error) -> Error {
        Error::fail(format!("can't sort in the temporary folder {}: {error}", self.whole.folder.display()))
    }
}

impl Clone for Budget {
    fn clone(&self) -> Budget {
        Budget { whole: self.whole.clone(), told: 0 }
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.hold(0);
    }
}

#[cfg(test)]
pub(super) fn of(memory_bytes: usize) -> Budget {
    Budget::of_bytes(memory_bytes, &Settings::default())
}

#[test]
fn the_larger_share_spills() {
    let mut large = of(1000);
    let mut small = large.clone();
    assert!(large.hold(990) && small.hold(100));
    assert!(!large.hold(995));
    drop(small);
    assert!(large.hold(1000));
}
