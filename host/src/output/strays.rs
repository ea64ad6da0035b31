//! The files that an earlier run has left among those of a path with `{column}`.
//!
//! They are never removed, since nothing says that they are the job's own. But whoever reads the folder will
//! take them for this run's.

use std::collections::HashSet;
use std::path::Path;

use super::{Output, Reserved};
use crate::report::FileReport;
use crate::store::{self, Address};

const LISTED: usize = 20;

impl Output {
    /// Names the files that fit the output's path, and that the run has neither `written` nor read.
    pub fn note_strays(&self, written: &[FileReport], reserved: &Reserved, folder: &Path) -> Option<String> {
        let path = &self.destination.path;
        // Files with `{commit}` are meant to add up.
        if self.destination.is_remote || path.fixed().is_some() || path.has_commit() {
            return None;
        }
        let (glob, pattern) = path.to_search()?;
        let store = store::of(&glob);
        // A store may let the job write and not list, which must not fail a run that has committed.
        let found = store.list(&glob, folder).ok()?;
        let written: HashSet<_> = written
            .iter()
            .map(|file| Address::new(store::of(&file.path), &file.path, folder).identity())
            .collect();
        let mut strays = Vec::new();
        for address in found.into_iter().map(|entry| entry.address) {
            let is_read = address.path.is_some() && reserved.role(address.path.as_deref(), false).is_some();
            if pattern.matches(&address.name) && !is_read && !written.contains(&address.identity()) {
                strays.push(address.name);
            }
        }
        if strays.is_empty() {
            return None;
        }
        let others = strays.split_off(strays.len().min(LISTED)).len();
        let more = if others > 0 { format!(" and {others} more") } else { String::new() };
        Some(format!(
            "output {}: this run didn't write {}{more}; what an earlier run wrote stays until it is removed",
            self.label(),
            strays.join(", ")
        ))
    }
}
