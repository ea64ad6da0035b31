//! Tells the files that a committed run has read from the others.

use std::collections::HashSet;

use super::source::Mark;
use crate::job::Location;
use crate::state::Positions;
use crate::store::Entry;
use crate::{Error, Result};

/// What the job's state knows of one input.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub positions: &'a Positions,
    /// All outputs merge, so that no row is doubled if it comes again.
    pub may_reread: bool,
}

#[derive(Default)]
pub struct Sorted {
    pub new: Vec<Entry>,
    /// One for each of those.
    pub ends: Vec<Option<Mark>>,
    pub passed_over: Vec<Entry>,
}

impl Memory<'_> {
    pub fn sort_out(self, files: Vec<Entry>, place: &Location) -> Result<Sorted> {
        let (mut sorted, mut seen) = (Sorted::default(), HashSet::new());
        for file in files.into_iter().filter(|file| seen.insert(file.address.name.clone())) {
            let name = &file.address.name;
            let Some(found) = file.found.filter(|_| name != "-") else {
                return Err(place
                    .at("incremental")
                    .error(format!("`incremental` needs files, and {name} is a stream")));
            };
            let position = format!(r#"{{"bytes":{},"changed":{}}}"#, found.bytes, found.changed);
            match self.positions.get(name) {
                Some(known) if *known == position => sorted.passed_over.push(file),
                Some(_) if !self.may_reread => {
                    return Err(Error::run(format!(
                        "{name} has changed since a run read it, and reading it again would repeat its rows\n  \
                         move it away, give its new rows a file of their own, or have all outputs merge"
                    )));
                }
                _ => {
                    sorted.ends.push(Some(Mark { records: 0, part: name.clone(), position }));
                    sorted.new.push(file);
                }
            }
        }
        Ok(sorted)
    }
}
