//! Under `partial` and `unchanged`, a version says only part of a record. The versions of one key are folded into
//! one row, as if each were merged in turn, and a text of marks says what none of them has set.
//!
//! The marks are one for each column, and then one for each table of the family.

use jsonmill_sdk::Value;

use super::super::rows::{LEADING, SpooledRow};
use super::super::shape::Prepared;
use super::super::unchanged::Unchanged;
use super::Pass;
use super::election::{Ballot, Contender, Winners};
use super::stage::{KEPT, RecordLayout};
use crate::Result;
use crate::load::database::RowTaker;

const SET: u8 = b'-';
/// No version has had a value for it.
const UNSET: u8 = b'n';
/// As that, and one has said that the stored value stays, so there should be one.
const UNCHANGED: u8 = b'u';

/// The condition in SQL that the marks in a column say [`SET`] at this place.
pub fn is_set(marks: &str, place: usize) -> String {
    format!("substr({marks}, {}, 1) = '{}'", place + 1, char::from(SET))
}

pub fn place_of_child(root: &Prepared, child: usize) -> usize {
    root.columns.len() + child
}

/// The versions of one key so far.
struct Folded {
    record: u64,
    deletes: bool,
    /// One of them has deleted the key, so nothing that is stored stays.
    is_anew: bool,
    /// By column, packed. An empty one is null.
    cells: Vec<Vec<u8>>,
    marks: Vec<u8>,
    /// By table: the record from which its rows come.
    sources: Vec<Option<u64>>,
}

impl Folded {
    fn clear(&mut self) {
        self.cells.iter_mut().for_each(Vec::clear);
        self.marks.fill(UNSET);
        self.sources.fill(None);
    }

    fn apply(&mut self, version: &Contender, tables: &[Prepared]) -> Result<()> {
        let root = &tables[0];
        if version.is_first || version.deletes || self.deletes {
            self.clear();
        }
        self.is_anew = version.deletes || (self.is_anew && !version.is_first);
        self.deletes = version.deletes;
        self.record = version.record;

        let values = Vec::from_iter(Value::unpack_all(version.packed));
        let unchanged = Unchanged::read(SpooledRow::unchanged_in(&values))?;
        for (column, value) in values[LEADING..].iter().enumerate() {
            let name = root.columns[column].0.name();
            if unchanged.columns.iter().any(|own| own == name) {
                self.leave(column);
            } else if !(root.target.is_partial && value.is_null()) {
                self.cells[column].clear();
                value.pack(&mut self.cells[column]);
                self.marks[column] = SET;
            }
        }
        for (child, table) in tables.iter().enumerate().skip(1) {
            if unchanged.tables.contains(&table.target.port) {
                self.leave(place_of_child(root, child));
            } else if !version.deletes {
                self.sources[child] = Some(version.record);
                self.marks[place_of_child(root, child)] = SET;
            }
        }
        Ok(())
    }

    fn leave(&mut self, place: usize) {
        if self.marks[place] != SET {
            self.marks[place] = UNCHANGED;
        }
    }

    fn give(&mut self, layout: &RecordLayout, winners: &mut Winners, take: RowTaker) -> Result<()> {
        if self.deletes {
            winners.deleting.insert(self.record);
        } else if self.is_anew && self.marks.contains(&UNCHANGED) {
            winners.with_unknown_values += 1;
        }
        if self.is_anew {
            self.marks.fill(SET);
        }
        for (records, source) in winners.of_branches.iter_mut().zip(&self.sources) {
            source.iter().for_each(|&record| records.insert(record));
        }
        let cells = Vec::from_iter(
            self.cells.iter().map(|packed| Value::unpack(&mut &packed[..]).unwrap_or(Value::Null)),
        );
        layout.give(self.record, self.deletes, Some(&String::from_utf8_lossy(&self.marks)), &cells, take)
    }
}

impl Pass<'_, '_> {
    /// Stages one row for each key.
    pub(super) fn stage_folded(&mut self, ballot: Ballot) -> Result<Winners> {
        let tables = self.tables;
        let layout = RecordLayout::of(&tables[0]);
        let mut winners = Winners::none(&ballot.empty);
        winners.of_branches = vec![ballot.empty.clone(); tables.len()];
        let Some(stage) = self.merge.stage_in_place(0) else { return Ok(winners) };
        let mut folded = Folded {
            record: 0,
            deletes: false,
            is_anew: false,
            cells: vec![Vec::new(); tables[0].columns.len()],
            marks: vec![UNSET; place_of_child(&tables[0], tables.len())],
            sources: vec![None; tables.len()],
        };
        let mut ballot = Some(ballot);
        stage.fill(self.session, &mut |take| {
            let Some(ballot) = ballot.take() else { return Ok(()) };
            let mut has_key = false;
            ballot.count(|version| {
                if version.is_first && has_key {
                    folded.give(&layout, &mut winners, take)?;
                }
                has_key = true;
                folded.apply(&version, tables)
            })?;
            if has_key { folded.give(&layout, &mut winners, take) } else { Ok(()) }
        })?;
        Ok(winners)
    }

    /// `new_rows` gives, after `FROM`, the staged records that aren't stored.
    pub(super) fn warn_of_unknown_values(&mut self, new_rows: &str, winners: &Winners) -> Result<()> {
        let query =
            format!("SELECT count(*) FROM {new_rows} AND staged.{KEPT} LIKE '%{}%'", char::from(UNCHANGED));
        if self.session.count(&query)? + winners.with_unknown_values > 0 {
            let warning = "a new record leaves a value unchanged, so that value is null";
            self.outcomes[0].warnings.push(warning.to_owned());
        }
        Ok(())
    }
}
