//! The records of one commit, sorted by key, then by version, then by arrival.

use jsonmill_sdk::Settings;
use jsonmill_sdk::spill::Sorter;

use super::winners::Winners;
use crate::load::rows::{SpooledRow, SpooledRows};
use crate::load::sorting::{drain, new_sorter};
use crate::{Error, Result};

/// An entry in the sorter starts with the record's number, the length of its key, and whether it deletes.
const HEAD_WORDS: usize = 3;

pub struct Ballot {
    /// It keeps equals in the order in which they came.
    sorter: Sorter,
    key: Vec<usize>,
    version: Option<usize>,
    /// Versions are folded, so each one's values are needed.
    keeps_values: bool,
    first_record: Option<u64>,
    /// Buffers to reuse.
    sorted_by: Vec<u8>,
    entry: Vec<u8>,
}

/// One record on a [`Ballot`].
pub(super) struct Contender<'b> {
    pub record: u64,
    pub deletes: bool,
    /// No earlier one has its key.
    pub is_first: bool,
    /// Where versions are folded: its row, packed, with the leading values.
    pub packed: &'b [u8],
}

impl Ballot {
    /// An empty one, for rows of the records' table.
    pub fn new(records: &SpooledRows, settings: &Settings) -> Ballot {
        Ballot {
            sorter: new_sorter(settings),
            key: records.key_places(),
            version: records.version_place(),
            keeps_values: records.target().folds(),
            first_record: None,
            sorted_by: Vec::new(),
            entry: Vec::new(),
        }
    }

    /// Records must come in the order of their numbers. If the destination may find keys equal that differ as they
    /// come, `key_class` stands in for the key: bytes that those share, and with which no others start.
    pub fn add(&mut self, row: &SpooledRow, key_class: Option<&[u8]>) -> Result<()> {
        self.first_record.get_or_insert(row.record);
        let cells = row.cells();
        self.sorted_by.clear();
        if let Some(class) = key_class {
            self.sorted_by.extend_from_slice(class);
        } else {
            for &column in &self.key {
                cells[column].write_key(&mut self.sorted_by);
            }
        }
        let key_length = self.sorted_by.len();
        if let Some(column) = self.version {
            cells[column].write_key(&mut self.sorted_by);
        }

        let head: [u64; HEAD_WORDS] = [row.record, key_length as u64, row.deletes().into()];
        self.entry.clear();
        self.entry.extend(head.map(u64::to_le_bytes).as_flattened());
        if self.keeps_values {
            for value in row.values {
                value.pack(&mut self.entry);
            }
        }
        self.sorter.push(&self.sorted_by, &self.entry).map_err(Error::run)
    }

    pub(super) fn first_record(&self) -> u64 {
        self.first_record.unwrap_or(0)
    }

    /// Gives the versions of each key together, the winner last. It leaves the ballot empty.
    pub(super) fn count(&mut self, mut each: impl FnMut(Contender) -> Result<()>) -> Result<()> {
        let mut last_key: Option<Vec<u8>> = None;
        drain(&mut self.sorter, |sorted_by, entry| {
            let (head, packed) = entry.split_at(HEAD_WORDS * size_of::<u64>());
            let (words, _) = head.as_chunks();
            let [record, key_length, deletes] = std::array::from_fn(|at| u64::from_le_bytes(words[at]));
            let key = &sorted_by[..key_length as usize];
            let is_first = last_key.as_deref() != Some(key);
            if is_first {
                key.clone_into(last_key.get_or_insert_default());
            }
            each(Contender { record, deletes: deletes != 0, is_first, packed })
        })
    }

    pub fn winners(mut self) -> Result<Winners> {
        let mut winners = Winners::none(self.first_record());
        let mut leader = 0;
        self.count(|contender| {
            if !contender.is_first {
                winners.all.remove(leader);
                winners.deleting.remove(leader);
            }
            leader = contender.record;
            winners.all.insert(leader);
            if contender.deletes {
                winners.deleting.insert(leader);
            }
            Ok(())
        })?;
        Ok(winners)
    }
}
