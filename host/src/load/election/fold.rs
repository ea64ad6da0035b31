//! Under `partial` and `unchanged`, a version says only part of a record. The versions of one key are folded into
//! one row, as if each were merged in turn, and *marks* say what none of them has set.

use jsonmill_sdk::Value;

use super::ballot::{Ballot, Contender};
use super::winners::Winners;
use crate::Result;
use crate::load::records::RecordSet;
use crate::load::rows::{LEADING, SpooledRow, SpooledRows};
use crate::load::unchanged::Unchanged;

/// Each is a letter, so that a record's marks make a text.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Mark {
    Set = b'-',
    /// No version has had a value for it, so what is stored stays.
    Unset = b'n',
    /// As that, and one has said that the stored value stays, so there should be one.
    Unchanged = b'u',
}

impl Mark {
    pub fn letter(self) -> char {
        char::from(self as u8)
    }

    /// The marks are one for each column of the records' table, and then one for each table of the family.
    pub fn place_of_child(records: &SpooledRows, child: usize) -> usize {
        records.columns.len() + child
    }
}

/// What all versions of one key come to.
pub struct FoldedRecord<'f> {
    /// The number of the last.
    pub record: u64,
    pub deletes: bool,
    pub cells: &'f [Value<'f>],
    pub marks: &'f [Mark],
}

/// The versions of one key so far.
struct Folding {
    record: u64,
    deletes: bool,
    /// One of them has deleted the key, so nothing that is stored stays.
    is_anew: bool,
    /// By column, packed. An empty one is null.
    cells: Vec<Vec<u8>>,
    marks: Vec<Mark>,
    /// By table: the record from which its rows come.
    sources: Vec<Option<u64>>,
}

type FoldedTaker<'t> = &'t mut dyn FnMut(&FoldedRecord) -> Result<()>;

/// Gives one record for each key, and leaves the ballot empty. `tables` are those of the family.
pub fn fold_versions(ballot: &mut Ballot, tables: &[&SpooledRows], take: FoldedTaker) -> Result<Winners> {
    let mut winners = Winners::none(ballot.first_record());
    winners.of_branches = vec![RecordSet::starting_at(ballot.first_record()); tables.len()];
    let mut folding = Folding {
        record: 0,
        deletes: false,
        is_anew: false,
        cells: vec![Vec::new(); tables[0].columns.len()],
        marks: vec![Mark::Unset; Mark::place_of_child(tables[0], tables.len())],
        sources: vec![None; tables.len()],
    };
    let mut has_key = false;
    ballot.count(|version| {
        if version.is_first && has_key {
            folding.finish(&mut winners, take)?;
        }
        has_key = true;
        folding.apply(&version, tables)
    })?;
    if has_key {
        folding.finish(&mut winners, take)?;
    }
    Ok(winners)
}

impl Folding {
    fn apply(&mut self, version: &Contender, tables: &[&SpooledRows]) -> Result<()> {
        if version.is_first {
            self.is_anew = false;
        }
        // Nothing reaches over a delete, in either direction.
        if version.is_first || version.deletes || self.deletes {
            self.cells.iter_mut().for_each(Vec::clear);
            self.marks.fill(Mark::Unset);
            self.sources.fill(None);
        }
        self.is_anew |= version.deletes;
        self.deletes = version.deletes;
        self.record = version.record;

        let records = tables[0];
        let values = Vec::from_iter(Value::unpack_all(version.packed));
        let unchanged = Unchanged::read(SpooledRow::unchanged_in(&values))?;
        for (column, value) in values[LEADING..].iter().enumerate() {
            let name = records.columns[column].name();
            let says_nothing = records.target().is_partial && value.is_null();
            if unchanged.columns.iter().any(|own| own == name) {
                self.leave(column);
            } else if !says_nothing {
                self.cells[column].clear();
                value.pack(&mut self.cells[column]);
                self.marks[column] = Mark::Set;
            }
        }
        for (child, table) in tables.iter().enumerate().skip(1) {
            let place = Mark::place_of_child(records, child);
            if unchanged.tables.contains(&table.target().port) {
                self.leave(place);
            } else if !version.deletes {
                self.sources[child] = Some(version.record);
                self.marks[place] = Mark::Set;
            }
        }
        Ok(())
    }

    /// What an earlier version has set is what stays.
    fn leave(&mut self, place: usize) {
        if self.marks[place] != Mark::Set {
            self.marks[place] = Mark::Unchanged;
        }
    }

    fn finish(&mut self, winners: &mut Winners, take: FoldedTaker) -> Result<()> {
        if self.deletes {
            winners.deleting.insert(self.record);
        } else if self.is_anew && self.marks.contains(&Mark::Unchanged) {
            winners.with_unknown_values += 1;
        }
        if self.is_anew {
            self.marks.fill(Mark::Set);
        }
        for (records, source) in winners.of_branches.iter_mut().zip(&self.sources) {
            if let Some(record) = *source {
                records.insert(record);
            }
        }
        let cells = Vec::from_iter(
            self.cells.iter().map(|packed| Value::unpack(&mut &packed[..]).unwrap_or(Value::Null)),
        );
        take(&FoldedRecord { record: self.record, deletes: self.deletes, cells: &cells, marks: &self.marks })
    }
}
