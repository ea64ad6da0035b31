//! What a state consists of, wherever it is kept: a row for each position, and a head.
//!
//! A commit writes only the rows that have moved. The head counts and sums them all, which shows damage.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{Error, Result};

/// Version 2 has added the facts and more in a file's position, so it reads version 1 as it is.
pub const VERSION: u64 = 2;

/// Where one input stands in each of its parts, such as files or partitions. Only it knows what the texts mean.
pub type Positions = BTreeMap<String, String>;

/// By the input's name.
pub type Progress = BTreeMap<String, Positions>;

/// Changes that no row brings about, by input and part. `None` removes a position.
pub type Amendments = BTreeMap<(String, String), Option<String>>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StateHead {
    version: u64,
    /// The number of the last commit.
    pub commit: u64,
    /// The next commit may have published some of its files.
    pub is_begun: bool,
    /// Counts all changes, so that no two heads are alike.
    pub revision: u64,
    positions: u64,
    /// The checksums of all rows, combined by exclusive or, so that one can be taken out again.
    checksum: u32,
}

#[derive(Default)]
pub struct StateContents {
    pub head: StateHead,
    /// The head's text as it was read or last written. `None` if the state has never been written.
    pub stored_head: Option<String>,
    pub progress: Progress,
}

fn checksum(input: &str, part: &str, position: &str) -> u32 {
    let mut sum = flate2::Crc::new();
    for text in [input, "\0", part, "\0", position] {
        sum.update(text.as_bytes());
    }
    sum.sum()
}

impl StateContents {
    /// From what is stored. It is not [verified](Self::verify), since a reset must take a damaged one too.
    pub fn new(stored_head: Option<String>, progress: Progress) -> Result<StateContents> {
        let mut head = StateHead::default();
        if let Some(text) = &stored_head {
            // A newer head may have another form, so its version is read first.
            let json = text.parse::<Json>().unwrap_or_default();
            if let Some(version) = json["version"].as_u64()
                && version > VERSION
            {
                return Err(Error::run(format!("it has version {version}, which needs a newer jsonmill")));
            }
            head = serde_json::from_value(json).map_err(|_| Error::run("it is damaged"))?;
        }
        Ok(StateContents { head, stored_head, progress })
    }

    pub fn verify(&self) -> Result<()> {
        let mut count = 0;
        let mut sum = 0;
        for (input, positions) in &self.progress {
            for (part, position) in positions {
                count += 1;
                sum ^= checksum(input, part, position);
            }
        }
        if count == self.head.positions && sum == self.head.checksum {
            return Ok(());
        }
        Err(Error::run("it is damaged; restore it, or have all be read again with `jsonmill state reset`"))
    }

    /// Takes out all positions, whatever the head has said of them.
    pub fn take_progress(&mut self) -> Progress {
        self.head.positions = 0;
        self.head.checksum = 0;
        std::mem::take(&mut self.progress)
    }

    /// Makes these changes, and gives the text of the head that must be stored with them.
    pub fn apply(&mut self, changes: &Amendments) -> Result<String> {
        for ((input, part), position) in changes {
            self.set(input, part, position.as_deref());
        }
        self.head.version = VERSION;
        self.head.revision = self.head.revision.wrapping_add(1);
        let head = serde_json::to_string(&self.head).map_err(Error::run)?;
        self.stored_head = Some(head.clone());
        Ok(head)
    }

    fn set(&mut self, input: &str, part: &str, position: Option<&str>) {
        let known = self.progress.entry(input.to_owned()).or_default();
        if let Some(old) = known.remove(part) {
            self.head.checksum ^= checksum(input, part, &old);
            self.head.positions -= 1;
        }
        if let Some(position) = position {
            self.head.checksum ^= checksum(input, part, position);
            self.head.positions += 1;
            known.insert(part.to_owned(), position.to_owned());
        } else if known.is_empty() {
            self.progress.remove(input);
        }
    }
}
