//! A commit on its way from the journal into the tables.

use std::collections::BTreeMap;

use jsonmill_sdk::connector::Folder;
use jsonmill_sdk::{Error, Result, Settings};
use serde::{Deserialize, Serialize};

use crate::journal::{Journal, LakeCommit};
use crate::log::remove_table;
use crate::spool::Spool;
use crate::table::{Application, NextVersion, TableChange, tidy};

/// All that a commit does to the tables. It ends the file of changes, as JSON.
#[derive(Default, Serialize, Deserialize)]
pub struct ChangeList {
    /// In the order in which the tables commit.
    pub changed: Vec<(String, TableChange)>,
    pub dropped: Vec<String>,
}

pub struct CommitInProgress {
    pub commit: LakeCommit,
    pub list: ChangeList,
    pub spool: Spool,
    /// By table, the versions that are written already.
    pub written: BTreeMap<String, NextVersion>,
}

impl CommitInProgress {
    /// Takes up a commit that another run has made. `None` if all tables have it.
    pub fn resume(
        journal: &Journal,
        commit: &LakeCommit,
        settings: &Settings,
    ) -> Result<Option<CommitInProgress>> {
        let name = commit.changes_name();
        let Some(list_start) = commit.changes_listed_at else { return Ok(None) };
        let Some(file) = journal.folder.find(&name)? else { return Ok(None) };
        let mut spool = Spool::new(&settings.temporary_folder)?;
        match spool.download(&journal.folder, &name, file.bytes) {
            Err(_) if !journal.is_unfinished(commit)? => return Ok(None),
            downloaded => downloaded?,
        }
        let list = serde_json::from_slice(&spool.read(list_start..file.bytes)?).map_err(|error| {
            Error::fail(format!("{}/{name} is damaged: {error}", journal.folder.location()))
        })?;
        Ok(Some(CommitInProgress { commit: commit.clone(), list, spool, written: BTreeMap::new() }))
    }

    pub fn application<'c>(
        &'c self,
        folder: Folder,
        change: &'c TableChange,
        settings: &'c Settings,
    ) -> Application<'c> {
        Application { folder, change, spool: &self.spool, commit: &self.commit, settings }
    }

    /// Stores the changes in the lake, where they wait for the commit.
    pub fn upload(&mut self, journal: &Journal) -> Result<()> {
        if self.list.changed.is_empty() && self.list.dropped.is_empty() {
            return Ok(());
        }
        self.commit.changes_listed_at = Some(self.spool.size());
        self.spool.append(&serde_json::to_vec(&self.list).map_err(Error::fail)?)?;
        self.spool.upload(&journal.folder, &self.commit.changes_name())
    }

    /// Brings all tables up to a commit that is in the journal.
    pub fn finish(&mut self, journal: &Journal, settings: &Settings) -> Result<()> {
        let mut written = std::mem::take(&mut self.written);
        let mut due_for_checkpoint = Vec::new();
        for (table, change) in &self.list.changed {
            let folder = journal.folder.within(table);
            let application = self.application(folder.clone(), change, settings);
            if application
                .publish(journal, written.remove(table))
                .map_err(|error| error.context(folder.location()))?
            {
                due_for_checkpoint.push(folder);
            }
        }
        for table in &self.list.dropped {
            // Otherwise a later commit may have made the table anew.
            if journal.is_unfinished(&self.commit)? {
                remove_table(&journal.folder.within(table))?;
            }
        }
        if self.commit.changes_listed_at.is_some() {
            journal.finish(&self.commit)?;
        }

        // The commit is whole, so a fault in these must not fail it. The next commit tries again, and one that finds
        // checkpoints long overdue fails with the cause before it changes anything.
        let _ = journal.clear_before(&self.commit);
        for folder in due_for_checkpoint {
            let _ = tidy(&folder);
        }
        Ok(())
    }
}
