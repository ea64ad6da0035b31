//! The records that count.

use crate::load::records::RecordSet;

pub struct Winners {
    /// One for each key. Where versions are folded it is empty, since no one record is the winner.
    pub all: RecordSet,
    /// Those that delete their key.
    pub deleting: RecordSet,
    /// Where versions are folded: by a child's place in its family, the records from which its rows come.
    pub(super) of_branches: Vec<RecordSet>,
    /// How many records follow a deletion of their key, and yet leave a value unchanged.
    pub with_unknown_values: u64,
}

impl Winners {
    /// No record has a number below `first_record`.
    pub(super) fn none(first_record: u64) -> Winners {
        Winners {
            all: RecordSet::starting_at(first_record),
            deleting: RecordSet::starting_at(first_record),
            of_branches: Vec::new(),
            with_unknown_values: 0,
        }
    }

    /// Whether the record's rows go into this child of the records' table, and into that one's descendants.
    pub(super) fn is_written(&self, record: u64, branch: usize) -> bool {
        match self.of_branches.get(branch) {
            Some(records) => records.contains(record),
            None => self.all.contains(record) && !self.deleting.contains(record),
        }
    }
}
