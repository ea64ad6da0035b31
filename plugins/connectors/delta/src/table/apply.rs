//! Gets a change into a table's log exactly once, whatever other writers do meanwhile.

use jsonmill_sdk::connector::Folder;
use jsonmill_sdk::{Error, Result, Settings};

use super::change::TableChange;
use super::next_version::NextVersion;
use super::rewriting::piled_up_files;
use super::stored_rows::StoredRows;
use crate::journal::{Journal, LakeCommit};
use crate::log::TableLog;
use crate::spool::Spool;

/// Each attempt but the last has lost to another writer's commit.
const ATTEMPTS: usize = 100;

/// One table's change, with what it takes to make a version of it.
pub struct Application<'c> {
    pub folder: Folder,
    pub change: &'c TableChange,
    pub spool: &'c Spool,
    pub commit: &'c LakeCommit,
    pub settings: &'c Settings,
}

impl Application<'_> {
    pub fn write(&self, stored: StoredRows) -> Result<NextVersion> {
        NextVersion::write(stored, self.change, self.spool, self.commit.mark(), self.settings)
    }

    /// A version that follows `log`, made of the files of an earlier attempt if they still serve.
    pub fn redo(&self, log: &TableLog, earlier: Option<NextVersion>) -> Result<NextVersion> {
        if let Some(earlier) = earlier
            && let Some(moved) = earlier.move_after(log, self.change, self.spool)?
        {
            return Ok(moved);
        }
        let mut stored = StoredRows::new(log.clone(), &self.change.shape_against(&log.layout))?;
        for keys in &self.change.deleted_keys {
            stored.delete(&self.spool.read_batch(keys)?, self.change)?;
        }
        self.write(stored)
    }

    /// For a commit that is in the journal. Gives whether the table is now due for a checkpoint.
    pub fn publish(&self, journal: &Journal, mut next: Option<NextVersion>) -> Result<bool> {
        for _ in 0..ATTEMPTS {
            if let Some(next) = &next
                && next.publish()?
            {
                // ClickHouse reads the partition values of removed files with today's types, back to the last checkpoint.
                let is_repartitioned = next.stored.log.exists() && next.stored.reshaping.changes_partitions();
                return Ok(is_repartitioned || next.stored.log.checkpoints_due() > 0);
            }
            // Any run that begins finishes the last commit, even while the run that made it is still at work.
            let log = TableLog::open(&self.folder)?;
            if log.has_mark(&self.commit.mark())? || !journal.is_unfinished(self.commit)? {
                return Ok(false);
            }
            match self.redo(&log, next.take()) {
                Ok(redone) => next = Some(redone),
                // Files that were being read may have been compacted and vacuumed.
                Err(_) if log.has_moved()? => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::fail(format!("other writers have come first {ATTEMPTS} times in a row")))
    }
}

/// The upkeep that goes with a checkpoint.
pub fn tidy(folder: &Folder) -> Result<()> {
    let log = TableLog::open(folder)?;
    log.write_checkpoint()?;
    log.remove_expired_entries()?;
    // The entries from which it was read may be gone now.
    let log = TableLog::open(folder)?;
    let small_files = piled_up_files(&log)?;
    if !small_files.is_empty() {
        // If another writer comes first, it is tried again at the next checkpoint.
        NextVersion::compact(log, small_files)?.publish()?;
    }
    Ok(())
}
