//! Memory that several holders share, on any threads.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use jsonmill_runtime::temporary::{self, TemporaryFile};

use crate::{Error, Settings};

/// A share tells the others of a change only once that is this part of the whole. Threads would fight over the
/// counters if each row moved them.
const STEPS_OF_THE_WHOLE: usize = 512;

/// A share of one step's memory. A clone is a further share of the same, and starts empty.
pub struct Budget {
    whole: Arc<WholeBudget>,
    /// The bytes of this share, as it has last told the others.
    told: usize,
}

struct WholeBudget {
    limit: usize,
    temporary_folder: PathBuf,
    used: AtomicUsize,
    /// How many shares hold anything.
    holders: AtomicUsize,
}

impl Budget {
    /// The job's `memory_bytes`.
    pub fn new(settings: &Settings) -> Budget {
        Budget::of_bytes(settings.memory_bytes, settings)
    }

    /// A part of the job's `memory_bytes`, for a step that keeps the rest for other uses.
    pub fn of_bytes(limit: usize, settings: &Settings) -> Budget {
        let whole = WholeBudget {
            limit,
            temporary_folder: settings.temporary_folder.clone(),
            used: AtomicUsize::new(0),
            holders: AtomicUsize::new(0),
        };
        Budget { whole: Arc::new(whole), told: 0 }
    }

    /// Says how many bytes this share holds now. `false` asks it to spill: the whole is used up, and this
    /// share is among the larger.
    #[inline]
    pub fn hold(&mut self, bytes: usize) -> bool {
        if bytes > 0 && bytes.abs_diff(self.told) <= self.limit() / STEPS_OF_THE_WHOLE {
            return true;
        }
        let before = std::mem::replace(&mut self.told, bytes);
        let used = replace_part(&self.whole.used, before, bytes);
        let holders = replace_part(&self.whole.holders, usize::from(before > 0), usize::from(bytes > 0));
        // Spilling a small share would make a file and free next to nothing.
        let half_a_fair_share = self.limit() / (2 * holders.max(1));
        used <= self.limit() || bytes < half_a_fair_share
    }

    /// Takes bytes out of the whole for as long as that lasts, as for a buffer of fixed size. `false` if they
    /// don't fit.
    pub fn grant(&self, bytes: usize) -> bool {
        let with_more = |used: usize| used.checked_add(bytes).filter(|&used| used <= self.limit());
        self.whole.used.fetch_update(Relaxed, Relaxed, with_more).is_ok()
    }

    pub(super) fn limit(&self) -> usize {
        self.whole.limit
    }

    pub(super) fn create_file(&self) -> io::Result<TemporaryFile> {
        TemporaryFile::create_in(&self.whole.temporary_folder)
    }

    pub(super) fn failure(&self, error: io::Error) -> Error {
        temporary::failure(&self.whole.temporary_folder, error)
    }
}

/// Changes one part of a sum, and gives the new sum.
#[inline]
fn replace_part(sum: &AtomicUsize, before: usize, now: usize) -> usize {
    let change = now.wrapping_sub(before);
    sum.fetch_add(change, Relaxed).wrapping_add(change)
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

#[test]
fn a_grant_fits_whole_or_is_refused() {
    let budget = of(1000);
    assert!(budget.grant(600));
    assert!(!budget.grant(600));
    assert!(budget.grant(400));
}
