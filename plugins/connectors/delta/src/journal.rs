//! The lake's own commits, each of which covers all its tables and the host's books.
//!
//! | Under `_jsonmill/` | Holds |
//! |---|---|
//! | `commits/NUMBER.json` | The books. Putting this file, which only one writer can, *is* the commit. The highest counts. |
//! | `changes/NUMBER-ID.arrows` | What that commit does to the tables. It is removed once they all have it. |
//!
//! These lie outside every table, where no vacuum reaches.

use std::collections::BTreeMap;

use jsonmill_sdk::connector::Folder;
use jsonmill_sdk::{Error, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::log::CommitMark;

pub const JOURNAL_FOLDER: &str = "_jsonmill";
const COMMITS: &str = "_jsonmill/commits/";
const CHANGES: &str = "_jsonmill/changes/";
/// Of both kinds of file.
const FORMAT: u32 = 1;
/// A listing may miss the files that come and go while it is made, so a few older commits stay.
const KEPT_COMMITS: u64 = 8;
/// How many commits can pass between a writer's put and its look at the result.
const REMEMBERED_ANCESTORS: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub struct LakeCommit {
    format: u32,
    number: u64,
    id: String,
    /// Tells this lake's marks in a table's log from those of another, or of an earlier one in the same place.
    lake_id: String,
    /// The ids of the commits before it, the latest first.
    ancestors: Vec<String>,
    /// Where in the file of changes their list starts, after the batches. `None` if no table changes.
    pub changes_listed_at: Option<u64>,
    /// By table, the number of the last commit that has added rows to it. Its log must have that commit's mark.
    pub last_inserts: BTreeMap<String, u64>,
    pub books: String,
}

impl LakeCommit {
    /// The one that is to follow `latest`, still without content.
    pub fn after(latest: Option<&LakeCommit>) -> LakeCommit {
        let id = Uuid::new_v4().simple().to_string();
        let mut commit = LakeCommit {
            format: FORMAT,
            number: 1,
            lake_id: id.clone(),
            id,
            ancestors: Vec::new(),
            changes_listed_at: None,
            last_inserts: BTreeMap::new(),
            books: String::new(),
        };
        if let Some(latest) = latest {
            commit.number = latest.number + 1;
            commit.lake_id = latest.lake_id.clone();
            commit.last_inserts = latest.last_inserts.clone();
            commit.ancestors.push(latest.id.clone());
            commit.ancestors.extend(latest.ancestors.iter().take(REMEMBERED_ANCESTORS - 1).cloned());
        }
        commit
    }

    pub fn mark(&self) -> CommitMark {
        CommitMark { application: format!("jsonmill-{}", self.lake_id), number: self.number }
    }

    pub fn changes_name(&self) -> String {
        format!("{CHANGES}{:020}-{}.arrows", self.number, self.id)
    }
}

pub struct Journal {
    pub folder: Folder,
}

impl Journal {
    pub fn latest(&self) -> Result<Option<LakeCommit>> {
        let mut missing = None;
        loop {
            let Some(number) = self.latest_number()? else { return Ok(None) };
            let name = commit_name(number);
            if missing.replace(number) == Some(number) {
                return Err(Error::fail(format!(
                    "{}/{name} is listed, but can't be read",
                    self.folder.location()
                )));
            }
            // If it is gone, later ones have come.
            if let Some(text) = self.folder.read_all(&name)? {
                return parse(&text)
                    .map(Some)
                    .map_err(|error| error.context(format!("{}/{name}", self.folder.location())));
            }
        }
    }

    fn latest_number(&self) -> Result<Option<u64>> {
        let mut latest = None;
        for file in self.folder.list(COMMITS, None) {
            latest = latest.max(number_in(&file?.name));
        }
        Ok(latest)
    }

    /// Whether another commit has taken this one's number.
    pub fn has_passed(&self, commit: &LakeCommit) -> Result<bool> {
        Ok(self.latest_number()? >= Some(commit.number))
    }

    /// Commits, unless another writer has done so first.
    pub fn record(&self, commit: &LakeCommit) -> Result<bool> {
        let name = commit_name(commit.number);
        if !self.folder.put_new(&name, &serde_json::to_vec(commit).map_err(Error::fail)?)? {
            return Ok(false);
        }
        if self.latest_number()? == Some(commit.number) {
            return Ok(true);
        }
        // There is a later one. Either it follows this commit, or the name was free only since it had been cleared away.
        let later = self.latest()?;
        let ancestor = later.as_ref().and_then(|later| {
            let distance = later.number.checked_sub(commit.number + 1)?;
            later.ancestors.get(distance as usize)
        });
        match ancestor {
            Some(id) => Ok(*id == commit.id),
            None => Err(Error::fail("too many other commits have come meanwhile")),
        }
    }

    /// Whether some table may still lack the commit.
    pub fn is_unfinished(&self, commit: &LakeCommit) -> Result<bool> {
        Ok(self.folder.find(&commit.changes_name())?.is_some())
    }

    /// Notes that all tables have the commit.
    pub fn finish(&self, commit: &LakeCommit) -> Result<()> {
        self.folder.remove(&commit.changes_name())
    }

    /// Removes the commits well before one that is finished, and the changes of those that were never made.
    pub fn clear_before(&self, finished: &LakeCommit) -> Result<()> {
        for file in self.folder.list(&format!("{JOURNAL_FOLDER}/"), None) {
            let name = file?.name;
            let Some(number) = number_in(&name) else { continue };
            let kept = if name.starts_with(COMMITS) { KEPT_COMMITS } else { 0 };
            if number.saturating_add(kept) <= finished.number {
                self.folder.remove(&name)?;
            }
        }
        Ok(())
    }
}

fn commit_name(number: u64) -> String {
    format!("{COMMITS}{number:020}.json")
}

/// `None` for a file that is not the journal's.
fn number_in(name: &str) -> Option<u64> {
    let digits = match name.strip_prefix(COMMITS) {
        Some(commit) => commit.strip_suffix(".json")?,
        None => name.strip_prefix(CHANGES)?.split_once('-')?.0,
    };
    if digits.len() == 20 { digits.parse().ok() } else { None }
}

fn parse(text: &[u8]) -> Result<LakeCommit> {
    #[derive(Deserialize)]
    struct AnyFormat {
        format: u32,
    }
    let damaged = |error| Error::fail(format!("it is damaged: {error}"));
    let AnyFormat { format } = serde_json::from_slice(text).map_err(damaged)?;
    if format > FORMAT {
        return Err(Error::fail(format!(
            "a later jsonmill has written it, in format {format}; upgrade this one"
        )));
    }
    serde_json::from_slice(text).map_err(damaged)
}
